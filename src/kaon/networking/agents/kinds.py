"""The three kinds of agent, with Neutron's names for them, and which ports each one plugs."""

from dataclasses import dataclass
from uuid import UUID

from kaon.settings import Settings
from kaon.store.transaction import Row


@dataclass(frozen=True)
class Kind:
    agent_type: str
    binary: str
    driver: str
    # For the UUIDs of its resource providers.
    namespace: UUID
    # What its providers have traits for.
    vnic_types: tuple[str, ...]

    def prohibited(self, settings: Settings) -> tuple[str, ...]:
        return settings.sriov_prohibited if self is SRIOV else settings.ovs_prohibited

    @property
    def section(self) -> str:
        return "sriov_driver" if self is SRIOV else "ovs_driver"


CHASSIS = Kind(
    "OVN Controller agent",
    "ovn-controller",
    "ovn",
    UUID("5533233b-800c-11eb-b1f4-000056b2f5b8"),
    # Neutron's list, so that a Nova that is moved over finds the providers unchanged.
    (
        *("normal", "direct", "direct-physical", "macvtap", "vdpa", "remote-managed"),
        *("baremetal", "virtio-forwarder"),
    ),
)
OVS = Kind(
    "Open vSwitch agent",
    "neutron-openvswitch-agent",
    "openvswitch",
    UUID("87ee7d5c-73bb-11e8-9008-c4d987b2a692"),
    ("normal", "direct"),
)
SRIOV = Kind(
    "NIC Switch agent",
    "neutron-sriov-nic-agent",
    "sriovnicswitch",
    UUID("87f1895c-73bb-11e8-9008-c4d987b2a692"),
    ("direct", "direct-physical", "macvtap"),
)
_BY_BINARY = {kind.binary: kind for kind in (CHASSIS, OVS, SRIOV)}


def of(agent: Row) -> Kind:
    return _BY_BINARY[agent["binary"]]


def for_port(port: Row) -> Kind | None:
    """`OVS` stands for all that is plugged into the host's switch, with or without that agent."""
    vnic_type = port["binding:vnic_type"]
    if vnic_type == "normal" or (vnic_type == "direct" and _is_offloaded(port)):
        return OVS
    return SRIOV if vnic_type in SRIOV.vnic_types else None


def _is_offloaded(port: Row) -> bool:
    """A VF whose representor goes on the integration bridge."""
    capabilities = port["binding:profile"].get("capabilities")
    return isinstance(capabilities, list) and "switchdev" in capabilities
