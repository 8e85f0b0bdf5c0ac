"""Logs of security groups."""

from kaon.networking.crud import fields
from kaon.networking.crud.resource import Create, Delete, Field, Resource, Update
from kaon.networking.model.logs import EVENTS, LOGS, RESOURCE_TYPE, LogDraft, LogPatch
from kaon.networking.operations import logs
from kaon.rest import values
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ADMIN, MANAGER

_WRITERS = ADMIN | MANAGER

LOG_RESOURCE = Resource(
    LOGS,
    "Has hosts [log packets](logging.md). Without a group or a port, it is of its whole project.",
    [
        *fields.owned(LOGS),
        Field("resource_type", f"Always `{RESOURCE_TYPE}`."),
        Field("resource_id", "The security group, if any.", values.optional(values.uuid)),
        Field("target_id", "The port, if any.", values.optional(values.uuid)),
        Field("event", "ACCEPT, DROP or ALL.", values.one_of(*EVENTS)),
        Field("enabled", "Whether lines are written.", values.boolean),
    ],
    create=Create(LogDraft, logs.create, _WRITERS),
    update=Update(LogPatch, logs.update, _WRITERS),
    delete=Delete(logs.delete, _WRITERS),
    own_paths=["/log/logs"],
)


def _loggable(_: Request) -> Reply:
    return Reply({"loggable_resources": [{"type": RESOURCE_TYPE}]})


ROUTES = [
    Route("GET", "/log/loggable-resources", _loggable, _WRITERS.named("get_loggable_resource"))
]
