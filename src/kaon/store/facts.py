"""Named facts about the cloud as a whole, such as its ID and the key that signs its tokens."""

import uuid
from collections.abc import Callable, Mapping

from sqlalchemy import Column, String, Table

from kaon.store.schema import metadata
from kaon.store.transaction import Transaction

# When `kaon adopt` filled this database, if it did.
ADOPTED_AT = "adopted_at"

facts = Table(
    "facts",
    metadata,
    Column("name", String(64), primary_key=True),
    Column("value", String(255), nullable=False),
)


def read(tx: Transaction, name: str) -> str | None:
    fact = tx.get(facts, name=name)
    return str(fact["value"]) if fact else None


def write(tx: Transaction, name: str, value: str) -> None:
    if not tx.update(facts, {"value": value}, name=name):
        tx.insert(facts, [{"name": name, "value": value}])


def read_family(tx: Transaction, prefix: str) -> dict[str, str]:
    """The facts whose names start so, by the rest of their names."""
    family = (fact for fact in tx.find(facts) if fact["name"].startswith(prefix))
    return {fact["name"].removeprefix(prefix): fact["value"] for fact in family}


def write_family(tx: Transaction, prefix: str, values: Mapping[str, str]) -> None:
    """In place of all that start so."""
    tx.delete_among(facts, "name", [prefix + name for name in read_family(tx, prefix)])
    tx.insert(facts, [{"name": prefix + name, "value": value} for name, value in values.items()])


def establish(tx: Transaction, name: str, invent: Callable[[], str]) -> str:
    """The fact's value, which the first server to ask invents."""
    value = read(tx, name)
    if value is None:
        value = invent()
        tx.insert(facts, [{"name": name, "value": value}])
    return value


def cloud_id(tx: Transaction) -> str:
    """Tells this database from any other, also after a restore."""
    return establish(tx, "cloud_id", lambda: str(uuid.uuid4()))
