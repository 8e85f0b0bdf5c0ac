"""What a policy file's rule can read of an object: its fields, and whether it is `shared`."""

from dataclasses import dataclass
from typing import Any

from msgspec import UNSET
from sqlalchemy import ColumnElement

from kaon.networking.crud import filters, views
from kaon.networking.crud.inputs import Asked
from kaon.networking.crud.resource import Resource
from kaon.networking.model import rbac
from kaon.networking.model.base import Identified
from kaon.networking.model.context import Context
from kaon.networking.model.networks import NETWORKS
from kaon.rest.policy import Parent

SHARED = "shared"


def has(resource: Resource, name: str) -> bool:
    return name in resource.by_name or (name == SHARED and _sharing(resource) is not None)


def in_sql(resource: Resource, name: str) -> ColumnElement[Any] | None:
    """None if only Python can work it out."""
    field = resource.by_name.get(name)
    return filters.expression(resource, field) if field else _sharing(resource)


def _sharing(resource: Resource) -> ColumnElement[bool] | None:
    """Where `shared` is no field. A port or a subnet is shared if its network is."""
    table = resource.table
    if table.parent is NETWORKS:
        return rbac.is_shared(table.c[table.parent_field])
    return rbac.is_shared(table.c.id) if SHARED in resource.extra_filters else None


@dataclass(frozen=True)
class Attributes:
    """Of an object as the request would leave it, which is how Neutron judges an update."""

    ctx: Context
    resource: Resource
    parent: Parent | None
    held: Identified | None
    asked: Asked[Any] | None

    def __call__(self, name: str) -> object:
        field, held = self.resource.by_name.get(name), self.held
        if field is None:
            if self.parent:
                return self.parent.is_shared
            return bool(held and rbac.is_shared_with_caller(self.ctx, held.id))
        attribute = "project_id" if name == "tenant_id" else field.attribute
        if self.asked and (held is None or field in self.asked.fields):
            value = getattr(self.asked.value, attribute, None)
            return None if value is UNSET else value
        assert held is not None
        if attribute in self.resource.table.c:
            return getattr(held, attribute)
        return views.stored_value(self.ctx, self.resource, held.id, name)
