"""Allocations that differ from what ports claim, and what `--fix` does and leaves."""

import json

from tests.bandwidth.helpers import EGRESS, PROFILE, of_server
from tests.placement.helpers import new_id


def held(site, consumer_id):
    found = site.placement.get(f"/allocations/{consumer_id}")["allocations"]
    return {key: share["resources"] for key, share in found.items()}


def allocate(site, consumer_id, amounts, consumer_type="INSTANCE"):
    """On the providers in `amounts`; the others stay."""
    path = f"/allocations/{consumer_id}"
    wanted = held(site, consumer_id) | amounts
    body = {
        "allocations": {key: {"resources": share} for key, share in wanted.items() if share},
        "consumer_generation": site.placement.get(path).get("consumer_generation"),
        "consumer_type": consumer_type,
        "project_id": "p",
        "user_id": "u",
    }
    site.placement.call("PUT", path, body, "1.39").ok()


def left_alone(doctor, check):
    finding = doctor.only(check)
    assert (finding["fixable"], finding["repair"]) == (False, None)
    return finding


def test_a_best_effort_guarantee(site, doctor):
    host = site.host(kbps=None)
    site.port(site.policy(300), host)
    finding = left_alone(doctor, "guarantee-best-effort")
    assert "bandwidths=br0:${EGRESS_KBPS:?}:${INGRESS_KBPS:?}" in finding["command"]

    host.report(bandwidths="bro0:200:200")
    commands = {finding["check"]: finding["command"] for finding in doctor.findings()}
    assert commands["guarantee-best-effort"] == commands["offer-refused"]
    assert "bandwidths=br0:200:200" in commands["offer-refused"]

    host.report(bandwidths="br0:200:200")
    refusal = doctor.repair(doctor.only("guarantee-best-effort"))
    assert (refusal.status, host.used) == (409, 0)
    assert "100 kbit/s (egress) is missing" in refusal.message

    host.report(bandwidths="br0:1000:1000")
    doctor.heal("guarantee-best-effort")
    assert host.used == 300


def test_a_missing_allocation(site, doctor, nova):
    host, policy = site.host(1000), site.policy(600)
    port = site.port(policy, host, name="web")
    nova.forget(port["id"])
    finding = doctor.only("allocation-missing", port)
    assert finding["object"] == {"type": "port", "id": port["id"], "name": "web"}

    usurper = site.port(policy, host)
    assert doctor.repair(finding).refusal == (409, "RepairRefused")
    site.admin.delete("port", usurper)
    doctor.heal("allocation-missing")
    assert held(site, port["id"]) == {host.nic: {EGRESS: 600}}


def test_an_orphan(site, doctor):
    host = site.host()
    allocate(site, new_id(), {host.nic: {EGRESS: 50}}, "PORT")
    doctor.heal("allocation-orphaned")
    assert host.used == 0


def test_the_share_of_an_unbound_port_without_nova(site, doctor):
    host = site.host()
    site.bind(site.port(site.policy(100), host, **of_server(new_id())), None)
    assert host.used == 100
    doctor.heal("allocation-surplus")
    assert host.used == 0


def test_a_servers_bandwidth_is_healed_and_its_processors_stay(site, doctor, nova):
    host = nova.adopt(site.host())
    server_id, _ = nova.boot(host, site.port(site.policy(100), name="eth0"))
    before = held(site, server_id)
    for wrong, check in (250, "surplus"), (40, "missing"), (0, "missing"):
        allocate(site, server_id, {host.nic: {EGRESS: wrong} if wrong else {}})
        finding = doctor.heal(f"allocation-{check}")
        assert finding["object"]["name"] == "server of eth0"
        assert finding["repair"]["settle_seconds"] > 0
        assert held(site, server_id) == before


def test_a_booting_server_is_left_alone(site, doctor, nova):
    host, policy = nova.adopt(site.host()), site.policy(100)
    first, second, server_id = site.port(policy), site.port(policy), new_id()
    mappings = nova.schedule(server_id, host, first, second)
    assert "nova-manage" in left_alone(doctor, "allocation-orphaned")["command"]
    site.admin.update("port", second, of_server(server_id))
    nova.plug(server_id, host, first, mappings)
    left_alone(doctor, "allocation-surplus")
    nova.plug(server_id, host, second, mappings)
    assert doctor.findings() == []


def test_a_cold_migration_is_left_alone(site, doctor, nova):
    source, target = nova.adopt(site.host()), nova.adopt(site.host())
    server_id, [port] = nova.boot(source, site.port(site.policy(100)))
    nova.hand_over(server_id, migration_id := new_id())
    assert doctor.checks() == ["allocation-missing", "allocation-orphaned"]
    assert not any(finding["fixable"] for finding in doctor.findings())

    allocate(site, migration_id, {}, "MIGRATION")
    nova.schedule(server_id, target, port)
    report = doctor.report()
    assert report["findings"] == []
    assert "The allocation of 1 migrating server is not judged." in report["notes"]


def test_only_what_was_planned_is_done(site, doctor, nova):
    host = nova.adopt(site.host())
    server_id, [port] = nova.boot(host, site.port(site.policy(100)))
    allocate(site, server_id, {host.nic: {EGRESS: 150}})
    finding = doctor.only("allocation-surplus")

    allocate(site, server_id, {host.nic: {EGRESS: 170}})
    assert doctor.repair(finding).refusal == (409, "RepairOutdated")
    allocate(site, server_id, {host.nic: {EGRESS: 150}})
    site.admin.update("port", port, {PROFILE: port[PROFILE] | {"migrating_to": "elsewhere"}})
    assert doctor.repair(finding).refusal == (409, "RepairOutdated")
    assert host.used == 150


def test_the_command_shows_its_plan_and_asks(patient, site, doctor, nova):
    host = site.host(1000)
    port = site.port(site.policy(600), host, name="web")
    nova.forget(port["id"])
    allocate(site, orphan := new_id(), {host.nic: {EGRESS: 900}})
    nic = f"{host.name}:OVN Controller agent:br0"

    declined = patient.kaon("doctor", "--fix", input="")
    assert (declined.returncode, host.used) == (1, 900)
    assert declined.stdout.strip().splitlines() == [
        "Plan:",
        f"  Free 900 kbit/s (egress) on {nic} from consumer {orphan}.",
        f"  Allocate 600 kbit/s (egress) on {nic} to port web.",
    ]
    assert "Nothing was changed" in declined.stderr

    no_room = patient.kaon("doctor", "web", "--fix", input="y\n")
    assert (no_room.returncode, host.used) == (1, 900)
    assert f"Not done: Allocate 600 kbit/s (egress) on {nic} to port web." in no_room.stdout

    done = patient.kaon("doctor", "--fix", "-y", "--json")
    assert (done.returncode, host.used) == (0, 600)
    result = json.loads(done.stdout)
    assert ([repair["done"] for repair in result["repairs"]], result["findings"]) == (
        [True] * 2,
        [],
    )
