"""Plans, applied to real devices in a namespace of the test's own."""

import socket
import struct

import pytest

from kaon.host import programs
from kaon.host.shaping import frames, htb
from kaon.host.shaping.plan import Link
from tests.host.queues import root_qdisc, shares
from tests.support.waiting import eventually

MAC, OTHER_MAC = "fa:16:3e:00:00:01", "fa:16:3e:00:00:02"
ONE, TWO, THREE = (frames.on_physnet(MAC, vlan) for vlan in (1, 2, 3))
MBIT = 1_000_000

pytestmark = pytest.mark.usefixtures("devices")


def tc(command):
    return programs.run("tc", *command.split())


def shape(rates):
    link = Link(50 * MBIT, {match: rate * MBIT for match, rate in rates.items()})
    assert htb.apply({"eth0": link}) == []


def send(mac, vlan, device="eth0", to=b"\xff" * 6, ethertype=b"\x88\xb5"):
    """As ovs-vswitchd does."""
    tag = struct.pack("!HH", 0x8100, vlan) if vlan else b""
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire:
        frame = to + bytes.fromhex(mac.replace(":", "")) + tag + ethertype + bytes(50)
        wire.sendto(frame, (device, 0))


def counts():
    return {rate: share.packets for rate, share in shares("eth0").items()}


def test_a_share_takes_one_mac_on_one_network():
    shape({ONE: 10, frames.on_physnet(MAC, None): 20})
    for mac, vlan in (OTHER_MAC, 1), (OTHER_MAC, None), (MAC, 2):
        send(mac, vlan)
    assert counts() == {"10Mbit": 0, "20Mbit": 0}
    for vlan in 1, None, None:
        send(MAC, vlan)
    assert counts() == {"10Mbit": 1, "20Mbit": 2}


def test_a_share_is_found_by_a_tag_that_the_kernel_keeps_beside_the_frame(devices):
    """A bridge forwards frames in that form, as the kernel's datapath does."""
    devices.link("add", ifname="br0", kind="bridge", br_mcast_snooping=0, state="up")
    devices.link("add", ifname="in", kind="veth", peer="guest")
    [bridge] = devices.link_lookup(ifname="br0")
    devices.link("set", ifname="guest", state="up")
    for port in "in", "eth0":
        devices.link("set", ifname=port, master=bridge, state="up")
    eventually(lambda: programs.run("bridge", "link").count("forwarding") == 2)
    shape({frames.tagged_by_kernel(MAC, 1): 10, frames.tagged_by_kernel(MAC, None): 20})
    for mac, vlan in (OTHER_MAC, 1), (OTHER_MAC, None), (MAC, 2), (MAC, 1), *[(MAC, None)] * 2:
        send(mac, vlan, "guest")
    assert counts() == {"10Mbit": 1, "20Mbit": 2}


def test_only_lacp_passes_the_queues():
    shape({ONE: 10})
    send(MAC, None, ethertype=b"\x88\x09")
    send(MAC, None, ethertype=b"\x88\x09", to=bytes.fromhex("0180c2000002"))
    assert "direct_packets_stat 1 " in tc("qdisc show dev eth0")


def test_a_tree_that_ovn_made_is_taken_over():
    tc("qdisc add dev eth0 root handle 1: htb default 1")
    tc("class add dev eth0 parent 1: classid 1:fffe htb rate 10gbit quantum 1514")
    shape({ONE: 10})
    send(MAC, 1)
    assert counts() == {"10Mbit": 1}


def test_a_share_keeps_its_class_while_others_come_change_and_go():
    shape({ONE: 10, TWO: 20})
    send(MAC, 1)
    send(MAC, 2)
    shape({THREE: 5, TWO: 30})
    assert counts() == {"5Mbit": 0, "30Mbit": 1}
    for vlan in 1, 2, 3:
        send(MAC, vlan)
    assert counts() == {"5Mbit": 1, "30Mbit": 2}
    assert tc("class show dev eth0").count("class htb") == 4  # with the link and best effort


def test_the_same_plan_again_changes_nothing():
    rates = {frames.in_tunnel(7, key): key for key in range(1, 9)} | {ONE: 1}
    rates |= {frames.in_tunnel(7, 1, 6): 1, frames.tagged_by_kernel(MAC, 4094): 1}

    def everything():
        return [tc(f"{kind} show dev eth0") for kind in ("qdisc", "class", "filter")]

    shape(rates)
    before = everything()
    shape(rates)
    assert everything() == before


def test_queues_shorten_as_shares_are_added():
    shape({ONE: 10})
    assert tc("qdisc show dev eth0").count("limit 30p") == 2
    shape({ONE: 10, TWO: 10, THREE: 10})
    assert tc("qdisc show dev eth0").count("limit 18p") == 4


def test_a_tree_that_was_left_half_made_is_finished():
    tc("qdisc add dev eth0 root handle 4b41: htb default 2")
    tc("class add dev eth0 parent 4b41: classid 4b41:1 htb rate 1mbit")
    tc("class add dev eth0 parent 4b41:1 classid 4b41:3 htb rate 1mbit")
    shape({ONE: 10})
    send(MAC, 1)
    assert counts() == {"10Mbit": 1}
    assert "rate 1Mbit" not in tc("class show dev eth0")


@pytest.mark.parametrize(("link", "share"), [(1000, 0), (400_000 * MBIT, 100_000 * MBIT)])
def test_the_kernel_takes_the_smallest_and_the_largest_rates(link, share):
    assert htb.apply({"eth0": Link(link, {ONE: share})}) == []
    send(MAC, 1)
    assert list(counts().values()) == [1]


def test_a_device_that_leaves_the_plan_gets_its_default_back():
    shape({ONE: 10})
    assert root_qdisc("eth0") == "htb"
    assert htb.apply({}) == []
    assert root_qdisc("eth0") == "noqueue"


def test_another_owners_qdisc_and_a_missing_device_are_reported_and_the_rest_is_shaped():
    tc("qdisc add dev eth0 root handle 1: htb")
    before = tc("qdisc show dev eth0")
    link = Link(50 * MBIT, {ONE: MBIT})
    missing, foreign = htb.apply({"absent0": link, "eth0": link, "eth1": link})
    assert (missing.device, missing.reason) == ("absent0", 'tc says: Cannot find device "absent0"')
    assert (foreign.device, foreign.reason) == ("eth0", "its htb qdisc 1: is not Kaon's")
    assert list(shares("eth1")) == ["1Mbit"]
    assert htb.apply({}) == []
    assert (tc("qdisc show dev eth0"), tc("class show dev eth0")) == (before, "")
