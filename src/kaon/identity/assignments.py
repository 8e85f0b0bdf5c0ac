"""Role assignments: which user holds which role on which project."""

from collections.abc import Iterator

from kaon.errors import NotFound
from kaon.identity import domains, projects, records, roles, wire
from kaon.identity.tables import ASSIGNMENTS, PROJECTS, ROLES, USERS, Assignment, Role
from kaon.identity.users import THAT_USER
from kaon.rest.http import Reply, Request
from kaon.rest.policy import ADMIN, Target
from kaon.store.transaction import Transaction

_FILTERS = {"user.id": "user_id", "scope.project.id": "project_id", "role.id": "role_id"}
# These ask for kinds of assignment that Kaon does not have.
_FOREIGN_FILTERS = {"group.id", "scope.domain.id", "scope.system", "scope.OS-INHERIT:inherited_to"}


def grant(tx: Transaction, user_id: str, project_id: str, role_id: str) -> None:
    key = {"user_id": user_id, "project_id": project_id, "role_id": role_id}
    if not ASSIGNMENTS.get(tx, **key):
        ASSIGNMENTS.insert(tx, [Assignment(**key)])


def put(tx: Transaction, request: Request) -> Reply:
    _find_parties(tx, request, lock=True)
    grant(tx, **request.path)
    return wire.NO_CONTENT


def check(tx: Transaction, request: Request) -> Reply:
    _find_assignment(tx, request, lock=False)
    return wire.NO_CONTENT


def delete(tx: Transaction, request: Request) -> Reply:
    roles.withdraw(tx, _find_assignment(tx, request, lock=True))
    return wire.NO_CONTENT


def _find_parties(tx: Transaction, request: Request, *, lock: bool) -> None:
    # With the project locked, no new assignment can slip past a renewal of its stamps.
    records.in_path(tx, PROJECTS, request, lock=lock)
    records.in_path(tx, USERS, request)
    if "role_id" in request.path:
        records.in_path(tx, ROLES, request)


def _find_assignment(tx: Transaction, request: Request, *, lock: bool) -> Assignment:
    _find_parties(tx, request, lock=lock)
    if held := ASSIGNMENTS.get(tx, **request.path):
        return held
    message = "User {user_id} does not hold role {role_id} on project {project_id}."
    raise NotFound(message.format_map(request.path))


def list_roles(tx: Transaction, request: Request) -> Reply:
    _find_parties(tx, request, lock=False)
    held = ASSIGNMENTS.find(tx, **request.path)
    return roles.page(request, ROLES.find_among(tx, "id", [each.role_id for each in held]))


def list_projects(tx: Transaction, request: Request) -> Reply:
    user_id = request.path.get("user_id", request.caller.user_id)
    (ADMIN | THAT_USER).enforce(
        request.caller, Target(value=user_id), "Listing this user's projects"
    )
    held = ASSIGNMENTS.find(tx, user_id=records.require(tx, USERS, user_id).id)
    return projects.page(request, PROJECTS.find_among(tx, "id", {each.project_id for each in held}))


def index(tx: Transaction, request: Request) -> Reply:
    equal = {key: request.query[name][0] for name, key in _FILTERS.items() if name in request.query}
    # An implied role has no row, so that filter waits until the implied ones are added.
    wanted = equal.pop("role_id", None)
    held = [] if _FOREIGN_FILTERS & request.query.keys() else ASSIGNMENTS.find(tx, **equal)
    all_roles = ROLES.find(tx)
    users = USERS.find_among(tx, "id", {each.user_id for each in held})
    entered = PROJECTS.find_among(tx, "id", {each.project_id for each in held})
    names = {party.id: party.name for party in (*all_roles, *users, *entered)}
    shown = [(each, each.role_id) for each in held]
    if wire.flag(request, "effective"):
        shown += _implied(held, all_roles)
    views = [_render(request, each, role, names) for each, role in shown if wanted in (None, role)]
    return wire.listing(request, "role_assignments", views)


def _implied(held: list[Assignment], all_roles: list[Role]) -> Iterator[tuple[Assignment, str]]:
    """The ID of each role that is only implied, after the assignment that implies it."""
    ids = {role.name: role.id for role in all_roles}
    implies = {ids[name]: [ids[each] for each in lesser] for name, lesser in roles.BUILT_IN.items()}
    seen = {(each.user_id, each.project_id, each.role_id) for each in held}
    for each in held:
        for role_id in implies.get(each.role_id, ()):
            if (key := (each.user_id, each.project_id, role_id)) not in seen:
                seen.add(key)
                yield each, role_id


def _render(request: Request, held: Assignment, role_id: str, names: dict[str, str]) -> wire.View:
    user: wire.View = {"id": held.user_id}
    project: wire.View = {"id": held.project_id}
    role = {"id": role_id}
    if wire.flag(request, "include_names"):
        role["name"] = names[role_id]
        for party in (user, project):
            party.update(name=names[party["id"]], domain=domains.REFERENCE)
    path = ("projects", held.project_id, "users", held.user_id, "roles", held.role_id)
    links = {"assignment": wire.url(request.origin, *path)}
    return {"user": user, "scope": {"project": project}, "role": role, "links": links}
