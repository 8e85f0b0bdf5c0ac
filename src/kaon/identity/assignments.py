"""Role assignments: which user holds which role on which project."""

from collections.abc import Iterator
from functools import partial

from kaon.errors import NotFound
from kaon.identity import domains, tables, wire
from kaon.identity.projects import PROJECTS
from kaon.identity.roles import BUILT_IN, ROLES, withdraw
from kaon.identity.users import THAT_USER, USERS
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ADMIN, ANYONE
from kaon.store.database import Database
from kaon.store.transaction import Row, Transaction

_FILTERS = {"user.id": "user_id", "scope.project.id": "project_id", "role.id": "role_id"}
# These ask for kinds of assignment that Kaon does not have.
_FOREIGN_FILTERS = {"group.id", "scope.domain.id", "scope.system", "scope.OS-INHERIT:inherited_to"}


def routes(database: Database) -> list[Route]:
    held = "/v3/projects/{project_id}/users/{user_id}/roles"
    one = held + "/{role_id}"
    return [
        Route("PUT", one, partial(_grant, database), ADMIN),
        Route("GET", one, partial(_check, database), ADMIN),
        Route("DELETE", one, partial(_withdraw, database), ADMIN),
        Route("GET", held, partial(_list_roles, database), ADMIN),
        Route("GET", "/v3/role_assignments", partial(_list, database), ADMIN),
        Route("GET", "/v3/users/{user_id}/projects", partial(_list_projects, database), ANYONE),
        Route("GET", "/v3/auth/projects", partial(_list_projects, database), ANYONE),
    ]


def grant(tx: Transaction, user_id: str, project_id: str, role_id: str) -> None:
    key = {"user_id": user_id, "project_id": project_id, "role_id": role_id}
    if not tx.get(tables.assignments, **key):
        tx.insert(tables.assignments, [{**key, "stamp": tables.new_stamp()}])


def _grant(database: Database, request: Request) -> Reply:
    def work(tx: Transaction) -> None:
        _find_parties(tx, request, lock=True)
        grant(tx, **request.path)

    database.write(work)
    return Reply(status=204)


def _check(database: Database, request: Request) -> Reply:
    database.read(lambda tx: _find_assignment(tx, request, lock=False))
    return Reply(status=204)


def _withdraw(database: Database, request: Request) -> Reply:
    def work(tx: Transaction) -> None:
        _find_assignment(tx, request, lock=True)
        withdraw(tx, **request.path)

    database.write(work)
    return Reply(status=204)


def _find_parties(tx: Transaction, request: Request, *, lock: bool) -> None:
    # With the project locked, no new assignment can slip past a renewal of its stamps.
    PROJECTS.get(tx, request.path["project_id"], lock=lock)
    USERS.get(tx, request.path["user_id"])
    if "role_id" in request.path:
        ROLES.get(tx, request.path["role_id"])


def _find_assignment(tx: Transaction, request: Request, *, lock: bool) -> None:
    _find_parties(tx, request, lock=lock)
    if not tx.get(tables.assignments, **request.path):
        message = "User {user_id} does not hold role {role_id} on project {project_id}."
        raise NotFound(message.format_map(request.path))


def _list_roles(database: Database, request: Request) -> Reply:
    def work(tx: Transaction) -> list[Row]:
        _find_parties(tx, request, lock=False)
        held = tx.find(tables.assignments, **request.path)
        return tx.find_among(tables.roles, "id", [row["role_id"] for row in held])

    return ROLES.page(request, database.read(work))


def _list_projects(database: Database, request: Request) -> Reply:
    user_id = request.path.get("user_id", request.caller.user_id)
    (ADMIN | THAT_USER).enforce(request.caller, {"id": user_id}, "Listing this user's projects")

    def work(tx: Transaction) -> list[Row]:
        held = tx.find(tables.assignments, user_id=USERS.get(tx, user_id)["id"])
        return tx.find_among(tables.projects, "id", {row["project_id"] for row in held})

    return PROJECTS.page(request, database.read(work))


def _list(database: Database, request: Request) -> Reply:
    equal = {key: request.query[name][0] for name, key in _FILTERS.items() if name in request.query}
    # An implied role has no row, so that filter waits until the implied ones are added.
    role_id = equal.pop("role_id", None)

    def work(tx: Transaction) -> list[wire.View]:
        held = tx.find(tables.assignments, **equal)
        roles = tx.find(tables.roles)
        users = tx.find_among(tables.users, "id", {row["user_id"] for row in held})
        projects = tx.find_among(tables.projects, "id", {row["project_id"] for row in held})
        names = {row["id"]: row["name"] for row in (*roles, *users, *projects)}
        if wire.flag(request, "effective"):
            held = [*held, *_implied(held, roles)]
        return [_render(request, row, names) for row in held if role_id in (None, row["role_id"])]

    views = [] if _FOREIGN_FILTERS & request.query.keys() else database.read(work)
    return wire.listing(request, "role_assignments", views)


def _implied(held: list[Row], roles: list[Row]) -> Iterator[Row]:
    ids = {role["name"]: role["id"] for role in roles}
    implies = {ids[name]: [ids[lesser] for lesser in BUILT_IN[name]] for name in BUILT_IN}
    seen = {(row["user_id"], row["project_id"], row["role_id"]) for row in held}
    for row in held:
        for role_id in implies.get(row["role_id"], ()):
            if (key := (row["user_id"], row["project_id"], role_id)) not in seen:
                seen.add(key)
                yield {**row, "role_id": role_id, "granted_id": row["role_id"]}


def _render(request: Request, row: Row, names: dict[str, str]) -> wire.View:
    user, project, role = ({"id": row[key]} for key in ("user_id", "project_id", "role_id"))
    if wire.flag(request, "include_names"):
        role["name"] = names[role["id"]]
        for party in (user, project):
            party.update(name=names[party["id"]], domain=domains.REFERENCE)
    granted_id = row.get("granted_id", role["id"])
    path = ("projects", project["id"], "users", user["id"], "roles", granted_id)
    links = {"assignment": wire.url(request.origin, *path)}
    return {"user": user, "scope": {"project": project}, "role": role, "links": links}
