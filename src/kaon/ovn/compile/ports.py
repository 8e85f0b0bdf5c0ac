"""Ports. Each comes with its surroundings, and with what `desired` adds to them."""

from collections import defaultdict
from functools import lru_cache
from ipaddress import ip_address

from kaon.networking.ports import binding, dhcp_options, dns, external, owners
from kaon.networking.subnets import layout
from kaon.ovn.compile import dhcp, qos, routers, security, switches, tunnels
from kaon.ovn.rows import NbRow, Place, named, place, uuid_of
from kaon.rest import values
from kaon.settings import Settings
from kaon.store.transaction import Row


def port_rows(port: Row, settings: Settings) -> list[NbRow]:
    switch = switches.switch_name(port["network_id"], port["segment"])
    if port["router_link"]:
        return [_router_peer(port, switch), *qos.port_rows(port)]
    if owners.is_floating_ip(port):
        return []
    own = " ".join([port["mac_address"], *[ip["ip_address"] for ip in port["fixed_ips"]]])
    allowed = _allowed_sources(port, own)
    # With more than its own MAC behind it, the port must also get frames for unknown ones.
    addresses = {own} if len(allowed) == 1 else {own, "unknown"}
    columns = {
        "name": port["id"],
        "addresses": addresses,
        "port_security": allowed,
        "enabled": port["admin_state_up"],
        "options": _placement(port) | qos.port_options(port),
        "external_ids": {"neutron:port_name": port["name"]},
    }
    places = _places(switch, port["port_security_enabled"], *port["security_groups"])
    switch_port = NbRow("Logical_Switch_Port", port["id"], columns, places)
    if port["virtual_parents"]:
        address, parents = min(port["virtual_parents"].items())  # OVN takes one for a port
        switch_port.columns["type"] = "virtual"
        switch_port.columns["options"] = {
            "virtual-ip": address,
            "virtual-parents": ",".join(parents),
        }
    if tag := port["vlan_tag"]:
        switch_port.columns |= {
            "parent_name": port["trunk"]["port_id"],
            "tag_request": tag,
            "tag": tag,
        }
    rows = [switch_port, *_attach_dhcp(switch_port, port, settings), *_dns(port, settings)]
    if external.is_external(port):
        return [*_serve_from_afar(switch_port, port), *rows]
    return rows + qos.port_rows(port)


@lru_cache(maxsize=256)  # the ports of a network mostly share them
def _places(switch: str, is_filtered: bool, *group_ids: str) -> frozenset[Place]:
    groups = [*map(security.group_name, group_ids), *([security.DROP_GROUP] if is_filtered else [])]
    in_groups = (place("Port_Group", group, "ports") for group in groups)
    return frozenset([place("Logical_Switch", switch, "ports"), *in_groups])


def _placement(port: Row) -> dict[str, str]:
    """The hosts that may claim the port."""
    if not (host := port["binding:host_id"]):
        return {}
    if not (
        destination := binding.destination(port["trunk"]["port"] if port["vlan_tag"] else port)
    ):
        return {"requested-chassis": host}
    both = {"requested-chassis": f"{host},{destination}"}
    # There it stays shut until qemu announces the guest, which it does not do over vhost-user.
    is_announced = port["binding:vif_type"] != binding.VHOST_USER
    return both | {"activation-strategy": "rarp"} if is_announced else both


def _serve_from_afar(switch_port: NbRow, port: Row) -> list[NbRow]:
    group = tunnels.ranked_group(f"neutron-extport-{port['id']}", port["id"], port["dhcp_hosts"])
    switch_port.columns |= {"type": "external", "options": {}, "ha_chassis_group": group[0].uuid}
    return group


def _router_peer(port: Row, switch: str) -> NbRow:
    options = {"router-port": routers.port_name(port["id"])}
    if port["router_link"]["is_gateway"]:
        options["nat-addresses"] = "router"  # announce them when the gateway changes hosts
    return named(
        "Logical_Switch_Port",
        port["id"],
        place("Logical_Switch", switch, "ports"),
        type="router",
        addresses={"router"},
        enabled=port["admin_state_up"],
        options=options,
    )


def _allowed_sources(port: Row, own: str) -> set[str]:
    if not port["port_security_enabled"]:
        return set()
    if port["fixed_ips"] and not port["allowed_address_pairs"]:
        return {own}
    by_mac = defaultdict(
        list, {port["mac_address"]: [ip["ip_address"] for ip in port["fixed_ips"]]}
    )
    for pair in port["allowed_address_pairs"]:
        # OVN reads a prefix that has host bits as that one host.
        address = pair["ip_address"]
        by_mac[pair["mac_address"]].append(values.cidr(address) if "/" in address else address)
    # A MAC with no address after it would be allowed every address.
    return {" ".join([mac, *(addresses or ["0.0.0.0"])]) for mac, addresses in by_mac.items()}


def _attach_dhcp(switch_port: NbRow, port: Row, settings: Settings) -> list[NbRow]:
    """Point to the subnet's options, or to a copy with the port's own; returns the copies."""
    served: dict[int, Row] = {}
    for fixed_ip in port["fixed_ips"]:
        if dhcp.is_served(subnet := fixed_ip["subnet"]):
            first = served.setdefault(subnet["ip_version"], subnet)
            if first is not subnet:  # stateful DHCPv6 tells more
                served[subnet["ip_version"]] = min(first, subnet, key=layout.is_autoconfigured)
    copies = []
    for version, subnet in served.items():
        options = dict(port["served_dhcp_opts"][version])
        if options.pop(dhcp_options.DISABLED, "0") == "1":
            continue
        key = f"{port['id']} IPv{version}" if options else subnet["id"]
        switch_port.columns[f"dhcpv{version}_options"] = uuid_of("DHCP_Options", key)
        if options:
            copies.append(dhcp.options_row(key, subnet, settings, options))
    return copies


def _dns(port: Row, settings: Settings) -> list[NbRow]:
    addresses = [ip["ip_address"] for ip in port["fixed_ips"]]
    if not (port["dns_name"] and addresses):
        return []
    host = dns.host_name(port["dns_name"], settings.dns_domain)
    # OVN answers ahead of every real DNS server, so on a shared network a guest must not be able
    # to take any name that it likes: only the network's owner chooses zones.
    own_zone = port["dns_domain"] if port["project_id"] == port["network"]["project_id"] else ""
    zones = [own_zone or port["network"]["dns_domain"], settings.dns_domain]
    names = [f"{host}.{zone.rstrip('.')}" for zone in zones if zone]
    records = dict.fromkeys(names if "." in host else [host, *names], " ".join(addresses))
    records |= {ip_address(address).reverse_pointer: names[0] for address in addresses}
    everywhere = frozenset(
        place("Logical_Switch", switches.switch_name(port["network_id"], segment), "dns_records")
        for segment in port["network"]["segments"]
    )
    return [NbRow("DNS", port["id"], {"records": records}, everywhere)]
