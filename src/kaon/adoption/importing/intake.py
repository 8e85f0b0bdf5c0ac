"""What every step of an import has at hand, and the one way by which rows go in."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import NODEFAULT, UNSET, structs
from sqlalchemy import PrimaryKeyConstraint, String, UniqueConstraint

from kaon.adoption.findings import Findings
from kaon.adoption.hosts import Hosts
from kaon.adoption.kinds import Kind
from kaon.adoption.neutron import Snapshot
from kaon.networking.crud import inputs, tags
from kaon.networking.model.context import Context
from kaon.networking.model.objects import ObjectTable
from kaon.store.tables import Record, Table, Value

R = TypeVar("R", bound=Record)
E = TypeVar("E")


class _Tagged(msgspec.Struct):
    id: str
    tags: Sequence[str] = ()


class Intake:
    def __init__(self, ctx: Context, snapshot: Snapshot, hosts: Hosts, findings: Findings) -> None:
        self.ctx, self.tx, self.settings = ctx, ctx.tx, ctx.settings
        self.snapshot, self.hosts, self.findings = snapshot, hosts, findings
        self._ids: dict[str, set[str]] = {}

    def records(self, kind: Kind, record: type[R], **unsaid: object) -> list[R]:
        """Each field that is on the wire under its own name. `unsaid` has any that must be set."""
        found = []
        for object_id, text in self.snapshot.of(kind.words).items():
            with self.reading(kind, object_id):
                wire = msgspec.json.decode(_without_nul(text))
                row = [
                    unsaid.get(name, default) if (value := wire.get(on_wire)) is None else value
                    for name, on_wire, default in _layout(kind)
                ]
                found.append(msgspec.convert(row, record, strict=False))
        return found

    def extras(self, kind: Kind, shape: type[E]) -> dict[str, E]:
        """The fields that no column holds, by ID."""
        ids = self.snapshot.of(kind.words)
        return dict(zip(ids, self.snapshot.each(kind.words, shape), strict=True))

    @contextmanager
    def reading(self, kind: Kind, object_id: str) -> Iterator[None]:
        """An object with a value that Kaon cannot work with is left out."""
        try:
            yield
        except ValueError as error:
            self.findings.explain(kind.words, object_id)
            self.findings.loss(
                kind.words,
                f"{object_id}: {error}",
                "It has a value that Kaon cannot work with, and is left out.",
                "Correct or delete it in Neutron.",
            )

    def checked(self, kind: Kind, records: Iterable[R], check: Callable[[R], R]) -> list[R]:
        """`check` gives a record in Kaon's spelling, or raises ValueError."""
        found = []
        for record in records:
            with self.reading(kind, getattr(record, "id")):  # noqa: B009
                found.append(check(record))
        return found

    def has(self, table: Table[Any], object_id: str | None) -> bool:
        return object_id in self._ids.get(table.sql.name, ())

    def add(self, table: Table[R], records: Iterable[R]) -> list[R]:
        """Those that fit: whose references are there, and which clash with none before them.

        Lists that were read while the cloud changed need not agree with each other. Whatever is
        dropped or cut here, the comparison reports.
        """
        sql, added = table.sql, []
        references = [(key.parent.key, key.column.table.name) for key in sql.foreign_keys]
        lengths = [(c.key, c.type.length) for c in sql.c if isinstance(c.type, String)]
        unique: dict[tuple[str, ...], set[object]] = {
            tuple(each.columns.keys()): set()
            for each in sql.constraints
            if isinstance(each, UniqueConstraint | PrimaryKeyConstraint)
        }
        for record in records:
            row = structs.asdict(record)
            if any(
                row[c] is not None and row[c] not in self._ids.get(t, ()) for c, t in references
            ):
                continue
            keys = [(tuple(row[name] for name in names), seen) for names, seen in unique.items()]
            if any(None not in key and key in seen for key, seen in keys):
                continue
            for key, seen in keys:
                seen.add(key)
            cut = {c: row[c][:most] for c, most in lengths if most and len(row[c] or "") > most}
            added.append(structs.replace(record, **cut) if cut else record)
        table.insert(self.tx, added)
        if "id" in sql.c:
            self._ids.setdefault(sql.name, set()).update(getattr(r, "id") for r in added)  # noqa: B009
        return added

    def add_tags(self, kind: Kind) -> None:
        table: ObjectTable[Any] = kind.resource.table
        if table.tags is None:
            return
        by_id = {}
        for each in self.snapshot.each(kind.words, _Tagged):
            if each.tags and self.has(table, each.id):
                by_id[each.id] = {tag.replace("\0", "")[:255] for tag in each.tags}
                if any("," in tag for tag in each.tags):
                    self.findings.note(
                        kind.words,
                        each.id,
                        "It keeps a tag with a comma, which Kaon would refuse as a new one.",
                    )
        tags.add(self.tx, table.tags, by_id)


def _without_nul(text: bytes) -> bytes:
    """MySQL stores that character, and PostgreSQL does not."""
    return re.sub(rb"(\\\\)|\\u0000", rb"\1", text) if rb"\u0000" in text else text


@cache
def _layout(kind: Kind) -> list[tuple[str, str, object]]:
    """For each column: its name on the wire, and its value where Neutron gives none."""
    resource = kind.resource
    on_wire = {field.attribute: field.name for field in resource.fields}
    draft: type[Value] = resource.create.draft if resource.create else Value
    drafted = inputs.defaults(draft)
    layout = []
    for field in structs.fields(resource.table.record):
        own = field.default_factory() if callable(field.default_factory) else field.default
        default = drafted.get(field.name) if own is NODEFAULT else own
        layout.append(
            (field.name, on_wire.get(field.name, ""), None if default is UNSET else default)
        )
    return layout
