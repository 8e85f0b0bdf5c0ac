"""A table of the API's objects: who sees which, and what every change of one entails."""

from collections.abc import Callable, Collection, Iterable
from copy import copy
from functools import cache, lru_cache
from typing import Any, Self, TypeVar

import sqlalchemy
from msgspec import structs
from sqlalchemy import (
    ClauseElement,
    Column,
    ColumnElement,
    ForeignKey,
    Select,
    String,
    bindparam,
    false,
    select,
    true,
    update,
)
from sqlalchemy.schema import SchemaItem

from kaon.errors import NotFound
from kaon.networking.model.base import Identified, Owned, Patch, Revised, patched
from kaon.networking.model.context import Context, timestamp
from kaon.rest.caller import Caller
from kaon.rest.policy import ADMIN, Rule
from kaon.store.schema import among, metadata, string
from kaon.store.tables import Table
from kaon.store.transaction import Transaction

T = TypeVar("T", bound=Identified)
Clause = ColumnElement[bool]

# In SQL, the project whose objects the caller may read. `reader_project` gives its value.
CALLER_PROJECT = bindparam("caller_project", type_=String)


def reader_project(caller: Caller) -> str | None:
    return caller.project_id if "reader" in caller.roles or caller.policy else None


def is_callers(table: sqlalchemy.Table) -> Clause:
    return table.c.project_id == CALLER_PROJECT if "project_id" in table.c else false()


class ObjectTable(Table[T]):
    """`noun` names an object in messages and, if it is `in_ovn`, in the controller's marks.

    Those whom `sees_all` does not allow see the objects that are `visible`, if they have the
    `reading_role`. An object with a `parent`, such as a port's network, is locked after it, and
    together with its `company`.
    """

    def __init__(
        self,
        name: str,
        record: type[T],
        *constraints: SchemaItem,
        noun: str,
        parent: "ObjectTable[Any] | None" = None,
        company: Callable[[Transaction, Collection[T]], Iterable[str]] = lambda *_: (),
        sees_all: Rule = ADMIN,
        visible: Callable[[sqlalchemy.Table], Clause] = is_callers,
        reading_role: str | None = None,
        has_tags: bool = False,
        in_ovn: bool = False,
        not_found_kind: str | None = None,
    ) -> None:
        super().__init__(name, record, *constraints)
        self.noun, self.sees_all, self.visible = noun, sees_all, visible(self.sql)
        self.parent, self.parent_field = parent, f"{parent.noun}_id" if parent else ""
        self.tags = _tag_table(self.sql) if has_tags else None
        self.in_ovn, self._company = in_ovn, company
        self._reading_role = reading_role
        self._stamps = {"created_at", "updated_at"}.intersection(self.c.keys())
        self._not_found_kind = not_found_kind or f"{noun.title().replace('_', '')}NotFound"
        self._only: tuple[Clause, ...] = ()

    def view(self, noun: str, *only: Clause, seen_only_by: Rule | None = None) -> Self:
        """Some of the same rows, under another name."""
        other = copy(self)
        other.noun, other._only, other.tags = noun, only, None
        if seen_only_by:
            other.sees_all, other.visible = seen_only_by, false()
        return other

    def not_found(self, object_id: str) -> NotFound:
        words = self.noun.replace("_", " ").capitalize()
        return NotFound(f"{words} {object_id[:255]} could not be found.", self._not_found_kind)

    def sight(self, caller: Caller) -> Clause:
        """The objects that the caller may read. Equal sights are one object, to cache by."""
        if caller.policy and (ruled := caller.policy.sight(self.noun)) is not None:
            return ruled
        if self.sees_all.allows(caller):
            return true()
        return false() if self.is_closed_to(caller) else self.visible

    def is_closed_to(self, caller: Caller) -> bool:
        return self._reading_role is not None and self._reading_role not in caller.roles

    def seen(self, sight: Clause) -> Select[Any]:
        """It takes `caller_project`."""
        return select(self.sql).where(*self._only, *([] if sight is true() else [sight]))

    def is_seen(self, ctx: Context, object_id: str) -> bool:
        query, project_id = _seen_among(self, self.sight(ctx.caller)), reader_project(ctx.caller)
        return bool(ctx.tx.tuples(query, ids=[object_id], caller_project=project_id))

    def fetch(self, ctx: Context, object_id: str, *, as_admin: bool = False) -> T:
        """Or the same 404 whether it does not exist or is not the caller's to see."""
        return self.fetch_all(ctx, [object_id], as_admin=as_admin)[object_id]

    def fetch_all(
        self, ctx: Context, ids: Collection[str], *, as_admin: bool = False
    ) -> dict[str, T]:
        """Like `fetch`, in one query. The result has the order of `ids`."""
        if not ids:
            return {}
        query = _seen_among(self, true() if as_admin else self._reach(ctx))
        seen = self.all(ctx.tx, query, ids=ids, caller_project=reader_project(ctx.caller))
        found = {each.id: each for each in seen}
        try:
            return {object_id: found[object_id] for object_id in ids}
        except KeyError as missing:
            raise self.not_found(missing.args[0]) from None

    def refer(self, ctx: Context, ids: Iterable[str | None]) -> dict[str, T]:
        """Fetch what a write points to, and keep it from being deleted or unshared meanwhile."""
        named = set(filter(None, ids))
        self.lock(ctx.tx, named, shared=True)
        return self.fetch_all(ctx, named)

    def hold(self, ctx: Context, object_id: str, *, as_admin: bool = False) -> T:
        """Fetch an object in order to change it: locked, after its parent."""
        return self.hold_all(ctx, [object_id], as_admin=as_admin)[object_id]

    def hold_fetched(self, ctx: Context, fetched: T) -> T:
        """Like `hold`, for an object that this transaction has read without a lock."""
        self.lock_all(ctx.tx, [fetched])
        return self.fetch(ctx, fetched.id)

    def hold_all(
        self, ctx: Context, ids: Collection[str], *, as_admin: bool = False
    ) -> dict[str, T]:
        """Like `hold`. One by one, two requests could each wait for what the other has."""
        found = self.fetch_all(ctx, ids, as_admin=as_admin)
        if not ctx.tx.has_concurrent_writers:
            return found
        self.lock_all(ctx.tx, found.values())
        return self.fetch_all(ctx, ids, as_admin=as_admin)

    def lock_all(self, tx: Transaction, objects: Collection[T]) -> None:
        if self.parent:
            self.parent.lock(tx, {getattr(each, self.parent_field) for each in objects})
        self.lock(tx, {*(each.id for each in objects), *self._company(tx, objects)})

    def stamped(self, new: Iterable[T]) -> list[T]:
        stamps = dict.fromkeys(self._stamps, timestamp())
        return [structs.replace(each, **stamps) for each in new]

    def add(self, tx: Transaction, new: Iterable[T]) -> list[T]:
        """Insert and mark new objects."""
        added = self.stamped(new)
        self.insert(tx, added)
        for each in added:
            self._mark_one(tx, each)
        return added

    def revise(self, tx: Transaction, before: T, after: T | None = None) -> T:
        """Save a held object as a new revision, even if only its parts changed.

        It marks the fields that differ, so that only what reads them is compiled again.
        """
        revised = after or before
        old, new = structs.asdict(before), structs.asdict(revised)
        if differing := tuple(name for name in old if old[name] != new[name]):
            self._mark_one(tx, before, differing)
        if isinstance(before, Revised):
            number = before.revision_number + 1
            revised = structs.replace(revised, revision_number=number, updated_at=timestamp())
        self.save(tx, before, revised)
        return revised

    def change(self, tx: Transaction, before: T, after: T, *, parts_changed: bool = False) -> T:
        """Revise a held object, if anything has changed. Changed parts mark the whole of it."""
        if parts_changed:
            self._mark_one(tx, before)
        return self.revise(tx, before, after) if parts_changed or after != before else before

    def apply(self, ctx: Context, held: T, patch: Patch) -> T:
        """The whole update, for an object with no rules of its own."""
        return self.change(ctx.tx, held, patched(held, patch))

    def remove(self, ctx: Context, held: T) -> None:
        self.delete_one(ctx.tx, held.id)
        self._mark_one(ctx.tx, held)

    def touch(self, tx: Transaction, ids: Iterable[str]) -> None:
        """Start a new revision of objects that need not be read."""
        if len(named := set(ids)) > 1:
            self.lock(tx, named)  # in order, which an update does not keep to
        tx.send(_touch(self.sql), ids=named, now=timestamp())

    def mark(self, tx: Transaction, ids: Iterable[str]) -> None:
        """Have the controller look at these objects again."""
        if self.in_ovn:
            tx.mark(self.noun, ids)

    def _reach(self, ctx: Context) -> Clause:
        """As in Neutron, a policy file may let a caller change or use what it hides."""
        policy = ctx.caller.policy
        if policy and ctx.is_write and (reach := policy.reach(self.noun)) is not None:
            return reach
        return self.sight(ctx.caller)

    def _mark_one(self, tx: Transaction, record: T, fields: tuple[str, ...] = ()) -> None:
        if self.in_ovn:
            project_id = record.project_id if isinstance(record, Owned) else ""
            tx.mark(self.noun, [record.id], project_id, fields)


def _tag_table(owner: sqlalchemy.Table) -> sqlalchemy.Table:
    reference = ForeignKey(owner.c.id, ondelete="CASCADE")
    return sqlalchemy.Table(
        f"{owner.name}_tags",
        metadata,
        Column("object_id", string(36), reference, primary_key=True),
        Column("tag", string(), primary_key=True, index=True),
    )


@lru_cache(maxsize=1024)
def _seen_among(table: ObjectTable[Any], sight: Clause) -> ClauseElement:
    return table.seen(sight).where(among(table.c.id, "ids"))


@cache
def _touch(table: sqlalchemy.Table) -> ClauseElement:
    revised = {"revision_number": table.c.revision_number + 1, "updated_at": bindparam("now")}
    return update(table).where(among(table.c.id, "ids")).values(revised)
