"""What Nova reads from a port to choose its NIC."""

import pytest

from tests.agents.helpers import on_vlan

PROFILE, HOST, VNIC = "binding:profile", "binding:host_id", "binding:vnic_type"
USUAL = {
    **dict.fromkeys(("numa_affinity_policy", "device_profile", "trusted", "hardware_offload_type")),
    "propagate_uplink_status": True,
}


def test_a_member_chooses_all_but_trust(admin, member):
    network = member.network()
    assert USUAL.items() <= admin.show("port", member.port(network)).items()
    assert USUAL.items() <= admin.show("port", member.port(network, dict.fromkeys(USUAL))).items()
    asked = {
        **{"numa_affinity_policy": "socket", "device_profile": "fpga"},
        **{"hardware_offload_type": "switchdev", "propagate_uplink_status": False},
    }
    port = member.port(network, asked)
    assert asked.items() <= port.items()
    assert "trusted" not in port
    assert admin.show("port", port)[PROFILE] == {"capabilities": ["switchdev"]}
    changes = {"numa_affinity_policy": None, "propagate_uplink_status": True}
    assert changes.items() <= member.update("port", port, changes).items()

    assert member.post("port", network_id=network["id"], trusted=True).status == 403
    assert member.put("port", port, trusted=True).status == 403
    for fixed in "device_profile", "hardware_offload_type":
        assert "read-only" in member.put("port", port, {fixed: asked[fixed]}).message


@pytest.mark.parametrize("name", USUAL)
def test_a_bad_value_is_refused(admin, name):
    reply = admin.post("port", {"network_id": admin.network()["id"], name: "x" * 256})
    assert (reply.status, name in reply.message) == (400, True)


def test_trust_shows_in_every_profile_that_nova_writes(admin):
    whole_nic = {VNIC: "direct-physical", "device_owner": "compute:nova"}
    network = admin.create("network", on_vlan("trusting"))
    port = admin.port(network, whole_nic, trusted=True, numa_affinity_policy="required")
    assert port[PROFILE] == {"trusted": True}
    port = admin.update("port", port, {HOST: "one", PROFILE: {"pci_slot": "a", "trusted": "no"}})
    assert port[PROFILE] == {"pci_slot": "a", "trusted": True}
    refusal = admin.put("port", port, numa_affinity_policy="legacy").refusal
    assert refusal == (409, "PortBoundNUMAAffinityPolicy")

    path = f"/v2.0/ports/{port['id']}/bindings"
    there = {"host": "two", "vnic_type": "direct-physical", "profile": {"pci_slot": "b"}}
    admin.request("POST", path, {"binding": there}).ok()
    assert admin.update("port", port, trusted=False)[PROFILE] == {"pci_slot": "a", "trusted": False}
    profiles = [each["profile"] for each in admin.request("GET", path).ok()["bindings"]]
    assert profiles == [{"pci_slot": slot, "trusted": False} for slot in "ab"]
