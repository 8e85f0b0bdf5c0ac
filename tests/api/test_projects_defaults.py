"""What a project gets without naming it: a network, and whether its groups are stateful."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from kaon.store.database import Database
from tests.api.helpers import set_quota
from tests.api.samples import STATEFULNESS
from tests.policy.conftest import Governed

TOPOLOGY = "/v2.0/auto-allocated-topology"
SETTINGS = "/v2.0/security-groups-default-statefulness"
FAILURE = (409, "AutoAllocationFailure")


def topology(client, query=""):
    return client.request("GET", f"{TOPOLOGY}/{client.project_id}{query}")


def owned(client):
    nouns = "network", "subnet", "router"
    found = (each for noun in nouns for each in client.list(noun, project_id=client.project_id))
    return sorted(each["name"].removeprefix("auto_allocated_") for each in found)


@pytest.fixture
def defaults(admin, member):
    """The cloud's, which go again with what the member built on them."""
    assert "No default router:external network" in topology(member, "?fields=dry-run").message
    outside = admin.network("192.0.2.0/24", is_default=True, **{"router:external": True})
    assert topology(member).refusal == FAILURE
    pools = [
        admin.create("subnetpool", prefixes=[cidr], is_default=True, shared=True, **length)
        for cidr, length in [("10.7.0.0/16", {"default_prefixlen": 26}), ("fd07::/48", {})]
    ]
    yield outside
    member.request("DELETE", f"{TOPOLOGY}/None").ok()
    for pool in pools:
        admin.delete("subnetpool", pool)
    admin.delete("network", outside)


def test_a_project_gets_one_network_however_many_ask(server, admin, member, stranger, defaults):
    reader = server.user("reader", beside=member)
    dry = topology(reader, "?fields=dry-run").ok()["auto_allocated_topology"]
    assert (dry["id"], topology(reader).status, owned(member)) == ("dry-run=pass", 403, [])
    with ThreadPoolExecutor() as threads:
        replies = list(threads.map(topology, [server.user("member", beside=member) for _ in "ab"]))
    [network_id] = {r.ok()["auto_allocated_topology"]["id"] for r in (*replies, topology(reader))}
    assert owned(member) == ["network", "router", "subnet_v4", "subnet_v6"]
    [router] = member.list("router")
    assert router["external_gateway_info"]["network_id"] == defaults["id"]
    interfaces = member.list("port", device_id=router["id"], network_id=network_id)
    addresses = {ip["ip_address"] for port in interfaces for ip in port["fixed_ips"]}
    assert addresses == {s["gateway_ip"] for s in member.list("subnet", network_id=network_id)}
    assert stranger.request("GET", f"{TOPOLOGY}/{member.project_id}").status == 403

    port = member.port({"id": network_id})
    assert member.request("DELETE", f"{TOPOLOGY}/None").refusal == (409, "NetworkInUse")
    assert len(owned(member)) == 4
    member.delete("port", port)
    admin.request("DELETE", f"{TOPOLOGY}/{member.project_id}").ok()
    assert owned(member) == []


def test_a_policy_file_lets_a_reader_have_one_made_only_if_it_may_make_networks(
    server, member, defaults, tmp_path
):
    reader = server.user("reader", beside=member)
    with closing(Database(server.database)) as database:
        governed = Governed(database, tmp_path)
        governed.by({"create_router": "rule:admin_only"})
        assert (topology(governed(reader)).status, owned(member)) == (403, [])
        governed.by({"create_network": "role:reader"})
        assert topology(governed(reader)).status == 200


def test_a_topology_past_a_quota_leaves_nothing(admin, member, defaults):
    set_quota(admin, member, subnet=1).ok()
    assert topology(member).refusal == (409, "OverQuota")
    assert owned(member) == []


def test_a_projects_default_statefulness_comes_before_the_clouds(server, admin, member, stranger):
    def new_groups(**fields):
        return [
            client.create("security_group", fields)["stateful"] for client in (member, stranger)
        ]

    manager, of_sdk = server.user("manager", beside=member), "security_group_default_statefulness"
    for_all = {STATEFULNESS: {"project_id": None, "stateful": False}}
    assert manager.request("POST", SETTINGS, for_all).status == 400
    assert member.request("POST", SETTINGS, {of_sdk: {}}).status == 403
    own = manager.request("POST", SETTINGS, {of_sdk: {"stateful": False}}).ok()[of_sdk]
    assert manager.request("POST", SETTINGS, {of_sdk: {}}).status == 409
    assert (new_groups(), new_groups(stateful=True)) == ([False, True], [True, True])

    manager.request("PUT", f"{SETTINGS}/{own['id']}", {STATEFULNESS: {"stateful": True}}).ok()
    clouds = admin.request("POST", SETTINGS, for_all).ok()[STATEFULNESS]
    try:
        assert (clouds["project_id"], new_groups()) == (None, [True, False])
        assert member.request("GET", SETTINGS).ok() == {STATEFULNESS: [own | {"stateful": True}]}
    finally:
        admin.request("DELETE", f"{SETTINGS}/{clouds['id']}").ok()
    assert new_groups() == [True, True]
