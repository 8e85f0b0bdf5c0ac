"""`kaon agent sriov` on the machine's emulated igb card, which has no least rate or link state."""

import fcntl
import json
import os
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from kaon.host import programs
from tests.agents.helpers import agent_of, issue, on_vlan, running, token_file
from tests.bandwidth.helpers import HOST, Policy
from tests.doctor.helpers import Doctor
from tests.support.ovn import wait_for_status
from tests.support.server import Server
from tests.support.waiting import eventually

CARD = Path("/sys/class/net/eth0/device")
FILE = """
[sriov_nic]
physical_device_mappings = physnet0:eth0
resource_provider_bandwidths = eth0:1000000:1000000
"""
# From the kernel's vfio.h.
SET_IOMMU, SET_CONTAINER, GET_DEVICE, TYPE1_IOMMU = 0x3B66, 0x3B68, 0x3B6A, 1


@pytest.fixture
def function():
    """The first, as it waits for a guest under vfio-pci."""
    programs.run("modprobe", "-a", "igb", "vfio-pci", "vfio_iommu_type1")
    programs.run("ip", "link", "set", "eth0", "up")
    (CARD / "sriov_drivers_autoprobe").write_text("0")
    (CARD / "sriov_numvfs").write_text("2")
    function = (CARD / "virtfn0").resolve()
    (function / "driver_override").write_text("vfio-pci")
    Path("/sys/bus/pci/drivers_probe").write_text(function.name)
    yield function
    (CARD / "sriov_numvfs").write_text("0")
    (CARD / "sriov_drivers_autoprobe").write_text("1")


@contextmanager
def passed_through(function):
    """Opens it as qemu does."""
    with ExitStack() as stack:
        container, group = (
            stack.enter_context(Path("/dev/vfio", name).open("r+b", buffering=0))
            for name in ("vfio", (function / "iommu_group").resolve().name)
        )
        fcntl.ioctl(group, SET_CONTAINER, container.fileno().to_bytes(4, "little"))
        fcntl.ioctl(container, SET_IOMMU, TYPE1_IOMMU)
        stack.callback(os.close, fcntl.ioctl(group, GET_DEVICE, bytearray(function.name, "ascii")))
        yield


def settings(number):
    [card] = json.loads(programs.run("ip", "-json", "link", "show", "eth0"))
    own = card["vfinfo_list"][number]
    return own["address"], own["vlan_list"][0].get("vlan"), own["rate"]["max_tx"]


def test_a_function_from_its_binding_to_its_reset(function, tmp_path):
    with Server() as server:
        admin, doctor = server.admin, Doctor(server.admin)
        (file := tmp_path / "sriov_agent.ini").write_text(FILE)
        own = token_file(tmp_path, server.origin, issue(admin, "compute1"))
        policy = Policy.guaranteeing(admin, 5000)
        policy.add("bandwidth_limit", max_kbps=20_000).ok()
        binding = {
            HOST: "compute1",
            "binding:vnic_type": "direct",
            "binding:profile": {"pci_slot": function.name},
        }
        programs.run("ip", "link", "set", "eth0", "vf", "1", "mac", "02:00:00:00:00:01")
        hosts_own = settings(1)

        with running("sriov", file, own):
            eventually(lambda: (agent_of(admin, "compute1", "sriov") or {}).get("resources_synced"))
            network = admin.create("network", on_vlan("physnet0", 100))
            port = admin.port(network, binding, name="fast", qos_policy_id=policy.id)
            [finding] = eventually(doctor.findings)
            assert finding["cause"].startswith(
                "On compute1, the egress guarantee of port fast is not enforced on eth0: the card"
                " refuses rate (at least 5 Mbit/s"
            )
            assert settings(0) == (port["mac_address"], 100, 20)
            # The report that brought the finding would have made it ACTIVE.
            assert admin.show("port", port)["status"] == "DOWN"
            with passed_through(function):
                wait_for_status(admin, port, "ACTIVE")
            wait_for_status(admin, port, "DOWN")

        admin.delete("port", port)
        with running("sriov", file, own):
            eventually(lambda: settings(0) == ("00:00:00:00:00:00", 100, 0))
            eventually(lambda: not doctor.findings())
        assert settings(1) == hosts_own
