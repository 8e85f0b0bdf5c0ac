"""Creating, changing and deleting subnets."""

from kaon.errors import BadRequest, Conflict, InvalidInput
from kaon.networking import allocator, quotas, spans
from kaon.networking.networks.resource import check_carries
from kaon.networking.networks.tables import networks
from kaon.networking.ports import addresses
from kaon.networking.ports.tables import fixed_ips, ports
from kaon.networking.routers import guards, own_ports
from kaon.networking.segments.resource import SEGMENTS
from kaon.networking.segments.tables import segments
from kaon.networking.subnet_pools import carving
from kaon.networking.subnets import layout
from kaon.networking.subnets.tables import of_networks, subnets
from kaon.rest import reading, standard
from kaon.rest.context import Context
from kaon.store.transaction import Row

MAX_PER_NETWORK = 2000
# Every port gets an address in each of these.
MAX_AUTOCONFIGURED = 16


def create(ctx: Context, rows: list[Row]) -> None:
    for subnet in rows:
        layout.check_family(subnet)
    carving.carve(ctx, rows)
    quotas.claim(ctx, "subnet", rows)
    by_network = of_networks(ctx.tx, {subnet["network_id"] for subnet in rows})
    for subnet in rows:
        layout.fill_in(subnet)
        layout.check(subnet, ctx.settings)
        check_carries(subnet["parent"], subnet["ip_version"])
        _check_segment(ctx, subnet)
        siblings = by_network[subnet["network_id"]]
        subnet["position"] = siblings[-1]["position"] + 1 if siblings else 0
        siblings.append(subnet)
    for siblings in by_network.values():
        _check_together(siblings)
        carving.check_affinity(ctx, siblings)
        _mark_peers(ctx, siblings)
    ctx.tx.insert(subnets, rows)
    for subnet in filter(layout.is_autoconfigured, rows):
        addresses.autoconfigure(ctx, subnet)
    for subnet in rows:
        if subnet["parent"]["router:external"]:
            own_ports.address_waiting_gateways(ctx, subnet)
    standard.touch(ctx.tx, networks, by_network)


def update(ctx: Context, subnet: Row, changes: Row) -> None:
    siblings = of_networks(ctx.tx, [subnet["network_id"]])[subnet["network_id"]]
    if "host_routes" in changes:
        # Clients send back the routes that they read, those to the peers among them.
        derived = layout.peer_routes(subnet, siblings)
        changes["host_routes"] = [route for route in changes["host_routes"] if route not in derived]
    changed = subnet | changes
    layout.check_family(changed)
    layout.check(changed, ctx.settings)
    if "gateway_ip" in changes:
        guards.before_gateway_ip_change(ctx, subnet)
    if "segment_id" in changes:
        only_one = len(siblings) == len(ctx.tx.find(segments, network_id=subnet["network_id"])) == 1
        if subnet["segment_id"] or not only_one:
            raise BadRequest(
                "A subnet can only move from no segment to one, while its network has one segment"
                " and one subnet.",
                "NoUpdateSubnetWhenMultipleSegmentsOnNetwork",
            )
        _check_segment(ctx, changed)
        ctx.tx.update(ports, {"segment_id": changed["segment_id"]}, network_id=subnet["network_id"])
    if changes:
        standard.touch(ctx.tx, networks, [subnet["network_id"]])


def delete(ctx: Context, subnet: Row) -> None:
    if layout.is_autoconfigured(subnet):
        guards.before_subnet_delete(ctx, subnet)
        addresses.withdraw(ctx, subnet)
    if held := ctx.tx.get(fixed_ips, subnet_id=subnet["id"]):
        raise Conflict(
            f"Subnet {subnet['id']} is in use: port {held['port_id']} has {held['ip_address']}.",
            "SubnetInUse",
        )
    allocator.forget(ctx.tx, [subnet["id"]])
    _mark_peers(ctx, ctx.tx.find(subnets, network_id=subnet["network_id"]))
    standard.touch(ctx.tx, networks, [subnet["network_id"]])


def _check_segment(ctx: Context, subnet: Row) -> None:
    if subnet["segment_id"]:
        segment = reading.fetch(ctx, SEGMENTS, subnet["segment_id"])
        if segment["network_id"] != subnet["network_id"]:
            message = f"Segment {segment['id']} belongs to another network."
            raise BadRequest(message, "NetworkIdsDontMatch")


def _check_together(siblings: list[Row]) -> None:
    if len(siblings) > MAX_PER_NETWORK:
        raise InvalidInput(f"A network has at most {MAX_PER_NETWORK} subnets.")
    if sum(map(layout.is_autoconfigured, siblings)) > MAX_AUTOCONFIGURED:
        raise InvalidInput(
            f"A network has at most {MAX_AUTOCONFIGURED} SLAAC or stateless subnets."
        )
    if len({bool(subnet["segment_id"]) for subnet in siblings}) > 1:
        raise BadRequest(
            "Either all subnets of a network are on a segment, or none is.",
            "SubnetsNotAllAssociatedWithSegments",
        )
    if overlap := spans.find_cidr_overlap(subnet["cidr"] for subnet in siblings):
        raise InvalidInput(
            f"Subnet {overlap[1]} overlaps with another subnet, {overlap[0]}, on network"
            f" {siblings[0]['network_id']}."
        )


def _mark_peers(ctx: Context, siblings: list[Row]) -> None:
    """Their routes to each other change."""
    ctx.tx.mark("subnet", (subnet["id"] for subnet in siblings if subnet["segment_id"]))
