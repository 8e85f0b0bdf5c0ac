"""What a new database starts with. Each part is made once, so an admin's later changes last."""

from typing import get_args

from kaon.identity import passwords, tables, tokens
from kaon.identity.assignments import grant
from kaon.identity.catalog import ENDPOINTS, ORIGIN, REGIONS, SERVICES, Interface
from kaon.identity.projects import PROJECTS
from kaon.identity.roles import BUILT_IN, ROLES
from kaon.identity.users import USERS
from kaon.rest.http import IDENTITY_PATH
from kaon.store import facts
from kaon.store.transaction import Transaction

ADMIN_NAME = "admin"
REGION = "RegionOne"

# Type, name and path. A new line reaches existing databases at their next start.
OWN_SERVICES = (
    ("identity", "keystone", IDENTITY_PATH),
    ("network", "neutron", ""),
    ("placement", "placement", "/placement"),
)


def bootstrap(tx: Transaction, password: str) -> None:
    """`password` becomes that of the user `admin` on a new database, and is otherwise unused."""
    tx.lock_name("identity.bootstrap")
    if facts.read(tx, tokens.KEY_FACT) is None:
        facts.write(tx, tokens.KEY_FACT, tokens.new_key())
        for name in BUILT_IN:
            ROLES.add(tx, name=name)
        # The only hash inside a transaction: without a key, no request can be waiting for it.
        add_admin(tx, ADMIN_NAME, ADMIN_NAME, passwords.digest(password))
    for service_type, name, path in OWN_SERVICES:
        fact = f"identity.catalog.{service_type}"
        if facts.read(tx, fact) is None:
            facts.write(tx, fact, "offered")
            _add_service(tx, service_type, name, path)


def add_admin(tx: Transaction, name: str, project_name: str, password_hash: str) -> None:
    """A new user with the roles `admin` and `service` on a project, which is made if missing."""
    project = PROJECTS.named(tx, project_name) or PROJECTS.add(tx, name=project_name)
    user = USERS.add(tx, name=name, password_hash=password_hash)
    for role in tx.find_among(tables.roles, "name", ("admin", "service")):
        grant(tx, user["id"], project["id"], role["id"])


def _add_service(tx: Transaction, service_type: str, name: str, path: str) -> None:
    if tx.get(tables.services, type=service_type):
        return  # the admin has chosen another server for it
    if not tx.get(tables.regions, id=REGION):
        REGIONS.add(tx, id=REGION)
    service_id = SERVICES.add(tx, type=service_type, name=name)["id"]
    url = ORIGIN + path
    for interface in get_args(Interface):
        ENDPOINTS.add(tx, service_id=service_id, interface=interface, url=url, region_id=REGION)
