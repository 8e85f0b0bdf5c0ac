"""Walks the route table."""

import pytest

from kaon.rest.caller import Caller
from kaon.rest.policy import PUBLIC, Target
from tests.api.helpers import dump
from tests.api.samples import DISTINCT, ENDPOINTS, PREFIX, World
from tests.support.client import Client
from tests.support.waiting import eventually

OPEN = {
    "GET /",
    "GET /healthz",
    "HEAD /healthz",
    "GET /healthcheck",
    "HEAD /healthcheck",
    "GET /ui",
    "GET /ui/login",
    "GET /ui/assets/{name:path}",
    "GET /placement",
    "GET /identity",
    "HEAD /identity",
    "GET /identity/v3",
    "HEAD /identity/v3",
    "POST /identity/v3/auth/tokens",
    "POST /identity/v3/users/{user_id}/password",
}
GUARDED = [endpoint for endpoint in ENDPOINTS if str(endpoint) not in OPEN]
NETWORKING = [endpoint for endpoint in DISTINCT if endpoint.path.startswith(PREFIX)]


@pytest.fixture(scope="module")
def world(server):
    return World(server, server.project("member"))


@pytest.fixture(scope="module")
def reader(server, world):
    return server.user("reader", beside=world.owner)


def statuses(client, calls):
    return {name: call.by(client).status for name, call in calls.items()}


def calls_of(world, endpoints):
    return {str(endpoint): world.call(endpoint) for endpoint in endpoints}


def test_only_the_listed_routes_are_declared_open():
    assert {str(endpoint) for endpoint in ENDPOINTS if endpoint.route.policy is PUBLIC} == OPEN


def test_no_route_is_declared_twice():
    assert len(set(map(str, ENDPOINTS))) == len(ENDPOINTS)


def test_every_other_route_needs_a_valid_token(server, world):
    calls = calls_of(world, GUARDED)
    for token in None, "made-up":
        assert statuses(Client(server.origin, token), calls) == dict.fromkeys(calls, 401)


def test_every_route_enforces_the_policy_that_it_declares(world):
    member = world.owner
    caller = Caller(member.user_id, member.project_id, frozenset({"member", "reader"}))
    target = Target(member.project_id)
    closed = [e for e in ENDPOINTS if not e.route.policy.allows(caller, target)]
    calls = calls_of(world, closed)
    assert "GET /v2.0/quotas" in calls
    assert statuses(member, calls) == dict.fromkeys(calls, 403)


def test_every_networking_route_names_its_policy():
    rules = {str(e): e.route.policy for e in ENDPOINTS if e.path.startswith("/v2.0")}
    assert [route for route, rule in rules.items() if not rule.name] == []
    own = {rule.name for route, rule in rules.items() if "/kaon/" in route}
    assert {name for name in own if not name.startswith("kaon_")} == {"get_port"}  # the search


def test_a_refusal_gives_neutrons_name_of_the_policy(member):
    port = {"network_id": member.network()["id"], "binding:host_id": "host1"}
    refusal = member.request("POST", "/v2.0/ports", {"port": port}).body["NeutronError"]
    assert refusal["message"].startswith("create_port:binding:host_id is disallowed by policy")


def test_an_admin_can_use_every_networking_route(server, admin):
    """This also shows that what the other generated tests see refused is a sound request."""
    refused, only_read = {}, World(server, admin)
    for endpoint in (e for e in NETWORKING if not e.is_for_hosts):
        world = only_read if endpoint.method == "GET" else World(server, admin)
        reply = world.call(endpoint).by(admin)
        if reply.status >= 300:
            refused[str(endpoint)] = reply.refusal
    assert refused == {
        "GET /v2.0/auto-allocated-topology/{id}": (409, "AutoAllocationFailure"),
        "GET /v2.0/kaon/ovn-diff": (409, "OvnOff"),
        "GET /v2.0/kaon/trace": (409, "OvnOff"),
        "POST /v2.0/kaon/repairs": (409, "RepairOutdated"),
    }


def test_a_hosts_token_opens_that_hosts_routes_and_no_others(server, admin, world):
    own = calls_of(world, [e for e in GUARDED if e.is_for_hosts])
    others = calls_of(world, [e for e in GUARDED if not e.is_for_hosts])
    assert statuses(world.host, others) == dict.fromkeys(others, 403)
    for outsider in admin, World(server, admin).host:
        assert statuses(outsider, own) == dict.fromkeys(own, 403)
    assert not {401, 403} & set(statuses(world.host, own).values())
    # A report is stored after its reply, and the next test would take that for its own write.
    eventually(lambda: admin.list("agent", host=world.host_token["host"]))


def test_a_reader_writes_nothing(server, world, reader):
    calls = calls_of(world, GUARDED)
    before = dump(server)
    answered = statuses(reader, calls)
    assert dump(server) == before
    writes = {name: answered[name] for name in calls if not name.startswith(("GET", "HEAD"))}
    del writes["DELETE /identity/v3/auth/tokens"]  # anyone may log out
    assert writes == dict.fromkeys(writes, 403)


def test_a_reader_reads_all_that_a_member_does(world, reader):
    calls = calls_of(world, [e for e in NETWORKING if e.method == "GET"])
    for name, call in calls.items():
        assert call.by(reader).body == call.by(world.owner).body, name
