"""Each finding that needs no host is provoked, and goes when its advice is followed."""

import os
import re
import signal
from typing import get_args

import pytest

from kaon.doctor.findings import Check
from kaon.networking.model import enforcement
from kaon.networking.model.agents import METADATA, AgentReport
from kaon.networking.operations.agents import record_reports
from kaon.ovn.compile.port_forwardings import MIN_SWITCHES, SWITCH_BUDGET
from tests.agents.helpers import Reporter
from tests.bandwidth.helpers import EGRESS, Nova, is_bound, of_server
from tests.doctor.following import Operator
from tests.doctor.helpers import site_on
from tests.doctor.test_allocations import allocate
from tests.placement.helpers import new_id
from tests.support import routers
from tests.support.manual import ROOT
from tests.support.server import Server
from tests.support.waiting import eventually

OFFER = {"bandwidths": "br0:1000:1000"}


@pytest.fixture(scope="module")
def server():
    with Server() as server:
        yield server
        assert "Traceback" not in server.log


@pytest.fixture
def site(server):
    with site_on(server) as site:
        yield site


@pytest.fixture
def operator(server):
    return Operator(server)


def test_every_check_is_in_the_manual_and_has_a_test_that_follows_its_advice():
    tests = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    assert set(re.findall(r'\.follow\(\s*"([a-z-]+)"', tests)) == set(get_args(Check))
    manual = (ROOT / "docs/troubleshooting.md").read_text()
    table = manual.partition("| Check |")[2].partition("\n\n")[0]
    first_column = "".join(row.split("|")[1] for row in table.splitlines()[1:])
    assert set(re.findall("`(.*?)`", first_column)) == set(get_args(Check))


def test_dead_hosts(site, operator):
    host = site.host().report(alive=False, **OFFER)
    done = operator.follow("host-dead", then=lambda: host.report(**OFFER))
    assert done == "systemctl restart ovn-controller"

    site.host(name=host.report(alive=False, **OFFER).name)
    operator.follow("host-replaced")

    gone = site.host()
    site.port(site.policy(100), gone)
    gone.report(alive=False, **OFFER)
    operator.follow("host-dead", otherwise=True)
    operator.follow("binding-stranded")
    operator.follow("provider-leftover", ":br0")
    operator.follow("provider-leftover")
    assert operator.doctor.findings() == []


def test_failed_bindings(site, operator):
    nova = Nova(site)
    host = nova.adopt(site.host())
    site.port(site.policy(2000), host)
    operator.follow("binding-failed", "is full")

    site.admin.update("agent", {"id": host.id}, admin_state_up=False)
    plain = site.port(None, host)
    novas = site.port(site.policy(100), host, **of_server(new_id()))
    operator.follow("binding-failed", "is disabled")
    operator.follow("binding-failed", "Nova has allocated nothing")
    assert all(is_bound(site.admin.show("port", port)) for port in (plain, novas))

    binding = {"binding": {"host": site.host(name="odd host?#").name}}
    server_port = site.port(None, host, **of_server(new_id()))
    site.admin.request("POST", f"/v2.0/ports/{server_port['id']}/bindings", binding).ok()
    operator.follow("binding-leftover")


def test_providers_and_guarantees(site, operator):
    host = site.host(None)
    port = site.port(site.policy(800), host)
    host.report(**OFFER)
    operator.follow("guarantee-best-effort")
    site.placement.call("DELETE", f"/resource_providers/{host.nic}/traits").ok()
    operator.follow("provider-unsynced")

    host.report(bandwidths="br0:500:500")
    assert port["id"] in operator.follow(
        "provider-overcommitted", then=lambda: host.report(**OFFER)
    )
    host.report(bandwidths="rp_tunnelled:1:1")
    assert port["id"] in operator.follow("offer-refused", then=lambda: host.report(**OFFER))

    bare = {"binding:host_id": "node", "binding:vnic_type": "baremetal"}
    site.admin.port(site.network, bare, qos_policy_id=site.policy(5).id)
    operator.follow("guarantee-best-effort", QOS_POLICY=site.policy().id)


def test_allocations(site, operator):
    nova, host = Nova(site), site.host()
    port = site.port(site.policy(100), host)
    nova.forget(port["id"])
    operator.follow("allocation-missing")
    allocate(site, port["id"], {host.nic: {EGRESS: 150}}, "PORT")
    operator.follow("allocation-surplus")
    allocate(site, new_id(), {host.nic: {EGRESS: 50}}, "PORT")
    operator.follow("allocation-orphaned")

    host, policy, server_id = nova.adopt(site.host()), site.policy(100), new_id()
    first, second = site.port(policy), site.port(policy, **of_server(server_id))
    mappings = nova.schedule(server_id, host, first, second)
    nova.plug(server_id, host, first, mappings)
    listed = operator.follow(
        "allocation-surplus", then=lambda: nova.plug(server_id, host, second, mappings)
    )
    assert second["id"] in listed


def test_a_function_that_its_agent_does_not_have(site, operator):
    host = Reporter(site.admin, "sriov", {site.physnet: ["ens5"]}).beat()
    port = host.bind(site.network, "direct", {"pci_slot": "0000:05:10.7"})
    lapse = {"kind": enforcement.NO_FUNCTION, "device": "ens5", "reason": "it has no such function"}
    host.beat(enforcement={"lapses": [lapse | {"port_ids": [port["id"]]}]})
    shown = operator.follow("function-unconfigured", then=lambda: host.beat(enforcement={}))
    assert "0000:05:10.7" in shown


def test_a_metadata_agent_without_the_service(site, operator):
    kind = {"agent_type": METADATA.agent_type, "binary": METADATA.binary}
    last = AgentReport(id=new_id(), host="old", started_at=None, devices=(), slots={}, **kind)
    site.database.write(lambda tx: record_reports(tx, [last]))
    operator.follow("metadata-off")


def test_full_subnets_and_pools(site, operator):
    site.admin.subnet(site.network, "10.0.0.0/30", name="-odd name")
    site.port()
    operator.follow("subnet-full", NEW_CIDR="10.0.1.0/24")

    pool = site.admin.create("subnetpool", name="pool", prefixes=["10.1.0.0/30"])
    site.admin.subnet(pooled := site.new_network(), "10.1.0.0/30", subnetpool_id=pool["id"])
    site.port(network=pooled)
    operator.follow("subnet-pool-full", NEW_CIDR="10.1.1.0/24")
    operator.follow("subnet-full")


def test_full_segment_ranges(site, operator):
    where = {"network_type": "vlan", "physical_network": site.physnet}
    own = where | {"shared": False, "project_id": site.admin.project_id}
    site.admin.create("network_segment_range", where, shared=True, minimum=1, maximum=1)
    operator.follow("segment-range-full")
    site.admin.create("network_segment_range", own, minimum=3, maximum=3)
    site.admin.create("network_segment_range", where, shared=True, minimum=4, maximum=9)
    site.new_network(), site.new_network()
    operator.follow("segment-range-full")
    ranges = site.admin.list("network_segment_range", where)
    spans = sorted((each["minimum"], each["maximum"], each["shared"]) for each in ranges)
    assert spans == [(1, 2, True), (3, 3, False), (4, 9, True), (10, 10, False)]


def test_a_silent_log(site, operator):
    port = site.port()
    log = site.admin.create("log", resource_type="security_group", target_id=port["id"])
    site.admin.update("port", port, port_security_enabled=False, security_groups=[])
    operator.follow("log-silent")
    assert site.admin.show("log", log)["enabled"] is False


def test_too_many_forwarded_ports(site, operator):
    admin, outside = site.admin, routers.external(site.admin, "192.0.2.0/24")
    inside = [admin.network(f"10.1.{number}.0/24") for number in range(MIN_SWITCHES + 1)]
    router = routers.new_router(admin, routers.gateway(outside), inside=inside)
    floating = admin.create("floatingip", floating_network_id=outside["id"])
    wide = routers.forward(admin, floating, admin.port(inside[0]), f"2000:{2000 + SWITCH_BUDGET}")
    path = routers.forwardings_path(floating, wide.ok()["port_forwarding"])
    listed = operator.follow(
        "forwarding-not-local", then=lambda: admin.request("DELETE", path).ok()
    )
    assert wide.body["port_forwarding"]["id"] in listed
    admin.delete("floatingip", floating)
    routers.delete_router(admin, router)


def test_policy_files(server, operator):
    (in_force := server.state_dir / "policy.yaml").write_text("create_network: admin_only")
    os.kill(server.process.pid, signal.SIGHUP)
    eventually(lambda: operator.found("policy-refused"), 60)
    in_force.unlink()
    (server.state_dir / "policy.json").write_text('{"get_network": "@"}')
    operator.follow("policy-refused")
    operator.follow("policy-unread")
    assert in_force.exists()


def test_an_option_without_effect():
    def take_it_out():
        server.stop()
        server.config_file.write_text("")
        server.start()

    with Server(config="[DEFAULT]\nexternal_dns_driver = designate\n") as server:
        shown = Operator(server).follow("setting-unhonoured", then=take_it_out)
    assert shown == "2:external_dns_driver = designate\n"
