"""Plans Ironic's part: a node for each managed host, its VIFs, and the record of its addresses.

Kaon picks the node itself and has Ironic reserve just that one, so a shortage is found before any
write. The reservation is an allocation named after the host, as TripleO's was.
"""

from collections.abc import Collection
from functools import partial
from ipaddress import ip_address

from kaon.provision import environment, ports
from kaon.provision.addressing import Claim
from kaon.provision.fleet import Host
from kaon.provision.mistakes import Mistakes, choices
from kaon.provision.node_ports import NODE_TAG, Member
from kaon.provision.plan import Job, Plan
from kaon.provision.site import STACK_TAG, Site
from kaon.remote.cloud import Json
from kaon.remote.ironic import Ironic, Nic
from kaon.rest.values import quote

EXTRA_KEY = "tripleo_networks"
_DEPLOYED = ("active", "deploy failed", "wait call-back", "error", "rescue")


class Baremetal:
    def __init__(self, ironic: Ironic, site: Site, stack: str, mistakes: Mistakes) -> None:
        self._ironic, self._site, self._stack, self._mistakes = ironic, site, stack, mistakes
        by_name = sorted(ironic.nodes(), key=lambda node: node["name"] or node["uuid"])
        self._nodes = {node["uuid"]: node for node in by_name}
        self._names = {node["name"]: node for node in by_name if node["name"]} | self._nodes
        self._allocations = {each["name"]: each for each in ironic.allocations()}
        self._nics = ironic.nics()
        self._attached = {
            nic.vif: node for node, own in self._nics.items() for nic in own if nic.vif
        }
        self._free = {uuid: node for uuid, node in self._nodes.items() if not _obstacle(node)}
        self._chosen: dict[Member, Json] = {}

    def assign(self, members: list[Member]) -> None:
        """Hosts that name their node go first, so that no other takes it."""
        managed = [member for member in members if member.host.managed]
        for member in sorted(managed, key=lambda member: "name" not in member.host.entry):
            if not (node := self._node_for(member)):
                # Their subnets may follow from the node, so they would only repeat the mistake.
                for claim in _vifs(member):
                    if not (claim.fixed_ip or "subnet" in claim.entry):
                        del member.claims[claim.network.name]
                continue
            self._chosen[member] = node
            self._free.pop(node["uuid"], None)
            cabled = frozenset(
                nic.physical_network or "" for nic in self._nics.get(node["uuid"], ())
            )
            for claim in member.claims.values():
                claim.tags = {**claim.tags, NODE_TAG: node["uuid"]}
                claim.physical_networks = cabled

    def plan_reservations(self, plan: Plan) -> None:
        """Before the ports change: this also detaches those that stop being VIFs."""
        jobs: list[Job] = []
        for member, node in self._chosen.items():
            if not self._reserved(member.host):
                plan.note("reserve", "node", _name(node), f"for {member.host.hostname}")
                jobs.append(partial(self._reserve, member.host, node))
        # On SQLite, Ironic fails allocations that are made at the same time.
        plan.step("Reserving nodes", jobs, in_order=True)
        self._plan_detaching(plan, [port for member in self._chosen for port in _not_vifs(member)])

    def plan_attachments(self, plan: Plan) -> None:
        jobs: list[Job] = []
        for member, node in self._chosen.items():
            vifs = [claim for claim in _vifs(member) if not self._is_plugged(claim, node)]
            for claim in vifs:
                plan.note("attach", "VIF", claim.name, f"to {_name(node)}")
            if self._is_outdated(member, node):
                plan.note("update", "node", _name(node), f"extra.{EXTRA_KEY}")
            jobs.append(partial(self._finish, member, node, vifs))
        plan.step("Attaching VIFs", jobs)

    def plan_release(self, plan: Plan, members: list[Member]) -> None:
        jobs: list[Job] = []
        undeployed = set()
        for member in members:
            host, allocation = member.host, self._allocation(member.host)
            # TripleO's allocations name no stack, so only the ports can tell that it is this one's.
            if allocation and (STACK_TAG in allocation["extra"] or member.surplus):
                node = self._nodes.get(allocation["node_uuid"])
                deployed = node and node["provision_state"] in _DEPLOYED
                detail = f"from {host.hostname}" + ", whose disks Ironic may erase" * bool(deployed)
                plan.note(
                    "undeploy" if deployed else "release", "node", _name(node or allocation), detail
                )
                jobs.append(partial(self._release, allocation, node))
                undeployed |= {allocation["node_uuid"]} if deployed else set()
        held = [port for member in members for port in member.surplus]
        # Undeploying detaches them, at the right moment.
        self._plan_detaching(
            plan, [p for p in held if self._attached.get(p["id"]) not in undeployed]
        )
        plan.step("Releasing nodes", jobs)

    def _allocation(self, host: Host) -> Json | None:
        allocation = self._allocations.get(host.hostname)
        stack = allocation and allocation["extra"].get(STACK_TAG, self._stack)
        return allocation if stack == self._stack else None

    def _reserved(self, host: Host) -> Json | None:
        allocation = self._allocation(host)
        return self._nodes.get(allocation["node_uuid"]) if allocation else None

    def _node_for(self, member: Member) -> Json | None:
        host, name = member.host, member.host.entry.get("name")
        reserved = self._reserved(host)
        node = self._names.get(name) if name else reserved or self._first_free(member)
        if host.hostname in self._allocations and not self._allocation(host):
            problem = f"Another stack has a node reserved for {host.hostname}. Rename the host."
        elif node is None and name:
            known = self._names.keys() - self._nodes.keys()
            problem = f"Ironic has no node {quote(name)}. {choices(name, known)}"
        elif node is None:
            problem = (
                f"Ironic has no available node left for {host.hostname} with its resource class,"
                " profile, capabilities, traits and NICs. Enrol more, or lower the count."
            )
        elif reserved and reserved is not node:
            problem = f"{host.hostname} has the node {_name(reserved)}. Unprovision it first."
        elif not reserved and (obstacle := _obstacle(node, named=True)):
            problem = f"The node {_name(node)} {obstacle}. Make it available, or name another."
        elif claim := self._unpluggable(member, node):
            problem = (
                f"The node {_name(node)} has no free NIC on the physical network of {claim.name}."
                " Add a port to it in Ironic, or detach an old VIF."
            )
        else:
            return node
        self._mistakes.error(host.entry.line_of("name", "hostname"), problem, "node")
        return None

    def _first_free(self, member: Member) -> Json | None:
        suited = (node for node in self._free.values() if _suits(node, member.host))
        return next((node for node in suited if not self._unpluggable(member, node)), None)

    def _unpluggable(self, member: Member, node: Json) -> Claim | None:
        if node["network_interface"] == "noop":
            return None
        leaving = {None, *(port["id"] for port in _not_vifs(member))}
        free: list[Nic] = [nic for nic in self._nics.get(node["uuid"], ()) if nic.vif in leaving]
        free.sort(key=lambda nic: nic.physical_network is None)  # as Ironic prefers them
        for claim in _vifs(member):
            if claim.port and self._attached.get(claim.port["id"]) == node["uuid"]:
                continue
            fitting = [nic for nic in free if nic.physical_network in (None, *_physnets(claim))]
            if not fitting:
                return claim
            free.remove(fitting[0])
        return None

    def _is_plugged(self, claim: Claim, node: Json) -> bool:
        if not claim.port or claim.port.get("binding:host_id") != node["uuid"]:
            return False
        # The noop interface keeps no record of its VIFs.
        return claim.port["id"] in self._attached or node["network_interface"] == "noop"

    def _is_outdated(self, member: Member, node: Json) -> bool:
        if any(claim.target for claim in member.claims.values()):
            return True
        return bool(node["extra"].get(EXTRA_KEY) != environment.port_map(self._site, member.claims))

    def _plan_detaching(self, plan: Plan, leaving: list[Json]) -> None:
        jobs: list[Job] = []
        for port in leaving:
            if node := self._attached.get(port["id"]):
                plan.note("detach", "VIF", port["name"], f"from {_name(self._nodes[node])}")
                jobs.append(partial(self._ironic.detach, node, port["id"]))
        plan.step("Detaching VIFs", jobs)

    def _reserve(self, host: Host, node: Json) -> None:
        if failed := self._allocation(host):
            self._ironic.release(failed)
        self._ironic.reserve(node, host.hostname, {STACK_TAG: self._stack})

    def _finish(self, member: Member, node: Json, vifs: list[Claim]) -> None:
        for claim in vifs:
            assert claim.port
            if claim.port["id"] not in self._attached:
                if claim.port.get("binding:host_id"):  # Ironic sets the MAC, which a binding fixes
                    ports.update(self._site, claim, {"binding:host_id": ""})
                self._ironic.attach(node["uuid"], claim.port["id"])
            binding = {"binding:host_id": node["uuid"], "binding:vnic_type": "baremetal"}
            ports.update(self._site, claim, binding)
        if self._is_outdated(member, node):
            addresses = environment.port_map(self._site, member.claims)
            self._ironic.set_extra(node["uuid"], EXTRA_KEY, addresses)

    def _release(self, allocation: Json, node: Json | None) -> None:
        if node and EXTRA_KEY in node["extra"]:
            self._ironic.set_extra(node["uuid"], EXTRA_KEY, None)
        if node and node["provision_state"] in _DEPLOYED:
            self._ironic.undeploy(node["uuid"])
        self._ironic.release(allocation)


def _name(node: Json) -> str:
    return str(node["name"] or node["uuid"])


def _vifs(member: Member) -> list[Claim]:
    return [claim for name, claim in member.claims.items() if member.host.is_vif(name)]


def _not_vifs(member: Member) -> list[Json]:
    plain = (claim for name, claim in member.claims.items() if not member.host.is_vif(name))
    return [*member.surplus, *(claim.port for claim in plain if claim.port)]


def _physnets(claim: Claim) -> Collection[str | None]:
    subnets = claim.network.subnets
    if claim.fixed_ip:
        subnets = [subnet for subnet in subnets if ip_address(claim.fixed_ip) in subnet.cidr]
    elif name := claim.entry.get("subnet"):
        subnets = [subnet for subnet in subnets if name in (subnet.name, subnet.id)]
    elif claim.held:
        subnets = [subnet for subnet in subnets if subnet.id == claim.held[0]["subnet_id"]]
    routed = {subnet.physical_network for subnet in subnets} - {None}
    return routed or {segment["physical_network"] for segment in claim.network.segments}


def _obstacle(node: Json, *, named: bool = False) -> str | None:
    """A node that is already deployed is taken only by name."""
    if node["instance_uuid"]:  # an allocation sets it too
        return "is reserved for something else"
    if named and node["provision_state"] == "active":
        return None
    if node["provision_state"] != "available":
        return f"is in the state {node['provision_state']}"
    if node["maintenance"]:
        return "is in maintenance"
    if not (node["power_state"] and node["resource_class"]):
        return "has no known power state, or no resource class"
    return None


def _suits(node: Json, host: Host) -> bool:
    entry = host.entry
    offered = node["properties"].get("capabilities") or {}
    if isinstance(offered, str):
        offered = dict(pair.strip().partition(":")[::2] for pair in offered.split(","))
    wanted = {
        **entry.get("capabilities", {}),
        **({"profile": entry["profile"]} if "profile" in entry else {}),
    }
    return bool(
        node["resource_class"] == entry.get("resource_class", "baremetal")
        and entry.get("conductor_group", "").lower() in ("", node["conductor_group"])
        and set(entry.get("traits", ())) <= set(node["traits"])
        and all(str(offered.get(key)).lower() == value.lower() for key, value in wanted.items())
    )
