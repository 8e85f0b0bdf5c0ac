"""Makes guests' ports ACTIVE while a term starts, so that no boot waits for the first pass.

It goes by a whole copy of the southbound database, and by the observer's rules. But it takes no
other step: nothing goes DOWN, and nothing is concluded of a host or a gateway.
"""

from collections.abc import Callable, Collection, Iterable
from functools import partial
from itertools import islice

from kaon.networking.model.ports import ACTIVE
from kaon.networking.operations.agents import record_reports
from kaon.networking.subjects.ports import status
from kaon.ovn.leadership import Leader
from kaon.ovn.metadata_agents import MetadataAgents
from kaon.ovn.southbound import Southbound
from kaon.store.database import Database


class EarlyStatus:
    def __init__(
        self, database: Database, southbound: Southbound, metadata: MetadataAgents, leader: Leader
    ) -> None:
        self._database, self._leader = database, leader
        self._southbound, self._metadata = southbound, metadata
        # The changed ports that were taken from `southbound`, and that the observer has yet to see.
        self._borrowed: set[str] = set()
        self._unchecked = self._borrow().difference(database.read(status.active_ids))
        # In the order in which they came up.
        self._due: dict[str, None] = {}

    def note(self, port_ids: Iterable[str]) -> None:
        """Requests have changed these, so a claim may fit them now."""
        self._unchecked.update(port_ids)

    def step(self, most: int, put_right: Callable[[list[str]], bool]) -> None:
        """No pass has checked the ports' rows yet. `put_right` does, and may fail."""
        if beats := self._metadata.beats():
            self._leader.record(partial(record_reports, reports=beats))
        unchecked, self._unchecked = self._unchecked | self._borrow(), set()
        self._due |= dict.fromkeys(self._come_up(unchecked))
        port_ids = list(islice(self._due, most))
        for port_id in port_ids:
            del self._due[port_id]
        # Once more, since they may have waited here.
        if port_ids and put_right(port_ids) and (claims := self._come_up(port_ids)):
            self._leader.record(partial(status.record_active, claims=claims), durable=True)

    def end(self) -> None:
        self._southbound.changed_ports |= self._borrowed

    def _borrow(self) -> set[str]:
        changed, self._southbound.changed_ports = self._southbound.changed_ports, set()
        self._borrowed |= changed
        return changed

    def _come_up(self, port_ids: Collection[str]) -> dict[str, str]:
        """The host of each that should be ACTIVE and is not."""
        if not (claims := self._southbound.claims(filter(self._southbound.has_guest, port_ids))):
            return {}
        due = self._database.read(partial(status.outdated, ids=claims.keys(), claims=claims))
        rising = {port_id for port_id in due if due[port_id] == ACTIVE}
        served = rising - self._metadata.unserved_by_holders(rising)
        return {port_id: claims[port_id] for port_id in served}
