"""`/healthz` and `/metrics`."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import make_url

from kaon.networking.subjects import usage
from tests.server.test_serve import processes
from tests.support.client import Client
from tests.support.ovn import Chassis, OwnOvn, logged, wait_for_status
from tests.support.server import Server
from tests.support.waiting import eventually

TOKEN = "what-prometheus-sends"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def own(ovn_tools):
    with OwnOvn() as own:
        yield own


@pytest.fixture(scope="module")
def ovn(own):
    config = f"[DEFAULT]\napi_workers = 2\n[kaon]\nmetrics_token = {TOKEN}"
    with own.served(config=config) as ovn:
        yield ovn


def samples(client, headers=None):
    reply = client.request("GET", "/metrics", headers=headers)
    assert reply.status == 200, reply.raw
    assert reply.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    families = text_string_to_metric_families(reply.raw.decode())
    return [sample for family in families for sample in family.samples]


def value(client, metric, /, **labels):
    """The sum of the samples with these labels."""
    found = (s for s in samples(client) if s.name == f"kaon_{metric}")
    return sum(sample.value for sample in found if labels.items() <= sample.labels.items())


def state_of(server):
    return Client(server.origin).request("GET", "/healthz").ok()


def test_a_server_without_ovn_is_ready(server):
    assert state_of(server) == {"status": "ready"}
    assert Client(server.origin).request("HEAD", "/healthz").status == 200


def test_without_a_token_no_object_is_named(server, admin, member):
    subnet = admin.network("10.9.0.0/30")["subnets"][0]
    anonymous = samples(Client(server.origin))
    assert {"kaon_subnet_fullest_ratio", "kaon_requests_total"} <= {s.name for s in anonymous}
    assert [s.value for s in anonymous if s.name == "kaon_database_deadlocks_total"] == [0]
    assert {label for s in anonymous for label in s.labels} == {"method", "route", "status", "le"}
    assert subnet not in str(anonymous)
    assert member.request("GET", "/metrics").status == 403
    assert Client(server.origin).request("GET", "/metrics", headers=BEARER).status == 401


def test_a_configured_token_opens_all_and_ends_anonymous_use(ovn):
    nobody = Client(ovn.server.origin)
    assert "kaon_segment_range_total_ids" in {sample.name for sample in samples(nobody, BEARER)}
    for headers in {}, {"Authorization": "Bearer wröng"}, {"X-Auth-Token": TOKEN}:
        assert nobody.request("GET", "/metrics", headers=headers).status == 401


def test_every_request_counts_once_across_workers_and_their_deaths(ovn):
    route = {"method": "GET", "route": "/v2.0/routers/{id}"}

    def ask(number):
        fresh = Client(ovn.server.origin, ovn.admin.token)  # so that both workers get some
        assert fresh.request("GET", f"/v2.0/routers/{number}").status == 404

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(ask, range(100)))
    helpers = {line["pid"] for name in ("controller", "chores") for line in started(ovn, name)}
    before = processes(ovn.server)
    victim = min(before - helpers - {ovn.server.process.pid})
    os.kill(victim, signal.SIGKILL)
    eventually(lambda: victim not in processes(ovn.server) and processes(ovn.server) - before)
    for number in range(20):
        ask(number)
    assert value(ovn.admin, "requests_total", status="404", **route) == 120
    assert value(ovn.admin, "request_duration_seconds_count", **route) == 120
    assert value(ovn.admin, "request_duration_seconds_bucket", le="10.0", **route) == 120
    assert value(ovn.admin, "request_duration_seconds_sum", **route) > 0


def started(ovn, name):
    return logged(ovn.server, f"{name} started")


def test_made_up_paths_and_methods_add_no_series(ovn):
    for number in range(5):
        ovn.admin.request("GET", f"/v2.0/invented-{number}")
        ovn.admin.request("PATCH", "/v2.0/ports")
    assert value(ovn.admin, "requests_total", route="other") == 10
    assert "invented" not in str(samples(ovn.admin))


def test_use_of_subnets_pools_ranges_and_bandwidth(ovn):
    admin = ovn.admin
    pool = admin.create("subnetpool", name='a "pool"\n', prefixes=["10.8.0.0/24"])
    ids = {"network_type": "vlan", "physical_network": "counted", "minimum": 1, "maximum": 4}
    admin.create("network_segment_range", ids, shared=True)
    provider = {"provider:network_type": "vlan", "provider:physical_network": "counted"}
    network = admin.network(**provider)
    subnet = admin.subnet(network, "10.8.0.0/29", subnetpool_id=pool["id"])
    offer = "resource_provider_bandwidths=br-counted:1000:2000"
    host = Chassis(ovn, mappings="counted:br-counted", cms_options=offer).register()
    host.wait_until(resources_synced=True)
    policy = admin.request("POST", "/v2.0/qos/policies", {"policy": {}}).ok()["policy"]
    rules = f"/v2.0/qos/policies/{policy['id']}/minimum_bandwidth_rules"
    admin.request("POST", rules, {"minimum_bandwidth_rule": {"min_kbps": 250}}).ok()
    admin.port(network, {"binding:host_id": host.host}, qos_policy_id=policy["id"])

    eventually(lambda: value(admin, "bandwidth_used_kbps", direction="egress") == 250)
    assert value(admin, "bandwidth_total_kbps", direction="ingress") == 2000
    assert value(admin, "bandwidth_fullest_ratio") == 0.25
    assert value(admin, "subnet_used_addresses", id=subnet["id"]) == 1
    assert value(admin, "subnet_total_addresses", id=subnet["id"]) == 5
    assert value(admin, "subnet_pool_used_addresses", name=pool["name"]) == 8
    assert value(admin, "subnet_pool_total_addresses", id=pool["id"]) == 256
    assert value(admin, "segment_range_used_ids", physical_network="counted") == 1
    assert value(admin, "segment_range_total_ids", physical_network="counted") == 4

    empty = {"network_id": admin.network()["id"], "ip_version": 4}
    admin.create_many("subnet", [{**empty, "cidr": f"10.7.{n}.0/24"} for n in range(120)])

    def listed():
        return [s.labels["id"] for s in samples(admin) if s.name == "kaon_subnet_used_addresses"]

    eventually(lambda: len(listed()) == usage.FULLEST)
    assert subnet["id"] in listed()


def test_a_port_counts_once_from_binding_to_active(ovn):
    admin, host = ovn.admin, Chassis(ovn).register()
    port = admin.port(admin.network("10.0.0.0/24"), {"binding:host_id": host.host})
    for _ in range(2):  # as when its guest restarts
        host.claim(port)
        wait_for_status(admin, port, "ACTIVE")
        host.release(port)
        wait_for_status(admin, port, "DOWN")
    assert value(admin, "port_bind_to_active_seconds_count") == 1
    assert 0 < value(admin, "port_bind_to_active_seconds_sum") < 60


def test_drift_is_counted(ovn):
    port = ovn.admin.port(ovn.admin.network("10.0.0.0/24"))
    ovn.settle()
    before = value(ovn.admin, "ovn_drift_rows_total")
    ovn.nbctl("lsp-set-addresses", port["id"], "unknown")
    eventually(lambda: value(ovn.admin, "ovn_drift_rows_total") == before + 1)


def test_while_ovn_is_down_it_is_degraded_and_the_lag_grows(own, ovn):
    assert state_of(ovn.server) == {"status": "ready"}
    own.stop()
    ovn.admin.network()
    eventually(lambda: state_of(ovn.server)["status"] == "degraded")
    [reason] = state_of(ovn.server)["reasons"]
    assert "OVN" in reason
    assert str(ovn.directory) not in reason
    assert (value(ovn.admin, "degraded"), value(ovn.admin, "ovn_up")) == (1, 0)
    assert value(ovn.admin, "ovn_pending_changes") > 0
    eventually(lambda: value(ovn.admin, "ovn_lag_seconds") > 0.1)
    own.start()
    eventually(lambda: state_of(ovn.server) == {"status": "ready"})
    assert value(ovn.admin, "ovn_up") == 1


def test_without_its_database_it_is_unavailable_and_still_counts_requests(postgres):
    url = postgres.new_database()
    with Server(database=url) as server:
        nobody = Client(server.origin)
        assert value(nobody, "database_up") == 1
        postgres.sql(f"DROP DATABASE {make_url(url).database} WITH (FORCE)")
        assert nobody.request("GET", "/healthz").status == 503
        assert value(nobody, "requests_total", route="/healthz", status="503") == 1
        assert [s.value for s in samples(nobody) if s.name == "kaon_database_up"] == [0]
