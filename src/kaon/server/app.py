"""Assembles the APIs that one port serves."""

from typing import Any

import falcon

from kaon.dashboard import pages
from kaon.dashboard import routes as dashboard
from kaon.doctor import routes as doctor
from kaon.doctor.trace import routes as trace
from kaon.identity import api as identity
from kaon.networking.api import assembly as networking
from kaon.networking.api import host_tokens
from kaon.networking.crud.service import Service, Writer
from kaon.ovn import report
from kaon.placement import api as placement
from kaon.rest.http import Api, build_app
from kaon.server import access, joining
from kaon.server.health import Health
from kaon.server.metrics import Metrics
from kaon.server.policy import Policy
from kaon.settings import Settings
from kaon.store.database import Database


def apis(database: Database, settings: Settings, policy: Policy | None = None) -> list[Api]:
    policy = policy or Policy(settings.policy, database)
    service = Service(database, settings, _writer(database, settings))
    return [
        *networking.apis(
            database,
            settings,
            [
                *report.routes(database, settings),
                *joining.routes(database, settings),
                *dashboard.routes(service),
                *doctor.routes(service, lambda: policy.trouble),
                *trace.routes(database, settings),
            ],
            service.writer,
        ),
        *([] if settings.uses_keystone else [identity.api(database)]),
        *([] if settings.placement else [placement.api(database)]),
        *Health(database, settings, policy).apis,
        pages.api(settings),
    ]


def _writer(database: Database, settings: Settings) -> Writer | None:
    if not settings.placement:
        return None
    from kaon.networking.subjects.bandwidth.outside import client, writer

    return writer.Writer(database, client.Client(settings.placement))


def application(
    database: Database, settings: Settings, policy: Policy | None = None
) -> falcon.App[Any, Any]:
    policy = policy or Policy(settings.policy, database)
    users = access.authenticator(database, settings)
    authenticate = host_tokens.also_accepted_by(users, database)
    served = [
        policy.govern(api) if api.prefix == networking.PREFIX else api
        for api in apis(database, settings, policy)
    ]
    metrics = Metrics(database, settings, policy, authenticate, served)
    return build_app(
        [*served, metrics.api],
        authenticate,
        metrics.requests.observe,
        settings.client_timeout_seconds,
        settings.trusted_proxies,
    )
