"""One of most things, made through the public APIs alone.

The guests `web` and `db` share a switch, on two hosts. `vlan` is behind the same router. `web` has
a distributed floating IP. The others leave by SNAT, and `vlan` is reached by port forwardings. The
group of `db` lets in `web`, and not `stranger`.
"""

import uuid

from tests.support.traffic import PORT
from tests.support.waiting import eventually

GUESTS = ("p-web", "p-db", "p-vlan", "p-stranger")
PLACEMENT_VERSION = {"OpenStack-API-Version": "placement 1.38"}


class Filling:
    """`made` has each object by its label, as the API first gave it. The project alpha owns it."""

    def __init__(self, cloud, hosts):
        self.admin, self.hosts, self.made = cloud.admin, hosts, {}
        self.keystone, self.placement = cloud.client("keystone"), cloud.client("placement")

    def __getitem__(self, label):
        return self.made[label]["id"]

    def call(self, method, path, body=None):
        return self.admin.request(method, f"/v2.0/{path}", body).ok()

    def post(self, label, path, noun, fields):
        self.made[label] = self.call("POST", path, {noun: fields})[noun]
        return self.made[label]

    def make(self, label, noun, /, named=True, **fields):
        name = {"name": label} if named else {}
        self.made[label] = self.admin.create(noun, {"project_id": self["alpha"], **name, **fields})
        return self.made[label]

    def subnet(self, label, network, cidr, **fields):
        where = {"network_id": self[network], "ip_version": 6 if ":" in cidr else 4}
        return self.make(label, "subnet", cidr=cidr, **where, **fields)

    def port(self, label, network, *addresses, groups=(), **fields):
        if groups:
            fields["security_groups"] = [self[group] for group in groups]
        fixed_ips = [{"ip_address": address} for address in addresses]
        return self.make(label, "port", network_id=self[network], fixed_ips=fixed_ips, **fields)

    def rule(self, label, group, protocol, low=None, high=None, **fields):
        fields |= {"security_group_id": self[group], "direction": "ingress", "protocol": protocol}
        ports = {"port_range_min": low, "port_range_max": high}
        return self.make(label, "security_group_rule", named=False, **ports, **fields)

    def floating_ip(self, label, address, **fields):
        where = {"floating_network_id": self["public"], "floating_ip_address": address}
        return self.make(label, "floatingip", named=False, **where, **fields)


def everything(cloud, hosts):
    filling = Filling(cloud, hosts)
    for step in STEPS:
        step(filling)
    return filling.made


def hypervisors(placement, hosts):
    """The providers that Nova would have made, under which Neutron puts the hosts' bandwidth."""
    for host in hosts:
        placement.request("POST", "/resource_providers", {"name": host}, PLACEMENT_VERSION).ok()


def zones(lab, hosts):
    """Each host is a zone of its own, named after it."""
    key = "Open_vSwitch", ".", "external_ids:ovn-cms-options"
    for host in hosts:
        options = lab.output(host, "ovs-vsctl", "get", *key).strip().strip('"')
        zoned = f'{key[2]}="{options},availability-zones=zone-{host}"'
        lab.output(host, "ovs-vsctl", "set", *key[:2], zoned)
    eventually(lambda: all(agent["availability_zone"] for agent in lab.admin.list("agent")))


def provider(kind, physnet, segment=None):
    fields = {"provider:network_type": kind, "provider:physical_network": physnet}
    return fields | ({"provider:segmentation_id": segment} if segment else {})


def server(host, number):
    """What Nova sets on a server's port."""
    device = str(uuid.UUID(int=number, version=4))
    return {"binding:host_id": host, "device_owner": "compute:nova", "device_id": device}


def projects(c):
    for name in "alpha", "beta":
        body = {"project": {"name": name, "domain_id": "default"}}
        c.made[name] = c.keystone.request("POST", "/v3/projects", body).ok()["project"]
    c.call("PUT", f"quotas/{c['alpha']}", {"quota": {"network": 20, "port": 200}})


def segment_ranges(c):
    fields = {"name": "range-alpha", "shared": False, "project_id": c["alpha"]}
    fields |= {"network_type": "geneve", "minimum": 20000, "maximum": 20099}
    c.post("range-alpha", "network_segment_ranges", "network_segment_range", fields)


def external_network(c):
    own = {"project_id": c.admin.project_id}
    external = {"router:external": True, "is_default": True}
    c.make("public", "network", **provider("flat", "public"), **external, **own)
    c.subnet("public4", "public", "172.24.0.0/20", enable_dhcp=False, **own)


def networks(c):
    c.make("blue", "network", dns_domain="blue.test.", description="dual stack")
    routes = [{"destination": "10.7.0.0/16", "nexthop": "10.0.0.200"}]
    c.subnet("blue4", "blue", "10.0.0.0/24", dns_nameservers=["10.9.9.9"], host_routes=routes)
    stateful = {"ipv6_address_mode": "dhcpv6-stateful", "ipv6_ra_mode": "dhcpv6-stateful"}
    c.subnet("blue6", "blue", "fd00:1::/64", **stateful)
    c.make("green", "network", **provider("vlan", "physnet0", 150))
    c.subnet("green4", "green", "10.0.1.0/24")
    c.subnet("green6", "green", "fd00:2::/64", ipv6_address_mode="slaac", ipv6_ra_mode="slaac")
    c.make("red", "network")
    c.subnet("red4", "red", "10.0.2.0/24", gateway_ip=None)
    c.call("PUT", f"networks/{c['blue']}/tags", {"tags": ["production", "tier=1"]})


def subnet_pools(c):
    c.make("scope", "address_scope", ip_version=4)
    sizes = {"prefixes": ["10.64.0.0/16"], "default_prefixlen": 26}
    c.make("pool", "subnetpool", address_scope_id=c["scope"], **sizes)
    c.make("pooled", "network")
    c.subnet("pooled4", "pooled", "10.64.0.0/26", subnetpool_id=c["pool"])


def security_groups(c):
    c.make("offices", "address_group", addresses=["192.0.2.0/24", "2001:db8::/48"])
    for name, stateful in ("web", True), ("db", True), ("stateless", False):
        c.make(f"sg-{name}", "security_group", stateful=stateful)
    c.rule("rule-ping", "sg-web", "icmp")
    c.rule("rule-http", "sg-web", "tcp", 80, 80, remote_ip_prefix="0.0.0.0/0")
    c.rule("rule-app", "sg-web", "tcp", PORT, PORT + 9)
    c.rule("rule-ssh", "sg-web", "tcp", 22, 22, remote_address_group_id=c["offices"])
    c.rule("rule-six", "sg-web", "udp", 5000, 5010, ethertype="IPv6", remote_ip_prefix="fd00::/8")
    c.rule("rule-vrrp", "sg-web", "112", remote_group_id=c["sg-web"])
    c.rule("rule-sql", "sg-db", "tcp", PORT, PORT, remote_group_id=c["sg-web"])
    c.rule("rule-echo", "sg-db", "icmp", 8, 0, remote_group_id=c["sg-web"])
    c.rule("rule-dns", "sg-stateless", "udp", 53, 53)


def qos(c):
    rules = {
        "qos-limit": [
            ("bandwidth_limit", {"max_kbps": 50000, "max_burst_kbps": 5000}),
            ("bandwidth_limit", {"max_kbps": 80000, "direction": "ingress"}),
            ("dscp_marking", {"dscp_mark": 26}),
        ],
        "qos-floating": [("bandwidth_limit", {"max_kbps": 20000})],
        "qos-minimum": [("minimum_bandwidth", {"min_kbps": 1000})],
    }
    for label, listed in rules.items():
        c.post(label, "qos/policies", "policy", {"name": label, "project_id": c["alpha"]})
        for kind, fields in listed:
            c.call("POST", f"qos/policies/{c[label]}/{kind}_rules", {f"{kind}_rule": fields})


def guests(c):
    first, second = c.hosts
    c.port("p-vip", "blue", "10.0.0.100", groups=["sg-web"])
    web = {"dns_name": "web", "allowed_address_pairs": [{"ip_address": "10.0.0.100"}]}
    c.port("p-web", "blue", "10.0.0.11", "fd00:1::11", groups=["sg-web"], **web, **server(first, 1))
    c.call("PUT", f"ports/{c['p-web']}/tags", {"tags": ["frontend"]})
    ntp = {"opt_name": "ntp-server", "opt_value": "10.0.0.123"}
    db = {"qos_policy_id": c["qos-limit"], "extra_dhcp_opts": [ntp]}
    c.port("p-db", "blue", "10.0.0.12", groups=["sg-db"], **db, **server(second, 2))
    c.port("p-vlan", "green", "10.0.1.11", groups=["sg-web"], **server(second, 3))
    c.port("p-stranger", "blue", "10.0.0.13", **server(first, 6))


def idle_ports(c):
    c.port("p-open", "red", "10.0.2.11", port_security_enabled=False)
    c.port("p-default", "red", "10.0.2.12")
    pairs = [{"ip_address": "10.8.0.0/24", "mac_address": "fa:16:3e:00:02:01"}]
    c.port("p-pairs", "red", "10.0.2.13", groups=["sg-stateless"], allowed_address_pairs=pairs)
    c.port("p-disabled", "red", "10.0.2.14", admin_state_up=False)
    c.port("p-minimum", "green", "10.0.1.12", qos_policy_id=c["qos-minimum"])


def nic_fields(c):
    direct = {"binding:vnic_type": "direct", "propagate_uplink_status": False, "trusted": True}
    c.port("p-direct", "green", "10.0.1.13", numa_affinity_policy="preferred", **direct)
    c.port("p-offload", "green", "10.0.1.14", hardware_offload_type="switchdev")
    c.port("p-profile", "green", "10.0.1.15", device_profile="fpga")


def trunks(c):
    c.port("p-parent", "blue", "10.0.0.20")
    c.port("p-child", "red", "10.0.2.20")
    child = {"port_id": c["p-child"], "segmentation_type": "vlan", "segmentation_id": 101}
    c.make("trunk", "trunk", port_id=c["p-parent"], sub_ports=[child])
    c.admin.update("port", c.made["p-parent"], server(c.hosts[0], 4))


def migration_under_way(c):
    c.port("p-moving", "blue", "10.0.0.30", **server(c.hosts[0], 5))
    c.call("POST", f"ports/{c['p-moving']}/bindings", {"binding": {"host": c.hosts[1]}})


def routers(c):
    gateway = {"network_id": c["public"], "external_fixed_ips": [{"ip_address": "172.24.0.10"}]}
    router = c.make("edge", "router", external_gateway_info=gateway)
    for subnet in "blue4", "blue6", "green4", "green6":
        c.call("PUT", f"routers/{c['edge']}/add_router_interface", {"subnet_id": c[subnet]})
    c.admin.update(
        "router", router, routes=[{"destination": "10.7.0.0/16", "nexthop": "10.0.0.200"}]
    )


def floating_ips(c):
    c.floating_ip("fip-web", "172.24.0.21", port_id=c["p-web"], qos_policy_id=c["qos-floating"])
    c.floating_ip("fip-vip", "172.24.0.22", port_id=c["p-vip"])
    c.floating_ip("fip-spare", "172.24.0.23")


def port_forwardings(c):
    c.floating_ip("fip-shared", "172.24.0.24")
    target = {"internal_port_id": c["p-vlan"], "internal_ip_address": "10.0.1.11"}
    forwardings = {
        "forwarding": {"protocol": "tcp", "external_port": PORT, "internal_port": PORT},
        "forwarding-range": {
            "protocol": "udp",
            "external_port_range": "6000:6002",
            "internal_port_range": "5000:5002",
        },
    }
    path = f"floatingips/{c['fip-shared']}/port_forwardings"
    for label, fields in forwardings.items():
        c.post(label, path, "port_forwarding", target | fields)


def logs(c):
    own = {"resource_type": "security_group", "project_id": c["alpha"]}
    for label, group, event in ("log-db", "sg-db", "DROP"), ("log-web", "sg-web", "ACCEPT"):
        c.post(
            label,
            "log/logs",
            "log",
            {"name": label, "resource_id": c[group], "event": event, **own},
        )


def zone_hints(c):
    hints = {"availability_zone_hints": [f"zone-{c.hosts[1]}"]}
    c.make("zoned", "network", **hints)
    c.make("zoned-edge", "router", external_gateway_info={"network_id": c["public"]}, **hints)


def guests_own_tags(c):
    c.make("transparent", "network", vlan_transparent=True)
    c.make("qinq", "network", qinq=True, **provider("vlan", "physnet0", 151))


def auto_allocated_topology(c):
    sizes = {"prefixes": ["10.128.0.0/16"], "default_prefixlen": 24}
    everyones = {"is_default": True, "shared": True, "project_id": c.admin.project_id}
    c.make("pool-default", "subnetpool", **sizes, **everyones)
    made = c.call("GET", f"auto-allocated-topology/{c['beta']}")
    c.made["topology"] = made["auto_allocated_topology"]


def sharing(c):
    shared = {"network": "red", "security_group": "sg-web", "qos_policy": "qos-limit"}
    for kind, label in shared.items():
        grant = {"action": "access_as_shared", "target_tenant": c["beta"]}
        target = {"object_type": kind, "object_id": c[label]}
        c.make(f"rbac-{label}", "rbac_policy", named=False, **grant, **target)
    c.port("p-guest", "red", "10.0.2.50", project_id=c["beta"])


STEPS = (
    *(projects, segment_ranges, external_network, networks, subnet_pools, security_groups, qos),
    *(guests, idle_ports, nic_fields, trunks, migration_under_way, routers, floating_ips),
    *(port_forwardings, logs, zone_hints, guests_own_tags, auto_allocated_topology, sharing),
)
