"""What OVN answers to DHCP."""

import json
from collections.abc import Mapping, Sequence

from kaon.networking.model import spans
from kaon.networking.model.networks import Network
from kaon.networking.model.subnets import Route, Subnet
from kaon.networking.subjects.ports import dhcp_routes
from kaon.networking.subjects.ports.dhcp_options import MAX_ROUTES, WITHHELD
from kaon.ovn.rows import NbRow
from kaon.settings import Settings


def is_served(subnet: Subnet) -> bool:
    return subnet.enable_dhcp and (subnet.ipv6_address_mode or subnet.ipv6_ra_mode) != "slaac"


def options_row(key: str, subnet: Subnet, served: Mapping[str, str]) -> NbRow:
    return NbRow("DHCP_Options", key, {"cidr": subnet.cidr, "options": served})


def options(
    subnet: Subnet,
    network: Network,
    host_routes: Sequence[Route],
    settings: Settings,
    extra: Mapping[str, str],
    metadata_hop: str | None,
) -> dict[str, str]:
    """The `extra` ones replace the subnet's, but routes are added to its routes."""
    version = subnet.ip_version
    served = _ipv4(subnet, network, settings, metadata_hop) if version == 4 else _ipv6(subnet)
    resolvers = subnet.dns_nameservers or [
        address for address in settings.dns_servers if spans.version(address) == version
    ]
    if any(map(spans.number, resolvers)):  # 0.0.0.0 or :: asks for none at all
        served["dns_server"] = "{" + ", ".join(resolvers) + "}"
    domain = network.dns_domain or settings.dns_domain
    served["domain_name" if version == 4 else "domain_search"] = json.dumps(domain.rstrip("."))
    served |= extra
    if version == 4:
        routes = _routes(host_routes, served, settings, metadata_hop)
        served[dhcp_routes.OPTION] = dhcp_routes.written(routes)
    return {name: value for name, value in served.items() if value != WITHHELD}


def _server_mac(subnet: Subnet) -> str:
    return subnet.dhcp_server_mac or "fa:" + bytes.fromhex(subnet.id[-10:]).hex(":")


def _ipv4(
    subnet: Subnet, network: Network, settings: Settings, metadata_hop: str | None
) -> dict[str, str]:
    return {
        # OVN needs some address to answer from; the network's own is sure to be nobody's.
        "server_id": subnet.gateway_ip or metadata_hop or subnet.cidr.partition("/")[0],
        "server_mac": _server_mac(subnet),
        "lease_time": str(settings.dhcp_lease_seconds),
        "mtu": str(network.mtu),
        "router": subnet.gateway_ip or WITHHELD,
    }


def _routes(
    host_routes: Sequence[Route],
    served: Mapping[str, str],
    settings: Settings,
    metadata_hop: str | None,
) -> dict[str, str]:
    routes = {route.destination: route.nexthop for route in host_routes[: MAX_ROUTES - 1]}
    if (own := served.get(dhcp_routes.OPTION)) is not None:
        routes = {} if own == WITHHELD else routes | dhcp_routes.parsed(own)
    if settings.metadata:  # on the link, so it takes no router and no address in the subnet
        routes.pop(service := f"{settings.metadata_address}/32", None)
        routes = {service: metadata_hop or "0.0.0.0"} | dhcp_routes.beside(routes, ())
    router = served["router"].strip("{}").partition(",")[0]
    # A client that gets classless routes ignores `router` (RFC 3442).
    if routes and router not in (WITHHELD, "0.0.0.0"):
        routes.setdefault(dhcp_routes.DEFAULT, router)
    return routes


def _ipv6(subnet: Subnet) -> dict[str, str]:
    stateless = {"dhcpv6_stateless": "true"} if subnet.is_autoconfigured else {}
    return {"server_id": _server_mac(subnet), **stateless}
