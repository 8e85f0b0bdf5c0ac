"""Routers with their ports, floating IPs, and networks made on demand."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec

from kaon.adoption import kinds
from kaon.adoption.importing import forwardings, gateway_hosts
from kaon.adoption.importing.intake import Intake
from kaon.adoption.importing.networks import in_default_zones, spelt_routes
from kaon.networking.model.auto_topologies import AUTO_TOPOLOGIES, AutoTopology
from kaon.networking.model.networks import NETWORKS
from kaon.networking.model.port_addresses import FixedIp
from kaon.networking.model.ports import GATEWAY, Port
from kaon.networking.model.routers import (
    FLOATING_IPS,
    ROUTER_LINKS,
    ROUTERS,
    FloatingIp,
    Router,
    RouterLink,
)
from kaon.networking.operations.auto_topologies import NETWORK_NAME, ROUTER_NAME
from kaon.rest import values
from kaon.store.tables import replace


class _Gateway(msgspec.Struct):
    network_id: str
    external_fixed_ips: Sequence[FixedIp] = ()
    enable_snat: bool | None = None
    qos_policy_id: str | None = None

    @property
    def place(self) -> tuple[str, frozenset[FixedIp]]:
        return self.network_id, frozenset(self.external_fixed_ips)


class _Gateways(msgspec.Struct):
    external_gateway_info: _Gateway | None = None
    external_gateways: Sequence[_Gateway] = ()


class _Port(msgspec.Struct):
    id: str
    network_id: str
    device_id: str
    device_owner: str
    fixed_ips: Sequence[FixedIp] = ()


class GatewayPort(NamedTuple):
    link: RouterLink
    qos_policy_id: str | None


def gateway_ports(intake: Intake) -> list[GatewayPort]:
    """A router shows its gateways by their addresses, and the first one twice."""
    owned = defaultdict(list)
    for port in intake.snapshot.each(kinds.PORT.words, _Port):
        if port.device_owner == GATEWAY:
            owned[port.device_id, port.network_id, frozenset(port.fixed_ips)].append(port.id)
    found = []
    for router_id, shown in intake.extras(kinds.ROUTER, _Gateways).items():
        listed = list(shown.external_gateways)
        if first := shown.external_gateway_info:
            twin = next((each for each in listed if each.place == first.place), None)
            listed = [first, *(each for each in listed if each is not twin)]
        for position, gateway in enumerate(listed):
            if port_ids := owned[router_id, *gateway.place]:
                link = RouterLink(
                    port_id=port_ids.pop(), router_id=router_id, is_gateway=True, position=position
                )
                found.append(GatewayPort(link, gateway.qos_policy_id))
    return found


def add(intake: Intake, ports: Mapping[str, Port], gateways: list[GatewayPort]) -> None:
    routers = intake.add(ROUTERS, _routers(intake))
    links = intake.add(
        ROUTER_LINKS, [*(each.link for each in gateways), *_interfaces(intake, ports)]
    )
    floating_ips = intake.add(FLOATING_IPS, _floating_ips(intake, ports))
    forwardings.add(intake, {each.id: each for each in floating_ips})
    intake.add(AUTO_TOPOLOGIES, _topologies(intake, routers))
    gateway_hosts.add(intake, [link for link in links if link.is_gateway])


def _routers(intake: Intake) -> list[Router]:
    shown = intake.extras(kinds.ROUTER, _Gateways)

    def spelt(router: Router) -> Router:
        first = shown[router.id].external_gateway_info
        if first and first.qos_policy_id:  # Neutron shows it on the router too
            intake.findings.explain(kinds.ROUTER.words, router.id, "qos_policy_id")
        if first and first.enable_snat is not None:
            router = replace(router, enable_snat=first.enable_snat)
        router = in_default_zones(intake, kinds.ROUTER, router)
        return replace(router, routes=spelt_routes(router.routes))

    return intake.checked(kinds.ROUTER, intake.records(kinds.ROUTER, Router), spelt)


def _interfaces(intake: Intake, ports: Mapping[str, Port]) -> Iterator[RouterLink]:
    """Anyone can give a port that owner and device. OVN tells whether the router has it."""
    counts: dict[str, int] = defaultdict(int)
    for port in sorted(ports.values(), key=lambda port: (port.created_at, port.id)):
        if not (port.is_router_interface and intake.has(ROUTERS, port.device_id)):
            continue
        if not (port.id in intake.hosts.router_ports or port.id in intake.snapshot.changed):
            intake.findings.loss(
                kinds.PORT.words,
                f"{port.id} of router {port.device_id}",
                "It names a router that does not have it in OVN, so it comes over unattached.",
                "If it should be an interface, repair OVN with neutron-ovn-db-sync-util.",
            )
            continue
        counts[port.device_id] += 1
        position = counts[port.device_id]
        yield RouterLink(
            port_id=port.id, router_id=port.device_id, is_gateway=False, position=position
        )


def _floating_ips(intake: Intake, ports: Mapping[str, Port]) -> list[FloatingIp]:
    own = {port.device_id: port.id for port in ports.values() if port.is_floating_ip}

    def spelt(floating: FloatingIp) -> FloatingIp:
        fixed = floating.fixed_ip_address
        return replace(
            floating,
            floating_port_id=own.get(floating.id, ""),
            floating_ip_address=values.address(floating.floating_ip_address),
            fixed_ip_address=fixed and values.address(fixed),
        )

    return intake.checked(kinds.FLOATING_IP, intake.records(kinds.FLOATING_IP, FloatingIp), spelt)


def _topologies(intake: Intake, routers: list[Router]) -> Iterator[AutoTopology]:
    """They are known by their names, since to ask Neutron for a project's would make one."""
    made = {router.project_id: router.id for router in routers if router.name == ROUTER_NAME}
    for network in NETWORKS.find(intake.tx, name=NETWORK_NAME):
        if router_id := made.get(owner := network.project_id):
            yield AutoTopology(project_id=owner, network_id=network.id, router_id=router_id)
