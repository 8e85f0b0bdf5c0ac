"""A port's bindings to several hosts, by which Nova prepares a migration and then commits it.

The active binding is the port's own `binding:*` fields. The others are rows of their own, and hold
no bandwidth: while a server moves, Nova's allocations cover both hosts.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from kaon.errors import ApiError, BadRequest, Conflict, NotFound
from kaon.networking.bandwidth import claims
from kaon.networking.ports import addresses, binding
from kaon.networking.ports.binding import HOST
from kaon.networking.ports.policy import OPERATOR
from kaon.networking.ports.resource import PORTS
from kaon.networking.ports.tables import inactive_bindings
from kaon.networking.trunks import members
from kaon.rest import inputs, reading, standard, values, writing
from kaon.rest.context import Context, Service
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import SERVICE
from kaon.store.transaction import Row

MAX_INACTIVE = 16

# On the wire, and as the port's fields.
_NAMES = {
    "host": HOST,
    "vnic_type": "binding:vnic_type",
    "profile": "binding:profile",
    "vif_type": "binding:vif_type",
    "vif_details": "binding:vif_details",
}
_ASKED = (HOST, "binding:vnic_type", "binding:profile")
_SETTABLE: dict[str, values.Parser] = {
    "vnic_type": values.one_of(*binding.VNIC_TYPES),
    "profile": binding.parse_profile,
    "project_id": values.short_text,
    "tenant_id": values.short_text,
}
_NEW = values.record({"host": lambda value: binding.host_name(values.word()(value))}, _SETTABLE)
_CHANGED = values.record({}, {"host": values.short_text, **_SETTABLE})

Work = Callable[[Context, Row, Request], Reply]


def routes(service: Service) -> list[Route]:
    def read(work: Work, request: Request) -> Reply:
        port_id = request.path["id"]
        return service.read(request, lambda c: work(c, reading.fetch(c, PORTS, port_id), request))

    def write(work: Work, request: Request) -> Reply:
        port_id = request.path["id"]
        return service.write(request, lambda c: work(c, reading.hold(c, PORTS, port_id), request))

    every, one = "/ports/{id}/bindings", "/ports/{id}/bindings/{host}"
    return [
        Route("GET", every, partial(read, _index), OPERATOR),
        Route("POST", every, partial(write, _create), SERVICE),
        Route("GET", one, partial(read, _show), OPERATOR),
        Route("PUT", one, partial(write, _update), SERVICE),
        Route("DELETE", one, partial(write, _delete), SERVICE),
        Route("PUT", f"{one}/activate", partial(write, _activate), SERVICE),
    ]


def _index(ctx: Context, port: Row, request: Request) -> Reply:
    views = [
        _view(each, port) for each in (port, *ctx.tx.find(inactive_bindings, port_id=port["id"]))
    ]
    for name in "host", "status", "vif_type", "vnic_type":
        views = [view for view in views if view[name] in request.query.get(name, [view[name]])]
    return Reply({"bindings": views})


def _show(ctx: Context, port: Row, request: Request) -> Reply:
    return Reply({"binding": _view(_find(ctx, port, request.path["host"]), port)})


def _create(ctx: Context, port: Row, request: Request) -> Reply:
    _check_can_move(port)
    asked = {"binding:vnic_type": "normal", "binding:profile": {}} | _given(_NEW, request.body)
    others = ctx.tx.find(inactive_bindings, port_id=port["id"])
    if asked[HOST] in [each[HOST] for each in (port, *others)]:
        message = f"Binding for port {port['id']} on host {asked[HOST]} already exists."
        raise Conflict(message, "PortBindingAlreadyExists")
    if len(others) >= MAX_INACTIVE:
        raise Conflict(f"Port {port['id']} has {MAX_INACTIVE} inactive bindings. Delete some.")
    made = _prepare(ctx, port, asked) if port[HOST] else _make_active(ctx, port, asked)
    return Reply({"binding": _view(made, port)}, 201)


def _update(ctx: Context, port: Row, request: Request) -> Reply:
    _check_can_move(port)
    found = _find(ctx, port, request.path["host"])
    asked = {name: found[name] for name in _ASKED} | _given(_CHANGED, request.body)
    if asked[HOST] != found[HOST]:
        raise BadRequest("A binding's host cannot change. Create another binding.")
    made = _make_active(ctx, port, asked) if found is port else _prepare(ctx, port, asked)
    return Reply({"binding": _view(made, port)})


def _delete(ctx: Context, port: Row, request: Request) -> Reply:
    found = _find(ctx, port, request.path["host"])
    if found is port:
        writing.change(ctx, PORTS, port, {HOST: ""})
    else:
        _drop(ctx, found)
    return Reply(status=204)


def _activate(ctx: Context, port: Row, request: Request) -> Reply:
    _check_can_move(port)
    found = _find(ctx, port, request.path["host"])
    if found is port:
        message = f"Binding for port {port['id']} on host {port[HOST]} is already active."
        raise Conflict(message, "PortBindingAlreadyActive")
    former = {"port_id": port["id"], **{name: port[name] for name in _ASKED}}
    try:
        _make_active(ctx, port, {name: found[name] for name in _ASKED})
    except Conflict as refusal:  # Nova takes any 409 here to mean that it is active already
        raise ApiError(str(refusal), "PortBindingError", 422) from None
    if former[HOST]:
        ctx.tx.insert(inactive_bindings, [former | binding.unbound(None)])
    return Reply(_view(port, port))  # with no wrapper, as in Neutron


def _given(parse: values.Parser, body: Any) -> Row:
    given = inputs.parse_value("binding", parse, inputs.unwrap(body, "binding"))
    return {_NAMES[name]: value for name, value in given.items() if name in _NAMES}


def _view(found: Row, port: Row) -> Row:
    fields = {name: found[column] for name, column in _NAMES.items()}
    return fields | {"status": "ACTIVE" if found is port else "INACTIVE"}


def _find(ctx: Context, port: Row, host: str) -> Row:
    if host == port[HOST]:
        return port
    if found := ctx.tx.get(inactive_bindings, port_id=port["id"], **{HOST: host}):
        return found
    message = f"Binding for port {port['id']} for host {host[:255]} could not be found."
    raise NotFound(message, "PortBindingNotFound")


def _check_can_move(port: Row) -> None:
    if not port["device_owner"].startswith(("compute:", "manila:")):
        message = f"Port {port['id']} is no server's or share's, so it has one binding at most."
        raise BadRequest(message, "BadRequest")


def _make_active(ctx: Context, port: Row, asked: Row) -> Row:
    writing.change(ctx, PORTS, port, asked)
    _check_bound(port, port["binding:failure_reason"])
    return port


def _prepare(ctx: Context, port: Row, asked: Row) -> Row:
    trial = port | asked
    segment_id = addresses.segments_of(ctx.tx, [port["id"]])[port["id"]]
    trial |= binding.Hosts(ctx, [trial]).bind(trial, segment_id)
    _check_bound(
        trial,
        trial["binding:failure_reason"]
        or claims.obstacle(ctx, trial)
        or members.obstacle(ctx, trial),
    )
    made = trial | {"port_id": port["id"]}
    _drop(ctx, made)
    ctx.tx.insert(inactive_bindings, [made])
    standard.save(ctx, PORTS.table, port, {})
    return made


def _drop(ctx: Context, inactive: Row) -> None:
    ctx.tx.delete(inactive_bindings, port_id=inactive["port_id"], **{HOST: inactive[HOST]})


def _check_bound(port: Row, reason: str | None) -> None:
    if reason:
        message = f"Port {port['id']} cannot be bound to host {port[HOST]}. {reason}"
        raise Conflict(message, "PortBindingError")
