import copy

import pytest

from kaon.placement.api import api
from kaon.store.database import Database
from tests.placement.helpers import (
    GENERATION,
    Placement,
    claim_body,
    detail_of,
    error_of,
    new_id,
)
from tests.support.client import Client

ROUTES = [route for route in api(Database("sqlite:///unopened")).routes if route.path]
ODD_VALUES = [None, True, -1, 0, 1.5, 1e300, 10**30, "", "x" * 300, "☃", [], [[]], {}, {"a": {}}]


def test_discovery_needs_no_token_and_names_the_version_in_use(server):
    reply = Placement(Client(server.origin)).call("GET", "", version="latest")
    [version] = reply.ok()["versions"]
    assert (version["min_version"], version["max_version"]) == ("1.0", "1.39")
    assert reply.headers["OpenStack-API-Version"] == "placement 1.39"
    assert reply.headers["Cache-Control"] == "no-cache"


def test_a_version_out_of_range_is_refused_with_the_range(placement):
    reply = placement.call("GET", "/traits", version="1.40")
    assert (reply.status, reply.body["errors"][0]["max_version"]) == (406, "1.39")
    assert placement.call("GET", "/traits", version="1.x").status == 400
    assert placement.call("GET", "/traits", version="1.5").status == 404


def test_an_error_carries_the_request_id_and_from_1_23_a_code(placement):
    old, new = (placement.call("GET", "/nothing", version=each) for each in ("1.22", "1.23"))
    assert old.body["errors"][0]["request_id"] == old.headers["x-openstack-request-id"]
    assert "code" not in old.body["errors"][0]
    assert error_of(new) == (404, "undefined_code")


def test_media_types(placement):
    page = placement.call("GET", "/%3Cscript%3E", headers={"Accept": "text/html"})
    assert page.headers["Content-Type"].startswith("text/html")
    assert b"&lt;script&gt;" in page.raw
    assert placement.call("GET", "/traits", headers={"Accept": "text/plain"}).status == 406
    plain = {"Content-Type": "text/plain"}
    assert placement.call("POST", "/resource_providers", b"hi", headers=plain).status == 415
    assert "Malformed JSON" in detail_of(placement.call("POST", "/resource_providers", b"{"))
    made = placement.call("POST", "/resource_providers", {"name": new_id()}, "1.19")
    assert (made.status, made.raw, made.headers["Content-Type"]) == (201, b"", None)


def test_a_member_is_refused_everything_but_its_own_usages(server, member):
    for route in ROUTES:
        path = route.path.format(uuid=new_id(), name="CUSTOM_A") + "?project_id=another"
        assert Placement(member).call(route.method, path).status == 403, route
        assert Placement(Client(server.origin)).call(route.method, path).status == 401, route
    assert Placement(member).get("/usages", project_id=member.project_id) == {"usages": {}}


def test_only_a_service_may_reshape(server):
    admin, service = (Placement(server.user(role)) for role in ("admin", "service"))
    body = {
        "inventories": {admin.provider(): {"inventories": {}, GENERATION: 0}},
        "allocations": {},
    }
    assert admin.call("POST", "/reshaper", body).status == 403
    assert service.call("POST", "/reshaper", body).status == 204


def spoiled(document):
    """The document, with each value in turn replaced by each odd one."""
    yield from ODD_VALUES
    if isinstance(document, dict | list):
        for key in document if isinstance(document, dict) else range(len(document)):
            for value in spoiled(document[key]):
                changed = copy.copy(document)
                changed[key] = value
                yield changed


def test_no_odd_value_in_a_body_is_a_server_error(placement):
    provider = placement.provider(VCPU=8)
    path = f"/resource_providers/{provider}"
    limits = {"total": 8, "reserved": 0, "step_size": 1, "max_unit": 8, "allocation_ratio": 1.0}
    claim = claim_body({provider: {"VCPU": 1}}) | {"mappings": {"": [provider]}}
    for part, value in (
        ("inventories", {"VCPU": limits}),
        ("traits", ["HW_NUMA_ROOT"]),
        ("aggregates", [new_id()]),
    ):
        for odd in spoiled(value):
            assert placement.replace(provider, part, odd).status < 500, odd
    placement.replace(provider, "inventories", {"VCPU": {"total": 1000}}).ok()
    for odd in spoiled(claim):
        assert placement.call("PUT", f"/allocations/{new_id()}", odd).status < 500, odd
    for odd in spoiled({"name": new_id(), "parent_provider_uuid": None}):
        assert placement.call("PUT", path, odd).status < 500, odd


@pytest.mark.parametrize("path", ["/allocation_candidates", "/resource_providers", "/traits"])
def test_no_odd_value_in_a_query_is_a_server_error(placement, path):
    keys = ["resources", "required", "member_of", "in_tree", "name", "limit", "same_subtree"]
    odd = [
        "",
        ",",
        "!",
        "in:",
        "!in:,",
        "%ff",
        "%C2%B2",
        "9" * 5000,
        f"VCPU:{'9' * 30}",
        "VCPU:%1C1",
    ]
    start = "resources=PGPU:999&" if "candidates" in path else ""
    for query in (f"{key}={value}" for key in keys for value in odd):
        assert placement.call("GET", f"{path}?{start}{query}").status < 500, query
