"""The variables that Ansible and the NIC templates know of each host."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

from kaon.provision.fleet import Host
from kaon.provision.mistakes import Mistakes
from kaon.provision.node_ports import Member
from kaon.provision.site import CTLPLANE, VLAN_TAG, Network, Site, Subnet, tag
from kaon.remote.cloud import Json

DEFAULT_TEMPLATE = "templates/net_config_bridge.j2"

# A key of `network_config`: its variable, and its default. With none, the variable is undefined.
_SETTINGS: dict[str, tuple[str, object]] = {
    "template": ("tripleo_network_config_template", DEFAULT_TEMPLATE),
    "physical_bridge_name": ("neutron_physical_bridge_name", "br-ex"),
    "public_interface_name": ("neutron_public_interface_name", "nic1"),
    "net_config_data_lookup": ("tripleo_network_config_os_net_config_mappings", {}),
    "default_route_network": ("default_route_network", [CTLPLANE]),
    "networks_skip_config": ("networks_skip_config", []),
    "role_tags": ("role_tags", []),
    "dns_search_domains": ("dns_search_domains", []),
    "bond_interface_ovs_options": ("bond_interface_ovs_options", None),
    "num_dpdk_interface_rx_queues": ("num_dpdk_interface_rx_queues", 1),
    "nmstate": ("nmstate", None),
}


class _HostVariables(Mapping[str, Json]):
    """Those of a host are worked out when a template asks for them."""

    def __init__(self, members: list[Member], variables: Callable[[Member], Json]) -> None:
        self._members = {member.host.hostname: member for member in members}
        self._variables = variables

    def __getitem__(self, hostname: str) -> Json:
        return self._variables(self._members[hostname])

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)


class Inventory:
    """It reads the claims when it is asked, so it serves before the run and after."""

    def __init__(self, site: Site, stack: str, members: list[Member], ssh_user: str) -> None:
        self._site, self._stack = site, stack
        self.members = members
        used = {claim.network for member in members for claim in member.claims.values()}
        self._networks = sorted(used, key=Network.order)
        others = [network for network in self._networks if network.name != CTLPLANE]
        self._common = {
            "ansible_ssh_user": ssh_user,
            "serial": 1,
            "networks_all": [network.title for network in others],
            "networks_lower": {network.title: network.name for network in others},
            **{f"{network.name}_mtu": network.fields["mtu"] for network in self._networks},
        }

    def document(self) -> Json:
        roles: Json = {}
        for member in self.members:
            shared = self._shared(member)
            group = roles.setdefault(member.host.role, {"vars": self._common | shared, "hosts": {}})
            group["hosts"][member.host.hostname] = self._own(member) | shared
            for name in group["vars"].keys() - self._common.keys() - shared.keys():
                del group["vars"][name]  # or this host would inherit the first one's
        return {
            "allovercloud": {"children": {self._stack: {}}},
            self._stack: {"children": {role: {} for role in roles}},
            **roles,
        }

    def for_templates(self, member: Member) -> Json:
        """A host's variables, with those that Ansible adds."""
        host = member.host
        return {
            **self._common,
            **self._shared(member),
            **self._own(member),
            **self._fleet,
            "inventory_hostname": host.hostname,
            "inventory_hostname_short": host.hostname.partition(".")[0],
            "group_names": sorted(["allovercloud", self._stack, host.role]),
            "ansible_managed": "Ansible managed",
        }

    @cached_property
    def _fleet(self) -> Json:
        groups: dict[str, list[str]] = {}
        for host in (member.host for member in self.members):
            for group in "all", "allovercloud", self._stack, host.role:
                groups.setdefault(group, []).append(host.hostname)
        return {"groups": groups, "hostvars": _HostVariables(self.members, self.for_templates)}

    def check_routes(self, mistakes: Mistakes) -> None:
        for member in self.members:
            host = member.host
            line = host.config.lines.get("default_route_network", 0)
            for name in host.default_routes:
                if name not in host.networks and not self._site.named(name):
                    self._site.find(name, line, mistakes)  # reports it
                elif name not in host.networks:
                    message = (
                        f"{host.hostname} gets no default route from {name}: it has no port there."
                    )
                    mistakes.warn(line, message, name)
                elif claim := member.claims.get(name):
                    subnet = claim.address(self._site).subnet
                    if not subnet.gateway:
                        mistakes.warn(
                            line, f"{subnet.name} has no gateway, so gives no default route."
                        )

    def _own(self, member: Member) -> Json:
        host, variables = member.host, {}
        for name, claim in member.claims.items():
            domain = claim.network.fields["dns_domain"].rstrip(".")
            variables[f"{name}_ip"] = claim.address(self._site).ip
            variables[f"{name}_hostname"] = f"{host.key}.{domain}".rstrip(".")
        domain = member.claims[CTLPLANE].network.fields["dns_domain"].partition(".")[2]
        return {
            "ansible_host": host.entry.get("management_ip", variables[f"{CTLPLANE}_ip"]),
            "canonical_hostname": f"{host.key}.{domain}".rstrip("."),
            **variables,
        }

    def _shared(self, member: Member) -> Json:
        """TripleO set these for a role, from its first host. A role may span subnets, though."""
        others = {c.network.title: name for name, c in member.claims.items() if name != CTLPLANE}
        variables: Json = {
            "tripleo_role_name": member.host.role,
            "tripleo_role_networks": list(member.claims),
            "role_networks": list(others),
            "role_networks_lower": others,
        }
        for name, claim in member.claims.items():
            subnet = claim.address(self._site).subnet
            variables |= _of_subnet(name, subnet, name in member.host.default_routes)
        return variables | self._settings(member.host)

    def _settings(self, host: Host) -> Json:
        config = host.config
        values = {name: config.get(key, default) for key, (name, default) in _SETTINGS.items()}
        titles = {network.name: network.title for network in self._networks}
        values["networks_skip_config"] = [titles.get(n, n) for n in values["networks_skip_config"]]
        actions = config.get("network_deployment_actions", ["CREATE"])
        update = config.get("network_config_update", "UPDATE" in actions)
        actions = [action for action in actions if action != "UPDATE"] + ["UPDATE"] * update
        values |= {"network_deployment_actions": actions, "tripleo_network_config_update": update}
        return {name: value for name, value in values.items() if value is not None}


def _of_subnet(name: str, subnet: Subnet, is_default: bool) -> Json:
    default = (
        [{"default": True, "nexthop": subnet.gateway}] if is_default and subnet.gateway else []
    )
    prefix = str(subnet.cidr.prefixlen)
    return {
        **({"ctlplane_subnet_cidr": prefix} if name == CTLPLANE else {}),
        f"{name}_cidr": prefix,
        f"{name}_vlan_id": tag(subnet.fields, VLAN_TAG) or "1",
        f"{name}_gateway_ip": subnet.gateway,
        f"{name}_dns_nameservers": subnet.fields["dns_nameservers"],
        f"{name}_host_routes": subnet.routes + default,
    }
