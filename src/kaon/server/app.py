"""Assembles the APIs that one port serves."""

from typing import Any

import falcon

from kaon.identity import api as identity
from kaon.networking import api as networking
from kaon.networking.agents import tokens as host_tokens
from kaon.ovn import report
from kaon.placement import api as placement
from kaon.rest.context import Writer
from kaon.rest.http import Api, Reply, Request, Route, build_app, keystone_error
from kaon.rest.policy import PUBLIC
from kaon.server import access, joining
from kaon.settings import Settings
from kaon.store import facts
from kaon.store.database import Database


def apis(database: Database, settings: Settings) -> list[Api]:
    def health(_: Request) -> Reply:
        database.read(facts.cloud_id)
        return Reply({"status": "ready"})

    return [
        *networking.apis(
            database,
            settings,
            [*report.routes(database, settings), *joining.routes(database, settings)],
            _writer(database, settings),
        ),
        *([] if settings.uses_keystone else [identity.api(database)]),
        *([] if settings.placement else [placement.api(database)]),
        Api("/healthz", [Route("GET", "", health, PUBLIC)], keystone_error),
    ]


def _writer(database: Database, settings: Settings) -> Writer | None:
    if not settings.placement:
        return None
    from kaon.networking.bandwidth.outside import client, writer

    return writer.Writer(database, client.Client(settings.placement))


def application(database: Database, settings: Settings) -> falcon.App[Any, Any]:
    users = access.authenticator(database, settings)
    return build_app(apis(database, settings), host_tokens.also_accepted_by(users, database))
