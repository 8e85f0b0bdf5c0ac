"""A router's ports on external networks.

Every way to change them ends in `arrange`, which gets the whole new list, each item paired with
the gateway that it continues, if any. A gateway that continues keeps its port, and so its MAC,
its hosts and its BFD sessions, wherever it moves in the list.
"""

from typing import Any

from kaon.errors import BadRequest, NotFound
from kaon.networking.networks.tables import networks
from kaon.networking.ports import owners
from kaon.networking.ports.resource import FIXED_IPS
from kaon.networking.qos import attachment
from kaon.networking.routers import own_ports, scheduling, topology
from kaon.networking.routers.tables import router_ports
from kaon.rest import inputs, values
from kaon.rest.context import Context
from kaon.rest.policy import ADMIN
from kaon.store.transaction import Row

MAX_GATEWAYS = 16

_FOR_ADMINS = {"enable_snat": values.boolean, "external_fixed_ips": FIXED_IPS}
_parse_one = values.record(
    {"network_id": values.uuid}, _FOR_ADMINS | {"qos_policy_id": attachment.parse_policy_id}
)
_parse_list = values.list_of(_parse_one, MAX_GATEWAYS, unique=False)

# What is asked for, and the gateway that it continues.
Pair = tuple[Row, Row | None]


def parse_info(value: Any) -> Row | None:
    return None if value in (None, {}) else _parse_one(value)


def show(gateway: Row) -> Row:
    held = topology.plain_addresses(gateway)
    policy = {"qos_policy_id": gateway["qos_policy_id"]} if gateway["qos_policy_id"] else {}
    return {"network_id": gateway["network_id"], "external_fixed_ips": held, **policy}


def set_first(ctx: Context, router: Row, info: Row | None) -> Row:
    """`external_gateway_info`. Like the three below, it returns the changes to the router's row."""
    topology.load(ctx.tx, [router])
    first, rest = router["gateways"][:1], _kept(router["gateways"][1:])
    return arrange(ctx, router, _paired([info] if info else [], first) + rest)


def add(ctx: Context, router: Row, body: Any) -> Row:
    topology.load(ctx.tx, [router])
    return arrange(ctx, router, _kept(router["gateways"]) + _paired(_given(body), []))


def update(ctx: Context, router: Row, body: Any) -> Row:
    """As in Neutron, the list replaces the whole set."""
    topology.load(ctx.tx, [router])
    return arrange(ctx, router, _paired(_given(body), router["gateways"]))


def remove(ctx: Context, router: Row, body: Any) -> Row:
    topology.load(ctx.tx, [router])
    remaining = list(router["gateways"])
    for item in _given(body):
        wanted = item.get("external_fixed_ips", [])
        fitting = [
            g for g in remaining if g["network_id"] == item["network_id"] and _has(g, wanted)
        ]
        if not fitting:
            message = f"Router {router['id']} has no such gateway on network {item['network_id']}."
            raise NotFound(message, "UnableToMatchGateways")
        if len(fitting) > 1:
            raise BadRequest(
                f"Router {router['id']} has several such gateways on network {item['network_id']}."
                " Name one by its ip_address.",
                "UnableToMatchGateways",
            )
        remaining.remove(fitting[0])
    return arrange(ctx, router, _kept(remaining))


def arrange(ctx: Context, router: Row, pairs: list[Pair]) -> Row:
    if len(pairs) > MAX_GATEWAYS:
        raise BadRequest(f"A router has at most {MAX_GATEWAYS} gateways.", "BadRequest")
    for item, _ in pairs:
        for key in item.keys() & _FOR_ADMINS.keys():
            ADMIN.enforce(ctx.caller, router, f"Setting a gateway's {key}")
    before = router["gateways"]
    ctx.tx.lock_rows(networks, {g["network_id"] for g in before + [item for item, _ in pairs]})
    continued = {gateway["id"] for _, gateway in pairs if gateway}
    for gateway in before:
        if gateway["id"] not in continued:
            own_ports.delete(ctx, gateway["id"])
    # Those that name their addresses go first, so that the others cannot take them.
    for position, (item, old) in sorted(enumerate(pairs), key=lambda p: not _named(p[1][0])):
        _place(ctx, router, position, item, old)
    if pairs:
        scheduling.schedule(ctx.tx, ctx.settings, [router["id"]])
    own_ports.check_router(ctx, router)
    if not pairs:
        return {}
    unsaid = router["enable_snat"] if before else ctx.settings.snat_by_default
    return {"enable_snat": pairs[0][0].get("enable_snat", unsaid)}


def _place(ctx: Context, router: Row, position: int, item: Row, old: Row | None) -> None:
    wanted = item.get("external_fixed_ips")
    given = {key: item[key] for key in item.keys() & {"qos_policy_id"}}
    if old:
        ctx.tx.update(router_ports, {"position": position}, port_id=old["id"])
        if wanted and wanted != show(old)["external_fixed_ips"]:
            given["fixed_ips"] = wanted
        if given:
            own_ports.change(ctx, old["id"], given)
        return
    network = own_ports.external_network(ctx, item["network_id"])
    fields = {"project_id": "", "device_id": router["id"], "device_owner": owners.GATEWAY}
    port = own_ports.create(ctx, network, fixed_ips=wanted or None, **fields, **given)
    own_ports.link(ctx, router, port["id"], position, is_gateway=True)


def _given(body: Any) -> list[Row]:
    listed = inputs.unwrap(body, "router").get("external_gateways")
    if listed is None:
        raise BadRequest("Unable to find 'external_gateways' in the router of the request body.")
    # `openstack router unset` sends an empty object for an empty list.
    return list(
        inputs.parse_value("external_gateways", _parse_list, [] if listed == {} else listed)
    )


def _kept(gateways: list[Row]) -> list[Pair]:
    return [({"network_id": gateway["network_id"]}, gateway) for gateway in gateways]


def _named(item: Row) -> set[str]:
    return {ip["ip_address"] for ip in item.get("external_fixed_ips", ()) if "ip_address" in ip}


def _has(gateway: Row, wanted: list[Row]) -> bool:
    return all(any(ip.items() <= held.items() for held in gateway["fixed_ips"]) for ip in wanted)


def _paired(items: list[Row], gateways: list[Row]) -> list[Pair]:
    """By a shared address where there is one, and otherwise in order within each network."""
    free, matches = list(gateways), {}
    for by_address in True, False:
        for index, item in enumerate(items):
            for gateway in free if index not in matches else ():
                shares = _named(item) & {ip["ip_address"] for ip in gateway["fixed_ips"]}
                if gateway["network_id"] == item["network_id"] and (shares or not by_address):
                    matches[index] = gateway
                    free.remove(gateway)
                    break
    return [(item, matches.get(index)) for index, item in enumerate(items)]
