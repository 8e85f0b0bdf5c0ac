"""The segments of routed networks in the built-in Placement, in a cloud without Nova's API."""

import pytest

from tests.agents.helpers import Reporter
from tests.api.helpers import add_host, fixed, pool, unique
from tests.placement.helpers import new_id
from tests.support.nova import of_new_server
from tests.support.segments import Rack


@pytest.fixture
def rack(admin, placement):
    return Rack(admin, placement)


def test_the_inventory_follows_subnets_pools_and_ports(admin, placement, rack):
    first = rack.subnet("10.0.0.0/24", allocation_pools=[pool("10.0.0.10", "10.0.0.11")])
    rack.wait_for(addresses=(3, 2), members=set())
    assert placement.show(rack.id)["name"] == rack.name
    assert rack.part("inventories")["IPV4_ADDRESS"]["max_unit"] == 1
    placement.replace(rack.id, "traits", ["MISC_SHARES_VIA_AGGREGATE"]).ok()

    servers = admin.port(rack.network, fixed("10.0.0.10"), **of_new_server())
    for address in "10.0.0.11", "10.0.0.200":  # the last was never among the free ones
        admin.port(rack.network, fixed(address))
    rack.wait_for(addresses=(3, 0))

    admin.delete("port", servers)
    admin.update("subnet", first, allocation_pools=[pool("10.0.0.10", "10.0.0.209")])
    rack.subnet("10.0.1.0/29", gateway_ip=None)
    rack.subnet("fd00::/64")
    rack.wait_for(addresses=(201 + 6, 198 + 6))
    assert rack.part("traits") == ["MISC_SHARES_VIA_AGGREGATE"]


def test_a_segment_has_a_provider_while_it_has_a_subnet(admin, placement, rack):
    six, bare = (Rack(admin, placement, rack.network) for _ in range(2))
    subnet = rack.subnet("10.0.0.0/24")
    six.subnet("fd00::/64")
    six.wait_for(members=set(), addresses=None)  # without an aggregate Nova refuses the network
    rack.wait_for(members=set())
    assert not bare.exists

    consumer = new_id()
    placement.claim(consumer, {rack.id: {"IPV4_ADDRESS": 1}}).ok()
    admin.delete("subnet", subnet)
    admin.delete("network", rack.network)
    six.wait_for(exists=False)
    assert rack.exists
    placement.call("DELETE", f"/allocations/{consumer}").ok()
    rack.wait_for(exists=False)


def test_a_subnet_that_moves_onto_a_segment_brings_its_ports(admin, rack):
    subnet = admin.subnet(rack.network, "10.0.0.0/29")
    admin.port(rack.network)
    admin.update("subnet", subnet, segment_id=rack.id)
    rack.wait_for(addresses=(6, 4))


def test_the_aggregate_has_the_hosts_that_reach_the_segment(server, admin, placement, rack):
    other, zone = Rack(admin, placement, rack.network), new_id().replace("-", "")
    chassis = add_host(server, rack.physnet)
    card = Reporter(admin, "sriov", {rack.physnet: ["eth0"], other.physnet: ["eth1"]}, unique())
    plain, with_card = (placement.provider(name=n, aggregates=[zone]) for n in (chassis, card.host))
    card.beat()
    rack.subnet("10.0.0.0/24"), other.subnet("10.0.1.0/24")
    rack.wait_for(members={plain, with_card})
    other.wait_for(members={with_card})

    Reporter(admin, "ovs", {other.physnet: ["br0"]}, chassis).beat()  # it speaks for the switch
    admin.delete("agent", card.agent)
    rack.wait_for(members=set())
    other.wait_for(members={plain})

    admin.delete("network", rack.network)
    other.wait_for(exists=False)
    for root in plain, with_card:
        assert placement.show(root, "aggregates")["aggregates"] == [zone]
