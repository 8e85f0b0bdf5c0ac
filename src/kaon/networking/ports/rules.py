"""Creating, changing and deleting ports. Each runs with the port's network locked."""

from kaon.errors import Conflict
from kaon.networking import quotas
from kaon.networking.agents import hosts as agent_hosts
from kaon.networking.bandwidth import claims
from kaon.networking.ports import (
    addresses,
    binding,
    dhcp_options,
    dns,
    events,
    external,
    filtering,
    macs,
    owners,
    status,
    virtual,
)
from kaon.networking.ports.binding import HOST
from kaon.networking.ports.tables import fixed_ips, inactive_bindings, ports
from kaon.networking.qos import attachment
from kaon.networking.routers import guards
from kaon.networking.subnets import layout
from kaon.networking.subnets.tables import subnets
from kaon.networking.trunks import members
from kaon.rest.context import Context
from kaon.rest.resource import Changes
from kaon.store.transaction import Row


def create(ctx: Context, rows: list[Row]) -> None:
    quotas.claim(ctx, "port", rows)
    macs.assign(ctx, rows)
    filtering.prepare(ctx, rows)
    attachment.check(ctx, rows)
    hosts = binding.Hosts(ctx, rows)
    allocation = addresses.Allocation(ctx.tx, {port["network_id"] for port in rows}, hosts.reach)
    for port in rows:
        dns.check_name(port["dns_name"], ctx.settings.dns_domain)
        port["extra_dhcp_opts"] = dhcp_options.merge([], port["extra_dhcp_opts"])
        port.update(status="N/A" if owners.is_floating_ip(port) else status.DOWN)
        port.update(segment_id=None, trunk_id=None, vlan_tag=None)
        port.setdefault("qos_policy_id", None)
        port["qos_network_policy_id"] = port["parent"]["qos_policy_id"]
        allocation.add(port)
        port.update(hosts.bind(port, port["segment_id"]))
    allocation.finish()
    claims.on_create(ctx, rows)
    for port in rows:
        if external.is_external(port):
            port["status"] = status.at_binding(port, hosts[port[HOST]])
    ctx.tx.insert(ports, rows)
    addresses.save(ctx.tx, rows)
    filtering.save(ctx.tx, rows)
    for port in rows:
        virtual.adopt(ctx.tx, port)


def update(ctx: Context, port: Row, changes: Changes) -> None:
    _check_free_to_change(port, changes)
    guards.before_port_change(ctx, port, changes)
    members.before_change(port, changes)
    changes |= macs.of_whole_nic(port, port | changes)
    if "mac_address" in changes:
        renamed = port | changes
        macs.assign(ctx, [renamed])
        changes["mac_address"] = renamed["mac_address"]
    if "dns_name" in changes:
        dns.check_name(changes["dns_name"], ctx.settings.dns_domain)
    if "extra_dhcp_opts" in changes:
        given = changes["extra_dhcp_opts"]
        changes["extra_dhcp_opts"] = dhcp_options.merge(port["extra_dhcp_opts"], given)
    filtering.update(ctx, port, changes)
    if "allowed_address_pairs" in changes:
        virtual.disown(ctx.tx, port)
        virtual.adopt(ctx.tx, port | changes)
    attachment.check_change(ctx, port, changes)
    if _binds_anew(port, changes) or changes.keys() & {"fixed_ips", "mac_address"}:
        _place(ctx, port, changes)
    changes |= claims.on_update(ctx, port, changes)
    if changes:
        _follow(ctx, port, changes)


def _binds_anew(port: Row, changes: Row) -> bool:
    """Any update tries a failed binding again, since its cause may have been mended."""
    has_failed = port["binding:vif_type"] == binding.FAILED
    return has_failed or HOST in changes or binding.is_rewired(port, port | changes)


def _follow(ctx: Context, port: Row, changes: Row) -> None:
    """What a change means for the port's status, its other bindings, its subports and Nova."""
    after = port | changes
    # The controller would say so too, but the reply must not show a state that has ended.
    if changes.keys() & {"admin_state_up", HOST, "binding:vif_type"}:
        changes["status"] = status.DOWN
        if external.is_external(after):
            host = agent_hosts.named(ctx.tx, [after[HOST]])[after[HOST]]
            changes["status"] = status.at_binding(after, host)
        if (port["status"], changes["status"]) == (status.ACTIVE, status.DOWN):
            events.queue(ctx.tx, events.UNPLUGGED, [after])
    if "device_id" in changes:  # they were made for another server
        ctx.tx.delete(inactive_bindings, port_id=port["id"])
    elif HOST in changes:
        ctx.tx.delete(inactive_bindings, port_id=port["id"], **{HOST: after[HOST]})
    if members.is_parent(port) and any(name.startswith("binding:") for name in changes):
        members.follow_parent(ctx, after)
    if (destination := binding.destination(after)) not in (None, binding.destination(port)):
        there = ctx.tx.get(inactive_bindings, port_id=port["id"], **{HOST: destination})
        # Nova waits before it moves the guest, and nothing may be plugged there until it has.
        if not binding.has_nic_before_guest(there or after):
            events.queue(ctx.tx, events.PLUGGED, [after])
    events.queue(ctx.tx, events.CHANGED, [after])


def delete(ctx: Context, port: Row) -> None:
    members.before_delete(port)
    guards.before_port_delete(ctx, port)
    events.queue(ctx.tx, events.DELETED, [port])
    claims.on_delete(ctx, port)
    virtual.disown(ctx.tx, port)
    addresses.release(ctx.tx, ctx.tx.find(fixed_ips, port_id=port["id"]))


def _check_free_to_change(port: Row, changes: Row) -> None:
    if not binding.is_bound(port) or HOST in changes:
        return
    for name, kind in ("mac_address", "PortBound"), ("binding:vnic_type", "PortInUse"):
        if name in changes:
            raise Conflict(
                f"Port {port['id']} is bound, so its {name} cannot change. Unbind it first.", kind
            )


def _place(ctx: Context, port: Row, changes: Changes) -> None:
    """Settle the addresses and the binding, which depend on each other on a routed network."""
    held = addresses.of_ports(ctx.tx, [port["id"]])[port["id"]]
    changed: Row = port | changes | {"segment_id": None}
    prepared = ctx.tx.get(inactive_bindings, port_id=port["id"], **{HOST: changed[HOST]})
    hosts = binding.Hosts(ctx, [changed], admitted=prepared is not None)
    allocation = addresses.Allocation(ctx.tx, {port["network_id"]}, hosts.reach)
    if port["ip_allocation"] == "deferred" and not held and "fixed_ips" not in changes:
        allocation.add(changed)
    else:
        wanted: list[Row] = changes.get("fixed_ips", held)
        changed["fixed_ips"] = (
            _without_derived(ctx, wanted, held) if "mac_address" in changes else wanted
        )
        allocation.replace(changed, held)
    allocation.finish()
    settled: list[Row] = changed["fixed_ips"]
    if settled == held:
        changes.pop("fixed_ips", None)
    else:
        guards.before_addresses_change(ctx, port, held, settled, by_router=changes.by_owner)
        changes["fixed_ips"] = settled
        if port["ip_allocation"] == "none":
            changes["ip_allocation"] = "immediate"
        ctx.tx.delete(fixed_ips, port_id=port["id"])
        addresses.save(ctx.tx, [changed])
    if not _binds_anew(port, changes):
        outcome = {"segment_id": changed["segment_id"] or port["segment_id"]}
    else:
        outcome = hosts.bind(changed, changed["segment_id"])
    changes.update({name: value for name, value in outcome.items() if port[name] != value})


def _without_derived(ctx: Context, wanted: list[Row], held: list[Row]) -> list[Row]:
    """Addresses that came from the old MAC must be derived again."""
    on_subnets = ctx.tx.find_among(subnets, "id", [fixed_ip["subnet_id"] for fixed_ip in held])
    derived = {subnet["id"] for subnet in on_subnets if layout.is_autoconfigured(subnet)}
    stale = {ip["ip_address"]: ip["subnet_id"] for ip in held if ip["subnet_id"] in derived}
    return [
        {"subnet_id": stale[entry["ip_address"]]} if entry.get("ip_address") in stale else entry
        for entry in wanted
    ]
