"""`/ports/{id}/bindings`."""

from collections.abc import Callable
from functools import partial

from msgspec import UNSET

from kaon.networking.api import port_policies as policies
from kaon.networking.api.ports import PORT_RESOURCE, host_name, parse_profile
from kaon.networking.crud import inputs, writing
from kaon.networking.crud.resource import Body
from kaon.networking.crud.routes import NO_CONTENT
from kaon.networking.crud.service import Service
from kaon.networking.model.base import FreeForm, Maybe, given
from kaon.networking.model.context import Context
from kaon.networking.model.ports import INACTIVE_BINDINGS, PORTS, Port, PortPatch
from kaon.networking.operations import port_bindings as bindings
from kaon.networking.subjects.ports.binding import VNIC_TYPES
from kaon.networking.subjects.ports.nic_choice import with_trust
from kaon.rest import values
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import Rule
from kaon.store.tables import Value, replace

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
    def route(method: str, path: str, work: Work, rule: Rule) -> Route:
        def on_port(request: Request, ctx: Context) -> Reply:
            port = (PORTS.hold if ctx.is_write else PORTS.fetch)(ctx, request.path["id"])
            writing.authorise(ctx, PORT_RESOURCE, rule, port)
            return work(ctx, port, request)

        def handle(request: Request) -> Reply:
            transact = service.read if method == "GET" else service.write
            return transact(request, partial(on_port, request))

        return Route(method, f"/ports/{{id}}/bindings{path}", handle, rule, screens=True)

    return [
        route("GET", "", _index, policies.GET_BINDING),
        route("POST", "", _create, policies.CREATE_BINDING),
        route("GET", "/{host}", _show, policies.GET_BINDING),
        route("PUT", "/{host}", _update, policies.UPDATE_BINDING),
        route("DELETE", "/{host}", _delete, policies.DELETE_BINDING),
        route("PUT", "/{host}/activate", _activate, policies.ACTIVATE),
    ]


def _index(ctx: Context, port: Port, request: Request) -> Reply:
    inactive = INACTIVE_BINDINGS.find(ctx.tx, port_id=port.id)
    views = [view_of(port, port), *(view_of(port, each) for each in inactive)]
    for name in request.query.keys() & {"host", "status", "vif_type", "vnic_type"}:
        views = [view for view in views if view[name] in request.query[name]]
    return Reply({"bindings": views})


def _show(ctx: Context, port: Port, request: Request) -> Reply:
    return Reply({"binding": view_of(port, bindings.find(ctx, port, request.path["host"]))})


def _create(ctx: Context, port: Port, request: Request) -> Reply:
    bindings.check_can_move(port)
    asked = inputs.parse_as(_Asked, "binding", _NEW, inputs.unwrap(request.body, "binding"))
    patch = PortPatch(
        binding_host_id=asked.host,
        binding_vnic_type=given(asked.vnic_type, "normal"),
        binding_profile=given(asked.profile, {}),
    )
    made = {"binding": view_of(port, bindings.create(ctx, port, patch))}
    if ctx.notices:
        ctx.notices.tell_both("binding.create", {"binding": request.body["binding"]}, made)
    return Reply(made, 201)


def _update(ctx: Context, port: Port, request: Request) -> Reply:
    bindings.check_can_move(port)
    found = bindings.find(ctx, port, request.path["host"])
    asked = inputs.parse_as(_Asked, "binding", _CHANGED, inputs.unwrap(request.body, "binding"))
    patch = PortPatch(
        binding_host_id=asked.host, binding_vnic_type=asked.vnic_type, binding_profile=asked.profile
    )
    changed = {"binding": view_of(port, bindings.update(ctx, port, found, patch))}
    if ctx.notices:
        start = {"binding": request.body["binding"], "id": request.path["host"]}
        ctx.notices.tell_both("binding.update", start, changed)
    return Reply(changed)


def _delete(ctx: Context, port: Port, request: Request) -> Reply:
    found = bindings.find(ctx, port, request.path["host"])
    bindings.delete(ctx, port, found)
    if ctx.notices:
        named = {"binding_id": request.path["host"]}
        ctx.notices.tell_both("binding.delete", named, {**named, "binding": view_of(port, found)})
    return NO_CONTENT


def _activate(ctx: Context, port: Port, request: Request) -> Reply:
    bindings.check_can_move(port)
    moved = bindings.activate(ctx, port, bindings.find(ctx, port, request.path["host"]))
    return Reply(view_of(port, moved))  # with no wrapper, as in Neutron


def view_of(port: Port, binding: bindings.Binding) -> Body:
    trusting = with_trust(replace(port, binding_profile=binding.binding_profile))
    return {
        "host": binding.binding_host_id,
        "vnic_type": binding.binding_vnic_type,
        "profile": trusting.binding_profile,
        "vif_type": binding.binding_vif_type,
        "vif_details": binding.binding_vif_details,
        "status": "ACTIVE" if isinstance(binding, Port) else "INACTIVE",
    }
