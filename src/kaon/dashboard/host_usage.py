"""What each host carries: ports, gateways, and guarantees on each NIC."""

from collections import Counter
from typing import TYPE_CHECKING, cast

from sqlalchemy import select

from kaon.dashboard import nics, port_states
from kaon.dashboard.nics import Books, Stock
from kaon.networking.crud.inputs import parse_value
from kaon.networking.crud.resource import Body
from kaon.networking.crud.service import Service
from kaon.networking.model.context import Context
from kaon.networking.model.ports import FAILED, GATEWAY, PORTS
from kaon.rest import values
from kaon.rest.http import Request
from kaon.store.transaction import Transaction

if TYPE_CHECKING:
    from kaon.networking.subjects.bandwidth.outside.writer import Writer

_HOST = PORTS.c.binding_host_id
# Not `>`, for which SQLite would fetch nearly every port through the index, one by one.
_IS_ON_HOST = _HOST != ""
_IS_FAILED, _IS_GATEWAY = PORTS.c.binding_vif_type == FAILED, PORTS.c.device_owner == GATEWAY
_STATES = port_states.counted_by(_HOST, _IS_ON_HOST)
_SPECIAL = select(_HOST, _IS_FAILED, _IS_GATEWAY).where(_IS_ON_HOST, _IS_FAILED | _IS_GATEWAY)


def summarise(service: Service, request: Request) -> Body:
    """With `nic_id` it tells of that NIC and who holds it. `placement=false` spares the calls."""
    nic_id = parse_value("nic_id", values.short_text, request.query.get("nic_id", [""])[-1])
    asks = parse_value("placement", values.boolean, request.query.get("placement", [True])[-1])
    known = None if asks else Stock()
    if asks and service.settings.placement:  # between two transactions, since none may hold a call
        books = service.read(request, lambda ctx: Books.read(ctx.tx))
        known = Stock.outside(cast("Writer", service.writer).client, books, nic_id)

    def work(ctx: Context) -> Body:
        books, stock = Books.read(ctx.tx), known or Stock.built_in(ctx.tx, nic_id)
        listed = [nic for key, nic in nics.describe(books, stock).items() if nic_id in ("", key)]
        found = {"nics": listed, "placement_trouble": stock.trouble}
        if nic_id:
            return {**found, "holders": nics.holders(ctx.tx, books.claims[nic_id], stock.held)}
        return {"hosts": _hosts(ctx.tx), **found}

    return service.read(request, work)


def _hosts(tx: Transaction) -> list[Body]:
    special = tx.tuples(_SPECIAL)
    failed = Counter(host for host, is_failed, _ in special if is_failed)
    gateways = Counter(host for host, _, is_gateway in special if is_gateway)
    return [
        {"host": host, **port_states.counts(*n), "failed": failed[host], "gateways": gateways[host]}
        for host, *n in tx.tuples(_STATES)
    ]
