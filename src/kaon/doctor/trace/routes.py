"""The route behind `kaon trace`."""

import threading

from kaon.doctor.trace import endpoints, metadata
from kaon.doctor.trace.lookups import Lookups
from kaon.doctor.trace.ovn_trace import Packet
from kaon.doctor.trace.report import DELIVERED, Ending
from kaon.doctor.trace.trace import Trace
from kaon.doctor.trace.way_back import WayBack
from kaon.errors import BadRequest, Conflict, Unavailable
from kaon.networking.crud import inputs
from kaon.networking.crud.resource import Body
from kaon.ovn import state
from kaon.rest import values
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ADMIN
from kaon.settings import Settings
from kaon.store.database import Database
from kaon.store.tables import Value

QUEUE_SECONDS = 20

_QUERY = values.record(
    dict.fromkeys(("source", "destination"), values.word()),
    dict.fromkeys(("tcp", "udp"), values.integer(1, 65535)),
)


class _Asked(Value):
    source: str
    destination: str
    tcp: int | None = None
    udp: int | None = None


def routes(database: Database, settings: Settings) -> list[Route]:
    tracing = threading.Lock()  # each run holds a copy of the southbound database

    def trace(request: Request) -> Reply:
        if not settings.ovn_southbound:
            raise Conflict("This server runs without OVN, so there is nothing to trace.", "OvnOff")
        query = {name: given[-1] for name, given in request.query.items()}
        asked = inputs.parse_as(_Asked, "trace", _QUERY, query)
        if asked.tcp and asked.udp:
            raise BadRequest("Give tcp or udp, not both.")
        if not tracing.acquire(timeout=QUEUE_SECONDS):
            raise Unavailable("Other traces are running. Try again.")
        try:
            return Reply({"trace": _trace(Lookups(database, settings), asked)})
        finally:
            tracing.release()

    return [Route("GET", "/kaon/trace", trace, ADMIN.named("kaon_trace"))]


def _trace(lookups: Lookups, asked: _Asked) -> Body:
    source, destination = endpoints.resolve(lookups, asked.source, asked.destination)
    protocol = "tcp" if asked.tcp else "udp" if asked.udp else "icmp"
    packet = Packet(source.address, destination.address, protocol, asked.tcp or asked.udp)
    destination = endpoints.forwarded(lookups, destination, protocol, packet.port)
    trace = Trace(lookups, source, destination, packet)
    with lookups.southbound():  # ovn-trace itself would keep trying to reach it
        pass
    status = lookups.read(state.read)
    if status.trouble or status.lag_seconds > 1:
        trace.report.notes.append("OVN is behind, so this may be outdated. See `kaon ovn status`.")
    there, back = _way(trace), None
    notes = trace.report.notes
    if there["outcome"] == DELIVERED and _has_way_back(lookups.settings, trace):
        back = _way(reply := WayBack(lookups, trace, packet))
        notes += reply.report.notes
    return {**there, "way_back": back, "notes": list(dict.fromkeys(notes))}


def _way(trace: Trace) -> Body:
    packet = trace.packet
    ends = {"source": packet.source, "destination": packet.destination}
    try:
        trace.follow()
    except Ending as ending:
        return {
            "packet": ends
            | {"protocol": packet.protocol, "port": packet.port, "text": str(packet)},
            "outcome": ending.outcome,
            "steps": [*trace.report.steps, ending.step],
            "command": ending.command,
        }


def _has_way_back(settings: Settings, trace: Trace) -> bool:
    """The sender's own host answers for metadata, and for a port that is forwarded to itself."""
    packet = trace.packet
    return not metadata.is_for_service(settings, packet) and packet.source != packet.destination
