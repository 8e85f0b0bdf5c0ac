"""Policies, hosts without OVN, and Nova's side of a conversation."""

import itertools
from uuid import UUID, uuid4, uuid5

from kaon.networking.model.agents import ChassisReport
from kaon.networking.operations.agents import record_chassis
from kaon.settings import Settings
from tests.placement.helpers import Placement, new_id

EGRESS, INGRESS = "NET_BW_EGR_KILOBIT_PER_SEC", "NET_BW_IGR_KILOBIT_PER_SEC"
PACKETS = "NET_PACKET_RATE_KILOPACKET_PER_SEC"
HOST, PROFILE, REASON = "binding:host_id", "binding:profile", "binding:failure_reason"
REFUSED = 409, "QosPlacementAllocationUpdateConflict"
NEUTRONS_NAMESPACE = UUID("5533233b-800c-11eb-b1f4-000056b2f5b8")


def unique(prefix):
    return f"{prefix}{uuid4().hex[:10]}"


def provider_id(*names):
    return str(uuid5(NEUTRONS_NAMESPACE, ":".join(names)))


def is_bound(port):
    return port["binding:vif_type"] == "ovs"


def failure(port):
    assert port["binding:vif_type"] == "binding_failed"
    return port[REASON]


def group_of(port):
    [group] = port["resource_request"]["request_groups"]
    return group


class Policy:
    """The methods that change it return the Reply."""

    def __init__(self, client, **fields):
        self.client = client
        self.id = client.request("POST", "/v2.0/qos/policies", {"policy": fields}).ok()["policy"][
            "id"
        ]
        self.path = f"/v2.0/qos/policies/{self.id}"

    @classmethod
    def guaranteeing(cls, client, egress=None, ingress=None, **fields):
        policy = cls(client, **fields)
        for direction, rate in ("egress", egress), ("ingress", ingress):
            if rate is not None:
                policy.add("minimum_bandwidth", min_kbps=rate, direction=direction).ok()
        return policy

    def show(self):
        return self.client.request("GET", self.path).ok()["policy"]

    def change(self, **fields):
        return self.client.request("PUT", self.path, {"policy": fields})

    def remove(self):
        return self.client.request("DELETE", self.path)

    def add(self, kind, **fields):
        return self.client.request("POST", f"{self.path}/{kind}_rules", {f"{kind}_rule": fields})

    def edit(self, which="egress", kind="minimum_bandwidth", **fields):
        return self.client.request("PUT", self._rule(which, kind), {f"{kind}_rule": fields})

    def drop(self, which="egress", kind="minimum_bandwidth"):
        return self.client.request("DELETE", self._rule(which, kind))

    def _rule(self, direction, kind):
        rules = {(r["type"], r.get("direction", "egress")): r["id"] for r in self.show()["rules"]}
        return f"{self.path}/{kind}_rules/{rules[kind, direction]}"


class Host:
    """An agent, recorded as the controller would record a chassis. Options lack their prefix."""

    def __init__(self, site, name, bridges):
        self.site, self.name, self.bridges = site, name, bridges
        self.id = new_id()
        self.nic = provider_id(name, "br0")

    def report(self, alive=True, **options):
        report = ChassisReport(
            id=self.id,
            agent_type="OVN Controller agent",
            binary="ovn-controller",
            host=self.name,
            alive=alive,
            heartbeat_timestamp="2030-01-01 00:00:00",
            physnets=tuple(self.bridges),
            bridges=self.bridges,
            resource_options={f"resource_provider_{k}": text for k, text in options.items()},
        )
        self.site.database.write(
            lambda tx: record_chassis(tx, {self.id: report}, Settings()), durable=False
        )
        return self

    @property
    def agent(self):
        return self.site.admin.show("agent", {"id": self.id})

    @property
    def used(self):
        """Egress on its first bridge."""
        return self.site.placement.usage(self.nic)[EGRESS]


class Site:
    """A physnet that only its own hosts map, with one network on it."""

    def __init__(self, admin, database):
        self.admin, self.database = admin, database
        self.placement = Placement(admin)
        self.physnet = unique("net")
        self.hosts = []
        self._vlans = itertools.count(1)
        self.network = self.new_network()

    def close(self):
        for host in self.hosts:
            self.admin.remove("agent", {"id": host.id})

    def new_network(self, **fields):
        return self.admin.create("network", self.segment(self.physnet), **fields)

    def segment(self, physnet):
        return {
            "provider:network_type": "vlan",
            "provider:physical_network": physnet,
            "provider:segmentation_id": next(self._vlans),
        }

    def host(self, kbps=1000, name=None, bridges=None, **options):
        """By default it offers `kbps` each way on br0, which carries the physnet."""
        self.hosts.append(Host(self, name or unique("host"), bridges or {self.physnet: "br0"}))
        offer = {"bandwidths": f"br0:{kbps}:{kbps}"} if kbps else {}
        return self.hosts[-1].report(**offer | options)

    def policy(self, egress=None, ingress=None):
        return Policy.guaranteeing(self.admin, egress, ingress, shared=True)

    def port(self, policy=None, host=None, network=None, **fields):
        fields |= {"qos_policy_id": policy and policy.id, HOST: host.name if host else ""}
        return self.admin.port(network or self.network, fields)

    def bind(self, port, host, **fields):
        return self.admin.update("port", port, {HOST: host and host.name}, **fields)

    def set_policy(self, port, policy, **fields):
        return self.admin.put("port", port, qos_policy_id=policy and policy.id, **fields)

    def tree(self, name):
        """The providers under the root of this name, by name."""
        roots = self.placement.listed(name=name)
        found = self.placement.get("/resource_providers", in_tree=roots[0]) if roots else {}
        return {provider["name"]: provider for provider in found.get("resource_providers", [])}


def of_server(server_id, allocation=None):
    profile = {} if allocation is None else {PROFILE: {"allocation": allocation}}
    return {"device_id": server_id, "device_owner": "compute:nova", **profile}


class Nova:
    """Sends what Nova sends, at the microversions that it uses."""

    def __init__(self, site):
        self.admin, self.placement = site.admin, site.placement
        self.roots = {}

    def adopt(self, host):
        root = self.roots[host.name] = new_id()
        body = {"uuid": root, "name": host.name}
        self.placement.call("POST", "/resource_providers", body, "1.20").ok()
        self.placement.replace(root, "inventories", {"VCPU": {"total": 8}}, 0).ok()
        return host

    def boot(self, host, *ports):
        server_id = new_id()
        mappings = self.schedule(server_id, host, *ports)
        return server_id, [self.plug(server_id, host, port, mappings) for port in ports]

    def schedule(self, server_id, host, *ports):
        [first, *_] = self.candidates(host, ports, resources="VCPU:1")
        body = first | {"consumer_generation": None, "project_id": "p", "user_id": "u"}
        self.placement.call("PUT", f"/allocations/{server_id}", body, "1.36").ok()
        return first["mappings"]

    def candidates(self, host, ports, **query):
        root = self.roots[host.name]
        query |= {"limit": 1000, "group_policy": "none", "same_subtree": []}
        if "resources" in query:
            query["in_tree"] = root
        for port in ports:
            for group in self._groups(port):
                amounts = (f"{name}:{amount}" for name, amount in group["resources"].items())
                query[f"resources{group['id']}"] = ",".join(amounts)
                query[f"required{group['id']}"] = ",".join(group["required"])
                query[f"in_tree{group['id']}"] = root
            if group_ids := [group["id"] for group in self._groups(port)]:
                query["same_subtree"].append(",".join(group_ids))
        return self.placement.candidates("1.36", **query)

    def plug(self, server_id, host, port, mappings):
        allocation = {group["id"]: mappings[group["id"]][0] for group in self._groups(port)}
        fields = of_server(server_id, allocation or None)
        return self.admin.update("port", port, {HOST: host.name, "dns_name": "vm", **fields})

    def attach(self, server_id, host, port):
        [first, *_] = self.candidates(host, [port])
        for provider, share in first["allocations"].items():
            self._edit(server_id, provider, share["resources"], +1)
        return self.plug(server_id, host, port, first["mappings"])

    def detach(self, server_id, port):
        before = self.admin.show("port", port)
        cleared = {HOST: None, "device_id": "", "device_owner": "", PROFILE: {}, "dns_name": ""}
        after = self.admin.update("port", port, cleared)
        self.free(server_id, before)
        return after

    def free(self, server_id, port):
        for group in port["resource_request"]["request_groups"]:
            self._edit(server_id, port[PROFILE]["allocation"][group["id"]], group["resources"], -1)

    def hand_over(self, giver, taker):
        """How a migration takes a server's allocation, and gives it back."""
        held, replaced = self._read(giver), self._read(taker)
        body = {
            giver: held | {"allocations": {}},
            taker: held | {"consumer_generation": replaced.get("consumer_generation")},
        }
        self.placement.call("POST", "/allocations", body, "1.28").ok()

    def forget(self, consumer_id):
        self.placement.call("DELETE", f"/allocations/{consumer_id}", version="1.0").ok()

    def _groups(self, port):
        request = self.admin.show("port", port)["resource_request"]
        return request["request_groups"] if request else []

    def _read(self, consumer_id):
        return self.placement.get(f"/allocations/{consumer_id}", "1.28")

    def _edit(self, server_id, provider, resources, sign):
        body = self._read(server_id)
        held = body["allocations"].pop(provider, {"resources": {}})["resources"]
        for name, amount in resources.items():
            held[name] = held.get(name, 0) + sign * amount
            assert held[name] >= 0, "the share was freed twice"
        if left := {name: amount for name, amount in held.items() if amount}:
            body["allocations"][provider] = {"resources": left}
        self.placement.call("PUT", f"/allocations/{server_id}", body, "1.28").ok()
