"""Which ports are a host's: those that it has, by whoever made them, and those that it needs."""

from collections import defaultdict
from dataclasses import dataclass, field

from kaon.provision.addressing import Claim
from kaon.provision.fleet import Host
from kaon.provision.mistakes import Mistakes, some
from kaon.provision.site import STACK_TAG, Network, Site, Tags, tag
from kaon.provision.vips import VIP_TAG
from kaon.remote.cloud import Json
from kaon.rest.values import quote

HOST_TAG = "tripleo_hostname"
ROLE_TAG = "tripleo_role"
ROUTE_TAG = "tripleo_default_route"
NODE_TAG = "tripleo_ironic_uuid"
VIF_TAG = "tripleo_ironic_vif_port"
GIVEN_TAG = "kaon_given_port"  # it is remembered after the file has stopped naming it
NO_TAGS: Tags = dict.fromkeys(
    (STACK_TAG, HOST_TAG, ROLE_TAG, ROUTE_TAG, NODE_TAG, VIF_TAG, GIVEN_TAG)
)

# TripleO's other ports carry the stack's tag and a dns_name too.
_NOT_A_NODES = (VIP_TAG, "tripleo_service_vip", "tripleo_ovn_physnet")


@dataclass(eq=False)
class Member:
    """A host, with its claims by network and the ports that it is to give up."""

    host: Host
    claims: dict[str, Claim] = field(default_factory=dict)
    surplus: list[Json] = field(default_factory=list)


def owner(port: Json, stack: str) -> str | None:
    if tag(port, STACK_TAG) != stack or any(tag(port, name) for name in _NOT_A_NODES):
        return None
    return str(tag(port, HOST_TAG) or port["dns_name"] or "").lower() or None


class Matcher:
    def __init__(self, site: Site, stack: str, ports: list[Json], mistakes: Mistakes) -> None:
        self._site, self._stack, self._mistakes = site, stack, mistakes
        self.owned: dict[str, list[Json]] = defaultdict(list)
        self._by_name: dict[tuple[str, str], list[Json]] = defaultdict(list)
        self._given: dict[str, int] = {}  # port ID: the line that names it
        self._listed: set[str] = set()
        for port in ports:
            if host := owner(port, stack):
                self.owned[host].append(port)
            for name in port["name"], port["id"]:
                self._by_name[port["network_id"], name].append(port)

    def members(self, hosts: list[Host], networks: dict[str, Network]) -> list[Member]:
        self._listed = {host.key for host in hosts}
        members = [Member(host, self._claims(host, networks)) for host in hosts]
        for member in members:
            self._match(member)
        return members

    def _claims(self, host: Host, networks: dict[str, Network]) -> dict[str, Claim]:
        claims = {}
        for network in sorted(
            (networks[n] for n in host.networks if n in networks), key=Network.order
        ):
            entry, is_vif = host.networks[network.name], host.is_vif(network.name)
            tags = {
                STACK_TAG: self._stack,
                HOST_TAG: host.hostname,
                ROLE_TAG: host.role,
                ROUTE_TAG: "true" if network.name in host.default_routes else None,
                VIF_TAG: "true" if is_vif else None,
                GIVEN_TAG: "true" if "port" in entry else None,
            }
            name = (
                f"{host.hostname}-{network.name}" if is_vif else f"{host.hostname}_{network.title}"
            )
            claim = Claim(name, host.key, network, entry, tags, given="port" in entry)
            if claim.given:
                claim.port = self._given_port(host, claim)
            if claim.port or "port" not in entry.lines:
                claims[network.name] = claim
        return claims

    def _given_port(self, host: Host, claim: Claim) -> Json | None:
        name, line = claim.entry["port"], claim.entry.line_of("port")
        found = self._by_name.get((claim.network.id, name), [])
        if len(found) != 1:
            problem = "several ports" if found else "no port"
            remedy = "Give its ID." if found else "Create it, or remove this line."
            message = f"The network {claim.network.name} has {problem} {quote(name)}. {remedy}"
        elif first := self._given.get(found[0]["id"]):
            message = (
                f"The port {name} is given to another node on line {first}. Give each its own."
            )
        elif tag(found[0], STACK_TAG) and not self._may_take(host, found[0]):
            message = f"The port {name} belongs to another node, VIP or stack. Name another."
        else:
            self._given[found[0]["id"]] = line
            return found[0]
        self._mistakes.error(line, message)
        return None

    def _may_take(self, host: Host, port: Json) -> bool:
        """TripleO tagged a given port without naming its host."""
        anonymous = tag(port, STACK_TAG) == self._stack and tag(port, ROLE_TAG) == host.role
        if (holder := owner(port, self._stack)) in self._listed:
            return holder == host.key
        return anonymous and not tag(port, HOST_TAG)

    def _match(self, member: Member) -> None:
        held = [
            port for port in self.owned.get(member.host.key, ()) if port["id"] not in self._given
        ]
        settled = set()
        for claim in member.claims.values():
            if claim.given:
                continue
            own = [p for p in held if p["network_id"] == claim.network.id and not tag(p, GIVEN_TAG)]
            own.sort(key=lambda port: _rank(claim, port))
            claim.port = own[0] if own else self._untagged(member.host, claim)
            settled |= {port["id"] for port in own}
            if spare := some(port["name"] or port["id"] for port in own[1:]):
                message = (
                    f"{member.host.hostname} has a second port on {claim.network.name}: {spare}."
                )
                self._mistakes.warn(claim.entry.line, f"{message} It is left alone.")
        member.surplus = [port for port in held if port["id"] not in settled]

    def _untagged(self, host: Host, claim: Claim) -> Json | None:
        """An older Heat's, or one made by a run that was stopped before the server had its tags."""
        network = claim.network
        names = [claim.name, f"{host.hostname}_{network.title}", f"{host.hostname}-{network.title}"]
        ports = (port for name in names for port in self._by_name.get((network.id, name), ()))
        return next((p for p in ports if network.may_adopt(p) and p["id"] not in self._given), None)


def _rank(claim: Claim, port: Json) -> tuple[bool, bool, str]:
    has_it = any(ip["ip_address"] == claim.fixed_ip for ip in port["fixed_ips"])
    return not has_it, not tag(port, VIF_TAG), port["id"]
