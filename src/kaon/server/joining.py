"""The routes by which a host finds the southbound database, and gets a certificate for it."""

import re
from pathlib import Path

from kaon.errors import Conflict
from kaon.networking.api.host_tokens import own_host
from kaon.networking.crud import inputs
from kaon.networking.model.agents import AGENTS
from kaon.rest import values
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import HOST
from kaon.settings import Settings
from kaon.store.database import Database

MAX_REQUEST_CHARACTERS = 8192


def _chassis_name(value: object) -> str:
    # ovsdb-server cuts a certificate's name at " id:", so one with spaces could pose as another.
    if not re.fullmatch(r"[!-~]{1,64}", values.short_text(value)):
        raise ValueError(f"{values.quote(value)} is not one word of at most 64 ASCII characters")
    return str(value)


_ASKED = values.record({"chassis": _chassis_name, "request": values.text(MAX_REQUEST_CHARACTERS)})


def routes(database: Database, settings: Settings) -> list[Route]:
    def southbound(request: Request) -> Reply:
        own_host(request)
        listener = None
        if settings.ovn_listen:
            address, port = settings.ovn_listen
            listener = {"address": None if address in ("0.0.0.0", "::") else address, "port": port}
        return Reply({"southbound": {"remote": settings.ovn_southbound, "listener": listener}})

    def certify(request: Request) -> Reply:
        from kaon.server.authority import Authority  # few servers need its large library

        host = own_host(request)
        if not settings.ovn_authority:
            raise Conflict("This server runs without --ovn-listen, so it signs no certificates.")
        asked = inputs.parse_value(
            "certificate", _ASKED, inputs.unwrap(request.body, "certificate")
        )
        name = asked["chassis"]
        if (other := database.read(lambda tx: AGENTS.get(tx, id=name))) and other.host != host:
            raise Conflict(
                f"The chassis {name} is another host's. Give this one its own"
                f" external_ids:system-id or, if it was renamed, delete the dead agent {name}."
            )
        authority = Authority(Path(settings.ovn_authority))
        signed = authority.for_chassis(name, asked["request"])
        return Reply(
            {"certificate": {"certificate": signed, "authority": authority.certificate}}, 201
        )

    return [
        Route(
            "GET", "/kaon/hosts/{host}/southbound", southbound, HOST.named("kaon_get_southbound")
        ),
        Route(
            "POST",
            "/kaon/hosts/{host}/certificates",
            certify,
            HOST.named("kaon_create_certificate"),
        ),
    ]
