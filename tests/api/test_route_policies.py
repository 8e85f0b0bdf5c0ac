"""Walks the route table."""

import pytest

from kaon.rest.caller import Caller
from kaon.rest.policy import PUBLIC
from tests.api.helpers import dump
from tests.api.samples import ENDPOINTS, PREFIX, World
from tests.support.client import Client

OPEN = {
    "GET /",
    "GET /healthz",
    "GET /placement",
    "GET /identity",
    "HEAD /identity",
    "GET /identity/v3",
    "HEAD /identity/v3",
    "POST /identity/v3/auth/tokens",
    "POST /identity/v3/users/{user_id}/password",
}
GUARDED = [endpoint for endpoint in ENDPOINTS if str(endpoint) not in OPEN]
NETWORKING = [endpoint for endpoint in ENDPOINTS if endpoint.path.startswith(PREFIX)]


def statuses(client, calls):
    return {name: call.by(client).status for name, call in calls.items()}


def calls_of(world, endpoints):
    return {str(endpoint): world.call(endpoint) for endpoint in endpoints}


def test_only_the_listed_routes_are_declared_open():
    assert {str(endpoint) for endpoint in ENDPOINTS if endpoint.route.policy is PUBLIC} == OPEN


def test_no_route_is_declared_twice():
    assert len(set(map(str, ENDPOINTS))) == len(ENDPOINTS)


@pytest.mark.parametrize("token", [None, "made-up"])
def test_every_other_route_needs_a_valid_token(server, member, token):
    calls = calls_of(World(server, member), GUARDED)
    assert statuses(Client(server.origin, token), calls) == dict.fromkeys(calls, 401)


def test_every_route_enforces_the_policy_that_it_declares(server, member):
    caller = Caller(member.user_id, member.project_id, frozenset({"member", "reader"}))
    target = {"project_id": member.project_id}
    closed = [e for e in ENDPOINTS if not e.route.policy.allows(caller, target)]
    calls = calls_of(World(server, member), closed)
    assert "GET /v2.0/quotas" in calls
    assert statuses(member, calls) == dict.fromkeys(calls, 403)


def test_an_admin_can_use_every_networking_route(server, admin):
    """This also shows that what the other generated tests see refused is a sound request."""
    refused = {}
    for endpoint in NETWORKING:
        reply = World(server, admin).call(endpoint).by(admin)
        if reply.status >= 300:
            refused[str(endpoint)] = reply.refusal
    assert refused == {"GET /v2.0/kaon/ovn-diff": (409, "OvnOff")}


def test_a_reader_writes_nothing(server, member):
    reader = server.user("reader", beside=member)
    calls = calls_of(World(server, member), GUARDED)
    before = dump(server)
    answered = statuses(reader, calls)
    assert dump(server) == before
    writes = {name: answered[name] for name in calls if not name.startswith(("GET", "HEAD"))}
    del writes["DELETE /identity/v3/auth/tokens"]  # anyone may log out
    assert writes == dict.fromkeys(writes, 403)


def test_a_reader_reads_all_that_a_member_does(server, member):
    reader = server.user("reader", beside=member)
    calls = calls_of(World(server, member), [e for e in NETWORKING if e.method == "GET"])
    for name, call in calls.items():
        assert call.by(reader).body == call.by(member).body, name
