"""Hosts that report to a Kaon whose Placement is elsewhere."""

from datetime import UTC, datetime

from kaon.networking.bandwidth.tables import placement_debts
from tests.bandwidth import helpers
from tests.bandwidth.helpers import EGRESS, Nova, unique
from tests.placement.helpers import Placement, new_id
from tests.support.client import Client
from tests.support.waiting import eventually


class Host:
    def __init__(self, site):
        self.site, self.name = site, unique("kaon-test-")
        body = {"host_token": {"host": self.name}}
        made = site.admin.request("POST", "/v2.0/kaon/host-tokens", body).ok()["host_token"]
        self._client = Client(site.admin.origin, made["token"])
        self._started_at = datetime.now(UTC).isoformat()

    def report(self, bandwidths=None):
        """Without an offer, a plain beat."""
        self._bandwidths = bandwidths or self._bandwidths
        report = {
            "started_at": self._started_at,
            "mappings": {self.site.physnet: ["br0"]},
            "resource_options": {"resource_provider_bandwidths": self._bandwidths},
        }
        path = f"/v2.0/kaon/hosts/{self.name}/agents/ovs"
        self._client.request("PUT", path, {"report": report}).ok()

    def join_nova(self):
        body = {"uuid": new_id(), "name": self.name}
        self.site.placement.call("POST", "/resource_providers", body).ok()
        self.site.placement.replace(body["uuid"], "inventories", {"VCPU": {"total": 8}}, 0).ok()
        self.site.nova.roots[self.name] = body["uuid"]

    def until_synced(self, synced=True):
        return eventually(lambda: self.agent.get("resources_synced") is synced and self.agent)

    @property
    def agent(self):
        return next(iter(self.site.admin.list("agent", host=self.name)), {})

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

    def new_host(self):
        self.hosts.append(Host(self))
        return self.hosts[-1]

    def host(self, kbps=1000):
        host = self.new_host()
        host.join_nova()
        host.report(f"br0:{kbps}:{kbps}")
        host.until_synced()
        return host

    @property
    def debts(self):
        return self.database.read(lambda tx: tx.find(placement_debts))

    def settle(self):
        eventually(lambda: not self.debts, what="the debts to be paid")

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
