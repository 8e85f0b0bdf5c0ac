"""Parsers of single values. Each gives one canonical form, or a ValueError with the reason.

They accept what Neutron does, such as "True" for true and "24" for 24.
"""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_interface, ip_network
from typing import Any, overload

import msgspec
from typing_extensions import TypeVar

T = TypeVar("T", default=Any)
U = TypeVar("U", default=Any)
Parser = Callable[[Any], T]

_UUID = re.compile(r"([0-9a-f]{8})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{12})")
_MAC = re.compile(
    r"(?P<octets>[0-9a-f]{1,2}([:-][0-9a-f]{1,2}){5})|[0-9a-f]{4}([.:-]?[0-9a-f]{4}){2}"
)
_DNS_LABEL = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")


def quote(value: Any) -> str:
    """A value for a message: escaped, and cut short."""
    shown = repr(value)
    return shown if len(shown) <= 80 else f"{shown[:77]}..."


def text(limit: int = 255) -> Parser[str]:
    def parse(value: Any) -> str:
        if not isinstance(value, str):
            raise ValueError(f"{quote(value)} is not a valid string")
        if len(value) > limit:
            raise ValueError(f"{quote(value)} exceeds maximum length of {limit}")
        return value

    return parse


short_text = text()


def word(limit: int = 255) -> Parser[str]:
    """Text that is not blank."""
    parse_text = text(limit)

    def parse(value: Any) -> str:
        if not parse_text(value).strip():
            raise ValueError("it may not be blank")
        return str(value)

    return parse


def boolean(value: Any) -> bool:
    spelled = str(value).strip().lower()
    if spelled in ("true", "t", "yes", "y", "on", "1"):
        return True
    if spelled in ("false", "f", "no", "n", "off", "0"):
        return False
    raise ValueError(f"{quote(value)} cannot be converted to boolean")


def integer(minimum: int = -(2**63), maximum: int = 2**31 - 1) -> Parser[int]:
    def parse(value: Any) -> int:
        if not re.fullmatch(r"\s*[-+]?[0-9]{1,40}(\.0)?\s*", str(value)):
            raise ValueError(f"{quote(value)} is not an integer")
        number = int(str(value).strip().removesuffix(".0"))
        if not minimum <= number <= maximum:
            raise ValueError(f"{number} is not between {minimum} and {maximum}")
        return number

    return parse


def one_of(*choices: str) -> Parser[str]:
    by_folded = {choice.lower(): choice for choice in choices}

    def parse(value: Any) -> str:
        if not isinstance(value, str) or value.lower() not in by_folded:
            raise ValueError(f"{quote(value)} is not one of {', '.join(choices)}")
        return by_folded[value.lower()]

    return parse


def uuid(value: Any) -> str:
    if not (isinstance(value, str) and (match := _UUID.fullmatch(value.lower()))):
        raise ValueError(f"{quote(value)} is not a valid UUID")
    return "-".join(match.groups())


def ip_version(value: Any) -> int:
    if (version := integer()(value)) not in (4, 6):
        raise ValueError(f"{version} is neither 4 nor 6")
    return version


def address(value: Any) -> str:
    return str(_address(value))


def _address(value: Any) -> IPv4Address | IPv6Address:
    try:
        # A zone, as in fe80::1%eth0, may be any text at all.
        if isinstance(value, str) and "%" not in value:
            return ip_address(value)
    except ValueError:
        pass
    raise ValueError(f"{quote(value)} is not a valid IP address")


def interface(value: Any) -> str:
    """An address with a prefix length, its host bits kept."""
    try:
        _address(short_text(value).partition("/")[0])
        return str(ip_interface(value))
    except ValueError:
        raise ValueError(f"{quote(value)} is not a valid IP subnet") from None


def cidr(value: Any) -> str:
    with suppress(ValueError):
        if "%" not in short_text(value):
            return str(ip_network(value, strict=False))
    raise ValueError(f"{quote(value)} is not a valid IP subnet")


def mac(value: Any) -> str:
    if not (isinstance(value, str) and (match := _MAC.fullmatch(value.lower()))):
        raise ValueError(f"{quote(value)} is not a valid MAC address")
    if match["octets"]:
        octets = bytes(int(octet, 16) for octet in re.split("[:-]", value))
    else:
        octets = bytes.fromhex(re.sub("[.:-]", "", value))
    if set(octets) in ({0}, {0xFF}):
        raise ValueError(f"{quote(value)} is not a valid MAC address")
    return octets.hex(":")


def is_multicast(canonical_mac: str) -> bool:
    return bool(int(canonical_mac[:2], 16) & 1)


def unicast_mac(value: Any) -> str:
    if is_multicast(canonical := mac(value)):
        raise ValueError(f"{quote(value)} is not a unicast MAC address")
    return canonical


def physnet(value: Any) -> str:
    # Hosts list their physnets as "name:bridge,name:bridge".
    if re.search(r"[:,]|[^\S ]|^ | $", word(64)(value)):
        cause = "has a colon, a comma or stray white space"
        raise ValueError(f"{quote(value)} {cause}, so no host could map it")
    return str(value)


def dns_name(value: Any) -> str:
    name = short_text(value).lower()
    labels = name.removesuffix(".").split(".") if name else []
    if not all(map(_DNS_LABEL.fullmatch, labels)):
        raise ValueError(
            f"{quote(value)} is not a DNS name: each label is 1 to 63 letters, digits and inner"
            " hyphens"
        )
    if len(labels) > 1 and labels[-1].isdigit():
        raise ValueError(f"{quote(value)} is not a DNS name: its last label is a number")
    return name


def dns_zone(value: Any) -> str:
    zone = dns_name(text(253)(value))
    if zone and not zone.endswith("."):
        raise ValueError(f"{quote(value)} is not a fully qualified name: end it with a dot")
    return zone


def _dictionary(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{quote(value)} is not a dictionary")
    return value


def json_object(limit: int) -> Parser[dict[str, Any]]:
    def parse(value: Any) -> dict[str, Any]:
        if len(msgspec.json.encode(_dictionary(value))) > limit:
            raise ValueError(f"it is longer than {limit} bytes as JSON")
        return dict(value)

    return parse


@overload
def optional(parse: Parser[T]) -> Parser[T | None]: ...
@overload
def optional(parse: Parser[T], blank: U) -> Parser[T | U]: ...
def optional(parse: Parser[object], blank: object = None) -> Parser[object]:
    """Lets null, and also the empty string, stand for `blank`."""
    return lambda value: blank if value is None or value == "" else parse(value)


def lenient(parse: Parser[object]) -> Parser[str]:
    """For what is looked up: text that no stored value could equal simply finds nothing."""

    def canonical(value: Any) -> str:
        with suppress(ValueError):
            return str(parse(value) or value)
        return text(2**16)(value)

    return canonical


def list_of(parse: Parser[T], limit: int = 1000, *, unique: bool = True) -> Parser[list[T]]:
    """Null is the empty list."""

    def parse_list(value: Any) -> list[T]:
        if value is None:
            return []
        if not isinstance(value, list):
            raise ValueError(f"{quote(value)} is not a list")
        if len(value) > limit:
            raise ValueError(f"it has {len(value)} items, and the limit is {limit}")
        items = [parse(item) for item in value]
        if unique and len(set(map(repr, items))) < len(items):
            raise ValueError(f"{quote(value)} has duplicate items")
        return items

    return parse_list


def map_of(parse_key: Parser[T], parse_value: Parser[U], limit: int) -> Parser[dict[T, U]]:
    def parse(value: Any) -> dict[T, U]:
        if len(_dictionary(value)) > limit:
            raise ValueError(f"it has {len(value)} keys, and the limit is {limit}")
        return {parse_key(key): parse_value(item) for key, item in value.items()}

    return parse


def record(
    required: Mapping[str, Parser], allowed: Mapping[str, Parser] | None = None
) -> Parser[dict[str, Any]]:
    parsers = {**required, **(allowed or {})}

    def parse(value: Any) -> dict[str, Any]:
        if unknown := _dictionary(value).keys() - parsers.keys():
            raise ValueError(f"{quote(min(unknown))} is not one of the keys {', '.join(parsers)}")
        if missing := required.keys() - value.keys():
            raise ValueError(f"{quote(value)} lacks the key {min(missing)}")
        return {key: parse_item(value[key]) for key, parse_item in parsers.items() if key in value}

    return parse
