"""Expands roles into hosts, by TripleO's rules less its defects. It asks nothing of the cloud."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field

from kaon.provision import shapes
from kaon.provision.mistakes import Mistakes
from kaon.provision.shapes import Record
from kaon.provision.site import CTLPLANE
from kaon.rest.values import quote
from kaon.wording import counted

# Gives a network's `name_lower` for what stands on a line of the file.
ProperName = Callable[[str, int], str]

ANSIBLE_GROUPS = ("all", "allovercloud", "ungrouped")


@dataclass(eq=False)
class Host:
    hostname: str
    role: str
    index: int
    entry: Record  # the instance, over its role's defaults
    networks: dict[str, Record]
    config: Record
    own_config: Record  # without the defaults

    @property
    def key(self) -> str:
        return self.hostname.lower()

    @property
    def managed(self) -> bool:
        return bool(self.entry.get("managed", True))

    @property
    def provisioned(self) -> bool:
        return bool(self.entry.get("provisioned", True))

    def is_vif(self, network: str) -> bool:
        return self.managed and self.networks[network].get("vif", network == CTLPLANE)

    @property
    def default_routes(self) -> list[str]:
        return list(self.config.get("default_route_network", [CTLPLANE]))


@dataclass
class Role:
    entry: Record
    stack: str
    hosts: list[Host] = field(default_factory=list)

    @property
    def name(self) -> str:
        return str(self.entry["name"])

    @property
    def count(self) -> int:
        return int(self.entry.get("count", 1))

    @property
    def hostname_format(self) -> str:
        word = "novacompute" if self.name == "Compute" else self.name.lower()
        return str(self.entry.get("hostname_format", f"%stackname%-{word}-%index%"))

    def generated_name(self, index: int) -> str:
        return self.hostname_format.replace("%stackname%", self.stack).replace(
            "%index%", str(index)
        )


def expand(entries: list[Record], stack: str, proper: ProperName, mistakes: Mistakes) -> list[Role]:
    roles: dict[str, Role] = {}
    for entry in entries:
        role = Role(entry, stack)
        if role.name in roles:
            first = roles[role.name].entry.line
            mistakes.error(entry.line, f"The role on line {first} has this name. Merge the two.")
            continue
        if role.name in (stack, *ANSIBLE_GROUPS):
            mistakes.error(entry.line, f"The inventory has a group {role.name}. Rename the role.")
        roles[role.name] = role
        _fill(role, proper, mistakes)
    _check_hosts([host for role in roles.values() for host in role.hosts], mistakes)
    return list(roles.values())


def _fill(role: Role, proper: ProperName, mistakes: Mistakes) -> None:
    defaults = role.entry.get("defaults", Record(role.entry.line))
    default_networks = _networks(defaults, proper, mistakes)
    default_networks.setdefault(CTLPLANE, Record(role.entry.line, network=CTLPLANE))
    default_config = _config(defaults, proper)
    instances = _instances(role, mistakes)
    for instance, index in zip(instances, _indexes(role, instances), strict=True):
        networks = _networks(instance, proper, mistakes)
        own_ctlplane = networks.get(CTLPLANE)
        networks |= {name: each for name, each in default_networks.items() if name not in networks}
        config = _config(instance, proper)
        host = Host(
            _own_name(instance) or role.generated_name(index),
            role.name,
            index,
            instance.over(defaults),
            networks,
            config.over(default_config),
            config,
        )
        role.hosts.append(host)
        if host.managed and own_ctlplane and "vif" not in own_ctlplane.lines:
            message = "A managed node's ctlplane with no `vif` is read as `vif: true`."
            mistakes.warn(role.entry.line_of("instances"), message)


def _instances(role: Role, mistakes: Mistakes) -> list[Record]:
    entry = role.entry
    listed: list[Record] = entry.get("instances", [])
    wanted = sum(instance.get("provisioned", True) for instance in listed)
    if wanted > role.count and not entry.refused("count"):
        mistakes.error(
            entry.line_of("count"),
            f"{role.name} has a count of {role.count} but {counted(wanted, 'instance')}."
            f" Write `count: {wanted}`, or mark some `provisioned: false`.",
        )
    if role.count > 1 and "%index%" not in role.hostname_format:
        message = f"This gives all {role.count} nodes one name. Put %index% in it."
        mistakes.error(entry.line_of("hostname_format"), message)
        return []
    line = entry.line_of("hostname_format", "count")
    return [*listed, *(Record(line) for _ in range(role.count - wanted))]


def _own_name(instance: Record) -> str | None:
    return instance.get("hostname") or instance.get("name")


def _indexes(role: Role, instances: list[Record]) -> list[int]:
    """A name that the format yields keeps its index. The others take the lowest that are free."""
    span = range(role.count + len(role.entry.get("instances", ())))
    by_name: dict[str | None, int] = {role.generated_name(index): index for index in reversed(span)}
    own = [by_name.get(_own_name(instance)) for instance in instances]
    taken = set(own)
    free = (index for index in itertools.count() if index not in taken)
    return [next(free) if index is None else index for index in own]


def _networks(source: Record, proper: ProperName, mistakes: Mistakes) -> dict[str, Record]:
    if source.get("nics") and source.get("networks"):
        message = "`nics` and `networks` exclude each other. List these there, with `vif: true`."
        mistakes.error(source.line_of("nics"), message)
    nics = [nic.over(Record(nic.line, vif=True)) for nic in source.get("nics", ())]
    networks: dict[str, Record] = {}
    for entry in source.get("networks") or nics:
        name = proper(entry["network"], entry.line_of("network"))
        if name in networks:
            first = networks[name].line
            mistakes.warn(entry.line, f"{name} is also on line {first}. This one counts.")
        networks[name] = entry
    return networks


def _config(source: Record, proper: ProperName) -> Record:
    config: Record = source.get("network_config", Record(source.line))
    if names := config.get("default_route_network"):
        line = config.line_of("default_route_network")
        config["default_route_network"] = [proper(name, line) for name in names]
    if groups := config.get("dns_search_domains"):
        config["dns_search_domains"] = [domain for group in groups for domain in group]
    return config


def _check_hosts(hosts: list[Host], mistakes: Mistakes) -> None:
    hostnames: dict[str, Host] = {}
    nodes: dict[str, Host] = {}
    for host in hosts:
        entry = host.entry
        line = entry.line_of("hostname", "name")
        try:
            shapes.dns_name(f"{host.hostname}.x")  # as it stands in a longer name
            shapes.dns_name(host.hostname)
        except ValueError as error:
            message = f"The hostname {quote(host.hostname)} {error}. Give another."
            mistakes.error(line, message, "hostname")
        if (other := hostnames.setdefault(host.key, host)) is not host:
            message = f"{host.hostname} is also the hostname from line {other.entry.line}."
            mistakes.error(line, f"{message} Rename one.", "twice")
        if not host.provisioned:
            continue
        if "name" in entry and (other := nodes.setdefault(entry["name"], host)) is not host:
            message = f"The node {entry['name']} is also on line {other.entry.line}. Name another."
            mistakes.error(entry.line_of("name"), message)
        if not host.managed and "management_ip" not in entry.lines:
            _check_address(host, mistakes)


def _check_address(host: Host, mistakes: Mistakes) -> None:
    """Of a node that is not managed, and so already has one."""
    if {"fixed_ip", "port"} & host.networks[CTLPLANE].lines.keys():
        return
    remedy = "List it in `instances` with a `management_ip`, or with a `fixed_ip` on ctlplane."
    if any("fixed_ip" in network.lines for network in host.networks.values()):
        message = f"{host.hostname} is not managed, and may lack the ctlplane address that it gets."
        mistakes.warn(host.entry.line, f"{message} {remedy}", "unreachable")
    else:
        message = f"{host.hostname} is not managed, so its address must be known."
        mistakes.error(host.entry.line, f"{message} {remedy}", "unreachable")
