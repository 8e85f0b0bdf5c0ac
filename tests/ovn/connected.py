"""Random changes to a small cloud in which routers, floating IPs, trunks and QoS all meet."""

import random

from tests.support import routers, trunks

RULES = {
    "bandwidth_limit": ("max_kbps", [1000, 2000, 3000]),
    "dscp_marking": ("dscp_mark", [8, 16, 24]),
}


class ConnectedChanges:
    """Objects are chosen by their place in a list, so that random IDs decide nothing."""

    def __init__(self, admin, hosts, seed):
        self.admin, self.hosts = admin, hosts
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.changes = [getattr(self, name) for name in dir(self) if name.startswith("change_")]

        self.policies = [admin.request(*self._post("", policy={})).ok()["policy"] for _ in "ab"]
        for policy in self.policies:
            path = f"/{policy['id']}/bandwidth_limit_rules"
            admin.request(*self._post(path, bandwidth_limit_rule={"max_kbps": 500})).ok()
        limited = {"qos_policy_id": self.policies[0]["id"]}
        self.outside = [
            routers.external(admin, "192.0.2.0/24", physnet="physnet0", **limited),
            routers.external(admin, "198.51.100.0/24", "2001:db8::/64", physnet="physnet1"),
        ]
        vlan = {"provider:network_type": "vlan", "provider:physical_network": "physnet0"}
        self.inside = [
            admin.network("172.16.0.0/24", **vlan, **{"provider:segmentation_id": 7}),
            admin.network("172.16.1.0/24", "fd01::/64", **limited),
        ]
        gateways = [routers.gateway(network) for network in self.outside]
        self.routers = [
            routers.new_router(admin, *gateways, inside=self.inside, **routers.ECMP_AND_BFD),
            routers.new_router(admin, gateways[0]),
        ]
        own = {"extra_dhcp_opts": [{"opt_name": "mtu", "opt_value": "1300"}]}
        bound = {"binding:host_id": hosts[0], "device_owner": "compute:nova", "dns_name": "web"}
        self.ports = [admin.port(n, fields) for n in self.inside for fields in (own, bound, {})]
        self.node = admin.port(
            self.inside[0], {"binding:host_id": "node", "binding:vnic_type": "baremetal"}
        )
        self.parent, self.subports = self.ports[1], [self.ports[2], self.ports[5]]
        self.trunk = self._new_trunk().ok()["trunk"]
        self.floating = [
            routers.floating_ip(admin, network, port)
            for network, port in zip(self.outside, self.ports[::3], strict=True)
        ]
        self.forwarded_to = [admin.port(network) for network in self.inside]
        self.forwarding = [
            admin.create("floatingip", floating_network_id=network["id"])
            for network in self.outside
        ]
        for number, floating in enumerate(self.forwarding):
            routers.forward(admin, floating, self.forwarded_to[number], "80:82").ok()

    def step(self, number):
        """Each kind of change takes its turn, in an order that differs from round to round."""
        if number % len(self.changes) == 0:
            self.random.shuffle(self.changes)
        change = self.changes[number % len(self.changes)]
        return change.__name__, change()

    def change_network(self):
        fields = {
            "mtu": self.random.randint(1280, 1400),
            "dns_domain": self.pick(["a.example.", "b.example."]),
            "qos_policy_id": self._policy(),
        }
        return self._put_one("network", self.pick(self.inside + self.outside), fields)

    def change_subnet(self):
        subnet = self._subnet(self.inside + self.outside)
        is_v4 = subnet["ip_version"] == 4
        prefix = subnet["cidr"].partition("/")[0].removesuffix("0")
        fields = {
            "enable_dhcp": not subnet["enable_dhcp"],
            "dns_nameservers": [f"{prefix}{self.random.randint(50, 59)}"],
            "gateway_ip": None if subnet["gateway_ip"] else prefix + ("1" if is_v4 else ""),
        }
        return self._put_one("subnet", subnet, fields)

    def change_port(self):
        fields = {
            "qos_policy_id": self._policy(),
            "admin_state_up": self.pick([True, False]),
            "allowed_address_pairs": self.pick([[], self._address_of(self.pick(self.ports))]),
            "binding:host_id": self.pick(["", *self.hosts]),
        }
        return self._put_one("port", self.pick(self.ports), fields)

    def change_port_of_router(self):
        own = self.admin.list("port", device_id=self.routers[0]["id"])
        own.sort(key=lambda port: [ip["ip_address"] for ip in port["fixed_ips"]])
        port = self.pick(own or self.ports)
        fields = {
            "admin_state_up": not port["admin_state_up"],
            "mac_address": f"fa:16:3e:00:00:{self.random.randint(10, 99)}",
            "qos_policy_id": self._policy(),
        }
        return self._put_one("port", port, fields)

    def change_router(self):
        route = {"destination": "10.9.0.0/16", "nexthop": self.pick(["172.16.1.9", "192.0.2.9"])}
        flags = "admin_state_up", *routers.ECMP_AND_BFD
        fields = {name: self.pick([True, False]) for name in flags}
        fields["routes"] = self.pick([[], [route]])
        return self._put_one("router", self.pick(self.routers), fields)

    def change_gateways(self):
        router, network = self.pick(self.routers), self.pick(self.outside)
        more = {"enable_snat": self.pick([True, False]), "qos_policy_id": self._policy()}
        verb = self.pick(["add", "add", "update", "remove"])
        gateway = routers.gateway(network) | ({} if verb == "remove" else more)
        return routers.change_gateways(self.admin, router, verb, gateway)

    def change_interfaces(self):
        router, body = self.pick(self.routers), {"subnet_id": self._subnet(self.inside)["id"]}
        added = routers.act(self.admin, router, "add_router_interface", body)
        if added.status < 300:
            return added
        return routers.act(self.admin, router, "remove_router_interface", body)

    def change_floating_ip(self):
        fields = {"port_id": self.pick([None, *(port["id"] for port in self.ports)])}
        fields["qos_policy_id"] = self._policy()
        return self._put_one("floatingip", self.pick(self.floating), fields)

    def change_which_floating_ips_exist(self):
        if len(self.floating) > 2:
            return self.admin.remove("floatingip", self.floating.pop(0))
        network, port = self.pick(self.outside), self.pick([*self.ports, self.node])
        reply = self.admin.post("floatingip", floating_network_id=network["id"], port_id=port["id"])
        self.floating += [reply.body["floatingip"]] if reply.status < 300 else []
        return reply

    def change_port_forwardings(self):
        floating, number = self.pick(self.forwarding), self.random.randint(1000, 60000)
        present = self.admin.show("floatingip", floating)["port_forwardings"]
        if not present or self.pick([True, False, False]):
            port, protocol = self.pick(self.forwarded_to), self.pick(["tcp", "udp"])
            return routers.forward(self.admin, floating, port, number, number, protocol)
        path, body = routers.forwardings_path(floating, present[0]), {"internal_port": number}
        method = self.pick(["PUT", "DELETE"])
        return self.admin.request(method, path, {"port_forwarding": body})

    def change_qos_rule(self):
        kind = self.pick(list(RULES))
        (field, choices), noun = RULES[kind], f"{kind}_rule"
        path = f"/v2.0/qos/policies/{self.pick(self.policies)['id']}/{noun}s"
        body = {noun: {field: self.pick(choices)}}
        if not (rules := self.admin.request("GET", path).ok()[f"{noun}s"]):
            return self.admin.request("POST", path, body)
        method = self.pick(["PUT", "PUT", "DELETE"])
        return self.admin.request(method, f"{path}/{rules[0]['id']}", body)

    def change_subports(self):
        port, tag = self.pick(self.subports), self.random.randint(1, 4094)
        if self.admin.show("port", port)["device_id"]:
            return trunks.remove_subports(self.admin, self.trunk, port)
        self.admin.update("port", port, {"binding:host_id": ""})
        return trunks.add_subports(self.admin, self.trunk, trunks.tagged(port, tag))

    def change_trunk(self):
        if self.pick([True, False, False]):
            self.admin.remove("trunk", self.trunk)
            reply = self._new_trunk()
            self.trunk = reply.body.get("trunk", self.trunk)
            return reply
        fields = {"binding:host_id": self.pick(["", *self.hosts, *self.hosts])}
        fields["binding:profile"] = self.pick([{}, *({"migrating_to": h} for h in self.hosts)])
        return self._put_one("port", self.parent, fields)

    def _new_trunk(self):
        subports = [trunks.tagged(self.subports[0], 100)]
        self.admin.update("port", self.subports[0], {"binding:host_id": ""})
        return self.admin.post("trunk", port_id=self.parent["id"], sub_ports=subports)

    def _put_one(self, noun, item, fields):
        """One field alone, since the marks of another could hide that its own are missing."""
        return self.admin.put(noun, item, dict([self.pick(list(fields.items()))]))

    def _policy(self):
        return self.pick([None, *(policy["id"] for policy in self.policies)])

    def _subnet(self, networks):
        own = self.admin.list("subnet", network_id=self.pick(networks)["id"])
        return self.pick(sorted(own, key=lambda subnet: subnet["cidr"]))

    @staticmethod
    def _address_of(port):
        return [{"ip_address": port["fixed_ips"][0]["ip_address"]}]

    @staticmethod
    def _post(path, **body):
        return "POST", f"/v2.0/qos/policies{path}", body
