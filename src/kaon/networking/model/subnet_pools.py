"""Pools that subnets take their CIDRs from, and the address scopes above them."""

from typing import Annotated

from msgspec import UNSET
from sqlalchemy import BigInteger

from kaon.networking.model import spans
from kaon.networking.model.base import Identified, Indexed, Maybe, Owned, OwnedDraft, Patch
from kaon.networking.model.objects import ObjectTable
from kaon.networking.model.rbac import is_owned_or_granted
from kaon.settings import Span
from kaon.store.tables import Column, reference


class AddressScope(Identified):
    project_id: Indexed
    name: str
    ip_version: int


ADDRESS_SCOPES = ObjectTable(
    "address_scopes", AddressScope, noun="address_scope", visible=is_owned_or_granted
)


class AddressScopeDraft(OwnedDraft):
    ip_version: int
    shared: bool = False


class AddressScopePatch(Patch):
    shared: Maybe[bool] = UNSET


class SubnetPool(Owned):
    name: str
    ip_version: int = 4
    prefixes: tuple[str, ...]
    min_prefixlen: int = 0
    default_prefixlen: int = 0
    max_prefixlen: int = 0
    default_quota: Annotated[int | None, Column(sql_type=BigInteger())]
    is_default: bool
    address_scope_id: Annotated[str | None, reference(ADDRESS_SCOPES)]

    @property
    def prefix_spans(self) -> list[Span]:
        return [spans.of_cidr(prefix) for prefix in self.prefixes]

    @property
    def address_bits(self) -> int:
        return 32 if self.ip_version == 4 else 128


SUBNET_POOLS = ObjectTable(
    "subnet_pools",
    SubnetPool,
    noun="subnetpool",
    visible=is_owned_or_granted,
    has_tags=True,
    not_found_kind="SubnetPoolNotFound",
)


class SubnetPoolDraft(OwnedDraft):
    prefixes: tuple[str, ...]
    min_prefixlen: Maybe[int] = UNSET
    default_prefixlen: Maybe[int] = UNSET
    max_prefixlen: Maybe[int] = UNSET
    default_quota: int | None = None
    is_default: bool = False
    shared: bool = False
    address_scope_id: str | None = None


class SubnetPoolPatch(Patch):
    prefixes: Maybe[tuple[str, ...]] = UNSET
    min_prefixlen: Maybe[int] = UNSET
    default_prefixlen: Maybe[int] = UNSET
    max_prefixlen: Maybe[int] = UNSET
    default_quota: Maybe[int | None] = UNSET
    is_default: Maybe[bool] = UNSET
    address_scope_id: Maybe[str | None] = UNSET
