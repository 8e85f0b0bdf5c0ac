"""What filters a port's traffic: port security, security groups and allowed address pairs."""

from collections.abc import Collection, Mapping, Sequence

from msgspec import UNSET

from kaon.errors import BadRequest, Conflict
from kaon.networking.model.base import Maybe, given
from kaon.networking.model.context import Context
from kaon.networking.model.ports import Port, PortDraft
from kaon.networking.model.security import GROUP_MEMBERS, SECURITY_GROUPS, GroupMember, groups_of
from kaon.networking.subjects.security.groups import ensure_default
from kaon.store.tables import replace
from kaon.store.transaction import Transaction

# The IDs of a port's security groups.
Groups = Sequence[str]


def first_groups(ctx: Context, ports: list[Port], drafts: list[PortDraft]) -> dict[str, Groups]:
    """Of new ports: those that they name, or else their project's default one."""
    named = {d.id: d.security_groups for d in drafts if d.security_groups is not UNSET}
    _check_groups(ctx, named.values())
    unsaid = [port for port in ports if port.port_security_enabled and port.id not in named]
    defaults = {key: ensure_default(ctx, key) for key in sorted({p.project_id for p in unsaid})}
    listed = {key: [group_id] if group_id else [] for key, group_id in defaults.items()}
    return {**named, **{port.id: listed[port.project_id] for port in unsaid}}


def checked(ctx: Context, port: Port, groups: Groups) -> Port:
    """With the port's own MAC in each pair that names none."""
    if pairs := port.allowed_address_pairs:
        pairs = tuple(replace(p, mac_address=p.mac_address or port.mac_address) for p in pairs)
        port = replace(port, allowed_address_pairs=pairs)
    if len(pairs) > (limit := ctx.settings.max_address_pairs):
        message = f"A port takes at most {limit} allowed address pairs."
        raise BadRequest(message, "AllowedAddressPairExhausted")
    if len(set(pairs)) < len(pairs):
        raise BadRequest("An allowed address pair is given twice.", "DuplicateAddressPairInRequest")
    if groups and not port.port_security_enabled:
        message = "Port security must be enabled in order to use security groups."
        raise BadRequest(message, "PortSecurityAndIPRequiredForSecurityGroups")
    if pairs and not port.port_security_enabled:
        message = "Port security must be enabled in order to have allowed address pairs."
        raise Conflict(message, "AddressPairAndPortSecurityRequired")
    return port


def save_groups(tx: Transaction, by_port: Mapping[str, Groups]) -> None:
    members = (
        GroupMember(port_id=port_id, security_group_id=group_id)
        for port_id, groups in by_port.items()
        for group_id in groups
    )
    GROUP_MEMBERS.insert(tx, members)


def update(ctx: Context, before: Port, after: Port, wanted: Maybe[Groups]) -> tuple[Port, bool]:
    """The port, and whether its groups have changed."""
    if (
        wanted is UNSET
        and before.port_security_enabled == after.port_security_enabled
        and before.allowed_address_pairs == after.allowed_address_pairs
    ):
        return after, False
    held = groups_of(ctx.tx, [before.id])[before.id]
    if held and wanted is UNSET and not after.port_security_enabled:
        raise Conflict(
            f"Port {before.id} has security groups. Remove them to turn port security off.",
            "PortSecurityPortHasSecurityGroup",
        )
    groups = given(wanted, held)
    after = checked(ctx, after, groups)
    if set(groups) == set(held):
        return after, False
    _check_groups(ctx, [groups], held)
    GROUP_MEMBERS.delete(ctx.tx, port_id=before.id)
    save_groups(ctx.tx, {before.id: groups})
    return after, True


def _check_groups(ctx: Context, of_ports: Collection[Groups], held: Groups = ()) -> None:
    """A port may keep a group that its editor cannot see, but not gain one."""
    ids = {group_id for groups in of_ports for group_id in groups}
    found = SECURITY_GROUPS.refer(ctx, ids.difference(held))
    found |= SECURITY_GROUPS.fetch_all(ctx, ids - found.keys(), as_admin=True)
    for groups in of_ports:
        if len({found[group_id].stateful for group_id in groups}) > 1:
            message = "A port cannot have both stateful and stateless security groups."
            raise Conflict(message, "SecurityGroupConflict")
