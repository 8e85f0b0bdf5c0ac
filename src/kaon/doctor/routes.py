"""The routes behind `kaon doctor`."""

from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, cast

from kaon.doctor import examination, repairs
from kaon.doctor.examination import Claims, Outside
from kaon.networking.api import PREFIX
from kaon.rest import inputs, values
from kaon.rest.context import Service
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ADMIN
from kaon.rest.routes import NO_CONTENT
from kaon.store.transaction import Row

if TYPE_CHECKING:
    from kaon.networking.bandwidth.outside.writer import Writer

_REPAIR = values.record(
    {
        "action": values.one_of(*repairs.ACTIONS),
        "id": values.short_text,
        "plan": values.text(2**16),
    },
    {"settle_seconds": values.integer(0)},
)


def routes(service: Service) -> list[Route]:
    def findings(request: Request) -> Reply:
        return Reply(examine(service, request, request.query.get("port_id", [None])[-1]))

    def repair(request: Request) -> Reply:
        asked = inputs.parse_value("repair", _REPAIR, inputs.unwrap(request.body, "repair"))
        chosen = asked["action"], asked["id"], asked["plan"]
        service.write(request, lambda ctx: repairs.carry_out(ctx, *chosen))
        return NO_CONTENT

    return [
        Route("GET", "/kaon/findings", findings, ADMIN),
        Route("POST", "/kaon/repairs", repair, ADMIN),
    ]


def examine(service: Service, request: Request, port_id: str | None = None) -> Row:
    outside, api_url = None, request.origin + PREFIX
    if service.settings.placement:  # between two transactions, since none may hold a call
        claims = service.read(request, partial(Claims.read, port_id=port_id))
        outside = Outside.ask(cast("Writer", service.writer).client, claims)
    report = service.read(request, lambda ctx: examination.examine(ctx, port_id, api_url, outside))
    listed = [asdict(each) | {"fixable": bool(each.repair)} for each in report.findings]
    return {"findings": listed, "omitted": dict(report.omitted), "notes": report.notes}
