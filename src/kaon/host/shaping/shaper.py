"""Follows a host's Open vSwitch and the southbound database, keeps the plan applied, and tells the
server how far it holds.
"""

import select
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import NoReturn

import msgspec
from msgspec.structs import replace

from kaon.errors import KaonError
from kaon.host.problems import Problems
from kaon.host.shaping import devices, guarantees, htb, qos_rows, uplinks
from kaon.host.shaping.plan import Guarantee, Link, Plan, plan
from kaon.host.shaping.uplinks import Wiring
from kaon.host.southbound import connect, identity
from kaon.networking.model.enforcement import CHASSIS_KEY, NO_UPLINK, Enforcement, Lapse
from kaon.ovsdb.client import PROBE_SECONDS, Client
from kaon.ovsdb.replica import Change, Replica
from kaon.ovsdb.transport import Tls

RETRY_SECONDS = 1
# For a class or a filter that somebody has changed, and a refusal that may pass.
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
        *,
        in_agent: bool = False,
    ) -> None:
        self._switch_address = switch
        self._problems = Problems(report)
        self._tls = tls
        self._rates = rates
        self._in_agent = in_agent
        self._changed = False
        self._applied: dict[str, Link] | None = None
        self._refusals: list[Lapse] = []
        self._enforcement = Enforcement()
        self._recheck_at = 0.0

    def run(self) -> NoReturn:
        """While a database is away the queues stay as they are, as the switch's flows do."""
        while True:
            try:
                with (
                    closing(Client.connect(self._switch_address, "Open_vSwitch")) as local,
                    closing(devices.Watch()) as kernel,
                ):
                    self._follow(local, kernel)
            except KaonError as error:
                self._problems.note(str(error))
                self._recheck_at = 0.0
                time.sleep(RETRY_SECONDS)

    def _follow(self, local: Client, kernel: devices.Watch) -> None:
        """Until the host becomes another chassis, whose ports take another subscription."""
        switch = Replica(local, uplinks.WIRING_COLUMNS, self._on_change)
        remote, name = identity(switch.tables)
        with closing(connect(switch.tables, remote, self._tls)) as central:
            own = {"Chassis": [["name", "==", name]]}
            rows = Replica(central, {"Chassis": ["name"]}, self._on_change, own).tables["Chassis"]
            if not (chassis := next(iter(rows), None)):
                raise KaonError(f"Chassis {name} has not joined {remote} yet.")
            where = guarantees.conditions(chassis)
            southbound = Replica(central, guarantees.COLUMNS, self._on_change, where)
            named = {"Chassis_Private": own["Chassis"]}
            told = Replica(central, {"Chassis_Private": ["external_ids"]}, lambda _: None, named)
            while chassis in rows and identity(switch.tables) == (remote, name):
                self._shape(local, switch, southbound)
                _tell(central, told, self._enforcement)
                sources = [local.fileno(), central.fileno(), kernel.fileno()]
                select.select(sources, [], [], 0 if self._changed else PROBE_SECONDS)
                local.poll()
                central.poll()
                if kernel.has_news() and self._enforcement.rates:
                    self._recheck_at = 0.0

    def _shape(self, local: Client, switch: Replica, southbound: Replica) -> None:
        due = time.monotonic() >= self._recheck_at
        if not (self._changed or due):
            return
        self._changed = False
        wanted = list(guarantees.find(southbound.tables))
        # Even with nothing to shape, a physnet's ports are reserved before OVN has a use for them.
        present, has_ipsec = (
            devices.read() if wanted else {},
            guarantees.has_ipsec(southbound.tables),
        )
        wiring = Wiring(switch.tables, present, self._rates, has_ipsec=has_ipsec)
        if operations := qos_rows.changes(switch.tables, wiring.ports):
            local.transact(operations)
        planned = plan(wiring.uplinks, wanted)
        if due or planned.links != self._applied:
            self._refusals, self._applied = htb.apply(planned.links), planned.links
            self._recheck_at = time.monotonic() + RECHECK_SECONDS
        lapses = list(_lapses(wanted, wiring, planned, self._refusals))
        self._enforcement = Enforcement({g.port_id: g.rate for g in wanted}, lapses, self._in_agent)
        said = (f"Guarantees are not enforced on {each.device}: {each.reason}." for each in lapses)
        self._problems.note(*dict.fromkeys(said))

    def _on_change(self, _: Change) -> None:
        self._changed = True


def _lapses(
    wanted: Sequence[Guarantee], wiring: Wiring, planned: Plan, refusals: Sequence[Lapse]
) -> Iterator[Lapse]:
    shaped = {uplink.physnet for uplink in wiring.uplinks}
    for physnet in sorted({guarantee.physnet for guarantee in wanted}, key=str):
        port_ids = sorted({g.port_id for g in wanted if g.physnet == physnet})
        obstacles = wiring.obstacles[physnet]
        if not (obstacles or physnet in shaped):
            obstacles = [Lapse(NO_UPLINK, str(physnet), "the host maps it to no bridge")]
        yield from (replace(lapse, port_ids=port_ids) for lapse in obstacles)
    yield from planned.lapses
    for lapse in refusals:
        yield replace(lapse, port_ids=planned.port_ids.get(lapse.device, []))


def _tell(central: Client, told: Replica, enforcement: Enforcement) -> None:
    """In the one row that is the host's alone, and that no other host follows."""
    text = msgspec.json.encode(enforcement, order="deterministic").decode()
    for uuid, row in list(told.tables["Chassis_Private"].items()):
        if row["external_ids"].get(CHASSIS_KEY) != text:
            mutations = [
                ["external_ids", "delete", ["set", [CHASSIS_KEY]]],
                ["external_ids", "insert", ["map", [[CHASSIS_KEY, text]]]],
            ]
            own = {"table": "Chassis_Private", "where": [["_uuid", "==", ["uuid", uuid]]]}
            central.transact([{"op": "mutate", **own, "mutations": mutations}])
