"""Deletes many ports in one transaction, which reaches the disk once."""

from kaon.networking.networks.tables import networks
from kaon.networking.ports.resource import PORTS
from kaon.rest import inputs, values, writing
from kaon.rest.context import Context, Service
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ADMIN, SERVICE
from kaon.rest.routes import NO_CONTENT

MAX_PORTS = 1000

_IDS = values.list_of(values.uuid, MAX_PORTS)


def routes(service: Service) -> list[Route]:
    def delete(request: Request) -> Reply:
        port_ids = inputs.parse_value("ports", _IDS, inputs.unwrap(request.body, "ports", list))
        service.write(request, lambda ctx: _delete(ctx, port_ids))
        return NO_CONTENT

    return [Route("POST", "/kaon/delete-ports", delete, ADMIN | SERVICE)]


def _delete(ctx: Context, port_ids: list[str]) -> None:
    """A port that is gone already is no error, so a request can be sent again."""
    found = ctx.tx.find_among(PORTS.table, "id", port_ids)
    ctx.tx.lock_rows(networks, {port["network_id"] for port in found})
    for port_id in ctx.tx.by_id(PORTS.table, port_ids):
        writing.delete(ctx, PORTS, port_id, None)
