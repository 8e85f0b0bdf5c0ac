import pytest

from tests.support.client import Client


def test_the_version_is_found_without_a_token_at_the_address_that_was_used(server):
    reply = Client(server.origin).request("GET", "/", headers={"Host": "cloud.example:9696"})
    links = [{"rel": "self", "href": "http://cloud.example:9696/v2.0/"}]
    assert reply.ok() == {"versions": [{"id": "v2.0", "status": "CURRENT", "links": links}]}


def test_a_request_without_a_token_is_told_where_to_get_one(server):
    reply = Client(server.origin).request("GET", "/v2.0/networks")
    assert (reply.status, reply.body["error"]["code"]) == (401, 401)
    assert reply.headers["WWW-Authenticate"] == f'Keystone uri="{server.origin}/identity/v3"'
    assert reply.headers["x-openstack-request-id"].startswith("req-")


def test_every_link_of_the_index_leads_to_its_collection(server):
    resources = server.admin.request("GET", "/v2.0/").ok()["resources"]
    assert {"network", "subnet", "port"} <= {resource["name"] for resource in resources}
    for resource in resources:
        path = resource["links"][0]["href"].removeprefix(server.origin)
        assert resource["collection"] in server.admin.request("GET", f"{path}?limit=1").ok()


def test_the_extensions_that_the_client_asks_for_are_listed_and_shown(member):
    listed = {extension["alias"]: extension for extension in member.list("extension")}
    for alias in "network-segment-range", "tag-ports-during-bulk-creation", "binding":
        assert member.show("extension", {"id": alias}) == listed[alias]
        assert listed[alias].keys() == {"alias", "name", "description", "updated", "links"}


@pytest.mark.parametrize(
    ("path", "kind"),
    [
        ("networks/a-name", "NetworkNotFound"),
        ("subnetpools/a-name", "SubnetPoolNotFound"),
        ("security-groups/a-name", "SecurityGroupNotFound"),
        ("network_segment_ranges/a-name", "NetworkSegmentRangeNotFound"),
        ("extensions/dvr", "HTTPNotFound"),
        ("toasters", "HTTPNotFound"),
    ],
)
def test_what_is_not_there_is_a_404_in_neutrons_envelope(server, path, kind):
    reply = server.admin.request("GET", f"/v2.0/{path}")
    assert reply.refusal == (404, kind)
    assert reply.body["NeutronError"].keys() == {"type", "message", "detail"}


def test_a_wrong_method_is_told_the_right_ones(server):
    reply = server.admin.request("DELETE", "/v2.0/networks")
    assert (reply.status, reply.headers["Allow"]) == (405, "GET, POST")


def test_a_path_may_end_in_json(member):
    for path in "networks", f"networks/{member.network()['id']}", "extensions":
        plain = member.request("GET", f"/v2.0/{path}?fields=id").ok()
        assert member.request("GET", f"/v2.0/{path}.json?fields=id").ok() == plain
