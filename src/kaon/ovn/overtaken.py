"""Has a host let go of a gateway that another has taken from it.

When a port's list of hosts changes, the old host releases it and the new one claims it. If the
claim reaches the old host first, an ovn-controller before 24.03 finds nothing to release, and keeps
the port's flows. Both hosts then answer for one address until something makes it recompute.

Any change to a `Chassis` row does that, on every host. So Kaon counts up the row's `nb_cfg`, which
nothing reads.
"""

import time

from kaon.ovn.northbound import on_row
from kaon.ovn.southbound import Southbound
from kaon.ovsdb.client import Operation

# So that the hosts recompute once for all the gateways that move together.
CALM_SECONDS = 0.5


class OvertakenHosts:
    def __init__(self, southbound: Southbound) -> None:
        self._southbound = southbound
        self._waiting: set[str] = set()
        self._calm_at = 0.0

    def nudges(self) -> list[Operation]:
        if news := self._southbound.overtaken:
            self._waiting |= news
            news.clear()
            self._calm_at = time.monotonic() + CALM_SECONDS
        if not self._waiting or time.monotonic() < self._calm_at:
            return []
        due, self._waiting = self._waiting, set()
        return [on_row("Chassis", uuid, "mutate", mutations=[["nb_cfg", "+=", 1]]) for uuid in due]
