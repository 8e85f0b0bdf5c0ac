"""Trunks. Each write holds the trunk's parent port, as does a change to that port's binding."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import TypeVar

from kaon.errors import Conflict, InvalidInput, NotFound
from kaon.networking.model.base import drafted
from kaon.networking.model.context import Context
from kaon.networking.model.networks import NETWORKS
from kaon.networking.model.port_addresses import addressed_segments
from kaon.networking.model.ports import DOWN, PORTS, SUBPORT, Port
from kaon.networking.model.segments import SEGMENTS
from kaon.networking.model.trunks import TRUNKS, Trunk, TrunkDraft, WantedSubport, subports_of
from kaon.networking.subjects import quotas, trunks
from kaon.networking.subjects.ports import binding, nova_events
from kaon.rest.policy import MEMBER, OPERATOR, Target
from kaon.store.tables import replace

T = TypeVar("T")

MAY_USE_PORT = (OPERATOR | MEMBER).named("kaon_use_port_in_trunk")


def create(ctx: Context, drafts: list[TrunkDraft]) -> None:
    for draft in drafts:
        port = _free_port(ctx, draft.port_id)
        TRUNKS.add(ctx.tx, [drafted(Trunk, draft)])
        _add(ctx, PORTS.revise(ctx.tx, port, replace(port, trunk_id=draft.id)), draft.sub_ports)
    quotas.claim(ctx, "trunk", drafts, inserted=True)


def delete(ctx: Context, trunk: Trunk) -> None:
    parent = _release(ctx, _held_parent(ctx, trunk), subports_of(ctx.tx, [trunk.id])[trunk.id])
    PORTS.revise(ctx.tx, parent, replace(parent, trunk_id=None))
    TRUNKS.remove(ctx, trunk)


def add_subports(ctx: Context, trunk: Trunk, wanted: Sequence[WantedSubport]) -> None:
    _add(ctx, _held_parent(ctx, trunk), wanted)
    TRUNKS.revise(ctx.tx, trunk)


def remove_subports(ctx: Context, trunk: Trunk, port_ids: set[str]) -> None:
    parent = _held_parent(ctx, trunk)
    own = {port.id: port for port in subports_of(ctx.tx, [trunk.id])[trunk.id]}
    if strangers := port_ids - own.keys():
        message = f"Port {min(strangers)} is not a subport of trunk {trunk.id}."
        raise NotFound(message, "SubPortNotFound")
    _release(ctx, parent, [own[port_id] for port_id in port_ids])
    TRUNKS.revise(ctx.tx, trunk)


def repeated(items: Iterable[T]) -> T | None:
    return next((item for item, times in Counter(items).items() if item and times > 1), None)


def _held_parent(ctx: Context, trunk: Trunk) -> Port:
    if not trunk.admin_state_up:
        message = f"Trunk {trunk.id} is disabled, which keeps it as it is. Enable it first."
        raise Conflict(message, "TrunkDisabled")
    return PORTS.hold(ctx, trunk.port_id, as_admin=True)


def _free_port(ctx: Context, port_id: str) -> Port:
    port = PORTS.hold(ctx, port_id)
    MAY_USE_PORT.enforce(ctx.caller, Target(port.project_id))
    if port.trunk_id:
        kind = "ParentPortInUse" if port.is_trunk_parent else "TrunkPortInUse"
        raise Conflict(f"Port {port_id} is in trunk {port.trunk_id} already.", kind)
    if port.is_network_device:
        raise Conflict(f"Port {port_id} is in use as {port.device_owner}.", "PortInUse")
    return port


def _add(ctx: Context, parent: Port, wanted: Sequence[WantedSubport]) -> None:
    trunk_id = str(parent.trunk_id)
    # As in Neutron, a fault in the tags is found before one in the ports.
    tags = [_tag(ctx, each) for each in wanted]
    taken = [port.vlan_tag for port in subports_of(ctx.tx, [trunk_id])[trunk_id]]
    if twice := repeated([*taken, *tags]):
        raise Conflict(f"VLAN {twice} is in use on trunk {trunk_id}.", "DuplicateSubPort")
    for each, tag in zip(wanted, tags, strict=True):
        port = _free_port(ctx, each.port_id)
        _check_can_join(ctx, port, parent)
        owned = replace(port, device_owner=SUBPORT, device_id=trunk_id)
        PORTS.revise(ctx.tx, port, replace(owned, trunk_id=trunk_id, vlan_tag=tag))
    if wanted:
        trunks.follow_parent(ctx, parent)
        _tell_of_change(ctx, parent)


def _tag(ctx: Context, wanted: WantedSubport) -> int | None:
    port_id = wanted.port_id
    if wanted.segmentation_type == "inherit":
        own = SEGMENTS.find(ctx.tx, network_id=_free_port(ctx, port_id).network_id)
        if [segment.network_type for segment in own] != ["vlan"]:
            raise InvalidInput(f"Port {port_id} cannot inherit a tag: its network is no VLAN.")
        return own[0].segmentation_id
    if not (wanted.segmentation_type and wanted.segmentation_id):
        raise InvalidInput(f"Subport {port_id} needs segmentation_type and segmentation_id.")
    return wanted.segmentation_id


def _check_can_join(ctx: Context, port: Port, parent: Port) -> None:
    if port.device_id or port.binding_host_id:
        user = f"device {port.device_id}" if port.device_id else "a host"
        raise Conflict(f"Port {port.id} is in use by {user}.", "PortInUse")
    if port.binding_vnic_type != "normal":
        raise InvalidInput(f"Subport {port.id} must have the VNIC type normal.")
    networks = NETWORKS.by_id(ctx.tx, [port.network_id, parent.network_id])
    if (mtu := networks[port.network_id].mtu) > (limit := networks[parent.network_id].mtu):
        raise Conflict(
            f"Subport {port.id} has MTU {mtu}, more than the {limit} of the trunk's parent.",
            "SubPortMtuGreaterThanTrunkPortMtu",
        )


def _release(ctx: Context, parent: Port, leaving: Collection[Port]) -> Port:
    """Gives the parent back, as it is afterwards."""
    ids = [port.id for port in leaving]
    NETWORKS.lock(ctx.tx, {port.network_id for port in leaving})
    PORTS.lock(ctx.tx, ids)
    addressed_on = addressed_segments(ctx.tx, ids)
    for port in PORTS.find_among(ctx.tx, "id", ids):
        unbound = binding.unbound(replace(port, binding_host_id=""), addressed_on[port.id])
        unowned = replace(unbound, device_id="", device_owner="", status=DOWN)
        PORTS.revise(ctx.tx, port, replace(unowned, trunk_id=None, vlan_tag=None))
    PORTS.mark(ctx.tx, ids)
    return _tell_of_change(ctx, parent) if leaving else parent


def _tell_of_change(ctx: Context, parent: Port) -> Port:
    """The parent shows its subports, and Nova passes them on to the guest."""
    nova_events.queue(ctx.tx, nova_events.CHANGED, [parent])
    return PORTS.revise(ctx.tx, parent)
