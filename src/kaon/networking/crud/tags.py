"""Tags: their field and their filters."""

from collections.abc import Iterable, Mapping
from typing import Any

from sqlalchemy import ColumnElement, Integer, Table, bindparam, func, select

from kaon.networking.crud.resource import Condition, Field, Filter
from kaon.networking.model.objects import ObjectTable
from kaon.rest import values
from kaon.store.documents import json_list
from kaon.store.schema import among
from kaon.store.transaction import Transaction

MAX_TAGS = 50


def parse_tag(value: object) -> str:
    if "," in values.word()(value):
        raise ValueError(f"{values.quote(value)} has a comma, so no filter could match it")
    return str(value)


parse_tags = values.list_of(parse_tag, MAX_TAGS)


def field(objects: ObjectTable[Any]) -> Field:
    table = objects.tags
    assert table is not None
    shown = json_list(table.c.tag, table.c.object_id == objects.c.id, table.c.tag)
    return Field("tags", "Changed at `/tags`.", parse_tags, shown=shown)


def read(tx: Transaction, table: Table, object_id: str) -> list[str]:
    return [row["tag"] for row in tx.find(table, object_id=object_id)]


def add(tx: Transaction, table: Table, by_id: Mapping[str, Iterable[str]]) -> None:
    tx.insert(table, ({"object_id": key, "tag": tag} for key in by_id for tag in by_id[key]))


def filters(owner: Table, table: Table) -> dict[str, Filter]:
    def make(name: str, *, needs_all: bool, negated: bool) -> Filter:
        parameter = name.replace("-", "_")
        tagged = select(table.c.object_id).where(among(table.c.tag, parameter))
        if needs_all:
            count = bindparam(f"{parameter}_count", type_=Integer)
            tagged = tagged.group_by(table.c.object_id).having(func.count() == count)
        clause: ColumnElement[bool] = (owner.c.id.not_in if negated else owner.c.id.in_)(tagged)

        def conditions(texts: list[str]) -> list[Condition]:
            tags = {tag for text in texts for tag in text.split(",")}
            return [(clause, {parameter: tags, f"{parameter}_count": len(tags)})]

        return conditions

    return {
        "tags": make("tags", needs_all=True, negated=False),
        "tags-any": make("tags-any", needs_all=False, negated=False),
        "not-tags": make("not-tags", needs_all=True, negated=True),
        "not-tags-any": make("not-tags-any", needs_all=False, negated=True),
    }
