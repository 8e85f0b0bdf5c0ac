"""Each finding about hosts, bindings, offers and pools, by causing it."""

import subprocess

import pytest

from kaon.doctor import examination
from kaon.networking.model.context import Context
from kaon.networking.model.ledger import BuiltIn
from kaon.rest.caller import Caller
from kaon.settings import Settings
from tests.agents.helpers import Reporter
from tests.bandwidth.helpers import EGRESS, HOST, PROFILE, of_server
from tests.doctor.helpers import words
from tests.placement.helpers import new_id


def test_a_healthy_cloud_has_no_finding(site, doctor, nova):
    plain, novas, policy = site.host(), nova.adopt(site.host()), site.policy(100, 100)
    site.host(kbps=None)
    sriov = Reporter(site.admin, "sriov", {site.physnet: ["ens5"]}, bandwidths="ens5:500:500")
    own = [site.port(policy, plain), site.port(policy), site.port(None, plain)]
    own.append(site.port(policy, plain, **of_server(new_id())))
    own.append(sriov.synced().bind(site.network, "direct", qos_policy_id=policy.id))
    own += nova.boot(novas, site.port(policy), site.port(policy), site.port())[1]

    assert doctor.findings() == []
    assert [doctor.findings(port) for port in own] == [[]] * len(own)
    notes = "\n".join(doctor.report(own[0])["notes"])
    assert f"Claim: on {plain.name}:OVN Controller agent:br0, by the port itself." in notes
    assert f"DOWN, since {plain.name} has no NIC" in notes
    assert "neither it nor its network has a QoS policy" in "".join(doctor.report(own[2])["notes"])


def test_a_dead_host(site, doctor):
    host, other = site.host(), site.host()
    port, elsewhere = site.port(None, host), site.port(None, other)
    host.report(alive=False, bandwidths="br0:1000:1000")

    finding = doctor.only("host-dead", port)
    assert finding["object"] == {"type": "agent", "id": host.id, "name": host.name}
    assert "It has 1 port." in finding["cause"]
    assert doctor.findings(elsewhere) == []

    site.admin.update("agent", {"id": host.id}, admin_state_up=False)
    assert doctor.checks() == ["host-dead"]
    site.bind(port, None)
    assert doctor.findings() == []


def test_two_chassis_with_one_name(site, doctor):
    old = site.host(1000)
    site.host(1000, name=old.name)
    assert doctor.checks() == ["host-name-shared"] * 2
    old.report(alive=False, bandwidths="br0:1000:1000")
    site.hosts[-1].report(bandwidths="br0:2000:2000")
    assert words(doctor.only("host-replaced"))[-3:] == ["delete", "--", old.id]


def test_a_host_that_drops_a_physnet_in_use(site, doctor):
    host = site.host(kbps=None)
    site.port(None, host)
    host.bridges = {"other": "br1"}
    host.report()
    finding = doctor.only("physnet-unmapped")
    assert f"no longer maps {site.physnet}, on which it has 1 port" in finding["cause"]


def test_a_failed_binding(site, doctor):
    host = site.host(100)
    port = site.port(site.policy(500), host, name="greedy")
    finding = doctor.only("binding-failed", port)
    assert finding["object"] == {"type": "port", "id": port["id"], "name": "greedy"}
    assert "400 kbit/s (egress) is missing" in finding["cause"]
    assert words(finding) == ["openstack", "port", "unset", "--host", port["id"]]


def test_a_binding_to_a_deleted_host(site, doctor):
    host = site.host()
    port = site.port(site.policy(100), host)
    site.admin.delete("agent", {"id": host.id})
    assert doctor.checks() == ["binding-stranded", "provider-leftover", "provider-leftover"]
    site.bind(port, None)
    assert doctor.checks() == ["provider-leftover", "provider-leftover"]


def test_an_inactive_binding_outside_a_migration(site, doctor):
    source, target = site.host(), site.host(name="odd host?#")
    port = site.port(None, source, **of_server(new_id()))
    path = f"/v2.0/ports/{port['id']}/bindings"
    site.admin.request("POST", path, {"binding": {"host": target.name}}).ok()
    site.admin.update("port", port, {PROFILE: {"migrating_to": target.name}})
    assert doctor.findings() == []

    site.admin.update("port", port, {PROFILE: {}})
    url = words(doctor.only("binding-leftover"))[-1]
    site.admin.request("DELETE", url.removeprefix(site.admin.origin)).ok()
    assert doctor.findings() == []


@pytest.mark.parametrize(
    ("offer", "corrected"),
    [
        ({"bandwidths": "br9:1:1"}, "bandwidths=br0:1:1"),
        ({"bandwidths": "eth7:1:1"}, "bandwidths=${BRIDGE:?}:1:1"),
        ({"bandwidths": "br0:1:1;eth7:1:1;br0:2:2"}, "bandwidths=br0:1:1"),
        ({"bandwidths": "rp_tunneled:1:1"}, "bandwidths=rp_tunnelled:1:1"),
        ({"bandwidths": "br0:1:10000000000"}, "bandwidths=br0:1:${INGRESS_KBPS:?}"),
        (
            {"bandwidths": "br0:1G;rp_tunnelled:-1"},
            "bandwidths=br0:${EGRESS_KBPS:?};rp_tunnelled:${EGRESS_KBPS_2:?}",
        ),
        ({"bandwidth": "br0:1:1", "colour": "red"}, "bandwidths=br0:1:1"),
        (
            {"bandwidths": "br0:9:9", "inventory_defaults": "reserve:5;step_size:x"},
            "bandwidths=br0:9:9,inventory_defaults=reserved:5;step_size:${STEP_SIZE:?}",
        ),
        (
            {"bandwidths": "br0:1:1", "inventory_defaults": "reserved:5"},
            "bandwidths=br0:1:1,inventory_defaults=${INVENTORY_DEFAULTS:?}",
        ),
    ],
)
def test_a_bad_offer_is_corrected(site, doctor, offer, corrected):
    site.host(None, **offer)
    setting = words(doctor.only("offer-refused"))[-1].replace("resource_provider_", "")
    assert setting == f"external_ids:ovn-cms-options={corrected}"


@pytest.mark.parametrize(
    ("method", "part", "cause"),
    [
        ("DELETE", "", "Placement has no provider"),
        ("DELETE", "/traits", "lacks CUSTOM_PHYSNET_"),
        ("DELETE", f"/inventories/{EGRESS}", "is not what the host offers"),
    ],
)
def test_a_provider_that_was_edited(site, doctor, method, part, cause):
    host = site.host()
    site.placement.call(method, f"/resource_providers/{host.nic}{part}").ok()
    assert cause in doctor.heal("provider-unsynced")["cause"]


def test_an_offer_lowered_below_its_use(site, doctor):
    host = site.host(1000)
    port = site.port(site.policy(800), host)
    host.report(bandwidths="br0:500:500")
    assert "300 kbit/s (egress) more" in doctor.only("provider-overcommitted", port)["cause"]


def test_a_subnet_that_fills_up(site, doctor):
    pool = [{"start": "10.0.0.10", "end": "10.0.0.19"}]
    site.admin.subnet(site.network, "10.0.0.0/24", allocation_pools=pool, name="small")
    site.admin.create_many("port", [{"network_id": site.network["id"]}] * 8)
    assert doctor.findings() == []
    site.port()
    finding = doctor.only("subnet-full")
    assert (finding["severity"], finding["object"]["name"]) == ("warning", "small")
    assert finding["cause"] == "9 of its 10 addresses in 10.0.0.0/24 are taken."
    site.port()
    assert doctor.only("subnet-full")["severity"] == "error"
    site.admin.subnet(site.network, "10.0.1.0/24")
    assert doctor.findings() == []


def test_a_subnet_pool_that_fills_up(site, doctor):
    pool = site.admin.create("subnetpool", name="all", prefixes=["10.0.0.0/24"])
    site.admin.subnet(site.network, "10.0.0.0/24", subnetpool_id=pool["id"])
    assert doctor.only("subnet-pool-full")["object"]["id"] == pool["id"]
    site.admin.update("subnetpool", pool, prefixes=["10.0.0.0/23"])
    assert doctor.findings() == []


def test_a_segment_range_that_fills_up(site, doctor):
    where = {"network_type": "vlan", "physical_network": site.physnet, "shared": True}
    full = site.admin.create("network_segment_range", where, minimum=1, maximum=2)
    assert doctor.findings() == []
    site.new_network()
    assert words(doctor.only("segment-range-full"))[-3:] == ["--maximum", "4", full["id"]]

    theirs = where | {"shared": False, "project_id": "another"}
    site.admin.create("network_segment_range", theirs, minimum=3, maximum=9)
    assert "vlan --minimum 10 --maximum 11" in doctor.only("segment-range-full")["command"]
    site.admin.create("network_segment_range", where, minimum=10, maximum=11)
    assert doctor.findings() == []


def test_ids_that_are_reserved_for_a_project_are_no_room_in_a_shared_range(site, doctor):
    """Only a default range can have a project's inside it."""
    [default] = site.admin.list("network_segment_range", network_type="geneve")
    first, last = default["minimum"], default["maximum"]
    where = {"network_type": "geneve", "shared": False, "project_id": "another"}
    theirs = site.admin.create("network_segment_range", where, minimum=first, maximum=last)
    assert doctor.only("segment-range-full")["severity"] == "error"
    site.admin.update("network_segment_range", theirs, minimum=first + 2)
    site.admin.network()
    assert doctor.findings() == []

    site.admin.network()
    assert site.admin.post("network").refusal == (503, "NoNetworkAvailable")
    finding = doctor.only("segment-range-full")
    site.admin.delete("network_segment_range", theirs)
    assert (finding["severity"], finding["object"]["id"]) == ("error", default["id"])
    assert finding["cause"].startswith("2 of its 2 IDs")
    assert f"Another {last - first - 1:,} are reserved for projects." in finding["cause"]


def test_names_stay_text(patient, site, doctor, tmp_path):
    name = "a'b $(touch gotcha) \x1b[2J\nerror: \u202e"
    host = site.host(None, name=name, bridges={site.physnet: name.replace(":", "")})
    site.port(site.policy(500), host, name=name)

    done = patient.kaon("doctor")
    assert done.returncode == 1
    lines = done.stdout.splitlines()
    assert all(line.isprintable() for line in lines)
    assert sum(line.startswith(("error:", "warning:")) for line in lines) == 1
    [command] = [line for line in lines if line.startswith("    ")]
    script = f'ovs-vsctl() {{ printf "%s\\0" "$@"; }}; EGRESS_KBPS=1 INGRESS_KBPS=2; {command}'
    given = subprocess.check_output(["bash", "-c", script], cwd=tmp_path).decode().split("\0")
    assert given[-2].endswith(f"=resource_provider_bandwidths={host.bridges[site.physnet]}:1:2")
    assert not list(tmp_path.iterdir())


def test_a_larger_cloud_takes_no_more_queries(site, doctor):
    def grow(count):
        hosts = [site.host(10_000) for _ in range(count)]
        policy, network = site.policy(10), site.new_network()
        fields = {"network_id": network["id"], "qos_policy_id": policy.id}
        names = [host.name for host in hosts] + ["nowhere"] * count**3
        made = site.admin.create_many("port", [fields | {HOST: name} for name in names])
        for port in made[:count]:
            site.placement.call("DELETE", f"/allocations/{port['id']}").ok()

    def queries(tx):
        ctx = Context(tx, Caller("", None, frozenset({"admin"})), Settings(), BuiltIn(tx))
        examination.examine(ctx, None, "", None)
        return tx.statement_count

    grow(1)
    few = site.database.read(queries)
    grow(5)
    assert site.database.read(queries) == few
    report = doctor.report()
    assert len(report["findings"]) == examination.LISTED + 6
    assert report["omitted"] == {"binding-failed": 126 - examination.LISTED}


def test_bad_requests(patient, doctor):
    reply = doctor.admin.request("GET", f"/v2.0/kaon/findings?port_id={new_id()}")
    assert reply.refusal == (404, "PortNotFound")
    assert doctor.admin.request("GET", "/v2.0/kaon/findings?port_id=%00").status in (400, 404)
    assert doctor.repair({"repair": {"action": "drop", "id": "", "plan": ""}}).status == 400
    assert doctor.ask_trace("a", "b").refusal == (409, "OvnOff")
