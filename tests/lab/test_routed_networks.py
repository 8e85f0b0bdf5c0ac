"""A routed network has a segment for each rack, and leaves the way between them to a router."""

from contextlib import contextmanager
from functools import partial

import pytest

from tests.support import probe
from tests.support.probe import Udp
from tests.support.waiting import eventually

EVERYONE = {"mac": "ff:ff:ff:ff:ff:ff"}
MAPPINGS = "external_ids:ovn-bridge-mappings"
VLAN = 1300


@contextmanager
def only_physnet1(lab, host):
    def set_mappings(text):
        probe.switch_of(lab, host).vsctl("set", "Open_vSwitch", ".", f'{MAPPINGS}="{text}"')
        eventually(lambda: mappings() == text)

    def mappings():
        return lab.admin.list("agent", host=host)[0]["configurations"]["bridge-mappings"]

    usual = mappings()
    set_mappings("physnet1:br-physnet1")
    try:
        yield
    finally:
        set_mappings(usual)


@pytest.fixture(scope="module")
def guests(shared_lab):
    """Two on physnet0, on a host each, and one on physnet1. Both hosts map both physnets."""
    admin = shared_lab.admin
    segments = [
        {
            "provider:network_type": "vlan",
            "provider:physical_network": physnet,
            "provider:segmentation_id": VLAN,
        }
        for physnet in ("physnet0", "physnet1")
    ]
    network = admin.network(segments=segments, port_security_enabled=False)
    subnets = [
        admin.subnet(network, f"10.0.{rack}.0/24", segment_id=segment["id"])
        for rack in (0, 1)
        for segment in admin.list(
            "segment", network_id=network["id"], physical_network=f"physnet{rack}"
        )
    ]
    with probe.booting(shared_lab) as boot:
        near = boot("near", admin.port(network, dns_name="near"), "host1")
        peer = boot("peer", admin.port(network, {"binding:host_id": "host2"}), "host2")
        deferred = admin.port(network, dns_name="far")
        assert (deferred["ip_allocation"], deferred["fixed_ips"]) == ("deferred", [])
        with only_physnet1(shared_lab, "host2"):
            admin.update("port", deferred, {"binding:host_id": "host2"})
        far = boot("far", deferred, "host2")
        assert far.port["fixed_ips"][0]["subnet_id"] == subnets[1]["id"]
        yield near, peer, far


def test_a_guest_gets_its_segments_address_and_a_route_to_the_other(guests):
    near, _, far = guests
    for guest, own, other in (near, 0, 1), (far, 1, 0):
        assert guest.addresses[4].startswith(f"10.0.{own}.")
        assert f"inet {guest.addresses[4]}/24" in guest.run("ip", "address")
        assert f"10.0.{other}.0/24 via 10.0.{own}.1 " in guest.run("ip", "route")


def test_segments_are_not_bridged(shared_lab, guests):
    near, peer, far = guests
    across = [Udp(near, far, 4), Udp(peer, far, 4), Udp(far, peer, 4)]
    across += [
        Udp(source, target.posing_as(**EVERYONE), 4)
        for source, target in [(near, far), (peer, far), (far, near)]
    ]
    probe.apply_changes(shared_lab)
    with shared_lab.capture("physnet1", f"vlan {VLAN} and udp port 9") as packets:
        probe.expect(
            shared_lab, [Udp(near, peer, 4), Udp(near, peer.posing_as(**EVERYONE), 4)], across
        )
    assert {line.split()[1] for line in packets} == {far.mac}


def test_names_resolve_across_segments(shared_lab, guests):
    near, peer, far = guests
    probe.apply_changes(shared_lab)
    resolver = "10.0.0.53"
    peer.run("ip", "neighbour", "replace", resolver, "lladdr", "02:00:00:00:00:53", "dev", "eth0")
    for named in near, far:
        found = eventually(partial(peer.resolve, named.name, "A", resolver))
        assert found == {named.addresses[4]}
