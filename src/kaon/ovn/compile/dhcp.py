"""What OVN answers to DHCP."""

import json
from collections.abc import Mapping, Sequence

from kaon.networking.model import spans
from kaon.networking.model.networks import Network
from kaon.networking.model.subnets import Route, Subnet
from kaon.networking.subjects.ports.dhcp_options import MAX_ROUTES
from kaon.ovn.rows import NbRow
from kaon.settings import Settings


def is_served(subnet: Subnet) -> bool:
    return subnet.enable_dhcp and (subnet.ipv6_address_mode or subnet.ipv6_ra_mode) != "slaac"


def options_row(key: str, subnet: Subnet, served: Mapping[str, str]) -> NbRow:
    return NbRow("DHCP_Options", key, {"cidr": subnet.cidr, "options": served})


def options(
    subnet: Subnet, network: Network, host_routes: Sequence[Route], settings: Settings
) -> dict[str, str]:
    version = subnet.ip_version
    served = _ipv4(subnet, network, host_routes, settings) if version == 4 else _ipv6(subnet)
    resolvers = subnet.dns_nameservers or [
        address for address in settings.dns_servers if spans.version(address) == version
    ]
    if any(map(spans.number, resolvers)):  # 0.0.0.0 or :: asks for none at all
        served["dns_server"] = "{" + ", ".join(resolvers) + "}"
    domain = network.dns_domain or settings.dns_domain
    served["domain_name" if version == 4 else "domain_search"] = json.dumps(domain.rstrip("."))
    return served


def _server_mac(subnet: Subnet) -> str:
    return "fa:" + bytes.fromhex(subnet.id[-10:]).hex(":")


def _ipv4(
    subnet: Subnet, network: Network, host_routes: Sequence[Route], settings: Settings
) -> dict[str, str]:
    served = {
        # OVN needs some address to answer from; the network's own is sure to be nobody's.
        "server_id": subnet.gateway_ip or subnet.cidr.partition("/")[0],
        "server_mac": _server_mac(subnet),
        "lease_time": str(settings.dhcp_lease_seconds),
        "mtu": str(network.mtu),
    }
    routes = {route.destination: route.nexthop for route in host_routes[: MAX_ROUTES - 1]}
    if subnet.gateway_ip:
        served["router"] = subnet.gateway_ip
        if routes:  # a client that gets classless routes ignores `router` (RFC 3442)
            routes.setdefault("0.0.0.0/0", subnet.gateway_ip)
    if routes:
        listed = ", ".join(f"{destination},{nexthop}" for destination, nexthop in routes.items())
        served["classless_static_route"] = "{" + listed + "}"
    return served


def _ipv6(subnet: Subnet) -> dict[str, str]:
    stateless = {"dhcpv6_stateless": "true"} if subnet.is_autoconfigured else {}
    return {"server_id": _server_mac(subnet), **stateless}
