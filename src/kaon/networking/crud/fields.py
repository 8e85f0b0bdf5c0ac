"""The fields that most resources share."""

from typing import Any

from kaon.networking.crud import tags
from kaon.networking.crud.resource import Field
from kaon.networking.model.objects import ObjectTable
from kaon.networking.model.rbac import is_shared
from kaon.rest import values
from kaon.rest.policy import ADMIN

ID = Field("id", "The object's UUID.", values.uuid, write=None)
NAME = Field("name", "Need not be unique.")
DESCRIPTION = Field("description", "Free text.")
HISTORY = (
    Field("created_at", "UTC."),
    Field("updated_at", "UTC."),
    Field("revision_number", "Rises with each change; see `If-Match`."),
)
# Some clients add these to every create, also of objects that no project owns.
DROPPED_OWNER = tuple(
    Field(name, "Accepted and dropped, as in Neutron.") for name in ("project_id", "tenant_id")
)


def owner(table: ObjectTable[Any]) -> list[Field]:
    about = "The owner. Only `admin` and `service` may name another project than their own."
    return [
        Field("project_id", about),
        Field(
            "tenant_id", "The same as `project_id`.", sql=table.c.project_id, follows="project_id"
        ),
    ]


def shared(table: ObjectTable[Any], about: str) -> Field:
    """It is read from the RBAC policies, and setting it writes one."""
    return Field("shared", about, values.boolean, write=ADMIN, sql=is_shared(table.c.id))


def owned(table: ObjectTable[Any]) -> list[Field]:
    """For the table of an `Owned`, with its name and its tags if it has those."""
    named = [NAME] if "name" in table.c else []
    tagged = [] if table.tags is None else [tags.field(table)]
    return [ID, *owner(table), DESCRIPTION, *HISTORY, *named, *tagged]
