"""Port forwardings, under their floating IP."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import ColumnElement, String, case, cast

from kaon.networking.crud import fields, filters
from kaon.networking.crud.resource import Create, Delete, Field, Resource, Update
from kaon.networking.model import spans
from kaon.networking.model.port_forwardings import (
    FORWARDS_PORTS,
    MAX_FORWARDINGS,
    PORT_FORWARDINGS,
    PROTOCOLS,
    PortForwardingDraft,
    PortForwardingPatch,
    PortRange,
)
from kaon.networking.model.routers import FLOATING_IPS
from kaon.networking.operations import port_forwardings
from kaon.rest import values
from kaon.rest.policy import ADMIN, MEMBER, of_parent
from kaon.store.documents import EMPTY_LIST, json_list, json_object

_stored = PORT_FORWARDINGS.c
_OWNER = ADMIN | of_parent("member of the floating IP's project", MEMBER)
_PORT = values.integer(1, 65535)


def _port_range(value: object) -> PortRange:
    first, colon, last = values.short_text(str(value)).partition(":")
    start, end = _PORT(first), _PORT(last if colon else first)
    if start > end:
        raise ValueError(f"{start}:{end} ends before it starts")
    return start, end


def _range_text(value: object) -> str:
    return ":".join(map(str, _port_range(value)))


def _ipv4_address(value: object) -> str:
    if spans.version(address := values.address(value)) != 4:
        raise ValueError(f"{address} is not an IPv4 address")
    return address


def _ports(side: str, about: str) -> list[Field]:
    start, end = _stored[f"{side}_port_start"], _stored[f"{side}_port_end"]
    name, text = f"{side}_port_range", cast(start, String) + ":" + cast(end, String)
    return [
        Field(
            f"{side}_port",
            "Null if it is a range.",
            values.optional(_PORT),
            sql=case((start == end, start)),
        ),
        Field(
            name,
            about,
            values.optional(_port_range),
            sql=text,
            filter=filters.any_of(name, text, _range_text),
        ),
    ]


_EXTERNAL = _ports("external", "`FIRST:LAST`, in place of `external_port`.")
_INTERNAL = _ports("internal", "As many as the external ports, or one for them all.")

PORT_FORWARDING_RESOURCE = Resource(
    PORT_FORWARDINGS,
    "Leads some ports of a floating IP to a guest's.",
    [
        fields.ID,
        fields.DESCRIPTION,
        Field("protocol", "`tcp` or `udp`.", values.one_of(*PROTOCOLS)),
        *_EXTERNAL,
        Field("internal_port_id", "The guest's port, which has no floating IP.", values.uuid),
        Field("internal_ip_address", "One of that port's IPv4 addresses.", _ipv4_address),
        *_INTERNAL,
        *fields.DROPPED_OWNER,
    ],
    create=Create(
        PortForwardingDraft,
        port_forwardings.create,
        _OWNER,
        lock_first=port_forwardings.lock_targets,
    ),
    update=Update(
        PortForwardingPatch,
        port_forwardings.update,
        _OWNER,
        lock_first=port_forwardings.lock_new_target,
    ),
    delete=Delete(port_forwardings.delete, _OWNER),
    max_bulk=MAX_FORWARDINGS,
    # The path gives it. It is no field, since clients compare whole objects with Neutron's.
    extra_filters={"floatingip_id": filters.any_of("floatingip_id", _stored.floatingip_id)},
    policy_noun="floatingip_port_forwarding",
    own_paths=("/floatingips/{id}/port_forwardings", "/floatingips/{id}/port-forwardings"),
)


def _summary(*ports: Field) -> ColumnElement[Any]:
    plain: Mapping[str, ColumnElement[Any]] = dict(
        _stored["id", "protocol", "internal_port_id", "internal_ip_address"]
    )
    return json_object({**plain, **{each.name: each.sql for each in ports if each.sql is not None}})


_SUMMARIES = json_list(
    case(
        (
            _stored.external_port_start == _stored.external_port_end,
            _summary(_EXTERNAL[0], _INTERNAL[0]),
        ),
        else_=_summary(*_EXTERNAL, *_INTERNAL),
    ),
    _stored.floatingip_id == FLOATING_IPS.c.id,
    _stored.external_port_start,
)
FLOATING_IPS_FIELD = Field(
    "port_forwardings",
    "Its port forwardings, in short.",
    shown=case((FORWARDS_PORTS, _SUMMARIES), else_=EMPTY_LIST),
)
