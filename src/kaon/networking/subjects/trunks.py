"""What being in a trunk means for a port. A parent has no `vlan_tag`; a subport has one."""

from kaon.errors import Conflict
from kaon.networking.model.context import Context
from kaon.networking.model.port_addresses import addressed_segments
from kaon.networking.model.ports import DOWN, FAILED, PORTS, Port
from kaon.networking.model.trunks import subports_of
from kaon.networking.subjects.ports.binding import Binder
from kaon.store.tables import replace


def check_port_change(before: Port, after: Port) -> None:
    for what, differs in (
        ("binding:host_id", before.binding_host_id != after.binding_host_id),
        ("binding:vnic_type", before.binding_vnic_type != after.binding_vnic_type),
        ("device_owner", before.device_owner != after.device_owner),
    ):
        if differs and before.vlan_tag is not None:
            raise Conflict(
                f"Port {before.id} is a subport of trunk {before.trunk_id}, which sets its"
                f" {what}. Remove it from the trunk first.",
                "PortInUseAsSubPort",
            )


def check_port_unused(port: Port) -> None:
    if port.trunk_id:
        role, kind = ("a subport", "SubPort") if port.vlan_tag else ("the parent", "TrunkParent")
        raise Conflict(f"Port {port.id} is {role} of trunk {port.trunk_id}.", f"PortInUseAs{kind}")


def follow_parent(ctx: Context, parent: Port) -> None:
    """Bind the subports where the parent is, if OVN carries it there."""
    host = parent.binding_host_id if parent.is_on_switch else ""
    own = _subports(ctx, parent)
    if ctx.tx.has_concurrent_writers:
        PORTS.lock(ctx.tx, [port.id for port in own])
        own = _subports(ctx, parent)
    PORTS.mark(ctx.tx, (port.id for port in own))  # they also migrate with the parent
    astray = [p for p in own if p.binding_host_id != host or p.binding_vif_type == FAILED]
    for port, bound in zip(astray, _bound_to(ctx, astray, host), strict=True):
        PORTS.revise(ctx.tx, port, replace(bound, status=DOWN))


def obstacle(ctx: Context, trial: Port) -> str | None:
    """Why a subport could not follow its parent, were that bound as `trial` is."""
    if trial.is_trunk_parent and trial.is_on_switch:
        for port in _bound_to(ctx, _subports(ctx, trial), trial.binding_host_id):
            if port.binding_failure_reason:
                return f"Its subport {port.id} cannot follow. {port.binding_failure_reason}"
    return None


def _subports(ctx: Context, parent: Port) -> list[Port]:
    return subports_of(ctx.tx, [parent.trunk_id])[parent.trunk_id]


def _bound_to(ctx: Context, subports: list[Port], host: str) -> list[Port]:
    trials = [replace(port, binding_host_id=host) for port in subports]
    binder = Binder(ctx, trials, admitted=True)
    addressed_on = addressed_segments(ctx.tx, [port.id for port in subports])
    return [binder.bind(trial, addressed_on[trial.id]) for trial in trials]
