"""Projects: a flat list, with no hierarchy."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from msgspec import Meta, Struct

from kaon.identity import domains, tables
from kaon.identity.resource import Resource
from kaon.identity.wire import PRINTABLE, Description
from kaon.rest.policy import ADMIN, Rule
from kaon.store.transaction import Row, Transaction

Tag = Annotated[str, Meta(max_length=255, pattern=r"\A[^,/]+\Z")]

SCOPED_TO_IT = Rule("its own users", lambda caller, project: caller.project_id == project["id"])


class ProjectFields(Struct):
    name: Annotated[str, Meta(max_length=64, pattern=PRINTABLE)]
    description: Description | None = ""
    enabled: bool = True
    tags: Annotated[list[Tag], Meta(max_length=80)] = []


class Projects(Resource):
    noun = "project"
    table = tables.projects
    fields = ProjectFields
    fixed: ClassVar[Mapping[str, Any]] = {
        "domain_id": domains.ID,
        "parent_id": domains.ID,
        "is_domain": False,
        "options": {},
    }
    filters = ("name", "enabled", "domain_id", "parent_id", "is_domain")
    show_policy = ADMIN | SCOPED_TO_IT

    def before_save(self, tx: Transaction, row: Row, old: Row | None) -> None:
        row["tags"] = list(dict.fromkeys(row["tags"]))
        if not row["enabled"]:
            tx.update(tables.assignments, {"stamp": tables.new_stamp()}, project_id=row["id"])

    def before_delete(self, tx: Transaction, row: Row) -> None:
        tx.update(tables.users, {"default_project_id": None}, default_project_id=row["id"])


PROJECTS = Projects()
