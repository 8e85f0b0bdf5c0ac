"""Makes, moves and deletes providers.

One lock guards every name and every parent link. Such changes are rare, and with it no race can
make a loop or leave a provider under the wrong root.
"""

import time
from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import asdict
from sqlalchemy import bindparam, update

from kaon.errors import BadRequest, Conflict
from kaon.placement import providers, tables
from kaon.placement.model import Provider
from kaon.store.schema import among
from kaon.store.transaction import Transaction

_SET_ROOT = (
    update(tables.providers)
    .where(among(tables.providers.c.id, "ids"))
    .values(root_id=bindparam("root"))
)


def lock(tx: Transaction) -> None:
    """Take this before any provider."""
    tx.lock_name("placement.trees")


def around(tx: Transaction, provider_id: str, *, hold: bool = False) -> list[Provider]:
    """The tree that a provider is in, oldest first; empty if there is no such provider.

    With `hold`, nobody else changes these providers or their usage before the transaction ends.
    """
    member = tx.get(tables.providers, id=provider_id)
    tree = providers.under(tx, [member["root_id"]]) if member else []
    if hold and tx.has_concurrent_writers:
        return list(providers.hold(tx, [provider.id for provider in tree]).values())
    return tree


def create(
    tx: Transaction,
    provider_id: str,
    name: str,
    parent_id: str | None,
    *,
    placeholder: bool = False,
) -> Provider:
    """A new root with the name of a placeholder takes that one's place."""
    lock(tx)
    context = f'Unable to create resource provider "{name}", {provider_id}'
    if parent_id == provider_id:
        raise BadRequest(f"{context}: parent provider UUID cannot be same as UUID.")
    root_id = _root_of(tx, parent_id, context) if parent_id else provider_id
    if tx.get(tables.providers, id=provider_id):
        raise _duplicate("uuid", provider_id)
    if namesake := tx.get(tables.providers, name=name):
        if parent_id or not namesake["placeholder"]:
            raise _duplicate("name", name)
        return _take_over(tx, namesake["id"], provider_id)
    now = time.time_ns()
    provider = Provider(provider_id, name, parent_id, root_id, 0, placeholder, now, now)
    tx.insert(tables.providers, [{**asdict(provider), "traits": "", "aggregates": ""}])
    return provider


def _take_over(tx: Transaction, old_id: str, new_id: str) -> Provider:
    # Its consumers first, or their writers would lock providers in the order of an ID that is gone.
    shares = tx.find(tables.allocations, provider_id=old_id)
    tx.lock_rows(tables.consumers, {share["consumer_id"] for share in shares})
    around(tx, old_id, hold=True)
    # The foreign keys carry the new ID to children, inventories and allocations. Generation 0 is
    # what a client assumes of a provider that it has just made.
    changes = {"id": new_id, "root_id": new_id, "generation": 0, "placeholder": False}
    tx.update(tables.providers, {**changes, "updated_at": time.time_ns()}, id=old_id)
    return providers.by_id(tx, [new_id])[new_id]


def move(tx: Transaction, provider: Provider, name: str, parent_id: str | None) -> None:
    """Rename a provider, or hang it and its descendants elsewhere. The caller holds `lock`."""
    if (name, parent_id) == (provider.name, provider.parent_id):
        return
    if name != provider.name and tx.get(tables.providers, name=name):
        raise _duplicate("name", name)
    if parent_id != provider.parent_id:
        context = f"Unable to save resource provider {provider.id}"
        root_id = _root_of(tx, parent_id, context) if parent_id else provider.id
        moved = _subtree(around(tx, provider.id, hold=True), provider.id)
        if parent_id in moved:
            raise BadRequest(f"{context}: creating loop in the provider tree is not allowed.")
        tx.run(_SET_ROOT, ids=moved, root=root_id)
        provider.root_id = root_id
    provider.name, provider.parent_id, provider.updated_at = name, parent_id, time.time_ns()
    provider.placeholder = False  # it no longer stands in for that host
    keys = ("name", "parent_id", "updated_at", "placeholder")
    tx.update(tables.providers, {key: getattr(provider, key) for key in keys}, id=provider.id)


def delete(tx: Transaction, provider_id: str) -> bool:
    """Says whether there was such a provider."""
    lock(tx)
    provider = providers.hold(tx, [provider_id]).get(provider_id)
    if provider is None:
        return False
    if tx.get(tables.providers, parent_id=provider_id):
        raise Conflict(
            f"Unable to delete parent resource provider {provider_id}: It has child resource"
            " providers.",
            "placement.resource_provider.cannot_delete_parent",
        )
    if any(provider.usage.values()):
        raise Conflict(
            f"Unable to delete resource provider {provider_id}: Resource provider has allocations.",
            "placement.resource_provider.inuse",
        )
    tx.delete(tables.providers, id=provider_id)
    return True


def _root_of(tx: Transaction, parent_id: str, context: str) -> str:
    if not (parent := tx.get(tables.providers, id=parent_id)):
        raise BadRequest(f"{context}: parent provider UUID does not exist.")
    return str(parent["root_id"])


def _subtree(tree: Iterable[Provider], top_id: str) -> list[str]:
    children = defaultdict(list)
    for provider in tree:
        children[provider.parent_id].append(provider.id)
    reached = [top_id]
    for provider_id in reached:  # grows as it is walked
        reached.extend(children.pop(provider_id, ()))
    return reached


def _duplicate(field: str, value: str) -> Conflict:
    # Nova matches on this text.
    message = f"Conflicting resource provider {field}: {value} already exists."
    return Conflict(message, "placement.duplicate_name")
