"""Routers, their ports, the hosts of their gateways, and floating IPs."""

from collections.abc import Mapping
from typing import Annotated

from msgspec import UNSET
from sqlalchemy import Index, UniqueConstraint

from kaon.networking.model.base import Indexed, Maybe, Owned, OwnedDraft, Patch
from kaon.networking.model.networks import NETWORKS
from kaon.networking.model.objects import ObjectTable
from kaon.networking.model.ports import PORTS, PortKey, WantedIp
from kaon.networking.model.qos import QosPolicyId
from kaon.networking.model.subnets import Route
from kaon.store.tables import Column, Record, Table, Value, reference, replace


class HostChoice(Value, omit_defaults=True):
    """What an admin has made of a router's hosts. While it is empty, the scheduler chooses."""

    # By agent. The highest comes first.
    priorities: Mapping[str, int] = {}
    removed: tuple[str, ...] = ()
    # Whether the admin gave a priority. Until then, several gateways keep to different hosts.
    is_ordered: bool = False

    @property
    def is_made(self) -> bool:
        return bool(self.priorities or self.removed)

    @property
    def best_first(self) -> list[str]:
        return sorted(self.priorities, key=lambda host: -self.priorities[host])


class Router(Owned):
    name: Indexed
    admin_state_up: bool
    enable_snat: bool = True
    enable_default_route_ecmp: bool = False
    enable_default_route_bfd: bool = False
    routes: tuple[Route, ...] = ()
    availability_zone_hints: tuple[str, ...] = ()
    host_choice: HostChoice = HostChoice()


ROUTERS = ObjectTable("routers", Router, noun="router", has_tags=True, in_ovn=True)


class WantedGateway(Value):
    network_id: str
    external_fixed_ips: Maybe[tuple[WantedIp, ...]] = UNSET
    # That of the first gateway holds for the whole router.
    enable_snat: Maybe[bool] = UNSET
    qos_policy_id: Maybe[str | None] = UNSET

    @property
    def fixed_ips(self) -> tuple[WantedIp, ...]:
        return self.external_fixed_ips or ()

    @property
    def named_addresses(self) -> set[str]:
        return {ip.ip_address for ip in self.fixed_ips if ip.ip_address}


class RouterDraft(OwnedDraft):
    admin_state_up: bool = True
    ha: bool = True
    availability_zone_hints: tuple[str, ...] = ()
    external_gateway_info: WantedGateway | None = None
    enable_default_route_ecmp: Maybe[bool] = UNSET
    enable_default_route_bfd: Maybe[bool] = UNSET


class RouterPatch(Patch):
    admin_state_up: Maybe[bool] = UNSET
    ha: Maybe[bool] = UNSET
    external_gateway_info: Maybe[WantedGateway | None] = UNSET
    enable_default_route_ecmp: Maybe[bool] = UNSET
    enable_default_route_bfd: Maybe[bool] = UNSET
    routes: Maybe[tuple[Route, ...]] = UNSET


class RouterLink(Record):
    """It makes a port a router's interface or gateway."""

    port_id: PortKey
    router_id: Annotated[str, reference(ROUTERS, index=False)]
    is_gateway: bool
    position: int
    # What the controller last saw of a gateway: each next hop's BFD status, and their sum for IPv4.
    bfd: Mapping[str, str] = {}
    uplink_answers: bool = True
    # False for a moment, to make its host announce the floating IPs anew.
    announces: bool = True


ROUTER_LINKS = Table("router_ports", RouterLink, Index(None, "router_id", "is_gateway", "position"))


class GatewayHost(Record):
    """A host that may carry a gateway port. The first that lives does."""

    port_id: PortKey
    rank: Annotated[int, Column(primary_key=True)]
    agent_id: str


GATEWAY_HOSTS = Table("gateway_hosts", GatewayHost, Index(None, "agent_id", "rank"))


class FloatingIp(Owned):
    floating_network_id: Annotated[str, reference(NETWORKS)]
    floating_port_id: Annotated[str, reference(PORTS)] = ""
    floating_ip_address: Annotated[str, Column(64, index=True)]
    port_id: Annotated[str | None, reference(PORTS, index=False)] = None
    fixed_ip_address: Annotated[str | None, Column(64)] = None
    router_id: Annotated[str | None, reference(ROUTERS)] = None
    dns_name: str
    dns_domain: str
    qos_policy_id: QosPolicyId = None
    # What the controller last saw of its rows in OVN.
    distributed: bool = False
    centralized_reason: str | None = None

    @property
    def forwards_ports(self) -> bool:
        """It has a router, but no port, from its first port forwarding to its last."""
        return bool(self.router_id and not self.port_id)

    def disassociated(self) -> "FloatingIp":
        return replace(self, port_id=None, fixed_ip_address=None, router_id=None)


FLOATING_IPS = ObjectTable(
    "floating_ips",
    FloatingIp,
    UniqueConstraint("port_id", "fixed_ip_address", "floating_network_id"),
    noun="floatingip",
    has_tags=True,
    in_ovn=True,
    not_found_kind="FloatingIPNotFound",
)


class FloatingIpDraft(OwnedDraft):
    floating_network_id: str
    floating_ip_address: str | None = None
    subnet_id: str | None = None
    port_id: str | None = None
    fixed_ip_address: str | None = None
    router_id: str | None = None
    dns_name: str = ""
    dns_domain: str = ""
    qos_policy_id: str | None = None


class FloatingIpPatch(Patch):
    port_id: Maybe[str | None] = UNSET
    fixed_ip_address: Maybe[str | None] = UNSET
    router_id: Maybe[str | None] = UNSET
    qos_policy_id: Maybe[str | None] = UNSET
