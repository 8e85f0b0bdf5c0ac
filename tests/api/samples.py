"""A valid request for every route, so that tests can be generated from the route table.

A new resource needs a line in SAMPLES, and a new write route of another shape one in BODIES.
"""

import re
import uuid
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any
from urllib.parse import urlencode

from kaon.networking.api.assembly import PREFIX, RESOURCES
from kaon.networking.model.agents import GATEWAY_AGENT
from kaon.rest.http import Route
from kaon.rest.policy import HOST
from kaon.server.app import apis
from kaon.settings import Settings
from kaon.store.database import Database
from tests.api.helpers import add_host, grant, unique
from tests.support.client import Client
from tests.support.nova import Bindings, of_new_server
from tests.support.routers import forwarding
from tests.support.trunks import add_subports, tagged

# The fields of a new object. `w` is a World, which makes what the object refers to.
SAMPLES = {
    "network": lambda w: {},
    "subnet": lambda w: {"network_id": w.new_id("network"), "ip_version": 4, "cidr": "10.0.0.0/24"},
    "port": lambda w: {"network_id": w.new("subnet")["network_id"]},
    "trunk": lambda w: {"port_id": w.new_id("port")},
    "segment": lambda w: {"network_id": w.new_id("network"), "network_type": "geneve"},
    "network_segment_range": lambda w: {
        "network_type": "vlan",
        "physical_network": unique(),
        "minimum": 10,
        "maximum": 19,
    },
    "security_group": lambda w: {},
    "security_group_rule": lambda w: {
        "security_group_id": w.new_id("security_group"),
        "direction": "ingress",
    },
    # Used in no group, or it would change what other tests see.
    "default_security_group_rule": lambda w: {
        "direction": "ingress",
        "used_in_non_default_sg": False,
    },
    "address_group": lambda w: {"addresses": ["10.0.0.0/24"]},
    "log": lambda w: {"resource_type": "security_group"},
    "subnetpool": lambda w: {"prefixes": ["10.0.0.0/16"]},
    "address_scope": lambda w: {"ip_version": 4},
    "rbac_policy": lambda w: grant("network", w.new("network"), unique()),
    "router": lambda w: {"external_gateway_info": {"network_id": w.outside}},
    "floatingip": lambda w: {
        "floating_network_id": w.outside,
        "port_id": w.new("port", network_id=w.inside)["id"],
    },
    "port_forwarding": lambda w: {
        "floatingip_id": w.free_floating_ip(),
        **forwarding(w.new("port", network_id=w.inside), 80),
    },
    "qos_policy": lambda w: {},
    "minimum_bandwidth_rule": lambda w: {"qos_policy_id": w.new_id("qos_policy"), "min_kbps": 1},
    "minimum_packet_rate_rule": lambda w: {"qos_policy_id": w.new_id("qos_policy"), "min_kpps": 1},
    "bandwidth_limit_rule": lambda w: {"qos_policy_id": w.new_id("qos_policy"), "max_kbps": 1},
    "dscp_marking_rule": lambda w: {"qos_policy_id": w.new_id("qos_policy"), "dscp_mark": 8},
}

# The IDs of objects that no request creates.
ARISING = {
    "agent": lambda w: add_host(w.server),
    "host_token": lambda w: w.new_host_token()["id"],
    "network_ip_availability": lambda w: w.new("port")["network_id"],
    **{f"alias_{noun}": lambda w, noun=noun: w.new_id(noun) for noun in SAMPLES},
}

IDENTITY_SAMPLES = {
    "project": lambda w: {"name": unique(), "enabled": True, "tags": ["a"]},
    "user": lambda w: {"name": unique(), "default_project_id": None, "email": None},
    "role": lambda w: {"name": unique(), "description": ""},
    "region": lambda w: {"id": unique(), "description": ""},
    "service": lambda w: {"type": unique(), "name": "", "enabled": False},
    "endpoint": lambda w: {
        "service_id": w.new_id("service"),
        "region": unique(),
        "interface": "public",
        "url": "http://example.test",
    },
    "domain": lambda w: {"name": unique()},
}

STATEFULNESS = "security_groups_default_statefulness"

# By the end of the path.
BODIES = {
    "/tags": lambda w: {"tags": ["new"]},
    "/tags/{tag:path}": lambda w: None,
    "/add_addresses": lambda w: {"addresses": ["10.9.0.0/24"]},
    "/remove_addresses": lambda w: {"addresses": ["10.0.0.0/24"]},
    "/add_prefixes": lambda w: {"prefixes": ["10.9.0.0/24"]},
    "/remove_prefixes": lambda w: {"prefixes": ["10.0.0.0/24"]},
    "/onboard_network_subnets": lambda w: {
        "network_id": w.server.admin.network("172.20.0.0/24", project_id=w.owner.project_id)["id"]
    },
    "-statefulness": lambda w: {STATEFULNESS: {"project_id": unique(), "stateful": True}},
    "-statefulness/{id}": lambda w: {STATEFULNESS: {"stateful": True}},
    "/add_router_interface": lambda w: {"subnet_id": w["subnet"]["id"]},
    "/remove_router_interface": lambda w: {"subnet_id": w.subnet_on(w["router"])["id"]},
    "_extraroutes": lambda w: {
        "router": {"routes": [{"destination": "10.9.0.0/24", "nexthop": "172.16.0.99"}]}
    },
    "_external_gateways": lambda w: {"router": {"external_gateways": [{"network_id": w.outside}]}},
    "/add_subports": lambda w: {"sub_ports": [w.spare_subport()]},
    "/remove_subports": lambda w: {"sub_ports": [w.subport()]},
    "/bindings": lambda w: {"binding": {"host": add_host(w.server), "profile": {}}},
    "/bindings/{host}": lambda w: {"binding": {"vnic_type": "normal", "profile": {"a": 1}}},
    "/l3-routers": lambda w: {"router_id": w.new_id("router"), "ha_chassis_priority": 9},
    "/l3-routers/{router_id}": lambda w: {"ha_chassis_priority": 9},
    "/activate": lambda w: None,
    "/kaon/host-tokens": lambda w: {"host_token": {"host": unique()}},
    "/agents/{kind}": lambda w: {
        "report": {
            "started_at": "2030-01-01T00:00:00.000001",
            "mappings": {unique(): ["br0"]},
            "resource_options": {"resource_provider_bandwidths": "br0:1:1"},
            "devices": [str(uuid.uuid4())],
            "held_slots": ["0000:05:10.0"],
            "enforcement": {
                "lapses": [{"kind": "a", "device": "b", "reason": "c", "port_ids": ["d"]}]
            },
            "configurations": {"tunneling_ip": "192.0.2.1"},
        }
    },
    "/certificates": lambda w: {"certificate": {"chassis": unique(), "request": "none"}},
    "/kaon/delete-ports": lambda w: {"ports": [w.placeable_port()]},
    "/kaon/repairs": lambda w: {"repair": {"action": "release", "id": unique(), "plan": "Free."}},
    "/kaon/schedule": lambda w: {"ports": [w.placeable_port()]},
    "/quotas/{id}": lambda w: {"quota": {"port": 1000, "force": True}},
    "/users/{user_id}/roles/{role_id}": lambda w: None,
    "/password": lambda w: {"user": {"original_password": "old", "password": "new"}},
    "/auth/tokens": lambda w: {
        "auth": {
            "identity": {"methods": ["token"], "token": {"id": w.owner.token}},
            "scope": {"project": {"id": w.owner.project_id}},
        }
    },
}

# For an object that others can use: the noun and the fields of something that does.
BUILT_ON = {
    "network": lambda w, base: ("port", {"network_id": base["id"]}),
    "security_group": lambda w, base: (
        "port",
        {"network_id": w["network"]["id"], "security_groups": [base["id"]]},
    ),
    "address_group": lambda w, base: (
        "security_group_rule",
        w.fields("security_group_rule") | {"remote_address_group_id": base["id"]},
    ),
    "subnetpool": lambda w, base: ("subnet", w.fields("subnet") | {"subnetpool_id": base["id"]}),
    "address_scope": lambda w, base: (
        "subnetpool",
        w.fields("subnetpool") | {"address_scope_id": base["id"]},
    ),
}

BY_NAME = {resource.name: resource for resource in RESOURCES}
TAG = "sample"
PLACEHOLDERS = {
    "tag": TAG,
    "alias": "binding",
    "domain": "default",
    "type": "dscp_marking",
    "kind": "ovs",
}


@dataclass(frozen=True)
class Endpoint:
    """A route, with its whole path."""

    path: str
    route: Route

    def __str__(self):
        return f"{self.method} {self.path}"

    @property
    def method(self):
        return self.route.method

    @property
    def is_for_hosts(self):
        return self.route.policy == HOST

    @cached_property
    def resource(self):
        """The Networking resource that it belongs to, if any."""
        homes = {f"{PREFIX}{path}/": resource for resource in RESOURCES for path in resource.paths}
        within = [home for home in homes if f"{self.path}/".startswith(home)]
        return homes.get(max(within, key=len, default=None))


# Building the table opens no connection.
ENDPOINTS = [
    Endpoint(api.prefix + route.path or "/", route)
    for api in apis(Database("sqlite:///unopened"), Settings())
    for route in api.routes
]
# For the slower walks: a resource under one of its paths, and the tags of one resource.
DISTINCT = [
    endpoint
    for endpoint in ENDPOINTS
    if endpoint.method != "HEAD"
    and (not endpoint.resource or endpoint.path.startswith(PREFIX + endpoint.resource.paths[0]))
    and ("/tags" not in endpoint.path or endpoint.resource is BY_NAME["network"])
]


def is_nested(resource):
    """Whether its paths go through its parent."""
    return "{id}" in resource.paths[0]


def home(resource, item):
    """The path of the collection that holds the item."""
    return PREFIX + resource.paths[0].format(
        id=is_nested(resource) and item[resource.table.parent_field]
    )


def url(resource, item):
    return f"{home(resource, item)}/{item['id']}"


def creation(resource, fields):
    given = {
        k: v
        for k, v in fields.items()
        if not is_nested(resource) or k != resource.table.parent_field
    }
    return Call("POST", home(resource, fields), {resource.member: given})


def bulk_creation(resource, items):
    return Call("POST", home(resource, items[0]), {resource.collection: items})


def name_of(resource):
    return resource.name


def writable(resource, verb):
    return [field for field in resource.fields if resource.can(verb, field)]


def accepts(field, value):
    try:
        field.parse(value)
    except ValueError:
        return False
    return True


@dataclass(frozen=True)
class Call:
    method: str
    path: str
    body: Any = None

    def by(self, client, headers=None):
        return client.request(self.method, self.path, self.body, headers)


class World:
    """Objects of the owner's project. `world[noun]` is the same one each time, made when needed."""

    def __init__(self, server, owner):
        self.server = server
        self.owner = owner
        self._objects = {}
        self._serial = count()

    def __getitem__(self, noun):
        if noun not in self._objects:
            self._objects[noun] = self.new(noun)
        return self._objects[noun]

    def fields(self, noun):
        samples = SAMPLES | IDENTITY_SAMPLES
        assert noun in samples, f"Add a line for {noun} to SAMPLES in {__file__}"
        return samples[noun](self)

    def new(self, noun, **more):
        admin, resource = self.server.admin, BY_NAME.get(noun)
        if noun in ARISING:
            path = url(resource, {"id": ARISING[noun](self)})
            return admin.request("GET", path).ok()[resource.member]
        fields = self.fields(noun) | more
        if resource is None:
            return admin.request("POST", f"/identity/v3/{noun}s", {noun: fields}).ok()[noun]
        usual = {"project_id": self.owner.project_id, "tags": [TAG]}
        fields = {f.name: usual[f.name] for f in resource.fields if f.name in usual} | fields
        made = creation(resource, fields).by(admin).ok()[resource.member]
        parent = resource.table.parent_field  # which a reply may leave to the path
        return {parent: fields[parent]} | made if is_nested(resource) else made

    def new_id(self, noun):
        return self.new(noun)["id"]

    @cached_property
    def outside(self):
        """The ID of a network that is external for this project alone."""
        network = {"id": self.new("subnet", cidr="172.16.0.0/24")["network_id"]}
        policy = grant("network", network, self.owner.project_id, "access_as_external")
        self.server.admin.create("rbac_policy", policy)
        return network["id"]

    @cached_property
    def inside(self):
        """The ID of a network that a router joins to `outside`."""
        return self.subnet_on(self.new("router"))["network_id"]

    def free_floating_ip(self):
        return self.new("floatingip", port_id=None)["id"]

    def subnet_on(self, router):
        subnet = self.new("subnet", cidr=f"10.8.{next(self._serial)}.0/24")
        path = f"{PREFIX}/routers/{router['id']}/add_router_interface"
        self.server.admin.request("PUT", path, {"subnet_id": subnet["id"]}).ok()
        return subnet

    def placeable_port(self):
        add_host(self.server)
        return self.new_id("port")

    def spare_subport(self):
        """On the network of the trunk's parent, so that their MTUs agree."""
        parent = self.server.admin.show("port", {"id": self["trunk"]["port_id"]})
        return tagged(self.new("port", network_id=parent["network_id"]), next(self._serial) + 1)

    def subport(self):
        entry = self.spare_subport()
        add_subports(self.server.admin, self["trunk"], entry).ok()
        return entry

    @cached_property
    def moving_port(self):
        """The ID of a server's port, and the host of its inactive binding."""
        port = self.new("port", **of_new_server(), **{"binding:host_id": add_host(self.server)})
        made = Bindings(self.server.admin, port).create(add_host(self.server)).ok()["binding"]
        return {"id": port["id"], "host": made["host"]}

    @cached_property
    def hosted_router(self):
        """The ID of an agent, and that of a router which an admin has put there."""
        # A dead one, so that other tests' routers are not scheduled there.
        agent_id = add_host(self.server, agent_type=GATEWAY_AGENT, alive=False)
        body = {"router_id": self.new_id("router")}
        self.server.admin.request("POST", f"{PREFIX}/agents/{agent_id}/l3-routers", body).ok()
        return {"id": agent_id, **body}

    def statefulness_id(self):
        """Of the one setting that the owner's project can have."""
        admin, path = self.server.admin, f"{PREFIX}/{STATEFULNESS.replace('_', '-')}"
        own = {"project_id": self.owner.project_id}
        admin.request("POST", path, {STATEFULNESS: own})
        return admin.request("GET", f"{path}?{urlencode(own)}").ok()[STATEFULNESS][0]["id"]

    def new_host_token(self):
        body = BODIES["/kaon/host-tokens"](self)
        return self.server.admin.request("POST", f"{PREFIX}/kaon/host-tokens", body).ok()[
            "host_token"
        ]

    @cached_property
    def host_token(self):
        return self.new_host_token()

    @property
    def host(self):
        """The client for which the hosts' routes are filled in."""
        return Client(self.server.origin, self.host_token["token"])

    def call(self, endpoint):
        path = re.sub(r"{(\w+)[^}]*}", lambda m: self._fill(endpoint, m[1]), endpoint.path)
        has_body = endpoint.method in ("POST", "PUT", "PATCH")
        return Call(endpoint.method, path, self._body(endpoint) if has_body else None)

    def _fill(self, endpoint, name):
        noun, resource = name.removesuffix("_id"), endpoint.resource
        if "/bindings" in endpoint.path:
            return self.moving_port[name]
        if "/l3-routers" in endpoint.path:
            return self.hosted_router[name]
        if "-statefulness" in endpoint.path:
            return self.statefulness_id()
        if name == "host":
            return self.host_token["host"]
        if resource and name in ("id", "child_id"):
            of_parent = name == "id" and is_nested(resource)
            if of_parent and endpoint.method == "POST":
                return self.fields(resource.name)[resource.table.parent_field]
            return self[resource.name][resource.table.parent_field if of_parent else "id"]
        if noun in IDENTITY_SAMPLES and noun != "domain":
            return self[noun]["id"]
        return (PLACEHOLDERS | {"id": self.owner.project_id}).get(noun, str(uuid.uuid4()))

    def _body(self, endpoint):
        for ending, body in BODIES.items():
            if endpoint.path.endswith(ending):
                return body(self)
        if endpoint.path.startswith("/identity"):
            noun = endpoint.path.split("/")[3].removesuffix("s")
            return {noun: self.fields(noun)}
        if endpoint.path.startswith("/placement"):
            return {}  # it is closed to members, and its own tests vary its bodies
        resource = endpoint.resource
        if resource and endpoint.path.removeprefix(PREFIX) in resource.paths:
            return creation(resource, self.fields(resource.name)).body
        is_update = resource and endpoint.path.endswith("id}")
        assert is_update, f"Add a line for {endpoint} to BODIES in {__file__}"
        # Whichever field takes any text, such as a name.
        texts = [field.name for field in writable(resource, "update") if accepts(field, "a b")]
        return {resource.member: dict.fromkeys(texts[:1], "a b")}
