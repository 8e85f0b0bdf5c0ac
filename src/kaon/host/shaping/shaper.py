"""Follows a host's Open vSwitch and the southbound database, and keeps the plan applied."""

import select
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import NoReturn

from kaon.errors import KaonError
from kaon.host.problems import Problems
from kaon.host.shaping import guarantees, htb, uplinks
from kaon.host.shaping.plan import Link, plan
from kaon.ovsdb.client import PROBE_SECONDS, Client
from kaon.ovsdb.replica import Change, Replica
from kaon.ovsdb.transport import Tls

RETRY_SECONDS = 1
# No database tells when a device gets its address, or loses its qdisc to a starting ovs-vswitchd.
RECHECK_SECONDS = 10


class Shaper:
    """Runs in the switch's network namespace. `report` hears of each problem as it arises.

    Without `tls` it takes the switch's own, and without `rates` the chassis's offer.
    """

    def __init__(
        self,
        switch: str,
        report: Callable[[str], None],
        tls: Tls | None = None,
        rates: Mapping[str, int] | None = None,
    ) -> None:
        self._switch_address = switch
        self._problems = Problems(report)
        self._tls = tls
        self._rates = rates
        self._changed = False
        self._applied: dict[str, Link] | None = None
        self._recheck_at = 0.0

    def run(self) -> NoReturn:
        """While a database is away the queues stay as they are, as the switch's flows do."""
        while True:
            try:
                with closing(Client.connect(self._switch_address, "Open_vSwitch")) as local:
                    self._follow(local)
            except KaonError as error:
                self._problems.note(str(error))
                self._recheck_at = 0.0
                time.sleep(RETRY_SECONDS)

    def _follow(self, local: Client) -> None:
        """Until the host becomes another chassis, whose ports take another subscription."""
        switch = Replica(local, uplinks.COLUMNS, self._on_change)
        remote, name = _identity(switch)
        tls = self._tls or uplinks.tls(switch.tables)
        if "ssl:" in remote and not tls:
            raise KaonError(f"Open vSwitch has no certificate for {remote}. See ovs-vsctl set-ssl.")
        with closing(Client.connect(remote, "OVN_Southbound", tls)) as central:
            own = {"Chassis": [["name", "==", name]]}
            rows = Replica(central, {"Chassis": ["name"]}, self._on_change, own).tables["Chassis"]
            if not (chassis := next(iter(rows), None)):
                raise KaonError(f"Chassis {name} has not joined {remote} yet.")
            where = guarantees.conditions(chassis)
            southbound = Replica(central, guarantees.COLUMNS, self._on_change, where)
            while chassis in rows and _identity(switch) == (remote, name):
                self._shape(switch, southbound)
                select.select([local, central], [], [], PROBE_SECONDS)
                local.poll()
                central.poll()

    def _shape(self, switch: Replica, southbound: Replica) -> None:
        due = time.monotonic() >= self._recheck_at
        if not (self._changed or due):
            return
        self._changed = False
        wanted = list(guarantees.find(southbound.tables))
        tunnelled = any(guarantee.physnet is None for guarantee in wanted)
        endpoint = uplinks.tunnel_endpoint(switch.tables) if tunnelled else None
        found, problems = uplinks.find(switch.tables, endpoint, self._rates)
        links = plan(found, wanted)
        if due or links != self._applied:
            self._problems.note(*problems, *htb.apply(links))
            self._applied = links
            self._recheck_at = time.monotonic() + RECHECK_SECONDS

    def _on_change(self, _: Change) -> None:
        self._changed = True


def _identity(switch: Replica) -> tuple[str, str]:
    """The host's southbound database, and its name there."""
    settings = uplinks.settings(switch.tables)
    try:
        return settings["ovn-remote"], settings["system-id"]
    except KeyError as error:
        raise KaonError(f"Open vSwitch has no external_ids:{error.args[0]}.") from None
