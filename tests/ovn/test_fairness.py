"""A change costs only what reads it, and one project's backlog is not another's."""

from contextlib import closing

import pytest

from kaon.ovn import dependencies
from kaon.ovn.backlog import INTAKE, TURN
from kaon.settings import Settings
from kaon.store import marks
from kaon.store.database import Database
from tests.support import routers
from tests.support.client import path_of
from tests.support.ovn import OwnOvn

MANY = INTAKE + 3 * TURN


@pytest.fixture(scope="module")
def ovn(ovn_tools):
    # Without northd, which would spend seconds on so many groups.
    with OwnOvn(northd=False) as own, own.served() as ovn:
        yield ovn
        ovn.settle()


def recompiled_by(ovn, noun, item, **fields):
    ovn.wait_until(pending=0)
    with ovn.controller_paused(), closing(Database(ovn.server.database)) as database:
        ovn.admin.update(noun, item, fields)
        owners = database.read(lambda tx: dependencies.affected(tx, marks.pending(tx), Settings()))
    return {owner.id for owner in owners}


def test_only_what_reads_a_changed_field_is_recompiled(ovn, admin):
    outside, network = routers.external(admin, "192.0.2.0/24"), admin.network("10.0.0.0/24")
    router = routers.new_router(admin, routers.gateway(outside), inside=[network])
    subnet, port = {"id": network["subnets"][0]}, admin.port(network)
    named = admin.port(network, dns_name="web")
    with_options = admin.port(network, extra_dhcp_opts=[{"opt_name": "ttl", "opt_value": "9"}])
    everything = {
        "network": network,
        "segment": admin.list("segment", network_id=network["id"])[0],
        "subnet": subnet,
        "port": port,
        "router": router,
        "floatingip": routers.floating_ip(admin, outside, port),
        "security_group": admin.create("security_group"),
        "address_group": admin.create("address_group"),
    }
    for noun, item in everything.items():
        assert recompiled_by(ovn, noun, item, description="new") == set(), noun

    for noun, fields, readers in [
        ("network", {"name": "new"}, [network]),
        ("network", {"shared": True}, []),
        ("network", {"mtu": 1300}, [network, subnet, router, with_options]),
        ("network", {"dns_domain": "a.example."}, [network, subnet, named, with_options]),
        ("subnet", {"name": "new"}, []),
        ("subnet", {"dns_nameservers": ["10.0.0.53"]}, [subnet, router, with_options]),
        ("router", {"name": "new"}, [router]),
    ]:
        expected = {reader["id"] for reader in readers}
        assert recompiled_by(ovn, noun, everything[noun], **fields) == expected, fields


def position_of(transactions, port):
    """That of the write that made the port, and the operations of that write."""
    [found] = (
        (position, operations)
        for position, operations in enumerate(transactions)
        if any(o["op"] == "insert" and o["row"].get("name") == port["id"] for o in operations)
    )
    return found


def test_a_quiet_project_is_in_the_first_turn_and_the_others_all_progress(ovn, admin):
    quiet, bulky, wide = (ovn.server.project("member") for _ in range(3))
    for project in bulky, wide:
        unlimited = {"port": -1}
        admin.update("quota", {"id": project.project_id}, unlimited)
    large = wide.network("10.0.0.0/16")
    wide.create_many("port", [{"network_id": large["id"]}] * MANY)
    ovn.wait_until(60, pending=0)

    with ovn.chores_paused(), ovn.writes() as transactions:
        with ovn.controller_paused():
            bulky.create_many("address_group", [{}] * MANY)
            wide.update("subnet", {"id": large["subnets"][0]}, enable_dhcp=False)
            port = quiet.port(quiet.network("10.0.0.0/24"))
        ovn.wait_until(60, pending=0)

    position, operations = position_of(transactions, port)
    written = {(operation["op"], operation["table"]) for operation in operations}
    assert position == 0
    assert {("insert", "Address_Set"), ("update", "Logical_Switch_Port")} <= written
    # Had their options gone first, OVN itself would have changed all the ports at once.
    steps = [(o["op"], o["table"]) for operations in transactions for o in operations]
    assert steps.count(("update", "Logical_Switch_Port")) == MANY
    for operations in transactions:
        objects = [o for o in operations if o["op"] != "mutate" and o["table"] != "ACL"]
        second_sets = [o for o in objects if o.get("row", {}).get("name", "").endswith("_ip6")]
        assert len(objects) - len(second_sets) <= TURN
    assert ovn.diff() == []


def test_a_port_takes_along_what_waits_in_another_projects_backlog(ovn, admin):
    quiet, owner = ovn.server.project("member"), ovn.server.project("member")
    ovn.wait_until(pending=0)
    with ovn.writes() as transactions:
        with ovn.controller_paused():
            owner.create_many("address_group", [{}] * 3 * TURN)
            network, group = owner.network("10.0.0.0/24"), owner.create("security_group")
            for noun, item in ("network", network), ("security_group", group):
                grant = {"object_type": noun, "object_id": item["id"], "action": "access_as_shared"}
                body = {"rbac_policy": grant | {"target_tenant": quiet.project_id}}
                owner.request("POST", path_of("rbac_policy"), body).ok()
            port = quiet.port(network, security_groups=[group["id"]])
        ovn.wait_until(60, pending=0)

    position, operations = position_of(transactions, port)
    inserted = {o["uuid"]: o["row"] for o in operations if o["op"] == "insert"}
    [row] = (row for row in inserted.values() if row.get("name") == port["id"])
    joined = {o["where"][0][2][1] for o in operations if o["op"] == "mutate"}
    names = f"neutron-{network['id']}", f"pg_{group['id'].replace('-', '_')}"
    assert position == 0
    assert {inserted[uuid].get("name") for uuid in joined & inserted.keys()} >= set(names)
    assert ovn.row("Port_Group", "neutron_pg_drop")["_uuid"] in joined
    assert any(uuid in str(row["dhcpv4_options"]) for uuid in inserted)
    assert ovn.diff() == []
