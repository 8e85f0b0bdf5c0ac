"""The names of traits and resource classes: the standard ones, and custom ones, which have rows."""

import re
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import os_resource_classes
import os_traits
from sqlalchemy import Column, Table

from kaon.errors import BadRequest, Conflict, NotFound
from kaon.placement import tables
from kaon.store.transaction import Transaction

CUSTOM_NAME = "^CUSTOM_[A-Z0-9_]+$"
MAX_LENGTH = 255


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The messages are Placement's own, and take a name."""

    noun: str
    # Each name with its position.
    standard: dict[str, int]
    custom: Table
    uses: Column[str]
    no_such: str
    in_use: str

    def all(self, tx: Transaction) -> list[str]:
        rows = sorted(tx.find(self.custom), key=lambda row: row["updated_at"])
        return [*self.standard, *(row["id"] for row in rows)]

    def ordered(self, names: Iterable[str]) -> list[str]:
        return sorted(names, key=lambda name: (self.standard.get(name, len(self.standard)), name))

    def unknown(self, tx: Transaction, names: Iterable[str], *, hold: bool = False) -> list[str]:
        """With `hold`, the others cannot be deleted before the transaction ends."""
        custom = {name for name in names if name not in self.standard}
        if hold:
            tx.lock_rows(self.custom, custom, shared=True)
        return sorted(custom - {row["id"] for row in tx.find_among(self.custom, "id", custom)})

    def require(
        self, tx: Transaction, names: Iterable[str], context: str, *, hold: bool = False
    ) -> None:
        if unknown := self.unknown(tx, names, hold=hold):
            raise BadRequest(f"{context}: {self.no_such.format(', '.join(unknown))}")

    def find(self, tx: Transaction, name: str) -> int | None:
        """When a custom name was made; None for a standard one."""
        if name in self.standard:
            return None
        if not (row := tx.get(self.custom, id=name)):
            raise NotFound(self.no_such.format(name))
        return int(row["updated_at"])

    def check_custom(self, name: str) -> None:
        if len(name) > MAX_LENGTH or not re.fullmatch(CUSTOM_NAME, name):
            raise BadRequest(
                f"The {self.noun} is invalid. A valid {self.noun} must be no longer than"
                f' {MAX_LENGTH} characters, start with the prefix "CUSTOM_" and use following'
                f' characters: "A"-"Z", "0"-"9" and "_". Got: {name}'
            )

    def ensure(self, tx: Transaction, names: Collection[str]) -> bool:
        """Create those that are missing, and say whether any was."""
        missing = self.unknown(tx, names, hold=True)
        for name in missing:
            self.check_custom(name)
        tx.insert(self.custom, ({"id": name, "updated_at": time.time_ns()} for name in missing))
        return bool(missing)

    def hold(self, tx: Transaction, name: str, verb: str) -> None:
        """Keep a custom name from gaining uses, in order to `verb` it."""
        if name in self.standard:
            raise BadRequest(f"Cannot {verb} standard {self.noun} {name}.")
        tx.lock_rows(self.custom, [name])
        self.find(tx, name)

    def delete(self, tx: Transaction, name: str) -> None:
        self.hold(tx, name, "delete")
        if tx.get(self.uses.table, **{self.uses.key: name}):
            raise Conflict(self.in_use.format(name))
        tx.delete(self.custom, id=name)


def _positions(names: Iterable[str]) -> dict[str, int]:
    return {name: position for position, name in enumerate(names)}


TRAITS = Vocabulary(
    "trait",
    _positions(sorted(os_traits.get_traits())),
    tables.custom_traits,
    tables.provider_traits.c.label,
    no_such="No such trait(s): {}.",
    in_use="The trait {} is in use by a resource provider.",
)
CLASSES = Vocabulary(
    "resource class",
    _positions(os_resource_classes.STANDARDS),
    tables.custom_classes,
    tables.inventories.c.resource_class,
    no_such="No such resource class {}.",
    in_use="Error in delete resource class {}: Class is in use in inventory.",
)


def rename_class(tx: Transaction, old: str, new: str) -> None:
    CLASSES.hold(tx, old, "update")
    if new == old:
        return
    if not CLASSES.ensure(tx, [new]):
        raise Conflict(f"Resource class already exists: {new}")
    offers = tx.find(tables.inventories, resource_class=old)
    tx.lock_rows(tables.providers, [row["provider_id"] for row in offers])
    tx.update(tables.inventories, {"resource_class": new}, resource_class=old)
    for row in offers:
        tx.update(tables.providers, {"updated_at": time.time_ns()}, id=row["provider_id"])
    tx.delete(tables.custom_classes, id=old)
