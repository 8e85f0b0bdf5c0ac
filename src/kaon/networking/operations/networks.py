"""Creates, changes and deletes networks, with their segments."""

from collections.abc import Iterable

from msgspec import UNSET

from kaon.errors import Conflict, InvalidInput
from kaon.networking.model.base import drafted, given, patched
from kaon.networking.model.context import Context
from kaon.networking.model.networks import (
    NETWORKS,
    Network,
    NetworkDraft,
    NetworkPatch,
    WantedSegment,
)
from kaon.networking.model.ports import PORTS
from kaon.networking.model.rbac import EXTERNAL
from kaon.networking.model.segments import SEGMENTS, Segment, max_mtu, segments_of
from kaon.networking.model.subnets import SUBNETS
from kaon.networking.operations import ports
from kaon.networking.subjects import allocator, qos, quotas, rbac, subnets, zones
from kaon.networking.subjects.bandwidth import claims
from kaon.networking.subjects.routers import dependencies
from kaon.networking.subjects.security import groups
from kaon.networking.subjects.segments import guest_tags, ids
from kaon.settings import Settings
from kaon.store.tables import replace
from kaon.store.transaction import Transaction


def create(ctx: Context, drafts: list[NetworkDraft]) -> None:
    tx, project_ids = ctx.tx, sorted({draft.project_id for draft in drafts})
    quotas.claim(ctx, "network", drafts)
    drafts = zones.hinted(ctx, "network", drafts)
    wishes = [_wanted_segments(draft, ctx.settings) for draft in drafts]
    are_alike = len(project_ids) == len(set(wishes)) == len(wishes[0]) == 1
    free = ids.FreeIds(tx, ctx.settings, len(drafts) if are_alike else 1)
    qos.check_usable(ctx, (given(draft.qos_policy_id, None) for draft in drafts))
    default_policies = {project_id: qos.default_for(tx, project_id) for project_id in project_ids}
    networks, segments = [], []
    for draft, wish in zip(drafts, wishes, strict=True):
        network = drafted(Network, draft)
        if draft.qos_policy_id is UNSET:
            network = replace(network, qos_policy_id=default_policies[draft.project_id])
        own = [free.take(wanted, network, n) for n, wanted in enumerate(wish)]
        if network.vlan_transparent or network.qinq:
            guest_tags.check_new(ctx.settings, network, own)
        networks.append(replace(network, mtu=_fit_mtu(ctx.settings, network.mtu, own)))
        segments += own
        if draft.shared:
            rbac.open_to_everyone(tx, network)
        if draft.router_external:
            rbac.open_to_everyone(tx, network, EXTERNAL)
    NETWORKS.add(tx, networks)
    SEGMENTS.add(tx, segments)
    for draft in drafts:
        if draft.is_default:
            _check_may_be_default(tx, draft.id, is_external=draft.router_external)
    for project_id in project_ids:
        groups.ensure_default(ctx, project_id)


def update(ctx: Context, before: Network, patch: NetworkPatch) -> Network:
    tx, network = ctx.tx, patched(before, patch)
    guest_tags.check_unchanged(before, patch)
    names_segments = _update_segments(ctx, before, patch)
    if network.qos_policy_id != before.qos_policy_id:
        qos.check_change(ctx, before.qos_policy_id, network.qos_policy_id)
        claims.follow_network(ctx, network)
    if resizes := network.mtu != before.mtu:
        own = SEGMENTS.find(tx, network_id=network.id)
        mtu = _fit_mtu(ctx.settings, network.mtu, own) if network.mtu or own else before.mtu
        network = replace(network, mtu=mtu)
        for subnet in SUBNETS.find(tx, network_id=network.id):
            subnets.check_mtu(subnet, network)
    sharing_changed = rbac.set_shared(tx, network, patch.shared, "InvalidSharedSetting")
    if external_changed := _set_external(tx, network, patch):
        rbac.mark_change(tx, network, EXTERNAL)
    if network.is_default and not before.is_default:
        is_external = bool(rbac.external_among(tx, [network.id]))
        _check_may_be_default(tx, network.id, is_external=is_external)
    if external_changed and not patch.router_external:
        network = replace(network, is_default=False)
    parts_changed = names_segments or resizes or sharing_changed or external_changed
    return NETWORKS.revise(tx, before, network) if parts_changed or network != before else before


def delete(ctx: Context, network: Network) -> None:
    tx = ctx.tx
    dependencies.delete_unused_floating_ips(tx, network)
    if port := ports.first_in_the_way(ctx, lambda: PORTS.get(tx, network_id=network.id)):
        raise Conflict(
            f"Network {network.id} cannot be deleted. There are one or more ports still in use"
            f" on the network, such as {port.id}.",
            "NetworkInUse",
        )
    subnet_ids = [subnet.id for subnet in SUBNETS.find(tx, network_id=network.id)]
    segments = SEGMENTS.find(tx, network_id=network.id)
    allocator.forget(tx, subnet_ids)
    SUBNETS.delete(tx, network_id=network.id)  # before the segments that they refer to
    SUBNETS.mark(tx, subnet_ids)
    ids.release(tx, segments)
    SEGMENTS.mark(tx, (segment.id for segment in segments))
    rbac.forget(tx, network)
    NETWORKS.remove(ctx, network)


def _wanted_segments(draft: NetworkDraft, settings: Settings) -> tuple[WantedSegment, ...]:
    listed = given(draft.segments, ())
    only = WantedSegment(
        network_type=given(draft.provider_network_type, None),
        physical_network=given(draft.provider_physical_network, None),
        segmentation_id=given(draft.provider_segmentation_id, None),
    )
    if listed and (only.network_type or only.physical_network or only.segmentation_id):
        raise InvalidInput("Give either segments or provider attributes, not both.")
    if draft.router_external and only == WantedSegment():
        only = WantedSegment(network_type=settings.external_network_type)
    return listed or (only,)


def _update_segments(ctx: Context, network: Network, patch: NetworkPatch) -> bool:
    """Clients send the values back as they read them; only a VLAN's ID can really change.

    Gives whether the patch names any of them.
    """
    own = segments_of(ctx.tx, [network.id])[network.id]
    held = tuple(drafted(WantedSegment, segment) for segment in own)
    only = held[0] if len(held) == 1 else WantedSegment()
    asked_and_held = {
        "provider:network_type": (patch.provider_network_type, only.network_type),
        "provider:physical_network": (patch.provider_physical_network, only.physical_network),
        "provider:segmentation_id": (patch.provider_segmentation_id, only.segmentation_id),
        "segments": (patch.segments, held if len(held) > 1 else None),
    }
    differing = [name for name, (new, old) in asked_and_held.items() if new not in (UNSET, old)]
    if differing == ["provider:segmentation_id"] and only.network_type == "vlan":
        wanted = replace(only, segmentation_id=given(patch.provider_segmentation_id, None))
        vlan = ids.FreeIds(ctx.tx, ctx.settings).take(wanted, network).number
        ids.release(ctx.tx, own)
        SEGMENTS.revise(ctx.tx, own[0], replace(own[0], segmentation_id=vlan, number=vlan))
    elif differing:
        raise InvalidInput(
            f"{', '.join(differing)} cannot change on this network. Only the ID of a"
            " network's one VLAN segment can."
        )
    return any(new is not UNSET for new, _ in asked_and_held.values())


def _fit_mtu(settings: Settings, wanted: int, segments: Iterable[Segment]) -> int:
    """0 asks for the most that the segments carry."""
    limits = (max_mtu(settings, each.network_type, each.physical_network) for each in segments)
    limit = min(limits, default=65535)
    if wanted > limit:
        raise InvalidInput(f"Requested MTU is too big, maximum is {limit}.")
    return wanted or limit


def _set_external(tx: Transaction, network: Network, patch: NetworkPatch) -> bool:
    """Gives whether that changed anything."""
    if patch.router_external is UNSET:
        return False
    targets = rbac.targets(tx, network.id, EXTERNAL)
    if targets and not patch.router_external:
        rbac.revoke(tx, network, EXTERNAL, targets, "ExternalNetworkInUse")
    elif patch.router_external and not targets:
        rbac.open_to_everyone(tx, network, EXTERNAL)
    return patch.router_external != bool(targets)


def _check_may_be_default(tx: Transaction, network_id: str, *, is_external: bool) -> None:
    if not is_external:
        raise InvalidInput("Only an external network can be the default one.")
    tx.lock_name("default network")
    for other in NETWORKS.find(tx, is_default=True):
        if other.id != network_id:
            message = f"Network {other.id} is the default external network already."
            raise Conflict(message, "DefaultExternalNetworkExists")
