"""The route behind `kaon ovn diff`: a full pass that writes nothing and tells what it would."""

from contextlib import closing
from typing import Any

from kaon.errors import Conflict, Unavailable
from kaon.ovn import cloud_row, connect
from kaon.ovn.northbound import Difference, Northbound
from kaon.ovn.reconciler import Reconciler
from kaon.ovn.rows import Place
from kaon.ovsdb.client import Disconnected
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ADMIN
from kaon.settings import Settings
from kaon.store import facts
from kaon.store.database import Database


def routes(database: Database, settings: Settings) -> list[Route]:
    def diff(_: Request) -> Reply:
        if not settings.ovn_northbound:
            raise Conflict(
                "This server runs without OVN, so there is nothing to compare.", "OvnOff"
            )
        try:
            with closing(connect.to_northbound(settings)) as client:
                northbound = Northbound(client)
        except Disconnected as error:
            raise Unavailable(f"{error}.", "OvnUnreachable") from None
        cloud_row.check_owner(northbound, database.read(facts.cloud_id))
        reconciler = Reconciler(database, settings, northbound)
        differences = reconciler.differences(reconciler.everything())
        return Reply({"differences": [_describe(northbound, d) for d in differences]})

    return [Route("GET", "/kaon/ovn-diff", diff, ADMIN)]


def _describe(northbound: Northbound, difference: Difference) -> dict[str, Any]:
    def name(place: Place) -> str:
        row = northbound.replica.tables[place.table].get(place.uuid, {})
        return f"{place.table} {row.get('name', place.uuid)}"

    def plain(value: Any) -> Any:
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
