"""The demo's objects. Each is found by its name in the demo's project, and made if it is not."""

from dataclasses import dataclass
from urllib.parse import urlencode

from kaon.errors import KaonError
from kaon.remote.cloud import Cloud, Json

PROJECT = "kaon-demo"
ROUTER = "demo-edge"
GUARANTEE_KBPS = 2_000_000
FLOATING_IP = "172.24.1.100"
# The physnet and the prefix of each external network.
UPLINKS = {"demo-out1": ("public", "172.24.1.0/24"), "demo-out2": ("physnet1", "172.24.2.0/24")}


@dataclass(frozen=True)
class Builder:
    cloud: Cloud
    project_id: str

    @classmethod
    def of(cls, cloud: Cloud) -> "Builder":
        if not (identity := cloud.service("identity", version="v3")):
            raise KaonError("The demo needs a project, and the catalog has no Identity API.")
        found = identity.get(f"projects?name={PROJECT}&domain_id=default")["projects"]
        new = {"project": {"name": PROJECT, "domain_id": "default"}}
        return cls(cloud, (found[0] if found else identity.post("projects", new)["project"])["id"])

    def ensure(self, path: str, noun: str, key: Json, **fields: object) -> Json:
        """The object that has the values in `key`. One that exists stays as its user left it."""
        key = key | {"project_id": self.project_id}
        found: list[Json] = self.cloud.get(f"{path}?{urlencode(key)}")[_collection(path)]
        return found[0] if found else self.cloud.post(path, {noun: key | fields})[noun]

    def named(self, noun: str, name: str, **fields: object) -> Json:
        return self.ensure(f"{noun.replace('_', '-')}s", noun, {"name": name}, **fields)

    def subnet(self, name: str, cidr: str, network: Json | None = None, **fields: object) -> Json:
        """With a network of the same name."""
        network_id = self.named("network", name, **network or {})["id"]
        return self.named("subnet", name, network_id=network_id, cidr=cidr, ip_version=4, **fields)

    def port(self, name: str, subnet: Json, address: str, **fields: object) -> Json:
        fixed_ips = [{"subnet_id": subnet["id"], "ip_address": address}]
        on = subnet["network_id"]
        return self.named("port", name, network_id=on, fixed_ips=fixed_ips, **fields)


def _collection(path: str) -> str:
    return path.rpartition("/")[2].replace("-", "_")


def segment_ranges(make: Builder) -> None:
    """The project's networks take their IDs from these."""
    make.named(
        "network_segment_range", "demo-tunnels", network_type="geneve", minimum=5000, maximum=5009
    )
    vlans = {"network_type": "vlan", "physical_network": "physnet0"}
    make.named("network_segment_range", "demo-vlans", **vlans, minimum=500, maximum=509)


def uplinks(make: Builder) -> list[Json]:
    external = {"router:external": True, "provider:network_type": "flat"}
    return [
        make.subnet(name, cidr, external | {"provider:physical_network": on}, enable_dhcp=False)
        for name, (on, cidr) in UPLINKS.items()
    ]


def routed_ports(make: Builder, outside: list[Json]) -> tuple[Json, Json]:
    """A web server and its database, on two networks behind a router with two gateways."""
    front, back = make.subnet("demo-front", "10.1.0.0/24"), make.subnet("demo-back", "10.2.0.0/24")
    flags = {"enable_default_route_ecmp": True, "enable_default_route_bfd": True}
    router = make.named("router", ROUTER, **flags)
    _connect(make.cloud, router, [front, back], outside)
    web_group = _group(make, "demo-web", 80, remote_ip_prefix="0.0.0.0/0")
    db_group = _group(make, "demo-db", 5432, remote_group_id=web_group)
    web = make.port("demo-web", front, "10.1.0.10", security_groups=[web_group])
    db = make.port("demo-db", back, "10.2.0.10", security_groups=[db_group])
    place = {"floating_network_id": outside[0]["network_id"], "floating_ip_address": FLOATING_IP}
    make.ensure("floatingips", "floatingip", place, port_id=web["id"])
    return web, db


def guaranteed_ports(make: Builder) -> Json:
    """Gives the first. The second is left unbound, to be scheduled."""
    policy = make.ensure("qos/policies", "policy", {"name": "demo-gold"})
    if not policy["rules"]:
        rule = {"minimum_bandwidth_rule": {"min_kbps": GUARANTEE_KBPS, "direction": "egress"}}
        make.cloud.post(f"qos/policies/{policy['id']}/minimum_bandwidth_rules", rule)
    fast = make.subnet("demo-fast", "10.3.0.0/24", {"provider:network_type": "vlan"})
    make.port("demo-spare", fast, "10.3.0.11", qos_policy_id=policy["id"])
    return make.port("demo-video", fast, "10.3.0.10", qos_policy_id=policy["id"])


def _connect(cloud: Cloud, router: Json, inside: list[Json], outside: list[Json]) -> None:
    path = f"routers/{router['id']}"
    own = cloud.get(f"ports?device_id={router['id']}")["ports"]
    joined = {port["network_id"] for port in own}
    if gateways := [
        {"network_id": s["network_id"]} for s in outside if s["network_id"] not in joined
    ]:
        cloud.put(f"{path}/add_external_gateways", {"router": {"external_gateways": gateways}})
    for subnet in inside:
        if subnet["network_id"] not in joined:
            cloud.put(f"{path}/add_router_interface", {"subnet_id": subnet["id"]})


def _group(make: Builder, name: str, tcp_port: int, **remote: str) -> str:
    """It lets in pings and one TCP port."""
    group_id: str = make.named("security_group", name)["id"]
    ingress = {"security_group_id": group_id, "direction": "ingress", **remote}
    ports = {"port_range_min": tcp_port, "port_range_max": tcp_port}
    for traffic in {"protocol": "icmp"}, {"protocol": "tcp", **ports}:
        make.ensure("security-group-rules", "security_group_rule", ingress | traffic)
    return group_id
