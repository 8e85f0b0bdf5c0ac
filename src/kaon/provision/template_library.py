"""The filters and tests that Ansible gave NIC templates.

The commonest are here, as are those on addresses, which came with a collection. Any other is
Ansible's own, loaded when a template names it.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from ipaddress import IPv4Interface, IPv6Interface, ip_address, ip_interface, ip_network
from typing import Any, Literal

import jinja2

Function = Callable[..., Any]
Kind = Literal["filter", "test"]

_COLLECTIONS = ("ansible.builtin", "ansible.legacy", "ansible.netcommon", "ansible.utils")


def short_name(name: str) -> str:
    collection, _, short = name.rpartition(".")
    return short if collection in _COLLECTIONS else name


class Library(dict[str, Any]):
    """An environment's `filters` or `tests`."""

    def __init__(self, kind: Kind, own: Mapping[str, object]) -> None:
        super().__init__(own)
        self._kind = kind

    def __missing__(self, name: str) -> Function:
        if function := super().get(short_name(name)) or _of_ansible(self._kind, name):
            return function
        raise KeyError(name)

    def get(self, name: str, default: Any = None) -> Any:
        with suppress(KeyError):
            return self[name]
        return default


@cache
def _loaders() -> Mapping[Kind, Any]:
    from ansible.plugins import loader

    loader.init_plugin_loader()
    return {"filter": loader.filter_loader, "test": loader.test_loader}


@cache
def _of_ansible(kind: Kind, name: str) -> Function | None:
    try:
        plugin = _loaders()[kind].get(name)
    except ImportError:
        raise jinja2.TemplateError(
            f"the {kind} {name!r} is not Jinja's. For Ansible's, run pip install 'kaon[ansible]'"
        ) from None
    return plugin.j2_function if plugin else None


def _flatten(items: Iterable[Any], levels: int | None = None, skip_nulls: bool = True) -> list[Any]:
    def flat() -> Iterator[Any]:
        for item in items:
            if isinstance(item, list | tuple) and (levels is None or int(levels) > 0):
                yield from _flatten(item, levels and int(levels) - 1, skip_nulls)
            elif not (skip_nulls and item in (None, "None", "null")):
                yield item

    return list(flat())


def _unique(
    items: Iterable[Any], case_sensitive: bool = False, attribute: str | None = None
) -> list[Any]:
    """Jinja's own cannot compare routes."""
    found: dict[str, Any] = {}
    for item in items:
        key = item[attribute] if attribute else item
        folds = isinstance(key, str) and not case_sensitive
        found.setdefault(repr(key.lower() if folds else key), item)
    return list(found.values())


def _is_network(given: IPv4Interface | IPv6Interface) -> bool:
    return given.ip == given.network.network_address and given.network.num_addresses > 2


_QUERIES: dict[str, Callable[[IPv4Interface | IPv6Interface], object]] = {
    "address": lambda given: None if _is_network(given) else str(given.ip),
    "host": lambda given: None if _is_network(given) else str(given),
    "net": lambda given: str(given) if _is_network(given) else None,
    "subnet": lambda given: str(given.network),
    "network/prefix": lambda given: str(given.network),
    "network": lambda given: str(given.network.network_address),
    "broadcast": lambda given: str(given.network.broadcast_address),
    "netmask": lambda given: str(given.netmask),
    "prefix": lambda given: given.network.prefixlen,
    "size": lambda given: given.network.num_addresses,
    "version": lambda given: given.version,
    "first_usable": lambda given: str(next(iter(given.network.hosts()))),
    "bool": lambda _: True,
}


def _ipaddr(value: object, query: str | int = "", version: int | None = None) -> object:
    """False for what is no address. A list loses such entries."""
    if isinstance(value, list | tuple | Iterator):
        return list(filter(None, (_ipaddr(each, query, version) for each in value)))
    try:
        given = ip_interface(str(value))
    except ValueError:
        return False
    if version not in (None, given.version):
        return False
    if query == "":
        return value
    if str(query).removeprefix("-").isdecimal():
        return f"{given.network[int(query)]}/{given.network.prefixlen}"
    if query in _QUERIES:
        return _QUERIES[str(query)](given)
    with suppress(ValueError):
        return value if given.ip in ip_network(query, strict=False) else None
    raise jinja2.TemplateError(f"ipaddr takes a number, a network or one of {', '.join(_QUERIES)}")


def _ipwrap(value: object) -> object:
    if isinstance(value, list | tuple | Iterator):
        return [_ipwrap(each) for each in value]
    address, slash, prefix = str(value).partition("/")
    return f"[{address}]{slash}{prefix}" if _ipaddr(value, version=6) else value


FILTERS: Mapping[str, Function] = {
    "bool": lambda value: str(value).strip().lower() in ("true", "t", "yes", "y", "on", "1"),
    "flatten": _flatten,
    "to_json": partial(json.dumps, default=str),
    "unique": _unique,
    "ipaddr": _ipaddr,
    "ipv4": partial(_ipaddr, version=4),
    "ipv6": partial(_ipaddr, version=6),
    "ipwrap": _ipwrap,
    "ipmath": lambda value, amount: str(ip_address(value.partition("/")[0]) + int(amount)),
    "nthhost": lambda value, number: str(ip_network(value, strict=False)[int(number)]),
}
