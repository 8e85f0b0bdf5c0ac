"""`/service-providers`. Clients read it to learn whether there is a VPN or a load balancer."""

from kaon.networking.crud import inputs, listing
from kaon.rest import values
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ANYONE

_ROUTING = {"service_type": "L3_ROUTER_NAT", "name": "ovn", "default": True}
_FILTERS: dict[str, values.Parser[object]] = {
    "service_type": str,
    "name": str,
    "default": values.boolean,
}


def _index(request: Request) -> Reply:
    wanted = listing.wanted_fields(request) or _ROUTING
    shown = {name: value for name, value in _ROUTING.items() if name in wanted}
    matches = all(
        _ROUTING[name] in [inputs.parse_value(name, parse, text) for text in request.query[name]]
        for name, parse in _FILTERS.items()
        if name in request.query
    )
    return Reply({"service_providers": [shown] if matches else []})


ROUTES = [Route("GET", "/service-providers", _index, ANYONE.named("get_service_provider"))]
