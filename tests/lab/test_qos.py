"""Guarantees, limits and DSCP marks, on the wire."""

import os
import select
import signal
import socket
import time
from contextlib import suppress

import pytest

from kaon.host.daemons import Daemon
from kaon.host.shaping import DAEMON_NAME
from kaon.lab import nodes, shaping
from kaon.state import StateDir
from tests.doctor.following import Operator
from tests.doctor.helpers import Doctor
from tests.host import queues
from tests.host.bonds import switch_bond
from tests.support.probe import Udp, apply_changes, booting, expect, switch_of
from tests.support.traffic import namespace
from tests.support.waiting import eventually

DATAGRAM = bytes(1000)


@pytest.fixture
def boot(lab):
    """Guests without port security, on ports that go afterwards and so free their bandwidth."""
    ports = []
    with booting(lab) as start:

        def boot(network, host, policy=None):
            fields = {"qos_policy_id": policy and policy["id"], "port_security_enabled": False}
            ports.append(lab.admin.port(network, fields))
            return start(f"guest {len(ports)}", ports[-1], host)

        yield boot
    for port in ports:
        lab.admin.remove("port", port)


def host1(lab):
    return nodes.Lab(StateDir.locate(lab.server.state_dir)).host("host1")


def on_vlan(number):
    fields = {"network_type": "vlan", "physical_network": "physnet1", "segmentation_id": number}
    return {f"provider:{name}": value for name, value in fields.items()}


def policy_with(lab, kind, **fields):
    """A new policy with one rule, and a function that edits the rule."""
    policy = lab.admin.request("POST", "/v2.0/qos/policies", {"policy": {}}).ok()["policy"]
    noun, rules = f"{kind}_rule", f"/v2.0/qos/policies/{policy['id']}/{kind}_rules"
    rule = lab.admin.request("POST", rules, {noun: fields}).ok()[noun]
    return policy, lambda **new: lab.admin.request("PUT", f"{rules}/{rule['id']}", {noun: new}).ok()


def shares(lab, device, host="host1"):
    with namespace(lab, host):
        return queues.shares(device)


def wait_for_shares(lab, device, *rates):
    eventually(lambda: shares(lab, device).keys() == set(rates), what=f"shares of {rates}")
    return shares(lab, device)


def deliver(source, target, count):
    """Send datagrams one by one, so that none is lost to a full queue."""
    with (
        source.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender,
        target.socket(socket.AF_INET, socket.SOCK_DGRAM) as receiver,
    ):
        receiver.bind((target.addresses[4], 0))
        receiver.settimeout(20)
        for _ in range(count):
            sender.sendto(DATAGRAM, receiver.getsockname())
            receiver.recv(2048)


@pytest.mark.parametrize(
    ("fields", "device", "link"),
    [(on_vlan(2601), "physnet1", "1Gbit"), ({}, "underlay", "20Gbit")],
    ids=["vlan", "geneve"],
)
def test_a_guaranteed_port_has_a_share_of_its_uplink(lab, boot, fields, device, link):
    network = lab.admin.network("10.0.0.0/24", **fields)
    policy, edit_rule = policy_with(lab, "minimum_bandwidth", min_kbps=40_000)
    sure, other = boot(network, "host1", policy), boot(network, "host1")
    peer = boot(network, "host2", policy_with(lab, "minimum_bandwidth", min_kbps=7_000)[0])
    expect(lab, [Udp(sure, peer, 4), Udp(other, peer, 4)])
    share = wait_for_shares(lab, device, "40Mbit")["40Mbit"]
    assert share.ceiling == link

    deliver(other, peer, 100)
    deliver(sure, peer, 50)
    # Beside those, the guest's kernel sends a few of its own.
    assert 50 <= shares(lab, device)["40Mbit"].packets - share.packets < 100

    edit_rule(min_kbps=25_000)
    edited = wait_for_shares(lab, device, "25Mbit")["25Mbit"]
    assert edited.classid == share.classid
    assert edited.packets >= 50

    lab.admin.delete("port", sure.port)
    with namespace(lab, "host1"):
        eventually(lambda: queues.root_qdisc(device) == "noqueue", what="the default qdisc")


def test_each_member_of_a_bond_keeps_the_share(lab, boot):
    network = lab.admin.network("10.0.0.0/24", **on_vlan(2604))
    policy, _ = policy_with(lab, "minimum_bandwidth", min_kbps=40_000)
    sure, peer = boot(network, "host1", policy), boot(network, "host2")
    with switch_bond(lab, "physnet1") as members:
        for member in members:
            before = wait_for_shares(lab, member, "40Mbit")["40Mbit"]
            switch_of(lab, "host1").appctl("bond/set-active-member", "bond-physnet1", member)
            expect(lab, [Udp(sure, peer, 4)])
            deliver(sure, peer, 50)
            assert shares(lab, member)["40Mbit"].packets - before.packets >= 50
            assert before.ceiling == "1Gbit"
        eventually(lambda: not unenforced(lab), what="the shaper's word")


def unenforced(lab):
    return [f for f in Doctor(lab.admin).findings() if f["check"] == "guarantee-unenforced"]


def test_a_guarantee_that_is_kept_from_its_queue_is_a_finding_until_that_is_mended(lab, boot):
    network = lab.admin.network("10.0.0.0/24", **on_vlan(2605))
    port = boot(network, "host1", policy_with(lab, "minimum_bandwidth", min_kbps=40_000)[0]).port
    wait_for_shares(lab, "physnet1", "40Mbit")
    for cause, reason in [
        ("tc qdisc replace dev physnet1 root handle 7: pfifo", "its pfifo qdisc 7: is not Kaon's"),
        (
            "ovs-vsctl set Port physnet1 qos=@q -- --id=@q create QoS type=linux-htb",
            "Open vSwitch has a QoS of type linux-htb on it, which is not Kaon's",
        ),
    ]:
        lab.output("host1", *cause.split())
        told = (
            f"On host1, the egress guarantee of port {port['id']} is not enforced on physnet1:"
            f" {reason}."
        )
        eventually(lambda told=told: [f["cause"] for f in unenforced(lab)] == [told], what=told)
        Operator(lab.server).follow("guarantee-unenforced")
        wait_for_shares(lab, "physnet1", "40Mbit")


def test_a_new_shaper_takes_over_and_follows_the_hosts_advertised_egress(lab, boot):
    network = lab.admin.network("10.0.0.0/24", **on_vlan(2602))
    policy, edit_rule = policy_with(lab, "minimum_bandwidth", min_kbps=40_000)
    sure, peer = boot(network, "host1", policy), boot(network, "host2")
    wait_for_shares(lab, "physnet1", "40Mbit")
    expect(lab, [Udp(sure, peer, 4)])
    deliver(sure, peer, 50)

    daemon = Daemon(host1(lab).directory, DAEMON_NAME)
    os.kill(daemon.pid(), signal.SIGKILL)
    eventually(lambda: daemon.pid() is None)
    edit_rule(min_kbps=30_000)
    found = unenforced(lab)
    shaping.start(host1(lab))
    assert ["on br-physnet1: no shaper runs there" in f["cause"] for f in found] == [True]
    eventually(lambda: not unenforced(lab))
    assert wait_for_shares(lab, "physnet1", "30Mbit")["30Mbit"].packets >= 50

    switch, key = switch_of(lab, "host1"), "external_ids:ovn-cms-options"
    usual = switch.get("Open_vSwitch", ".", key)
    slower = usual.replace("br-physnet1:1000000", "br-physnet1:50000")
    try:
        switch.vsctl("set", "Open_vSwitch", ".", f'{key}="{slower}"')
        eventually(lambda: shares(lab, "physnet1")["30Mbit"].ceiling == "50Mbit")
    finally:
        switch.vsctl("set", "Open_vSwitch", ".", f'{key}="{usual}"')


def test_a_dscp_mark_shows_on_the_wire(lab, boot):
    network = lab.admin.network("10.0.0.0/24", **on_vlan(2603))
    marked = boot(network, "host1", policy_with(lab, "dscp_marking", dscp_mark=26)[0])
    plain = boot(network, "host2")
    apply_changes(lab)
    with lab.capture("physnet1", "vlan and udp port 9 and ip[1] >> 2 == 26") as packets:
        expect(lab, [Udp(marked, plain, 4), Udp(plain, marked, 4)])
    assert {line.split()[1] for line in packets} == {marked.mac}


def offer(source, target):
    """Send 4,000 kbit. Returns how many arrived, and the seconds that it took."""
    with (
        source.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender,
        target.socket(socket.AF_INET, socket.SOCK_DGRAM) as receiver,
    ):
        receiver.bind((target.addresses[4], 0))
        receiver.setblocking(False)
        start, arrived = time.monotonic(), 0
        for _ in range(500):
            sender.sendto(DATAGRAM, receiver.getsockname())
            time.sleep(0.001)
            with suppress(BlockingIOError):
                for _ in range(1000):
                    arrived += len(receiver.recv(2048))
        if not arrived and select.select([receiver], [], [], 20)[0]:  # a switch may be stalled
            arrived = len(receiver.recv(2048))
        return arrived * 8 / 1000, time.monotonic() - start


@pytest.mark.parametrize("direction", ["egress", "ingress"])
def test_a_limit_holds_in_its_direction_only(lab, boot, direction):
    rate, burst = 100, 100
    limit = {"max_kbps": rate, "max_burst_kbps": burst, "direction": direction}
    network = lab.admin.network("10.0.0.0/24")
    limited = boot(network, "host1", policy_with(lab, "bandwidth_limit", **limit)[0])
    peer = boot(network, "host2")
    held, free = (limited, peer), (peer, limited)
    if direction == "ingress":
        held, free = free, held
    expect(lab, [Udp(*held, 4), Udp(*free, 4)])

    # The bound grows with the time taken, so a slow machine cannot break it.
    passed, seconds = offer(*held)
    assert 0 < passed <= burst + rate * (seconds + 1)
    deliver(*free, 500)  # as much, of which a limit would drop some
