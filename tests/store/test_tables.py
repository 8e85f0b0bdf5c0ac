from typing import Annotated

import pytest

from kaon.store.schema import metadata
from kaon.store.tables import Column, Id, Record, Table, Value, replace


class Hop(Value):
    address: str


class Sample(Record):
    id: Id
    kind: Annotated[str | None, Column(8)] = None
    is_up: bool = True
    hops: tuple[Hop, ...] = ()


@pytest.fixture
def samples(migrated):
    table = Table("samples", Sample)
    table.sql.create(migrated.engine)
    yield table
    table.sql.drop(migrated.engine)
    metadata.remove(table.sql)


def test_a_record_comes_back_as_it_was_saved(migrated, samples):
    first = Sample(id="a", hops=(Hop(address="10.0.0.1"),))
    second = Sample(id="b", kind="b")
    changed = replace(first, kind="b", is_up=False, hops=(*first.hops, Hop(address="::1")))
    migrated.write(lambda tx: samples.insert(tx, [second, first]))
    assert migrated.read(samples.find) == [first, second]
    migrated.write(lambda tx: samples.save(tx, first, changed))
    grouped = migrated.read(lambda tx: samples.group_by(tx, "kind", ["b", "c", None]))
    assert grouped == {"b": [changed, second]}


def test_a_record_is_frozen():
    with pytest.raises(AttributeError):
        Sample(id="a").kind = "b"
