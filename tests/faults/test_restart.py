import re
import signal

from kaon.ovn.chassis import HEARTBEAT
from tests.faults.processes import crash
from tests.support.ovn import Ovn, logged
from tests.support.server import Server
from tests.support.waiting import eventually


def test_restarts_under_a_running_ping_lose_no_packet_and_write_nothing(lab):
    admin, server, ovn = lab.admin, lab.server, Ovn(lab.server)
    network = admin.network("10.0.0.0/24")
    near, far = lab.guest(network, "host1"), lab.guest(network, "host2")
    assert lab.pings(near, far)
    ovn.sync("hv")
    address = far["fixed_ips"][0]["ip_address"]
    with lab.background(near, "ping", "-n", "-i0.02", address) as ping:
        ping.stdout.readline()
        with ovn.writes() as transactions:
            restart(ovn, crash)
        # A server that stops takes its managed OVN along, and the hosts keep their flows.
        restart(ovn, Server.stop)
        ovn.sync("hv")
        ping.send_signal(signal.SIGINT)
        output = ping.stdout.read()
    answered = [int(number) for number in re.findall(r"bytes from .* icmp_seq=(\d+)", output)]
    sent = int(re.search(r"(\d+) packets transmitted", output)[1])
    assert sent > 50
    assert set(range(1, sent)) <= set(answered)  # the last may still be on its way
    assert [operations for operations in transactions if operations != [HEARTBEAT]] == []
    assert [server.admin.show("port", port) for port in (near, far)] == [near, far]


def restart(ovn, stop):
    terms = len(logged(ovn.server, "leading OVN"))
    stop(ovn.server)
    ovn.server.start()
    eventually(lambda: len(logged(ovn.server, "leading OVN")) > terms)
