"""What filters a port's traffic: port security, security groups and allowed address pairs."""

from collections import defaultdict
from ipaddress import ip_interface
from typing import Any

from kaon.errors import BadRequest, Conflict
from kaon.networking.ports import owners
from kaon.networking.ports.tables import port_groups
from kaon.networking.security import groups
from kaon.rest import reading, values
from kaon.rest.context import Context
from kaon.store.transaction import Row, Transaction

MAX_GROUPS = 200


def _pair_address(value: Any) -> str:
    address = values.interface(value) if "/" in str(value) else values.address(value)
    if ip_interface(address).is_multicast:
        raise ValueError(f"{address} is a multicast address")
    return address


parse_pairs = values.list_of(
    values.record({"ip_address": _pair_address}, {"mac_address": values.unicast_mac}), unique=False
)


def groups_of(tx: Transaction, port_ids: list[str]) -> dict[str, list[str]]:
    by_port = defaultdict(list)
    for row in tx.find_among(port_groups, "port_id", port_ids):
        by_port[row["port_id"]].append(row["security_group_id"])
    return by_port


def prepare(ctx: Context, new_ports: list[Row]) -> None:
    default_groups: dict[str, str] = {}
    _check_groups(ctx, [port["security_groups"] for port in new_ports if "security_groups" in port])
    for port in new_ports:
        port.setdefault("port_security_enabled", port["parent"]["port_security_enabled"])
        if owners.is_network_device(port):
            port["port_security_enabled"] = False
        if "security_groups" not in port and port["port_security_enabled"]:
            if (project_id := port["project_id"]) not in default_groups:
                default_groups[project_id] = groups.ensure_default(ctx, project_id)
            port["security_groups"] = [default_groups[project_id]]
        port.setdefault("security_groups", [])
        _check(ctx, port)


def save(tx: Transaction, saved_ports: list[Row]) -> None:
    rows = (
        {"port_id": port["id"], "security_group_id": group_id}
        for port in saved_ports
        for group_id in port["security_groups"]
    )
    tx.insert(port_groups, rows)


def update(ctx: Context, port: Row, changes: Row) -> None:
    if not changes.keys() & {"port_security_enabled", "security_groups", "allowed_address_pairs"}:
        return
    held = groups_of(ctx.tx, [port["id"]])[port["id"]]
    changed = {**port, "security_groups": held, **changes}
    if held and "security_groups" not in changes and not changed["port_security_enabled"]:
        raise Conflict(
            f"Port {port['id']} has security groups. Remove them to turn port security off.",
            "PortSecurityPortHasSecurityGroup",
        )
    _check(ctx, changed)
    if "allowed_address_pairs" in changes:
        changes["allowed_address_pairs"] = changed["allowed_address_pairs"]
    if set(changed["security_groups"]) == set(held):
        changes.pop("security_groups", None)
    else:
        _check_groups(ctx, [changed["security_groups"]], held)
        ctx.tx.delete(port_groups, port_id=port["id"])
        save(ctx.tx, [changed])


def _check_groups(ctx: Context, lists: list[list[str]], held: list[str] | None = None) -> None:
    """A port may keep a group that its editor cannot see, but not gain one."""
    ids = {group_id for group_ids in lists for group_id in group_ids}
    found = reading.refer(ctx, groups.SECURITY_GROUPS, ids.difference(held or ()))
    found |= reading.fetch_all(ctx, groups.SECURITY_GROUPS, ids - found.keys(), as_admin=True)
    for group_ids in lists:
        if len({found[group_id]["stateful"] for group_id in group_ids}) > 1:
            message = "A port cannot have both stateful and stateless security groups."
            raise Conflict(message, "SecurityGroupConflict")


def _check(ctx: Context, port: Row) -> None:
    """Also gives the port's own MAC to each pair that names none."""
    pairs = [{"mac_address": port["mac_address"], **pair} for pair in port["allowed_address_pairs"]]
    port["allowed_address_pairs"] = pairs
    if len(pairs) > (limit := ctx.settings.max_address_pairs):
        message = f"A port takes at most {limit} allowed address pairs."
        raise BadRequest(message, "AllowedAddressPairExhausted")
    if len({(pair["mac_address"], pair["ip_address"]) for pair in pairs}) < len(pairs):
        raise BadRequest("An allowed address pair is given twice.", "DuplicateAddressPairInRequest")
    if port["port_security_enabled"]:
        return
    if port["security_groups"]:
        message = "Port security must be enabled in order to use security groups."
        raise BadRequest(message, "PortSecurityAndIPRequiredForSecurityGroups")
    if pairs:
        message = "Port security must be enabled in order to have allowed address pairs."
        raise Conflict(message, "AddressPairAndPortSecurityRequired")
