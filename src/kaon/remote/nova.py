"""Nova's API for external events."""

from collections.abc import Collection
from http import HTTPStatus
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from kaon.errors import Unavailable

if TYPE_CHECKING:
    from kaon.remote.peer import Peer


class Event(NamedTuple):
    name: str
    server_id: str
    port_id: str


class _Verdict(msgspec.Struct):
    name: str
    server_uuid: str
    tag: str
    code: int


class _Verdicts(msgspec.Struct):
    events: list[_Verdict]


def send_events(nova: "Peer", events: Collection[Event]) -> dict[Event, int]:
    """Nova's code for each event. `Unavailable` if it did not judge them one by one."""
    listed = [
        {"name": name, "server_uuid": server_id, "tag": port_id, "status": "completed"}
        for name, server_id, port_id in events
    ]
    status, body = nova.send("POST", "/os-server-external-events", {"events": listed})
    if status == HTTPStatus.FORBIDDEN:
        raise Unavailable("Nova refuses the events. Give Kaon the roles service and admin.")
    if status not in (HTTPStatus.OK, HTTPStatus.MULTI_STATUS):
        raise Unavailable(f"Nova answered {status}. Does its endpoint end in /v2.1?")
    try:
        verdicts = msgspec.convert(body, _Verdicts).events
        codes = {Event(each.name, each.server_uuid, each.tag): each.code for each in verdicts}
        return {event: codes[event] for event in events}
    except (msgspec.ValidationError, KeyError):
        raise Unavailable("The compute endpoint's answer is not Nova's. Check its URL.") from None
