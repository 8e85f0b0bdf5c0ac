"""Address groups."""

from typing import Any

from kaon.errors import BadRequest, Conflict, NotFound
from kaon.networking.security.tables import (
    address_group_entries,
    address_groups,
    default_rules,
    security_group_rules,
)
from kaon.networking.sharing import grants
from kaon.rest import filters, inputs, standard, values, views
from kaon.rest.context import Context
from kaon.rest.policy import ANYONE
from kaon.rest.resource import Action, Field, Operation, Resource, no_rules
from kaon.store.transaction import Row, Transaction

MAX_ADDRESSES = 50_000


def _cidr(value: Any) -> str:
    if "/" not in values.short_text(value):  # Neutron refuses a bare address here
        raise ValueError(f"{values.quote(value)} has no prefix length, such as /32")
    return values.cidr(value)


def _addresses(parse: values.Parser) -> values.Parser:
    return values.list_of(parse, MAX_ADDRESSES, unique=False)


def load_addresses(tx: Transaction, groups: list[Row]) -> None:
    ids = [group["id"] for group in groups]
    entries = tx.group_among(address_group_entries, "address_group_id", ids)
    for group in groups:
        group["addresses"] = [entry["cidr"] for entry in entries[group["id"]]]


def _entries(group: Row, cidrs: set[str]) -> list[Row]:
    return [{"address_group_id": group["id"], "cidr": cidr} for cidr in cidrs]


def create(ctx: Context, groups: list[Row]) -> None:
    ctx.tx.insert(address_groups, groups)
    for group in groups:
        ctx.tx.insert(address_group_entries, _entries(group, set(group["addresses"])))


def delete(ctx: Context, group: Row) -> None:
    for table in security_group_rules, default_rules:
        if ctx.tx.get(table, remote_address_group_id=group["id"]):
            message = f"Address group {group['id']} is in use by a security group rule."
            raise Conflict(message, "AddressGroupInUse")
    grants.forget(ctx, group)


def add_addresses(ctx: Context, group: Row, body: Any) -> Any:
    given, held = _given_and_held(ctx, group, body, _cidr)
    if present := given & held:
        message = f"Address {min(present)} is in address group {group['id']} already."
        raise BadRequest(message, "AddressesAlreadyExist")
    if len(given | held) > MAX_ADDRESSES:
        raise BadRequest(f"An address group holds at most {MAX_ADDRESSES} addresses.")
    ctx.tx.insert(address_group_entries, _entries(group, given))
    return _changed(ctx, group)


def remove_addresses(ctx: Context, group: Row, body: Any) -> Any:
    given, held = _given_and_held(ctx, group, body, values.cidr)
    if absent := given - held:
        message = f"Address {min(absent)} is not in address group {group['id']}."
        raise NotFound(message, "AddressesNotFound")
    for entry in _entries(group, given):
        ctx.tx.delete(address_group_entries, **entry)
    return _changed(ctx, group)


def _given_and_held(
    ctx: Context, group: Row, body: Any, parse: values.Parser
) -> tuple[set[str], set[str]]:
    listed = inputs.unwrap(body, "addresses", list)
    load_addresses(ctx.tx, [group])
    return set(inputs.parse_value("addresses", _addresses(parse), listed)), set(group["addresses"])


def _changed(ctx: Context, group: Row) -> Any:
    standard.save(ctx, address_groups, group, {})
    ctx.tx.mark(ADDRESS_GROUPS.name, [group["id"]])
    return views.wrapped(ctx, ADDRESS_GROUPS, group["id"])


ADDRESS_GROUPS = Resource(
    "address_group",
    "A set of CIDRs that rules can name as their other end.",
    address_groups,
    [
        *standard.owned_fields(address_groups),
        standard.NAME,
        Field(
            "addresses",
            "Changed by the two actions.",
            _addresses(_cidr),
            create=ANYONE,
            default=[],
            load=lambda ctx, groups: load_addresses(ctx.tx, groups),
        ),
    ],
    create=Operation(create),
    update=Operation(no_rules, conceals=True),
    delete=Operation(delete),
    actions=[Action("add_addresses", add_addresses), Action("remove_addresses", remove_addresses)],
    visible=grants.is_owned_or_granted(address_groups),
    in_ovn=True,
    extra_filters={"shared": filters.any_of("shared", grants.is_shared(address_groups.c.id))},
)
