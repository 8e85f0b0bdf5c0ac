"""Address groups."""

from kaon.networking.crud import fields, filters, inputs, views
from kaon.networking.crud.resource import Action, Body, Create, Delete, Field, Resource, Update
from kaon.networking.model.base import Patch
from kaon.networking.model.context import Context
from kaon.networking.model.rbac import is_shared
from kaon.networking.model.security import (
    ADDRESS_GROUP_ENTRIES,
    ADDRESS_GROUPS,
    AddressGroup,
    AddressGroupDraft,
)
from kaon.networking.subjects.security import address_groups
from kaon.rest import values
from kaon.store.documents import json_list


def _cidr(value: object) -> str:
    if "/" not in values.short_text(value):  # Neutron refuses a bare address here
        raise ValueError(f"{values.quote(value)} has no prefix length, such as /32")
    return values.cidr(value)


def _addresses(parse: values.Parser[str]) -> values.Parser[list[str]]:
    return values.list_of(parse, address_groups.MAX_ADDRESSES, unique=False)


def _given(body: object, parse: values.Parser[str]) -> set[str]:
    listed = inputs.unwrap(body, "addresses", list)
    return set(inputs.parse_value("addresses", _addresses(parse), listed))


def _add(ctx: Context, group: AddressGroup, body: object) -> Body:
    address_groups.add_addresses(ctx.tx, group, _given(body, _cidr))
    return views.wrapped(ctx, ADDRESS_GROUP_RESOURCE, group.id)


def _remove(ctx: Context, group: AddressGroup, body: object) -> Body:
    address_groups.remove_addresses(ctx.tx, group, _given(body, values.cidr))
    return views.wrapped(ctx, ADDRESS_GROUP_RESOURCE, group.id)


_entry = ADDRESS_GROUP_ENTRIES.c
_CIDRS = json_list(_entry.cidr, _entry.address_group_id == ADDRESS_GROUPS.c.id, _entry.cidr)

ADDRESS_GROUP_RESOURCE = Resource(
    ADDRESS_GROUPS,
    "A set of CIDRs that rules can name as their other end.",
    [
        *fields.owned(ADDRESS_GROUPS),
        Field("addresses", "Changed by the two actions.", _addresses(_cidr), shown=_CIDRS),
    ],
    create=Create(AddressGroupDraft, address_groups.create),
    update=Update(Patch, ADDRESS_GROUPS.apply, conceals=True),
    delete=Delete(address_groups.delete),
    actions=[Action("add_addresses", _add), Action("remove_addresses", _remove)],
    extra_filters={"shared": filters.any_of("shared", is_shared(ADDRESS_GROUPS.c.id))},
)
