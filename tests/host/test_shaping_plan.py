"""From a host's switch, its devices and its guarantees to the shares of each NIC."""

import subprocess
import sys

import pytest

from kaon.host.shaping import frames
from kaon.host.shaping.devices import Device
from kaon.host.shaping.plan import Guarantee, InTunnel, OnPhysnet, Uplink, plan
from kaon.host.shaping.uplinks import Wiring

MAC = "fa:16:3e:00:00:01"
ONE, TWO = frames.tagged_by_kernel(MAC, 5), frames.in_tunnel(1, 2)
OFFER = "br-blue:1:1; br-red:50:70;rp_tunnelled:20"
ADDRESS = ("192.0.2.1",)


def on_red(rate, vlan=5):
    return Guarantee(f"on {vlan}", "red", OnPhysnet(MAC, vlan), rate)


def tunnelled(rate):
    return Guarantee("far", None, InTunnel(1, 2), rate)


def shares(planned):
    return {device: (link.rate, link.shares) for device, link in planned.links.items()}


def test_only_a_device_that_carries_a_guarantee_is_shaped():
    found = [Uplink("red", "eth0", 100), Uplink("blue", "eth1", 100)]
    assert shares(plan(found, [on_red(40), tunnelled(40)])) == {"eth0": (100, {ONE: 40})}


def test_a_device_for_a_physnet_and_tunnels_has_the_sum_of_their_rates():
    planned = plan(
        [Uplink("red", "eth0", 60), Uplink(None, "eth0", 40)], [on_red(60), tunnelled(40)]
    )
    assert (shares(planned), planned.lapses) == ({"eth0": (100, {ONE: 60, TWO: 40})}, [])


@pytest.mark.parametrize(
    ("rate", "speed", "limit"),
    [(100_000, None, "the host offers 100,"), (200_000, 100_000, "the NIC's speed is 100,")],
)
def test_the_shares_of_an_oversold_link_shrink_in_proportion(rate, speed, limit):
    planned = plan([Uplink("red", "eth0", rate, speed)], [on_red(150_000), on_red(50_000, 6)])
    assert list(planned.links["eth0"].shares.values()) == [75_000, 25_000]
    [lapse] = planned.lapses
    assert (lapse.device, lapse.port_ids) == ("eth0", ["on 5", "on 6"])
    assert f"add up to 200 kbit/s and {limit}" in lapse.reason


@pytest.mark.parametrize(
    ("way", "vlan", "match"),
    [
        ({"is_userspace": True}, 5, frames.on_physnet(MAC, 5)),
        ({}, None, frames.tagged_by_kernel(MAC, None)),
        ({"native_vlan": 5}, 5, frames.tagged_by_kernel(MAC, None)),
        ({"added_vlan": 9, "is_userspace": True}, None, frames.tagged_by_kernel(MAC, 9)),
        ({"added_vlan": 9}, 5, frames.on_physnet(MAC, 5)),
    ],
)
def test_a_port_is_known_by_its_frames_as_they_reach_the_nic(way, vlan, match):
    assert Uplink("red", "eth0", 1, **way).match(OnPhysnet(MAC, vlan)) == match


def switch(ports, offer=OFFER, qos=None, **settings):
    """`ports` gives the interfaces of each port of br-red, with their types."""
    ports = {"br-red": {"br-red": "internal"}, "patch": {"patch": "patch"}, **ports}
    settings = {
        "ovn-bridge-mappings": "blue:br-blue,red:br-red",
        "ovn-cms-options": f"enable-chassis-as-gw,resource_provider_bandwidths={offer},a=b",
        "ovn-encap-type": "geneve",
        "ovn-encap-ip": ADDRESS[0],
        **settings,
    }
    common = {"tag": None, "vlan_mode": None, "qos": qos and "qos", "external_ids": {}}
    return {
        "Open_vSwitch": {"root": {"external_ids": settings}},
        "Bridge": {"br-red": {"name": "br-red", "datapath_type": "", "ports": set(ports)}},
        "Port": {name: {"name": name, "interfaces": set(i), **common} for name, i in ports.items()},
        "Interface": {n: {"name": n, "type": t} for own in ports.values() for n, t in own.items()},
        "QoS": {"qos": qos} if qos else {},
    }


NICS = {"eth0": Device(), "eth1": Device()}
BOND = {**NICS, "bond0": Device("bond", lower=("eth0", "eth1"))}
PLAIN, ON_BOND = {"eth0": {"eth0": ""}}, {"bond0": {"bond0": "system"}}


@pytest.mark.parametrize(
    ("ports", "devices"),
    [
        (
            {"bond": {"eth0": "", "eth1": ""}, "vlan9": {"vlan9": "internal"}, "old": {"old": ""}},
            {**NICS, "vlan9": Device("openvswitch", addresses=ADDRESS)},
        ),
        (ON_BOND, {**BOND, "bond0.9": Device("vlan", lower=("bond0",), vlan=9, addresses=ADDRESS)}),
        (
            ON_BOND,
            {
                **BOND,
                "bond0.9": Device("vlan", lower=("bond0",), vlan=9),
                "container": Device("veth"),
                "br-tunnels": Device("bridge", lower=("bond0.9", "container"), addresses=ADDRESS),
            },
        ),
    ],
    ids=["switch's bond", "vlan on a bond", "bridge over that"],
)
def test_a_physnet_and_the_tunnels_meet_on_each_member_of_a_bond(ports, devices):
    wiring = Wiring(switch(ports), devices)
    planned = plan(wiring.uplinks, [on_red(40), tunnelled(10)])
    assert shares(planned) == dict.fromkeys(NICS, (70_000, {ONE: 40, TWO: 10}))
    assert wiring.obstacles["red"] == wiring.obstacles[None] == []


@pytest.mark.parametrize("offer", ["br-red:1_000:,rp_tunnelled:2:", "br-red:1000:;overlay:2:"])
def test_the_shaper_reads_an_offer_as_the_server_does(offer):
    wiring = Wiring(switch(PLAIN, offer), {"eth0": Device(addresses=ADDRESS)})
    assert {way.physnet: way.rate for way in wiring.uplinks} == {"red": 10**6, None: 2000}


def obstacle(wiring, physnet):
    assert [uplink for uplink in wiring.uplinks if uplink.physnet == physnet] == []
    [lapse] = wiring.obstacles[physnet]
    return f"{lapse.device}: {lapse.reason}"


@pytest.mark.parametrize("offer", ["", "br-red", "br-red::70", "br-red:0:70", "br-red:x:70"])
def test_a_bridge_without_an_advertised_egress_has_no_uplink(offer):
    wiring = Wiring(switch(PLAIN, offer), NICS)
    assert obstacle(wiring, "red") == "br-red: the host offers no egress for it"
    assert wiring.ports == set()


@pytest.mark.parametrize(
    ("tables", "said"),
    [
        (switch({}), "br-red: no NIC lies below it"),
        (switch({"dpdk0": {"dpdk0": "dpdk"}}), "dpdk0: it is of type dpdk"),
        (switch(PLAIN, qos={"type": "linux-hfsc", "external_ids": {}}), "eth0: Open vSwitch has"),
    ],
)
def test_what_keeps_a_physnet_from_being_shaped_is_named(tables, said):
    assert obstacle(Wiring(tables, NICS), "red").startswith(said)


def test_what_keeps_tunnels_from_being_shaped_is_named():
    assert "no device has the tunnels' address" in obstacle(Wiring(switch(PLAIN), NICS), None)
    routed = {**NICS, "lo": Device(is_ethernet=False, addresses=ADDRESS)}
    assert obstacle(Wiring(switch(PLAIN), routed), None) == "lo: no NIC lies below it"
    usual = {"eth0": Device(addresses=ADDRESS)}
    assert "plain Geneve" in obstacle(Wiring(switch(PLAIN), usual, has_ipsec=True), None)
    assert "plain Geneve" in obstacle(
        Wiring(switch({}, **{"ovn-encap-type": "vxlan"}), usual), None
    )


def test_the_shaper_loads_none_of_the_large_libraries():
    code = "import sys, kaon.host.shaping.shaper; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"sqlalchemy", "falcon", "pyroute2"}.isdisjoint(loaded)
