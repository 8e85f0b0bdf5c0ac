"""What agents offer becomes the providers that Neutron would make."""

import pytest

from tests.agents.helpers import on_vlan
from tests.bandwidth.helpers import EGRESS, Policy, failure
from tests.support.waiting import eventually

OVS, SRIOV = "devstack0:Open vSwitch agent", "devstack0:NIC Switch agent"
# From the Networking Guide's chapter on guaranteed bandwidth. Its last two UUIDs belong to other
# names than it prints (the first to br-test), so those here are what neutron-lib computes.
PUBLISHED = {
    SRIOV: "4a8a819d-61f9-5822-8c5c-3e9c7cb942d6",
    f"{SRIOV}:ens5": "1c7e83f0-108d-5c35-ada7-7ebebbe43aad",
    OVS: "89ca1421-5117-5348-acab-6d0e2054239c",
    f"{OVS}:br-physnet0": "4a6f5f40-b7a1-5df4-9938-63983543f365",
    f"{OVS}:rp_tunnelled": "cab576e3-2a9a-5601-b007-aed73ba1e4b1",
}


def egress_of(placement, provider):
    return placement.show(provider, "inventories")["inventories"][EGRESS]["total"]


def test_the_guides_host_gets_the_guides_tree(reporter, placement):
    ovs = reporter(
        "ovs",
        {"physnet0": ["br-physnet0"]},
        "devstack0",
        bandwidths="br-physnet0:10000000:10000000,rp_tunnelled:20000000:20000000",
    ).synced()
    offer = {"bandwidths": "ens5:40000000:", "inventory_defaults": "step_size:1000,reserved:5"}
    reporter("sriov", {"physnet0": ["ens5"]}, "devstack0", **offer).synced()

    tree = ovs.providers
    root = tree.pop("devstack0")["uuid"]
    assert {name: provider["uuid"] for name, provider in tree.items()} == PUBLISHED
    for name, provider in tree.items():
        assert provider["parent_provider_uuid"] == PUBLISHED.get(name.rpartition(":")[0], root)

    def traits(name):
        listed = placement.show(PUBLISHED[name], "traits")["traits"]
        return {trait.removeprefix("CUSTOM_").removeprefix("VNIC_TYPE_") for trait in listed}

    assert traits(f"{OVS}:br-physnet0") == {"PHYSNET_PHYSNET0", "NORMAL", "DIRECT"}
    assert traits(f"{OVS}:rp_tunnelled") == {"NETWORK_TUNNEL_PROVIDER", "NORMAL", "DIRECT"}
    assert traits(f"{SRIOV}:ens5") == {"PHYSNET_PHYSNET0", "DIRECT", "DIRECT_PHYSICAL", "MACVTAP"}
    [(name, card)] = placement.show(PUBLISHED[f"{SRIOV}:ens5"], "inventories")[
        "inventories"
    ].items()
    assert (name, card["total"], card["step_size"], card["reserved"]) == (EGRESS, 40000000, 1000, 5)


def test_an_agent_shows_what_neutrons_would(reporter, physnet):
    agent = reporter("ovs", {physnet: ["br0"]}, bandwidths="br0:10:20").synced().agent
    assert agent["binary"] == "neutron-openvswitch-agent"
    assert agent["configurations"].items() >= {
        ("ovs_hybrid_plug", False),
        ("datapath_type", "system"),
    }
    assert agent["configurations"]["bridge_mappings"] == {physnet: "br0"}
    offered = agent["configurations"]["resource_provider_bandwidths"]
    assert offered == {"br0": {"egress": 10, "ingress": 20}}
    assert agent["configurations"]["resource_provider_inventory_defaults"] == {
        "allocation_ratio": 1.0,
        "min_unit": 1,
        "reserved": 0,
        "step_size": 1,
    }


def test_an_agent_that_offers_nothing_is_never_synced(reporter, physnet):
    host = reporter("ovs", {physnet: ["br0"]}).beat()
    assert (host.agent["resources_synced"], host.providers) == (None, {})


@pytest.mark.parametrize("cause", ["restart", "deletion"])
def test_a_sync_is_forced_by_a_restart_or_a_deletion_and_by_no_beat(
    admin, reporter, placement, physnet, cause
):
    host = reporter("ovs", {physnet: ["br0"]}, bandwidths="br0:1000:1000").synced()
    nic = host.provider("br0")
    placement.replace(nic, "inventories", {EGRESS: {"total": 7}}).ok()
    host.beat().beat()
    reporter("ovs", {physnet: ["br0"]}, bandwidths="br0:1:1").synced()  # all that was due is done
    assert egress_of(placement, nic) == 7

    if cause == "restart":
        host.restart()
    else:
        admin.delete("agent", host.agent)
    host.synced()
    eventually(lambda: egress_of(placement, nic) == 1000)


def test_each_beat_retries_a_sync_that_failed(reporter, placement, physnet):
    host = reporter("ovs", {physnet: ["br0"]}, bandwidths="br0:1000:1000")
    squatter = placement.provider(name=f"{host.host}:Open vSwitch agent:br0")
    host.beat().wait_until(resources_synced=False)
    assert "br0" in host.agent["resources_problems"][0]

    placement.call("DELETE", f"/resource_providers/{squatter}").ok()
    assert host.synced().agent["resources_problems"] == []
    assert egress_of(placement, host.provider("br0")) == 1000


def test_a_new_offer_replaces_the_old_and_deletion_withdraws_it(
    admin, reporter, placement, physnet
):
    host = reporter("sriov", {physnet: ["ens5", "ens6"]}, bandwidths="ens5:1:1,ens6:1:1").synced()
    host.offer["bandwidths"] = "ens6:9:9"
    host.restart().beat()
    eventually(lambda: len(host.providers) == 3)
    assert egress_of(placement, host.provider("ens6")) == 9
    admin.delete("agent", host.agent)
    assert host.providers == {}


def test_guarantees_fill_each_card_of_a_physnet_and_never_the_bridge(
    admin, reporter, placement, physnet
):
    host = reporter("sriov", {physnet: ["ens5", "ens6"]}, bandwidths="ens5:100:,ens6:100:").synced()
    ovs = reporter("ovs", {physnet: ["br0"]}, host.host, bandwidths="br0:1000:").synced()
    network, policy = admin.create("network", on_vlan(physnet)), Policy.guaranteeing(admin, 60)

    ports = [host.bind(network, "direct", qos_policy_id=policy.id) for _ in range(3)]
    assert [port["binding:vif_type"] for port in ports[:2]] == ["hw_veb", "hw_veb"]
    assert "20 kbit/s (egress) is missing" in failure(ports[2])
    assert [placement.usage(host.provider(card))[EGRESS] for card in ("ens5", "ens6")] == [60, 60]
    assert placement.usage(ovs.provider("br0"))[EGRESS] == 0
    for port in ports:
        admin.delete("port", port)


def test_a_guarantee_counts_on_the_card_of_the_ports_function(
    admin, reporter, placement, physnet, network
):
    host = reporter("sriov", {physnet: ["ens5", "ens6"]}, bandwidths="ens5:900:,ens6:100:")
    host.beat(slots={"0000:03:10.0": "ens5", "0000:04:10.0": "ens6"}).synced()
    policy = Policy.guaranteeing(admin, 60)
    port = host.bind(network, "direct", {"pci_slot": "0000:04:10.0"}, qos_policy_id=policy.id)
    assert [placement.usage(host.provider(card))[EGRESS] for card in ("ens5", "ens6")] == [0, 60]
    admin.delete("port", port)
