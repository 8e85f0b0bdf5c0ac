"""What a new database starts with. Each part is made once, so an admin's later changes last."""

from functools import partial
from typing import get_args

from kaon.identity import passwords, records, tokens
from kaon.identity.assignments import grant
from kaon.identity.catalog import ORIGIN, Interface
from kaon.identity.roles import BUILT_IN
from kaon.identity.tables import (
    ENDPOINTS,
    PROJECTS,
    REGIONS,
    ROLES,
    SERVICES,
    USERS,
    Endpoint,
    Project,
    Region,
    Role,
    Service,
    User,
)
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
            records.save_named(tx, ROLES, Role(name=name))
        # The only hash inside a transaction: without a key, no request can be waiting for it.
        add_admin(tx, ADMIN_NAME, ADMIN_NAME, passwords.digest(password))
    for service_type, name, path in OWN_SERVICES:
        fact = f"identity.catalog.{service_type}"
        if facts.read(tx, fact) is None:
            facts.write(tx, fact, "offered")
            _add_service(tx, service_type, name, path)


def add_admin(tx: Transaction, name: str, project_name: str, password_hash: str) -> None:
    """A new user with the roles `admin` and `service` on a project, which is made if missing."""
    project = records.named(tx, PROJECTS, project_name)
    project = project or records.save_named(tx, PROJECTS, Project(name=project_name))
    user = records.save_named(tx, USERS, User(name=name, password_hash=password_hash))
    for role in ROLES.find_among(tx, "name", ("admin", "service")):
        grant(tx, user.id, project.id, role.id)


def _add_service(tx: Transaction, service_type: str, name: str, path: str) -> None:
    if SERVICES.get(tx, type=service_type):
        return  # the admin has chosen another server for it
    if not REGIONS.get(tx, id=REGION):
        REGIONS.insert(tx, [Region(id=REGION)])
    service = records.save(tx, SERVICES, Service(type=service_type, name=name))
    endpoint = partial(Endpoint, service_id=service.id, url=ORIGIN + path, region_id=REGION)
    ENDPOINTS.insert(tx, [endpoint(interface=each) for each in get_args(Interface)])
