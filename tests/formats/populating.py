"""Puts something in every table, through the API. A new table needs a line here."""

import json
import uuid
from contextlib import closing

from kaon.ovn.inheritance import ADOPTED_OBJECTS, NEUTRON_ROWS, AdoptedObject, NeutronRow
from kaon.store.database import Database
from tests.agents.helpers import Reporter
from tests.api.helpers import grant
from tests.bandwidth.helpers import HOST
from tests.placement.helpers import Placement
from tests.support import routers
from tests.support.nova import Bindings, of_new_server
from tests.support.ovn import Chassis, wait_for_status
from tests.support.trunks import tagged

OFFER = "enable-chassis-as-gw,resource_provider_bandwidths=br-physnet0:100000:100000"
NAME = 'Zoë\'s "网络" \\ 🙂'
TAGGED = (
    *("networks", "subnets", "ports", "routers", "floatingips", "subnetpools", "qos/policies"),
    *("security-groups", "network_segment_ranges"),
)


class Cloud:
    def __init__(self, ovn):
        self.ovn, self.admin = ovn, ovn.admin
        self.hosts = [
            Chassis(ovn, f"host{n}", "physnet0:br-physnet0,public:br-public", OFFER).register()
            for n in (1, 2)
        ]
        self.member = ovn.server.user("member")

    def fill(self):
        self._identity()
        self._placement()
        self._networks()
        self._guaranteed_ports()
        self._routers(self._secured_port())
        self._tag(TAGGED)

    def fill_hosts(self):
        """What came with format 0005."""
        admin = self.admin
        moving = admin.port(self.inside, {HOST: "host1"}, **of_new_server())
        Bindings(admin, moving).create("host2").ok()
        parent, child = admin.port(self.vlan), admin.port(self.inside)
        admin.create("trunk", name=NAME, port_id=parent["id"], sub_ports=[tagged(child, 10)])
        self._tag(["trunks"])
        self.agents = [
            Reporter(admin, "sriov", {"physnet0": ["ens5"]}, host, bandwidths="ens5:9:9").synced()
            for host in ("host1", "host2")
        ]

    def fill_defaults(self):
        """What came with format 0006."""
        admin, key = self.admin, "security_groups_default_statefulness"
        setting = {key: {"project_id": None, "stateful": False}}
        admin.request("POST", f"/v2.0/{key.replace('_', '-')}", setting).ok()
        [group] = admin.list("security_group", name=NAME)
        [port] = admin.list("port", security_groups=group["id"])
        logged = {"resource_id": group["id"], "target_id": port["id"], "event": "DROP"}
        admin.create("log", logged, name=NAME, resource_type="security_group")
        outside, *_ = admin.list("network", **{"router:external": True})
        admin.update("network", outside, is_default=True)
        routers.add_default_pool(admin)
        self.member.request("GET", "/v2.0/auto-allocated-topology/None").ok()

    def fill_inheritance(self):
        """What only `kaon adopt` writes, which needs a Neutron: of a network that has gone."""
        gone = str(uuid.uuid4())
        content = json.dumps({"name": f"neutron-{gone}", "external_ids": {"name": NAME}})
        place = {"table_name": "Logical_Switch", "owner": f"network {gone}"}
        row = NeutronRow(uuid=gone, stands_for=str(uuid.uuid4()), content=content, **place)
        network = AdoptedObject(collection="networks", id=gone, name=NAME, digests="")
        with closing(Database(self.ovn.server.database)) as database:
            database.write(lambda tx: NEUTRON_ROWS.insert(tx, [row]))
            database.write(lambda tx: ADOPTED_OBJECTS.insert(tx, [network]))

    def _post(self, path, body):
        [made] = self.admin.request("POST", path, body).ok().values()
        return made

    def _identity(self):
        admin = self.admin
        self._post("/identity/v3/regions", {"region": {"id": "Edge", "description": NAME}})
        self._post("/identity/v3/roles", {"role": {"name": "auditor"}})
        self._post("/identity/v3/projects", {"project": {"name": NAME, "tags": ["a"], "tier": 1}})
        self._post("/identity/v3/users", {"user": {"name": "left", "enabled": False}})
        spent = {"X-Subject-Token": self.ovn.server.user("reader").token}
        admin.request("DELETE", "/identity/v3/auth/tokens", headers=spent).ok()
        guess = {"user": {"original_password": "wrong", "password": "new"}}
        assert admin.request("POST", "/identity/v3/users/nobody/password", guess).status == 401
        quota = {"quota": {"port": 500, "network": -1}}
        admin.request("PUT", f"/v2.0/quotas/{self.member.project_id}", quota).ok()

    def _placement(self):
        placement = Placement(self.admin)
        trait, kind = placement.new_name("traits"), placement.new_name("resource_classes")
        root = placement.provider(traits=[trait], aggregates=[str(uuid.uuid4())], VCPU=8)
        inventory = {"total": 4, "reserved": 1, "allocation_ratio": 1.5}
        leaf = placement.provider(placement.provider(root), **{kind: inventory})
        placement.claim(str(uuid.uuid4()), {root: {"VCPU": 2}, leaf: {kind: 1}}).ok()

    def _networks(self):
        admin = self.admin
        scope = admin.create("address_scope", name=NAME, ip_version=4)
        pool = admin.create("subnetpool", prefixes=["10.0.0.0/16"], address_scope_id=scope["id"])
        ids = {"network_type": "vlan", "physical_network": "physnet0", "minimum": 10, "maximum": 19}
        admin.create("network_segment_range", ids, shared=True)
        self.inside = admin.network(name=NAME, description="two\nlines", mtu=1400)
        route = {"destination": "10.9.0.0/24", "nexthop": "10.0.0.9"}
        options = {"host_routes": [route], "dns_nameservers": ["192.0.2.53"]}
        admin.subnet(self.inside, "10.0.0.0/24", subnetpool_id=pool["id"], **options)
        slaac = {"ipv6_ra_mode": "slaac", "ipv6_address_mode": "slaac"}
        admin.subnet(self.inside, "2001:db8::/64", **slaac)
        self.inside = admin.show("network", self.inside)
        on_vlan = {"provider:network_type": "vlan", "provider:physical_network": "physnet0"}
        self.vlan = admin.network("10.1.0.0/24", **on_vlan)
        admin.create("rbac_policy", grant("network", self.vlan, self.member.project_id))
        routed = admin.network()
        [segment] = admin.list("segment", network_id=routed["id"])
        admin.subnet(routed, "10.2.0.0/24", segment_id=segment["id"])
        self.member.port(self.vlan)

    def _guaranteed_ports(self):
        policy = self._post("/v2.0/qos/policies", {"policy": {"name": NAME}})
        for kind, fields in {
            "minimum_bandwidth": {"min_kbps": 1000},
            "bandwidth_limit": {"max_kbps": 5000, "max_burst_kbps": 100},
            "dscp_marking": {"dscp_mark": 8},
        }.items():
            self._post(f"/v2.0/qos/policies/{policy['id']}/{kind}_rules", {f"{kind}_rule": fields})
        host = self.hosts[0]
        host.wait_until(resources_synced=True)
        fields = {HOST: host.host, "qos_policy_id": policy["id"]}
        kept, self.spare = self.admin.port(self.vlan, fields), self.admin.port(self.vlan, fields)
        self.admin.update("port", kept, of_new_server())  # so that Nova is to be told
        host.claim(kept)
        wait_for_status(self.admin, kept, "ACTIVE")

    def _secured_port(self):
        admin = self.admin
        friends = admin.create("address_group", addresses=["192.0.2.0/24", "2001:db8:1::/48"])
        group = admin.create("security_group", name=NAME)
        rule = {"direction": "ingress", "protocol": "tcp", "port_range_min": 22}
        admin.create(
            "security_group_rule",
            rule | {"port_range_max": 22, "remote_address_group_id": friends["id"]},
            security_group_id=group["id"],
        )
        return admin.port(
            self.inside,
            {"binding:profile": {"note": [1, None, NAME]}, "dns_name": "web"},
            security_groups=[group["id"]],
            allowed_address_pairs=[{"ip_address": "10.0.0.200"}],
            extra_dhcp_opts=[{"opt_name": "tftp-server", "opt_value": "192.0.2.1"}],
        )

    def _routers(self, port):
        outside = routers.external(self.admin, "172.16.0.0/24", physnet="public")
        routers.new_router(self.admin, routers.gateway(outside), inside=[self.inside], name=NAME)
        routers.floating_ip(self.admin, outside, port)
        shared = self.admin.create("floatingip", floating_network_id=outside["id"])
        behind = self.admin.port(self.inside)
        routers.forward(self.admin, shared, behind, "8000:8009", 80, description=NAME).ok()

    def _tag(self, collections):
        for collection in collections:
            [items] = self.admin.request("GET", f"/v2.0/{collection}").ok().values()
            for item in items:
                path = f"/v2.0/{collection}/{item['id']}/tags"
                self.admin.request("PUT", path, {"tags": ["kept", "é"]}).ok()


def questions(admin):
    """The paths whose answers show all that is stored."""
    for resource in admin.request("GET", "/v2.0").ok()["resources"]:
        yield resource["links"][0]["href"].removeprefix(admin.origin)
    yield "/v2.0/quotas"
    for noun in "project", "user", "role", "role_assignment", "region", "service", "endpoint":
        yield f"/identity/v3/{noun}s"
    yield from ("/placement/resource_providers", "/placement/traits?name=startswith:CUSTOM_")
    for provider_id in Placement(admin).listed():
        for part in "inventories", "traits", "aggregates", "allocations", "usages":
            yield f"/placement/resource_providers/{provider_id}/{part}"
    if admin.request("GET", "/v2.0/kaon/host-tokens").status == 200:
        yield "/v2.0/kaon/host-tokens"
        yield from (Bindings(admin, port).path for port in admin.list("port"))
