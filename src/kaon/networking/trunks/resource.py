"""Trunks. Each write holds the trunk's parent port, as does a change to that port's binding."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from sqlalchemy import case, exists, select

from kaon.errors import Conflict, InvalidInput, NotFound
from kaon.networking import quotas
from kaon.networking.networks.tables import networks
from kaon.networking.ports import addresses, binding, events, owners, status
from kaon.networking.ports.binding import HOST
from kaon.networking.ports.resource import PORTS
from kaon.networking.ports.tables import ports
from kaon.networking.segments.tables import of_networks
from kaon.networking.trunks import members
from kaon.networking.trunks.tables import trunk_tags, trunks
from kaon.rest import inputs, reading, standard, tags, values, views
from kaon.rest.context import Context, Service
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ADMIN, ANYONE, MEMBER, SERVICE
from kaon.rest.resource import REQUIRED, Action, Field, Operation, Resource, no_rules
from kaon.settings import SEGMENT_ID_BOUNDS
from kaon.store.transaction import Row

_VLAN_IDS = SEGMENT_ID_BOUNDS["vlan"]
_ENTRIES = values.list_of(
    values.record(
        {"port_id": values.uuid},
        {
            "segmentation_type": values.one_of("vlan", "inherit"),
            "segmentation_id": values.optional(values.integer(*_VLAN_IDS)),
        },
    ),
    _VLAN_IDS[1],
)
_MAY_USE_PORT = ADMIN | SERVICE | MEMBER

_parent, _subport = ports.alias(), ports.alias()
_IS_CARRIED = select(_parent.c.id).where(
    _parent.c.id == trunks.c.port_id,
    _parent.c.status == status.ACTIVE,
    binding.on_switch(_parent.c["binding:vif_type"]),
)
_LACKS_A_SUBPORT = exists().where(
    _subport.c.trunk_id == trunks.c.id, _subport.c.status != status.ACTIVE
)
_STATUS = case((~_IS_CARRIED.exists(), "DOWN"), (_LACKS_A_SUBPORT, "DEGRADED"), else_="ACTIVE")


def routes(service: Service) -> list[Route]:
    def get_subports(request: Request) -> Reply:
        def work(ctx: Context) -> views.View:
            return views.show(ctx, views.plan(ctx, TRUNKS, ["sub_ports"]), request.path["id"])

        return Reply(service.read(request, work))

    return [Route("GET", "/trunks/{id}/get_subports", get_subports, ANYONE)]


def _create(ctx: Context, rows: list[Row]) -> None:
    for trunk in rows:
        parent = _free_port(ctx, trunk["port_id"])
        ctx.tx.insert(trunks, [trunk])
        standard.save(ctx, ports, parent, {"trunk_id": trunk["id"]})
        _add(ctx, parent, trunk["sub_ports"])
    quotas.claim(ctx, "trunk", rows, inserted=True)


def _delete(ctx: Context, trunk: Row) -> None:
    parent = _held_parent(ctx, trunk)
    _release(ctx, parent, members.subports(ctx.tx, [trunk["id"]])[trunk["id"]])
    standard.save(ctx, ports, parent, {"trunk_id": None})


def _add_subports(ctx: Context, trunk: Row, body: Any) -> views.View:
    asked = _asked(body)
    _add(ctx, _held_parent(ctx, trunk), asked)
    return _revised(ctx, trunk)


def _remove_subports(ctx: Context, trunk: Row, body: Any) -> views.View:
    port_ids = {entry["port_id"] for entry in _asked(body)}
    parent = _held_parent(ctx, trunk)
    own = {port["id"]: port for port in members.subports(ctx.tx, [trunk["id"]])[trunk["id"]]}
    if strangers := port_ids - own.keys():
        message = f"Port {min(strangers)} is not a subport of trunk {trunk['id']}."
        raise NotFound(message, "SubPortNotFound")
    _release(ctx, parent, [own[port_id] for port_id in port_ids])
    return _revised(ctx, trunk)


def _subports(value: Any) -> list[Row]:
    entries: list[Row] = _ENTRIES(value)
    for key in "port_id", "segmentation_id":
        if twice := _repeated(entry[key] for entry in entries if entry.get(key)):
            raise ValueError(f"two subports have the {key} {twice}")
    return entries


def _repeated(items: Iterable[Any]) -> Any:
    return next((item for item, times in Counter(items).items() if times > 1), None)


def _asked(body: Any) -> list[Row]:
    return list(inputs.parse_value("sub_ports", _subports, inputs.unwrap(body, "sub_ports", list)))


def _revised(ctx: Context, trunk: Row) -> views.View:
    standard.save(ctx, trunks, trunk, {})
    return views.wrapped(ctx, TRUNKS, trunk["id"])["trunk"]  # with no wrapper, as in Neutron


def _held_parent(ctx: Context, trunk: Row) -> Row:
    if not trunk["admin_state_up"]:
        message = f"Trunk {trunk['id']} is disabled, which keeps it as it is. Enable it first."
        raise Conflict(message, "TrunkDisabled")
    return reading.hold(ctx, PORTS, trunk["port_id"], as_admin=True)


def _free_port(ctx: Context, port_id: str) -> Row:
    port = reading.hold(ctx, PORTS, port_id)
    _MAY_USE_PORT.enforce(ctx.caller, port, f"Putting port {port_id} in a trunk")
    if port["trunk_id"]:
        kind = "ParentPortInUse" if members.is_parent(port) else "TrunkPortInUse"
        raise Conflict(f"Port {port_id} is in trunk {port['trunk_id']} already.", kind)
    if owners.is_network_device(port):
        raise Conflict(f"Port {port_id} is in use as {port['device_owner']}.", "PortInUse")
    return port


def _add(ctx: Context, parent: Row, asked: list[Row]) -> None:
    trunk_id = parent["trunk_id"]
    # As in Neutron, a fault in the tags is found before one in the ports.
    new_tags = [_tag(ctx, entry) for entry in asked]
    taken = [port["vlan_tag"] for port in members.subports(ctx.tx, [trunk_id])[trunk_id]]
    if twice := _repeated(taken + new_tags):
        raise Conflict(f"VLAN {twice} is in use on trunk {trunk_id}.", "DuplicateSubPort")
    for entry, tag in zip(asked, new_tags, strict=True):
        port = _free_port(ctx, entry["port_id"])
        _check_can_join(port, parent)
        joined = {"trunk_id": trunk_id, "vlan_tag": tag, "device_owner": owners.SUBPORT}
        standard.save(ctx, ports, port, joined | {"device_id": trunk_id})
    if asked:
        members.follow_parent(ctx, parent)
        _tell_of_change(ctx, parent)


def _tag(ctx: Context, entry: Row) -> int:
    port_id = entry["port_id"]
    if entry.get("segmentation_type") == "inherit":
        network_id = _free_port(ctx, port_id)["network_id"]
        own = of_networks(ctx.tx, [network_id])[network_id]
        if [segment["network_type"] for segment in own] != ["vlan"]:
            raise InvalidInput(f"Port {port_id} cannot inherit a tag: its network is no VLAN.")
        return int(own[0]["segmentation_id"])
    if not (entry.get("segmentation_type") and entry.get("segmentation_id")):
        raise InvalidInput(f"Subport {port_id} needs segmentation_type and segmentation_id.")
    return int(entry["segmentation_id"])


def _check_can_join(port: Row, parent: Row) -> None:
    if port["device_id"] or port[HOST]:
        user = f"device {port['device_id']}" if port["device_id"] else "a host"
        raise Conflict(f"Port {port['id']} is in use by {user}.", "PortInUse")
    if port["binding:vnic_type"] != "normal":
        raise InvalidInput(f"Subport {port['id']} must have the VNIC type normal.")
    if (mtu := port["parent"]["mtu"]) > (limit := parent["parent"]["mtu"]):
        raise Conflict(
            f"Subport {port['id']} has MTU {mtu}, more than the {limit} of the trunk's parent.",
            "SubPortMtuGreaterThanTrunkPortMtu",
        )


def _release(ctx: Context, parent: Row, leaving: list[Row]) -> None:
    ids = [port["id"] for port in leaving]
    ctx.tx.lock_rows(networks, {port["network_id"] for port in leaving})
    ctx.tx.lock_rows(ports, ids)
    freed = {"trunk_id": None, "vlan_tag": None, "device_id": "", "device_owner": "", HOST: ""}
    addressed_on = addresses.segments_of(ctx.tx, ids)
    for port in ctx.tx.by_id(ports, ids).values():
        unbound = binding.unbound(addressed_on[port["id"]]) | {"status": status.DOWN}
        standard.save(ctx, ports, port, freed | unbound)
    ctx.tx.mark("port", ids)
    if leaving:
        _tell_of_change(ctx, parent)


def _tell_of_change(ctx: Context, parent: Row) -> None:
    """The parent shows its subports, and Nova passes them on to the guest."""
    standard.save(ctx, ports, parent, {})
    events.queue(ctx.tx, events.CHANGED, [parent])


def _load_subports(ctx: Context, rows: list[Row]) -> None:
    by_trunk = members.subports(ctx.tx, [trunk["id"] for trunk in rows])
    for trunk in rows:
        trunk["sub_ports"] = list(map(members.describe, by_trunk[trunk["id"]]))


TRUNKS = Resource(
    "trunk",
    "Puts further ports on one port's NIC, each under a VLAN tag that only the guest sees.",
    trunks,
    [
        *standard.owned_fields(trunks),
        standard.NAME,
        standard.switch("admin_state_up", "A disabled trunk carries on, but cannot change.", True),
        Field("port_id", "The parent port.", values.uuid, create=ANYONE, default=REQUIRED),
        Field("status", "The parent's, but DEGRADED while a subport is DOWN.", sql=_STATUS),
        Field(
            "sub_ports",
            "`port_id`, `segmentation_type` (vlan or inherit) and `segmentation_id`.",
            _subports,
            create=ANYONE,
            default=[],
            load=_load_subports,
        ),
        tags.field(trunk_tags),
    ],
    create=Operation(_create),
    update=Operation(no_rules),
    delete=Operation(_delete),
    actions=[Action("add_subports", _add_subports), Action("remove_subports", _remove_subports)],
    tags=trunk_tags,
)
