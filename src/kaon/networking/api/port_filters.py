"""Filters that find ports by what other tables hold."""

from functools import lru_cache

from sqlalchemy import ColumnElement, String, bindparam, func, or_

from kaon.networking.crud import filters
from kaon.networking.crud.resource import Condition
from kaon.networking.model.port_addresses import FIXED_IPS
from kaon.networking.model.ports import PORTS
from kaon.networking.model.security import GROUP_MEMBERS
from kaon.rest import values

MAX_SUBSTRINGS = 64

_ADDRESSED = filters.through(PORTS.c.id, FIXED_IPS.c.port_id)

by_security_groups = filters.any_of(
    "security_groups",
    GROUP_MEMBERS.c.security_group_id,
    values.uuid,
    filters.through(PORTS.c.id, GROUP_MEMBERS.c.port_id),
)


_FIXED_IP_FILTERS = {
    "ip_address": filters.any_of("ip_address", FIXED_IPS.c.ip_address, values.address, _ADDRESSED),
    "subnet_id": filters.any_of("subnet_id", FIXED_IPS.c.subnet_id, values.uuid, _ADDRESSED),
}


@lru_cache(maxsize=16)
def _address_contains(count: int) -> ColumnElement[bool]:
    parts = (bindparam(f"part_{n}", type_=String) for n in range(count))
    # Not LIKE, in which the user's % and _ would be patterns.
    found = (
        func.replace(FIXED_IPS.c.ip_address, part, "") != FIXED_IPS.c.ip_address for part in parts
    )
    return _ADDRESSED(or_(*found))


def by_fixed_ips(texts: list[str]) -> list[Condition]:
    """`fixed_ips=ip_address=A`, `subnet_id=S` or `ip_address_substr=PART`."""
    by_key: dict[str, list[str]] = {}
    for key, _, value in (text.partition("=") for text in texts):
        by_key.setdefault(key, []).append(value)
    conditions: list[Condition] = []
    for key, wanted in sorted(by_key.items()):
        if key in _FIXED_IP_FILTERS:
            conditions += _FIXED_IP_FILTERS[key](wanted)
        elif key == "ip_address_substr" and len(wanted) <= MAX_SUBSTRINGS:
            parts = {f"part_{n}": part.lower() for n, part in enumerate(wanted)}
            conditions.append((_address_contains(len(parts)), parts))
        else:
            raise ValueError(
                f"give ip_address=, subnet_id= or up to {MAX_SUBSTRINGS} ip_address_substr="
            )
    return conditions
