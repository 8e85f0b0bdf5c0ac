"""How the rows that decide forwarding would differ after a takeover. Labels decide nothing."""

from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

import msgspec

from kaon.ovn import connect, inheritance, labels
from kaon.ovn.northbound import Difference, Northbound
from kaon.ovn.reconciler import Reconciler
from kaon.ovn.rows import COLUMNS, Place
from kaon.ovsdb.replica import Columns
from kaon.settings import Settings
from kaon.store.database import Database
from kaon.wording import counted

EXAMPLES = 3
EXAMPLE_LENGTH = 300


class Example(msgspec.Struct):
    object: str
    neutron: str
    kaon: str


class Kind(msgspec.Struct):
    """One kind of difference."""

    table: str
    what: str
    count: int = 0
    examples: list[Example] = []

    def __str__(self) -> str:
        first = self.examples[0]
        sides = " -> ".join(side or "nothing" for side in (first.neutron, first.kaon))
        return f"{self.table}: {self.what}, {counted(self.count, 'row')}. {first.object}: {sides}"


class _Detail(NamedTuple):
    what: str
    neutron: object
    kaon: object


def forwarding_differences(database: Database, settings: Settings) -> list[Kind]:
    """After `recording.save_northbound`. They are what the first pass would write."""
    kinds: dict[tuple[str, str], Kind] = {}
    settings = database.read(lambda tx: labels.settled(tx, settings))
    with closing(connect.to_northbound(settings)) as client:
        northbound = Northbound(client, database.read(inheritance.load))
        reconciler = Reconciler(database, settings, northbound, client.poll)
        for difference in reconciler.differences(reconciler.everything()):
            for what, *sides in _details(northbound, difference):
                kind = kinds.setdefault((difference.table, what), Kind(difference.table, what))
                kind.count += 1
                if len(kind.examples) < EXAMPLES:
                    neutron, kaon = (_text(side)[:EXAMPLE_LENGTH] for side in sides)
                    kind.examples.append(Example(str(difference.owner), neutron, kaon))
    return [kinds[key] for key in sorted(kinds)]


def _details(northbound: Northbound, difference: Difference) -> Iterator[_Detail]:
    def substance(columns: Columns) -> Columns:
        return {name: columns[name] for name in COLUMNS[difference.table] if columns.get(name)}

    def names(places: frozenset[Place]) -> set[str]:
        return {northbound.tables[p.table].get(p.uuid, {}).get("name", "a new row") for p in places}

    if difference.action == "create":
        yield _Detail("added", None, substance({n: v for n, (_, v) in difference.columns.items()}))
    elif difference.action == "delete":
        actual = northbound.tables[difference.table][difference.uuid]
        yield _Detail("removed", substance(actual), None)
    else:
        for name, (actual, wanted) in substance(difference.columns).items():
            if isinstance(actual, dict):
                keys = (key for key in actual | wanted if actual.get(key) != wanted.get(key))
                yield from (_Detail(f"{name}:{k}", actual.get(k), wanted.get(k)) for k in keys)
            else:
                yield _Detail(name, actual, wanted)
        if difference.joins or difference.leaves:
            yield _Detail("member of", names(difference.leaves), names(difference.joins))


def _text(value: object) -> str:
    """As JSON, in which no user's text can steer a terminal."""
    is_nothing = value is None or value in ("", set())
    return "" if is_nothing else msgspec.json.encode(value, order="deterministic").decode()
