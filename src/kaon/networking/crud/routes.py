"""The routes that a resource gets from its declaration."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from sqlalchemy import Table

from kaon.errors import BadRequest, NotFound
from kaon.networking.crud import inputs, listing, notifying, tags, views, writing
from kaon.networking.crud.resource import Action, Body, Resource
from kaon.networking.crud.service import Service
from kaon.networking.model.context import Context
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ANYONE, WRITER

NO_CONTENT = Reply(status=204)
_VERBS = {"GET": "get", "POST": "create", "PUT": "update", "DELETE": "delete"}


def routes_for(service: Service, resource: Resource) -> list[Route]:
    open_to = {"GET": ANYONE, "POST": resource.create.open_to if resource.create else WRITER}
    return [
        Route(
            method,
            prefix + path,
            handler,
            open_to.get(method, WRITER).named(rule_name),
            screens=True,
        )
        for prefix in resource.paths
        for method, path, handler, rule_name in _handlers(service, resource, "{id}" in prefix)
    ]


def _handlers(
    service: Service, resource: Resource, is_nested: bool
) -> Iterator[tuple[str, str, Callable[[Request], Reply], str]]:
    objects = _Objects(service, resource, is_nested)
    one = "/{child_id}" if is_nested else "/{id}"
    for method, path, handler, is_served in (
        ("GET", "", objects.index, True),
        ("GET", one, objects.show, True),
        ("POST", "", objects.create, resource.create),
        ("PUT", one, objects.update, resource.update),
        ("DELETE", one, objects.delete, resource.delete),
    ):
        if is_served:
            yield method, path, handler, resource.rule_name(_VERBS[method])
    for action in resource.actions:
        yield (
            "PUT",
            f"/{{id}}/{action.name}",
            partial(objects.act, action),
            resource.rule_name(action.name),
        )
    if resource.table.tags is not None:
        tagging = _Tags(service, resource, resource.table.tags)
        for method, path, handler in (
            ("GET", "", tagging.index),
            ("PUT", "", tagging.replace),
            ("POST", "", tagging.extend),
            ("DELETE", "", tagging.clear),
            ("GET", "/{tag:path}", tagging.check),
            ("PUT", "/{tag:path}", tagging.add),
            ("DELETE", "/{tag:path}", tagging.remove),
        ):
            yield method, "/{id}/tags" + path, handler, resource.rule_name(_VERBS[method], "tags")


@dataclass(frozen=True)
class _Objects:
    service: Service
    resource: Resource
    # Whether the path goes through the parent.
    is_nested: bool

    def index(self, request: Request) -> Reply:
        if self.resource.before_list:
            self.resource.before_list(self.service, request)

        def work(ctx: Context) -> Body:
            return listing.list_page(ctx, self.resource, request, self._parent_id(ctx, request))

        return Reply(self.service.read(request, work))

    def show(self, request: Request) -> Reply:
        def work(ctx: Context) -> views.View:
            only = listing.wanted_fields(request) or self.resource.shown_by_id
            plan = views.plan(ctx, self.resource, only)
            return views.show(ctx, plan, self._id(ctx, request))

        return Reply({self.resource.member: self.service.read(request, work)})

    def create(self, request: Request) -> Reply:
        implied = {self.resource.table.parent_field: request.path["id"]} if self.is_nested else {}
        implied |= {"project_id": project} if (project := request.caller.project_id) else {}
        items = inputs.drafts(self.resource, request.body, implied)

        def work(ctx: Context) -> list[views.View]:
            writing.create(ctx, self.resource, items)
            return views.written(ctx, self.resource, [item.value.id for item in items])

        made = self.service.write(request, work)
        if inputs.is_bulk(self.resource, request.body):
            return Reply({self.resource.collection: made}, 201)
        return Reply({self.resource.member: made[0]}, 201)

    def update(self, request: Request) -> Reply:
        asked = inputs.patch(self.resource, request.body)

        def work(ctx: Context) -> Body:
            object_id = self._id(ctx, request)
            writing.update(ctx, self.resource, object_id, asked, request.header("If-Match"))
            return views.wrapped(ctx, self.resource, object_id)

        return Reply(self.service.write(request, work))

    def delete(self, request: Request) -> Reply:
        def work(ctx: Context) -> None:
            writing.delete(ctx, self.resource, self._id(ctx, request), request.header("If-Match"))

        self.service.write(request, work)
        return NO_CONTENT

    def act(self, action: Action, request: Request) -> Reply:
        def work(ctx: Context) -> object:
            object_id, if_match = self._id(ctx, request), request.header("If-Match")
            return writing.act(ctx, self.resource, action, object_id, request.body, if_match)

        return Reply(self.service.write(request, work))

    def _parent_id(self, ctx: Context, request: Request) -> str | None:
        """That in the path, which the caller must be able to see."""
        parent = self.resource.table.parent
        return parent.fetch(ctx, request.path["id"]).id if parent and self.is_nested else None

    def _id(self, ctx: Context, request: Request) -> str:
        if not (parent_id := self._parent_id(ctx, request)):
            return request.path["id"]
        table, child_id = self.resource.table, request.path["child_id"]
        if not table.get(ctx.tx, id=child_id, **{table.parent_field: parent_id}):
            raise table.not_found(child_id)
        return child_id


@dataclass(frozen=True)
class _Tags:
    service: Service
    resource: Resource
    table: Table

    def index(self, request: Request) -> Reply:
        return Reply({"tags": self._read(request)})

    def check(self, request: Request) -> Reply:
        self._without_the_tag(request, self._read(request))
        return NO_CONTENT

    def replace(self, request: Request) -> Reply:
        given = self._given(request)
        self._edit(request, lambda _: given)
        return Reply({"tags": given})

    def extend(self, request: Request) -> Reply:
        given = self._given(request)
        self._edit(request, lambda present: present + given)
        return Reply({"tags": given})

    def add(self, request: Request) -> Reply:
        tag = inputs.parse_value("tag", tags.parse_tag, request.path["tag"])
        self._edit(request, lambda present: [*present, tag])
        return Reply(status=201)

    def remove(self, request: Request) -> Reply:
        self._edit(request, partial(self._without_the_tag, request))
        return NO_CONTENT

    def clear(self, request: Request) -> Reply:
        self._edit(request, lambda _: [])
        return NO_CONTENT

    @staticmethod
    def _given(request: Request) -> list[str]:
        listed = inputs.unwrap(request.body, "tags", list)
        return inputs.parse_value("tags", tags.parse_tags, listed)

    @staticmethod
    def _without_the_tag(request: Request, present: list[str]) -> list[str]:
        tag = request.path["tag"]
        if tag not in present:
            raise NotFound(f"Tag {tag[:255]} could not be found.", "TagNotFound")
        return [other for other in present if other != tag]

    def _read(self, request: Request) -> list[str]:
        def work(ctx: Context) -> list[str]:
            found = self.resource.table.fetch(ctx, request.path["id"])
            writing.authorise(ctx, self.resource, self.resource.tag_rules["get"], found)
            return tags.read(ctx.tx, self.table, found.id)

        return self.service.read(request, work)

    def _edit(self, request: Request, edit: Callable[[list[str]], list[str]]) -> None:
        def work(ctx: Context) -> None:
            object_id, if_match = request.path["id"], request.header("If-Match")
            rule = self.resource.tag_rules[_VERBS[request.raw.method]]
            held, _ = writing.hold_for_update(ctx, self.resource, object_id, rule, if_match)
            present = tags.read(ctx.tx, self.table, held.id)
            wanted = set(edit(present))
            if len(wanted) > tags.MAX_TAGS:
                raise BadRequest(f"An object takes {tags.MAX_TAGS} tags at most.", "BadRequest")
            if wanted != set(present):
                ctx.tx.delete(self.table, object_id=held.id)
                tags.add(ctx.tx, self.table, {held.id: wanted})
                self.resource.table.revise(ctx.tx, held)
            if ctx.notices:
                method, tag = request.raw.method, request.path.get("tag")
                notifying.tagged(ctx.notices, self.resource, held.id, method, tag)

        self.service.write(request, work)
