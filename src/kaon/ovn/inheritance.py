"""The northbound rows that Kaon has inherited from Neutron, as they were before it touched them.

Each is given to an owner, so that the ordinary pass takes it over: a row that stands for one of
the owner's is updated in place, and the others go in the transaction that writes the owner's rows.
The compiler knows nothing of this. Its UUIDs are exchanged for the kept ones on the way to OVN.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from sqlalchemy import Text, select

from kaon.errors import KaonError
from kaon.ovn.rows import Owner
from kaon.store import facts
from kaon.store.tables import Column, Record, Table
from kaon.store.transaction import Transaction

# The kind that owns what no stored object does. Its rows go after all of Kaon's are in.
LEFTOVER = "leftover"
# What Neutron sets in a switch's `other_config`, and Kaon decides from then on.
SWITCH_CONFIG = (
    "broadcast-arps-to-all-routers fdb_age_threshold mcast_flood_unregistered mcast_snoop"
)

# The stages of an adoption, in order.
SAVED, TAKEN, RETURNING, RETURNED = "saved", "taken", "returning", "returned"
_STAGE = "takeover"


class NeutronRow(Record):
    uuid: Annotated[str, Column(36, primary_key=True)]
    table_name: Annotated[str, Column(64)]
    owner: str
    # The UUID that the compiler gives to the same row.
    stands_for: Annotated[str | None, Column(36)]
    # The columns that are not empty, as JSON.
    content: Annotated[str, Column(sql_type=Text())]


class AdoptedObject(Record):
    """Enough of an object, as it came over, to tell which of its fields have changed since."""

    collection: Annotated[str, Column(64, primary_key=True)]
    id: Annotated[str, Column(primary_key=True)]
    name: str
    digests: Annotated[str, Column(sql_type=Text())]


NEUTRON_ROWS = Table("neutron_rows", NeutronRow)
ADOPTED_OBJECTS = Table("adopted_objects", AdoptedObject)
_HEIRS = select(NEUTRON_ROWS.c.uuid, NEUTRON_ROWS.c.owner, NEUTRON_ROWS.c.stands_for)


@dataclass(frozen=True)
class Inheritance:
    """Empty in a cloud that was never Neutron's."""

    # By the row's UUID, as in the label that it will get.
    owners: Mapping[str, str] = field(default_factory=dict)
    # By the compiler's UUID.
    kept: Mapping[str, str] = field(default_factory=dict)

    def exchanged(self, reference: Any) -> Any:
        """For the value of a column that refers to other rows."""
        if isinstance(reference, set):
            return {self.kept.get(uuid, uuid) for uuid in reference}
        return self.kept.get(reference, reference)


def load(tx: Transaction) -> Inheritance:
    rows = tx.tuples(_HEIRS)
    return Inheritance(
        owners={uuid: owner for uuid, owner, _ in rows},
        kept={stands_for: uuid for uuid, _, stands_for in rows if stands_for},
    )


def leftover(uuid: str) -> Owner:
    return Owner(LEFTOVER, uuid)


def stage(tx: Transaction) -> str | None:
    return facts.read(tx, _STAGE)


def reach(tx: Transaction, stage: str) -> None:
    facts.write(tx, _STAGE, stage)


def check_not_returned(tx: Transaction) -> None:
    if stage(tx) in (RETURNING, RETURNED):
        raise KaonError(
            "`kaon adopt --undo` has given OVN back to Neutron, so this database is out of date."
            " To move again, run `kaon adopt` on an empty one. To look into this one, serve it"
            " with `--ovn off`."
        )
