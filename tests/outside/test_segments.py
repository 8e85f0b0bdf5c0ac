"""The segments of routed networks in an outside Placement, and in Nova's aggregates."""

from contextlib import ExitStack

import pytest

from tests.api.helpers import add_host, fixed
from tests.outside import proxy
from tests.placement.helpers import Placement, new_id
from tests.support.ovn import logged
from tests.support.segments import NovaAggregates, Rack
from tests.support.server import Server
from tests.support.waiting import eventually


class Site:
    def __init__(self, stack, cloud):
        self._stack, self.placement = stack, Placement(cloud.admin)
        self.nova = stack.enter_context(NovaAggregates())
        to_nova = f"[nova]\nauth_type = admin_token\ntoken = t\nendpoint = {self.nova.url}\n"
        self.kaon = stack.enter_context(Server(config=cloud.section("placement") + to_nova))

    def rack(self):
        return Rack(self.kaon.admin, self.placement)

    def host(self, rack):
        """Its name, and its root provider."""
        name = add_host(self.kaon, rack.physnet)
        return name, self.root(name)

    def root(self, name, *aggregates):
        made = self.placement.provider(name=name, aggregates=aggregates)
        self._stack.callback(self.placement.call, "DELETE", f"/resource_providers/{made}")
        return made

    def wait_for_hosts(self, rack, *hosts):
        def listed():
            return (found := self.nova.named(rack.name)) and sorted(found["hosts"]) == sorted(hosts)

        eventually(listed, what=f"{hosts} in Nova's aggregate")
        uuids = [self.nova.named(rack.name)["uuid"]]
        eventually(lambda: rack.part("aggregates") == uuids, what="Nova's aggregate alone")


@pytest.fixture(scope="module")
def site(cloud):
    with ExitStack() as stack:
        yield (site := Site(stack, cloud))
        assert "Traceback" not in site.kaon.log, site.kaon.log


def test_a_segment_is_published_through_outages_and_withdrawn_after_a_restart(site, cloud):
    rack, nova, admin = site.rack(), site.nova, site.kaon.admin
    (first, first_root), (late, late_root) = site.host(rack), site.host(rack)
    nova.hosts, nova.outage = {first}, 503
    with cloud.proxy.being(proxy.down, on=r"\w+ /placement") as outage:
        subnet = rack.subnet("10.0.0.0/29")
        port = admin.port(rack.network, fixed("10.0.0.2"))
        eventually(lambda: outage.hits)
    rack.wait_for(addresses=(6, 4), members={first_root, late_root})
    [complaint] = eventually(lambda: logged(site.kaon, "cannot publish a segment"))
    assert "Nova" in complaint["cause"]

    nova.outage = None
    site.wait_for_hosts(rack, first)
    assert site.placement.show(first_root, "aggregates")["aggregates"] == rack.part("aggregates")
    nova.calls.clear()
    admin.delete("port", port)
    rack.wait_for(addresses=(6, 5))
    assert not [call for call in nova.calls if "aggregates" in call]

    nova.hosts.add(late)
    site.wait_for_hosts(rack, first, late)
    admin.delete("agent", {"id": first})
    site.wait_for_hosts(rack, late)
    rack.wait_for(members={late_root})

    with cloud.proxy.being(proxy.down, on=r"\w+ /placement"):
        nova.outage = 503
        admin.delete("subnet", subnet)
        site.kaon.stop()
    nova.outage = None
    site.kaon.start()
    rack.wait_for(exists=False)
    assert nova.named(rack.name) is None
    assert site.placement.show(late_root, "aggregates")["aggregates"] == []


def test_what_neutron_published_is_taken_over(site):
    rack, placement, unknown = site.rack(), site.placement, f"ironic-{new_id()}"
    aggregate = site.nova.add(rack.name, unknown)["uuid"]
    node = site.root(f"{unknown}.example", aggregate)
    placement.call("POST", "/resource_providers", {"uuid": rack.id, "name": rack.name}).ok()
    placement.replace(rack.id, "aggregates", [aggregate]).ok()
    placement.replace(rack.id, "inventories", {"IPV4_ADDRESS": {"total": 99}}).ok()
    host, root = site.host(rack)
    site.nova.hosts.add(host)

    rack.subnet("10.0.0.0/29")
    site.wait_for_hosts(rack, unknown, host)
    rack.wait_for(addresses=(6, 5), members={node, root})
    assert rack.part("aggregates") == [aggregate]
    site.kaon.admin.delete("network", rack.network)
    rack.wait_for(exists=False)
