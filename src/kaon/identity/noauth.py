"""`--auth none`: every request is the admin's, with any token or none."""

from kaon.identity import records
from kaon.identity.bootstrap import ADMIN_NAME
from kaon.identity.roles import with_implied
from kaon.identity.tables import PROJECTS, USERS
from kaon.rest.caller import Authenticator, Caller
from kaon.store.database import Database
from kaon.store.transaction import Transaction

_ROLES = with_implied(["admin", "service"])


def authenticator(database: Database) -> Authenticator:
    def the_admin(tx: Transaction, via_service: bool) -> Caller:
        # So that what is made now is the admin's too when tokens are required again.
        rows = records.named(tx, USERS, ADMIN_NAME), records.named(tx, PROJECTS, ADMIN_NAME)
        user_id, project_id = (row.id if row else ADMIN_NAME for row in rows)
        return Caller(user_id, project_id, _ROLES, via_service)

    return lambda _, service_token: database.read(lambda tx: the_admin(tx, bool(service_token)))
