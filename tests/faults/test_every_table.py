"""Each northbound table that Kaon writes is harmed in each way, while requests go on."""

import json

import pytest

from kaon.host import programs
from kaon.ovn.rows import COLUMNS, MEMBER_COLUMNS, NEWER_COLUMNS
from tests.bandwidth.helpers import Policy
from tests.faults.load import SOAK, Workload
from tests.support import routers
from tests.support.ovn import Chassis, OwnOvn
from tests.support.waiting import eventually

HEALING_SECONDS = 30

# Values that OVN accepts. In the first column of each is what makes a copy of a row distinct.
WRONG = {
    "Logical_Switch": {"name": "wrong"},
    "Logical_Switch_Port": {"name": "wrong", "addresses": "unknown", "enabled": False},
    "HA_Chassis_Group": {"name": "wrong"},
    "HA_Chassis": {"chassis_name": "wrong", "priority": 1},
    "DHCP_Options": {"cidr": "10.99.0.0/24", "options": ["map", []]},
    "QoS": {"match": "wrong", "bandwidth": ["map", [["rate", 1]]]},
    "DNS": {"records": ["map", [["wrong", "10.99.0.1"]]]},
    "Port_Group": {"name": "wrong"},
    "ACL": {"match": "wrong", "action": "reject"},
    "Meter": {"name": "wrong", "fair": False},
    "Meter_Band": {"rate": 1},
    "Address_Set": {"name": "wrong", "addresses": "10.99.0.0/24"},
    "Logical_Router": {"name": "wrong", "enabled": False},
    "Logical_Router_Port": {"name": "wrong", "networks": "10.99.0.1/24"},
    "Gateway_Chassis": {"name": "wrong", "priority": 1},
    "Logical_Router_Static_Route": {"nexthop": "10.99.0.1", "route_table": "wrong"},
    "Logical_Router_Policy": {"match": "wrong", "action": "drop"},
    "NAT": {"external_ip": "10.99.0.1", "gateway_port": ["set", []]},
    "Load_Balancer": {"name": "wrong", "vips": ["map", []]},
    "BFD": {"dst_ip": "10.99.0.1", "detect_mult": 77},
}
LISTS = [(table, column) for table, columns in MEMBER_COLUMNS.items() for column in columns]


class Northbound:
    """By OVN's own client, in the protocol's notation."""

    def __init__(self, ovn):
        self._address = ovn.address("nb")

    def transact(self, *operations):
        request = json.dumps(["OVN_Northbound", *operations])
        results = json.loads(programs.run("ovsdb-client", "transact", self._address, request))
        assert not any("error" in result for result in results), results
        return results

    def select(self, table, where=()):
        return self.transact({"op": "select", "table": table, "where": where})[0]["rows"]

    def state(self, table, uuid):
        """The row, if it exists, and the lists that it is in."""
        holders = (
            {"op": "select", "table": t, "where": [[c, "includes", uuid]], "columns": ["_uuid"]}
            for t, c in LISTS
        )
        own, *found = self.transact({"op": "select", "table": table, **at(uuid)}, *holders)
        lists = sorted(
            (*place, row["_uuid"])
            for place, result in zip(LISTS, found, strict=True)
            for row in result["rows"]
        )
        return next((row | {"_version": None} for row in own["rows"]), None), lists

    def add(self, table, columns, lists):
        insert = {"op": "insert", "table": table, "row": columns, "uuid-name": "new"}
        return self.transact(insert, *moves("insert", ["named-uuid", "new"], lists))[0]["uuid"]

    def delete(self, table, uuid, lists):
        operations = [{"op": "delete", "table": table, **at(uuid)}, *moves("delete", uuid, lists)]
        if table == "HA_Chassis_Group":  # its port holds it fast
            where, row = [["ha_chassis_group", "==", uuid]], {"ha_chassis_group": ["set", []]}
            operations.append(
                {"op": "update", "table": "Logical_Switch_Port", "where": where, "row": row}
            )
        if table == "Meter_Band":  # a meter must have one
            where = [["bands", "includes", uuid]]
            operations.append({"op": "delete", "table": "Meter", "where": where})
        self.transact(*operations)


def at(uuid):
    return {"where": [["_uuid", "==", uuid]]}


def moves(verb, uuid, lists):
    return [
        {"op": "mutate", "table": table, "mutations": [[column, verb, uuid]], **at(holder)}
        for table, column, holder in lists
    ]


def rows_in_every_table(ovn):
    admin = ovn.admin
    Chassis(ovn, cms_options="enable-chassis-as-gw").register()
    bare_metal = {"binding:vnic_type": "baremetal", "binding:host_id": "node"}
    admin.port(routers.external(admin, "172.24.0.0/24", physnet="physnet0"), bare_metal)
    policy = Policy(admin)
    policy.add("bandwidth_limit", max_kbps=1000).ok()
    admin.create("address_group", addresses=["10.1.0.0/16"])
    inside, group = admin.network("10.0.0.0/24"), admin.create("security_group")
    port = admin.port(inside, dns_name="db", qos_policy_id=policy.id, security_groups=[group["id"]])
    admin.create("log", resource_type="security_group", target_id=port["id"])
    outside = [routers.external(admin, f"172.24.{number}.0/24") for number in (1, 2)]
    gateways = map(routers.gateway, outside)
    routers.new_router(admin, *gateways, inside=[inside], **routers.ECMP_AND_BFD)
    routers.floating_ip(admin, outside[0], port)
    forwarder = admin.create("floatingip", floating_network_id=outside[0]["id"])
    routers.forward(admin, forwarder, admin.port(inside), 80).ok()
    return group, port


@pytest.fixture(scope="module")
def site(ovn_tools):
    """The workload, and a row of each table that the workload leaves alone."""
    with OwnOvn(northd=False) as own, own.served() as ovn:
        group, port = rows_in_every_table(ovn)
        ovn.settle()
        chosen = {table: ovn.rows(table)[0] for table in COLUMNS}
        [chosen["Port_Group"]] = ovn.rows_of("Port_Group", "security_group", group)
        [chosen["Logical_Switch_Port"]] = ovn.rows_of("Logical_Switch_Port", "port", port)
        yield Workload(ovn), {table: ["uuid", row["_uuid"]] for table, row in chosen.items()}
        assert "Traceback" not in ovn.server.log


def heals(north, table, uuid, expected):
    what = f"{table} {uuid} to be {expected}"
    eventually(lambda: north.state(table, uuid) == expected, HEALING_SECONDS, what)


def harm_and_see_it_healed(north, table, uuid):
    before = row, lists = north.state(table, uuid)
    north.transact({"op": "update", "table": table, "row": WRONG[table], **at(uuid)})
    heals(north, table, uuid, before)
    north.delete(table, uuid, lists)
    heals(north, table, uuid, before)
    if table == "Meter_Band":  # OVN keeps no further one beside its meter's
        return

    lacked = {column for of, column in NEWER_COLUMNS if of == table and column not in row}
    copy = {column: row[column] for column in COLUMNS[table] if column not in lacked}
    distinct, value = next(iter(WRONG[table].items()))
    their_value = f"{value}0" if isinstance(value, str) else value
    theirs = north.add(table, copy | {distinct: their_value}, lists)
    stale = north.add(table, copy | {distinct: value, "external_ids": row["external_ids"]}, lists)
    heals(north, table, stale, (None, []))
    assert north.state(table, theirs)[1] == lists
    assert north.state(table, theirs)[0][distinct] == their_value
    north.delete(table, theirs, lists)


def test_a_row_is_altered_one_is_deleted_and_a_stale_one_is_added(site):
    workload, chosen = site
    assert WRONG.keys() == COLUMNS.keys()
    before = workload.ovn.status()
    with workload.running():
        for table, uuid in chosen.items():
            harm_and_see_it_healed(Northbound(workload.ovn), table, uuid)
    after = workload.ovn.status()
    assert after["repaired_rows"] >= before["repaired_rows"] + 3 * len(chosen)
    assert after["full_pass_seconds_ago"] > before["full_pass_seconds_ago"]  # none was needed


def test_the_whole_database_is_emptied(site):
    workload, chosen = site
    north = Northbound(workload.ovn)
    before = {table: north.state(table, uuid) for table, uuid in chosen.items()}
    with workload.running() as load:
        for _ in range(3 * SOAK):
            north.transact(
                *({"op": "delete", "table": t, "where": []} for t in [*COLUMNS, "NB_Global"])
            )
            for table, uuid in chosen.items():
                heals(north, table, uuid, before[table])
            load.progress()
    assert "kaon-cloud" in str(north.select("NB_Global"))


def test_requests_alone_count_as_no_drift(site):
    workload, _ = site
    before = workload.ovn.status()["repaired_rows"]
    with workload.running():
        pass
    assert workload.ovn.status()["repaired_rows"] == before
