"""The account in whose name Kaon calls the services of its own catalog.

It is made when it is first needed. It has a project of its own and no password, so only a server
with the signing key can speak for it.
"""

from msgspec.structs import replace

from kaon.errors import Unavailable
from kaon.identity import records, tokens
from kaon.identity.assignments import grant
from kaon.identity.catalog import catalog
from kaon.identity.tables import ASSIGNMENTS, PROJECTS, ROLES, USERS, Project, User
from kaon.identity.tokens import Claims
from kaon.store.transaction import Transaction

NAME = "kaon-service"
# Of both the user and the project. By name, Kaon could take somebody else's for its own.
ID = "6b616f6e2d7365727669636500000001"
# Nova takes events from `service`, but finds other projects' servers only for `admin`.
ROLE_NAMES = ("service", "admin")


def endpoint(tx: Transaction, service_type: str) -> str | None:
    urls = {
        each["interface"]: each["url"]
        for service in catalog(tx, "", ID, ID)
        if service["type"] == service_type
        for each in service["endpoints"]
    }
    return urls.get("internal") or urls.get("public")


def log_in(tx: Transaction) -> Claims:
    tx.lock_name(NAME)
    project = PROJECTS.get(tx, id=ID) or records.save_named(tx, PROJECTS, Project(id=ID, name=NAME))
    user = USERS.get(tx, id=ID) or records.save_named(tx, USERS, User(id=ID, name=NAME))
    if not (user.enabled and project.enabled):
        raise Unavailable(f"The user or the project {NAME} is disabled. Enable it.")
    for role in ROLES.find_among(tx, "name", ROLE_NAMES):
        grant(tx, ID, ID, role.id)
    held, *_ = ASSIGNMENTS.find(tx, user_id=ID, project_id=ID)
    claims = tokens.new_claims(user, "external")
    return replace(claims, project_id=ID, assignment_stamp=held.stamp)
