"""The route behind `kaon trace`."""

import threading
from contextlib import closing
from dataclasses import asdict

from kaon.doctor.trace import ends
from kaon.doctor.trace.atlas import Atlas
from kaon.doctor.trace.journey import Journey
from kaon.doctor.trace.story import Ending
from kaon.doctor.trace.tracer import Packet
from kaon.errors import BadRequest, Conflict, Unavailable
from kaon.ovn import connect, state
from kaon.ovsdb.client import Disconnected
from kaon.rest import inputs, values
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ADMIN
from kaon.settings import Settings
from kaon.store.database import Database
from kaon.store.transaction import Row

QUEUE_SECONDS = 20

_PROTOCOLS = ("tcp", "udp")
_QUERY = values.record(
    dict.fromkeys(("source", "destination"), values.word()),
    dict.fromkeys(_PROTOCOLS, values.integer(1, 65535)),
)


def routes(database: Database, settings: Settings) -> list[Route]:
    tracing = threading.Lock()  # each run holds a copy of the southbound database

    def trace(request: Request) -> Reply:
        if not settings.ovn_southbound:
            raise Conflict("This server runs without OVN, so there is nothing to trace.", "OvnOff")
        query = {name: given[-1] for name, given in request.query.items()}
        asked = inputs.parse_value("trace", _QUERY, query)
        if asked.keys() >= set(_PROTOCOLS):
            raise BadRequest("Give tcp or udp, not both.")
        if not tracing.acquire(timeout=QUEUE_SECONDS):
            raise Unavailable("Other traces are running. Try again.")
        try:
            return Reply({"trace": _trace(Atlas(database, settings), asked)})
        finally:
            tracing.release()

    return [Route("GET", "/kaon/trace", trace, ADMIN)]


def _trace(atlas: Atlas, asked: Row) -> Row:
    source, destination = ends.resolve(atlas, asked["source"], asked["destination"])
    protocol = next((name for name in _PROTOCOLS if name in asked), "icmp")
    packet = Packet(source.address, destination.address, protocol, asked.get(protocol))
    journey = Journey(atlas, source, destination, packet)
    _check_reachable(atlas.settings)
    status = atlas.read(state.read)
    if status.trouble or status.lag_seconds > 1:
        journey.story.notes.append("OVN is behind, so this may be outdated. See `kaon ovn status`.")
    try:
        journey.follow()
    except Ending as ending:
        return {
            "packet": asdict(packet) | {"text": str(packet)},
            "outcome": ending.outcome,
            "steps": [*journey.story.steps, ending.step],
            "command": ending.command,
            "notes": list(dict.fromkeys(journey.story.notes)),
        }


def _check_reachable(settings: Settings) -> None:
    """ovn-trace itself would keep trying."""
    try:
        with closing(connect.to_southbound(settings)):
            pass
    except Disconnected as error:
        raise Unavailable(f"{error}.", "OvnUnreachable") from None
