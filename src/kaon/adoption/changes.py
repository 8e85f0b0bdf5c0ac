"""What users have changed since the import, which Neutron's database has not seen.

An object is remembered by a checksum of each field that a request can set.
"""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Literal, NamedTuple
from zlib import crc32

import msgspec

from kaon.adoption import kinds, serving
from kaon.ovn.inheritance import ADOPTED_OBJECTS, AdoptedObject
from kaon.settings import Settings
from kaon.store.tables import Value
from kaon.store.transaction import Transaction

# Routes of their own set these.
_SET_BY_ACTIONS = {"tags", "external_gateways", "rules"}
_CANONICAL = msgspec.json.Encoder(order="sorted")


class Change(Value):
    action: Literal["created", "changed", "deleted"]
    kind: str
    id: str
    name: str
    fields: tuple[str, ...] = ()

    def __str__(self) -> str:
        name = f" ({self.name})" if self.name else ""
        fields = f": {', '.join(self.fields)}" if self.fields else ""
        return f"{self.action} {self.kind} {self.id}{name}{fields}"


class _Current(NamedTuple):
    kind: str
    id: str
    name: str
    # By field.
    digests: Mapping[str, str]


def remember(tx: Transaction, settings: Settings) -> None:
    records = [
        AdoptedObject(
            collection=each.kind,
            id=each.id,
            name=each.name,
            digests=" ".join(f"{_tag(field)}:{digest}" for field, digest in each.digests.items()),
        )
        for each in _current(tx, settings)
    ]
    ADOPTED_OBJECTS.insert(tx, records)


def since_import(tx: Transaction, settings: Settings) -> list[Change]:
    """What was created, then what was changed, then what was deleted."""
    earlier = {(each.collection, each.id): each for each in ADOPTED_OBJECTS.find(tx)}
    created, changed = [], []
    for kind, key, name, digests in _current(tx, settings):
        if not (before := earlier.pop((kind, key), None)):
            created.append(Change(action="created", kind=kind, id=key, name=name))
            continue
        known = dict(pair.split(":") for pair in before.digests.split())
        # A field that a later release has added is no change.
        if fields := sorted(f for f, now in digests.items() if known.get(_tag(f), now) != now):
            changed.append(
                Change(action="changed", kind=kind, id=key, name=name, fields=(*fields,))
            )
    gone = earlier.values()
    deleted = [Change(action="deleted", kind=g.collection, id=g.id, name=g.name) for g in gone]
    return created + changed + deleted


def _current(tx: Transaction, settings: Settings) -> Iterator[_Current]:
    for kind, key, text in serving.served(tx, settings):
        if kind != kinds.AGENT.words:  # hosts come and go by themselves
            view, derived = msgspec.json.decode(text), _derived_fields(kind)
            digests = {f: _digest(value) for f, value in view.items() if f not in derived}
            yield _Current(kind, key, view.get("name") or "", digests)


@cache
def _derived_fields(words: str) -> frozenset[str]:
    return frozenset(
        field.name
        for resource in (kind.resource for kind in kinds.KINDS if kind.words == words)
        for field in resource.fields
        if not (resource.can("create", field) or resource.can("update", field))
        and field.name not in _SET_BY_ACTIONS
    )


@cache
def _tag(field: str) -> str:
    return f"{crc32(field.encode()):x}"


def _digest(value: object) -> str:
    """The two databases may give a list in different orders."""
    parts = value if isinstance(value, list) else [value]
    return f"{crc32(b','.join(sorted(map(_CANONICAL.encode, parts)))):x}"
