"""`/auto-allocated-topology/{project}`, whose first GET makes the project's network."""

from kaon.errors import BadRequest
from kaon.networking.api.networks import NETWORK_RESOURCE
from kaon.networking.crud import inputs, listing
from kaon.networking.crud.routes import NO_CONTENT
from kaon.networking.crud.service import Service
from kaon.networking.model.auto_topologies import AUTO_TOPOLOGIES
from kaon.networking.model.context import Context
from kaon.networking.operations import auto_topologies
from kaon.rest import values
from kaon.rest.caller import Caller
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ADMIN, ANYONE, MEMBER, READER, Rule, Target

_GET = (ADMIN | READER).named("get_auto_allocated_topology")
_DELETE = (ADMIN | MEMBER).named("delete_auto_allocated_topology")
_DRY_RUN = "dry-run"


def routes(service: Service) -> list[Route]:
    def show(request: Request) -> Reply:
        project_id = _project_id(request, _GET)

        def look(ctx: Context) -> str | None:
            if found := AUTO_TOPOLOGIES.get(ctx.tx, project_id=project_id):
                return found.network_id
            auto_topologies.defaults(ctx)
            _check_may_make(ctx.caller, Target(project_id))
            return None

        if not (fields := listing.wanted_fields(request)):
            network_id = service.read(request, look) or service.write(
                request, lambda ctx: auto_topologies.ensure(ctx, project_id).network_id
            )
        elif _DRY_RUN in fields:
            service.read(request, auto_topologies.defaults)
            network_id = f"{_DRY_RUN}=pass"
        else:
            raise BadRequest(f"Unrecognized field. The only one is {_DRY_RUN}.", "BadRequest")
        shown = {"id": network_id, "project_id": project_id, "tenant_id": project_id}
        return Reply({"auto_allocated_topology": shown})

    def delete(request: Request) -> Reply:
        project_id = _project_id(request, _DELETE)
        service.write(request, lambda ctx: auto_topologies.delete(ctx, project_id))
        return NO_CONTENT

    path = "/auto-allocated-topology/{id}"
    return [
        Route("GET", path, show, ANYONE.named(_GET.name), screens=True),
        Route("DELETE", path, delete, ANYONE.named(_DELETE.name), screens=True),
    ]


def _check_may_make(caller: Caller, project: Target) -> None:
    """Unlike in Neutron, a reader makes nothing, unless a policy file lets it make networks."""
    if not NETWORK_RESOURCE.rule("create").in_force(caller).allows(caller, project):
        (ADMIN | MEMBER).enforce(caller, project, _GET.name)


def _project_id(request: Request, rule: Rule) -> str:
    caller, named = request.caller, request.path["id"]
    # Clients that were given no project put Python's word for that in the path.
    meant = caller.project_id if named == "None" else named
    project_id = inputs.parse_value("project_id", values.word(), meant)
    if project_id != caller.project_id:  # as in Neutron, whatever a policy file says
        ADMIN.enforce(caller, action=rule.name)
    rule.in_force(caller).enforce(caller, Target(project_id))
    return project_id
