"""Filters, fields, sorting and paging."""

from urllib.parse import urlencode

import pytest

from kaon.networking.api.assembly import RESOURCES
from kaon.networking.crud import filters
from tests.api.helpers import BAD_VALUE, INVALID, ids
from tests.api.samples import World, home, name_of, url


@pytest.fixture(scope="module")
def listed(server):
    """Lists four networks, and gives their names."""
    owner = server.project("member")
    rows = [("b", 1400, True), ("A", 1400, False), ("C", 1300, True), ("", 900, False)]
    keys = "name", "mtu", "admin_state_up"
    owner.create_many("network", [dict(zip(keys, row, strict=True)) for row in rows])

    def names(query):
        path = f"/v2.0/networks?project_id={owner.project_id}&{query}"
        return [network["name"] for network in owner.request("GET", path).ok()["networks"]]

    return names


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("name=b", {"b"}),
        ("name=b&name=C", {"b", "C"}),
        ("name=", {""}),
        ("name=%25", set()),
        ("mtu=1400&admin_state_up=false", {"A"}),
        ("id=not-a-uuid", set()),
        ("status=ACTIVE&shared=false&mtu=900", {""}),
        ("changed_since=2001-02-03T04:05:06Z&mtu=900", {""}),
        ("changed_since=2999-02-03T04:05:06", set()),
    ],
)
def test_filters_need_every_name_and_any_of_its_values(listed, query, names):
    assert set(listed(query)) == names


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("sort_key=name&sort_dir=asc", ["", "A", "b", "C"]),
        ("sort_key=name&sort_dir=desc&limit=2", ["C", "b"]),
        ("sort_key=name&sort_dir=asc&limit=2&page_reverse=True", ["b", "C"]),
        ("sort_key=name&sort_dir=asc&limit=0", ["", "A", "b", "C"]),
        ("sort_key=mtu&sort_dir=asc&sort_key=name&sort_dir=desc", ["", "C", "b", "A"]),
        ("sort_key=admin_state_up&sort_dir=desc&sort_key=mtu&sort_dir=asc", ["C", "b", "", "A"]),
    ],
)
def test_sorting(listed, query, names):
    assert listed(query) == names


@pytest.mark.parametrize(
    ("query", "refusal"),
    [
        ("colour=red", BAD_VALUE),
        ("sort_key=name", BAD_VALUE),
        ("sort_key=name&sort_dir=up", BAD_VALUE),
        ("sort_key=subnets&sort_dir=asc", BAD_VALUE),
        ("limit=-1", BAD_VALUE),
        ("limit=many", BAD_VALUE),
        ("limit=1&marker=gone", (404, "NetworkNotFound")),
        ("mtu=large", INVALID),
        ("shared=maybe", INVALID),
        ("changed_since=yesterday", INVALID),
    ],
)
def test_a_bad_query_is_refused(server, query, refusal):
    assert server.admin.request("GET", f"/v2.0/networks?{query}").refusal == refusal


@pytest.mark.parametrize("resource", RESOURCES, ids=name_of)
def test_each_field_can_be_asked_for_alone_and_finds_its_object(server, admin, resource):
    whole = World(server, admin)[resource.name]

    def get(path, **query):
        return admin.request("GET", f"{path}?{urlencode(query, doseq=True)}").ok()

    shown = get(url(resource, whole), fields=["id", "unknown"])
    assert shown == {resource.member: {"id": whole["id"]}}
    for name, value in whole.items():
        if name not in resource.by_name:  # the parent, which only the path names
            continue
        query = {"id": whole["id"], "fields": name}
        if isinstance(value, str | int) and name in filters.available(resource):
            query[name] = value
        assert get(home(resource, whole), **query) == {resource.collection: [{name: value}]}


def follow(client, collection, path, rel):
    """The pages from `path` on, by their links."""
    pages = []
    for _ in range(10):
        page = client.request("GET", path).ok()
        pages.append(ids(page[collection]))
        links = {link["rel"]: link["href"] for link in page[f"{collection}_links"]}
        if rel not in links:
            return pages
        path = links[rel].removeprefix(client.origin)
    pytest.fail(f"The pages never end: {pages}")


# Sort keys of each type, with ties, and with nulls where a column may have them.
VARIED = [
    ("network", "name", ["a", "A", "b", "", "é"]),
    ("network", "admin_state_up", [True, False, True, False, True]),
    ("network", "router:external", [False, True, False, False, False]),
    ("subnet", "gateway_ip", [None, "10.0.0.9", None, "10.0.0.1", None]),
    ("security_group_rule", "protocol", [None, "tcp", None, "udp", "tcp"]),
    ("subnetpool", "default_quota", [None, 0, 10, None, 9]),
    ("segment", "name", [None, "a", None, "B", None]),
]


@pytest.mark.parametrize(("noun", "key", "values"), VARIED, ids=[f"{n}-{k}" for n, k, _ in VARIED])
def test_pages_join_up_to_the_whole_list_in_both_directions(server, admin, noun, key, values):
    world, collection = World(server, admin), f"{noun}s"
    created = [world.new(noun, **{key: value})["id"] for value in values]
    for direction in "asc", "desc":
        query = {"id": created, "sort_key": key, "sort_dir": direction}
        whole = ids(admin.list(noun, query))
        assert sorted(whole) == sorted(created)
        path = f"/v2.0/{collection}?{urlencode(query, doseq=True)}&limit=2&fields=id"
        assert follow(admin, collection, path, "next") == [whole[:2], whole[2:4], whole[4:]]
        backwards = follow(admin, collection, f"{path}&page_reverse=True", "previous")
        assert backwards == [whole[3:], whole[1:3], whole[:1]]
