from urllib.parse import quote

import pytest

from kaon.networking.api.assembly import RESOURCES
from tests.api.samples import TAG, World, name_of, url


@pytest.mark.parametrize(
    "resource", [r for r in RESOURCES if r.table.tags is not None], ids=name_of
)
def test_tags_are_added_replaced_and_removed(server, admin, resource):
    path = url(resource, World(server, admin)[resource.name])
    revision = admin.request("GET", path).ok()[resource.member]["revision_number"]
    for method, suffix, given, status, expected in [
        ("PUT", "/b", None, 201, ["b", TAG]),
        ("PUT", "/b", None, 201, ["b", TAG]),
        ("GET", "/b", None, 204, ["b", TAG]),
        ("GET", "/B", None, 404, ["b", TAG]),
        ("POST", "", ["a", "b"], 200, ["a", "b", TAG]),
        ("PUT", "", ["c", "b"], 200, ["b", "c"]),
        ("DELETE", "/b", None, 204, ["c"]),
        ("DELETE", "/b", None, 404, ["c"]),
        ("DELETE", "", None, 204, []),
    ]:
        reply = admin.request(method, f"{path}/tags{suffix}", given and {"tags": given})
        assert reply.status == status, (method, suffix)
        assert admin.request("GET", f"{path}/tags").ok() == {"tags": expected}
    assert admin.request("GET", path).ok()[resource.member]["revision_number"] == revision + 5


@pytest.mark.parametrize("tag", ["k=v", "a/b", "a b", "50%", "a+b", "é" * 255], ids=lambda t: t[:5])
def test_a_tag_survives_the_path_and_the_query_string(member, tag):
    network = member.network()
    member.request("PUT", f"/v2.0/networks/{network['id']}/tags/{quote(tag, safe='')}").ok()
    [found] = member.list("network", project_id=member.project_id, tags=tag)
    assert found["tags"] == [tag]


def test_bad_tags_are_refused(member):
    network = member.network(tags=[str(n) for n in range(50)])
    path = f"/v2.0/networks/{network['id']}/tags"
    for tags in ["a", "a"], ["x" * 256], ["a,b"], [" "], [5], "a", [str(n) for n in range(51)]:
        assert member.request("PUT", path, {"tags": tags}).status == 400, tags
        assert member.post("network", tags=tags).status == 400, tags
    assert member.request("PUT", f"{path}/one-more").refusal == (400, "BadRequest")
    assert member.put("network", network, tags=["a"]).status == 400
    assert member.show("network", network) == network


def test_the_four_filters(member):
    member.create_many("network", [{"name": n, "tags": list(n)} for n in ("", "a", "ab", "bc")])
    for query, names in [
        ({"tags": "a,b"}, ["ab"]),
        ({"tags": ["a", "b", "a"]}, ["ab"]),
        ({"tags": "A"}, []),
        ({"tags-any": "a,c"}, ["a", "ab", "bc"]),
        ({"not-tags": "a,b"}, ["", "a", "bc"]),
        ({"not-tags-any": "a,c"}, [""]),
        ({"tags": "b", "not-tags": "a"}, ["bc"]),
    ]:
        found = member.list("network", query, project_id=member.project_id)
        assert sorted(network["name"] for network in found) == names, query
