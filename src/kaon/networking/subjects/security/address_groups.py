"""Address groups."""

from sqlalchemy import bindparam

from kaon.errors import BadRequest, Conflict, NotFound
from kaon.networking.model.base import drafted
from kaon.networking.model.context import Context
from kaon.networking.model.security import (
    ADDRESS_GROUP_ENTRIES,
    ADDRESS_GROUPS,
    DEFAULT_RULES,
    SECURITY_GROUP_RULES,
    AddressGroup,
    AddressGroupDraft,
    AddressGroupEntry,
    addresses_in,
)
from kaon.networking.subjects import rbac
from kaon.store.schema import among
from kaon.store.transaction import Transaction

MAX_ADDRESSES = 50_000

_REMOVE = ADDRESS_GROUP_ENTRIES.sql.delete().where(
    ADDRESS_GROUP_ENTRIES.c.address_group_id == bindparam("group_id"),
    among(ADDRESS_GROUP_ENTRIES.c.cidr, "cidrs"),
)


def create(ctx: Context, drafts: list[AddressGroupDraft]) -> None:
    ADDRESS_GROUPS.add(ctx.tx, (drafted(AddressGroup, draft) for draft in drafts))
    for draft in drafts:
        _insert(ctx.tx, draft.id, set(draft.addresses))


def delete(ctx: Context, group: AddressGroup) -> None:
    for table in SECURITY_GROUP_RULES, DEFAULT_RULES:
        if table.get(ctx.tx, remote_address_group_id=group.id):
            message = f"Address group {group.id} is in use by a security group rule."
            raise Conflict(message, "AddressGroupInUse")
    rbac.forget(ctx.tx, group)
    ADDRESS_GROUPS.remove(ctx, group)


def add_addresses(tx: Transaction, group: AddressGroup, cidrs: set[str]) -> None:
    held = addresses_in(tx, [group.id])[group.id]
    if present := cidrs.intersection(held):
        message = f"Address {min(present)} is in address group {group.id} already."
        raise BadRequest(message, "AddressesAlreadyExist")
    if len(cidrs) + len(held) > MAX_ADDRESSES:
        raise BadRequest(f"An address group holds at most {MAX_ADDRESSES} addresses.")
    _insert(tx, group.id, cidrs)
    ADDRESS_GROUPS.change(tx, group, group, parts_changed=True)


def remove_addresses(tx: Transaction, group: AddressGroup, cidrs: set[str]) -> None:
    if absent := cidrs.difference(addresses_in(tx, [group.id])[group.id]):
        message = f"Address {min(absent)} is not in address group {group.id}."
        raise NotFound(message, "AddressesNotFound")
    tx.run(_REMOVE, group_id=group.id, cidrs=cidrs)
    ADDRESS_GROUPS.change(tx, group, group, parts_changed=True)


def _insert(tx: Transaction, group_id: str, cidrs: set[str]) -> None:
    entries = (AddressGroupEntry(address_group_id=group_id, cidr=cidr) for cidr in sorted(cidrs))
    ADDRESS_GROUP_ENTRIES.insert(tx, entries)
