"""The rows of logs follow every change, and leave those that decide as they are."""

import random
import re

from tests.api.helpers import grant
from tests.ovn.reads import unfollowed_reads
from tests.support.ovn import logged, managed_ovn

HOSTILE = '"); next; /*\\\né'
STEPS = 60


def new_log(client, **fields):
    return client.create("log", fields, resource_type="security_group")


def acls(ovn):
    ovn.settle()
    columns = "direction", "priority", "match", "action", "log", "name", "meter"
    return [{name: row[name] for name in columns} for row in ovn.rows("ACL")]


def test_logs_follow_random_changes_and_leave_nothing_behind(new_database, ovn_tools):
    config = "[network_log]\nrate_limit = 300\nburst_limit = 40\n"
    with managed_ovn(database=new_database(), config=config) as ovn:
        admin, draw = ovn.admin, random.Random(1)
        owners = [ovn.server.project("manager") for _ in range(2)]
        groups = [owner.create("security_group", name=HOSTILE) for owner in owners * 2]
        for group in groups:
            admin.create("rbac_policy", grant("security_group", group, "*"))
        ports = [owner.port(owner.network("10.0.0.0/24")) for owner in owners * 2]
        logs = [new_log(owner) for owner in owners]

        def add_log():
            named = {
                "resource_id": draw.choice(groups)["id"],
                "target_id": draw.choice(ports)["id"],
            }
            fields = {name: key for name, key in named.items() if draw.random() < 0.5}
            event = draw.choice(["ACCEPT", "DROP", "ALL"])
            reply = admin.post("log", fields, resource_type="security_group", event=event)
            logs.extend([reply.body["log"]] if reply.status == 201 else [])

        def regroup():
            chosen = [group["id"] for group in draw.sample(groups, draw.randint(0, 2))]
            is_secured = bool(chosen) or draw.random() < 0.5
            fields = {"security_groups": chosen, "port_security_enabled": is_secured}
            admin.update("port", draw.choice(ports), fields)

        def add_rule():
            fields = {"direction": "ingress", "protocol": str(draw.randint(100, 250))}
            admin.post("security_group_rule", fields, security_group_id=draw.choice(groups)["id"])

        def rename():
            admin.update("security_group", draw.choice(groups), name=f"{draw.random()}{HOSTILE}")

        def switch():
            admin.update("log", draw.choice(logs), enabled=draw.random() < 0.7)

        for _ in range(STEPS):
            draw.choice([add_log, regroup, regroup, add_rule, rename, switch])()
            ovn.settle()
        assert unfollowed_reads(ovn.server) == set()

        names = {acl["name"] for acl in acls(ovn) if acl["log"]}
        assert len(names) > 3
        assert all(re.fullmatch(r"neutron-[-\w]{36} [-\w.:]{8,18}", n, re.ASCII) for n in names)
        [meter], [band] = ovn.rows("Meter"), ovn.rows("Meter_Band")
        assert (meter["fair"], band["rate"], band["burst_size"]) == (True, 300, 40)
        assert logged(ovn.server, "OVN refused an object") == []

        # The last log goes with its port, and the one before with its group.
        spare = admin.create("security_group")
        new_log(admin, resource_id=spare["id"])
        new_log(admin, target_id=ports[0]["id"])
        for log in logs:
            admin.delete("log", log)
        for noun, item in ("security_group", spare), ("port", ports[0]):
            ovn.settle()
            assert ovn.rows("Meter")
            admin.delete(noun, item)
        left = acls(ovn)
        assert admin.list("log") == ovn.rows("Meter") == ovn.rows("Meter_Band") == []
        assert {(acl["priority"], acl["log"]) for acl in left} == {(1001, False), (1002, False)}
