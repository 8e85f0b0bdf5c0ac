"""A small cloud in Kaon's database, with the northbound rows that Neutron 29 writes for it."""

import itertools
import json
import uuid

from kaon.ovn.rows import COLUMNS
from kaon.ovsdb import replica
from tests.support import routers
from tests.support.segments import Rack

REVISION = {"neutron:revision_number": "3"}
DHCP_MAC, DHCP6_MAC = "fa:16:3e:d4:c4:04", "fa:16:3e:d6:c6:06"


def address(port):
    return port["fixed_ips"][0]["ip_address"]


def group_name(group):
    return f"pg_{group['id'].replace('-', '_')}"


class Cloud:
    """`db` lets in port 5432 from `web`, and port 22 from an address group, which has `admin`."""

    def __init__(self, admin):
        self.public = routers.external(admin, "172.24.0.0/24", physnet="physnet0")
        self.inside = admin.network("10.0.0.0/24", "fd00::/64")
        [self.segment] = admin.list("segment", network_id=self.public["id"])
        self.racks = [Rack(admin, None)]
        self.racks.append(Rack(admin, None, self.racks[0].network))
        in_rack = [{"subnet_id": self.racks[1].subnet("10.2.0.0/24", enable_dhcp=False)["id"]}]
        self.racked = admin.port(self.racks[0].network, name="racked", fixed_ips=in_rack)
        self.offices = admin.create("address_group", addresses=["10.0.0.13/32"])
        self.groups = {name: admin.create("security_group", name=name) for name in ("web", "db")}
        for number, remote in (
            (5432, {"remote_group_id": self.groups["web"]["id"]}),
            (22, {"remote_address_group_id": self.offices["id"]}),
        ):
            rule = {"direction": "ingress", "port_range_min": number, "port_range_max": number}
            within = {"security_group_id": self.groups["db"]["id"]}
            admin.create("security_group_rule", rule | remote | within, protocol="tcp")
        self.rules = admin.list("security_group_rule")
        self.web, self.db, self.admin = (
            admin.port(
                self.inside,
                fixed_ips=[{"ip_address": f"10.0.0.{number}"}],
                security_groups=[self.groups[group]["id"]],
                dns_name=name,
                name=name,
            )
            for number, name, group in [(11, "web", "web"), (12, "db", "db"), (13, "admin", "db")]
        )
        self.router = admin.create("router")
        routers.act(admin, self.router, "add_router_interface", self._first_subnet()).ok()
        routers.change_gateways(admin, self.router, "add", routers.gateway(self.public)).ok()
        [self.interface] = admin.list("port", device_owner="network:router_interface")
        [self.gateway] = admin.list("port", device_owner="network:router_gateway")
        self.floating = routers.floating_ip(admin, self.public, self.web)
        self.subnets = {s["ip_version"]: s for s in admin.list("subnet", **self._network())}

    def _first_subnet(self):
        return {"subnet_id": self.web["fixed_ips"][0]["subnet_id"]}

    def _network(self):
        return {"network_id": self.inside["id"]}


class Rows:
    """Replaces all that the database has. `made` has the UUID of each new row, by a label."""

    def __init__(self, north, cloud, hosts):
        self.cloud, self.made = cloud, {}
        schema = north.call("get_schema", north.database)["tables"]
        self._types = replica.column_types(north, {t: list(schema[t]["columns"]) for t in schema})
        self._inserts = []
        self._switches()
        self._security()
        self._router(hosts)
        blank = {"external_ids": ["map", []], "options": ["map", [["bfd-mult", "3"]]]}
        wipe = [{"op": "delete", "table": table, "where": []} for table in COLUMNS]
        reset = {"op": "update", "table": "NB_Global", "where": [], "row": blank}
        north.transact([*wipe, reset, *self._inserts])

    def _add(self, table, label=None, labels=(), /, **columns):
        columns["external_ids"] = dict(labels)
        row = {name: self._types[table][name].encode(value) for name, value in columns.items()}
        key = self.made[label] = str(uuid.uuid4())
        self._inserts.append({"op": "insert", "table": table, "uuid": key, "row": row})
        return key

    def _switches(self):
        c = self.cloud
        dhcp = {"server_id": "10.0.0.1", "router": "10.0.0.1", "lease_time": "43200"}
        served = {4: dhcp | {"server_mac": DHCP_MAC}, 6: {"server_id": DHCP6_MAC}}
        for version, subnet in c.subnets.items():
            labels = REVISION | {"subnet_id": subnet["id"]}
            columns = {"cidr": subnet["cidr"], "options": served[version]}
            self._add("DHCP_Options", f"dhcp{version}", labels, **columns)
        inside = [*map(self._guest, (c.web, c.db, c.admin)), self._peer(c.interface)]
        records = {port["name"]: address(port) for port in (c.web, c.db, c.admin)}
        dns = self._add("DNS", "dns", {"ls_name": f"neutron-{c.inside['id']}"}, records=records)
        localnet = self._localnet("localnet", c.segment)
        routed = [self._localnet(f"rack{n}", rack.segment) for n, rack in enumerate(c.racks)]
        config = {"mcast_snoop": "false", "vlan-passthru": "false"}
        for label, network, members in (
            ("inside", c.inside, {"ports": inside, "dns_records": [dns]}),
            ("routed", c.racks[0].network, {"ports": [*routed, self._guest(c.racked)]}),
            ("public", c.public, {"ports": [localnet, self._peer(c.gateway)]}),
        ):
            name = f"neutron-{network['id']}"
            self._add("Logical_Switch", label, REVISION, name=name, other_config=config, **members)
        # Of a network that Neutron has deleted.
        self._add("Logical_Switch", "stale", REVISION, name=f"neutron-{uuid.uuid4()}")

    def _localnet(self, label, segment):
        options = {"network_name": segment["physical_network"], "mcast_flood_reports": "true"}
        columns = {"type": "localnet", "addresses": ["unknown"], "options": options}
        return self._add("Logical_Switch_Port", label, name=f"provnet-{segment['id']}", **columns)

    def _guest(self, port):
        own = [f"{port['mac_address']} {address(port)}"]
        return self._add(
            "Logical_Switch_Port",
            port["name"],
            REVISION | {"neutron:port_name": port["name"]},
            name=port["id"],
            addresses=own,
            port_security=own,
            enabled=True,
            dhcpv4_options=self.made["dhcp4"],
        )

    def _peer(self, port):
        columns = {"type": "router", "addresses": ["router"], "enabled": True}
        options = {"router-port": f"lrp-{port['id']}"}
        return self._add(
            "Logical_Switch_Port", None, REVISION, name=port["id"], options=options, **columns
        )

    def _security(self):
        c, made = self.cloud, self.made
        for family, addresses in ("ip4", c.offices["addresses"]), ("ip6", []):
            name = f"ag_{c.offices['id'].replace('-', '_')}_{family}"
            labels = {"neutron:address_group_id": c.offices["id"]}
            self._add("Address_Set", family, labels, name=name, addresses=addresses)
        band = self._add("Meter_Band", "band", action="drop", rate=100)
        labels = {"neutron:device_owner": "logging_plugin"}
        self._add("Meter", "meter", labels, name="acl_log_meter", unit="pktps", bands=[band])
        drops = [self._acl("neutron_pg_drop", way, "ip", 1000, "drop") for way in ("in", "out")]
        everyone = [made[name] for name in ("web", "db", "admin")]
        self._add("Port_Group", "drop", name="neutron_pg_drop", acls=drops, ports=everyone)
        for label, group in c.groups.items():
            acls = [self._rule(group, r) for r in c.rules if r["security_group_id"] == group["id"]]
            ports = everyone[:1] if label == "web" else everyone[1:]
            labels = {"neutron:security_group_id": group["id"]}
            name = group_name(group)
            self._add("Port_Group", f"sg-{label}", labels, name=name, acls=acls, ports=ports)

    def _rule(self, group, rule):
        terms, more = [f"ip{rule['ethertype'][-1]}"], {}
        if remote := rule["remote_group_id"]:
            terms.append(f"ip4.src == ${group_name({'id': remote})}_ip4")
        if remote := rule["remote_address_group_id"]:
            terms.append(f"ip4.src == $ag_{remote.replace('-', '_')}_ip4")
            more = {"label": 7}  # a column that Kaon does not write
        if rule["protocol"]:
            terms.append(f"tcp && tcp.dst == {rule['port_range_min']}")
        way, match = "out" if rule["direction"] == "ingress" else "in", " && ".join(terms)
        labels = {"neutron:security_group_rule_id": rule["id"]}
        return self._acl(group_name(group), way, match, 1002, "allow-related", labels, **more)

    def _acl(self, group, way, match, priority, action, labels=(), **more):
        columns = {"direction": "from-lport" if way == "in" else "to-lport", "priority": priority}
        match = f"{way}port == @{group} && {match}"
        return self._add("ACL", None, labels, match=match, action=action, **columns, **more)

    def _router(self, hosts):
        c, name = self.cloud, f"neutron-{self.cloud.router['id']}"
        ranked = [
            self._add("HA_Chassis", chassis_name=host, priority=priority)
            for host, priority in zip(hosts, itertools.count(32767, -1), strict=False)
        ]
        labels = {"neutron:router_id": c.router["id"]}
        group = self._add("HA_Chassis_Group", "hosts", labels, name=name, ha_chassis=ranked)
        ports = [self._port(c.interface), self._port(c.gateway, ha_chassis_group=group)]
        default = {"ip_prefix": "0.0.0.0/0", "nexthop": "172.24.0.1"}
        route = self._add(
            "Logical_Router_Static_Route", "route", {"neutron:is_ext_gw": "true"}, **default
        )
        snat = {"external_ip": address(c.gateway), "logical_ip": "0.0.0.0/0"}
        floating = {"external_ip": c.floating["floating_ip_address"], "logical_ip": address(c.web)}
        labels = REVISION | {"neutron:fip_id": c.floating["id"]}
        nat = [
            self._add("NAT", "snat", type="snat", **snat),
            self._add("NAT", "floating", labels, type="dnat_and_snat", **floating),
        ]
        labels = {"neutron:fip_id": c.floating["id"]}
        forwarding = self._add("Load_Balancer", "forwarding", labels, name="pf-floatingip-tcp-81")
        members = {"ports": ports, "static_routes": [route], "nat": nat}
        members["load_balancer"] = [forwarding]
        self._add("Logical_Router", "router", REVISION, name=name, enabled=True, **members)

    def _port(self, port, **more):
        own = {"mac": port["mac_address"], "networks": [f"{address(port)}/24"]}
        name = f"lrp-{port['id']}"
        return self._add("Logical_Router_Port", None, REVISION, name=name, **own, **more)


def add_strangers(ovn, cloud):
    """What Octavia and an operator hang on Neutron's rows."""
    switch, router = (f"neutron-{each['id']}" for each in (cloud.inside, cloud.router))
    vip = json.dumps("10.0.0.99")
    ovn.nbctl(
        *["lb-add", "octavia", "10.0.0.99:80", "10.0.0.11:80"],
        *["--", "set", "Load_Balancer", "octavia", f'external_ids:"neutron:vip"={vip}'],
        *["--", "ls-lb-add", switch, "octavia", "--", "lr-lb-add", router, "octavia"],
        *["--", "lsp-add", switch, "probe", "--", "pg-add", "watched", cloud.db["id"]],
        *["--", "acl-add", group_name(cloud.groups["db"]), "to-lport", "2000", "udp", "drop"],
        *["--", "lr-route-add", router, "10.9.0.0/16", "10.0.0.9"],
        *["--", "lr-nat-add", router, "snat", address(cloud.gateway), "10.9.0.0/16"],
        *["--", "set", "Logical_Switch", switch, "other_config:requested-tnl-key=77"],
    )
