"""The routes behind `kaon doctor`."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, cast

from kaon.doctor import examination, policy, repairs
from kaon.doctor.examination import Claims, Outside
from kaon.doctor.findings import Repair
from kaon.networking.api.assembly import PREFIX
from kaon.networking.crud import inputs
from kaon.networking.crud.routes import NO_CONTENT
from kaon.networking.crud.service import Service
from kaon.rest import values
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ADMIN

if TYPE_CHECKING:
    from kaon.networking.subjects.bandwidth.outside.writer import Writer

_REPAIR = values.record(
    {
        "action": values.one_of(*repairs.ACTIONS),
        "id": values.short_text,
        "plan": values.text(2**16),
    },
    {"settle_seconds": values.integer(0)},
)


def routes(service: Service, policy_trouble: Callable[[], policy.PolicyTrouble]) -> list[Route]:
    def findings(request: Request) -> Reply:
        port_id = request.query.get("port_id", [None])[-1]
        report = _examine(service, request, port_id)
        report.add(() if port_id else policy.check(policy_trouble()))
        listed = [asdict(each) | {"fixable": bool(each.repair)} for each in report.findings]
        return Reply({"findings": listed, "omitted": dict(report.omitted), "notes": report.notes})

    def repair(request: Request) -> Reply:
        asked = inputs.parse_as(Repair, "repair", _REPAIR, inputs.unwrap(request.body, "repair"))
        service.write(
            request, lambda ctx: repairs.carry_out(ctx, asked.action, asked.id, asked.plan)
        )
        return NO_CONTENT

    return [
        Route("GET", "/kaon/findings", findings, ADMIN.named("kaon_get_findings")),
        Route("POST", "/kaon/repairs", repair, ADMIN.named("kaon_repair")),
    ]


def _examine(service: Service, request: Request, port_id: str | None) -> examination.Report:
    outside, api_url = None, request.origin + PREFIX
    if service.settings.placement:  # between two transactions, since none may hold a call
        claims = service.read(request, partial(Claims.read, port_id=port_id))
        outside = Outside.ask(cast("Writer", service.writer).client, claims)
    return service.read(request, lambda ctx: examination.examine(ctx, port_id, api_url, outside))
