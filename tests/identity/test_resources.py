from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.identity.helpers import call, create, listed, patch, post, remove, unique

ODD_VALUES = [None, True, -1, 2**70, 1.5, "", " ", "\n", "ß" * 64, "é" * 256, "x" * 5000, [[]], {}]
FIELDS = {
    "project": ["id", "name", "description", "enabled", "tags", "parent_id", "folded_name"],
    "user": ["name", "enabled", "password", "email", "default_project_id", "stamp", "extra"],
    "role": ["name", "description", "domain_id", "options"],
    "region": ["id", "description", "parent_region_id"],
    "service": ["type", "name", "enabled", "description"],
    "endpoint": ["service_id", "interface", "url", "enabled", "region_id", "region"],
}


@pytest.fixture
def valid(admin):
    """Gives the least that creates an object of a kind."""
    service = create(admin, "service", type=unique())
    endpoint = {"service_id": service["id"], "interface": "public", "url": "http://example.test"}
    others = {"service": {"type": unique()}, "endpoint": endpoint, "region": {}}
    yield lambda noun: others.get(noun, {"name": unique()})
    remove(admin, "service", service).ok()


@pytest.mark.parametrize("noun", FIELDS)
def test_life_of_an_object(admin, valid, noun):
    item = create(admin, noun, **valid(noun), colour="red", size=1)
    path = item["links"]["self"].removeprefix(admin.origin)
    assert admin.request("GET", path).ok() == {noun: item}
    assert item in listed(admin, f"{noun}s")
    assert patch(admin, noun, item, **item).ok() == {noun: item}

    changed = {noun: {**item, "colour": "blue", "description": "new"}}
    assert patch(admin, noun, item, colour="blue", description="new").ok() == changed
    assert admin.request("GET", path).ok() == changed
    assert patch(admin, noun, item, id="another").status == 400

    assert remove(admin, noun, item).status == 204
    for reply in (admin.request("GET", path), patch(admin, noun, item), remove(admin, noun, item)):
        assert reply.body["error"] == {
            "code": 404,
            "title": "Not Found",
            "message": f"Could not find {noun}: {item['id']}.",
        }


@pytest.mark.parametrize("noun", FIELDS)
def test_odd_values_are_stored_or_refused(admin, valid, noun):
    item = create(admin, noun, **valid(noun))
    for field in FIELDS[noun]:
        for value in ODD_VALUES:
            created = post(admin, noun, **{**valid(noun), field: value})
            assert created.status in (201, 400), (field, value)
            if created.status == 201 and field != "id":
                remove(admin, noun, created.body[noun]).ok()
            assert patch(admin, noun, item, **{field: value}).status in (200, 400), (field, value)
        patch(admin, noun, item, **valid(noun)).ok()
    for body in (None, [], {}, {noun: None}, {noun: []}):
        assert call(admin, "POST", f"{noun}s", body).status == 400
    assert call(admin, "GET", f"{noun}s/{'%C3%A9%FF' * 300}").status == 404
    remove(admin, noun, item).ok()


@pytest.mark.parametrize(
    ("noun", "fields", "cause"),
    [
        ("project", {"name": "x" * 65}, "length <= 64"),
        ("project", {"name": "two\nlines"}, "`name`"),
        ("project", {"enabled": "yes"}, "`enabled`"),
        ("project", {"tags": ["a,b"]}, "`tags[0]`"),
        ("project", {"domain_id": "corp"}, '`domain_id` can only be "default"'),
        ("project", {"parent_id": "other"}, "`parent_id`"),
        ("project", {"is_domain": True}, "`is_domain`"),
        ("project", {"notes": "x" * 20_000}, "limit of 16384 bytes"),
        ("user", {"options": {"lock_password": True}}, "`options`"),
        ("user", {"id": "mine"}, "`id`"),
        ("user", {"password_hash": "mine"}, "`password_hash`"),
        ("endpoint", {"service_id": "missing"}, "no service missing"),
        ("endpoint", {"region_id": "missing"}, "no region missing"),
        ("endpoint", {"interface": "private"}, "`interface`"),
        ("endpoint", {"url": "example.test"}, "`url`"),
        ("endpoint", {"url": "http://example.test/$(secret)s"}, "not secret"),
    ],
)
def test_a_refusal_names_its_cause(admin, valid, noun, fields, cause):
    reply = post(admin, noun, **{**valid(noun), **fields})
    assert reply.status == 400
    assert cause in reply.message


@pytest.mark.parametrize("noun", ["project", "user", "role"])
def test_names_are_unique_whatever_the_case_and_the_race(admin, noun):
    name = f"é{unique()}"
    spellings = [name, name.upper(), f" {name} "] * 3
    with ThreadPoolExecutor(9) as pool:
        statuses = pool.map(lambda name: post(admin, noun, name=name).status, spellings)
    assert sorted(statuses) == [201] + [409] * 8
    assert patch(admin, noun, create(admin, noun, name=unique()), name=name).status == 409


def test_filters(admin):
    prefix = unique()
    create(admin, "project", name=f"{prefix}-a", tags=["red", "big"])
    create(admin, "project", name=f"{prefix}-B", tags=["red"], enabled=False)
    create(admin, "project", name=f"{prefix}-c")
    for query, expected in {
        f"name={prefix}-b": "B",
        "name=": "",
        "name__endswith=b": "",
        "name__iendswith=b": "B",
        "enabled=false": "B",
        "enabled": "ac",
        "domain_id=default&unknown=1": "Bac",
        "domain_id=corp": "",
        "tags=red,big": "a",
        "tags-any=red,big": "Ba",
        "not-tags=red,big": "Bc",
        "not-tags-any=red,big": "c",
    }.items():
        found = listed(admin, "projects", f"name__startswith={prefix}&{query}")
        assert "".join(sorted(project["name"][-1] for project in found)) == expected, query


def test_paging(admin):
    prefix = unique()
    ids = sorted(create(admin, "user", name=f"{prefix}{n}")["id"] for n in range(3))
    first = call(admin, "GET", f"users?name__startswith={prefix}&limit=2").ok()
    second = admin.request("GET", first["links"]["next"].removeprefix(admin.origin)).ok()
    assert [user["id"] for user in first["users"] + second["users"]] == ids
    assert second["links"]["next"] is None
    assert call(admin, "GET", "users?limit=-1").status == 400


def test_deleting_a_project_clears_it_as_a_default(admin, account):
    patch(admin, "user", account.user, default_project_id=account.project["id"]).ok()
    remove(admin, "project", account.project).ok()
    assert call(admin, "GET", f"users/{account.user['id']}").ok()["user"] == account.user


def test_built_in_roles_stay(admin):
    [member] = listed(admin, "roles", "name=member")
    assert patch(admin, "role", member, name="other").status == 403
    assert remove(admin, "role", member).status == 403


def test_there_is_one_domain(admin):
    [domain] = listed(admin, "domains", "name=Default")
    assert call(admin, "GET", "domains/default").ok() == {"domain": domain}
    assert listed(admin, "domains", "name=Corp") == []
    refusals = [call(admin, "GET", "domains/corp"), post(admin, "domain", name="Corp")]
    assert [reply.status for reply in refusals] == [404, 403]
    assert all("only the domain Default" in reply.message for reply in refusals)
