"""Plans a fleet's ports, or their release."""

from dataclasses import dataclass
from functools import partial

from kaon.provision import addressing, fleet, ports
from kaon.provision.baremetal import Baremetal
from kaon.provision.fleet import Host, Role
from kaon.provision.mistakes import Mistakes, some
from kaon.provision.node_ports import GIVEN_TAG, NO_TAGS, NODE_TAG, VIF_TAG, Matcher, Member
from kaon.provision.plan import Plan
from kaon.provision.shapes import Record
from kaon.provision.site import Network, Site, tag
from kaon.remote.cloud import Json
from kaon.remote.ironic import Ironic
from kaon.wording import counted


@dataclass
class Deployment:
    """A file's roles, as one stack in one cloud."""

    site: Site
    stack: str
    roles: list[Role]
    baremetal: Baremetal | None
    mistakes: Mistakes

    @classmethod
    def of(
        cls,
        site: Site,
        ironic: Ironic | None,
        stack: str,
        entries: list[Record],
        mistakes: Mistakes,
    ) -> "Deployment":
        roles = fleet.expand(entries, stack, partial(site.proper_name, mistakes=mistakes), mistakes)
        managed = any(host.managed for role in roles for host in role.hosts)
        baremetal = Baremetal(ironic, site, stack, mistakes) if ironic and managed else None
        return cls(site, stack, roles, baremetal, mistakes)

    @property
    def hosts(self) -> list[Host]:
        return [host for role in self.roles for host in role.hosts]

    def plan(self) -> tuple[Plan, list[Member]]:
        hosts = [host for host in self.hosts if host.provisioned]
        networks = self._networks(hosts)
        existing = self.site.ports(self.stack, networks.values())
        matcher = Matcher(self.site, self.stack, existing, self.mistakes)
        members = matcher.members(hosts, networks)
        self._remark(matcher, members)
        if self.baremetal:
            self.baremetal.assign(members)
        surplus = [port for member in members for port in self._removable(member)]
        claims = [claim for member in members for claim in member.claims.values()]
        gone = {claim.port["id"] for claim in claims if claim.port}
        gone |= {port["id"] for port in surplus if not tag(port, GIVEN_TAG)}
        others = [port for port in existing if port["id"] not in gone]
        sound = addressing.settle(claims, others, self.mistakes)
        settled = set(sound)
        for member in members:
            member.claims = {name: c for name, c in member.claims.items() if c in settled}

        plan = Plan()
        if self.baremetal:
            self.baremetal.plan_reservations(plan)
        self._plan_removal(plan, surplus, set())
        ports.plan_claims(plan, self.site, sound, existing)
        if self.baremetal:
            self.baremetal.plan_attachments(plan)
        return plan, members

    def plan_release(self, *, everything: bool) -> Plan:
        hosts = [host for host in self.hosts if everything or not host.provisioned]
        if not hosts:
            self.mistakes.warn(0, "No node is `provisioned: false`. --all releases every node.")
        owned = Matcher(self.site, self.stack, self.site.ports(self.stack, ()), self.mistakes).owned
        members = [Member(host, surplus=owned.get(host.key, [])) for host in hosts]
        plan = Plan()
        held = [port for member in members for port in member.surplus]
        if self.baremetal:
            self.baremetal.plan_release(plan, [m for m in members if m.host.managed])
        elif any(tag(port, NODE_TAG) for port in held):
            self.mistakes.warn(0, "No Ironic was found, so the nodes stay reserved there.")
        given = {entry["port"] for h in hosts for entry in h.networks.values() if "port" in entry}
        self._plan_removal(plan, [port for m in members for port in self._removable(m)], given)
        return plan

    def _networks(self, hosts: list[Host]) -> dict[str, Network]:
        uses = {(name, e.line_of("network")) for host in hosts for name, e in host.networks.items()}
        found = {name: self.site.find(name, line, self.mistakes) for name, line in sorted(uses)}
        return {name: network for name, network in found.items() if network}

    def _removable(self, member: Member) -> list[Json]:
        """Without its Ironic, deleting a VIF would leave the node attached to nothing."""
        if self.baremetal and member.host.managed:
            return member.surplus
        attached = [port for port in member.surplus if tag(port, VIF_TAG) and tag(port, NODE_TAG)]
        for port in attached:
            message = f"{port['name']} stays: it is a VIF, and no Ironic is there to detach it."
            self.mistakes.warn(member.host.entry.line, message)
        return [port for port in member.surplus if port not in attached]

    def _plan_removal(self, plan: Plan, held: list[Json], named: set[str]) -> None:
        """A port that the operator made goes back to the operator."""
        given = {p["id"]: p for p in held if tag(p, GIVEN_TAG) or named & {p["name"], p["id"]}}
        for port in given.values():
            plan.note("release", "port", port["name"] or port["id"], "it stays, without its tags")
        plan.step("Releasing ports", [partial(self._give_back, port) for port in given.values()])
        ports.plan_deletion(plan, self.site, [port for port in held if port["id"] not in given])

    def _give_back(self, port: Json) -> None:
        if tag(port, NODE_TAG) and port.get("binding:host_id") == tag(port, NODE_TAG):
            self.site.cloud.put(f"ports/{port['id']}", {"port": {"binding:host_id": ""}})
        ports.retag(self.site, port, NO_TAGS)

    def _remark(self, matcher: Matcher, members: list[Member]) -> None:
        """What a reader of the file might expect to happen, and does not."""
        warn = self.mistakes.warn
        if not self.baremetal and (managed := sum(member.host.managed for member in members)):
            nodes = counted(managed, "managed node")
            warn(0, f"No Ironic was found, so nothing was attached to {nodes}.")
        if retired := some(
            h.hostname for h in self.hosts if not h.provisioned and h.key in matcher.owned
        ):
            warn(0, f"Ports are kept for {retired}. --unprovision releases them.")
        if absent := some(sorted(matcher.owned.keys() - {host.key for host in self.hosts})):
            warn(0, f"Ports are kept for {absent}. To release one, list it as not provisioned.")
        for role in self.roles:
            for entry in role.entry.get("ansible_playbooks", ()):
                warn(entry.line, f"{entry['playbook']} is not run. Run it with the inventory.")
