"""What `kaon adopt` stores of the northbound database, which it only reads."""

from collections.abc import Iterator, Mapping
from functools import partial

from kaon.errors import KaonError
from kaon.networking.model.subnets import SUBNETS
from kaon.ovn import desired, inheritance, labels
from kaon.ovn.inheritance import NEUTRON_ROWS, NeutronRow
from kaon.ovn.reconciler import BATCH
from kaon.ovn.rows import OWNER_KEY, NbRow, Owner
from kaon.ovn.takeover import matching, snapshot
from kaon.ovn.takeover.matching import Heir
from kaon.ovn.takeover.snapshot import Snapshot
from kaon.settings import Settings
from kaon.store.database import Database
from kaon.store.transaction import Transaction


def save_northbound(database: Database, settings: Settings) -> None:
    """Into a database that already has all of Neutron's objects."""
    found = snapshot.take(settings)
    if any(OWNER_KEY in row.labels for row in found):
        raise KaonError(
            f"A Kaon has already written to the northbound database at {settings.ovn_northbound}."
            " Run `kaon adopt --undo` on that Kaon's database first."
        )
    heirs = matching.match(found, _compiled(database, settings))
    if not any(heir.owner == desired.CLOUD for heir in heirs.values()):
        raise KaonError(
            f"The northbound database at {settings.ovn_northbound} has none of Neutron's rows."
            " Give the addresses that Neutron's ml2_conf.ini has."
        )
    heirs |= {u: Heir(desired.CLOUD) for u, t in found.table_of.items() if t == "NB_Global"}
    database.write(partial(_save, found=found, heirs=heirs))


def _compiled(database: Database, settings: Settings) -> Iterator[tuple[Owner, list[NbRow]]]:
    context = desired.Context(database.read(partial(labels.settled, settings=settings)))
    owners = database.read(desired.everything)
    for start in range(0, len(owners), BATCH):
        some = owners[start : start + BATCH]
        yield from database.read(partial(desired.rows_of, owners=some, context=context)).items()


def _save(tx: Transaction, found: Snapshot, heirs: Mapping[str, Heir]) -> None:
    records = []
    for uuid, (owner, stands_for) in heirs.items():
        row = found.row(uuid)
        records.append(
            NeutronRow(
                uuid=uuid,
                table_name=row.table,
                owner=str(owner),
                stands_for=stands_for,
                content=row.content,
            )
        )
        if row.table == "DHCP_Options" and owner.kind == "subnet":
            # A guest renews its lease with the server that gave it. DHCPv6 names that by a MAC.
            key = "server_id" if ":" in row.columns.get("cidr", "") else "server_mac"
            mac = row.columns.get("options", {}).get(key)
            SUBNETS.set_fields(tx, owner.id, dhcp_server_mac=mac)
    NEUTRON_ROWS.insert(tx, records)
    inheritance.reach(tx, inheritance.SAVED)
