"""To a member, another project's private object is just like one that does not exist."""

import json
import re
import uuid
from dataclasses import replace
from urllib.parse import urlencode

import pytest

from kaon.networking.api.assembly import RESOURCES
from kaon.networking.crud import filters
from kaon.networking.subjects.rbac import SHAREABLE
from kaon.rest.policy import ADMIN
from tests.api.helpers import BAD_VALUE, FORBIDDEN, dump, grant
from tests.api.samples import (
    ENDPOINTS,
    PREFIX,
    TAG,
    Call,
    World,
    accepts,
    creation,
    home,
    is_nested,
    name_of,
    url,
    writable,
)

# Every project may read these.
COMMON = {"default_security_group_rule"}
PRIVATE = [resource for resource in RESOURCES if resource.name not in COMMON]

NOWHERE = str(uuid.uuid4())
UUID_OR_HOST = re.compile(r"[0-9a-f-]{36}|host-[0-9a-f]{32}")

# The forms in which a field can hold another object's ID.
SHAPES = [
    lambda target: target,
    lambda target: [target],
    *(lambda target, key=key: {key: target} for key in ("network_id", "subnet_id")),
    *(lambda target, key=key: [{key: target}] for key in ("network_id", "subnet_id")),
]
REFERENCES = [
    pytest.param(resource, verb, field.name, shape, id=f"{verb}-{resource.name}-{field.name}")
    for resource in RESOURCES
    for verb in ("create", "update")
    for field in writable(resource, verb)
    for shape in SHAPES
    if ADMIN not in (resource.rule(verb), resource.rule(verb, field.name))
    and accepts(field, shape(NOWHERE))
    and (field.name.endswith("_id") or not accepts(field, shape("free-text")))
    and field.name not in ("project_id", "tenant_id")
]


@pytest.fixture(scope="module")
def victim(server):
    return World(server, server.project("member"))


@pytest.fixture
def stranger(server):
    """A manager: a member who may do a little more, such as write QoS rules."""
    return server.project("manager")


def answer(reply, target):
    """All that the reply tells, but for the ID that was asked about."""
    return reply.status, reply.raw.decode().replace(target, "ID") if reply.status >= 300 else None


def test_no_route_reaches_another_projects_object(server, victim, stranger):
    calls = [victim.call(e) for e in ENDPOINTS if e.resource in PRIVATE and "{id}" in e.path]
    before = dump(server)
    for call in calls:
        reply, target = call.by(stranger), UUID_OR_HOST.search(call.path)[0]
        assert reply.status in (403, 404), call
        absent = replace(call, path=call.path.replace(target, NOWHERE)).by(stranger)
        assert answer(reply, target) == answer(absent, NOWHERE), call
    assert dump(server) == before


def test_an_own_parent_in_the_path_opens_no_child_of_another(server, victim, stranger):
    own = World(server, stranger)
    for resource in filter(is_nested, RESOURCES):
        path = url(resource, own[resource.name] | {"id": victim[resource.name]["id"]})
        for method in "GET", "PUT", "DELETE":
            assert stranger.request(method, path, {resource.member: {}}).status == 404, path


def test_no_action_refers_to_another_projects_object(server, victim, stranger):
    own = World(server, stranger)
    actions = [e for e in ENDPOINTS if e.method == "PUT" and e.resource and e.resource.actions]
    calls = [replace(own.call(e), body=victim.call(e).body) for e in actions]
    calls = [call for call in calls if UUID_OR_HOST.search(json.dumps(call.body))]
    by_port = {"port_id": victim["port"]["id"]}
    calls += [replace(call, body=by_port) for call in calls if "subnet_id" in call.body]
    before = dump(server)
    assert {call.by(stranger).status for call in calls} == {404}
    assert dump(server) == before


def test_routes_outside_resources_refuse_another_projects_id(victim, stranger):
    for endpoint in ENDPOINTS:
        if endpoint.path.startswith(PREFIX) and not endpoint.resource and "id}" in endpoint.path:
            assert victim.call(endpoint).by(stranger).status in (403, 404), endpoint


@pytest.mark.parametrize("resource", PRIVATE, ids=name_of)
def test_no_filter_finds_another_projects_object(victim, stranger, resource):
    hidden = victim[resource.name]
    known = dict.fromkeys(("tags", "tags-any"), TAG) | {"changed_since": "2000-01-01"}
    known |= {name: value for name, value in hidden.items() if isinstance(value, str | int)}
    queries = [{}, *({name: known.get(name, "0")} for name in filters.available(resource))]
    for query in queries:
        call = Call("GET", f"{home(resource, hidden)}?{urlencode({**query, 'fields': 'id'})}")
        assert hidden["id"] not in call.by(stranger).raw.decode(), query


@pytest.mark.parametrize("resource", PRIVATE, ids=name_of)
def test_another_projects_object_is_no_marker(victim, stranger, resource):
    hidden = victim[resource.name]
    seen, absent = (
        answer(stranger.request("GET", f"{home(resource, hidden)}?limit=1&marker={marker}"), marker)
        for marker in (hidden["id"], NOWHERE)
    )
    assert seen == absent


@pytest.mark.parametrize(("resource", "verb", "name", "shape"), REFERENCES)
def test_no_field_refers_to_another_projects_object(
    server, victim, stranger, resource, verb, name, shape
):
    own = World(server, stranger)
    sample = own.fields(resource.name) if verb == "create" else own[resource.name]

    def refer_to(target):
        given = {name: shape(target)}
        if verb == "create":
            reply = creation(resource, sample | given).by(stranger)
        else:
            reply = stranger.request("PUT", url(resource, sample), {resource.member: given})
        if reply.status == 201:
            server.admin.request("DELETE", url(resource, reply.body[resource.member])).ok()
        return answer(reply, target)

    absent = refer_to(NOWHERE)
    for other in PRIVATE:
        if other.create and not is_nested(other):
            assert refer_to(victim[other.name]["id"]) == absent, other.name


@pytest.mark.parametrize("noun", SHAREABLE)
def test_a_member_cannot_share_another_projects_object_with_itself(victim, stranger, noun):
    policy = grant(noun, victim[noun], stranger.project_id)
    assert stranger.post("rbac_policy", policy).status == 404


@pytest.mark.parametrize("key", ["project_id", "tenant_id"])
def test_a_member_creates_nothing_in_another_project(server, victim, stranger, key):
    own = World(server, stranger)
    for resource in RESOURCES:
        if resource.create:
            fields = own.fields(resource.name) | {key: victim.owner.project_id}
            reply = creation(resource, fields).by(stranger)
            assert reply.refusal in (BAD_VALUE, FORBIDDEN), resource.name


def test_listing_makes_no_default_group_in_another_project(admin, member, stranger):
    assert stranger.list("security_group", project_id=member.project_id) == []
    assert admin.list("security_group_rule", project_id=member.project_id) == []


def test_a_guest_cannot_name_a_subnet_that_is_kept_for_others(admin, member):
    network = admin.create("network", {"router:external": True}, shared=True)
    floating = admin.subnet(network, "192.0.2.0/25", service_types=["network:floatingip"])
    gateways = admin.subnet(network, "192.0.2.128/25", service_types=["network:router_gateway"])
    on_floating = {"network_id": network["id"], "fixed_ips": [{"subnet_id": floating["id"]}]}
    assert member.post("port", **on_floating).refusal == (400, "InvalidInput")
    outside = {"floating_network_id": network["id"]}
    assert member.post("floatingip", **outside, subnet_id=gateways["id"]).status == 400
    member.remove("floatingip", member.create("floatingip", **outside, subnet_id=floating["id"]))
    admin.remove("network", network)


def test_a_port_keeps_its_address_when_its_owner_no_longer_fits_the_subnet(member):
    network = member.network()
    member.subnet(network, "10.0.0.0/24", service_types=["compute:nova"])
    port = member.port(network, device_owner="compute:nova")
    kept = member.update("port", port, device_owner="", fixed_ips=port["fixed_ips"])
    assert kept["fixed_ips"] == port["fixed_ips"]


def test_a_port_cannot_pose_as_an_interface_of_another_projects_router(victim, stranger):
    posing = {"device_owner": "network:router_interface", "device_id": victim["router"]["id"]}
    refused, network = (409, "DeviceIDNotOwnedByTenant"), stranger.network()
    assert stranger.post("port", network_id=network["id"], **posing).refusal == refused
    assert stranger.put("port", stranger.port(network), **posing).refusal == refused
