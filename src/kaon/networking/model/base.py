"""What the types of the API's objects have in common.

A *record* is an object as it is stored. A *draft* is what a create asks for, and a *patch* what an
update asks for. In those two, `UNSET` means that the request did not say.
"""

import uuid
from collections.abc import Mapping
from functools import cache
from typing import Annotated, TypeAlias, TypeVar

from msgspec import UNSET, UnsetType, field, structs

from kaon.store.tables import Column, Id, Record, Value

T = TypeVar("T")
R = TypeVar("R", bound=Value)

Maybe: TypeAlias = T | UnsetType
Indexed = Annotated[str, Column(index=True)]
Timestamp = Annotated[str, Column(20)]
# JSON that others write, and whose shape Kaon does not prescribe.
FreeForm = Mapping[str, object]


def new_id() -> str:
    return str(uuid.uuid4())


class Identified(Record):
    id: Id = field(default_factory=new_id)


class Revised(Identified):
    description: str = ""
    # Its table sets these.
    created_at: Timestamp = ""
    updated_at: Timestamp = ""
    revision_number: int = 1


class Owned(Revised):
    project_id: Indexed


class Draft(Value):
    # It stays the same if the transaction runs again, since an outside Placement may know it.
    id: str = field(default_factory=new_id)
    name: str = ""
    description: str = ""
    tags: Maybe[tuple[str, ...]] = UNSET


class OwnedDraft(Draft):
    project_id: str


class UnownedDraft(Draft):
    # Some clients send it all the same. It is dropped.
    project_id: str | None = None


class Patch(Value):
    name: Maybe[str] = UNSET
    description: Maybe[str] = UNSET


def given(value: Maybe[T], otherwise: T) -> T:
    return otherwise if value is UNSET else value


def drafted(kind: type[R], draft: Value) -> R:
    """A new record, with each field that the draft sets and that it has too."""
    return kind(**_set_fields(draft, kind))


def patched(record: R, patch: Value) -> R:
    """A copy, with each field that the patch sets and that the record has too."""
    return structs.replace(record, **_set_fields(patch, type(record)))


def _set_fields(request: Value, kind: type[Value]) -> dict[str, object]:
    names = _in_common(type(request), kind)
    return {name: value for name in names if (value := getattr(request, name)) is not UNSET}


@cache
def _in_common(request: type[Value], kind: type[Value]) -> frozenset[str]:
    return frozenset(request.__struct_fields__).intersection(kind.__struct_fields__)
