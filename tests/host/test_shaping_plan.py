"""From a host's switch and its guarantees to the shares of each device."""

import pytest

from kaon.host.shaping import frames, uplinks
from kaon.host.shaping.plan import Guarantee, Link, Uplink, plan

ONE, TWO = frames.on_physnet("fa:16:3e:00:00:01", 5), frames.in_tunnel(1, 2)


def test_only_a_device_that_carries_a_guarantee_is_shaped():
    found = [Uplink("red", "eth0", 100), Uplink("blue", "eth1", 100)]
    wanted = [Guarantee("red", ONE, 40), Guarantee(None, TWO, 40)]
    assert plan(found, wanted) == {"eth0": Link(100, {ONE: 40})}


def test_a_device_for_a_physnet_and_tunnels_has_the_sum_of_their_rates():
    found = [Uplink("red", "eth0", 60), Uplink(None, "eth0", 40)]
    wanted = [Guarantee("red", ONE, 60), Guarantee(None, TWO, 30)]
    assert plan(found, wanted) == {"eth0": Link(100, {ONE: 60, TWO: 30})}


def test_the_shares_of_an_oversold_link_shrink_in_proportion():
    wanted = [Guarantee("red", ONE, 150), Guarantee("red", TWO, 50)]
    assert plan([Uplink("red", "eth0", 100)], wanted) == {"eth0": Link(100, {ONE: 75, TWO: 25})}


def switch(bandwidths, datapath="netdev", **more_interfaces):
    types = {"br-red": "internal", "patch": "patch", "eth0": "", **more_interfaces}
    settings = {
        "ovn-bridge-mappings": "blue:br-blue,red:br-red",
        "ovn-cms-options": f"enable-chassis-as-gw,resource_provider_bandwidths={bandwidths},a=b",
    }
    return {
        "Open_vSwitch": {"root": {"external_ids": settings}},
        "Bridge": {"br-red": {"name": "br-red", "datapath_type": datapath, "ports": set(types)}},
        "Port": {name: {"name": name, "interfaces": {name}} for name in types},
        "Interface": {name: {"name": name, "type": kind} for name, kind in types.items()},
    }


def test_an_uplink_has_the_egress_that_its_bridge_advertises():
    tables = switch("br-blue:1:1; br-red:50:70;rp_tunnelled:20")
    physnet, tunnels = Uplink("red", "eth0", 50_000), Uplink(None, "eth0", 20_000)
    assert uplinks.find(tables, "br-red") == ([physnet, tunnels], [])
    assert uplinks.find(tables, "eth9") == ([physnet], [])


@pytest.mark.parametrize("bandwidths", ["", "br-red", "br-red::70", "br-red:0:70", "br-red:x:70"])
def test_a_bridge_without_an_advertised_egress_has_no_uplink(bandwidths):
    assert uplinks.find(switch(bandwidths), None) == ([], [])


def test_the_kernel_datapath_is_left_to_ovn():
    assert uplinks.find(switch("br-red:50:50", datapath="system"), None) == ([], [])


def test_a_bridge_with_two_devices_is_reported():
    found, [problem] = uplinks.find(switch("br-red:50:50", eth1="system"), None)
    assert found == []
    assert "br-red" in problem
    assert "has 2" in problem
