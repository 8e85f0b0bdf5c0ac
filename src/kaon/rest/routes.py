"""The routes that a resource gets from its declaration."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from sqlalchemy import Table

from kaon.errors import BadRequest, NotFound
from kaon.rest import inputs, listing, reading, standard, tags, writing
from kaon.rest.context import Context, Service
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ANYONE, SERVICE, role
from kaon.rest.resource import Action, Resource
from kaon.store.transaction import Row

# Whoever has neither role writes nothing. The rest is decided once the object is known.
WRITER = role("member") | SERVICE

NO_CONTENT = Reply(status=204)


def routes_for(service: Service, resource: Resource) -> list[Route]:
    # Clients differ in whether they join a collection's words with hyphens or underscores.
    spellings = dict.fromkeys([resource.collection.replace("_", "-"), resource.collection])
    return [
        Route(method, f"/{collection}{path}", handler, ANYONE if method == "GET" else WRITER)
        for collection in spellings
        for method, path, handler in _handlers(service, resource)
    ]


def _handlers(
    service: Service, resource: Resource
) -> Iterator[tuple[str, str, Callable[[Request], Reply]]]:
    objects = _Objects(service, resource)
    yield "GET", "", objects.index
    yield "GET", "/{id}", objects.show
    if resource.create:
        yield "POST", "", objects.create
    if resource.update:
        yield "PUT", "/{id}", objects.update
    if resource.delete:
        yield "DELETE", "/{id}", objects.delete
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


def _held(ctx: Context, resource: Resource, request: Request) -> Row:
    return writing.hold_for_update(ctx, resource, request.path["id"], request.header("If-Match"))


@dataclass(frozen=True)
class _Objects:
    service: Service
    resource: Resource

    def index(self, request: Request) -> Reply:
        if self.resource.before_list:
            self.resource.before_list(self.service, request)
        work = partial(listing.list_page, resource=self.resource, request=request)
        return Reply(self.service.read(request, work))

    def show(self, request: Request) -> Reply:
        def work(ctx: Context) -> Row:
            row = reading.fetch(ctx, self.resource, request.path["id"])
            return reading.render(ctx, self.resource, [row], listing.wanted_fields(request))[0]

        return Reply({self.resource.name: self.service.read(request, work)})

    def create(self, request: Request) -> Reply:
        items = inputs.for_create(self.resource, request.body)

        def work(ctx: Context) -> list[Row]:
            ids = [row["id"] for row in writing.create(ctx, self.resource, items)]
            stored = reading.fetch_all(ctx, self.resource, ids, as_admin=True)
            return reading.render(ctx, self.resource, list(stored.values()))

        rows = self.service.write(request, work)
        if inputs.is_bulk(self.resource, request.body):
            return Reply({self.resource.collection: rows}, 201)
        return Reply({self.resource.name: rows[0]}, 201)

    def update(self, request: Request) -> Reply:
        given = inputs.for_update(self.resource, request.body)

        def work(ctx: Context) -> Any:
            writing.update(ctx, self.resource, _held(ctx, self.resource, request), given)
            return reading.view(ctx, self.resource, request.path["id"])

        return Reply(self.service.write(request, work))

    def delete(self, request: Request) -> Reply:
        object_id, if_match = request.path["id"], request.header("If-Match")
        self.service.write(
            request, lambda ctx: writing.delete(ctx, self.resource, object_id, if_match)
        )
        return NO_CONTENT

    def act(self, action: Action, request: Request) -> Reply:
        def work(ctx: Context) -> Any:
            return action.run(ctx, _held(ctx, self.resource, request), request.body)

        return Reply(self.service.write(request, work))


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
            row = _held(ctx, self.resource, request)
            present = tags.read(ctx.tx, self.table, row["id"])
            wanted = set(edit(present))
            if len(wanted) > tags.MAX_TAGS:
                raise BadRequest(f"An object takes {tags.MAX_TAGS} tags at most.", "BadRequest")
            if wanted != set(present):
                ctx.tx.delete(self.table, object_id=row["id"])
                tags.add(ctx.tx, self.table, [{"id": row["id"], "tags": wanted}])
                standard.save(ctx, self.resource.table, row, {})

        self.service.write(request, work)
