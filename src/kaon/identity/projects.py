"""Projects: a flat list, with no hierarchy."""

from collections.abc import Iterable
from typing import Annotated, TypedDict

from msgspec import Meta

from kaon.identity import domains, records, wire
from kaon.identity.filters import filtered_page
from kaon.identity.tables import ASSIGNMENTS, PROJECTS, USERS, Project, new_stamp
from kaon.rest.http import Reply, Request
from kaon.rest.policy import ADMIN, Rule, Target
from kaon.store.tables import replace
from kaon.store.transaction import Transaction

Tag = Annotated[str, Meta(max_length=255, pattern=r"\A[^,/]+\Z")]

_SCOPED_TO_IT = Rule("its own users", lambda caller, project: caller.project_id == project.value)
_FIXED = {"domain_id": domains.ID, "parent_id": domains.ID, "is_domain": False, "options": {}}
_FILTERS = ("name", "enabled", "domain_id", "parent_id", "is_domain")


class _Writable(TypedDict, total=False):
    name: Annotated[str, Meta(max_length=64, pattern=wire.PRINTABLE)]
    description: wire.Description | None
    enabled: bool
    tags: Annotated[list[Tag], Meta(max_length=80)]


def index(tx: Transaction, request: Request) -> Reply:
    return page(request, records.listed(tx, PROJECTS, request))


def show(tx: Transaction, request: Request) -> Reply:
    project_id = request.path["project_id"]  # a refusal must not tell whether it exists
    (ADMIN | _SCOPED_TO_IT).enforce(
        request.caller, Target(value=project_id), "Showing this project"
    )
    return wire.one(request, records.in_path(tx, PROJECTS, request), _render)


def save(tx: Transaction, request: Request) -> Reply:
    changes = records.parse(request, PROJECTS, _Writable, _FIXED)
    old, project = records.apply(tx, PROJECTS, request, changes)
    project = replace(project, tags=tuple(dict.fromkeys(project.tags)))
    if not project.enabled:
        tx.update(ASSIGNMENTS.sql, {"stamp": new_stamp()}, project_id=project.id)
    return wire.one(request, records.save_named(tx, PROJECTS, project, old), _render)


def delete(tx: Transaction, request: Request) -> Reply:
    project = records.in_path(tx, PROJECTS, request, lock=True)
    tx.update(USERS.sql, {"default_project_id": None}, default_project_id=project.id)
    PROJECTS.delete(tx, id=project.id)
    return wire.NO_CONTENT


def page(request: Request, projects: Iterable[Project]) -> Reply:
    views = [_render(project, request.origin) for project in projects]
    return filtered_page(request, "projects", views, _FILTERS)


def _render(project: Project, origin: str) -> wire.View:
    return wire.view(project, origin, "name", "description", "enabled", "tags") | _FIXED
