"""Plans the networks, segments and subnets of a file. Nothing that a file drops is deleted."""

from functools import partial
from itertools import pairwise

from kaon.errors import ApiError, KaonError
from kaon.provision.mistakes import Mistakes
from kaon.provision.network_file import MODE_KEYS, WantedNetwork, WantedSubnet
from kaon.provision.plan import Job, Plan
from kaon.provision.site import CTLPLANE, NAME_TAG, Network, Site, Subnet, Tags, tag, with_tags
from kaon.remote.cloud import Json

_MTU_REMEDY = "Lower its mtu, or raise the server's global_physnet_mtu."


def plan(site: Site, networks: list[WantedNetwork], mistakes: Mistakes) -> Plan:
    planner = _Planner(site, mistakes)
    domain = _cloud_domain(site, networks, mistakes)
    for network in networks:
        planner.add(network, network.fields(domain))
    return planner.finish()


def _cloud_domain(site: Site, networks: list[WantedNetwork], mistakes: Mistakes) -> str:
    domains = [n.fields("localdomain.")["dns_domain"] for n in networks if n.name == CTLPLANE]
    domains += [network.fields["dns_domain"] for network in site.named(CTLPLANE)]
    if not domains:
        mistakes.warn(0, "Nodes will also need a network named ctlplane. It can be in this file.")
    return next(iter(domains), "").partition(".")[2] or "localdomain."


class _Planner:
    def __init__(self, site: Site, mistakes: Mistakes) -> None:
        self._site, self._cloud, self._mistakes = site, site.cloud, mistakes
        self._plan = Plan()
        self._new: list[Json] = []
        self._jobs: list[Job] = []
        self._ids: dict[str, str] = {}  # of networks, by name; new ones appear as they are made
        self._physnets = {
            segment["physical_network"]: segment["network_id"]
            for segment in site.segments
            if segment["network_type"] == "flat"
        }

    def add(self, wanted: WantedNetwork, fields: Json) -> None:
        held = self._existing(wanted)
        if held:
            self._ids[wanted.name] = held.id
            self._update("network", held.fields, fields, wanted.tags)
        else:
            self._plan.note("create", "network", wanted.name)
            flat = {"provider:network_type": "flat", "provider:physical_network": wanted.name}
            self._new.append(fields | flat)
            self._jobs.append(lambda: self._tag("network", self._ids[wanted.name], [], wanted.tags))
        self._check_overlaps(wanted, held)
        spare = not held or any(map(partial(_is_spare, held), held.segments))
        for subnet in wanted.subnets:
            self._add_subnet(wanted, subnet, held)
        if spare and all(subnet.physical_network != wanted.name for subnet in wanted.subnets):
            if held:
                self._plan.note("delete", "segment", f"{wanted.name}'s first", "no subnet uses it")
            else:
                self._claim_physnet(wanted.name, wanted.entry.line, None)
            self._jobs.append(partial(self._drop_spare_segment, wanted.name))

    def finish(self) -> Plan:
        self._plan.step("Networks", [self._create_networks, *self._jobs], in_order=True)
        return self._plan

    def _existing(self, wanted: WantedNetwork) -> Network | None:
        if not self._site.named(wanted.name):
            return None
        held = self._site.find(wanted.name, wanted.entry.line, self._mistakes)
        physical = held and any(segment["physical_network"] for segment in held.segments)
        if held and not (physical or tag(held.fields, NAME_TAG)):
            self._mistakes.error(
                wanted.entry.line,
                f"A project's own network is named {wanted.name} ({held.id}). Rename one of them.",
            )
        return held

    def _check_overlaps(self, wanted: WantedNetwork, held: Network | None) -> None:
        listed = {subnet.fields["name"] for subnet in wanted.subnets}
        blocks = [(s.cidr, s.fields["name"], s.entry.line) for s in wanted.subnets]
        blocks += [
            (s.cidr, s.name, 0) for s in (held.subnets if held else ()) if s.name not in listed
        ]
        for one, other in pairwise(sorted(blocks, key=lambda block: (block[0].version, block[0]))):
            if one[0].overlaps(other[0]):
                self._mistakes.error(
                    max(one[2], other[2]),
                    f"The subnets {one[1]} ({one[0]}) and {other[1]} ({other[0]}) overlap."
                    " Change one; a subnet that exists is found by its name.",
                )

    def _add_subnet(self, network: WantedNetwork, wanted: WantedSubnet, on: Network | None) -> None:
        name, siblings = wanted.fields["name"], on.subnets if on else []
        same = [subnet for subnet in siblings if subnet.name == name]
        if same:
            held = next((subnet for subnet in same if subnet.cidr == wanted.cidr), same[0])
            self._update_subnet(wanted, held, siblings)
            return
        routed = all(subnet.fields.get("segment_id") for subnet in siblings)
        if routed:
            self._claim_physnet(wanted.physical_network, wanted.entry.line, on)
        self._plan.note("create", "subnet", name, f"{wanted.cidr} on {network.name}")
        self._jobs.append(partial(self._create_subnet, network.name, wanted, routed))

    def _claim_physnet(self, physnet: str, line: int, network: Network | None) -> None:
        """A physical network carries one flat segment. One that has no subnet yet can be taken."""
        free = network and all(s.physical_network != physnet for s in network.subnets)
        if self._physnets.get(physnet) not in (None, network.id if network and free else None):
            self._mistakes.error(
                line,
                f"The physical network {physnet} already carries a flat segment."
                " Give another name or `physical_network`.",
            )
        self._physnets[physnet] = "planned"

    def _update_subnet(self, wanted: WantedSubnet, held: Subnet, siblings: list[Subnet]) -> None:
        fixed = {"cidr": (str(held.cidr), str(wanted.cidr))}
        fixed |= {key: (held.fields[key], wanted.fields.get(key)) for key in MODE_KEYS}  # type: ignore[misc]
        if held.physical_network and "physical_network" in wanted.entry:
            fixed["physical_network"] = held.physical_network, wanted.physical_network
        for key, (now, then) in fixed.items():
            if now != then:
                self._mistakes.error(
                    wanted.entry.line,
                    f"The {key} of subnet {held.name} cannot change from {now} to {then}."
                    " Add a subnet of another name, or delete this one first.",
                )
        self._check_gateway(wanted, held)
        # The server adds routes to a routed network's other subnets.
        peers = {(sibling.fields["cidr"], held.gateway) for sibling in siblings}
        peers -= {(r["destination"], r["nexthop"]) for r in wanted.fields["host_routes"]}
        routes = [r for r in held.routes if (r["destination"], r["nexthop"]) not in peers]
        self._update("subnet", held.fields | {"host_routes": routes}, wanted.fields, wanted.tags)

    def _check_gateway(self, wanted: WantedSubnet, held: Subnet) -> None:
        gateway = wanted.fields["gateway_ip"]
        if not gateway or gateway == held.gateway:
            return
        for port in self._site.listed("ports", fixed_ips=f"ip_address={gateway}"):
            if any(
                (ip["subnet_id"], ip["ip_address"]) == (held.id, gateway)
                for ip in port["fixed_ips"]
            ):
                key = "gateway_ip" if held.cidr.version == 4 else "gateway_ipv6"
                self._mistakes.error(
                    wanted.entry.line_of(key),
                    f"The port {port['name'] or port['id']} holds {gateway}, so that cannot be the"
                    f" gateway of {held.name}. Choose another address, or move the port first.",
                )

    def _update(self, kind: str, held: Json, fields: Json, tags: Tags) -> None:
        changed = {key: value for key, value in fields.items() if _differs(held[key], value)}
        if changed:
            self._jobs.append(partial(self._put, kind, held, changed))
        retagged = with_tags(held["tags"], tags) != sorted(held["tags"])
        if retagged:
            self._jobs.append(partial(self._tag, kind, held["id"], held["tags"], tags))
        if changed or retagged:
            self._plan.note(
                "update", kind, held["name"], ", ".join([*changed, *["tags"] * retagged])
            )

    def _put(self, kind: str, held: Json, changed: Json) -> None:
        try:
            self._cloud.put(f"{kind}s/{held['id']}", {kind: changed})
        except ApiError as error:
            remedy = f" {_MTU_REMEDY}" if "mtu" in changed and "MTU" in str(error) else ""
            raise KaonError(f"Cannot change {kind} {held['name']}: {error}{remedy}") from None

    def _tag(self, kind: str, object_id: str, held: list[str], tags: Tags) -> None:
        self._cloud.put(f"{kind}s/{object_id}/tags", {"tags": with_tags(held, tags)})

    def _create_networks(self) -> None:
        """First and together: only the server knows its MTUs, and its refusal leaves nothing."""
        if not self._new:
            return
        try:
            created = self._cloud.post("networks", {"networks": self._new})["networks"]
        except ApiError as error:
            message = f"Nothing was changed: the server refused a network. {error}"
            if "MTU" in message:
                largest = max(self._new, key=lambda network: network["mtu"])
                message += f" {largest['name']} has {largest['mtu']}. {_MTU_REMEDY}"
            raise KaonError(message) from None
        self._ids |= {network["name"]: network["id"] for network in created}

    def _create_subnet(self, network: str, wanted: WantedSubnet, routed: bool) -> None:
        fields = wanted.fields | {"network_id": self._ids[network]}
        try:
            if routed:
                fields["segment_id"] = self._segment(fields["network_id"], wanted)
            subnet = self._cloud.post("subnets", {"subnet": fields})["subnet"]
        except ApiError as error:
            raise KaonError(f"{self._mistakes.path}:{wanted.entry.line}: {error}") from None
        self._tag("subnet", subnet["id"], [], wanted.tags)

    def _segment(self, network_id: str, wanted: WantedSubnet) -> str:
        """It may be the network's first, or be left by a run that was stopped."""
        place = {"network_id": network_id, "physical_network": wanted.physical_network}
        if found := self._site.listed("segments", **place):
            reply = self._cloud.put(
                f"segments/{found[0]['id']}", {"segment": {"name": wanted.segment}}
            )
        else:
            segment = place | {"name": wanted.segment, "network_type": "flat"}
            reply = self._cloud.post("segments", {"segment": segment})
        return str(reply["segment"]["id"])

    def _drop_spare_segment(self, name: str) -> None:
        for segment in self._site.listed("segments", network_id=self._ids[name]):
            if not segment["name"] and segment["physical_network"] == name:
                self._cloud.delete(f"segments/{segment['id']}")


def _is_spare(network: Network, segment: Json) -> bool:
    """Whether it is the one that came with the network, and no subnet relies on it."""
    used = any(s.fields.get("segment_id") in (None, segment["id"]) for s in network.subnets)
    return not (used or segment["name"]) and segment["physical_network"] == network.name


def _differs(held: object, wanted: object) -> bool:
    """Pools and routes come back in any order."""
    if (
        isinstance(held, list)
        and isinstance(wanted, list)
        and all(isinstance(x, dict) for x in wanted)
    ):
        return len(held) != len(wanted) or any(item not in held for item in wanted)
    return held != wanted
