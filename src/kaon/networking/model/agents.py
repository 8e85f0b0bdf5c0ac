"""Agents: OVN's chassis, and Kaon's own three, which go by the names of Neutron's."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated
from uuid import UUID

from msgspec import UNSET, field

from kaon.networking.model.base import (
    FreeForm,
    Identified,
    Indexed,
    Maybe,
    Patch,
    Timestamp,
    drafted,
    patched,
)
from kaon.networking.model.context import timestamp
from kaon.networking.model.enforcement import Lapse
from kaon.networking.model.objects import ObjectTable
from kaon.networking.model.ports import Port
from kaon.settings import Settings
from kaon.store.tables import Column, Value

# The `agent_type` of a chassis that may carry gateways.
GATEWAY_AGENT = "OVN Controller Gateway agent"
# A key of `configurations`.
STOCK_PROGRAM = "stock_program"
# A gateway host's standing: OVN is told of it; it was left out as dead, and has yet to get its
# tunnels back; it was left out because it lives and has none; it runs on and hears nothing.
LISTED, ABSENT, CUT_OFF, STRANDED = "listed", "absent", "cut off", "stranded"
# Stranded, and its tunnels have gone too. It keeps its gateways, but no route leads to them.
UNREACHABLE = "unreachable"


@dataclass(frozen=True, eq=False)
class AgentKind:
    agent_type: str
    binary: str
    driver: str
    # For the UUIDs of its resource providers.
    namespace: UUID
    # What its providers have traits for.
    vnic_types: tuple[str, ...]
    # Where a host says which physnets it reaches.
    mapping_option: str

    def prohibited(self, settings: Settings) -> tuple[str, ...]:
        return settings.sriov_prohibited if self is SRIOV else settings.ovs_prohibited

    @property
    def section(self) -> str:
        return "sriov_driver" if self is SRIOV else "ovs_driver"


CHASSIS = AgentKind(
    "OVN Controller agent",
    "ovn-controller",
    "ovn",
    UUID("5533233b-800c-11eb-b1f4-000056b2f5b8"),
    # Neutron's list, so that a Nova that is moved over finds the providers unchanged.
    (
        *("normal", "direct", "direct-physical", "macvtap", "vdpa", "remote-managed"),
        *("baremetal", "virtio-forwarder"),
    ),
    "ovn-bridge-mappings",
)
OVS = AgentKind(
    "Open vSwitch agent",
    "neutron-openvswitch-agent",
    "openvswitch",
    UUID("87ee7d5c-73bb-11e8-9008-c4d987b2a692"),
    ("normal", "direct"),
    "bridge_mappings",
)
SRIOV = AgentKind(
    "NIC Switch agent",
    "neutron-sriov-nic-agent",
    "sriovnicswitch",
    UUID("87f1895c-73bb-11e8-9008-c4d987b2a692"),
    ("direct", "direct-physical", "macvtap"),
    "physical_device_mappings",
)
# It binds nothing and offers nothing.
METADATA = AgentKind(
    "OVN Metadata agent",
    "neutron-ovn-metadata-agent",
    "ovn",
    UUID("d34bf9f6-da32-4871-9af8-15a4626b41ab"),
    (),
    "",
)
KINDS = {kind.binary: kind for kind in (CHASSIS, OVS, SRIOV, METADATA)}


def kind_for(port: Port) -> AgentKind | None:
    """`OVS` stands for all that is plugged into the host's switch, with or without that agent."""
    vnic_type, capabilities = port.binding_vnic_type, port.binding_profile.get("capabilities")
    # Such a virtual function has a representor, which goes on the integration bridge.
    is_offloaded = isinstance(capabilities, list) and "switchdev" in capabilities
    if vnic_type == "normal" or (vnic_type == "direct" and is_offloaded):
        return OVS
    # Nova gets the function of the last from Cyborg, by the port's `device_profile`.
    return SRIOV if vnic_type in (*SRIOV.vnic_types, "accelerator-direct") else None


def heartbeat_time(seconds: float | None = None) -> str:
    """Neutron writes this one with a space and no zone."""
    return timestamp(seconds).replace("T", " ").removesuffix("Z")


class Providers(Value, omit_defaults=True):
    """The IDs of an agent's resource providers."""

    # Those of bandwidth, twice.
    by_physnet: Mapping[str, str] = field(default={}, name="minimum_bandwidth")
    by_device: Mapping[str, str] = field(default={}, name="devices")
    # Those of packet rate.
    by_hypervisor: Mapping[str, str] = field(default={}, name="minimum_packet_rate")
    # Parents first, and with those that are no longer offered but could not be deleted.
    all: tuple[str, ...] = ()


class Enforced(Value, omit_defaults=True):
    """The last `Enforcement` from a chassis's shaper or an SR-IOV agent."""

    # None if there has been none.
    rates: Mapping[str, int] | None = None
    lapses: tuple[Lapse, ...] = ()
    by_agent: bool = False


class Agent(Identified):
    # The name of a chassis, or a UUID.
    id: Annotated[str, Column(primary_key=True)]
    agent_type: Annotated[str, Column(64)]
    binary: Annotated[str, Column(64)]
    host: Indexed
    availability_zone: str
    description: str = ""
    admin_state_up: bool = True
    alive: bool = True
    heartbeat_timestamp: Timestamp = field(default_factory=heartbeat_time)
    configurations: FreeForm
    physnets: tuple[str, ...]
    # For each physnet its bridge or, with commas, its NICs.
    bridges: Mapping[str, str]
    datapath_type: Annotated[str, Column(64)]
    # Its `resource_provider_*` options as text, and what became of them.
    resource_options: Mapping[str, str]
    providers: Providers = Providers()
    resources_synced: bool | None = None
    resources_problems: tuple[str, ...] = ()
    sync_due: Annotated[bool, Column(index=True)] = False
    standing: Annotated[str, Column(16)] = LISTED
    watched_peers: tuple[str, ...] = ()
    # These three are empty for a chassis. `devices` lists the ports that are up on the host, and
    # `slots` gives the NIC of each virtual function's PCI address.
    started_at: Annotated[str | None, Column(32)] = None
    devices: tuple[str, ...] = ()
    slots: Mapping[str, str] = {}
    enforcement: Enforced
    # The functions that an SR-IOV agent has given a port's settings, kept for its next run.
    held_slots: tuple[str, ...] = ()

    @property
    def kind(self) -> AgentKind:
        return KINDS[self.binary]

    @property
    def stock_program(self) -> str | None:
        """Which of Neutron's programs a metadata agent is, unless it is Kaon's."""
        program = self.configurations.get(STOCK_PROGRAM) if self.kind is METADATA else None
        return str(program) if program else None

    @property
    def zones(self) -> frozenset[str]:
        return frozenset(filter(None, self.availability_zone.split(", ")))

    def devices_on(self, physnet: str) -> list[str]:
        """The bridge or the NICs that carry it."""
        return self.bridges.get(physnet, "").split(",")


AGENTS = ObjectTable("agents", Agent, noun="agent", in_ovn=True)


class Report(Value):
    """The fields of an `Agent` that its host decides. What an admin set is not among them."""

    id: str
    agent_type: str
    binary: str
    host: str
    availability_zone: str = ""
    alive: bool = True
    configurations: FreeForm = field(default_factory=dict)
    physnets: tuple[str, ...] = ()
    bridges: Mapping[str, str] = {}
    datapath_type: str = "system"
    resource_options: Mapping[str, str] = {}
    enforcement: Enforced = Enforced()


class ChassisReport(Report):
    """What the controller has seen of a chassis."""

    heartbeat_timestamp: str


class AgentReport(Report):
    """What one of Kaon's agents says of itself."""

    started_at: str | None
    devices: tuple[str, ...]
    slots: Mapping[str, str]
    # An agent leaves them out until it has read back those of its last run.
    held_slots: Maybe[tuple[str, ...]] = UNSET


def as_reported(before: Agent | None, report: Report) -> Agent:
    return patched(before, report) if before else drafted(Agent, report)


class AgentPatch(Patch):
    admin_state_up: Maybe[bool] = UNSET
