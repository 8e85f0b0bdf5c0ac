"""Filters that find ports by what other tables hold."""

from functools import lru_cache

from sqlalchemy import ColumnElement, String, bindparam, func, or_

from kaon.networking.ports.tables import fixed_ips, port_groups, ports
from kaon.rest import filters, values
from kaon.rest.resource import Condition

MAX_SUBSTRINGS = 64

_ADDRESSED = filters.through(ports.c.id, fixed_ips.c.port_id)

by_security_groups = filters.any_of(
    "security_groups",
    port_groups.c.security_group_id,
    values.uuid,
    filters.through(ports.c.id, port_groups.c.port_id),
)


_FIXED_IP_FILTERS = {
    "ip_address": filters.any_of("ip_address", fixed_ips.c.ip_address, values.address, _ADDRESSED),
    "subnet_id": filters.any_of("subnet_id", fixed_ips.c.subnet_id, values.uuid, _ADDRESSED),
}


@lru_cache(maxsize=16)
def _address_contains(count: int) -> ColumnElement[bool]:
    parts = (bindparam(f"part_{n}", type_=String) for n in range(count))
    # Not LIKE, in which the user's % and _ would be patterns.
    found = (
        func.replace(fixed_ips.c.ip_address, part, "") != fixed_ips.c.ip_address for part in parts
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
