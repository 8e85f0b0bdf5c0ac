"""A port's bindings to several hosts, by which Nova prepares a migration and then commits it.

The active binding is in the port's own fields. The others are rows of their own, and hold no
bandwidth: while a server moves, Nova's allocations cover both hosts.
"""

from kaon.errors import ApiError, BadRequest, Conflict, NotFound
from kaon.networking.model.base import given, patched
from kaon.networking.model.context import Context
from kaon.networking.model.networks import NETWORKS
from kaon.networking.model.port_addresses import addressed_segments, fixed_ips_of
from kaon.networking.model.ports import INACTIVE_BINDINGS, PORTS, InactiveBinding, Port, PortPatch
from kaon.networking.operations import ports
from kaon.networking.subjects import trunks
from kaon.networking.subjects.bandwidth import claims
from kaon.networking.subjects.ports import binding, virtual_ips

MAX_INACTIVE = 16

Binding = Port | InactiveBinding


def find(ctx: Context, port: Port, host: str) -> Binding:
    if host == port.binding_host_id:
        return port
    if found := INACTIVE_BINDINGS.get(ctx.tx, port_id=port.id, binding_host_id=host):
        return found
    message = f"Binding for port {port.id} for host {host[:255]} could not be found."
    raise NotFound(message, "PortBindingNotFound")


def check_can_move(port: Port) -> None:
    if not port.device_owner.startswith(("compute:", "manila:")):
        message = f"Port {port.id} is no server's or share's, so it has one binding at most."
        raise BadRequest(message, "BadRequest")


def create(ctx: Context, port: Port, asked: PortPatch) -> Binding:
    others = INACTIVE_BINDINGS.find(ctx.tx, port_id=port.id)
    if asked.binding_host_id in [port.binding_host_id, *(each.binding_host_id for each in others)]:
        message = f"Binding for port {port.id} on host {asked.binding_host_id} already exists."
        raise Conflict(message, "PortBindingAlreadyExists")
    if len(others) >= MAX_INACTIVE:
        raise Conflict(f"Port {port.id} has {MAX_INACTIVE} inactive bindings. Delete some.")
    held = fixed_ips_of(ctx.tx, [port.id])[port.id]
    if parent_id := virtual_ips.a_parent(ctx.tx, port, [ip.ip_address for ip in held]):
        raise virtual_ips.refusal(port, parent_id)
    return _prepare(ctx, port, asked) if port.binding_host_id else _make_active(ctx, port, asked)


def update(ctx: Context, port: Port, found: Binding, asked: PortPatch) -> Binding:
    if given(asked.binding_host_id, found.binding_host_id) != found.binding_host_id:
        raise BadRequest("A binding's host cannot change. Create another binding.")
    whole = _as_patch(patched(found, asked))
    return _make_active(ctx, port, whole) if found is port else _prepare(ctx, port, whole)


def delete(ctx: Context, port: Port, found: Binding) -> None:
    if found is port:
        ports.update(ctx, port, PortPatch(binding_host_id=""))
    else:
        INACTIVE_BINDINGS.delete(ctx.tx, port_id=port.id, binding_host_id=found.binding_host_id)


def activate(ctx: Context, port: Port, found: Binding) -> Port:
    if found is port:
        message = f"Binding for port {port.id} on host {port.binding_host_id} is already active."
        raise Conflict(message, "PortBindingAlreadyActive")
    try:
        moved = _make_active(ctx, port, _as_patch(found))
    except Conflict as refusal:  # Nova takes any 409 here to mean that it is active already
        raise ApiError(str(refusal), "PortBindingError", 422) from None
    if port.binding_host_id:
        INACTIVE_BINDINGS.insert(ctx.tx, [_as_inactive(binding.unbound(port, None))])
    return moved


def _make_active(ctx: Context, port: Port, asked: PortPatch) -> Port:
    changed = ports.update(ctx, port, asked)
    _check_bound(changed, changed.binding_failure_reason)
    return changed


def _prepare(ctx: Context, port: Port, asked: PortPatch) -> InactiveBinding:
    trial = patched(port, asked)
    trial = binding.Binder(ctx, [trial]).bind(trial, addressed_segments(ctx.tx, [port.id])[port.id])
    _check_bound(
        trial,
        trial.binding_failure_reason
        or claims.obstacle(ctx, trial, NETWORKS.fetch(ctx, port.network_id, as_admin=True))
        or trunks.obstacle(ctx, trial),
    )
    INACTIVE_BINDINGS.delete(ctx.tx, port_id=port.id, binding_host_id=trial.binding_host_id)
    INACTIVE_BINDINGS.insert(ctx.tx, [prepared := _as_inactive(trial)])
    PORTS.revise(ctx.tx, port)
    return prepared


def _as_patch(found: Binding) -> PortPatch:
    return PortPatch(
        binding_host_id=found.binding_host_id,
        binding_vnic_type=found.binding_vnic_type,
        binding_profile=found.binding_profile,
    )


def _as_inactive(port: Port) -> InactiveBinding:
    return InactiveBinding(
        port_id=port.id,
        binding_host_id=port.binding_host_id,
        binding_vnic_type=port.binding_vnic_type,
        binding_profile=port.binding_profile,
        binding_vif_type=port.binding_vif_type,
        binding_vif_details=port.binding_vif_details,
        segment_id=port.segment_id,
    )


def _check_bound(port: Port, reason: str | None) -> None:
    if reason:
        message = f"Port {port.id} cannot be bound to host {port.binding_host_id}. {reason}"
        raise Conflict(message, "PortBindingError")
