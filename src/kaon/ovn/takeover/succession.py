"""What the controller of an adopted cloud makes sure of before it writes.

The takeover itself is the first pass of a term. Each of its transactions leaves whole objects in
either Neutron's form or Kaon's, and both forward alike. So it needs no record of its progress:
the next term finds what still differs.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import structlog

from kaon.errors import KaonError
from kaon.networking.model.ports import PORTS
from kaon.networking.model.segments import SEGMENTS
from kaon.ovn import inheritance, state
from kaon.ovn.inheritance import NEUTRON_ROWS, NeutronRow
from kaon.ovn.leadership import Leader
from kaon.ovn.northbound import Northbound
from kaon.ovn.rows import Owner
from kaon.ovn.takeover import matching, snapshot
from kaon.ovn.takeover.neutron import NeutronWatch
from kaon.ovn.takeover.snapshot import Row, Snapshot
from kaon.ovsdb.client import Client
from kaon.settings import Settings
from kaon.store.database import Database
from kaon.store.tables import replace
from kaon.store.transaction import Transaction
from kaon.wording import counted

log = structlog.get_logger()

WAIT_SECONDS = 0.25
NAMED_ROWS = 3
# Neutron sets these of a distributed floating IP as its port goes up and down.
_FOLLOW_STATUS = {"external_mac", "logical_port"}
# Its maintenance rewrites these, from its settings and from where gateways and virtual IPs are.
_HOUSEKEEPING = {"options", "other_config"}
# The labels that only a request changes. Others, like the revision, follow a port's status.
_SET_BY_USERS = tuple(
    f"neutron:{name}"
    for name in ("device_id", "device_owner", "port_name", "network_name", "router_name")
)


class Succession:
    """`poll` takes in what OVN has sent."""

    def __init__(
        self,
        settings: Settings,
        north: Client,
        northbound: Northbound,
        leader: Leader,
        poll: Callable[[], None],
    ) -> None:
        self._settings, self._leader, self._poll = settings, leader, poll
        self._northbound = northbound
        self._watch = NeutronWatch(north, settings.agent_down_seconds)
        northbound.listeners.append(self._watch.note)

    def begin(self, database: Database) -> None:
        self.stand_back()
        if database.read(inheritance.stage) != inheritance.SAVED:
            return
        found = snapshot.take(self._settings)
        saved = {record.uuid: record for record in database.read(NEUTRON_ROWS.find)}
        if saved.keys().isdisjoint(found.table_of):
            raise KaonError(
                f"The northbound database at {self._settings.ovn_northbound} is not the one that"
                " `kaon adopt` read. Give `kaon serve` the same config files or addresses."
            )
        if changed := list(_changes(saved, found)):
            raise KaonError(
                f"Neutron changed {counted(len(changed), 'northbound row')} after `kaon adopt` had"
                f" read the cloud, such as {', '.join(changed[:NAMED_ROWS])}. Kaon has not touched"
                " OVN. Stop Kaon, start Neutron, and run `kaon adopt` again on an empty database."
            )
        self._leader.record(partial(_renew, saved=saved, found=found), durable=True)
        log.info("taking OVN over from Neutron", rows=len(saved))

    def moves(self, database: Database) -> list[list[Owner]]:
        return database.read(partial(moves, northbound=self._northbound))

    def stand_back(self) -> None:
        """For as long as Neutron runs."""
        while sign := self._watch.sign_of_life():
            trouble = (
                f"Neutron is still running: {sign}. Kaon writes nothing to OVN until it has"
                " stopped. Stop all of Neutron's servers and workers."
            )
            if trouble != self._leader.hindrance:
                log.error("OVN is not being kept in step", cause=trouble)
                self._leader.announce_hindrance(trouble)
            time.sleep(WAIT_SECONDS)
            self._poll()
        if self._leader.hindrance:
            log.info("Neutron has stopped")
            self._leader.announce_hindrance(None)


def moves(tx: Transaction, northbound: Northbound) -> list[list[Owner]]:
    """The objects that must be written together, before all others.

    Neutron has all of a network's segments on one switch. A further one gets a switch of its own,
    and its ports would be cut off from their physnet until they had followed.
    """
    further = (Owner(SEGMENTS.noun, each.id) for each in SEGMENTS.find(tx) if each.position)
    due = [one for one in further if "Logical_Switch" not in northbound.owned.get(one, {}).values()]
    ports = PORTS.group_by(tx, "segment_id", (one.id for one in due))
    return [[one, *(Owner(PORTS.noun, port.id) for port in ports[one.id])] for one in due]


def _changes(saved: Mapping[str, NeutronRow], found: Snapshot) -> Iterator[str]:
    """Of what Kaon would overwrite, or serve as it was before."""

    def substance(row: Row) -> list[object]:
        names = (name for name in found.written_columns(row.table) if name not in _automatic(row))
        columns, set_by_users = dict(row.columns), map(row.labels.get, _SET_BY_USERS)
        for column, uuid in found.references(row):
            if uuid not in saved and isinstance(columns[column], set):  # a stranger's
                columns[column] = columns[column] - {uuid}
        return [value or None for value in (*map(columns.get, names), *set_by_users)]

    for uuid, record in saved.items():
        before = found.parsed(record.table_name, uuid, record.content)
        if uuid not in found.table_of or substance(before) != substance(found.row(uuid)):
            yield str(before)
    yield from (str(row) for row in found if row.uuid not in saved and matching.is_marked(row))


def _automatic(row: Row) -> set[str]:
    """The columns that Neutron changes though nobody has asked it for anything."""
    is_plain = row.columns.keys().isdisjoint({"type", "parent_name"})
    # These hold what users set: a subnet's DHCP, and the host of a guest's port.
    if row.table == "DHCP_Options" or (row.table == "Logical_Switch_Port" and is_plain):
        return _FOLLOW_STATUS
    return _FOLLOW_STATUS | _HOUSEKEEPING


def _renew(tx: Transaction, saved: Mapping[str, NeutronRow], found: Snapshot) -> None:
    """So that the way back leads to the revisions that Neutron's database has."""
    for uuid, record in saved.items():
        if (content := found.row(uuid).content) != record.content:
            NEUTRON_ROWS.save(tx, record, replace(record, content=content))
    inheritance.reach(tx, inheritance.TAKEN)
    state.forget_full_pass(tx)  # it was over another OVN
