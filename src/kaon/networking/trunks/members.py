"""What being in a trunk means for a port. A parent has no `vlan_tag`; a subport has one."""

from collections.abc import Collection
from operator import itemgetter

from kaon.errors import Conflict
from kaon.networking.ports import addresses, binding
from kaon.networking.ports.binding import HOST
from kaon.networking.ports.tables import ports
from kaon.networking.trunks.tables import trunks
from kaon.rest import standard
from kaon.rest.context import Context
from kaon.store.transaction import Row, Transaction

_FIXED_FOR_SUBPORTS = {HOST, "binding:vnic_type", "device_owner"}


def is_parent(port: Row) -> bool:
    return bool(port["trunk_id"] and port["vlan_tag"] is None)


def subports(tx: Transaction, trunk_ids: Collection[str]) -> dict[str, list[Row]]:
    members = tx.group_among(ports, "trunk_id", trunk_ids)
    return {
        key: sorted((p for p in members[key] if not is_parent(p)), key=itemgetter("vlan_tag"))
        for key in trunk_ids
    }


def describe(subport: Row) -> Row:
    return {
        "port_id": subport["id"],
        "segmentation_type": "vlan",
        "segmentation_id": subport["vlan_tag"],
    }


def load_details(ctx: Context, rows: list[Row]) -> None:
    """As in Neutron, only a parent has the field."""
    parents = [port for port in rows if is_parent(port)]
    by_trunk = subports(ctx.tx, [port["trunk_id"] for port in parents])
    for port in parents:
        listed = [
            describe(p) | {"mac_address": p["mac_address"]} for p in by_trunk[port["trunk_id"]]
        ]
        port["trunk_details"] = {"trunk_id": port["trunk_id"], "sub_ports": listed}


def load_trunks(tx: Transaction, rows: list[Row]) -> None:
    """Give each subport its `trunk`, and that its parent as `port`."""
    tagged = [port for port in rows if port["vlan_tag"]]
    by_id = tx.by_id(trunks, (port["trunk_id"] for port in tagged))
    parents = tx.by_id(ports, (trunk["port_id"] for trunk in by_id.values()))
    for port in tagged:
        trunk = by_id[port["trunk_id"]]
        port["trunk"] = trunk | {"port": parents[trunk["port_id"]]}


def before_change(port: Row, changes: Row) -> None:
    if port["vlan_tag"] is not None and (fixed := changes.keys() & _FIXED_FOR_SUBPORTS):
        raise Conflict(
            f"Port {port['id']} is a subport of trunk {port['trunk_id']}, which sets its"
            f" {min(fixed)}. Remove it from the trunk first.",
            "PortInUseAsSubPort",
        )


def before_delete(port: Row) -> None:
    if port["trunk_id"]:
        role, kind = ("the parent", "TrunkParent") if is_parent(port) else ("a subport", "SubPort")
        message = f"Port {port['id']} is {role} of trunk {port['trunk_id']}."
        raise Conflict(message, f"PortInUseAs{kind}")


def follow_parent(ctx: Context, parent: Row) -> None:
    """Bind the subports where the parent is, if OVN carries it there."""
    trunk_id = parent["trunk_id"]
    host = parent[HOST] if binding.is_on_switch(parent) else ""
    own = subports(ctx.tx, [trunk_id])[trunk_id]
    if ctx.tx.has_concurrent_writers:
        ctx.tx.lock_rows(ports, [port["id"] for port in own])
        own = subports(ctx.tx, [trunk_id])[trunk_id]
    ctx.tx.mark("port", (port["id"] for port in own))  # they also migrate with the parent
    astray = [p for p in own if p[HOST] != host or p["binding:vif_type"] == binding.FAILED]
    for port, outcome in zip(astray, _bound_to(ctx, astray, host), strict=True):
        standard.save(ctx, ports, port, {HOST: host, "status": "DOWN", **outcome})


def obstacle(ctx: Context, trial: Row) -> str | None:
    """Why a subport could not follow its parent, were that bound as `trial` is."""
    if is_parent(trial) and binding.is_on_switch(trial):
        own = subports(ctx.tx, [trial["trunk_id"]])[trial["trunk_id"]]
        for port, outcome in zip(own, _bound_to(ctx, own, trial[HOST]), strict=True):
            if reason := outcome["binding:failure_reason"]:
                return f"Its subport {port['id']} cannot follow. {reason}"
    return None


def _bound_to(ctx: Context, own: list[Row], host: str) -> list[Row]:
    trials = [port | {HOST: host} for port in own]
    hosts = binding.Hosts(ctx, trials, admitted=True)
    addressed_on = addresses.segments_of(ctx.tx, [port["id"] for port in own])
    return [hosts.bind(trial, addressed_on[trial["id"]]) for trial in trials]
