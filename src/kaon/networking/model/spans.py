"""Arithmetic on closed intervals of integers, which stand for addresses and segment IDs."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping
from functools import lru_cache
from ipaddress import IPv6Address
from itertools import pairwise
from socket import AF_INET, AF_INET6, inet_ntop, inet_pton
from typing import Generic, TypeVar

from kaon.settings import Span

T = TypeVar("T")


def number(address: str) -> int:
    return int.from_bytes(inet_pton(AF_INET6 if ":" in address else AF_INET, address))


def address(value: int, version: int) -> str:
    if version == 4:
        return inet_ntop(AF_INET, value.to_bytes(4))
    # libc is much the quicker, but ends the lowest addresses in IPv4's dotted form.
    return inet_ntop(AF_INET6, value.to_bytes(16)) if value >> 48 else str(IPv6Address(value))


def version(address_or_cidr: str) -> int:
    return 6 if ":" in address_or_cidr else 4


@lru_cache(maxsize=8192)
def of_cidr(cidr: str) -> Span:
    base, _, length = cidr.partition("/")
    first, bits = number(base), 128 if ":" in base else 32
    return first, first + 2 ** (bits - int(length)) - 1


def as_cidrs(spans: Iterable[Span], ip_version: int) -> list[str]:
    """The fewest CIDRs that cover exactly these spans."""
    cidrs, bits = [], 32 if ip_version == 4 else 128
    for first, last in merge(spans):
        while first <= last:
            aligned = (first & -first or 2**bits).bit_length()
            host_bits = min(aligned, (last - first + 1).bit_length()) - 1
            cidrs.append(f"{address(first, ip_version)}/{bits - host_bits}")
            first += 2**host_bits
    return cidrs


def network_of(prefix: str) -> str:
    """The CIDR without any host bits. A bare address is a network of one."""
    base, _, given = prefix.partition("/")
    bits = 32 if version(base) == 4 else 128
    host_bits = bits - int(given or bits)
    return f"{address(number(base) >> host_bits << host_bits, version(base))}/{bits - host_bits}"


def size(spans: Iterable[Span]) -> int:
    return sum(last - first + 1 for first, last in spans)


def contains(span: Span, value: int) -> bool:
    return span[0] <= value <= span[1]


def merge(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for first, last in sorted(spans):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(last, merged[-1][1])
        else:
            merged.append((first, last))
    return merged


def subtract(spans: Iterable[Span], holes: Iterable[Span]) -> list[Span]:
    remaining = []
    upcoming = merge(holes)[::-1]
    for first, last in merge(spans):
        while upcoming and upcoming[-1][0] <= last:
            hole_first, hole_last = upcoming[-1]
            if first < hole_first:
                remaining.append((first, hole_first - 1))
            first = max(first, hole_last + 1)
            if hole_last > last:
                break  # it may cut into the next span too
            upcoming.pop()
        if first <= last:
            remaining.append((first, last))
    return remaining


def find_overlap(spans: Iterable[Span]) -> tuple[Span, Span] | None:
    return next(((a, b) for a, b in pairwise(sorted(spans)) if b[0] <= a[1]), None)


def find_cidr_overlap(cidrs: Iterable[str]) -> tuple[str, str] | None:
    """Among CIDRs of either IP version."""
    ordered = sorted(cidrs, key=lambda cidr: (version(cidr), of_cidr(cidr)))
    same_version = ((a, b) for a, b in pairwise(ordered) if version(a) == version(b))
    return next(((a, b) for a, b in same_version if of_cidr(b)[0] <= of_cidr(a)[1]), None)


class CidrMap(Generic[T]):
    """Finds what lies at an address. The CIDRs are of either IP version, and do not overlap."""

    def __init__(self, by_cidr: Mapping[str, T]) -> None:
        self._values = {(version(cidr), *of_cidr(cidr)): each for cidr, each in by_cidr.items()}
        self._keys = sorted(self._values)

    def find(self, address: str) -> T | None:
        place = version(address), number(address)
        if after := bisect_right(self._keys, place, key=lambda key: key[:2]):
            family, _, last = key = self._keys[after - 1]
            if place <= (family, last):
                return self._values[key]
        return None
