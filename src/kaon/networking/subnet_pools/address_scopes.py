"""Address scopes."""

from kaon.errors import BadRequest, Conflict
from kaon.networking.sharing import grants
from kaon.networking.subnet_pools.tables import address_scopes, subnet_pools
from kaon.rest import standard, values
from kaon.rest.context import Context
from kaon.rest.policy import ADMIN, ANYONE
from kaon.rest.resource import REQUIRED, Changes, Field, Operation, Resource
from kaon.store.transaction import Row


def create(ctx: Context, scopes: list[Row]) -> None:
    ctx.tx.insert(address_scopes, scopes)
    for scope in scopes:
        if scope["shared"]:
            grants.open_to_everyone(ctx, "address_scope", scope)


def update(ctx: Context, scope: Row, changes: Changes) -> None:
    if changes.given.get("shared"):
        grants.open_to_everyone(ctx, "address_scope", scope)
    elif "shared" in changes:
        raise BadRequest("A shared address scope cannot be unshared.", "AddressScopeUpdateError")


def delete(ctx: Context, scope: Row) -> None:
    if ctx.tx.get(subnet_pools, address_scope_id=scope["id"]):
        raise Conflict(f"Address scope {scope['id']} still has subnet pools.", "AddressScopeInUse")
    grants.forget(ctx, scope)


ADDRESS_SCOPES = Resource(
    "address_scope",
    "A set of subnet pools whose prefixes never overlap.",
    address_scopes,
    [
        standard.ID,
        *standard.owner_fields(address_scopes),
        standard.NAME,
        Field("ip_version", "4 or 6.", values.ip_version, create=ANYONE, default=REQUIRED),
        standard.switch(
            "shared",
            "Whether the caller's project may use it. It cannot be turned off.",
            False,
            ADMIN,
            sql=grants.is_shared(address_scopes.c.id),
        ),
    ],
    create=Operation(create),
    update=Operation(update),
    delete=Operation(delete),
    visible=grants.is_owned_or_granted(address_scopes),
)
