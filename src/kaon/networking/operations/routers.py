"""Creating, changing and deleting routers, and their routes."""

from collections.abc import Sequence

from msgspec import UNSET

from kaon.errors import Conflict
from kaon.networking.model.base import drafted, given, patched
from kaon.networking.model.context import Context
from kaon.networking.model.routers import ROUTER_LINKS, ROUTERS, Router, RouterDraft, RouterPatch
from kaon.networking.model.subnets import Route
from kaon.networking.model.topology import outside_of
from kaon.networking.operations import router_gateways
from kaon.networking.subjects import quotas, zones
from kaon.networking.subjects.routers import validation
from kaon.settings import Settings
from kaon.store.tables import replace


def create(ctx: Context, drafts: list[RouterDraft]) -> None:
    quotas.claim(ctx, "router", drafts)
    drafts = zones.hinted(ctx, "router", drafts)
    ROUTERS.add(ctx.tx, (_new(draft, ctx.settings) for draft in drafts))
    gateways = {d.id: d.external_gateway_info for d in drafts if d.external_gateway_info}
    router_gateways.connect_new(ctx, gateways)


def update(ctx: Context, router: Router, patch: RouterPatch) -> None:
    after, gateway = patched(router, patch), patch.external_gateway_info
    if gateway is not UNSET:
        # Routes that go in this request hold no gateway back; new ones are checked below.
        staying = tuple(route for route in router.routes if route in after.routes)
        connected = router_gateways.set_first(ctx, replace(router, routes=staying), gateway)
        after = replace(after, enable_snat=connected.enable_snat)
    if after.routes != router.routes:
        validation.check_routes(ctx, router, after.routes)
    ROUTERS.change(ctx.tx, router, after, parts_changed=gateway is not UNSET)


def delete(ctx: Context, router: Router) -> None:
    interfaces = ROUTER_LINKS.find(ctx.tx, router_id=router.id, is_gateway=False)
    if attached := ", ".join(link.port_id for link in interfaces):
        raise Conflict(f"Router {router.id} has ports still attached: {attached}.", "RouterInUse")
    router_gateways.arrange(ctx, outside_of(ctx.tx, replace(router, routes=())), [])
    ROUTERS.remove(ctx, router)


def with_routes(ctx: Context, router: Router, more: Sequence[Route]) -> Router:
    routes = (*router.routes, *(route for route in more if route not in router.routes))
    validation.check_routes(ctx, router, routes)
    return replace(router, routes=routes)


def without_routes(_: Context, router: Router, leaving: Sequence[Route]) -> Router:
    return replace(router, routes=tuple(route for route in router.routes if route not in leaving))


def _new(draft: RouterDraft, settings: Settings) -> Router:
    ecmp = given(draft.enable_default_route_ecmp, settings.default_route_ecmp)
    gateway = draft.external_gateway_info
    return replace(
        drafted(Router, draft),
        enable_snat=given(gateway.enable_snat if gateway else UNSET, settings.snat_by_default),
        enable_default_route_ecmp=ecmp,
        enable_default_route_bfd=given(draft.enable_default_route_bfd, settings.default_route_bfd),
    )
