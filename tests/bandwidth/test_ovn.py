"""With real OVN: providers follow a chassis, and policies become northbound rows."""

import itertools
import json

import pytest

from tests.bandwidth.helpers import EGRESS, HOST, INGRESS, Policy, failure, provider_id, unique
from tests.placement.helpers import Placement
from tests.support.ovn import Chassis
from tests.support.routers import external, floating_ip, gateway, new_router
from tests.support.waiting import eventually

VNIC_TYPES = "NORMAL DIRECT DIRECT_PHYSICAL MACVTAP VDPA REMOTE_MANAGED BAREMETAL VIRTIO_FORWARDER"
VNIC_TRAITS = {f"CUSTOM_VNIC_TYPE_{name}" for name in VNIC_TYPES.split()}
AGENT = "OVN Controller agent"


@pytest.fixture
def admin(ovn):
    return ovn.admin


def reconfigure(chassis, options):
    [row] = chassis.ovn.rows("Chassis", f"name={chassis.id}", database="sb")
    setting = f"other_config:ovn-cms-options={json.dumps(options)}"
    chassis.ovn.sbctl("set", "Chassis", row["_uuid"], setting)


def tree(placement, host):
    found = placement.get("/resource_providers")["resource_providers"]
    return {provider["name"]: provider for provider in found if provider["name"].startswith(host)}


def qos_rows(ovn, kind, item):
    """By direction."""
    ovn.settle()
    rows = ovn.rows_of("QoS", kind, item)
    keys = "priority", "match", "bandwidth", "action"
    return {row["direction"]: tuple(row[key] for key in keys) for row in rows}


def min_rate(ovn, port):
    ovn.settle()
    return ovn.row("Logical_Switch_Port", port["id"])["options"].get("qos_min_rate")


def limiting(admin, egress):
    policy = Policy(admin)
    policy.add("bandwidth_limit", max_kbps=egress).ok()
    return policy


def test_providers_have_neutrons_names_and_follow_the_chassis(ovn, admin):
    placement = Placement(admin)
    options = (
        "enable-chassis-as-gw,resource_provider_bandwidths=br-physnet0:1001:2000;rp_tunnelled:50:,"
        " resource_provider_inventory_defaults=allocation_ratio:1.0;min_unit:10,"
        " resource_provider_hypervisors=br-physnet0:compute1;rp_tunnelled:compute1"
    )
    chassis = Chassis(ovn, "compute1", cms_options=options).register()
    agent_id, nic = "45d5a756-4fb1-561d-96cf-00f96b3a1b40", "ba4249d2-bfbe-5567-8c27-84ed3781ce21"
    tunnels, found = provider_id("compute1", "rp_tunnelled"), tree(placement, "compute1")
    root = found.pop("compute1")["uuid"]
    assert {name: (p["uuid"], p["parent_provider_uuid"]) for name, p in found.items()} == {
        f"compute1:{AGENT}": (agent_id, root),
        f"compute1:{AGENT}:br-physnet0": (nic, agent_id),
        f"compute1:{AGENT}:rp_tunnelled": (tunnels, agent_id),
    }
    for provider, more in [
        (agent_id, set()),
        (nic, {"CUSTOM_PHYSNET_PHYSNET0"}),
        (tunnels, {"CUSTOM_NETWORK_TUNNEL_PROVIDER"}),
    ]:
        assert set(placement.show(provider, "traits")["traits"]) == VNIC_TRAITS | more
    inventories = placement.show(nic, "inventories")["inventories"]
    assert {name: (i["total"], i["min_unit"]) for name, i in inventories.items()} == {
        EGRESS: (1001, 10),
        INGRESS: (2000, 10),
    }
    assert chassis.agent["resources_synced"] is True
    assert chassis.agent["configurations"]["resource_provider_bandwidths"] == {
        "br-physnet0": {"egress": 1001, "ingress": 2000},
        "rp_tunnelled": {"egress": 50, "ingress": None},
    }

    reconfigure(chassis, "resource_provider_bandwidths=br-physnet0:1:1")
    eventually(lambda: f"compute1:{AGENT}:rp_tunnelled" not in tree(placement, "compute1"))
    reconfigure(chassis, "resource_provider_bandwidths=br-physnet0:1G")
    chassis.wait_until(resources_synced=False)
    reconfigure(chassis, "")
    chassis.wait_until(resources_synced=None)
    assert tree(placement, "compute1") == {}


def test_heartbeats_and_a_restart_leave_placement_alone(ovn):
    chassis = Chassis(ovn, cms_options="resource_provider_bandwidths=br-physnet0:10:10").register()
    before = tree(Placement(ovn.admin), chassis.host)
    assert len(before) == 3
    ovn.server.stop()
    ovn.server.start()
    ovn.settle()
    heard = chassis.agent["heartbeat_timestamp"]
    [private] = ovn.rows("Chassis_Private", f"name={chassis.id}", database="sb")
    answers = itertools.count(Chassis.FAR_AHEAD + 1)

    def is_heard_again():
        ovn.sbctl("set", "Chassis_Private", private["_uuid"], f"nb_cfg={next(answers)}")
        return chassis.agent["heartbeat_timestamp"] != heard

    eventually(is_heard_again)
    assert tree(Placement(ovn.admin), chassis.host) == before


def test_a_ports_rows_follow_its_policy_and_its_networks(ovn, admin):
    policy = Policy.guaranteeing(admin, 4_000_000, 70)
    policy.add("bandwidth_limit", max_kbps=5_000_000, max_burst_kbps=900).ok()
    policy.add("bandwidth_limit", max_kbps=80, direction="ingress").ok()
    policy.add("dscp_marking", dscp_mark=0).ok()
    network = admin.network("10.0.0.0/24", qos_policy_id=policy.id)
    port = admin.port(network)
    leaving, entering = (f'{side} == "{port["id"]}"' for side in ("inport", "outport"))
    assert qos_rows(ovn, "port", port) == {
        "from-lport": (2002, leaving, {"rate": 5_000_000, "burst": 900}, {"dscp": 0}),
        "to-lport": (2002, entering, {"rate": 80}, {}),
    }
    assert min_rate(ovn, port) == "4000000000"
    assert ovn.parse_errors() == []

    policy.edit(min_kbps=5).ok()
    policy.drop(kind="bandwidth_limit").ok()
    policy.edit("ingress", "bandwidth_limit", max_kbps=0).ok()
    assert qos_rows(ovn, "port", port) == {"from-lport": (2002, leaving, {}, {"dscp": 0})}
    assert min_rate(ovn, port) == "5000"

    admin.update("port", port, qos_policy_id=limiting(admin, 7).id)
    assert qos_rows(ovn, "port", port) == {"from-lport": (2002, leaving, {"rate": 7}, {})}
    assert min_rate(ovn, port) is None
    admin.update("port", port, qos_policy_id=None)
    admin.update("network", network, qos_policy_id=None)
    assert (qos_rows(ovn, "port", port), min_rate(ovn, port)) == ({}, None)


def test_a_guarantee_that_was_not_admitted_is_not_enforced(ovn, admin):
    chassis = Chassis(ovn, cms_options="resource_provider_bandwidths=rp_tunnelled:10:10").register()
    fields = {HOST: chassis.host, "qos_policy_id": Policy.guaranteeing(admin, 6).id}
    admitted, refused = (admin.port(admin.network(), fields) for _ in range(2))
    assert "2 kbit/s (egress) is missing" in failure(refused)
    assert (min_rate(ovn, admitted), min_rate(ovn, refused)) == ("6000", None)


def test_gateways_and_floating_ips_are_limited_where_they_pass(ovn, admin):
    physnet = unique("net")
    Chassis(ovn, mappings=f"{physnet}:br-ex", cms_options="enable-chassis-as-gw").register()
    shared, own = limiting(admin, 100), limiting(admin, 30)
    own.add("bandwidth_limit", max_kbps=40, direction="ingress").ok()
    outside = external(admin, "203.0.113.0/24", physnet=physnet, qos_policy_id=shared.id)
    inside = admin.network("10.0.0.0/24", qos_policy_id=shared.id)
    router = new_router(admin, gateway(outside), inside=[inside])
    [way_out] = admin.list("port", device_id=router["id"], network_id=outside["id"])
    [interface] = admin.list("port", device_id=router["id"], network_id=inside["id"])
    floating = floating_ip(admin, outside, admin.port(inside))
    name, address = way_out["id"], floating["floating_ip_address"]
    resident = f'is_chassis_resident("cr-lrp-{name}")'
    leaving = f'inport == "{name}" && ip4.src == {address} && {resident}'
    entering = f'outport == "{name}" && ip4.dst == {address} && {resident}'

    assert qos_rows(ovn, "port", interface) == {}
    assert qos_rows(ovn, "port", way_out) == {
        "from-lport": (2002, f'inport == "{name}" && {resident}', {"rate": 100}, {})
    }
    assert qos_rows(ovn, "floatingip", floating) == {
        "from-lport": (2003, leaving, {"rate": 100}, {})
    }

    admin.update("floatingip", floating, qos_policy_id=own.id)
    info = {"network_id": outside["id"], "qos_policy_id": own.id}
    admin.update("router", router, external_gateway_info=info)
    own.edit(kind="bandwidth_limit", max_kbps=35).ok()
    assert qos_rows(ovn, "port", way_out)["from-lport"][2] == {"rate": 35}
    assert qos_rows(ovn, "floatingip", floating) == {
        "from-lport": (2003, leaving, {"rate": 35}, {}),
        "to-lport": (2003, entering, {"rate": 40}, {}),
    }
    assert ovn.parse_errors() == []

    admin.update("floatingip", floating, port_id=None)
    assert qos_rows(ovn, "floatingip", floating) == {}
    admin.update("router", router, external_gateway_info=None)
    assert qos_rows(ovn, "port", way_out) == {}
