"""What would make northd recompute is written late, together, or not until a packet needs it."""

import time
from contextlib import closing
from functools import partial

import pytest

from kaon.ovn import pacing
from kaon.ovn.backlog import Backlog
from kaon.ovn.drop_group import PARTS_FROM
from kaon.ovn.rows import Owner
from kaon.settings import Settings
from kaon.store import marks
from kaon.store.database import Database
from tests.support.ovn import OwnOvn, members
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def large(ovn_tools):
    """A cloud that just counts as large, and a network in it."""
    with OwnOvn(northd=False) as own, own.served() as ovn:
        network = ovn.admin.network("10.0.0.0/16")
        ovn.admin.create_many("port", [{"network_id": network["id"]}] * pacing.LARGE)
        ovn.settle()
        yield ovn, network
        ovn.settle()


def written_by(ovn, change):
    """For each transaction that the change causes, the table of each row that comes or goes."""
    with ovn.writes() as transactions:
        with ovn.controller_paused():
            change()
        ovn.settle()
    tables = ([o["table"] for o in each if o["op"] != "mutate"] for each in transactions)
    return list(filter(None, tables))


def named_ports(ovn, network, count):
    named = [{"network_id": network["id"], "dns_name": f"web{n}"} for n in range(count)]
    return ovn.admin.create_many("port", named)


def test_in_a_large_cloud_names_follow_their_ports_together(large):
    ovn, network = large
    apart = [["Logical_Switch_Port"] * 15, ["DNS"] * 15]
    ports = []
    assert written_by(ovn, lambda: ports.extend(named_ports(ovn, network, 15))) == apart
    assert written_by(ovn, lambda: [ovn.admin.delete("port", port) for port in ports]) == apart


def test_in_a_small_cloud_a_name_comes_with_its_port(ovn_tools):
    with OwnOvn(northd=False) as own, own.served() as ovn:
        ovn.admin.port(network := ovn.admin.network("10.0.0.0/24"))
        ovn.settle()
        written = written_by(ovn, lambda: named_ports(ovn, network, 1))
        assert written == [["Logical_Switch_Port", "DNS"]]


def test_names_that_wait_outlive_the_controller(large):
    ovn, network = large
    [port] = named_ports(ovn, network, 1)
    ovn.wait_until(pending=0)
    ovn.server.stop()
    ovn.server.start()
    ovn.settle()
    assert ovn.rows_of("DNS", "port", port)[0]["records"]["web0"]


def test_a_name_that_waited_is_no_repair_and_the_diff_explains_it(large):
    ovn, _ = large
    [port] = named_ports(ovn, network := ovn.admin.network("10.1.0.0/24"), 1)
    ovn.settle()
    repaired = ovn.status()["repaired_rows"]
    ovn.admin.delete("port", port)
    ovn.wait_until(pending=0)
    with ovn.controller_paused():
        # As when Kaon deletes the network just before the name is due.
        ovn.nbctl("clear", "Logical_Switch", f"neutron-{network['id']}", "dns_records")
        time.sleep(2 * pacing.LARGE * pacing.NAME_SECONDS)
    ovn.settle()
    [port] = named_ports(ovn, network, 1)
    ovn.settle()
    assert ovn.status()["repaired_rows"] == repaired

    [row] = ovn.rows_of("DNS", "port", port)
    with ovn.controller_paused():
        ovn.nbctl("destroy", "DNS", row["_uuid"])
        assert "Only names differ" in ovn.server.kaon("ovn", "diff").stdout
    ovn.settle()


@pytest.mark.parametrize(("ports", "seconds"), [(2000, 4), (20_000, 40), (100_000, 40)])
def test_later_names_do_not_put_the_first_off(ports, seconds):
    class Northbound:
        tables = {"Logical_Switch_Port": range(ports)}  # noqa: RUF012

    now = 100
    names = pacing.Names(Northbound, lambda: now)
    names.may_wait = True
    rows = [pacing.Difference(Owner("port", str(n)), "DNS", "", "create") for n in (0, 1)]
    for row in rows:
        assert (names.hold_back([row]), names.release()) == ([], set())
        now += seconds / 2
    assert names.release() == {row.owner for row in rows}
    assert names.hold_back(rows) == rows
    names.note_written({row.owner for row in rows})
    assert names.hold_back(rows) == []


def test_a_burst_waits_for_a_lull_and_holds_up_no_other_project(large):
    ovn, network = large
    builder, lull = ovn.server.project("member"), 1000
    ovn.wait_until(pending=0)
    with ovn.controller_paused(), closing(Database(ovn.server.database)) as database:
        port, built = ovn.admin.port(network), builder.create("network")

        def next_turn(lull):
            backlog = Backlog(Settings())
            database.read(partial(backlog.refill, lull=lull))
            return {owner.id for owner in backlog.next_turn()[0]}

        assert next_turn(lull) == {port["id"]}
        assert next_turn(1e-9) >= {port["id"], built["id"]}

        [mark] = (m for m in database.read(marks.pending) if m.object_id == built["id"])

        def left(*ages, **fields):
            changed = {"kind": "network", "object_id": "", "project_id": "a"} | fields
            made = [marks.Mark(**changed, marked_at=mark.marked_at - age * lull) for age in ages]
            return database.read(lambda tx: pacing.burst_seconds_left(tx, made, lull)) / lull

        assert left(2, 0.5) == pytest.approx(0.5, abs=0.1)
        assert left(2) == left(pacing.LULLS + 1, 0) == left(-1) == 0
        assert left(0, project_id="") == left(0, fields=("description",)) == 0


def test_a_group_is_written_with_its_first_port_and_then_stays(large):
    ovn, network = large
    admin = ovn.admin
    web, peers, own = admin.create_many("security_group", [{}] * 3)

    def allow(group, remote):
        rule = {"direction": "ingress", "remote_group_id": remote["id"]}
        admin.create("security_group_rule", rule, security_group_id=group["id"])

    def port_groups(group):
        ovn.settle()
        return ovn.rows_of("Port_Group", "security_group", group)

    allow(own, own)
    allow(web, web)
    ovn.wait_until(pending=0)
    assert port_groups(web) == port_groups(peers) == port_groups(own) == []

    [written] = written_by(ovn, lambda: admin.port(network, security_groups=[web["id"]]))
    assert sorted(written) == [*["ACL"] * 3, "Logical_Switch_Port", "Port_Group"]
    [written] = written_by(ovn, lambda: allow(web, peers))
    assert sorted(written) == [*["ACL"] * 3, "Port_Group"]

    [port] = admin.list("port", security_groups=web["id"])
    admin.update("port", port, security_groups=[own["id"]])
    assert members(port_groups(own)[0]["ports"]) == {
        ovn.row("Logical_Switch_Port", port["id"])["_uuid"]
    }
    assert [(len(row["acls"]), row["ports"]) for row in port_groups(web)] == [(4, [])]


def test_ports_are_in_the_whole_drop_group_while_it_has_an_operators_acl(ovn_tools):
    with OwnOvn(northd=False) as own, own.served() as ovn:
        network = ovn.admin.network("10.0.0.0/16")
        ovn.settle()
        acl = "neutron_pg_drop", "from-lport", "2000", "inport == @neutron_pg_drop && tcp.dst == 25"
        ovn.nbctl("acl-add", *acl, "drop")
        ovn.admin.create_many("port", [{"network_id": network["id"]}] * PARTS_FROM)
        ovn.wait_until(60, pending=0)
        ovn.admin.port(network)
        ovn.settle()

        def undivided():
            return len(members(ovn.row("Port_Group", "neutron_pg_drop")["ports"]))

        assert undivided() == PARTS_FROM + 1
        ovn.nbctl("acl-del", *acl)
        eventually(lambda: undivided() == 0, 60)
        ovn.settle()

        ovn.nbctl("acl-add", *acl, "drop")
        eventually(lambda: undivided() == PARTS_FROM + 1, 60)
        ovn.settle()
