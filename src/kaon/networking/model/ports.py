"""Ports."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Annotated

from msgspec import UNSET, field
from sqlalchemy import Index, UniqueConstraint, literal_column, or_

from kaon.networking.model.base import FreeForm, Indexed, Maybe, Owned, OwnedDraft, Patch
from kaon.networking.model.metadata import DEVICE_PREFIX
from kaon.networking.model.networks import NETWORKS, Network, is_callers_network
from kaon.networking.model.objects import ObjectTable, is_callers
from kaon.networking.model.qos import QosPolicyId
from kaon.networking.model.segments import SEGMENTS
from kaon.rest import values
from kaon.rest.policy import OPERATOR
from kaon.store.tables import Column, Record, Table, Value, reference
from kaon.store.transaction import Transaction

ACTIVE, DOWN = "ACTIVE", "DOWN"

# Device owners.
DISTRIBUTED = "network:distributed"
FLOATING_IP = "network:floatingip"
GATEWAY = "network:router_gateway"
ROUTER_INTERFACE = "network:router_interface"
SUBPORT = "trunk:subport"

# VIF types. The last three bypass the host's switch.
UNBOUND, FAILED = "unbound", "binding_failed"
OVS_PORT, VHOST_USER = "ovs", "vhostuser"
VIRTUAL_FUNCTION, WHOLE_NIC, BARE_METAL = "hw_veb", "hostdev_physical", "other"
ON_THE_SWITCH = (OVS_PORT, VHOST_USER)
OUTSIDE_THE_SWITCH = (VIRTUAL_FUNCTION, WHOLE_NIC, BARE_METAL)


class AddressPair(Value):
    # Empty in a request that means the port's own.
    mac_address: str = ""
    ip_address: str


class DhcpOption(Value):
    opt_name: str
    # None in a request that removes the option.
    opt_value: str | None
    ip_version: int = 4


class Claim(Value):
    """What a port holds in Placement for one kind of guarantee."""

    consumer: str
    provider: str
    resources: Mapping[str, int]


class Port(Owned):
    name: Indexed
    network_id: Annotated[str, reference(NETWORKS)]
    # The segment that the port is bound to or addressed on, once that is known.
    segment_id: Annotated[str | None, reference(SEGMENTS)] = None
    mac_address: Annotated[str, Column(17)]
    admin_state_up: bool
    status: Annotated[str, Column(16)] = DOWN
    device_id: Indexed
    device_owner: str
    ip_allocation: Annotated[str, Column(16)] = "immediate"
    port_security_enabled: bool = True
    allowed_address_pairs: tuple[AddressPair, ...]
    extra_dhcp_opts: tuple[DhcpOption, ...]
    dns_name: str
    dns_domain: str
    qos_policy_id: QosPolicyId = None
    binding_host_id: Indexed
    binding_vnic_type: Annotated[str, Column(64)]
    binding_profile: FreeForm
    binding_vif_type: Annotated[str, Column(64)] = UNBOUND
    binding_vif_details: FreeForm = field(default_factory=dict)
    binding_failure_reason: Annotated[str, Column(1024)] = ""
    # By the type of the QoS rule.
    claims: Mapping[str, Claim] = {}
    # In seconds since the epoch.
    bound_at: float | None = None
    # Set on a trunk's parent and on its subports, which also have a tag.
    trunk_id: Annotated[str | None, Column(36)] = None
    vlan_tag: int | None = None
    # What it asks of its NIC.
    numa_affinity_policy: Annotated[str | None, Column(16)] = None
    device_profile: str | None = None
    hardware_offload_type: Annotated[str | None, Column(16)] = None
    trusted: bool | None = None
    propagate_uplink_status: bool = True

    @property
    def server_id(self) -> str | None:
        if self.device_owner.startswith("compute:"):
            with suppress(ValueError):
                return values.uuid(self.device_id)
        return None

    @property
    def is_network_device(self) -> bool:
        """A router's or another service's port, which forwards for others and is not filtered."""
        return self.device_owner.startswith("network:")

    @property
    def is_router_interface(self) -> bool:
        return self.device_owner.startswith(ROUTER_INTERFACE)

    @property
    def is_floating_ip(self) -> bool:
        """It only keeps an address from being given out."""
        return self.device_owner == FLOATING_IP

    @property
    def is_for_metadata(self) -> bool:
        """Neutron makes one on each network."""
        return self.device_owner == DISTRIBUTED and self.device_id.startswith(DEVICE_PREFIX)

    @property
    def is_balancers(self) -> bool:
        """It holds the address of a load balancer of Octavia's OVN provider."""
        return self.name.startswith("ovn-lb-vip-")

    @property
    def is_trunk_parent(self) -> bool:
        return self.trunk_id is not None and self.vlan_tag is None

    @property
    def is_bound(self) -> bool:
        return self.binding_vif_type not in (UNBOUND, FAILED)

    @property
    def is_on_switch(self) -> bool:
        return self.binding_vif_type in ON_THE_SWITCH

    @property
    def is_external(self) -> bool:
        """In OVN's sense: it bypasses the host's switch."""
        return self.binding_vif_type in OUTSIDE_THE_SWITCH

    @property
    def migrating_to(self) -> str | None:
        """The host that Nova is moving the port's server to, while the server runs."""
        named = self.binding_profile.get("migrating_to")
        is_host = isinstance(named, str) and "," not in named and named != self.binding_host_id
        return str(named) if named and is_host and self.is_bound else None

    def effective_policy_id(self, network: Network) -> str | None:
        """A network's QoS policy is for its guests and gateways, not for a router's inside."""
        return self.qos_policy_id or (None if self.is_router_interface else network.qos_policy_id)


def _in_their_trunks(tx: Transaction, ports: Collection[Port]) -> list[str]:
    """Subports follow their parent's binding."""
    trunk_ids = {port.trunk_id for port in ports if port.is_trunk_parent}
    return [port.id for port in PORTS.find_among(tx, "trunk_id", trunk_ids)]


PORTS: ObjectTable[Port] = ObjectTable(
    "ports",
    Port,
    UniqueConstraint("mac_address", "network_id"),
    noun="port",
    parent=NETWORKS,
    company=_in_their_trunks,
    sees_all=OPERATOR,
    visible=lambda ports: or_(is_callers(ports), is_callers_network(ports.c.network_id)),
    has_tags=True,
    in_ovn=True,
)
Index(
    None, *PORTS.c["trunk_id", "vlan_tag"], unique=True, sqlite_where=PORTS.c.trunk_id.is_not(None)
)
# With no parameter in it, so that the databases see that it is the condition of this small index.
HAS_FAILED = PORTS.c.binding_vif_type == literal_column(f"'{FAILED}'")
Index(
    "ix_ports_failed", PORTS.c.binding_host_id, sqlite_where=HAS_FAILED, postgresql_where=HAS_FAILED
)
# For the tables of a port's parts, whose primary key it starts.
PortKey = Annotated[str, reference(PORTS, cascades=True, primary_key=True)]


class WantedIp(Value):
    """One of the fixed IPs in a request. Kaon chooses what it leaves out."""

    subnet_id: str | None = None
    ip_address: str | None = None


class PortDraft(OwnedDraft):
    network_id: str
    admin_state_up: bool = True
    # If empty, Kaon draws one.
    mac_address: str = ""
    fixed_ips: Maybe[tuple[WantedIp, ...]] = UNSET
    device_id: str = ""
    device_owner: str = ""
    port_security_enabled: Maybe[bool] = UNSET
    security_groups: Maybe[tuple[str, ...]] = UNSET
    allowed_address_pairs: tuple[AddressPair, ...] = ()
    extra_dhcp_opts: tuple[DhcpOption, ...] = ()
    dns_name: str = ""
    dns_domain: str = ""
    qos_policy_id: str | None = None
    binding_host_id: str = ""
    binding_vnic_type: str = "normal"
    binding_profile: FreeForm = field(default_factory=dict)
    numa_affinity_policy: str | None = None
    device_profile: str | None = None
    hardware_offload_type: str | None = None
    trusted: bool | None = None
    propagate_uplink_status: bool = True


class PortPatch(Patch):
    admin_state_up: Maybe[bool] = UNSET
    mac_address: Maybe[str] = UNSET
    fixed_ips: Maybe[tuple[WantedIp, ...]] = UNSET
    device_id: Maybe[str] = UNSET
    device_owner: Maybe[str] = UNSET
    port_security_enabled: Maybe[bool] = UNSET
    security_groups: Maybe[tuple[str, ...]] = UNSET
    allowed_address_pairs: Maybe[tuple[AddressPair, ...]] = UNSET
    extra_dhcp_opts: Maybe[tuple[DhcpOption, ...]] = UNSET
    dns_name: Maybe[str] = UNSET
    dns_domain: Maybe[str] = UNSET
    qos_policy_id: Maybe[str | None] = UNSET
    binding_host_id: Maybe[str] = UNSET
    binding_vnic_type: Maybe[str] = UNSET
    binding_profile: Maybe[FreeForm] = UNSET
    numa_affinity_policy: Maybe[str | None] = UNSET
    trusted: Maybe[bool] = UNSET
    propagate_uplink_status: Maybe[bool] = UNSET


class InactiveBinding(Record):
    """A binding to another host than the port's own, by which Nova prepares a migration."""

    port_id: PortKey
    binding_host_id: Annotated[str, Column(primary_key=True, index=True)]
    binding_vnic_type: Annotated[str, Column(64)]
    binding_profile: FreeForm
    binding_vif_type: Annotated[str, Column(64)] = UNBOUND
    binding_vif_details: FreeForm = field(default_factory=dict)
    segment_id: Annotated[str | None, reference(SEGMENTS, cascades=True)] = None


INACTIVE_BINDINGS = Table("inactive_bindings", InactiveBinding)
