"""Hosts that report to a Kaon whose Placement is elsewhere."""

from kaon.networking.model.agents import AGENTS
from kaon.networking.model.outside_placement import DEBTS, WITHDRAWN_AGENTS
from tests.agents.helpers import Reporter
from tests.bandwidth import helpers
from tests.bandwidth.helpers import EGRESS, Nova, unique
from tests.placement.helpers import Placement, new_id
from tests.support.waiting import eventually


class Host(Reporter):
    def __init__(self, site, kind="ovs", devices=("br0",)):
        super().__init__(site.admin, kind, {site.physnet: devices}, unique("kaon-test-"))
        self.site, self.name = site, self.host

    def report(self, bandwidths=None):
        """Without an offer, a plain beat."""
        self.offer |= {"bandwidths": bandwidths} if bandwidths else {}
        self.send().ok()

    def join_nova(self):
        body = {"uuid": new_id(), "name": self.name}
        self.site.placement.call("POST", "/resource_providers", body).ok()
        self.site.placement.replace(body["uuid"], "inventories", {"VCPU": {"total": 8}}, 0).ok()
        self.site.nova.roots[self.name] = body["uuid"]

    def until_synced(self, synced=True):
        self.wait_until(resources_synced=synced)
        return self.agent

    @property
    def nic(self):
        [found] = self.site.placement.listed(name=f"{self.name}:Open vSwitch agent:br0")
        return found

    @property
    def used(self):
        return self.site.placement.usage(self.nic)[EGRESS]


class Site(helpers.Site):
    def __init__(self, admin, database, cloud):
        super().__init__(admin, database)
        self.placement = Placement(cloud.admin)
        self.nova = Nova(self)

    def new_host(self, *how):
        self.hosts.append(Host(self, *how))
        return self.hosts[-1]

    def host(self, kbps=1000):
        host = self.new_host()
        host.join_nova()
        host.report(f"br0:{kbps}:{kbps}")
        host.until_synced()
        return host

    @property
    def debts(self):
        return self.database.read(lambda tx: DEBTS.find(tx))

    def settle(self):
        def is_busy(tx):
            due = AGENTS.find(tx, sync_due=True)
            return due or WITHDRAWN_AGENTS.find(tx) or DEBTS.find(tx)

        eventually(lambda: not self.database.read(is_busy), what="the chores to finish")

    def empty(self, provider_id):
        for consumer_id in self.placement.show(provider_id, "allocations")["allocations"]:
            self.placement.call("DELETE", f"/allocations/{consumer_id}")

    def close(self):
        """Leaves the cloud as it was."""
        for host in self.hosts:
            for provider in sorted(self.tree(host.name).values(), key=lambda p: -len(p["name"])):
                self.empty(provider["uuid"])
                self.placement.call("DELETE", f"/resource_providers/{provider['uuid']}")
        self.placement.call("DELETE", f"/traits/CUSTOM_PHYSNET_{self.physnet.upper()}")
