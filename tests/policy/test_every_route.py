"""Walks the route table, so that whatever is declared can be ruled by a file."""

import re
from pathlib import Path

import pytest

import kaon
from kaon.networking.api.assembly import PREFIX, RESOURCES, RULED
from kaon.networking.policy import defaults
from kaon.networking.policy.rulebook import binders_of
from tests.api.helpers import dump
from tests.api.samples import DISTINCT, ENDPOINTS, World, home, is_nested, name_of, url, writable

ROUTES = [e.route for e in ENDPOINTS if e.path.startswith(PREFIX)]
USERS = [e for e in DISTINCT if e.path.startswith(PREFIX) and not e.is_for_hosts]
NAMES = binders_of(RULED, ROUTES)
# It changes no decision, but has a file decide each rule that Neutron has a default for.
ALL_DEFAULTS = {name: default.text for name, default in defaults.DEFAULTS.items() if name in NAMES}


@pytest.fixture(scope="module")
def admin(server):
    return server.project("admin", "service")


@pytest.fixture(scope="module")
def world(server, admin):
    return World(server, admin)


@pytest.fixture(scope="module")
def members(server):
    return World(server, server.project("member"))


def test_a_file_closes_each_route_by_its_name(server, governed, admin, world):
    calls = {endpoint: world.call(endpoint) for endpoint in USERS}
    before, opened = dump(server), set()
    for endpoint, call in calls.items():
        governed.by({endpoint.route.policy.name: "!"})
        reply = call.by(governed(admin))
        is_empty_list = reply.status == 200 and not any(
            found for found in reply.body.values() if isinstance(found, list | dict)
        )
        if not (reply.status in (403, 404) or is_empty_list):
            opened.add(endpoint.path.removeprefix(PREFIX))
    assert opened == {
        f"/quotas/{end}" for end in ("tenant", "{id}", "{id}/default", "{id}/details")
    }
    made = dump(server)
    assert {t for t in made if made[t] != before[t]} <= {"security_groups", "security_group_rules"}


def test_a_route_that_shares_a_resources_rule_judges_the_object_itself():
    of_objects = binders_of(RULED, [])
    assert [r.path for r in ROUTES if r.policy.name in of_objects and not r.screens] == []


def test_no_rule_has_one_of_neutrons_names_unless_a_file_can_set_it():
    source = "".join(path.read_text() for path in Path(kaon.__file__).parent.rglob("*.py"))
    named = set(re.findall(r'\.named\("(?!kaon_)([^"]+)"\)', source))
    assert "activate" in named
    assert named - NAMES.keys() == set()


def test_neutrons_default_is_known_of_each_action():
    """Or a file that changed `admin_only` would pass it by."""
    actions = {name for name in NAMES if ":" not in name and not name.startswith("kaon_")}
    assert actions - defaults.DEFAULTS.keys() == set()


@pytest.mark.parametrize("resource", RESOURCES, ids=name_of)
def test_a_file_hides_each_field_and_forbids_setting_it(governed, admin, world, resource):
    item, client = world[resource.name], governed(admin)
    governed.by({resource.rule_name("get", field.name): "!" for field in resource.fields})
    assert client.request("GET", url(resource, item)).ok() == {resource.member: {}}
    for field in (f for f in resource.fields if f.name not in resource.extra_filters):
        reply = client.request("GET", f"{home(resource, item)}?sort_key={field.name}&sort_dir=asc")
        assert reply.status in (400, 403), field.name

    settable = [field for field in writable(resource, "update") if item.get(field.name) is not None]
    governed.by({resource.rule_name("update", field.name): "!" for field in settable})
    for field in settable:
        body = {resource.member: {field.name: item[field.name]}}
        reply = client.request("PUT", url(resource, item), body)
        assert reply.message.startswith(f"{resource.rule_name('update', field.name)} is disallowed")


def test_neutrons_defaults_in_a_file_show_what_no_file_shows(governed, admin, members, stranger):
    governed.by(ALL_DEFAULTS)
    calls = [members.call(e) for e in USERS if e.method == "GET" and e.resource and "{" in e.path]
    for client in members.owner, stranger, admin:
        for call in calls:
            ruled, plain = call.by(governed(client)), call.by(client)
            assert (ruled.status, ruled.body if ruled.status < 300 else None) == (
                plain.status,
                plain.body if plain.status < 300 else None,
            ), call.path


def test_a_file_without_rules_changes_no_answer_to_a_read(server, governed, admin, members):
    governed.by({})
    reader = server.user("reader", beside=members.owner)
    calls = [members.call(e) for e in USERS if e.method == "GET" and not e.resource]
    for client in reader, admin:
        for call in calls:
            assert call.by(governed(client)).status == call.by(client).status, call.path


def test_no_rule_opens_another_projects_objects_without_global_access(
    server, governed, members, stranger
):
    governed.by(dict.fromkeys(NAMES, "@"))
    owned = [e for e in USERS if e.resource and "{id}" in e.path]
    calls = [members.call(e) for e in owned if not _is_for_admins(e.resource)]
    before = dump(server)
    assert {call.by(governed(stranger)).status for call in calls} == {404}
    assert dump(server) == before


def _is_for_admins(resource):
    return str(resource.table.visible) == "false" or resource.name == "network_segment_range"


@pytest.mark.parametrize("resource", [r for r in RESOURCES if not is_nested(r)], ids=name_of)
def test_a_list_takes_no_query_for_each_object(server, governed, member, resource):
    by_object = "rule:owner or rule:shared or field:any:id=~^a or not rule:owner"
    names = (resource.rule_name("get", field.name) for field in resource.fields)
    governed.by(dict.fromkeys([resource.rule_name("get"), *names], by_object))
    world = World(server, member)
    ids = [world.new_id(resource.name) for _ in range(4)]

    def cost(some):
        before, query = governed.database.statements, "&".join(f"id={each}" for each in some)
        reply = governed(server.admin).request("GET", f"{home(resource, {})}?{query}")
        assert len(reply.ok()[resource.collection]) == len(some)
        return governed.database.statements - before

    cost(ids[:1])  # the first request also reads the signing key
    assert 0 < cost(ids[:2]) == cost(ids)
