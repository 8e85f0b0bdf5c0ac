"""Subnet pools, and the address scopes above them."""

from collections.abc import Callable, Sequence

from sqlalchemy import String, cast

from kaon.networking.crud import fields, inputs
from kaon.networking.crud.resource import Action, Body, Create, Delete, Field, Resource, Update
from kaon.networking.model.context import Context
from kaon.networking.model.networks import NETWORKS
from kaon.networking.model.subnet_pools import (
    ADDRESS_SCOPES,
    SUBNET_POOLS,
    AddressScopeDraft,
    AddressScopePatch,
    SubnetPool,
    SubnetPoolDraft,
    SubnetPoolPatch,
)
from kaon.networking.subjects.subnet_pools import address_scopes, onboarding, pools
from kaon.rest import values
from kaon.rest.policy import ADMIN

_PREFIXES = values.list_of(values.cidr, unique=False)


def _length(name: str, about: str) -> Field:
    """Neutron sends these as text."""
    return Field(name, about, values.integer(0, 128), shown=cast(SUBNET_POOLS.c[name], String))


def _action(name: str, edit: Callable[[Context, SubnetPool, Sequence[str]], SubnetPool]) -> Action:
    def run(ctx: Context, pool: SubnetPool, body: object) -> Body:
        prefixes = inputs.parse_value("prefixes", _PREFIXES, inputs.unwrap(body, "prefixes", list))
        return {"prefixes": edit(ctx, pool, prefixes).prefixes}

    return Action(name, run)


def _network_id(body: object) -> str:
    given = body.get("network_id") if isinstance(body, dict) else None
    return inputs.parse_value("network_id", values.uuid, given)


def _onboard(ctx: Context, pool: SubnetPool, body: object) -> list[Body]:
    subnets = onboarding.onboard(ctx, pool, _network_id(body))
    return [{"id": subnet.id, "cidr": subnet.cidr} for subnet in subnets]


SUBNET_POOL_RESOURCE = Resource(
    SUBNET_POOLS,
    "Prefixes that subnets take their CIDRs from, without overlap.",
    [
        *fields.owned(SUBNET_POOLS),
        Field("prefixes", "CIDRs, merged.", _PREFIXES),
        Field("ip_version", "That of the prefixes."),
        _length("min_prefixlen", "By default 8, or 64 for IPv6."),
        _length("default_prefixlen", "By default `min_prefixlen`."),
        _length("max_prefixlen", "By default 32, or 128 for IPv6."),
        Field(
            "default_quota",
            "How many addresses, or /64s for IPv6, one project may take.",
            values.optional(values.integer(0, 2**63 - 1)),
        ),
        Field("is_default", "Serves `use_default_subnetpool`.", values.boolean, write=ADMIN),
        fields.shared(SUBNET_POOLS, "Whether the caller's project may use it."),
        Field("address_scope_id", "The scope that it belongs to.", values.optional(values.uuid)),
    ],
    create=Create(SubnetPoolDraft, pools.create),
    update=Update(SubnetPoolPatch, pools.update),
    delete=Delete(pools.delete),
    actions=[
        _action("add_prefixes", pools.add_prefixes),
        _action("remove_prefixes", pools.remove_prefixes),
        Action(
            onboarding.ACTION,
            _onboard,
            lock_first=lambda ctx, body: NETWORKS.lock(ctx.tx, [_network_id(body)]),
        ),
    ],
)

ADDRESS_SCOPE_RESOURCE = Resource(
    ADDRESS_SCOPES,
    "A set of subnet pools whose prefixes never overlap.",
    [
        fields.ID,
        *fields.owner(ADDRESS_SCOPES),
        fields.NAME,
        Field("ip_version", "4 or 6.", values.ip_version),
        fields.shared(
            ADDRESS_SCOPES, "Whether the caller's project may use it. It cannot be turned off."
        ),
    ],
    create=Create(AddressScopeDraft, address_scopes.create),
    update=Update(AddressScopePatch, address_scopes.update),
    delete=Delete(address_scopes.delete),
)
