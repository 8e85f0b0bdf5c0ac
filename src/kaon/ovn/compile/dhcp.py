"""What OVN answers to DHCP. A subnet comes with its `network`, and with all its `host_routes`."""

import json
from collections.abc import Mapping

from kaon.networking import spans
from kaon.networking.ports.dhcp_options import MAX_ROUTES
from kaon.networking.subnets import layout
from kaon.ovn.rows import NbRow
from kaon.settings import Settings
from kaon.store.transaction import Row


def is_served(subnet: Row) -> bool:
    mode = subnet["ipv6_address_mode"] or subnet["ipv6_ra_mode"]
    return bool(subnet["enable_dhcp"]) and mode != "slaac"


def subnet_rows(subnet: Row, settings: Settings) -> list[NbRow]:
    return [options_row(subnet["id"], subnet, settings, {})] if is_served(subnet) else []


def options_row(key: str, subnet: Row, settings: Settings, extra: Mapping[str, str]) -> NbRow:
    version = subnet["ip_version"]
    options = _ipv4(subnet, settings) if version == 4 else _ipv6(subnet)
    resolvers = subnet["dns_nameservers"] or [
        address for address in settings.dns_servers if spans.version(address) == version
    ]
    if any(map(spans.number, resolvers)):  # 0.0.0.0 or :: asks for none at all
        options["dns_server"] = "{" + ", ".join(resolvers) + "}"
    domain = subnet["network"]["dns_domain"] or settings.dns_domain
    options["domain_name" if version == 4 else "domain_search"] = json.dumps(domain.rstrip("."))
    return NbRow("DHCP_Options", key, {"cidr": subnet["cidr"], "options": {**options, **extra}})


def _server_mac(subnet: Row) -> str:
    return "fa:" + bytes.fromhex(subnet["id"][-10:]).hex(":")


def _ipv4(subnet: Row, settings: Settings) -> dict[str, str]:
    gateway = subnet["gateway_ip"]
    options = {
        # OVN needs some address to answer from; the network's own is sure to be nobody's.
        "server_id": gateway or subnet["cidr"].partition("/")[0],
        "server_mac": _server_mac(subnet),
        "lease_time": str(settings.dhcp_lease_seconds),
        "mtu": str(subnet["network"]["mtu"]),
    }
    routes = {
        route["destination"]: route["nexthop"] for route in subnet["host_routes"][: MAX_ROUTES - 1]
    }
    if gateway:
        options["router"] = gateway
        if routes:  # a client that gets classless routes ignores `router` (RFC 3442)
            routes.setdefault("0.0.0.0/0", gateway)
    if routes:
        listed = ", ".join(f"{destination},{nexthop}" for destination, nexthop in routes.items())
        options["classless_static_route"] = "{" + listed + "}"
    return options


def _ipv6(subnet: Row) -> dict[str, str]:
    stateless = {"dhcpv6_stateless": "true"} if layout.is_autoconfigured(subnet) else {}
    return {"server_id": _server_mac(subnet), **stateless}
