"""Subnets, subnet pools and segment ranges that are about to run out.

One that is full is no trouble while another can serve the same requests, so those count together.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

from kaon.doctor.findings import ERROR, WARNING, Check, Finding, Subject, blank, shell
from kaon.networking.model import spans
from kaon.networking.model.segments import SEGMENT_RANGES, SegmentRange
from kaon.networking.model.subnet_pools import SUBNET_POOLS, SubnetPool
from kaon.networking.model.subnets import SUBNETS, Subnet
from kaon.networking.subjects import usage
from kaon.settings import SEGMENT_ID_BOUNDS
from kaon.store.transaction import Transaction

NEARLY_FULL = 0.9

_CHECKS: dict[str, Check] = {
    "subnet": "subnet-full",
    "subnet_pool": "subnet-pool-full",
    "network_segment_range": "segment-range-full",
}

T = TypeVar("T", Subnet, SubnetPool, SegmentRange)


def check(tx: Transaction) -> Iterator[Finding]:
    def siblings(subnet: Subnet) -> Hashable:
        return subnet.network_id, subnet.segment_id, subnet.ip_version

    for subnet, use in _short(SUBNETS.find(tx), usage.of_subnets(tx), siblings):
        yield _finding("subnet", subnet, use, f"addresses in {subnet.cidr}", *_add_subnet(subnet))
    for pool, use in _short(SUBNET_POOLS.find(tx), usage.of_subnet_pools(tx), lambda p: p.id):
        command = shell("openstack subnet pool set --pool-prefix", blank("NEW_CIDR"), pool.id)
        yield _finding("subnet_pool", pool, use, "addresses", "Add a prefix.", command)
    yield from _check_ranges(SEGMENT_RANGES.find(tx), list(usage.of_segment_ranges(tx)))


def _check_ranges(ranges: list[SegmentRange], uses: list[usage.Use]) -> Iterator[Finding]:
    """An admin's range relieves a default one, but a default one's room hides nothing."""
    made = [row for row in ranges if not row.default]
    for judged, is_default in (ranges, True), (made, False):
        for row, use in _short(judged, uses, lambda r: (r.space, r.project_id)):
            if row.default == is_default:
                what = f"IDs in {row.label}"
                yield _finding("network_segment_range", row, use, what, *_grow(row, ranges))


def _short(
    rows: list[T], uses: Iterable[usage.Use], group_of: Callable[[T], Hashable]
) -> list[tuple[T, usage.Use]]:
    by_id = {row.id: row for row in rows}
    pairs = [(by_id[use.labels["id"]], use) for use in uses if use.labels["id"] in by_id]
    room: dict[Hashable, float] = defaultdict(float)
    for row, use in pairs:
        room[group_of(row)] += use.total * NEARLY_FULL - use.used
    return [
        (row, use) for row, use in pairs if use.ratio >= NEARLY_FULL and room[group_of(row)] <= 0
    ]


def _finding(noun: str, row: T, use: usage.Use, what: str, remedy: str, command: str) -> Finding:
    others = f" Another {use.reserved:,} are reserved for projects." if use.reserved else ""
    return Finding(
        _CHECKS[noun],
        ERROR if use.used >= use.total else WARNING,
        Subject.of(noun, row),
        f"{use.used:,} of its {use.total:,} {what} are taken.{others}",
        remedy,
        command,
    )


def _add_subnet(subnet: Subnet) -> tuple[str, str]:
    options = ["--network", subnet.network_id, "--ip-version", subnet.ip_version]
    options += ["--network-segment", subnet.segment_id] if subnet.segment_id else []
    if subnet.subnetpool_id:  # a network's subnets come from one pool
        length = subnet.cidr.partition("/")[2]
        options += ["--subnet-pool", subnet.subnetpool_id, "--prefix-length", length]
    else:
        options += ["--subnet-range", blank("NEW_CIDR")]
    options += [] if subnet.enable_dhcp else ["--no-dhcp"]
    name = f"{subnet.name[:240] or 'subnet'}-more"
    return "Add a subnet beside it.", shell("openstack subnet create", *options, "--", name)


def _grow(full: SegmentRange, ranges: list[SegmentRange]) -> tuple[str, str]:
    """Double it, or add as many IDs elsewhere."""
    first, last = full.span
    # A project's range may lie within a default one.
    in_the_way = (r for r in ranges if full.shared or not r.default)
    taken = [r.span for r in in_the_way if r.space == full.space]
    if not (free := spans.subtract([SEGMENT_ID_BOUNDS[full.network_type]], taken)):
        command = shell("openstack network segment range show", full.id)
        return "No ID is left to add. Delete networks, or shrink another range.", command
    # The roomiest up to what is wanted, and then the nearest above.
    start, end = max(free, key=lambda span: (min(span[1] - span[0], last - first), span[0] > last))
    end = min(end, start + last - first)
    if start == last + 1 and not full.default:
        bounds = "--minimum", first, "--maximum", end  # the client takes neither alone
        return "Grow it.", shell("openstack network segment range set", *bounds, full.id)
    options = ["--network-type", full.network_type, "--minimum", start, "--maximum", end]
    if full.physical_network:
        options.append(f"--physical-network={full.physical_network}")
    options += ["--shared"] if full.shared else ["--private", f"--project={full.project_id}"]
    name = f"{full.network_type}-{start}-{end}"
    return "Add another.", shell("openstack network segment range create", *options, name)
