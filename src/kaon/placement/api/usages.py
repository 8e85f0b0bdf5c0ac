"""What is allocated from a provider, or to a project."""

from collections import Counter, defaultdict

from sqlalchemy import String, bindparam, func, select

from kaon.placement.api.call import OPERATOR, PROVIDER, Call, Endpoint, with_generation
from kaon.placement.api.shapes import record, text
from kaon.placement.model import UNKNOWN_TYPE
from kaon.placement.tables import allocations, consumers
from kaon.rest.http import Reply
from kaon.rest.policy import READER, Target

_MAY_READ = OPERATOR | READER
_ALL_TYPES = "all"
_ID = text(1, 255)
_TYPE = {"consumer_type": text(1, 255, f"^([A-Z0-9_]+|{_ALL_TYPES}|{UNKNOWN_TYPE})$")}

_OWNED = (
    consumers.c.project_id == bindparam("project_id"),
    consumers.c.user_id == func.coalesce(bindparam("user_id", type_=String), consumers.c.user_id),
)
_AMOUNTS = (
    select(consumers.c.consumer_type, allocations.c.resource_class, func.sum(allocations.c.amount))
    .join_from(consumers, allocations)
    .where(*_OWNED)
    .group_by(consumers.c.consumer_type, allocations.c.resource_class)
)
_COUNTS = (
    select(consumers.c.consumer_type, func.count())
    .where(*_OWNED)
    .group_by(consumers.c.consumer_type)
)


def _of_provider(call: Call) -> Reply:
    provider = call.provider()
    return call.reply(with_generation(provider, usages=provider.usage))


def _of_project(call: Call) -> Reply:
    given = call.parameters(record({"project_id": _ID}, {"user_id": _ID, **call.since(38, _TYPE)}))
    project = Target(given["project_id"])
    _MAY_READ.enforce(call.request.caller, project, "Reading another project's usages")
    owner = {"project_id": given["project_id"], "user_id": given.get("user_id")}
    rows = list(call.tx.tuples(_AMOUNTS, **owner))
    if call.version >= 38:
        rows += [(kind, "consumer_count", n) for kind, n in call.tx.tuples(_COUNTS, **owner)]
    wanted = given.get("consumer_type") if call.version >= 38 else _ALL_TYPES
    by_type: dict[str, Counter[str]] = defaultdict(Counter)
    for kind, name, amount in rows:
        if wanted in (None, kind, _ALL_TYPES):
            by_type[wanted or kind][name] += int(amount)
    return call.reply({"usages": by_type if call.version >= 38 else by_type[_ALL_TYPES]})


ENDPOINTS = [
    Endpoint("GET", f"{PROVIDER}/usages", _of_provider),
    Endpoint("GET", "/usages", _of_project, 9, _MAY_READ),
]
