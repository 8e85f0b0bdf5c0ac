"""Quotas."""

from collections.abc import Callable, Mapping
from functools import partial

from kaon.networking.crud import inputs
from kaon.networking.crud.resource import Body
from kaon.networking.crud.service import Service
from kaon.networking.model.context import Context
from kaon.networking.model.quotas import INHERITED
from kaon.networking.subjects import quotas
from kaon.rest import values
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ADMIN, ANYONE, OPERATOR, READER, Rule, Target
from kaon.settings import UNLIMITED

_GET, _LIST = (OPERATOR | READER).named("get_quota"), ADMIN.named("get_quota")
_UPDATE, _DELETE = ADMIN.named("update_quota"), ADMIN.named("delete_quota")

_SWITCHES = {"force": values.boolean, "check_limit": values.boolean}
_QUOTA = values.record({}, dict.fromkeys(quotas.RESOURCES, values.integer(UNLIMITED)) | _SWITCHES)


def routes(service: Service) -> list[Route]:
    def show(read: Callable[[Context, str], Body], request: Request) -> Reply:
        project_id = _project_id(request, _GET)
        return Reply({"quota": service.read(request, lambda ctx: read(ctx, project_id))})

    def index(request: Request) -> Reply:
        _LIST.in_force(request.caller).enforce(request.caller)
        return Reply({"quotas": service.read(request, _customised)})

    def update(request: Request) -> Reply:
        given = inputs.parse_value("quota", _QUOTA, inputs.unwrap(request.body, "quota"))
        wanted = {name: limit for name, limit in given.items() if name in quotas.RESOURCES}
        project_id = _project_id(request, _UPDATE)

        def work(ctx: Context) -> Body:
            quotas.set_limits(ctx.tx, project_id, wanted, force=given.get("force", False))
            limits = _limits(ctx, project_id)
            if ctx.notices:
                asked = {"quota": given, "id": project_id}
                ctx.notices.tell_both("quota.update", asked, {"quota": limits, "id": project_id})
            return limits

        return Reply({"quota": service.write(request, work)})

    def reset(request: Request) -> Reply:
        project_id = _project_id(request, _DELETE)

        def work(ctx: Context) -> None:
            quotas.reset_limits(ctx.tx, project_id)
            if ctx.notices:
                named = {"quota_id": project_id}
                ctx.notices.tell_both("quota.delete", named, {**named, "quota": {}})

        service.write(request, work)
        return Reply(status=204)

    def own_project(request: Request) -> Reply:
        return Reply({"tenant": {"tenant_id": request.caller.project_id}})

    may_ask = ANYONE.named(_GET.name)
    route = partial(Route, screens=True)
    return [
        route("GET", "/quotas", index, _LIST),
        route("GET", "/quotas/tenant", own_project, may_ask),
        route("GET", "/quotas/{id}", partial(show, _limits), may_ask),
        route("PUT", "/quotas/{id}", update, _UPDATE),
        route("DELETE", "/quotas/{id}", reset, _DELETE),
        route("GET", "/quotas/{id}/default", partial(show, _defaults), may_ask),
        route("GET", "/quotas/{id}/details", partial(show, _details), may_ask),
    ]


def _project_id(request: Request, rule: Rule) -> str:
    project_id = inputs.parse_value("project_id", values.short_text, request.path["id"])
    caller = request.caller
    # As in Neutron, no policy file keeps a project from reading its own.
    if not (caller.policy and rule is _GET and project_id == caller.project_id):
        rule.in_force(caller).enforce(caller, Target(project_id))
    return project_id


def _defaults(ctx: Context, _: str) -> Body:
    return _limits(ctx, INHERITED)


def _limits(ctx: Context, project_id: str) -> Mapping[str, int]:
    return quotas.of_project(ctx.tx, ctx.settings, project_id)


def _details(ctx: Context, project_id: str) -> Body:
    return {
        name: {"limit": limit, "used": quotas.used(ctx.tx, name, project_id), "reserved": 0}
        for name, limit in _limits(ctx, project_id).items()
    }


def _customised(ctx: Context) -> list[Body]:
    return list(quotas.customised(ctx.tx, ctx.settings))
