"""Creating, changing and deleting the port forwardings of a floating IP."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache, partial
from itertools import pairwise
from operator import attrgetter

from sqlalchemy import bindparam, func, select

from kaon.errors import BadRequest, Conflict
from kaon.networking.model.base import patched
from kaon.networking.model.context import Context
from kaon.networking.model.port_addresses import fixed_ips_of
from kaon.networking.model.port_forwardings import (
    MAX_FORWARDED_PORTS,
    MAX_FORWARDINGS,
    PORT_FORWARDINGS,
    PortForwarding,
    PortForwardingDraft,
    PortForwardingPatch,
    PortRange,
)
from kaon.networking.model.ports import PORTS
from kaon.networking.model.routers import FLOATING_IPS, ROUTERS, FloatingIp
from kaon.networking.model.topology import outsides_by_id
from kaon.networking.operations import floating_ips
from kaon.networking.subjects.routers import dependencies, validation
from kaon.store.tables import replace
from kaon.store.transaction import Transaction

_stored = PORT_FORWARDINGS.c
_WIDTH = _stored.external_port_end - _stored.external_port_start + 1
_IN_USE = (
    select(func.count(), func.coalesce(func.sum(_WIDTH), 0))
    .join_from(FLOATING_IPS.sql, PORT_FORWARDINGS.sql)
    .where(FLOATING_IPS.c.project_id == bindparam("project_id"))
)


def lock_targets(ctx: Context, drafts: list[PortForwardingDraft]) -> None:
    floating = FLOATING_IPS.fetch(ctx, drafts[0].floatingip_id)
    _lock_targets(ctx, floating, list(map(_drafted, drafts)))


def create(
    ctx: Context, drafts: list[PortForwardingDraft], parents: Mapping[str, FloatingIp]
) -> None:
    [floating], new = parents.values(), list(map(_drafted, drafts))  # the path names the parent
    if floating.port_id:
        message = f"Floating IP {floating.id} leads to port {floating.port_id}. Disassociate it."
        raise Conflict(message, "FloatingIPPortAlreadyAssociated")
    _claim(ctx.tx, floating.project_id, len(new), sum(len(each.external_ports) for each in new))
    _lock_targets(ctx, floating, new)  # they are held, unless the router has changed meanwhile
    _check_ports_have_no_floating_ip(ctx, new)
    routed = replace(floating, router_id=_router_for(ctx, floating, new))
    _check_overlaps(ctx.tx, new)
    PORT_FORWARDINGS.add(ctx.tx, new)
    FLOATING_IPS.change(ctx.tx, floating, routed, parts_changed=True)
    if not floating.router_id:
        for topology in outsides_by_id(ctx.tx, [routed.router_id]).values():
            validation.check_can_forward(ctx.tx, topology)


def lock_new_target(ctx: Context, before: PortForwarding, patch: PortForwardingPatch) -> None:
    if _destination(after := _patched(before, patch)) != _destination(before):
        _lock_targets(ctx, FLOATING_IPS.fetch(ctx, before.floatingip_id), [after])
    else:  # its ports may not overlap with those that another floating IP leads there
        PORTS.lock(ctx.tx, [before.internal_port_id])


def update(ctx: Context, before: PortForwarding, patch: PortForwardingPatch) -> None:
    if (after := _patched(before, patch)) == before:
        return
    floating = FLOATING_IPS.fetch(ctx, before.floatingip_id, as_admin=True)
    _claim(ctx.tx, floating.project_id, 0, len(after.external_ports) - len(before.external_ports))
    if _destination(after) != _destination(before):
        _check_ports_have_no_floating_ip(ctx, [after])
        _router_for(ctx, floating, [after])
        dependencies.note_forwardings_gone(ctx.tx, [before])
    _check_overlaps(ctx.tx, [after])
    PORT_FORWARDINGS.change(ctx.tx, before, after)
    FLOATING_IPS.change(ctx.tx, floating, floating, parts_changed=True)


def delete(ctx: Context, forwarding: PortForwarding) -> None:
    dependencies.remove_forwardings(ctx.tx, [forwarding])


def _drafted(draft: PortForwardingDraft) -> PortForwarding:
    external = _range("external", draft.external_port, draft.external_port_range)
    internal = _range("internal", draft.internal_port, draft.internal_port_range)
    return _checked(
        PortForwarding(
            id=draft.id,
            description=draft.description,
            floatingip_id=draft.floatingip_id,
            protocol=draft.protocol,
            external_port_start=external[0],
            external_port_end=external[1],
            internal_port_id=draft.internal_port_id,
            internal_ip_address=draft.internal_ip_address,
            internal_port_start=internal[0],
            internal_port_end=internal[1],
        )
    )


def _patched(before: PortForwarding, patch: PortForwardingPatch) -> PortForwarding:
    after = patched(before, patch)
    if patch.external_port or patch.external_port_range:
        start, end = _range("external", patch.external_port, patch.external_port_range)
        after = replace(after, external_port_start=start, external_port_end=end)
    if patch.internal_port or patch.internal_port_range:
        start, end = _range("internal", patch.internal_port, patch.internal_port_range)
        after = replace(after, internal_port_start=start, internal_port_end=end)
    return _checked(after)


def _range(side: str, port: int | None, ports: PortRange | None) -> PortRange:
    """A reply has both spellings, so a request may too, if they agree."""
    if port and ports in (None, (port, port)):
        return port, port
    if ports and not port:
        return ports
    raise BadRequest(f"Give either {side}_port or {side}_port_range.", "BadRequest")


def _checked(forwarding: PortForwarding) -> PortForwarding:
    if len(forwarding.internal_ports) not in (1, len(forwarding.external_ports)):
        raise BadRequest(
            f"External ports {_text(forwarding.external_ports)} lead to one internal port or to as"
            f" many, not to {_text(forwarding.internal_ports)}.",
            "BadRequest",
        )
    return forwarding


def _text(ports: range) -> str:
    return f"{ports[0]}:{ports[-1]}"


def _destination(forwarding: PortForwarding) -> tuple[str, str]:
    return forwarding.internal_port_id, forwarding.internal_ip_address


def _claim(tx: Transaction, project_id: str, more_forwardings: int, more_ports: int) -> None:
    if more_ports <= 0:
        return
    tx.lock_name(f"quota {project_id} port_forwarding")
    [(forwardings, ports)] = tx.tuples(_IN_USE, project_id=project_id)
    for what, used, more, limit in (
        ("port forwardings", forwardings, more_forwardings, MAX_FORWARDINGS),
        ("forwarded ports", ports, more_ports, MAX_FORWARDED_PORTS),
    ):
        if more and used + more > limit:
            raise Conflict(
                f"A project has at most {limit} {what}. This one has {used}, and asks for {more}"
                " more. To reach all of a guest's ports, associate a floating IP with it.",
                "OverQuota",
            )


def _lock_targets(ctx: Context, floating: FloatingIp, wanted: Sequence[PortForwarding]) -> None:
    """As for an association, the router is found with no lock, and again afterwards."""
    if ctx.tx.has_concurrent_writers:
        ROUTERS.lock(ctx.tx, _routers_to(ctx, floating, wanted) - {""}, shared=True)
        PORTS.lock(ctx.tx, {each.internal_port_id for each in wanted})


def _routers_to(ctx: Context, floating: FloatingIp, wanted: Sequence[PortForwarding]) -> set[str]:
    """With an empty ID for a subnet that no router joins to the floating IP's network."""
    port_ids, routers = {each.internal_port_id for each in wanted}, set()
    # Addresses first: a port that is deleted meanwhile must not seem to be there without any.
    held, ports = fixed_ips_of(ctx.tx, port_ids), PORTS.fetch_all(ctx, port_ids)
    nearest = cache(partial(floating_ips.nearest_router, ctx))
    for port_id, address in set(map(_destination, wanted)):
        floating_ips.check_may_lead_to(ctx, floating, port := ports[port_id])
        subnet_ids = {ip.ip_address: ip.subnet_id for ip in held[port_id]}
        if address not in subnet_ids:
            choices = ", ".join(subnet_ids) or "it has none"
            message = f"internal_ip_address must be an address of port {port_id}: {choices}."
            raise BadRequest(message, "BadRequest")
        routers.add(nearest(subnet_ids[address], port.project_id, floating.floating_network_id))
    return routers


def _router_for(ctx: Context, floating: FloatingIp, wanted: Sequence[PortForwarding]) -> str:
    routers = _routers_to(ctx, floating, wanted)
    if "" in routers:
        raise BadRequest(
            f"External network {floating.floating_network_id} is not reachable from the subnet of"
            " internal_ip_address. Connect them with a router first.",
            "BadRequest",
        )
    if len(routers := routers | {floating.router_id or min(routers)}) > 1:
        raise BadRequest(
            f"The port forwardings of floating IP {floating.id} must all go through one router,"
            f" not through {' and '.join(sorted(routers)[:2])}.",
            "BadRequest",
        )
    return routers.pop()


def _check_ports_have_no_floating_ip(ctx: Context, wanted: Sequence[PortForwarding]) -> None:
    ports = PORTS.fetch_all(ctx, {each.internal_port_id for each in wanted})
    for floating in FLOATING_IPS.find_among(ctx.tx, "port_id", ports):
        raise Conflict(
            f"Port {floating.port_id} has floating IP {floating.floating_ip_address}, so it takes"
            " no port forwarding.",
            "PortHasBindingFloatingIP",
        )


def _check_overlaps(tx: Transaction, wanted: Sequence[PortForwarding]) -> None:
    """The internal ports are what tells a reply's floating IP, so they cannot be shared either."""
    port_ids = {each.internal_port_id for each in wanted}
    siblings = PORT_FORWARDINGS.find(tx, floatingip_id=wanted[0].floatingip_id)
    to_same_ports = PORT_FORWARDINGS.find_among(tx, "internal_port_id", port_ids)
    _check_apart("external", [*siblings, *wanted], attrgetter("floatingip_id"))
    _check_apart("internal", [*to_same_ports, *wanted], _destination)


def _check_apart(
    side: str, forwardings: Sequence[PortForwarding], place: Callable[[PortForwarding], Hashable]
) -> None:
    """Of two with one ID, the later counts."""
    taken: dict[tuple[Hashable, str], list[range]] = defaultdict(list)
    for each in {each.id: each for each in forwardings}.values():
        ports = each.external_ports if side == "external" else each.internal_ports
        taken[place(each), each.protocol].append(ports)
    for (_, protocol), ranges in taken.items():
        for lower, upper in pairwise(sorted(ranges, key=attrgetter("start"))):
            if upper.start in lower:
                raise BadRequest(
                    f"Two port forwardings would share {side} {protocol} ports: {_text(lower)}"
                    f" and {_text(upper)}.",
                    "BadRequest",
                )
