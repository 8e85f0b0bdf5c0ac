"""Ports."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from ipaddress import ip_address

from kaon.networking.model import spans
from kaon.networking.model.port_addresses import LocatedPort
from kaon.networking.model.ports import VHOST_USER, Port
from kaon.networking.model.qos import QosRule
from kaon.networking.model.routers import RouterLink
from kaon.networking.model.subnets import Route, Subnet
from kaon.networking.subjects.ports import dhcp_options, dns
from kaon.ovn.compile import dhcp, logs, metadata, qos, routers, security, switches, tunnels
from kaon.ovn.rows import NbRow, Place, named, place, uuid_of
from kaon.rest import values
from kaon.settings import Settings
from kaon.store.tables import Value

# The MACs of VRRP's virtual routers for IPv4 and IPv6 start so (RFC 9568).
_VRRP_PREFIXES = {4: "00:00:5e:00:01:", 6: "00:00:5e:00:02:"}


class PortInputs(Value):
    """All that a port's rows depend on."""

    located: LocatedPort
    router_link: RouterLink | None
    trunk_parent: Port | None
    security_group_ids: Sequence[str]
    # The one that it joins if it has port security.
    drop_group: str
    qos_rules: Sequence[QosRule]
    # Its own and those of all subnets, in OVN's terms, by IP version.
    dhcp_options: Mapping[int, Mapping[str, str]]
    global_dhcp_options: Mapping[int, Mapping[str, str]]
    # By subnet.
    host_routes: Mapping[str, Sequence[Route]]
    # By address, the ports that may take it over.
    virtual_parents: Mapping[str, Sequence[str]] | None
    # Those that it is a parent of, if it has a pair with another MAC.
    virtual_ips: Collection[str]
    # The chassis that stand in for an external port, best first.
    serving_hosts: Sequence[str]
    # The one that Neutron left on its switch.
    metadata_port: LocatedPort | None
    logs: logs.PortLogs | None


def port_rows(inputs: PortInputs, settings: Settings) -> list[NbRow]:
    located, port = inputs.located, inputs.located.port
    switch = switches.switch_name(port.network_id, located.segment)
    if link := inputs.router_link:
        return [_router_peer(port, link, switch), *qos.port_rows(located, inputs.qos_rules)]
    if port.is_floating_ip:
        return []
    addresses = [address.ip_address for address in located.addresses]
    own = " ".join([port.mac_address, *addresses])
    allowed = _allowed_sources(port, addresses, own, inputs.virtual_ips)
    described = metadata.labels(located, inputs.host_routes, settings)
    placement = _placement(port, inputs.trunk_parent, settings)
    columns = {
        "name": port.id,
        # With more than its own MAC behind it, the port must also get frames for unknown ones.
        "addresses": {own} if len(allowed) == 1 else {own, "unknown"},
        "port_security": allowed,
        "enabled": port.admin_state_up,
        "options": placement | qos.port_options(port, inputs.qos_rules),
        "external_ids": {"neutron:port_name": port.name, **described},
    }
    if inputs.virtual_parents:
        address, parents = next(iter(inputs.virtual_parents.items()))  # OVN takes one for a port
        options = {"virtual-ip": address, "virtual-parents": ",".join(parents)}
        columns |= {"type": "virtual", "options": options}
    if parent := inputs.trunk_parent:
        columns |= {"parent_name": parent.id, "tag_request": port.vlan_tag, "tag": port.vlan_tag}
    references, copies = _dhcp(inputs, settings)
    columns |= references
    if port.is_external:
        group = tunnels.ranked_group(f"neutron-extport-{port.id}", port.id, inputs.serving_hosts)
        columns |= {"type": "external", "options": {}, "ha_chassis_group": group[0].uuid}
    drop_group = inputs.drop_group if port.port_security_enabled else ""
    places = _places(switch, drop_group, *inputs.security_group_ids)
    if inputs.logs:
        places |= logs.port_places(port, inputs.logs)
    switch_port = NbRow("Logical_Switch_Port", port.id, columns, places)
    rows = [switch_port, *copies, *_dns(located, addresses, settings)]
    rows += metadata.port_rows(located, inputs.metadata_port, settings)
    if inputs.logs:
        rows += logs.port_rows(port, switch, drop_group, inputs.logs)
    return group + rows if port.is_external else rows + qos.port_rows(located, inputs.qos_rules)


@lru_cache(maxsize=256)  # the ports of a network mostly share them
def _places(switch: str, drop_group: str, *group_ids: str) -> frozenset[Place]:
    groups = [*map(security.group_name, group_ids), *([drop_group] if drop_group else [])]
    in_groups = (place("Port_Group", group, "ports") for group in groups)
    return frozenset([place("Logical_Switch", switch, "ports"), *in_groups])


def _placement(port: Port, trunk_parent: Port | None, settings: Settings) -> dict[str, str]:
    """The hosts that may claim the port."""
    if not (host := port.binding_host_id):
        return {}
    if not (destination := (trunk_parent or port).migrating_to):
        return {"requested-chassis": host}
    both = {"requested-chassis": f"{host},{destination}"}
    # There it stays shut until qemu announces the guest, which it does not do over vhost-user.
    awaits_rarp = settings.migration_awaits_rarp and port.binding_vif_type != VHOST_USER
    return both | {"activation-strategy": "rarp"} if awaits_rarp else both


def _router_peer(port: Port, link: RouterLink, switch: str) -> NbRow:
    options = {"router-port": routers.port_name(port.id)}
    if link.is_gateway:
        if link.announces:
            options["nat-addresses"] = "router"  # announce them when the gateway changes hosts
        # But not the private addresses of load balancers that others have hung on the router.
        options["exclude-lb-vips-from-garp"] = "true"
    return named(
        "Logical_Switch_Port",
        port.id,
        place("Logical_Switch", switch, "ports"),
        type="router",
        addresses={"router"},
        enabled=port.admin_state_up,
        options=options,
    )


def _allowed_sources(
    port: Port, addresses: list[str], own: str, virtual_ips: Collection[str]
) -> set[str]:
    if not port.port_security_enabled:
        return set()
    if addresses and not port.allowed_address_pairs:
        return {own}
    by_mac = defaultdict(list, {port.mac_address: list(addresses)})
    for pair in port.allowed_address_pairs:
        # OVN reads a prefix that has host bits as that one host.
        address = values.cidr(pair.ip_address) if "/" in pair.ip_address else pair.ip_address
        by_mac[mac := pair.mac_address].append(address)
        if mac != port.mac_address and mac.startswith(_VRRP_PREFIXES[spans.version(address)]):
            # From 26.03, ARP and ND may then name that MAC in a frame from the port's own.
            # An older OVN passes over the entry.
            by_mac[f"VRRPv3 {port.mac_address} {mac}"].append(address)
    # The routers of 23.03 send a virtual IP's packets to its parent's own MAC, whatever ARP says.
    by_mac[port.mac_address] += sorted(set(virtual_ips).difference(by_mac[port.mac_address]))
    # A MAC with no address after it would be allowed every address.
    return {" ".join([mac, *(listed or ["0.0.0.0"])]) for mac, listed in by_mac.items()}


def _dhcp(inputs: PortInputs, settings: Settings) -> tuple[dict[str, str], list[NbRow]]:
    """References to the subnet's options or to a copy with the port's own, and the copies."""
    located = inputs.located
    if settings.no_dhcp_for_bare_metal and located.port.binding_vnic_type == "baremetal":
        return {}, []
    served: dict[int, Subnet] = {}
    for address in located.addresses:
        if dhcp.is_served(subnet := address.subnet):
            first = served.setdefault(subnet.ip_version, subnet)
            # Stateful DHCPv6 tells more.
            if first is not subnet and first.is_autoconfigured and not subnet.is_autoconfigured:
                served[subnet.ip_version] = subnet
    references, copies = {}, []
    for version, subnet in served.items():
        own = dict(inputs.dhcp_options[version])
        if own.pop(dhcp_options.DISABLED, "0") == "1":
            continue
        key = f"{located.id} IPv{version}" if own else subnet.id
        references[f"dhcpv{version}_options"] = uuid_of("DHCP_Options", key)
        if own:
            routes = inputs.host_routes[subnet.id]
            extra = {**inputs.global_dhcp_options[version], **own}
            hop = metadata.next_hops(filter(None, [inputs.metadata_port])).get(subnet.id)
            options = dhcp.options(subnet, located.network, routes, settings, extra, hop)
            copies.append(dhcp.options_row(key, subnet, options))
    return references, copies


def _dns(located: LocatedPort, addresses: list[str], settings: Settings) -> list[NbRow]:
    port, network = located.port, located.network
    if not (port.dns_name and addresses):
        return []
    host = dns.host_name(port.dns_name, settings.dns_domain)
    # OVN answers ahead of every real DNS server, so on a shared network a guest must not be able
    # to take any name that it likes: only the network's owner chooses zones.
    own_zone = port.dns_domain if port.project_id == network.project_id else ""
    zones = [own_zone or network.dns_domain, settings.dns_domain]
    names = [f"{host}.{zone.rstrip('.')}" for zone in zones if zone]
    records = dict.fromkeys(names if "." in host else [host, *names], " ".join(addresses))
    records |= {ip_address(address).reverse_pointer: names[0] for address in addresses}
    everywhere = frozenset(
        place("Logical_Switch", switches.switch_name(network.id, segment), "dns_records")
        for segment in located.segments
    )
    options = {"ovn-owned": "true"} if settings.owns_dns_names else {}
    return [NbRow("DNS", port.id, {"records": records, "options": options}, everywhere)]
