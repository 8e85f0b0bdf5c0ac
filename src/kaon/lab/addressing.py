"""A guest's addresses, routes and resolver: from DHCP where there is DHCP, else from the API."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import ip_address, ip_interface, ip_network
from pathlib import Path

from kaon.errors import KaonError
from kaon.host import network, programs
from kaon.lab.nodes import Node
from kaon.remote.cloud import Json

UDHCPC_SCRIPT = Path(__file__).with_name("udhcpc-script")
LEASE_KEYS = ("ip", "mask", "mtu", "router", "staticroutes", "dns", "domain", "search")
DEFAULT_ROUTE = {4: "0.0.0.0/0", 6: "::/0"}
IFA_F_NODAD = 0x02
RTNH_F_ONLINK = 0x04


@dataclass
class Addressing:
    mtu: int
    leased: str | None = None
    static: list[str] = field(default_factory=list)
    routes: dict[str, str] = field(default_factory=dict)  # destination: next hop
    dns: list[str] = field(default_factory=list)
    search: list[str] = field(default_factory=list)

    @property
    def addresses(self) -> list[str]:
        return [self.leased, *self.static] if self.leased else self.static


def configure(
    guest: Node,
    device: str,
    mtu: int,
    port: Json,
    subnets: Mapping[str, Json],
    services: Sequence[str] = (),
) -> Addressing:
    """`services` are addresses on the link that lie in no subnet."""
    addressing = Addressing(mtu)
    if any(subnet["ip_version"] == 4 and subnet["enable_dhcp"] for subnet in subnets.values()):
        addressing = _from_lease(_request_lease(guest, device), mtu)
    for fixed_ip in port["fixed_ips"]:
        _add_static(addressing, fixed_ip["ip_address"], subnets[fixed_ip["subnet_id"]])
    for service in map(ip_address, services):
        is_told = service.is_link_local if service.version == 6 else addressing.leased
        if not is_told and any(s["ip_version"] == service.version for s in subnets.values()):
            addressing.routes[str(ip_network(service))] = str(type(service)(0))
    _apply(guest, device, addressing)
    return addressing


def _request_lease(guest: Node, device: str) -> dict[str, str]:
    once = ["-f", "-q", "-n", "-t", "15", "-T", "1"]
    wanted = ["-O", "mtu", "-O", "staticroutes", "-O", "search"]
    command = ["udhcpc", "-i", device, "-s", str(UDHCPC_SCRIPT), *once, *wanted]
    with network.inside(guest.namespace_path):
        try:
            printed = programs.run("busybox", *command, env=dict.fromkeys(LEASE_KEYS, ""))
        except KaonError as error:
            cause = str(error).splitlines()[-1]
            raise KaonError(
                f"The guest got no DHCP lease ({cause}). See `kaon ovn diff`."
            ) from None
    pairs = (line.partition("=") for line in printed.splitlines())
    return {key: value for key, _, value in pairs if key in LEASE_KEYS}


def _from_lease(lease: Mapping[str, str], mtu: int) -> Addressing:
    words = lease["staticroutes"].split()
    routes = dict(zip(words[::2], words[1::2], strict=True))
    if lease["router"] and not routes:  # RFC 3442: classless routes replace the router option
        routes[DEFAULT_ROUTE[4]] = lease["router"].split()[0]
    return Addressing(
        mtu=int(lease["mtu"] or mtu),
        leased=f"{lease['ip']}/{lease['mask']}",
        routes=routes,
        dns=lease["dns"].split(),
        search=(lease["search"] or lease["domain"]).split(),
    )


def _add_static(addressing: Addressing, address: str, subnet: Json) -> None:
    interface = f"{address}/{ip_network(subnet['cidr']).prefixlen}"
    if interface == addressing.leased:
        return
    addressing.static.append(interface)
    for route in subnet["host_routes"]:
        addressing.routes.setdefault(route["destination"], route["nexthop"])
    if subnet["gateway_ip"]:
        addressing.routes.setdefault(DEFAULT_ROUTE[subnet["ip_version"]], subnet["gateway_ip"])
    addressing.dns += [dns for dns in subnet["dns_nameservers"] if dns not in addressing.dns]


def _apply(guest: Node, device: str, addressing: Addressing) -> None:
    interfaces = [ip_interface(address) for address in addressing.addresses]
    own = {interface.ip for interface in interfaces}
    with network.inside(guest.namespace_path) as ip:
        (index,) = ip.link_lookup(ifname=device)
        ip.link("set", index=index, mtu=addressing.mtu)
        for interface in interfaces:
            # The API has made sure that the address is unique, so it is usable at once.
            address, length = str(interface.ip), interface.network.prefixlen
            ip.addr("replace", index=index, address=address, prefixlen=length, flags=IFA_F_NODAD)
        for destination, via in addressing.routes.items():
            direct = ip_address(via).is_unspecified or ip_address(via) in own
            hop = {} if direct else {"gateway": via, "flags": RTNH_F_ONLINK}
            ip.route("replace", dst=destination, oif=index, **hop)
    lines = [f"nameserver {server}\n" for server in addressing.dns]
    if addressing.search:
        lines.append(f"search {' '.join(addressing.search)}\n")
    guest.resolv_conf.write_text("".join(lines))
