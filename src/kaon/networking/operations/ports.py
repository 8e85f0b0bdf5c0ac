"""Creating, changing and deleting ports. Each runs with the port's network locked."""

from collections.abc import Callable, Iterable, Mapping

from msgspec import UNSET

from kaon.errors import Conflict
from kaon.networking.model.base import drafted, given, patched
from kaon.networking.model.context import Context
from kaon.networking.model.hosts import hosts_named
from kaon.networking.model.networks import NETWORKS, Network
from kaon.networking.model.port_addresses import FIXED_IPS, FixedIp, fixed_ips_of
from kaon.networking.model.ports import (
    ACTIVE,
    DOWN,
    INACTIVE_BINDINGS,
    PORTS,
    Port,
    PortDraft,
    PortPatch,
)
from kaon.networking.model.qos import QOS_POLICIES
from kaon.networking.subjects import qos, quotas, trunks
from kaon.networking.subjects.bandwidth import claims
from kaon.networking.subjects.ports import (
    addresses,
    binding,
    dhcp_options,
    dns,
    macs,
    metadata_ports,
    nic_choice,
    nova_events,
    port_security,
    status,
    virtual_ips,
)
from kaon.networking.subjects.routers import dependencies as routers
from kaon.store.tables import replace


def create(ctx: Context, drafts: list[PortDraft], networks: Mapping[str, Network]) -> list[Port]:
    quotas.claim(ctx, "port", drafts)
    ports = macs.assign(ctx, [_new(draft, networks[draft.network_id]) for draft in drafts])
    routers.check_claimed_routers(ctx, ports)
    groups = port_security.first_groups(ctx, ports, drafts)
    ports = [port_security.checked(ctx, port, groups.get(port.id, ())) for port in ports]
    qos.check_usable(ctx, (port.qos_policy_id for port in ports))

    binder = binding.Binder(ctx, ports)
    allocation = addresses.Allocation(ctx.tx, networks, binder.reach)
    bound = []
    for port, draft in zip(ports, drafts, strict=True):
        dns.check_name(port.dns_name, ctx.settings.dns_domain)
        wanted = draft.fixed_ips
        addressed = allocation.choose(port) if wanted is UNSET else allocation.assign(port, wanted)
        virtual = _created_virtual(ctx, addressed, draft) if port.binding_host_id else None
        bound.append(virtual or binder.bind(addressed, addressed.segment_id))
    fixed_ips = allocation.finish()
    ports = [
        replace(port, status=status.at_binding(port, binder[port.binding_host_id]))
        if port.is_external
        else port
        for port in claims.on_create(ctx, bound, networks)
    ]

    ports = PORTS.add(ctx.tx, ports)
    addresses.save(ctx.tx, fixed_ips)
    port_security.save_groups(ctx.tx, groups)
    virtual_ips.adopt(ctx.tx, ports)
    metadata_ports.note(ctx, ports)
    return ports


def update(ctx: Context, before: Port, patch: PortPatch, *, by_router: bool = False) -> Port:
    """`by_router` says that the port is a router's, and that the router is asking."""
    after = nic_choice.on_update(before, patched(before, patch))
    _check_free_to_change(before, after)
    routers.check_port_change(ctx.tx, before, after)
    if (before.device_owner, before.device_id) != (after.device_owner, after.device_id):
        routers.check_claimed_routers(ctx, [after])
    trunks.check_port_change(before, after)

    after = macs.update(ctx, before, after)
    if after.dns_name != before.dns_name:
        dns.check_name(after.dns_name, ctx.settings.dns_domain)
    if patch.extra_dhcp_opts is not UNSET:
        options = dhcp_options.merge(*before.extra_dhcp_opts, *patch.extra_dhcp_opts)
        after = replace(after, extra_dhcp_opts=options)
    after, has_new_groups = port_security.update(ctx, before, after, patch.security_groups)
    if after.allowed_address_pairs != before.allowed_address_pairs:
        virtual_ips.disown(ctx.tx, before)
        virtual_ips.adopt(ctx.tx, [after])
    qos.check_change(ctx, before.qos_policy_id, after.qos_policy_id)
    after, has_new_addresses = _address_and_bind(ctx, before, after, patch, by_router)
    if before.claims or after.is_bound:
        network = NETWORKS.fetch(ctx, before.network_id, as_admin=True)
        names_profile = patch.binding_profile is not UNSET
        after = claims.on_update(ctx, before, after, network, profile_given=names_profile)
    if after == before and not (has_new_groups or has_new_addresses):
        return before

    after = _with_status(ctx, before, after)
    _drop_stale_bindings(ctx, before, after)
    if before.is_trunk_parent and _binding_of(before) != _binding_of(after):
        trunks.follow_parent(ctx, after)
    _tell_nova(ctx, before, after)
    metadata_ports.note(ctx, [before, after])
    return PORTS.change(ctx.tx, before, after, parts_changed=has_new_groups or has_new_addresses)


def lock_new_policy(ctx: Context, _: Port, patch: PortPatch) -> None:
    """Before the port, which an edit of the policy's rules may be waiting for."""
    if patch.qos_policy_id:
        QOS_POLICIES.lock(ctx.tx, [patch.qos_policy_id], shared=True)


def delete(ctx: Context, port: Port) -> None:
    trunks.check_port_unused(port)
    routers.release_port(ctx.tx, port)
    nova_events.queue(ctx.tx, nova_events.DELETED, [port])
    claims.on_delete(ctx, port)
    virtual_ips.disown(ctx.tx, port)
    held = fixed_ips_of(ctx.tx, [port.id])[port.id]
    _tell_parents(ctx, port, held)
    addresses.release(ctx.tx, held)
    metadata_ports.note(ctx, [port])
    PORTS.remove(ctx, port)


def first_in_the_way(ctx: Context, find: Callable[[], Port | None]) -> Port | None:
    """Of the ports on a network or a segment that is to go. Metadata ports go with it."""
    while (port := find()) and port.is_for_metadata:
        PORTS.lock(ctx.tx, [port.id])
        delete(ctx, port)
    return port


def _new(draft: PortDraft, network: Network) -> Port:
    port = nic_choice.on_create(drafted(Port, draft))
    is_secured = given(draft.port_security_enabled, network.port_security_enabled)
    return replace(
        port,
        status="N/A" if port.is_floating_ip else DOWN,
        port_security_enabled=is_secured and not port.is_network_device,
        extra_dhcp_opts=dhcp_options.merge(*draft.extra_dhcp_opts),
        ip_allocation="none" if draft.fixed_ips == () else "immediate",
    )


def _created_virtual(ctx: Context, port: Port, draft: PortDraft) -> Port | None:
    """Only a named address counts: one that Kaon chooses must not make a request fail."""
    named = [ip.ip_address for ip in given(draft.fixed_ips, ()) if ip.ip_address]
    bare = replace(port, binding_host_id="", device_id="")
    return virtual_ips.instead_of_binding(ctx.tx, bare, port, named)


def _tell_parents(ctx: Context, port: Port, given_up: Iterable[FixedIp]) -> None:
    if not port.is_bound:
        virtual_ips.release(ctx.tx, port.network_id, [ip.ip_address for ip in given_up])


def _check_free_to_change(before: Port, after: Port) -> None:
    if not before.is_bound or before.binding_host_id != after.binding_host_id:
        return
    for what, differs, kind in (
        ("mac_address", before.mac_address != after.mac_address, "PortBound"),
        ("binding:vnic_type", before.binding_vnic_type != after.binding_vnic_type, "PortInUse"),
    ):
        if differs:
            message = f"Port {before.id} is bound, so its {what} cannot change. Unbind it first."
            raise Conflict(message, kind)


def _address_and_bind(
    ctx: Context, before: Port, after: Port, patch: PortPatch, by_router: bool
) -> tuple[Port, bool]:
    """On a routed network each depends on the other. Also says whether the addresses changed."""
    binds_anew, has_new_mac = binding.is_due(before, after), before.mac_address != after.mac_address
    if patch.fixed_ips is UNSET and not (binds_anew or has_new_mac):
        return after, False
    held = fixed_ips_of(ctx.tx, [before.id])[before.id]
    prepared = INACTIVE_BINDINGS.get(
        ctx.tx, port_id=after.id, binding_host_id=after.binding_host_id
    )
    binder = binding.Binder(ctx, [after], admitted=prepared is not None)
    allocation = addresses.Allocation(ctx.tx, [before.network_id], binder.reach)
    anywhere = replace(after, segment_id=None)
    if before.ip_allocation == "deferred" and not held and patch.fixed_ips is UNSET:
        segment_id = allocation.choose(anywhere).segment_id
    else:
        asked = given(patch.fixed_ips, tuple(fixed_ip.wanted for fixed_ip in held))
        wanted = addresses.without_derived(ctx.tx, asked, held) if has_new_mac else asked
        segment_id = allocation.assign(anywhere, wanted, held).segment_id
    settled = allocation.finish()[before.id]
    if settled != held:
        routers.check_address_change(ctx.tx, before, held, settled, by_router=by_router)
        _tell_parents(ctx, before, held)
        FIXED_IPS.delete(ctx.tx, port_id=before.id)
        addresses.save(ctx.tx, {before.id: settled})
        if before.ip_allocation == "none":
            after = replace(after, ip_allocation="immediate")
    if binds_anew:
        own, placed = [ip.ip_address for ip in settled], replace(after, segment_id=segment_id)
        virtual = virtual_ips.instead_of_binding(ctx.tx, before, placed, own)
        return virtual or binder.bind(after, segment_id), settled != held
    return replace(after, segment_id=segment_id or before.segment_id), settled != held


def _with_status(ctx: Context, before: Port, after: Port) -> Port:
    """The controller would say so too, but the reply must not show a state that has ended."""
    old, new = ((p.admin_state_up, p.binding_host_id, p.binding_vif_type) for p in (before, after))
    if old == new:
        return after
    host, now = after.binding_host_id, DOWN
    if after.is_external:
        now = status.at_binding(after, hosts_named(ctx.tx, [host])[host])
    if (before.status, now) == (ACTIVE, DOWN):
        nova_events.queue(ctx.tx, nova_events.UNPLUGGED, [after])
    return replace(after, status=now)


def _drop_stale_bindings(ctx: Context, before: Port, after: Port) -> None:
    if after.device_id != before.device_id:  # they were made for another server
        INACTIVE_BINDINGS.delete(ctx.tx, port_id=after.id)
    elif after.binding_host_id != before.binding_host_id:
        INACTIVE_BINDINGS.delete(ctx.tx, port_id=after.id, binding_host_id=after.binding_host_id)


def _binding_of(port: Port) -> tuple[object, ...]:
    asked = port.binding_host_id, port.binding_vnic_type, port.binding_profile
    return *asked, port.binding_vif_type, port.binding_vif_details, port.binding_failure_reason


def _tell_nova(ctx: Context, before: Port, after: Port) -> None:
    if after.migrating_to not in (None, before.migrating_to):
        there = INACTIVE_BINDINGS.get(ctx.tx, port_id=after.id, binding_host_id=after.migrating_to)
        # Nova waits before it moves the guest, and nothing may be plugged there until it has.
        if not binding.has_nic_before_guest(there or after):
            nova_events.queue(ctx.tx, nova_events.PLUGGED, [after])
    nova_events.queue(ctx.tx, nova_events.CHANGED, [after])
