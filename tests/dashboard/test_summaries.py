"""The routes that feed the page, and the files that make it."""

import hashlib
from pathlib import Path

import pytest

from kaon.dashboard import pages, port_search, topology
from tests.bandwidth.helpers import EGRESS, HOST, Nova
from tests.dashboard.asking import ask, found
from tests.support import routers
from tests.support.client import Client


def names(reply):
    return [port["name"] for port in reply.ok()["ports"]]


def test_ports_are_found_by_any_part_and_paged(member):
    network = member.network("10.7.0.0/24")
    wanted = ["100%", "Web_1", *(f"web-{n:02}" for n in range(port_search.PAGE))]
    made = member.create_many("port", [{"network_id": network["id"], "name": n} for n in wanted])
    assert names(ask(member, "port-search")) + names(ask(member, "port-search", page=2)) == wanted
    assert {ask(member, "port-search", page=n).ok()["total"] for n in (1, 2, 9)} == {len(wanted)}
    assert ask(member, "port-search", search=" WEB ").ok()["total"] == len(wanted) - 1
    last = made[-1]
    for search, name in [
        ("%", "100%"),
        ("b_", "Web_1"),
        (last["id"][:18], last["name"]),
        (last["mac_address"].upper(), last["name"]),
        (last["fixed_ips"][0]["ip_address"][2:], last["name"]),
    ]:
        assert names(ask(member, "port-search", search=search)) == [name]
    groups = ask(member, "port-search", group_by="network_id", search="web-0").ok()["groups"]
    assert groups == [{"value": network["id"], "ports": 10, "active": 0}]


@pytest.mark.parametrize(
    "query", [{"page": 0}, {"group_by": "claims"}, {"colour": "red"}, {"state": "up"}]
)
def test_a_bad_question_is_refused_by_name(member, query):
    reply = ask(member, "port-search", query)
    assert reply.status == 400
    assert next(iter(query)) in reply.message


def test_a_member_learns_nothing_that_the_api_would_hide(admin, member, stranger):
    secret = admin.network("10.1.0.0/24", name="secret")
    own = member.network("10.2.0.0/24", name="own")
    router = member.create("router", name="mine")
    routers.attach(admin, router, own, secret)
    hidden = admin.port(secret, name="secret")
    member.port(own, name="mine")

    seen = ask(member, "topology", search=router["id"])
    assert seen.ok()["interfaces"] == {router["id"]: {"network_ids": [own["id"]], "omitted": 0}}
    assert seen.body["contents"] == {own["id"]: {"cidrs": ["10.2.0.0/24"], "ports": 2, "active": 0}}
    assert b"provider:" not in seen.raw
    assert ask(member, "topology", search=secret["id"]).ok()["routers"] == []
    assert ask(stranger, "topology").ok()["router_total"] == 0
    assert ask(stranger, "topology", search=own["id"]).ok()["networks"] == {}

    listed = ask(member, "port-search")
    assert {p["id"] for p in listed.ok()["ports"]} == {p["id"] for p in member.list("port")}
    assert b"binding:" not in listed.raw
    assert b"secret" not in listed.raw
    assert ask(member, "port-search", search=hidden["id"]).ok()["total"] == 0
    assert ask(stranger, "port-search", group_by="project_id").ok()["groups"] == []
    for query in {"group_by": "binding:host_id"}, {"binding:host_id": "host1"}:
        assert ask(member, "port-search", query).status == 403


def test_a_large_topology_comes_in_parts_with_trouble_first(admin, member):
    count = topology.NETWORKS_A_ROUTER + 2
    inside = [member.network(f"10.{n}.0.0/24", name=f"inside-{n}") for n in range(count)]
    many = [{"name": f"r{n:02}"} for n in range(topology.ROUTERS_A_PAGE + 1)]
    first, *_, last = member.create_many("router", many)
    routers.attach(member, first, *inside)
    outside = routers.gateway(routers.external(admin, "172.24.0.0/24"))
    member.update("router", last, external_gateway_info=outside)  # no host can carry it

    page = ask(member, "topology").ok()
    assert page["router_total"] == len(many)
    assert last["id"] in page["interfaces"]
    assert page["interfaces"][first["id"]]["omitted"] == 2
    assert [r["name"] for r in ask(member, "topology", page=2).ok()["routers"]] == ["r09"]
    alone = ask(member, "topology", search=inside[-1]["name"]).ok()["interfaces"]
    assert len(alone[first["id"]]["network_ids"]) == count
    assert alone[first["id"]]["network_ids"][0] == inside[-1]["id"]
    routers.delete_router(member, last)
    admin.delete("network", {"id": outside["network_id"]})  # every project would see it


def test_a_nic_shows_what_placement_counts(admin, site):
    def usage(kind):
        listed = ask(admin, "host-usage").ok()[kind]
        [own] = [each for each in listed if each["host"] == host.name]
        return own

    defaults = "reserved:200;allocation_ratio:1.5"
    host = site.host(bandwidths="br0:1000:", inventory_defaults=defaults)
    policy = site.policy(egress=500)
    for _ in range(3):
        site.port(policy, host)
    full = {"guaranteed_kbps": host.used, "total_kbps": 1200, "claimed_kbps": 1000}
    assert usage("hosts") == {
        "host": host.name,
        "ports": 3,
        "active": 0,
        "failed": 1,
        "gateways": 0,
    }
    assert usage("nics") == {
        "id": host.nic,
        "host": host.name,
        "device": "br0",
        "physnets": [site.physnet],
        "ports": 2,
        "egress": full,
        "ingress": {"guaranteed_kbps": 0, "total_kbps": 0, "claimed_kbps": 0},
        "withdrawn": False,
        "from_placement": True,
    }
    host.report(bandwidths="br0:much:")
    assert usage("nics")["egress"] == full
    host.report()
    assert (usage("nics")["egress"], usage("nics")["withdrawn"]) == (full, True)
    admin.delete("agent", host.report(alive=False).agent)
    assert (usage("nics")["device"], usage("nics")["egress"]) == ("br0", full)


def test_a_nic_names_its_holders_and_what_a_server_keeps_of_an_unbound_port(admin, site):
    nova = Nova(site)
    host = nova.adopt(site.host())
    own = site.port(site.policy(egress=40, ingress=7), host, name="own")
    server_id, [port] = nova.boot(host, site.port(site.policy(egress=950), name="left"))
    admin.update("port", port, {HOST: None})
    answer = ask(admin, "host-usage", nic_id=host.nic).ok()
    assert site.placement.usage(host.nic)[EGRESS] == 990
    assert [nic["egress"] for nic in answer["nics"]] == [
        {"guaranteed_kbps": 990, "total_kbps": 1000, "claimed_kbps": 40}
    ]
    assert found(admin, host.nic) == {"agent": [host.id]}
    fields = "consumer_id", "claimed", "egress_kbps", "ingress_kbps"
    assert [(*map(h.get, fields), h["ports"][0]["name"]) for h in answer["holders"]] == [
        (own["id"], True, 40, 7, "own"),
        (server_id, False, 950, 0, "left"),
    ]


def test_only_the_pages_files_are_served_and_under_a_strict_policy(server):
    anyone = Client(server.origin)
    page = anyone.request("GET", "/ui/")
    policy = page.headers["Content-Security-Policy"]
    assert page.headers["Content-Type"] == "text/html; charset=utf-8"
    assert policy.startswith("default-src 'none';")
    sources = {word for rule in policy.split(";") for word in rule.split()[1:]}
    assert sources == {"'none'", "'self'", "'script'"}
    known = {"If-None-Match": page.headers["ETag"]}
    assert anyone.request("GET", "/ui", headers=known).status == 304
    for name in "../pages.py", "%2e%2e/assets/app.js", "views", "absent.js":
        assert anyone.request("GET", f"/ui/assets/{name}").status == 404


def test_the_graph_library_is_the_file_that_its_note_names():
    folder = Path(pages.__file__).with_name("assets") / "cytoscape"
    digest = hashlib.sha256((folder / "cytoscape.esm.min.mjs").read_bytes()).hexdigest()
    assert digest in (folder / "README.md").read_text()
