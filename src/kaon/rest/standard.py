"""The columns and fields that most resources share."""

import uuid
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cache
from typing import Any

from sqlalchemy import (
    JSON,
    Boolean,
    ClauseElement,
    Column,
    ForeignKey,
    Integer,
    Table,
    bindparam,
    update,
)

from kaon.rest import values
from kaon.rest.context import Context, timestamp
from kaon.rest.policy import ANYONE, Rule
from kaon.rest.resource import Condition, Field, Filter
from kaon.store.schema import among, string
from kaon.store.transaction import Row, Transaction


def id_column() -> Column[str]:
    return Column("id", string(36), primary_key=True)


def text_column(name: str, length: int = 255, **options: Any) -> Column[str]:
    return Column(name.replace(":", "_"), string(length), key=name, nullable=False, **options)


def flag_column(name: str) -> Column[bool]:
    return Column(name, Boolean, nullable=False)


def json_column(name: str) -> Column[Any]:
    return Column(name.replace(":", "_"), JSON, key=name, nullable=False)


def reference(name: str, target: Table, ondelete: str | None = None, **options: Any) -> Column[str]:
    options = {"nullable": False, "index": True, **options}
    return Column(name, string(36), ForeignKey(target.c.id, ondelete=ondelete), **options)


def history_columns() -> list[Column[Any]]:
    return [
        text_column("description"),
        text_column("created_at", 20),
        text_column("updated_at", 20),
        Column("revision_number", Integer, nullable=False),
    ]


def owned_columns() -> list[Column[Any]]:
    return [id_column(), text_column("project_id", index=True), *history_columns()]


ID = Field("id", "The object's UUID.", values.uuid)
NAME = Field("name", "Need not be unique.", create=ANYONE, update=ANYONE, default="")
DESCRIPTION = Field("description", "Free text.", create=ANYONE, update=ANYONE, default="")
# Some clients add these to every create, also of objects that no project owns.
DROPPED_OWNER = tuple(
    Field(name, "Accepted and dropped, as in Neutron.", create=ANYONE)
    for name in ("project_id", "tenant_id")
)
HISTORY = (
    Field("created_at", "UTC."),
    Field("updated_at", "UTC."),
    Field("revision_number", "Rises with each change; see `If-Match`."),
)


def switch(name: str, about: str, default: bool, who: Rule = ANYONE, **options: Any) -> Field:
    """A boolean that can be set and changed."""
    return Field(name, about, values.boolean, create=who, update=who, default=default, **options)


def owner_fields(table: Table) -> list[Field]:
    about = "The owner. Only `admin` and `service` may name another project than their own."
    return [
        Field("project_id", about, create=ANYONE),
        Field("tenant_id", "The same as `project_id`.", create=ANYONE, sql=table.c.project_id),
    ]


def owned_fields(table: Table) -> list[Field]:
    return [ID, *owner_fields(table), DESCRIPTION, *HISTORY]


def new_row(now: str, **fields: Any) -> Row:
    return {
        "id": fields.get("id") or str(uuid.uuid4()),
        "description": "",
        "created_at": now,
        "updated_at": now,
        "revision_number": 1,
        **fields,
    }


def save(ctx: Context, table: Table, row: Row, changes: Row) -> None:
    """Write changes to a row that is held, and to its copy in memory, as a new revision."""
    if "revision_number" in row:
        changes = changes | {"revision_number": row["revision_number"] + 1, "updated_at": ctx.now}
    ctx.tx.update(table, changes, id=row["id"])
    row.update(changes)


def touch(tx: Transaction, table: Table, ids: Iterable[str]) -> None:
    """Start a new revision of objects whose parts changed."""
    tx.run(_touch(table), ids=set(ids), now=timestamp())


@cache
def _touch(table: Table) -> ClauseElement:
    revised = {"revision_number": table.c.revision_number + 1, "updated_at": bindparam("now")}
    return update(table).where(among(table.c.id, "ids")).values(revised)


def changed_since(table: Table) -> Filter:
    clause = table.c.updated_at >= bindparam("changed_since")

    def conditions(texts: list[str]) -> list[Condition]:
        try:
            moment = datetime.fromisoformat(texts[0])
            since = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
        except (ValueError, OverflowError):
            raise ValueError(f"{values.quote(texts[0])} is not YYYY-MM-DDTHH:MM:SSZ") from None
        return [(clause, {"changed_since": since.isoformat(timespec="seconds")[:19] + "Z"})]

    return conditions
