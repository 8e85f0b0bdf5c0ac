"""Puts Neutron's rows back in place, takes Kaon's away, and leaves strangers' where they are.

All that bears on packets is one transaction. Most rows differ only in their labels, and those
follow in batches. A run that was cut short can be repeated.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial

from kaon.errors import KaonError
from kaon.ovn import connect, inheritance, leadership, nb_global
from kaon.ovn.inheritance import NEUTRON_ROWS
from kaon.ovn.northbound import on_row
from kaon.ovn.reconciler import BATCH
from kaon.ovn.rows import CONFIG_KEY, MEMBER_COLUMNS, OWNER_KEY
from kaon.ovn.takeover import neutron, snapshot
from kaon.ovn.takeover.snapshot import Row, Snapshot
from kaon.ovsdb.client import Client, Operation, Refused
from kaon.ovsdb.replica import Columns
from kaon.settings import Settings
from kaon.store import facts
from kaon.store.database import Database
from kaon.store.transaction import Transaction


def check(database: Database, settings: Settings) -> None:
    """Raises what `give_back` would, of all that can be told at once."""
    with _alone(database, settings):
        pass


def give_back(database: Database, settings: Settings) -> None:
    stage = database.read(_stage)
    operations = [] if stage == inheritance.SAVED else _restoring(database, settings)
    relabelling = [each for each in operations if _only_relabels(each)]
    with _alone(database, settings) as north:
        if operations:
            database.write(partial(inheritance.reach, stage=inheritance.RETURNING))
        try:
            north.transact([each for each in operations if not _only_relabels(each)])
        except Refused as refusal:
            database.write(partial(inheritance.reach, stage=stage))
            raise KaonError(
                f"OVN refused Neutron's rows, and changed nothing: {refusal} Remove the row"
                " of another's that is in their way, and run this again."
            ) from None
        for start in range(0, len(relabelling), BATCH):
            north.transact(relabelling[start : start + BATCH])
        database.write(partial(inheritance.reach, stage=inheritance.RETURNED))


@contextmanager
def _alone(database: Database, settings: Settings) -> Iterator[Client]:
    """A connection to the northbound database, while neither Kaon nor Neutron writes there.

    It is not for long work, since OVN drops a client that is silent for five seconds.
    """
    stage = database.read(_stage)
    with closing(connect.to_northbound(settings)) as north:
        north.request_lock(lock := leadership.election_lock(database))
        if lock not in north.locks:
            raise KaonError("Kaon is still running. Stop `kaon serve` on every server first.")
        if stage != inheritance.SAVED and neutron.is_locked(north):
            raise KaonError("Neutron is running. Stop it, and start it once it has its rows back.")
        yield north


def _stage(tx: Transaction) -> str:
    if (stage := inheritance.stage(tx)) is None:
        raise KaonError("This database did not come from `kaon adopt`, so there is no way back.")
    if stage == inheritance.RETURNED:
        raise KaonError("Neutron already has its rows back. Start it.")
    return stage


def _restoring(database: Database, settings: Settings) -> list[Operation]:
    found = snapshot.take(settings)
    records = database.read(NEUTRON_ROWS.find)
    saved = {r.uuid: found.parsed(r.table_name, r.uuid, r.content) for r in records}
    _check_owner(found, saved, database.read(facts.cloud_id))
    return list(_operations(saved, found))


def _check_owner(found: Snapshot, saved: Collection[str], cloud_id: str) -> None:
    for row in (found.row(uuid) for uuid, table in found.table_of.items() if table == "NB_Global"):
        # One that was rebuilt after a loss has another row, and Kaon's mark.
        mark = row.labels.get(nb_global.CLOUD_KEY, cloud_id if row.uuid in saved else None)
        if mark == cloud_id:
            return
    raise KaonError("That northbound database is not the one which this Kaon took over.")


def _only_relabels(operation: Operation) -> bool:
    return operation["op"] == "update" and set(operation["row"]) == {"external_ids"}


def _operations(saved: Mapping[str, Row], found: Snapshot) -> Iterator[Operation]:
    kaons = {row.uuid for row in found if OWNER_KEY in row.labels and row.uuid not in saved}
    strangers = found.table_of.keys() - kaons - saved.keys()
    yield from (on_row(found.table_of[uuid], uuid, "delete") for uuid in kaons)
    for uuid, row in saved.items():
        if row.table == "NB_Global":
            yield from _restore_options(row, found)
            continue
        types, wanted = found.types[row.table], dict(row.columns)
        for column, target in found.references(row):
            if target not in saved and target not in strangers:  # it has gone meanwhile
                value = wanted[column]
                wanted[column] = value - {target} if isinstance(value, set) else None
        if uuid not in found.table_of:
            whole = {name: types[name].encode(value) for name, value in wanted.items()}
            yield {"op": "insert", "table": row.table, "uuid": uuid, "row": whole}
            continue
        actual = found.row(uuid)
        changes: Columns = {}
        wanted |= _with_strangers_config(actual, wanted)
        for name in *found.written_columns(row.table), "external_ids":
            has, wants = (each.get(name, types[name].empty()) for each in (actual.columns, wanted))
            if name not in MEMBER_COLUMNS.get(row.table, ()):
                changes |= {name: types[name].encode(wants)} if has != wants else {}
                continue
            for verb, moved in ("delete", has - wants), ("insert", wants - has):
                if moved := moved - strangers:
                    mutation = [name, verb, types[name].encode(moved)]
                    yield on_row(row.table, uuid, "mutate", mutations=[mutation])
        if changes:
            yield on_row(row.table, uuid, "update", row=changes)


def _with_strangers_config(actual: Row, wanted: Columns) -> Columns:
    if actual.table != "Logical_Switch":
        return {}
    kaons = actual.labels.get(CONFIG_KEY, "").split()
    others = {k: v for k, v in actual.columns.get("other_config", {}).items() if k not in kaons}
    return {"other_config": others | wanted.get("other_config", {})}


def _restore_options(saved: Row, found: Snapshot) -> Iterator[Operation]:
    """The rest of `NB_Global` is northd's, or an operator's."""
    for uuid in (uuid for uuid, table in found.table_of.items() if table == saved.table):
        kaons = found.row(uuid).labels.get(nb_global.OPTIONS_KEY, "").split()
        mutations = [
            ["external_ids", "delete", ["set", [nb_global.CLOUD_KEY, nb_global.OPTIONS_KEY]]],
            ["options", "delete", ["set", kaons]],
            # An insert passes over each key that is still there.
            ["options", "insert", ["map", list(saved.columns.get("options", {}).items())]],
        ]
        yield on_row(saved.table, uuid, "mutate", mutations=mutations)
