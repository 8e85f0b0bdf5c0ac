"""Create, list, show, update and delete, written once for every collection of Identity."""

from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from typing import Any, ClassVar

import msgspec
from msgspec import UNSET, Struct
from sqlalchemy import Table

from kaon.errors import BadRequest, Conflict, NotFound
from kaon.identity import wire
from kaon.identity.filters import filtered_page
from kaon.identity.tables import new_id
from kaon.identity.wire import View
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ADMIN, ANYONE, Rule
from kaon.store.database import Database
from kaon.store.transaction import Row, Transaction

MAX_EXTRA_BYTES = 16 * 1024


class Resource:
    """A subclass describes one collection, and overrides `prepare` and `before_*` for its rules."""

    noun: ClassVar[str]
    table: ClassVar[Table]
    # What a client may write. Fields that are not columns go to `extra`, with the unknown ones.
    fields: ClassVar[type[Struct]]
    # Attributes that have one possible value in Kaon. A client may repeat it, and no more.
    fixed: ClassVar[Mapping[str, Any]] = {}
    filters: ClassVar[tuple[str, ...]]
    list_policy: ClassVar[Rule] = ADMIN
    # Its target is {"id": ...}, so that a refusal does not tell whether the object exists.
    show_policy: ClassVar[Rule] = ADMIN

    def prepare(self, changes: Row) -> Row:
        """Turn checked fields into columns, before the transaction begins."""
        return changes

    def before_save(self, tx: Transaction, row: Row, old: Row | None) -> None:
        """Refuse `row`, complete it, or write what follows from it."""

    def before_delete(self, tx: Transaction, row: Row) -> None:
        """Refuse the deletion, or write what follows from it."""

    def render(self, row: Row, origin: str) -> View:
        columns = {key: row[key] for key in ("id", *self.fields.__struct_fields__) if key in row}
        links = {"self": wire.url(origin, self.plural, row["id"])}
        return {**row["extra"], **columns, **self.fixed, "links": links}

    @property
    def plural(self) -> str:
        return f"{self.noun}s"

    def routes(self, database: Database) -> list[Route]:
        many, one = f"/v3/{self.plural}", f"/v3/{self.plural}/{{{self.noun}_id}}"
        # A rule that depends on the object is left to the handler.
        may_ask = ADMIN if self.show_policy is ADMIN else ANYONE
        return [
            Route("POST", many, partial(self._create, database), ADMIN),
            Route("GET", many, partial(self._list, database), self.list_policy),
            Route("GET", one, partial(self._show, database), may_ask),
            Route("PATCH", one, partial(self._update, database), ADMIN),
            Route("DELETE", one, partial(self._delete, database), ADMIN),
        ]

    def get(self, tx: Transaction, object_id: str, *, lock: bool = False) -> Row:
        if lock:
            tx.lock_rows(self.table, [object_id])
        row = tx.get(self.table, id=object_id)
        if row is None:
            raise NotFound(f"Could not find {self.noun}: {object_id}.")
        return row

    def named(self, tx: Transaction, name: str) -> Row | None:
        return tx.get(self.table, folded_name=name.casefold())

    def add(self, tx: Transaction, **values: Any) -> Row:
        """Insert an object. What `values` leaves out takes the default of its field, or NULL."""
        given = {key: values[key] for key in self.fields.__struct_fields__ if key in values}
        defaults = msgspec.structs.asdict(self.fields(**given))
        row: Row = {column.key: defaults.get(column.key) for column in self.table.c}
        row |= {"extra": {}, **values, "id": values.get("id") or new_id()}
        self._check(tx, row, None)
        tx.insert(self.table, [row])
        return self.get(tx, row["id"])

    def change(self, tx: Transaction, object_id: str, changes: Row) -> Row:
        old = self.get(tx, object_id, lock=True)
        row = {**old, **changes, "extra": {**old["extra"], **changes.get("extra", {})}}
        self._check(tx, row, old)
        tx.update(self.table, row, id=object_id)
        return self.get(tx, object_id)

    def page(self, request: Request, rows: Iterable[Row]) -> Reply:
        views = [self.render(row, request.origin) for row in rows]
        return filtered_page(request, self.plural, views, self.filters)

    def _create(self, database: Database, request: Request) -> Reply:
        values = self._parse(request, self.fields)
        row = database.write(lambda tx: self.add(tx, **values))
        return Reply({self.noun: self.render(row, request.origin)}, 201)

    def _list(self, database: Database, request: Request) -> Reply:
        # Clients look every name up this way, so this one filter uses the index.
        name = wire.parameter(request, "name")
        equal = {"folded_name": name.casefold()} if name and "folded_name" in self.table.c else {}
        return self.page(request, database.read(lambda tx: tx.find(self.table, **equal)))

    def _show(self, database: Database, request: Request) -> Reply:
        object_id = request.path[f"{self.noun}_id"]
        self.show_policy.enforce(request.caller, {"id": object_id}, f"Showing this {self.noun}")
        row = database.read(lambda tx: self.get(tx, object_id))
        return Reply({self.noun: self.render(row, request.origin)})

    def _update(self, database: Database, request: Request) -> Reply:
        object_id = request.path[f"{self.noun}_id"]
        changes = self._parse(request, self._optional_fields, id=object_id)
        row = database.write(lambda tx: self.change(tx, object_id, changes))
        return Reply({self.noun: self.render(row, request.origin)})

    def _delete(self, database: Database, request: Request) -> Reply:
        def delete(tx: Transaction) -> None:
            row = self.get(tx, request.path[f"{self.noun}_id"], lock=True)
            self.before_delete(tx, row)
            tx.delete(self.table, id=row["id"])

        database.write(delete)
        return Reply(status=204)

    @cached_property
    def _optional_fields(self) -> type[Struct]:
        fields = msgspec.structs.fields(self.fields)
        return msgspec.defstruct("Changes", [(field.name, field.type, UNSET) for field in fields])

    def _parse(self, request: Request, shape: type[Struct], **settled: str) -> Row:
        given = dict(wire.unwrap(request, self.noun))
        given.pop("links", None)
        for key, value in {**self.fixed, **settled}.items():
            if given.pop(key, None) not in (None, value):
                only = msgspec.json.encode(value).decode()
                raise BadRequest(f"Invalid {self.noun}: `{key}` can only be {only}.")
        if given.get("id") is not None and "id" not in shape.__struct_fields__:
            raise BadRequest(f"Invalid {self.noun}: Kaon chooses the `id`.")
        wire.convert(given, shape, self.noun)
        columns = {key for key in shape.__struct_fields__ if key in self.table.c}
        changes = {key: value for key, value in given.items() if key in columns}
        extra = {key: value for key, value in given.items() if key not in columns}
        return self.prepare({**changes, "extra": extra})

    def _check(self, tx: Transaction, row: Row, old: Row | None) -> None:
        if len(msgspec.json.encode(row["extra"])) > MAX_EXTRA_BYTES:
            raise BadRequest(
                f"The {self.noun}'s extra attributes exceed the limit of {MAX_EXTRA_BYTES} bytes."
            )
        if "folded_name" in self.table.c:
            row["name"] = row["name"].strip()
            row["folded_name"] = row["name"].casefold()
            namesake = self.named(tx, row["name"])
            if namesake and namesake["id"] != row["id"]:
                raise Conflict(f"A {self.noun} named {namesake['name']} already exists.")
        self.before_save(tx, row, old)
