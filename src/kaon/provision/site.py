"""What the cloud holds, read in a few requests whatever its size."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Any
from urllib.parse import urlencode

from kaon.errors import KaonError
from kaon.provision.mistakes import Mistakes, choices
from kaon.remote.cloud import Cloud, Json
from kaon.rest.values import quote

CTLPLANE = "ctlplane"
NO_CTLPLANE = """\
The network ctlplane does not exist; TripleO's installer used to make it. Put this, with your \
addresses, in a file and give it to `kaon provision networks`:
    - name: ctlplane
      subnets:
        ctlplane-subnet: {ip_subnet: 192.168.24.0/24, gateway_ip: 192.168.24.1}"""

STACK_TAG = "tripleo_stack_name"
NAME_TAG = "tripleo_network_name"
INDEX_TAG = "tripleo_net_idx"
VLAN_TAG = "tripleo_vlan_id"

Cidr = IPv4Network | IPv6Network
Tags = Mapping[str, str | None]  # None: no tag of that name

_EXTENSIONS = ("dns-integration", "segment", "standard-attr-tag")
_PORT_FIELDS = (
    "project_id",
    *("id", "name", "network_id", "fixed_ips", "mac_address", "tags", "dns_name"),
    "binding:host_id",
)


def tag(resource: Json, name: str) -> str | None:
    prefix = f"{name}="
    return next((t.removeprefix(prefix) for t in resource["tags"] if t.startswith(prefix)), None)


def with_tags(held: Iterable[str], wanted: Tags) -> list[str]:
    """Tags of other names are somebody else's, and stay."""
    others = [text for text in held if text.partition("=")[0] not in wanted]
    return sorted([*others, *(f"{name}={v}" for name, v in wanted.items() if v is not None)])


@dataclass(eq=False)
class Subnet:
    fields: Json
    physical_network: str | None

    def __post_init__(self) -> None:
        self.id: str = self.fields["id"]
        self.name: str = self.fields["name"] or self.id
        self.cidr: Cidr = ip_network(self.fields["cidr"])
        self.gateway: str | None = self.fields["gateway_ip"]

    @cached_property
    def routes(self) -> list[Json]:
        pairs = sorted((r["destination"], r["nexthop"]) for r in self.fields["host_routes"])
        return [{"destination": destination, "nexthop": nexthop} for destination, nexthop in pairs]


@dataclass(eq=False)
class Network:
    """`name` is TripleO's `name_lower`, and `title` its `name`."""

    fields: Json
    subnets: list[Subnet]
    segments: list[Json]

    def __post_init__(self) -> None:
        self.id: str = self.fields["id"]
        self.name: str = self.fields["name"]
        self.title = tag(self.fields, NAME_TAG) or self.name
        index = tag(self.fields, INDEX_TAG) or ""
        self._index = int(index) if index.isdecimal() else float("inf")

    def may_adopt(self, port: Json) -> bool:
        """By its name alone. On a shared network, any project can give a port that name."""
        is_trusted = not self.fields["shared"] or port["project_id"] == self.fields["project_id"]
        return is_trusted and not tag(port, STACK_TAG)

    def order(self) -> tuple[bool, float, str]:
        """ctlplane, then the others as in their file."""
        return self.name != CTLPLANE, self._index, self.name


class Site:
    def __init__(self, cloud: Cloud) -> None:
        self.cloud = cloud
        self.extensions = {each["alias"] for each in cloud.get("extensions")["extensions"]}
        if missing := [alias for alias in _EXTENSIONS if alias not in self.extensions]:
            raise KaonError(f"The Networking API lacks the extensions {', '.join(missing)}.")
        self.segments = self.listed("segments")
        physnets = {segment["id"]: segment["physical_network"] for segment in self.segments}
        self.subnets = {
            each["id"]: Subnet(each, physnets.get(each.get("segment_id")))
            for each in self.listed("subnets")
        }
        subnets, segments = defaultdict(list), defaultdict(list)
        for subnet in sorted(self.subnets.values(), key=lambda s: (s.name, s.cidr.version)):
            subnets[subnet.fields["network_id"]].append(subnet)
        for segment in self.segments:
            segments[segment["network_id"]].append(segment)
        self._named: dict[str, list[Network]] = defaultdict(list)
        self._titled: dict[str, str] = {}
        for fields in self.listed("networks"):
            network = Network(fields, subnets[fields["id"]], segments[fields["id"]])
            self._named[network.name].append(network)
            if tag(fields, NAME_TAG):
                self._titled[network.title.lower()] = self._titled[network.name.lower()] = (
                    network.name
                )

    def listed(self, collection: str, **filters: Any) -> list[Json]:
        found: list[Json] = []
        while True:
            page = self.cloud.get(f"{collection}?{urlencode(filters, doseq=True)}")
            found += page[collection]
            links = page.get(f"{collection}_links", ())
            if not (page[collection] and any(link["rel"] == "next" for link in links)):
                return found
            filters["marker"] = found[-1]["id"]

    def ports(self, stack: str, networks: Iterable[Network]) -> list[Json]:
        """The stack's ports, and all others that hold addresses of these networks."""
        mark = f"{STACK_TAG}={stack}"
        ports = self.listed("ports", tags=mark, fields=_PORT_FIELDS)
        for network in networks:
            others = {"network_id": network.id, "not-tags": mark}
            ports += self.listed("ports", fields=_PORT_FIELDS, **others)
        return ports

    def named(self, name: str) -> list[Network]:
        """Projects may have networks of the same name; a tagged one comes before those."""
        networks = self._named.get(name, [])
        return [network for network in networks if tag(network.fields, NAME_TAG)] or networks

    def proper_name(self, name: str, line: int, mistakes: Mistakes) -> str:
        """`InternalApi` for `internal_api` is a slip that TripleO's own examples make."""
        meant = self._titled.get(name.lower(), CTLPLANE if name.lower() == CTLPLANE else name)
        if meant == name or self.named(name):
            return name
        mistakes.warn(line, f"The network {name} is read as {meant}, its name_lower.")
        return meant

    def find(self, name: str, line: int, mistakes: Mistakes) -> Network | None:
        networks = self.named(name)
        if len(networks) == 1:
            return networks[0]
        if networks:
            mistakes.error(line, f"{len(networks)} networks are named {name}. Rename all but one.")
        elif name == CTLPLANE:
            mistakes.error(0, NO_CTLPLANE)
        else:
            known = set(self._titled.values())
            remedy = "Run `kaon provision networks` first."
            if known:
                remedy = f"{choices(name, known)} If new, run `kaon provision networks` first."
            mistakes.error(line, f"The network {quote(name)} does not exist. {remedy}")
        return None
