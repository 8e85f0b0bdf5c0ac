"""Whether new security groups are stateful, for a project or for the whole cloud.

Neutron wraps one such setting in the word that it uses for the list, and openstacksdk in another.
So these routes take either, and answer with both.
"""

from sqlalchemy import func

from kaon.networking.crud import fields, inputs, listing, views, writing
from kaon.networking.crud.resource import Create, Delete, Field, Resource, Update
from kaon.networking.crud.routes import NO_CONTENT
from kaon.networking.crud.service import Service
from kaon.networking.model.context import Context
from kaon.networking.model.security import (
    STATEFULNESS,
    WHOLE_CLOUD,
    StatefulnessDraft,
    StatefulnessPatch,
)
from kaon.networking.subjects.security import statefulness
from kaon.rest import values
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ADMIN, ANYONE, MANAGER, WRITER

_PLURAL = "security_groups_default_statefulness"
_WRITERS = ADMIN | MANAGER
RESOURCE = Resource(
    STATEFULNESS,
    "The default of `stateful` for new security groups.",
    [
        fields.ID,
        Field(
            "project_id",
            "Null for the whole cloud.",
            values.optional(values.short_text, WHOLE_CLOUD),
            shown=func.nullif(STATEFULNESS.c.project_id, WHOLE_CLOUD),
        ),
        Field("stateful", "The default.", values.boolean),
    ],
    create=Create(StatefulnessDraft, statefulness.create, _WRITERS),
    update=Update(StatefulnessPatch, STATEFULNESS.apply, _WRITERS),
    delete=Delete(STATEFULNESS.remove, _WRITERS),
    plural=_PLURAL,
    policy_noun=_PLURAL,
    event_noun=_PLURAL,
)


def routes(service: Service) -> list[Route]:
    def index(request: Request) -> Reply:
        page = service.read(request, lambda ctx: listing.list_page(ctx, RESOURCE, request, None))
        return Reply(page)

    def show(request: Request) -> Reply:
        def work(ctx: Context) -> views.View:
            plan = views.plan(ctx, RESOURCE, listing.wanted_fields(request))
            return views.show(ctx, plan, request.path["id"])

        return _reply(service.read(request, work))

    def create(request: Request) -> Reply:
        own = {"project_id": project} if (project := request.caller.project_id) else {}
        [asked] = inputs.drafts(RESOURCE, _body(request), own)

        def work(ctx: Context) -> views.View:
            writing.create(ctx, RESOURCE, [asked])
            return views.written(ctx, RESOURCE, [asked.value.id])[0]

        return _reply(service.write(request, work), 201)

    def update(request: Request) -> Reply:
        asked = inputs.patch(RESOURCE, _body(request))

        def work(ctx: Context) -> views.View:
            writing.update(ctx, RESOURCE, request.path["id"], asked, None)
            return views.written(ctx, RESOURCE, [request.path["id"]])[0]

        return _reply(service.write(request, work))

    def delete(request: Request) -> Reply:
        service.write(request, lambda ctx: writing.delete(ctx, RESOURCE, request.path["id"], None))
        return NO_CONTENT

    [every, *_] = RESOURCE.paths
    return [
        Route(method, path, handler, rule.named(RESOURCE.rule_name(verb)), screens=True)
        for method, path, handler, rule, verb in (
            ("GET", every, index, ANYONE, "get"),
            ("POST", every, create, WRITER, "create"),
            ("GET", every + "/{id}", show, ANYONE, "get"),
            ("PUT", every + "/{id}", update, WRITER, "update"),
            ("DELETE", every + "/{id}", delete, WRITER, "delete"),
        )
    ]


def _body(request: Request) -> object:
    is_sdks = isinstance(request.body, dict) and _PLURAL not in request.body
    return {RESOURCE.member: inputs.unwrap(request.body, RESOURCE.member if is_sdks else _PLURAL)}


def _reply(view: views.View, status: int = 200) -> Reply:
    return Reply(dict.fromkeys((_PLURAL, RESOURCE.member), view), status)
