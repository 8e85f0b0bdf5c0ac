"""Trunks. Each write holds the trunk's parent port, as does a change to that port's binding."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TypeVar

from kaon.errors import Conflict, InvalidInput, NotFound
from kaon.networking.model.base import drafted
from kaon.networking.model.context import Context
from kaon.networking.model.networks import NETWORKS, Network
from kaon.networking.model.port_addresses import addressed_segments
from kaon.networking.model.ports import DOWN, PORTS, SUBPORT, Port
from kaon.networking.model.segments import Segment, segments_of
from kaon.networking.model.trunks import TRUNKS, Trunk, TrunkDraft, WantedSubport, subports_of
from kaon.networking.subjects import quotas, trunks
from kaon.networking.subjects.ports import binding, nova_events
from kaon.rest.policy import OPERATOR, OWNER, Target
from kaon.store.tables import replace

T = TypeVar("T")

MAX_SUBPORTS_IN_BULK = 5000
MAY_USE_PORT = (OPERATOR | OWNER).named("kaon_use_port_in_trunk")


def create(ctx: Context, drafts: list[TrunkDraft]) -> None:
    quotas.claim(ctx, "trunk", drafts)
    wanted = [each for draft in drafts for each in draft.sub_ports]
    for each in wanted:
        _check_names_tag(each)
    held = PORTS.hold_all(ctx, [*(d.port_id for d in drafts), *(each.port_id for each in wanted)])
    for draft in drafts:
        port = _free(ctx, held[draft.port_id])
        held[port.id] = PORTS.revise(ctx.tx, port, replace(port, trunk_id=draft.id))
        if draft.sub_ports:
            _add(ctx, held, port.id, draft.sub_ports)
    TRUNKS.add(ctx.tx, (drafted(Trunk, draft) for draft in drafts))


def delete(ctx: Context, trunk: Trunk) -> None:
    _check_enabled(trunk)
    own = [port.id for port in subports_of(ctx.tx, [trunk.id])[trunk.id]]
    parent = _release(ctx, trunk, own)
    PORTS.revise(ctx.tx, parent, replace(parent, trunk_id=None))
    TRUNKS.remove(ctx, trunk)


def add_subports(ctx: Context, trunk: Trunk, wanted: Sequence[WantedSubport]) -> None:
    _check_enabled(trunk)
    for each in wanted:
        _check_names_tag(each)
    # As in Neutron, a fault in the tags is found before one in the ports.
    _check_tags(ctx, trunk.id, (w.segmentation_id for w in wanted if w.segmentation_type == "vlan"))
    if wanted:
        ids = [each.port_id for each in wanted]
        PORTS.fetch_all(ctx, ids)  # the caller must see these, but need not see the parent
        _add(ctx, PORTS.hold_all(ctx, [trunk.port_id, *ids], as_admin=True), trunk.port_id, wanted)
    TRUNKS.revise(ctx.tx, trunk)


def remove_subports(ctx: Context, trunk: Trunk, port_ids: set[str]) -> None:
    _check_enabled(trunk)
    if strangers := port_ids - {port.id for port in subports_of(ctx.tx, [trunk.id])[trunk.id]}:
        message = f"Port {min(strangers)} is not a subport of trunk {trunk.id}."
        raise NotFound(message, "SubPortNotFound")
    _release(ctx, trunk, port_ids)
    TRUNKS.revise(ctx.tx, trunk)


def repeated(items: Iterable[T]) -> T | None:
    return next((item for item, times in Counter(items).items() if item and times > 1), None)


def _check_enabled(trunk: Trunk) -> None:
    if not trunk.admin_state_up:
        message = f"Trunk {trunk.id} is disabled, which keeps it as it is. Enable it first."
        raise Conflict(message, "TrunkDisabled")


def _free(ctx: Context, port: Port) -> Port:
    MAY_USE_PORT.enforce(ctx.caller, Target(port.project_id))
    if port.trunk_id:
        kind = "ParentPortInUse" if port.is_trunk_parent else "TrunkPortInUse"
        raise Conflict(f"Port {port.id} is in trunk {port.trunk_id} already.", kind)
    if port.is_network_device:
        raise Conflict(f"Port {port.id} is in use as {port.device_owner}.", "PortInUse")
    return port


def _add(
    ctx: Context, held: dict[str, Port], parent_id: str, wanted: Sequence[WantedSubport]
) -> None:
    """It keeps `held` up to date, so that no port of a request is used twice."""
    parent, ports = held[parent_id], [held[each.port_id] for each in wanted]
    trunk_id = str(parent.trunk_id)
    networks = NETWORKS.by_id(ctx.tx, (port.network_id for port in (parent, *ports)))
    inheriting = (held[w.port_id].network_id for w in wanted if w.segmentation_type == "inherit")
    segments = segments_of(ctx.tx, inheriting)
    tags = [_tag(each, segments[held[each.port_id].network_id]) for each in wanted]
    _check_tags(ctx, trunk_id, tags)
    for port, tag in zip(ports, tags, strict=True):
        _check_can_join(_free(ctx, port), parent, networks)
        owned = replace(port, device_owner=SUBPORT, device_id=trunk_id)
        held[port.id] = PORTS.revise(ctx.tx, port, replace(owned, trunk_id=trunk_id, vlan_tag=tag))
    trunks.follow_parent(ctx, parent)
    _tell_of_change(ctx, parent)


def _check_tags(ctx: Context, trunk_id: str, tags: Iterable[int | None]) -> None:
    taken = [port.vlan_tag for port in subports_of(ctx.tx, [trunk_id])[trunk_id]]
    if twice := repeated([*taken, *tags]):
        raise Conflict(f"VLAN {twice} is in use on trunk {trunk_id}.", "DuplicateSubPort")


def _check_names_tag(wanted: WantedSubport) -> None:
    kind = wanted.segmentation_type
    if kind != "inherit" and not (kind and wanted.segmentation_id):
        raise InvalidInput(f"Subport {wanted.port_id} needs segmentation_type and segmentation_id.")


def _tag(wanted: WantedSubport, own: Sequence[Segment]) -> int | None:
    if wanted.segmentation_type != "inherit":
        return wanted.segmentation_id
    if len(own) != 1 or own[0].network_type != "vlan":
        raise InvalidInput(f"Port {wanted.port_id} cannot inherit a tag: its network is no VLAN.")
    return own[0].segmentation_id


def _check_can_join(port: Port, parent: Port, networks: Mapping[str, Network]) -> None:
    if port.device_id or port.binding_host_id:
        user = f"device {port.device_id}" if port.device_id else "a host"
        raise Conflict(f"Port {port.id} is in use by {user}.", "PortInUse")
    if port.binding_vnic_type != "normal":
        raise InvalidInput(f"Subport {port.id} must have the VNIC type normal.")
    if (mtu := networks[port.network_id].mtu) > (limit := networks[parent.network_id].mtu):
        raise Conflict(
            f"Subport {port.id} has MTU {mtu}, more than the {limit} of the trunk's parent.",
            "SubPortMtuGreaterThanTrunkPortMtu",
        )


def _release(ctx: Context, trunk: Trunk, ids: Collection[str]) -> Port:
    """Gives the parent back, as it is afterwards."""
    parent, *leaving = PORTS.hold_all(ctx, [trunk.port_id, *ids], as_admin=True).values()
    addressed_on = addressed_segments(ctx.tx, ids)
    for port in leaving:
        unbound = binding.unbound(replace(port, binding_host_id=""), addressed_on[port.id])
        unowned = replace(unbound, device_id="", device_owner="", status=DOWN)
        PORTS.revise(ctx.tx, port, replace(unowned, trunk_id=None, vlan_tag=None))
    PORTS.mark(ctx.tx, ids)
    return _tell_of_change(ctx, parent) if leaving else parent


def _tell_of_change(ctx: Context, parent: Port) -> Port:
    """The parent shows its subports, and Nova passes them on to the guest."""
    nova_events.queue(ctx.tx, nova_events.CHANGED, [parent])
    return PORTS.revise(ctx.tx, parent)
