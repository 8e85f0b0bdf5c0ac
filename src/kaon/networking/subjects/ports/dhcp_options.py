"""A port's extra DHCP options, and what each means to OVN.

Clients such as Ironic send options for several kinds of DHCP server and expect all to be stored.
So one that OVN cannot serve is kept, and the port names it in `extra_dhcp_opts_ignored`.
A value reaches OVN only after it has been parsed and written out again.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from kaon.errors import BadRequest
from kaon.networking.model import spans
from kaon.networking.model.port_addresses import LocatedPort, locate
from kaon.networking.model.ports import DhcpOption, Port
from kaon.networking.model.subnets import Route, all_host_routes
from kaon.networking.subjects.ports import dhcp_catalog, dhcp_routes
from kaon.networking.subjects.ports.dhcp_catalog import Catalog
from kaon.rest import values
from kaon.settings import Settings
from kaon.store.tables import Value
from kaon.store.transaction import Transaction

MAX_OPTIONS = 100
MAX_IN_BULK = 20_000
MAX_SERVED_BYTES = 800
MAX_ROUTES = dhcp_routes.MAX_BYTES // dhcp_routes.LONGEST

# Neutron's name for turning DHCP off on one port.
DISABLED = "dhcp_disabled"

# In place of a value: the option is not to be sent.
WITHHELD = ""

# Checks a value, and gives it in OVN's syntax.
Writer = Callable[[str], str]


def merge(*options: DhcpOption) -> tuple[DhcpOption, ...]:
    """An update changes only the options that it names, and a null value removes one."""
    latest = {(option.opt_name, option.ip_version): option for option in options}
    merged = tuple(option for option in latest.values() if option.opt_value is not None)
    if len(merged) > MAX_OPTIONS:
        raise BadRequest(f"A port takes at most {MAX_OPTIONS} extra DHCP options.")
    return merged


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.strip("{}").replace(";", ",").split(",")]


def _address(version: int, text: str) -> str:
    address = values.address(text.strip("[]"))
    if spans.version(address) != version:
        raise ValueError(f"{address} is not an IPv{version} address")
    return address


def _addresses(version: int, text: str) -> str:
    return "{" + ", ".join(_address(version, item) for item in _items(text)) + "}"


def _number(bits: int) -> Writer:
    return lambda text: str(values.integer(0, 2**bits - 1)(text))


def _flag(text: str) -> str:
    return str(int(values.boolean(text)))


def _string(text: str) -> str:
    if not (text and text.isascii() and text.isprintable()):
        raise ValueError("it is not printable ASCII text")
    return json.dumps(text.removeprefix('"').removesuffix('"'))


def _domains(text: str) -> str:
    return _string(",".join(values.dns_name(item).rstrip(".") for item in _items(text.strip('"'))))


def _domain(text: str) -> str:
    return _string(values.dns_name(text).rstrip("."))


def _routes(text: str) -> str:
    items = _items(text)
    if len(items) % 2 or len(items) > 2 * MAX_ROUTES or ":" in text:
        raise ValueError(f"it is not up to {MAX_ROUTES} pairs of an IPv4 CIDR and a next hop")
    pairs = zip(items[::2], items[1::2], strict=True)
    return dhcp_routes.written({values.cidr(to): _address(4, via) for to, via in pairs})


def _or_blank(write: Writer) -> Writer:
    """Neutron's API takes a blank for two options, which dnsmasq then leaves out."""
    return lambda text: write(text) if text.strip() else WITHHELD


_IPV4 = partial(_addresses, 4)

# For each IP version: OVN's name -> (its writer, dnsmasq's names and the option's number).
_OPTIONS: Mapping[int, Mapping[str, tuple[Writer, str]]] = {
    4: {
        DISABLED: (_flag, ""),
        "netmask": (partial(_address, 4), "1"),
        "router": (_or_blank(_IPV4), "3"),
        "dns_server": (_IPV4, "6"),
        "log_server": (_IPV4, "7"),
        "lpr_server": (_IPV4, "9"),
        "hostname": (_string, "12"),
        "domain_name": (_string, "15"),
        "swap_server": (_IPV4, "16"),
        "ip_forward_enable": (_flag, "19"),
        "policy_filter": (_IPV4, "21"),
        "default_ttl": (_number(8), "23"),
        "mtu": (_number(16), "26"),
        "broadcast_address": (_IPV4, "28 broadcast"),
        "router_discovery": (_flag, "31"),
        "router_solicitation": (_IPV4, "32"),
        "arp_cache_timeout": (_number(32), "35 arp-timeout"),
        "ethernet_encap": (_flag, "36"),
        "tcp_ttl": (_number(8), "37"),
        "tcp_keepalive_interval": (_number(32), "38 tcp-keepalive"),
        "nis_server": (_IPV4, "41"),
        "ntp_server": (_IPV4, "42"),
        "netbios_name_server": (_IPV4, "44 netbios-ns"),
        "netbios_node_type": (_number(8), "46 netbios-nodetype"),
        "lease_time": (_number(32), "51"),
        "server_id": (partial(_address, 4), "54"),
        "T1": (_number(32), "58"),
        "T2": (_number(32), "59"),
        "tftp_server": (_string, "66"),  # text, even if it is an address (RFC 2132)
        "bootfile_name": (_string, "67 tag:ipxe,67 tag:ipxe,bootfile-name"),
        "bootfile_name_alt": (_string, "tag:!ipxe,67 tag:!ipxe,bootfile-name"),
        "domain_search_list": (_domains, "119 domain-search"),
        "classless_static_route": (_or_blank(_routes), "121"),
        "tftp_server_address": (_IPV4, "150"),
        "path_prefix": (_string, "210"),
        "ms_classless_static_route": (_routes, "249"),
        "wpad": (_string, "252"),
        "next_server": (partial(_address, 4), "255 server-ip-address"),
    },
    6: {
        DISABLED: (_flag, ""),
        "server_id": (values.unicast_mac, "2"),
        "dns_server": (partial(_addresses, 6), "23"),
        "domain_search": (_domains, "24"),
        "fqdn": (_domain, "39"),
        "bootfile_name": (_string, "59 bootfile-url tag:ipxe6,59 tag:ipxe6,bootfile-name"),
        "bootfile_name_alt": (_string, "tag:!ipxe6,59 tag:!ipxe6,bootfile-name"),
    },
}
_BY_ANY_NAME = {
    (version, alias): (name, write)
    for version, options in _OPTIONS.items()
    for name, (write, aliases) in options.items()
    for alias in (name, name.replace("_", "-"), *aliases.split())
}
# For an option that only the running OVN knows, by the type that it declares.
_BY_TYPE: Mapping[str, Writer] = {
    "bool": _flag,
    **{f"uint{bits}": _number(bits) for bits in (8, 16, 32)},
    "ipv4": _IPV4,
    "ipv6": partial(_addresses, 6),
    "static_routes": _routes,
    "host_id": _string,
    "str": _string,
    "domain": _domain,
    "domains": _domains,
}
# The address that is leased, which is the port's own.
_RESERVED = ("offerip", "ia_addr")
# Neutron lets no config file set these for all subnets.
_NOT_GLOBAL = {
    4: {"server_id", "server_mac", "lease_time", "mtu", "router", "dns_server", dhcp_routes.OPTION},
    6: {"server_id", "dhcpv6_stateless", "dns_server"},
}


class IgnoredOption(Value):
    opt_name: str
    ip_version: int
    reason: str


class Translation(NamedTuple):
    # In OVN's terms, by IP version.
    served: dict[int, dict[str, str]]
    # Those that it cannot serve.
    ignored: list[IgnoredOption]


def of_cloud(tx: Transaction, settings: Settings) -> Translation:
    """Those that the configuration gives to all subnets, or with a blank withholds from them."""
    given, blank, refused = [], [], []
    for version, options in (4, settings.dhcp4_options), (6, settings.dhcp6_options):
        for given_name, value in options.items():
            if (name := _ovn_name(version, given_name)) in {DISABLED, *_NOT_GLOBAL[version]}:
                reason = "as in Neutron, it cannot be set for all subnets"
                refused += [IgnoredOption(opt_name=given_name, ip_version=version, reason=reason)]
            elif value:
                given.append(DhcpOption(opt_name=given_name, opt_value=value, ip_version=version))
            else:
                blank.append((version, name))
    served, ignored = _translate(given, dhcp_catalog.read(tx) if given else {})
    for version, name in blank:
        served[version][name] = WITHHELD
    return Translation(served, refused + ignored)


def of_ports(tx: Transaction, ports: Sequence[Port]) -> list[Translation]:
    if not any(port.extra_dhcp_opts for port in ports):
        return [_translate((), {})] * len(ports)
    catalog = dhcp_catalog.read(tx)
    translations = {port.id: _translate(port.extra_dhcp_opts, catalog) for port in ports}
    if routed := [p for p in ports if translations[p.id].served[4].get(dhcp_routes.OPTION)]:
        located = locate(tx, routed)
        host_routes = all_host_routes(tx, (subnet for each in located for subnet in each.subnets))
        for each in located:
            _fit_routes(translations[each.id], each, host_routes)
    return [translations[port.id] for port in ports]


def _fit_routes(
    translation: Translation, located: LocatedPort, host_routes: Mapping[str, Sequence[Route]]
) -> None:
    """The subnet's come first, and the port is told which of its own have no room."""
    leasing = [s for s in located.subnets if s.ip_version == 4 and s.enable_dhcp][:1]
    others = [r.destination for s in leasing for r in host_routes[s.id][: MAX_ROUTES - 1]]
    own = dhcp_routes.parsed(translation.served[4][dhcp_routes.OPTION])
    if (kept := dhcp_routes.beside(own, others)) == own:
        return
    translation.served[4][dhcp_routes.OPTION] = dhcp_routes.written(kept)
    if not kept:  # which is not to say that the subnet's are withheld
        del translation.served[4][dhcp_routes.OPTION]
    left_out = ", ".join(destination for destination in own if destination not in kept)
    reason = f"beside the subnet's routes, there is no room for those to {left_out}"
    translation.ignored.extend(
        IgnoredOption(opt_name=option.opt_name, ip_version=4, reason=reason)
        for option in located.port.extra_dhcp_opts
        if _ovn_name(option.ip_version, option.opt_name) == dhcp_routes.OPTION
    )


def _translate(options: Sequence[DhcpOption], catalog: Catalog) -> Translation:
    served: dict[int, dict[str, str]] = {4: {}, 6: {}}
    ignored = []
    for option in options:
        version, given_name = option.ip_version, option.opt_name
        try:
            name, write = _find(version, given_name, catalog)
            value = write(option.opt_value or "")
            if (version, name) == (6, "bootfile_name") and not given_name.startswith("tag:"):
                # OVN gives the first to iPXE alone, and the second to all other clients.
                more = dict.fromkeys([name, "bootfile_name_alt"], value) | served[version]
            else:
                more = served[version] | {name: value}
            if sum(map(len, more.values())) > MAX_SERVED_BYTES:
                raise ValueError("with the options before it, a reply would not fit in a packet")
            served[version] = more
        except ValueError as error:
            ignored.append(
                IgnoredOption(opt_name=given_name, ip_version=version, reason=str(error))
            )
    return Translation(served, ignored)


def _ovn_name(version: int, given_name: str) -> str:
    found = _BY_ANY_NAME.get((version, given_name))
    return found[0] if found else given_name


def _find(version: int, given_name: str, catalog: Catalog) -> tuple[str, Writer]:
    """One option that OVN does not know would cost the port its whole lease."""
    if found := _BY_ANY_NAME.get((version, given_name)):
        if catalog and found[0] != DISABLED and (version, found[0]) not in catalog:
            raise ValueError("this release of OVN has no such option")
        return found
    for (its_version, name), declared in catalog.items():
        is_meant = given_name in (name, name.replace("_", "-"), str(declared.code))
        is_new = its_version == version and name not in _OPTIONS[version]
        if is_meant and is_new and name not in _RESERVED and declared.type in _BY_TYPE:
            return name, _BY_TYPE[declared.type]
    raise ValueError("OVN has no such option")
