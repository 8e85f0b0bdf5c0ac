"""Interval arithmetic against sets of numbers."""

from ipaddress import (
    IPv4Address,
    IPv6Address,
    collapse_addresses,
    ip_interface,
    ip_network,
    summarize_address_range,
)

from hypothesis import given
from hypothesis import strategies as st

from kaon.networking.model import spans

SPANS = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)).map(sorted).map(tuple))


def numbers(some):
    return {number for first, last in some for number in range(first, last + 1)}


def runs(held):
    firsts = sorted(number for number in held if number - 1 not in held)
    lasts = sorted(number for number in held if number + 1 not in held)
    return list(zip(firsts, lasts, strict=True))


@given(SPANS)
def test_merging_gives_the_longest_runs(some):
    assert spans.merge(some) == runs(numbers(some))
    assert spans.size(spans.merge(some)) == len(numbers(some))


@given(SPANS, SPANS)
def test_subtracting_is_the_difference_of_sets(some, holes):
    assert spans.subtract(some, holes) == runs(numbers(some) - numbers(holes))


@given(SPANS)
def test_an_overlap_is_found_whenever_a_number_is_held_twice(some):
    overlap = spans.find_overlap(some)
    assert bool(overlap) == (spans.size(some) > len(numbers(some)))
    assert not overlap or numbers(overlap[:1]) & numbers(overlap[1:])


@given(SPANS, st.sampled_from([(4, 0), (4, 2**32 - 41), (6, 0), (6, 2**128 - 41)]))
def test_cidrs_are_the_fewest_that_cover_the_spans(some, place):
    version, base = place
    moved = [(base + first, base + last) for first, last in some]
    singles = (ip_network(spans.address(number, version)) for number in numbers(moved))
    cidrs = spans.as_cidrs(moved, version)
    assert cidrs == list(map(str, collapse_addresses(singles)))
    assert numbers(map(spans.of_cidr, cidrs)) == numbers(moved)


@given(st.sampled_from([IPv4Address, IPv6Address]), st.data())
def test_addresses_and_cidrs_are_written_as_python_writes_them(kind, data):
    version, bits = kind(0).version, kind(0).max_prefixlen
    groups = st.lists(st.sampled_from([0, 0, 1, 0xAB0, 0xFFFF]), min_size=8, max_size=8)
    numbers = groups.map(lambda own: sum(g << 16 * n for n, g in enumerate(own)) % 2**bits)
    first, last = sorted(data.draw(st.tuples(numbers, numbers)))
    assert spans.address(first, version) == str(kind(first))
    assert spans.number(str(kind(first))) == first
    expected = summarize_address_range(kind(first), kind(last))
    assert spans.as_cidrs([(first, last)], version) == list(map(str, expected))
    prefix = f"{kind(last)}{data.draw(st.sampled_from(['', '/0', '/9', f'/{bits}']))}"
    network = ip_interface(prefix).network
    assert spans.network_of(prefix) == str(network)
    assert spans.of_cidr(str(network)) == (int(network[0]), int(network[-1]))
