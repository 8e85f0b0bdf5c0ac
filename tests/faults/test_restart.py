import re
import time

from kaon.ovn.chassis import HEARTBEAT
from tests.faults.processes import crash
from tests.support.ovn import Ovn, logged
from tests.support.server import Server
from tests.support.waiting import eventually


def test_restarts_under_a_running_ping_lose_no_packet_and_write_nothing(own_lab):
    (lab := own_lab).up()
    admin, server, ovn = lab.admin, lab.server, Ovn(lab.server)
    network = admin.network("10.0.0.0/24")
    near, far = lab.guest(network, "host1"), lab.guest(network, "host2")
    eventually(lambda: lab.pings(near, far))
    ovn.sync("hv")
    address = far["fixed_ips"][0]["ip_address"]
    with lab.background(near, "ping", "-n", "-D", "-i0.02", "-w300", address) as ping:
        ping.stdout.readline()
        with ovn.writes() as transactions:
            restart(ovn, crash)
        # A server that stops takes its managed OVN along, and the hosts keep their flows.
        restart(ovn, Server.stop)
        ovn.sync("hv")
        answered = answers(ping, through=time.time())
    assert len(answered) > 50
    assert answered == set(range(1, max(answered) + 1))
    assert [operations for operations in transactions if operations != [HEARTBEAT]] == []
    assert [server.admin.show("port", port) for port in (near, far)] == [near, far]


def answers(ping, through):
    """The numbers of those that were answered, until one was that had been sent after that time."""
    numbers = set()
    for line in ping.stdout:
        if found := re.match(r"\[(\S+)\] .*bytes from .* icmp_seq=(\d+) .*time=(\S+) ms", line):
            at, number, milliseconds = map(float, found.groups())
            numbers.add(int(number))
            if at - milliseconds / 1000 > through:
                return numbers
    raise AssertionError("the answers have stopped")


def restart(ovn, stop):
    terms = len(logged(ovn.server, "leading OVN"))
    stop(ovn.server)
    ovn.server.start()
    eventually(lambda: len(logged(ovn.server, "leading OVN")) > terms)
