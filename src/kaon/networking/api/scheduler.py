"""`POST /kaon/schedule`."""

from kaon.errors import BadRequest
from kaon.networking.api.ports import PORT_RESOURCE
from kaon.networking.crud import inputs, notifying, views, writing
from kaon.networking.crud.resource import Body
from kaon.networking.crud.service import Service
from kaon.networking.model.context import Context
from kaon.networking.model.ports import PORTS
from kaon.networking.operations import scheduler
from kaon.rest import values
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import OPERATOR

MAX_PORTS = 64

_OF_BINDING = PORT_RESOURCE.rule("update"), PORT_RESOURCE.rule("update", "binding:host_id")


def routes(service: Service) -> list[Route]:
    def schedule(request: Request) -> Reply:
        listed = inputs.unwrap(request.body, "ports", list)
        port_ids = inputs.parse_value("ports", values.list_of(values.uuid, MAX_PORTS), listed)
        if not port_ids:
            raise BadRequest("Name at least one port.")

        def work(ctx: Context) -> Body:
            if ctx.caller.policy:
                for port in PORTS.fetch_all(ctx, port_ids).values():
                    for rule in _OF_BINDING:
                        writing.authorise(ctx, PORT_RESOURCE, rule, port)
            host = scheduler.schedule(ctx, port_ids)
            if ctx.notices:
                binding = {"port": {"binding:host_id": host}}
                for port_id in dict.fromkeys(port_ids):
                    notifying.updated(ctx, ctx.notices, PORT_RESOURCE, port_id, binding)
            return {"host": host, "ports": views.written(ctx, PORT_RESOURCE, port_ids)}

        return Reply(service.write(request, work))

    return [Route("POST", "/kaon/schedule", schedule, OPERATOR.named("kaon_schedule_ports"))]
