"""Walks the writes in the route table, and counts what each costs as the cloud grows tenfold.

Each collection grows alone, and so does the request. Then all grow at once, which tries every pair:
the whole may cost no more than the sum of its parts.
"""

import re
from contextlib import closing
from functools import partial
from math import isqrt

import pytest

from kaon.networking.api.assembly import PREFIX
from kaon.networking.crud.resource import MAX_ENTRIES
from kaon.networking.subjects.ports.addresses import MAX_ADDRESSES
from kaon.networking.subjects.quotas import COUNTED
from kaon.networking.subjects.subnets import (
    MAX_AUTOCONFIGURED,
    MAX_PARTS_PER_NETWORK,
    MAX_PEER_ROUTES,
)
from tests.api.costs import COLLECTIONS, Cloud, Cost, Hub, naming_an_address, on_the_outside
from tests.api.helpers import set_quota
from tests.api.samples import BY_NAME, DISTINCT, Call, bulk_creation, is_nested, url

# Of a collection and of a request: at first, halfway and tenfold.
STORED, ASKED = (4, 22, 40), (2, 11, 20)
# Random IDs change the order of work, and how far a search goes.
NOISE = Cost(statements=2, python_calls=60, sqlite_steps=300)
MARGIN = 1.05

# Hosts' reports are written later, in batches. A repair needs damage to mend.
WRITES = [
    endpoint
    for endpoint in DISTINCT
    if endpoint.method != "GET"
    and endpoint.path.startswith(PREFIX)
    and not (endpoint.is_for_hosts or endpoint.path.endswith("/repairs"))
]

# Requests that take another way through a route than its sample does, or that name a list.
SHAPES = {
    "ports that name addresses": lambda w, n: w.many("port", n, naming_an_address),
    "ports that name a subnet": lambda w, n: w.many(
        "port", n, lambda w: {"fixed_ips": [{"subnet_id": w["subnet"]["id"]}]}
    ),
    "ports with address pairs": lambda w, n: w.many(
        "port", n, lambda w: {"allowed_address_pairs": [{"ip_address": w.address()}]}
    ),
    "a port's addresses": lambda w, n: w.change(
        "port", fixed_ips=[{"ip_address": w.address()} for _ in range(n)] + w["port"]["fixed_ips"]
    ),
    "external subnets": lambda w, n: w.many("subnet", n, on_the_outside),
    "subnets from a pool": lambda w, n: w.many(
        "subnet", n, lambda _: {"cidr": None, "prefixlen": 28}
    ),
    "a SLAAC subnet": lambda w, _: w.many(
        "subnet",
        1,
        lambda _: {
            "subnetpool_id": None,
            "ip_version": 6,
            "cidr": "2001:db8::/64",
            "ipv6_address_mode": "slaac",
        },
    ),
    "a pool's scope": lambda w, _: Call(
        "PUT", url(BY_NAME["subnetpool"], w.pool), {"subnetpool": {"address_scope_id": None}}
    ),
    "a network's policy": lambda w, _: w.change("network", qos_policy_id=None),
    "a floating IP's port": lambda w, _: w.change("floatingip", port_id=w.new_id("port")),
    "a router's routes": lambda w, n: w.change(
        "router", routes=[{"destination": w.cidr(), "nexthop": w.address()} for _ in range(n)]
    ),
    "subports": lambda w, n: w.action("trunk", "add_subports", sub_ports=w.subports(n)),
    "addresses": lambda w, n: w.action(
        "address_group", "add_addresses", addresses=[w.cidr() for _ in range(n)]
    ),
    "ports deleted together": lambda w, n: Call(
        "POST", f"{PREFIX}/kaon/delete-ports", {"ports": [p["id"] for p in w.make("port", n)]}
    ),
}


# To grow these is to grow others.
BRINGS = {
    "interface": {"subnet", "port"},
    **{name: {"port"} for name in ("router", "floatingip", "trunk", "subport")},
}

# What a write must go through, by a pattern for its name. It may cost no more as any other grows.
READS = {
    "schedule": {"host", "segment", "port"},  # it prefers the host with the fewest ports
    "bindings": {"segment"},
    "l3-routers|l3-agents": {"router", "interface", "port"},  # as for any change of gateways
    "POST .*/(networks|segments|network-segment-ranges)$": {"network_segment_range"},
    "PUT .*/networks/{id}$|a network's policy": {"subnet", "segment"},
    "(POST|DELETE) .*/segments": {"segment"},
    "POST .*/(ports|subnets)$|(name|port's) addresses|address pairs|a pool|SLAAC": {"subnet"},
    "POST .*/(routers|floatingips)$|add_external_gateways|external subnets": {"external subnet"},
    "external subnets|POST .*/routers$|_external_gateways": {"router"},
    "external subnets|remove_router_interface|_external_gateways": {"floatingip"},
    "_router_interface|routes$|_external_gateways": {"interface"},
    "POST .*/port_forwardings$": {"floatingip"},  # for the project's limit
    "_router_interface": {"segment"},
    "remove_router_interface|_external_gateways|SLAAC|network's policy|minimum.*rules": {"port"},
    "PUT .*/trunks/{id}|subports": {"subport"},
    "POST .*/(security-groups|default-security-group-rules)$": {"default_security_group_rule"},
    "PUT .*/security-groups/{id}$": {"security_group_rule"},
    "_addresses$|^addresses": {"address"},
    "POST .*/subnetpools$|add_prefixes|onboard": {"subnetpool"},
    "onboard": {"subnet"},
    "(PUT|DELETE) .*/rbac-policies": {"rbac_policy", "port", "subnet"},
}


def sample(endpoint, hub, size):
    resource = endpoint.resource
    is_plain = resource and not is_nested(resource)
    if is_plain and endpoint.method == "POST" and endpoint.path == PREFIX + resource.paths[0]:
        return hub.many(resource.name, size) if resource.create else hub.call(endpoint)
    # All else is built on the hub's objects, so others are added and removed.
    if is_plain and resource.create and re.fullmatch("DELETE [^{]*{id}", str(endpoint)):
        return Call("DELETE", url(resource, hub.new(resource.name)))
    if endpoint.path.endswith("/add_prefixes"):
        return hub.action("subnetpool", "add_prefixes", prefixes=[hub.cidr(11)])
    if endpoint.path.endswith("/add_router_interface"):
        return hub.action("router", "add_router_interface", subnet_id=hub.new_id("subnet"))
    if endpoint.path.endswith("/remove_external_gateways"):
        call = hub.call(endpoint)
        return Call("PUT", call.path.replace(hub["router"]["id"], hub.new_id("router")), call.body)
    return hub.call(endpoint)


class Survey:
    def __init__(self, cloud):
        self.cloud, self.hub = cloud, Hub(cloud)
        # To take N addresses is to read N runs of taken ones, if there are so many.
        self.hub.make("port", ASKED[2] + 1, naming_an_address)
        makers = {str(each): partial(sample, each) for each in WRITES} | SHAPES
        self.calls = {}
        for name, make in makers.items():
            small, middle = make(self.hub, ASKED[0]), make(self.hub, ASKED[1])
            has_size = len(str(middle.body)) > 2 * len(str(small.body))
            self.calls[name] = (
                [small, middle, make(self.hub, ASKED[2])] if has_size else [small] * 3
            )
        for grow in COLLECTIONS.values():
            grow(self.hub, STORED[0])
        self._start = cloud.save()
        self.clients = {name: self._client_for(calls) for name, calls in self.calls.items()}

    def _client_for(self, calls):
        """A member if that will do."""
        for client in self.cloud.member, self.cloud.admin:
            replies = [self.cloud.cost(call, client)[0] for call in calls]
            if all(reply.status < 300 for reply in replies):
                return client
        raise AssertionError(f"{calls[0]}: {[reply.raw[:300] for reply in replies]}")

    def start_over(self):
        self.cloud.restore(self._start)
        return self.cloud

    def costs(self, grown, step=2):
        """Of each write, once these have grown. "request" stands for the request's own list."""
        self.start_over()
        for name in grown:
            if name != "request":
                COLLECTIONS[name](self.hub, STORED[step] - STORED[0])
        costs = {}
        for name, calls in self.calls.items():
            call = calls[step if "request" in grown else 0]
            reply, costs[name] = self.cloud.cost(call, self.clients[name])
            assert reply.status < 300, f"{name}: {reply.raw}"
        return costs


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    cloud = Cloud(tmp_path_factory.mktemp("costs") / "kaon.db")
    with closing(cloud.store):
        yield Survey(cloud)


@pytest.fixture(scope="module")
def growth(survey):
    """By what grew and by write: how much more it costs than at first."""
    everything = [*COLLECTIONS, "request"]
    at_first = survey.costs([])
    costs = {name: survey.costs([name]) for name in everything}
    costs |= {"all": survey.costs(everything), "all, halfway": survey.costs(everything, step=1)}
    return {
        grown: {
            write: Cost(
                *(max(now - then, 0) for now, then in zip(cost, at_first[write], strict=True))
            )
            for write, cost in by_write.items()
        }
        for grown, by_write in costs.items()
    }


def exceeds(cost, *allowed):
    columns = zip(cost, NOISE, *allowed, strict=True)
    return any(spent > noise + MARGIN * sum(parts) for spent, noise, *parts in columns)


def test_a_write_costs_no_more_as_what_it_need_not_read_grows(growth):
    def may_read(write):
        return set().union(*(read for pattern, read in READS.items() if re.search(pattern, write)))

    assert not {
        (write, name): cost
        for name in COLLECTIONS
        for write, cost in growth[name].items()
        if exceeds(cost) and may_read(write).isdisjoint({name, *BRINGS.get(name, ())})
    }


def test_a_floating_ip_finds_its_router_without_reading_the_subnets_addresses(growth):
    """Such a scan takes too few steps for each address to stand out from NOISE."""
    assert growth["port"]["a floating IP's port"].sqlite_steps < 4 * (STORED[2] - STORED[0])


def test_what_a_write_must_read_takes_no_statement_for_each(growth):
    costs = {(write, name): cost for name in COLLECTIONS for write, cost in growth[name].items()}
    assert not {key: cost for key, cost in costs.items() if cost.statements > NOISE.statements}
    assert any(exceeds(cost) for cost in costs.values())  # so the counts do see growth


def test_no_two_sizes_multiply(growth):
    alone = [growth[name] for name in (*COLLECTIONS, "request")]
    assert not {
        write: cost
        for write, cost in growth["all"].items()
        if exceeds(cost, *(each[write] for each in alone))
    }


def test_no_size_multiplies_with_itself(growth):
    halfway = growth["all, halfway"]
    assert not {
        write: (halfway[write], cost)
        for write, cost in growth["all"].items()
        if exceeds(cost, halfway[write], halfway[write])
    }


@pytest.mark.parametrize("noun", COUNTED)
def test_a_request_over_quota_is_refused_before_any_work(survey, noun):
    cloud = survey.start_over()
    call = survey.hub.many(noun, ASKED[2])
    set_quota(cloud.admin, cloud.member, **{noun: 1, "force": True}).ok()
    reply, cost = cloud.cost(call, cloud.member)
    assert reply.refusal == (409, "OverQuota")
    assert cost.statements <= 3  # the parents or the default group, the limit, and the use


def on_a_slaac_network(w):
    network = w.new("network")
    for n in range(MAX_AUTOCONFIGURED):
        w.server.admin.subnet(network, f"2001:db8:{n}::/64", ipv6_address_mode="slaac")
    return "port", [{"network_id": network["id"]}] * (MAX_ADDRESSES // MAX_AUTOCONFIGURED + 1)


def on_a_segment(w):
    segment = w.new("segment", network_id=w.new_id("network"))
    subnet = {"network_id": segment["network_id"], "segment_id": segment["id"], "ip_version": 4}
    return "subnet", [subnet | {"cidr": w.cidr()} for _ in range(isqrt(MAX_PEER_ROUTES) + 1)]


def with_service_types(w):
    types = {"service_types": [f"compute:{n}" for n in range(1000)]}
    return "subnet", [w.fields("subnet") | types for _ in range(MAX_PARTS_PER_NETWORK // 1000)]


def with_addresses(_):
    return "address_group", [{"addresses": ["10.0.0.0/8"] * (MAX_ENTRIES // 2 + 1)}] * 2


@pytest.mark.parametrize(
    ("too_much", "limit"),
    [
        (on_a_slaac_network, MAX_ADDRESSES),
        (on_a_segment, MAX_PEER_ROUTES),
        (with_service_types, MAX_PARTS_PER_NETWORK),
        (with_addresses, MAX_ENTRIES),
    ],
)
def test_what_each_object_may_have_is_limited_in_sum(survey, too_much, limit):
    cloud = survey.start_over()
    noun, items = too_much(survey.hub)
    reply = bulk_creation(BY_NAME[noun], items).by(cloud.admin)
    assert reply.status == 400
    assert f"at most {limit} " in reply.message
