"""Nova's filter for routed networks finds, in Placement, the hosts that reach each segment.

It runs last, since it changes the hosts' mappings, and so what bandwidth they offer.
"""

from contextlib import ExitStack

import pytest

from interop.cloud import HOSTS, placement, providers, until
from kaon.lab.fabric import PHYSNETS

RACKS = dict(zip(HOSTS, ("physnet0", "physnet1"), strict=True))


class Rack:
    def __init__(self, cloud, network, physnet, cidr):
        self._admin = admin = cloud.admin
        [self.segment] = admin.network.segments(network_id=network.id, physical_network=physnet)
        self.name = f"Neutron segment id {self.segment.id}"
        self.subnet = admin.network.create_subnet(
            network_id=network.id, segment_id=self.segment.id, cidr=cidr, ip_version=4
        )

    def aggregate(self):
        return next((a for a in self._admin.compute.aggregates() if a.name == self.name), None)

    def wait_for_hosts(self, *hosts):
        """In Nova and in Placement."""

        def reached():
            if not ((aggregate := self.aggregate()) and set(aggregate.hosts) == set(hosts)):
                return False
            members = providers(self._admin, member_of=aggregate.uuid)
            return {member["name"] for member in members} == {self.name, *hosts}

        until(reached, f"{hosts} in the aggregate of {self.segment.physical_network}")

    def free_addresses(self):
        path = f"/resource_providers/{self.segment.id}/inventories/IPV4_ADDRESS"
        inventory = placement(self._admin, path)
        return inventory["total"] - inventory["reserved"]


@pytest.fixture
def network(cloud):
    """Each host reaches one segment."""
    segments = [
        {
            "provider:network_type": "vlan",
            "provider:physical_network": physnet,
            "provider:segmentation_id": 300,
        }
        for physnet in RACKS.values()
    ]
    with ExitStack() as stack:
        for host, physnet in RACKS.items():
            stack.callback(cloud.lab.map_physnets, host, *PHYSNETS)
            cloud.lab.map_physnets(host, physnet)
        yield cloud.admin.network.create_network(segments=segments, is_shared=True)


def test_servers_go_where_their_segment_is(cloud, network):
    racks = {
        host: Rack(cloud, network, physnet, f"10.0.{number}.0/28")
        for number, (host, physnet) in enumerate(RACKS.items())
    }
    for host, rack in racks.items():
        rack.wait_for_hosts(host)
        assert rack.free_addresses() == 13

    # Two on each, since by itself Nova would spread them.
    for host, rack in racks.items():
        for _ in range(2):
            addressed = {"network_id": network.id, "fixed_ips": [{"subnet_id": rack.subnet.id}]}
            server = cloud.boot(cloud.member.network.create_port(**addressed))
            assert server.compute_host == host
        until(lambda rack=rack: rack.free_addresses() == 11, "two addresses to be taken")
    free = cloud.boot(port := cloud.port(network))
    [address] = cloud.member.network.get_port(port.id).fixed_ips
    assert address["subnet_id"] == racks[free.compute_host].subnet.id

    cloud.lab.map_physnets("host1", *RACKS.values())
    racks["host2"].wait_for_hosts("host1", "host2")
    cloud.admin.compute.live_migrate_server(server, block_migration="auto")
    assert cloud.settled(server).compute_host == "host1"

    cloud.lab.map_physnets("host1", "physnet1")
    racks["host1"].wait_for_hosts()
    addressed["fixed_ips"] = [{"subnet_id": racks["host1"].subnet.id}]
    stranded = cloud.start_boot(port=cloud.member.network.create_port(**addressed).id)
    assert "No valid host" in cloud.settled(stranded, "ERROR").fault["message"]

    for server in list(cloud.member.compute.servers()):
        cloud.delete(server)
    for port in list(cloud.admin.network.ports(network_id=network.id)):
        cloud.admin.network.delete_port(port)
    cloud.admin.network.delete_network(network)
    for rack in racks.values():
        until(lambda rack=rack: not providers(cloud.admin, name=rack.name), "the provider to go")
        assert rack.aggregate() is None
