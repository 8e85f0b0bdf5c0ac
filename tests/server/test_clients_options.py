"""Neutron's options that a client can notice, on one server that has them all."""

import json
import subprocess

import pytest

from kaon.remote.cloud import connect
from kaon.state import StateDir
from tests.support.client import Client
from tests.support.server import Server

SITE = "https://portal.example"
CONFIG = f"""
[DEFAULT]
api_paste_config = paste.ini
pagination_max_limit = 2
filter_validation = false
external_dns_driver = designate
[cors]
allowed_origin = https://other.example,{SITE}
max_age = 60
[oslo_middleware]
enable_proxy_headers_parsing = true
max_request_body_size = 2000
[healthcheck]
disable_by_file_path = $state_path/drain
[quotas]
quota_driver = neutron.db.quota.driver_null.DbQuotaDriverNull
quota_network = 0
quota_router_route = 1
[ml2]
tenant_network_types = flat,vlan,geneve
external_network_type = vxlan
[ml2_type_vlan]
network_vlan_ranges = physnet1
[ml2_type_vxlan]
vni_ranges = 7:9
"""


@pytest.fixture(scope="module")
def server():
    server = Server(config=CONFIG)
    (server.state_dir / "paste.ini").write_text("[composite:neutronapi_v2_0]\nkeystone = sizelimit")
    (server.state_dir / "conf.d").mkdir()
    (server.state_dir / "conf.d/a.conf").write_text(f"[DEFAULT]\nstate_path = {server.state_dir}")
    server.arguments += ["--config-dir", server.state_dir / "conf.d"]
    with server:
        yield server


def test_a_difference_is_told_at_the_start_and_by_the_doctor(server):
    result = server.kaon("doctor", "--json")
    [finding] = json.loads(result.stdout)["findings"]
    assert (result.returncode, finding["check"]) == (1, "setting-unhonoured")
    assert "not published to 'designate'" in finding["cause"]
    assert server.log.splitlines()[0] == finding["cause"]
    shown = subprocess.check_output(finding["command"], shell=True, text=True)
    assert shown == "6:external_dns_driver = designate\n"


def test_networks_get_their_types_and_no_quota_holds(server):
    inner, outer = (server.admin.create("network", {"router:external": e}) for e in (False, True))
    assert (inner["provider:network_type"], inner["provider:physical_network"]) == (
        "vlan",
        "physnet1",
    )
    assert (outer["provider:network_type"], outer["provider:segmentation_id"]) == ("vxlan", 7)


def test_a_router_takes_as_many_routes_as_its_quota(server):
    routes = [{"destination": f"10.{n}.0.0/16", "nexthop": "10.0.0.9"} for n in (1, 2)]
    reply = server.admin.put("router", server.admin.create("router"), routes=routes)
    assert reply.refusal == (400, "RoutesExhausted")


def test_lists_come_in_pages_which_kaons_commands_follow(server, monkeypatch):
    made = server.admin.create_many("network", [{"name": "paged"}] * 5)
    for limit, length in ("", 2), ("&limit=0", 2), ("&limit=9", 2), ("&limit=1", 1):
        page = server.admin.request("GET", f"/v2.0/networks?name=paged{limit}").ok()
        assert (len(page["networks"]), page["networks_links"][0]["rel"]) == (length, "next")
    for name in "OS_CLOUD", "OS_AUTH_URL", "OS_AUTH_TYPE":
        monkeypatch.delenv(name, raising=False)
    whole = connect(StateDir.locate(server.state_dir), None).get("networks?name=paged&fields=id")
    assert whole == {"networks": [{"id": key} for key in sorted(each["id"] for each in made)]}


def test_an_unknown_filter_is_passed_over(server):
    network = server.admin.create("network", name="filtered")
    assert server.admin.list("network", name="filtered", colour="red") == [network]
    assert server.admin.request("GET", "/v2.0/extensions/filter-validation").status == 404


def test_a_large_body_is_refused(server):
    assert server.admin.post("network", description="x" * 2000).status == 413


@pytest.mark.parametrize(
    ("headers", "root"),
    [
        (
            {"X-Forwarded-Host": "a.example:9, b", "X-Forwarded-Proto": "https"},
            "https://a.example:9",
        ),
        ({"Forwarded": 'for=x;host="a.example";proto=https, host=b'}, "https://a.example"),
        ({"Host": "h", "X-Forwarded-Prefix": "/networking/"}, "http://h/networking"),
        ({"Host": "h", "X-Forwarded-Host": 'a"b', "X-Forwarded-Prefix": '/"'}, "http://h"),
    ],
)
def test_links_name_what_the_proxy_was_asked_for(server, headers, root):
    [version] = server.admin.request("GET", "/", headers=headers).ok()["versions"]
    assert version["links"][0]["href"] == f"{root}/v2.0/"


def test_links_start_with_the_configured_prefix():
    with Server(config="[DEFAULT]\nnetwork_link_prefix = https://cloud.example/net/") as server:
        [version] = server.admin.request("GET", "/").ok()["versions"]
        assert version["links"][0]["href"] == "https://cloud.example/net/v2.0/"
        [link] = server.admin.request("GET", "/v2.0/ports?limit=1").ok()["ports_links"]
        assert link["href"].startswith("https://cloud.example/net/v2.0/ports?")
        assert server.kaon("doctor").returncode == 0  # so the catalog has not followed


def granted(reply):
    prefix = "access-control-"
    headers = ((name.lower(), value) for name, value in reply.headers.items())
    return {name.removeprefix(prefix): v for name, v in headers if name.startswith(prefix)}


def test_a_browser_is_let_in_from_the_listed_sites_alone(server):
    def ask(origin=SITE, method="PUT", names="x-auth-token, Content-Type"):
        asked = {"Access-Control-Request-Method": method, "Access-Control-Request-Headers": names}
        reply = Client(server.origin).request(
            "OPTIONS", "/v2.0/ports", headers={"Origin": origin, **asked}
        )
        assert reply.status == 200
        return granted(reply)

    assert ask() == {
        **{"allow-origin": SITE, "allow-credentials": "true", "max-age": "60"},
        **{"allow-methods": "PUT", "allow-headers": "x-auth-token,Content-Type"},
    }
    assert ask(origin=f"{SITE}.test") == ask(method="TRACE") == ask(names="X-Other") == {}
    for client in server.admin, Client(server.origin):  # a page must be able to read a 401 too
        given = granted(client.request("GET", "/v2.0/ports", headers={"Origin": SITE}))
        assert given["allow-origin"] == SITE
        assert "X-OpenStack-Request-ID" in given["expose-headers"]
    assert granted(server.admin.request("GET", "/v2.0/ports", headers={"Origin": "null"})) == {}


def test_a_file_takes_the_server_out_of_its_balancer(server):
    def check(method="GET"):
        reply = Client(server.origin).request(method, "/healthcheck")
        return reply.status, reply.raw

    assert (check(), check("HEAD")) == ((200, b"OK"), (204, b""))
    (server.state_dir / "drain").touch()
    assert check() == (503, b"DISABLED BY FILE")
