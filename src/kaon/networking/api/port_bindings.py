"""`/ports/{id}/bindings`."""

from collections.abc import Callable
from functools import partial

from msgspec import UNSET

from kaon.networking.api.ports import host_name, parse_profile
from kaon.networking.crud import inputs
from kaon.networking.crud.resource import Body
from kaon.networking.crud.routes import NO_CONTENT
from kaon.networking.crud.service import Service
from kaon.networking.model.base import FreeForm, Maybe, given
from kaon.networking.model.context import Context
from kaon.networking.model.ports import INACTIVE_BINDINGS, PORTS, Port, PortPatch
from kaon.networking.operations import port_bindings as bindings
from kaon.networking.subjects.ports.binding import VNIC_TYPES
from kaon.rest import values
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import OPERATOR, SERVICE
from kaon.store.tables import Value

_SETTABLE: dict[str, values.Parser[object]] = {
    "vnic_type": values.one_of(*VNIC_TYPES),
    "profile": parse_profile,
    "project_id": values.short_text,
    "tenant_id": values.short_text,
}
_NEW = values.record({"host": lambda value: host_name(values.word()(value))}, _SETTABLE)
_CHANGED = values.record({}, {"host": values.short_text, **_SETTABLE})

Work = Callable[[Context, Port, Request], Reply]


class _Asked(Value):
    host: Maybe[str] = UNSET
    vnic_type: Maybe[str] = UNSET
    profile: Maybe[FreeForm] = UNSET


def routes(service: Service) -> list[Route]:
    def read(work: Work, request: Request) -> Reply:
        return service.read(request, lambda c: work(c, PORTS.fetch(c, request.path["id"]), request))

    def write(work: Work, request: Request) -> Reply:
        return service.write(request, lambda c: work(c, PORTS.hold(c, request.path["id"]), request))

    every, one = "/ports/{id}/bindings", "/ports/{id}/bindings/{host}"
    return [
        Route("GET", every, partial(read, _index), OPERATOR.named("get_port_binding")),
        Route("POST", every, partial(write, _create), SERVICE.named("create_port_binding")),
        Route("GET", one, partial(read, _show), OPERATOR.named("get_port_binding")),
        Route("PUT", one, partial(write, _update), SERVICE.named("update_port_binding")),
        Route("DELETE", one, partial(write, _delete), SERVICE.named("delete_port_binding")),
        Route("PUT", f"{one}/activate", partial(write, _activate), SERVICE.named("activate")),
    ]


def _index(ctx: Context, port: Port, request: Request) -> Reply:
    views = [_view(port), *map(_view, INACTIVE_BINDINGS.find(ctx.tx, port_id=port.id))]
    for name in request.query.keys() & {"host", "status", "vif_type", "vnic_type"}:
        views = [view for view in views if view[name] in request.query[name]]
    return Reply({"bindings": views})


def _show(ctx: Context, port: Port, request: Request) -> Reply:
    return Reply({"binding": _view(bindings.find(ctx, port, request.path["host"]))})


def _create(ctx: Context, port: Port, request: Request) -> Reply:
    bindings.check_can_move(port)
    asked = inputs.parse_as(_Asked, "binding", _NEW, inputs.unwrap(request.body, "binding"))
    patch = PortPatch(
        binding_host_id=asked.host,
        binding_vnic_type=given(asked.vnic_type, "normal"),
        binding_profile=given(asked.profile, {}),
    )
    return Reply({"binding": _view(bindings.create(ctx, port, patch))}, 201)


def _update(ctx: Context, port: Port, request: Request) -> Reply:
    bindings.check_can_move(port)
    found = bindings.find(ctx, port, request.path["host"])
    asked = inputs.parse_as(_Asked, "binding", _CHANGED, inputs.unwrap(request.body, "binding"))
    patch = PortPatch(
        binding_host_id=asked.host, binding_vnic_type=asked.vnic_type, binding_profile=asked.profile
    )
    return Reply({"binding": _view(bindings.update(ctx, port, found, patch))})


def _delete(ctx: Context, port: Port, request: Request) -> Reply:
    bindings.delete(ctx, port, bindings.find(ctx, port, request.path["host"]))
    return NO_CONTENT


def _activate(ctx: Context, port: Port, request: Request) -> Reply:
    bindings.check_can_move(port)
    moved = bindings.activate(ctx, port, bindings.find(ctx, port, request.path["host"]))
    return Reply(_view(moved))  # with no wrapper, as in Neutron


def _view(binding: bindings.Binding) -> Body:
    return {
        "host": binding.binding_host_id,
        "vnic_type": binding.binding_vnic_type,
        "profile": binding.binding_profile,
        "vif_type": binding.binding_vif_type,
        "vif_details": binding.binding_vif_details,
        "status": "ACTIVE" if isinstance(binding, Port) else "INACTIVE",
    }
