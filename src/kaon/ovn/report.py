"""The routes behind `kaon ovn`. A diff is a full pass that only tells what it would write."""

import gc
import threading
from contextlib import closing, suppress

import msgspec

from kaon.errors import Conflict, Unavailable
from kaon.ovn import connect, inheritance, nb_global, state
from kaon.ovn.northbound import Difference, Northbound
from kaon.ovn.reconciler import Reconciler
from kaon.ovn.rows import Place
from kaon.ovsdb.client import Disconnected
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ADMIN
from kaon.settings import Settings
from kaon.store import facts
from kaon.store.database import Database

QUEUE_SECONDS = 20


def routes(database: Database, settings: Settings) -> list[Route]:
    comparing = threading.Lock()  # each diff holds a copy of OVN

    def status(_: Request) -> Reply:
        return Reply({"ovn_status": database.read(state.read)})

    def diff(_: Request) -> Reply:
        if not settings.ovn_northbound:
            raise Conflict(
                "This server runs without OVN, so there is nothing to compare.", "OvnOff"
            )
        if not comparing.acquire(timeout=QUEUE_SECONDS):
            raise Unavailable("Other comparisons with OVN are running. Try again.")
        try:
            return Reply({"differences": _differences(database, settings)})
        finally:
            gc.collect()  # or the copies, which refer to themselves, would pile up
            comparing.release()

    return [
        Route("GET", "/kaon/ovn-status", status, ADMIN.named("kaon_get_ovn_status")),
        Route("GET", "/kaon/ovn-diff", diff, ADMIN.named("kaon_get_ovn_diff")),
    ]


def _differences(database: Database, settings: Settings) -> list[msgspec.Raw]:
    def catch_up() -> None:
        """So that what changes during a long comparison does not show as a difference."""
        with suppress(Disconnected):
            client.poll()

    try:
        with closing(connect.to_northbound(settings)) as client:
            northbound = Northbound(client, database.read(inheritance.load))
            nb_global.check_owner(northbound, database.read(facts.cloud_id))
            reconciler = Reconciler(database, settings, northbound, catch_up)
            differences = reconciler.differences(reconciler.everything())
            # Encoded one by one, since every row may differ.
            return [msgspec.Raw(msgspec.json.encode(_describe(northbound, d))) for d in differences]
    except Disconnected as error:
        raise Unavailable(f"{error}.", "OvnUnreachable") from None


def _describe(northbound: Northbound, difference: Difference) -> dict[str, object]:
    def name(place: Place) -> str:
        row = northbound.tables[place.table].get(place.uuid, {})
        return f"{place.table} {row.get('name', place.uuid)}"

    def plain(value: object) -> object:
        return sorted(value) if isinstance(value, set) else value

    return {
        "object": {"type": difference.owner.kind, "id": difference.owner.id},
        "action": difference.action,
        "table": difference.table,
        "uuid": difference.uuid,
        "columns": {
            column: {"actual": plain(actual), "wanted": plain(wanted)}
            for column, (actual, wanted) in difference.columns.items()
        },
        "joins": sorted(map(name, difference.joins)),
        "leaves": sorted(map(name, difference.leaves)),
    }
