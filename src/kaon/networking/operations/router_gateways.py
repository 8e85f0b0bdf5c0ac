"""A router's ports on external networks.

Every way to change them ends in `arrange`, which gets the whole new list, each item paired with
the gateway that it continues, if any. A gateway that continues keeps its port, and so its MAC,
its hosts and its BFD sessions, wherever it moves in the list.

Each returns the router as it is to be saved, since the first gateway sets its `enable_snat`.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import UNSET

from kaon.errors import BadRequest, NotFound
from kaon.networking.model.base import given
from kaon.networking.model.context import Context
from kaon.networking.model.networks import NETWORKS
from kaon.networking.model.ports import GATEWAY, PortDraft, PortPatch, WantedIp
from kaon.networking.model.routers import ROUTER_LINKS, Router, RouterLink, WantedGateway
from kaon.networking.model.topology import Gateway, Topology, outside_of
from kaon.networking.operations import router_ports
from kaon.networking.subjects.routers import dependencies, scheduling, validation
from kaon.store.tables import replace

MAX_GATEWAYS = 16


class Pair(NamedTuple):
    wanted: WantedGateway
    continued: Gateway | None


def connect_new(ctx: Context, wanted: Mapping[str, WantedGateway]) -> None:
    """By router. With no other port and no route, there is nothing for a gateway to clash with."""
    if wanted:
        _create(ctx, wanted, 0)
        scheduling.schedule(ctx.tx, ctx.settings, wanted.keys())


def set_first(ctx: Context, router: Router, wanted: WantedGateway | None) -> Router:
    topology = outside_of(ctx.tx, router)
    first = _paired([wanted] if wanted else [], topology.gateways[:1])
    return arrange(ctx, topology, first + _kept(topology.gateways[1:]))


def add(ctx: Context, router: Router, wanted: Sequence[WantedGateway]) -> Router:
    topology = outside_of(ctx.tx, router)
    return arrange(ctx, topology, _kept(topology.gateways) + _paired(wanted, []))


def update(ctx: Context, router: Router, wanted: Sequence[WantedGateway]) -> Router:
    """As in Neutron, the list replaces the whole set."""
    topology = outside_of(ctx.tx, router)
    return arrange(ctx, topology, _paired(wanted, topology.gateways))


def remove(ctx: Context, router: Router, leaving: Sequence[WantedGateway]) -> Router:
    topology = outside_of(ctx.tx, router)
    remaining = list(topology.gateways)
    for item in leaving:
        on_network = (gateway for gateway in remaining if gateway.network.id == item.network_id)
        fitting = [g for g in on_network if all(_holds(g, ip) for ip in item.fixed_ips)]
        if not fitting:
            message = f"Router {router.id} has no such gateway on network {item.network_id}."
            raise NotFound(message, "UnableToMatchGateways")
        if len(fitting) > 1:
            raise BadRequest(
                f"Router {router.id} has several such gateways on network {item.network_id}."
                " Name one by its ip_address.",
                "UnableToMatchGateways",
            )
        remaining.remove(fitting[0])
    return arrange(ctx, topology, _kept(remaining))


def arrange(ctx: Context, topology: Topology, pairs: Sequence[Pair]) -> Router:
    if len(pairs) > MAX_GATEWAYS:
        raise BadRequest(f"A router has at most {MAX_GATEWAYS} gateways.", "BadRequest")
    router, before = topology.router, topology.gateways
    NETWORKS.lock(ctx.tx, {g.network.id for g in before} | {p.wanted.network_id for p in pairs})
    if before:
        scheduling.lock(ctx.tx)
    staying = {pair.continued.id for pair in pairs if pair.continued}
    for gateway in before:
        if gateway.id not in staying:
            router_ports.delete(ctx, gateway.id)
    # Those that name their addresses go first, so that the others cannot take them.
    for position in sorted(range(len(pairs)), key=lambda n: not pairs[n].wanted.named_addresses):
        wanted, continued = pairs[position]
        if continued:
            _continue(ctx, continued, wanted, position)
        else:
            _create(ctx, {router.id: wanted}, position)
    if pairs:
        scheduling.schedule(ctx.tx, ctx.settings, [router.id])
    validation.check_subnets(ctx.tx, router)
    validation.check_floating_ips(ctx.tx, router)
    if not pairs:
        return router
    unsaid = router.enable_snat if before else ctx.settings.snat_by_default
    return replace(router, enable_snat=given(pairs[0].wanted.enable_snat, unsaid))


def _create(ctx: Context, by_router: Mapping[str, WantedGateway], position: int) -> None:
    drafts = [
        PortDraft(
            project_id="",
            network_id=wanted.network_id,
            device_id=router_id,
            device_owner=GATEWAY,
            fixed_ips=wanted.fixed_ips or UNSET,
            qos_policy_id=wanted.qos_policy_id or None,
        )
        for router_id, wanted in by_router.items()
    ]
    router_ports.create_external(ctx, drafts)
    dependencies.check_not_next_hop(ctx.tx, by_router.values())
    links = (
        RouterLink(port_id=draft.id, router_id=draft.device_id, is_gateway=True, position=position)
        for draft in drafts
    )
    ROUTER_LINKS.insert(ctx.tx, links)


def _continue(ctx: Context, gateway: Gateway, wanted: WantedGateway, position: int) -> None:
    ROUTER_LINKS.save(ctx.tx, gateway.link, replace(gateway.link, position=position))
    keeps_addresses = wanted.fixed_ips in ((), tuple(ip.wanted for ip in gateway.fixed_ips))
    fixed_ips = UNSET if keeps_addresses else wanted.fixed_ips
    dependencies.check_not_next_hop(ctx.tx, [] if keeps_addresses else [wanted])
    if (patch := PortPatch(fixed_ips=fixed_ips, qos_policy_id=wanted.qos_policy_id)) != PortPatch():
        router_ports.update(ctx, gateway.id, patch)


def _holds(gateway: Gateway, wanted: WantedIp) -> bool:
    return any(
        wanted.subnet_id in (None, held.subnet_id) and wanted.ip_address in (None, held.ip_address)
        for held in gateway.fixed_ips
    )


def _kept(gateways: Sequence[Gateway]) -> list[Pair]:
    return [Pair(WantedGateway(network_id=gateway.network.id), gateway) for gateway in gateways]


def _paired(wanted: Sequence[WantedGateway], gateways: Sequence[Gateway]) -> list[Pair]:
    """By a shared address where there is one, and otherwise in order within each network."""
    free, matches = list(gateways), {}
    for by_address in True, False:
        for index, item in enumerate(wanted):
            for gateway in free if index not in matches else ():
                shares = item.named_addresses & {held.ip_address for held in gateway.addresses}
                if gateway.network.id == item.network_id and (shares or not by_address):
                    matches[index] = gateway
                    free.remove(gateway)
                    break
    return [Pair(item, matches.get(index)) for index, item in enumerate(wanted)]
