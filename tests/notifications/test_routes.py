"""Every write in the route table is told of, unless it is listed here."""

import json
from fnmatch import fnmatchcase

import pytest

from tests.api.samples import DISTINCT, PREFIX, STATEFULNESS, World
from tests.support.server import Server

SILENT = [
    "* /v2.0/kaon/repairs",
    "* /v2.0/kaon/trace",
    "* /v2.0/kaon/host*",
    "DELETE */l3-agents",
    "DELETE */auto-allocated-topology/*",
    *(f"PUT */*{action}" for action in ("routes", "gateways", "subports", "addresses")),
    *(f"PUT */*{action}" for action in ("prefixes", "_subnets", "activate")),
]
# By the end of the path, where the events are not named after the resource and the method.
OTHERS = {
    "/add_router_interface": "router.interface.create",
    "/remove_router_interface": "router.interface.delete",
    "/delete-ports": "port.delete.start port.delete.end",
    "/schedule": "port.update.start port.update.end",
}
NOUNS = {"/bindings": "binding", "/quotas": "quota", "-statefulness": STATEFULNESS}
VERBS = {"POST": "create", "PUT": "update", "DELETE": "delete"}
OF_HOSTS = {"POST": "add", "PUT": "update", "DELETE": "remove"}

WRITES = [
    endpoint
    for endpoint in DISTINCT
    if endpoint.path.startswith(PREFIX)
    and endpoint.method in VERBS
    and not endpoint.is_for_hosts
    and "/tags" not in endpoint.path
]


@pytest.fixture(scope="module")
def logging_server():
    with Server(config="[oslo_messaging_notifications]\ndriver = log") as server:
        yield server


def expected(endpoint):
    path = endpoint.path
    if any(fnmatchcase(str(endpoint), pattern) for pattern in SILENT):
        return []
    if other := OTHERS.get(path[path.rindex("/") :]):
        return other.split()
    if "/l3-routers" in path:
        return [f"l3_agent.router.{OF_HOSTS[endpoint.method]}"]
    [noun] = [noun for part, noun in NOUNS.items() if part in path] or [endpoint.resource.member]
    return [f"{noun}.{VERBS[endpoint.method]}.{stage}" for stage in ("start", "end")]


@pytest.mark.parametrize("endpoint", WRITES, ids=str)
def test_a_write_has_its_events(logging_server, endpoint):
    call = World(logging_server, logging_server.project("member")).call(endpoint)
    reply = call.by(logging_server.admin)
    request_id = reply.headers["X-OpenStack-Request-ID"]
    lines = [json.loads(line) for line in logging_server.log.splitlines() if request_id in line]
    told = [line["message"]["event_type"] for line in lines if line["event"] == "notification"]
    if wanted := expected(endpoint):
        reply.ok()
    assert told == wanted


def test_what_a_body_has_beside_its_object_is_not_passed_on(logging_server):
    member, stray = logging_server.project("member"), {"project_id": "not-checked"}
    network = {"network": {"name": "checked"}}
    made = member.request("POST", f"{PREFIX}/networks", network | stray).ok()["network"]
    member.request("PUT", f"{PREFIX}/networks/{made['id']}", network | stray).ok()
    member.request("POST", f"{PREFIX}/networks", {"networks": [network | stray]}).ok()
    lines = [json.loads(line) for line in logging_server.log.splitlines() if "checked" in line]
    told = [line["message"] for line in lines]
    assert [each["payload"] for each in told if each["event_type"].endswith(".start")] == [
        network,
        network | {"id": made["id"]},
        {"networks": [network["network"]]},
    ]
