"""The routes that a resource gets from its declaration."""

import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from sqlalchemy import Table

from kaon.errors import BadRequest, NotFound
from kaon.rest import inputs, listing, reading, standard, tags, views, writing
from kaon.rest.context import Context, Service
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ANYONE, WRITER, Rule
from kaon.rest.resource import Action, Resource
from kaon.store.transaction import Row

NO_CONTENT = Reply(status=204)


def routes_for(service: Service, resource: Resource) -> list[Route]:
    operations = {"POST": resource.create, "PUT": resource.update, "DELETE": resource.delete}

    def open_to(method: str) -> Rule:
        operation = operations.get(method)
        return ANYONE if method == "GET" else operation.open_to if operation else WRITER

    return [
        Route(method, prefix + path, handler, open_to(method))
        for prefix in resource.paths
        for method, path, handler in _handlers(service, resource, is_nested="{id}" in prefix)
    ]


def _handlers(
    service: Service, resource: Resource, *, is_nested: bool
) -> Iterator[tuple[str, str, Callable[[Request], Reply]]]:
    objects = _Objects(service, resource, is_nested)
    one = "/{child_id}" if is_nested else "/{id}"
    yield "GET", "", objects.index
    yield "GET", one, objects.show
    if resource.create:
        yield "POST", "", objects.create
    if resource.update:
        yield "PUT", one, objects.update
    if resource.delete:
        yield "DELETE", one, objects.delete
    for action in resource.actions:
        yield "PUT", f"/{{id}}/{action.name}", partial(objects.act, action)
    if resource.tags is not None:
        tagging = _Tags(service, resource, resource.tags)
        yield "GET", "/{id}/tags", tagging.index
        yield "PUT", "/{id}/tags", tagging.replace
        yield "POST", "/{id}/tags", tagging.extend
        yield "DELETE", "/{id}/tags", tagging.clear
        yield "GET", "/{id}/tags/{tag:path}", tagging.check
        yield "PUT", "/{id}/tags/{tag:path}", tagging.add
        yield "DELETE", "/{id}/tags/{tag:path}", tagging.remove


@dataclass(frozen=True)
class _Objects:
    service: Service
    resource: Resource
    # Whether the path goes through the parent.
    is_nested: bool

    def index(self, request: Request) -> Reply:
        if self.resource.before_list:
            self.resource.before_list(self.service, request)

        def work(ctx: Context) -> Any:
            return listing.list_page(ctx, self.resource, request, self._scope(ctx, request))

        return Reply(self.service.read(request, work))

    def show(self, request: Request) -> Reply:
        def work(ctx: Context) -> views.View:
            plan = views.plan(ctx, self.resource, listing.wanted_fields(request))
            return views.show(ctx, plan, self._id(ctx, request))

        return Reply({self.resource.member: self.service.read(request, work)})

    def create(self, request: Request) -> Reply:
        # Each keeps its ID if the transaction runs again, since an outside Placement may know it.
        given = inputs.for_create(self.resource, request.body)
        items = [{"id": str(uuid.uuid4()), **item} for item in given]

        def work(ctx: Context) -> list[views.View]:
            scope = self._scope(ctx, request)
            made = writing.create(ctx, self.resource, [item | scope for item in items])
            return views.written(ctx, self.resource, [row["id"] for row in made])

        rows = self.service.write(request, work)
        if inputs.is_bulk(self.resource, request.body):
            return Reply({self.resource.collection: rows}, 201)
        return Reply({self.resource.member: rows[0]}, 201)

    def update(self, request: Request) -> Reply:
        given = inputs.for_update(self.resource, request.body)

        def work(ctx: Context) -> Any:
            row = self._held(ctx, request)
            writing.update(ctx, self.resource, row, given)
            return views.wrapped(ctx, self.resource, row["id"])

        return Reply(self.service.write(request, work))

    def delete(self, request: Request) -> Reply:
        def work(ctx: Context) -> None:
            writing.delete(ctx, self.resource, self._id(ctx, request), request.header("If-Match"))

        self.service.write(request, work)
        return NO_CONTENT

    def act(self, action: Action, request: Request) -> Reply:
        def work(ctx: Context) -> Any:
            return action.run(ctx, self._held(ctx, request), request.body)

        return Reply(self.service.write(request, work))

    def _scope(self, ctx: Context, request: Request) -> Row:
        """The parent that the path names, as a field's value."""
        if not (self.is_nested and self.resource.parent):
            return {}
        parent = reading.fetch(ctx, self.resource.parent, request.path["id"])
        return {self.resource.parent_key: parent["id"]}

    def _id(self, ctx: Context, request: Request) -> str:
        if not (scope := self._scope(ctx, request)):
            return request.path["id"]
        child_id = request.path["child_id"]
        if not ctx.tx.get(self.resource.table, id=child_id, **scope):
            raise self.resource.not_found(child_id)
        return child_id

    def _held(self, ctx: Context, request: Request) -> Row:
        object_id, if_match = self._id(ctx, request), request.header("If-Match")
        return writing.hold_for_update(ctx, self.resource, object_id, if_match)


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
        return list(inputs.parse_value("tags", tags.parse_tags, listed))

    @staticmethod
    def _without_the_tag(request: Request, present: list[str]) -> list[str]:
        tag = request.path["tag"]
        if tag not in present:
            raise NotFound(f"Tag {tag[:255]} could not be found.", "TagNotFound")
        return [other for other in present if other != tag]

    def _read(self, request: Request) -> list[str]:
        def work(ctx: Context) -> list[str]:
            row = reading.fetch(ctx, self.resource, request.path["id"])
            return tags.read(ctx.tx, self.table, row["id"])

        return self.service.read(request, work)

    def _edit(self, request: Request, edit: Callable[[list[str]], list[str]]) -> None:
        def work(ctx: Context) -> None:
            object_id, if_match = request.path["id"], request.header("If-Match")
            row = writing.hold_for_update(ctx, self.resource, object_id, if_match)
            present = tags.read(ctx.tx, self.table, row["id"])
            wanted = set(edit(present))
            if len(wanted) > tags.MAX_TAGS:
                raise BadRequest(f"An object takes {tags.MAX_TAGS} tags at most.", "BadRequest")
            if wanted != set(present):
                ctx.tx.delete(self.table, object_id=row["id"])
                tags.add(ctx.tx, self.table, [{"id": row["id"], "tags": wanted}])
                standard.save(ctx, self.resource.table, row, {})

        self.service.write(request, work)
