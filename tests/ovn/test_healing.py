"""Others write to OVN too. Kaon mends its own rows, leaves theirs, and says what differs."""

import json
import os
import signal
import uuid
from contextlib import closing

import pytest

from kaon.store import marks
from kaon.store.database import Database
from tests.support.ovn import logged, members
from tests.support.waiting import eventually


@pytest.fixture
def names(ovn, admin):
    """What to call the rows of a port that has one of each kind."""
    addresses = admin.create("address_group", addresses=["10.1.0.0/16"])
    group, other = admin.create_many("security_group", [{}, {}])
    network = admin.network("10.0.0.0/24")
    port = admin.port(network, dns_name="db", security_groups=[group["id"]])
    elsewhere = admin.network()
    admin.port(elsewhere, security_groups=[other["id"]])
    ovn.settle()
    return {
        "port": port["id"],
        "port_uuid": ovn.row("Logical_Switch_Port", port["id"])["_uuid"],
        "switch": f"neutron-{network['id']}",
        "other_switch": f"neutron-{elsewhere['id']}",
        "group": ovn.rows_of("Port_Group", "security_group", group)[0]["name"],
        "other_group": ovn.rows_of("Port_Group", "security_group", other)[0]["name"],
        "acl": ovn.rows_of("ACL", "security_group", group)[0]["_uuid"],
        "set": f"ag_{addresses['id'].replace('-', '_')}_ip4",
        "dhcp": ovn.rows_of("DHCP_Options", "subnet", {"id": network["subnets"][0]})[0]["_uuid"],
        "dns": ovn.rows_of("DNS", "port", port)[0]["_uuid"],
    }


def snapshot(ovn):
    ovn.sync()
    tables = [table for table, uuids in ovn.contents().items() if uuids and table != "NB_Global"]
    return {table: {row["_uuid"]: row for row in ovn.rows(table)} for table in tables}


HARM = {
    "deleted": [
        "lsp-del {port}",
        "ls-del {switch}",
        "pg-del {group}",
        "pg-del neutron_pg_drop",
        "acl-del {group}",
        "destroy Address_Set {set}",
        "destroy DHCP_Options {dhcp}",
        "destroy DNS {dns}",
    ],
    "altered": [
        "clear Logical_Switch_Port {port} port_security",
        "set Logical_Switch_Port {port} enabled=false type=localport options:a=b",
        "set Logical_Switch_Port {port} name=renamed",
        "clear Logical_Switch_Port {port} external_ids",
        "clear Logical_Switch {switch} external_ids dns_records",
        "set Logical_Switch_Port {port} external_ids:kaon\\:owner=nonsense",
        "set ACL {acl} action=drop priority=5",
        "add Address_Set {set} addresses 10.9.9.9",
        "set DHCP_Options {dhcp} options:mtu=600",
        "remove Port_Group neutron_pg_drop ports {port_uuid}",
        "add Port_Group {other_group} ports {port_uuid}",
        "remove Logical_Switch {switch} ports {port_uuid}"
        " -- add Logical_Switch {other_switch} ports {port_uuid}",
    ],
    "stale": [
        "create Logical_Switch name=neutron-gone {mark}network\\ gone",
        "create Address_Set name=stale {mark}unheard-of\\ kind",
        "create DHCP_Options cidr=10.0.0.0/24 {mark}port\\ {port}",
        "lsp-add {switch} stale -- set Logical_Switch_Port stale {mark}port\\ gone",
    ],
}


@pytest.mark.parametrize("kind", HARM)
def test_harmed_rows_heal_with_no_restart(ovn, names, kind):
    before, terms = snapshot(ovn), logged(ovn.server, "leading OVN")
    for command in HARM[kind]:
        words = command.format(**names, mark="external_ids:kaon\\:owner=").replace("\\ ", "\0")
        ovn.nbctl(*(word.replace("\0", " ") for word in words.split()))
        ovn.settle()
    assert snapshot(ovn) == before
    assert logged(ovn.server, "leading OVN") == terms


def test_the_rows_of_others_survive_changes_and_a_full_pass(ovn, admin, names):
    ovn.nbctl("ls-add", "theirs", "--", "lsp-add", names["switch"], "their-port")
    ovn.nbctl("pg-add", "their_group", names["port"])
    ovn.nbctl("acl-add", names["group"], "to-lport", "5", "ip4.src == 10.5.5.5", "drop")
    ovn.nbctl("set", "Logical_Switch", names["switch"], "other_config:mcast_snoop=true")
    before = ovn.contents()

    admin.update("port", {"id": names["port"]}, name="changed")
    os.kill(ovn.controller_pid, signal.SIGKILL)
    admin.update("port", {"id": names["port"]}, name="changed again")
    ovn.settle()
    assert ovn.contents() == before
    assert ovn.row("Port_Group", "their_group")["ports"] == names["port_uuid"]
    config = ovn.row("Logical_Switch", names["switch"])["other_config"]
    assert config == {"mcast_snoop": "true", "fdb_age_threshold": "300"}


def test_a_killed_controller_is_restarted_and_catches_up(ovn, admin):
    victim = ovn.controller_pid
    with ovn.controller_paused():
        network = admin.network()
        assert ovn.diff()
        os.kill(victim, signal.SIGKILL)
    ovn.settle()
    assert ovn.row("Logical_Switch", f"neutron-{network['id']}")
    assert ovn.controller_pid != victim


def test_an_object_that_ovn_refuses_holds_no_other_back_and_follows_once_it_can(ovn, admin):
    network = admin.network("10.0.0.0/24")
    ovn.settle()
    theirs = uuid.uuid4().hex
    with ovn.controller_paused():
        ports = admin.create_many("port", [{"network_id": network["id"]}] * 9)
        blocked = ports[4]["id"]
        ovn.nbctl("ls-add", theirs, "--", "lsp-add", theirs, blocked)  # port names are unique
    try:
        eventually(lambda: [d["object"]["id"] for d in ovn.diff()] == [blocked])
        eventually(lambda: blocked in str(logged(ovn.server, "OVN refused an object")))
        [refusal] = eventually(lambda: ovn.status()["refused"])
        assert (refusal["type"], refusal["id"]) == ("port", blocked)
        assert "constraint violation" in refusal["cause"]
        shown = ovn.server.kaon("ovn", "status")
        assert (shown.returncode, f"Refused:    port {blocked}: " in shown.stdout) == (1, True)
        assert len(members(ovn.row("Logical_Switch", f"neutron-{network['id']}")["ports"])) == 8
        ovn.nbctl("ls-del", theirs)
        ovn.settle()
        ovn.wait_until(refused=[])
    finally:
        ovn.nbctl("--if-exists", "ls-del", theirs)
        admin.delete("port", ports[4])


def test_a_port_joins_its_refused_group_once_ovn_takes_that(ovn, admin):
    with ovn.controller_paused():
        group = admin.create("security_group")
        port = admin.port(admin.network("10.0.0.0/24"), security_groups=[group["id"]])
        name = f"pg_{group['id'].replace('-', '_')}"
        ovn.nbctl("pg-add", name)
    ovn.wait_until(refused_count=2)
    ovn.nbctl("pg-del", name)
    ovn.wait_until(refused_count=0)
    assert (
        ovn.row("Port_Group", name)["ports"] == ovn.row("Logical_Switch_Port", port["id"])["_uuid"]
    )


def test_marks_that_are_folded_during_a_term_lose_no_change(ovn, admin):
    with ovn.controller_paused(), closing(Database(ovn.server.database)) as database:
        port = admin.port(admin.network("10.0.0.0/24"))
        waiting = ovn.status()["pending"]
        database.write(lambda tx: marks.fold(tx, kept=[]))
        assert (database.read(marks.stored), ovn.status()["pending"]) == (1, waiting)
    ovn.wait_until(pending=0)
    assert ovn.row("Logical_Switch_Port", port["id"])


def test_diff_shows_drift_as_text_and_as_json(ovn, admin, names):
    with ovn.controller_paused():
        network = admin.network()
        ovn.nbctl("lsp-set-enabled", names["port"], "disabled")
        ovn.nbctl("remove", "Port_Group", names["group"], "ports", names["port_uuid"])
        stale = ovn.nbctl("create", "DNS", 'external_ids:"kaon:owner"="port gone"').strip()
        text, as_json = ovn.server.kaon("ovn", "diff"), ovn.server.kaon("ovn", "diff", "--json")

    assert (text.returncode, text.stderr, as_json.returncode) == (1, "", 1)
    assert f"network {network['id']}: Logical_Switch " in text.stdout
    assert " is missing\n" in text.stdout
    assert f"port gone: DNS {stale} should not exist\n" in text.stdout
    assert (
        f"port {names['port']}: Logical_Switch_Port {names['port_uuid']} differs\n"
        "  enabled is false, should be true\n"
        f'  should be in "Port_Group {names["group"]}"\n'
    ) in text.stdout
    found = {d["object"]["id"]: d["action"] for d in json.loads(as_json.stdout)["differences"]}
    assert found == {network["id"]: "create", names["port"]: "update", "gone": "delete"}

    ovn.settle()
    clean = ovn.server.kaon("ovn", "diff")
    assert (clean.returncode, clean.stdout) == (0, "OVN matches the database.\n")


def test_only_an_admin_may_see_the_diff(ovn):
    assert ovn.server.project("member").request("GET", "/v2.0/kaon/ovn-diff").status == 403
