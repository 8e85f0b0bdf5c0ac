"""Work follows the change, not the size of what is changed."""

import json
from functools import partial

import pytest

from tests.support.ovn import OwnOvn, members
from tests.support.waiting import eventually

SIZE = 5000
SMALL_BYTES = 2000


@pytest.fixture(scope="module")
def large(ovn_tools):
    # Without northd, which would spend seconds on each change to so large a switch.
    with OwnOvn(northd=False) as own, own.served() as ovn:
        network = ovn.admin.network("10.0.0.0/16")
        group = ovn.admin.create("security_group")
        port = {"network_id": network["id"], "security_groups": [group["id"]]}
        ports = ovn.admin.create_many("port", [port] * SIZE)
        eventually(lambda: not ovn.diff(), 120, "the ports to be in their part of the drop group")
        yield ovn, network, group, ports
        ovn.settle()


def catch_up(ovn):
    """Cheaper than a diff: the pass that writes the second of two later changes is a later pass."""
    for _ in range(2):
        later = ovn.admin.create("address_group")
        eventually(partial(ovn.rows_of, "Address_Set", "address_group", later), 60)


def written_by(ovn, change):
    """The operations that a change causes, which must be one small transaction."""
    with ovn.writes() as transactions:
        change()
        catch_up(ovn)
    [operations] = filter(None, (_without_new_sets(written) for written in transactions))
    assert len(json.dumps(operations)) < SMALL_BYTES
    return sorted((operation["op"], operation["table"]) for operation in operations)


def _without_new_sets(operations):
    return [o for o in operations if (o["op"], o["table"]) != ("insert", "Address_Set")]


def test_one_more_port_is_one_insert_and_mutations(large):
    ovn, network, group, _ = large
    assert written_by(ovn, lambda: ovn.admin.port(network, security_groups=[group["id"]])) == [
        ("insert", "Logical_Switch_Port"),
        ("mutate", "Logical_Switch"),
        ("mutate", "Port_Group"),
        ("mutate", "Port_Group"),
    ]


def test_no_port_of_a_large_cloud_is_in_a_group_of_all(large):
    ovn, network, _, _ = large
    for _ in range(10):
        ovn.admin.port(ovn.admin.network())
    catch_up(ovn)
    groups = {row["name"]: members(row["ports"]) for row in ovn.rows("Port_Group")}
    sizes = [len(ports) for name, ports in groups.items() if name.startswith("kaon_drop_")]
    assert groups["neutron_pg_drop"] == set()
    assert sum(sizes) == len(ovn.rows("Logical_Switch_Port"))
    assert len(ovn.admin.list("port", network_id=network["id"], fields="id")) <= max(sizes)
    assert max(sizes) < sum(sizes)


def test_one_port_leaves_and_joins_a_large_group_in_one_mutation(large):
    ovn, _, group, ports = large

    def set_groups(*ids):
        return written_by(ovn, lambda: ovn.admin.update("port", ports[0], security_groups=ids))

    assert set_groups() == set_groups(group["id"]) == [("mutate", "Port_Group")]


def test_a_rule_that_names_a_large_group_is_one_acl(large):
    ovn, _, group, _ = large
    rule = {"security_group_id": group["id"], "remote_group_id": group["id"], "direction": "egress"}
    written = written_by(ovn, lambda: ovn.admin.create("security_group_rule", rule))
    assert written == [("insert", "ACL"), ("mutate", "Port_Group")]


def test_a_new_mtu_rewrites_the_subnet_and_none_of_its_ports(large):
    ovn, network, _, _ = large
    written = written_by(ovn, lambda: ovn.admin.update("network", network, mtu=1300))
    assert written == [("update", "DHCP_Options")]


def test_one_member_of_a_large_address_group_is_one_mutation(large):
    ovn, *_ = large
    addresses = [f"10.1.{number // 256}.{number % 256}/32" for number in range(SIZE)]
    group = ovn.admin.create("address_group", addresses=addresses)
    catch_up(ovn)

    def act(action):
        path, body = f"/v2.0/address-groups/{group['id']}/{action}", {"addresses": ["10.2.0.1/32"]}
        return written_by(ovn, lambda: ovn.admin.request("PUT", path, body).ok())

    assert act("add_addresses") == act("remove_addresses") == [("mutate", "Address_Set")]
