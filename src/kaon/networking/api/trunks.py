"""`/trunks`."""

from collections.abc import Iterator

from sqlalchemy import case, exists

from kaon.networking.api.ports import subport_view
from kaon.networking.crud import fields, inputs, views, writing
from kaon.networking.crud.resource import Action, Body, Create, Delete, Field, Resource, Update
from kaon.networking.crud.service import Service
from kaon.networking.model.context import Context
from kaon.networking.model.ports import ACTIVE, DOWN, ON_THE_SWITCH, PORTS
from kaon.networking.model.trunks import (
    TRUNKS,
    Trunk,
    TrunkDraft,
    TrunkPatch,
    WantedSubport,
    subports_of,
)
from kaon.networking.operations import trunks as operations
from kaon.rest import values
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ANYONE
from kaon.settings import SEGMENT_ID_BOUNDS

_GET_SUBPORTS = ANYONE.named("get_subports")
_VLAN_IDS = SEGMENT_ID_BOUNDS["vlan"]
_SUBPORT = values.record(
    {"port_id": values.uuid},
    {
        "segmentation_type": values.one_of("vlan", "inherit"),
        "segmentation_id": values.optional(values.integer(*_VLAN_IDS)),
    },
)

_parent, _subport = PORTS.sql.alias().c, PORTS.sql.alias().c
_IS_CARRIED = exists().where(
    _parent.id == TRUNKS.c.port_id,
    _parent.status == ACTIVE,
    _parent.binding_vif_type.in_(ON_THE_SWITCH),
)
_LACKS_A_SUBPORT = exists().where(_subport.trunk_id == TRUNKS.c.id, _subport.status != ACTIVE)
_STATUS = case((~_IS_CARRIED, DOWN), (_LACKS_A_SUBPORT, "DEGRADED"), else_=ACTIVE)


def _parse_subports(value: object) -> object:
    entries = values.list_of(_SUBPORT, _VLAN_IDS[1])(value)
    for key in "port_id", "segmentation_id":
        if twice := operations.repeated(entry.get(key) for entry in entries):
            raise ValueError(f"two subports have the {key} {twice}")
    return entries


def _wanted(body: object) -> list[WantedSubport]:
    listed = inputs.unwrap(body, "sub_ports", list)
    return inputs.parse_as(list[WantedSubport], "sub_ports", _parse_subports, listed)


def _add_subports(ctx: Context, trunk: Trunk, body: object) -> views.View:
    operations.add_subports(ctx, trunk, _wanted(body))
    return views.written(ctx, TRUNK_RESOURCE, [trunk.id])[0]  # with no wrapper, as in Neutron


def _remove_subports(ctx: Context, trunk: Trunk, body: object) -> views.View:
    operations.remove_subports(ctx, trunk, {each.port_id for each in _wanted(body)})
    return views.written(ctx, TRUNK_RESOURCE, [trunk.id])[0]


def _subports(ctx: Context, trunks: list[Trunk]) -> Iterator[Body]:
    by_trunk = subports_of(ctx.tx, [trunk.id for trunk in trunks])
    return ({"sub_ports": list(map(subport_view, by_trunk[trunk.id]))} for trunk in trunks)


TRUNK_RESOURCE = Resource(
    TRUNKS,
    "Puts further ports on one port's NIC, each under a VLAN tag that only the guest sees.",
    [
        *fields.owned(TRUNKS),
        Field("admin_state_up", "A disabled trunk carries on, but cannot change.", values.boolean),
        Field("port_id", "The parent port.", values.uuid),
        Field("status", "The parent's, but DEGRADED while a subport is DOWN.", sql=_STATUS),
        Field(
            "sub_ports",
            "`port_id`, `segmentation_type` (vlan or inherit) and `segmentation_id`.",
            _parse_subports,
            load=_subports,
            max_entries=operations.MAX_SUBPORTS_IN_BULK,
        ),
    ],
    create=Create(TrunkDraft, operations.create),
    update=Update(TrunkPatch, TRUNKS.apply),
    delete=Delete(operations.delete),
    actions=[Action("add_subports", _add_subports), Action("remove_subports", _remove_subports)],
    other_rules=[_GET_SUBPORTS],
)


def routes(service: Service) -> list[Route]:
    def get_subports(request: Request) -> Reply:
        def work(ctx: Context) -> views.View:
            trunk = TRUNKS.fetch(ctx, request.path["id"])
            writing.authorise(ctx, TRUNK_RESOURCE, _GET_SUBPORTS, trunk)
            return views.show(ctx, views.plan(ctx, TRUNK_RESOURCE, ["sub_ports"]), trunk.id)

        return Reply(service.read(request, work))

    return [Route("GET", "/trunks/{id}/get_subports", get_subports, _GET_SUBPORTS, screens=True)]
