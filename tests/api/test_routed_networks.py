"""Segments, and networks with a subnet on each."""

from types import SimpleNamespace

import pytest

from tests.api.helpers import add_host, addresses, fixed, provider, segment_of, unique

HOST = "binding:host_id"


def segments_of(admin, network):
    return admin.list(
        "segment", network_id=network["id"], sort_key="segmentation_id", sort_dir="asc"
    )


@pytest.fixture
def routed(admin):
    """Two racks, with 10.0.0.0/24 and 10.0.1.0/24."""
    physnets = [unique(), unique()]
    wanted = [provider("vlan", physnet, 10 + n) for n, physnet in enumerate(physnets)]
    network = admin.create("network", segments=wanted)
    segments = segments_of(admin, network)
    subnets = [
        admin.subnet(network, f"10.0.{n}.0/24", segment_id=segment["id"])
        for n, segment in enumerate(segments)
    ]
    return SimpleNamespace(network=network, physnets=physnets, segments=segments, subnets=subnets)


def test_several_segments_stand_in_for_the_provider_attributes(admin):
    physnet = unique()
    network = admin.create("network", provider("vlan", physnet, 1))
    second = {"network_type": "vlan", "physical_network": physnet, "segmentation_id": 2}
    admin.create("segment", second, network_id=network["id"])
    shown = admin.show("network", network)
    assert shown["segments"] == [provider("vlan", physnet, 1), provider("vlan", physnet, 2)]
    assert "provider:network_type" not in shown
    assert shown["l2_adjacency"] is True
    assert admin.post("network", provider("vlan", physnet, 2)).refusal == (409, "VlanIdInUse")


def test_the_first_segment_can_be_deleted_which_frees_its_id(admin, routed):
    assert admin.remove("segment", routed.segments[0]).refusal == (409, "SegmentInUse")
    admin.delete("subnet", routed.subnets[0])
    admin.delete("segment", routed.segments[0])
    assert segment_of(admin.show("network", routed.network)) == ("vlan", routed.physnets[1], 11)
    admin.create("network", provider("vlan", routed.physnets[0], 10))


def test_a_network_without_segments_binds_again_once_it_has_one(server, admin):
    network = admin.network()
    admin.delete("segment", *segments_of(admin, network))
    assert segment_of(admin.show("network", network)) == (None, None, None)
    port = admin.port(network, {HOST: add_host(server)})
    assert "has no segment" in port["binding:failure_reason"]
    admin.create("segment", network_id=network["id"], network_type="geneve")
    assert admin.update("port", port, {HOST: port[HOST]})["binding:vif_type"] == "ovs"


def test_a_routed_network_goes_with_its_segments_and_subnets(admin, routed):
    assert admin.show("network", routed.network)["l2_adjacency"] is False
    admin.delete("network", routed.network)
    assert segments_of(admin, routed.network) == []


def test_every_subnet_needs_a_segment_of_its_own_network(admin, routed):
    subnet = {"network_id": routed.network["id"], "ip_version": 4, "cidr": "10.0.2.0/24"}
    assert admin.post("subnet", subnet).refusal == (400, "SubnetsNotAllAssociatedWithSegments")
    [foreign] = segments_of(admin, admin.network())
    reply = admin.post("subnet", subnet, segment_id=foreign["id"])
    assert reply.refusal == (400, "NetworkIdsDontMatch")


def test_a_networks_only_subnet_moves_onto_its_only_segment_for_good(admin):
    network = admin.network("10.0.0.0/24")
    subnet, port = {"id": network["subnets"][0]}, admin.port(network)
    [segment] = segments_of(admin, network)
    assert admin.update("subnet", subnet, segment_id=segment["id"])["segment_id"] == segment["id"]
    assert admin.put("subnet", subnet, segment_id=None).status == 400
    assert addresses(admin.show("port", port)) == ["10.0.0.2"]
    # Every host reaches a tunnel, so other tests' providers would keep joining its aggregate.
    admin.delete("port", port)
    admin.delete("network", network)


def test_each_subnet_has_routes_to_its_peers_while_they_exist(admin, routed):
    own = {"destination": "192.0.2.0/24", "nexthop": "10.0.0.9"}
    to_peer = {"destination": "10.0.1.0/24", "nexthop": "10.0.0.1"}
    assert routed.subnets[1]["host_routes"] == [
        {"destination": "10.0.0.0/24", "nexthop": "10.0.1.1"}
    ]
    read_back = admin.show("subnet", routed.subnets[0])["host_routes"]
    updated = admin.update("subnet", routed.subnets[0], host_routes=[*read_back, own])
    assert updated["host_routes"] == [own, to_peer]
    admin.delete("subnet", routed.subnets[1])
    assert admin.show("subnet", routed.subnets[0])["host_routes"] == [own]


def test_a_port_waits_for_a_host_and_takes_its_address_from_that_hosts_segment(
    server, admin, routed
):
    port = admin.port(routed.network)
    assert (port["ip_allocation"], port["fixed_ips"]) == ("deferred", [])
    first, second = (add_host(server, physnet) for physnet in routed.physnets)
    bound = admin.update("port", port, {HOST: second})
    assert (addresses(bound), bound["binding:vif_type"]) == (["10.0.1.2"], "ovs")
    assert admin.put("port", port, {HOST: first}).refusal == (409, "HostNotCompatibleWithFixedIps")
    moved = admin.update("port", port, {HOST: add_host(server, routed.physnets[1])})
    assert (addresses(moved), moved["binding:vif_type"]) == (["10.0.1.2"], "ovs")
    at_once = admin.port(routed.network, {HOST: first})
    assert (at_once["ip_allocation"], addresses(at_once)) == ("immediate", ["10.0.0.2"])


def test_a_ports_addresses_and_host_share_one_segment(server, admin, routed):
    for fields, refusal in [
        (fixed("10.0.0.9", "10.0.1.9"), (400, "FixedIpsSubnetsNotOnSameSegment")),
        ({HOST: add_host(server, "elsewhere")}, (409, "HostNotConnectedToAnySegment")),
        (
            fixed("10.0.0.9") | {HOST: add_host(server, routed.physnets[1])},
            (409, "HostNotCompatibleWithFixedIps"),
        ),
    ]:
        assert admin.post("port", fields, network_id=routed.network["id"]).refusal == refusal


def test_a_full_segment_borrows_no_address_from_another(server, admin, routed):
    admin.update("subnet", routed.subnets[0], allocation_pools=[])
    port = {"network_id": routed.network["id"], HOST: add_host(server, routed.physnets[0])}
    assert admin.post("port", port).refusal == (409, "IpAddressGenerationFailure")
