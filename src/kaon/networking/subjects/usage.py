"""How full the cloud's subnets, subnet pools, segment ranges and links are."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from sqlalchemy import func, select

from kaon.networking.model import spans
from kaon.networking.model.port_addresses import FIXED_IPS
from kaon.networking.model.segments import SEGMENT_RANGES
from kaon.networking.model.subnet_pools import SUBNET_POOLS
from kaon.networking.model.subnets import SUBNETS
from kaon.networking.subjects.bandwidth.requests import BANDWIDTH, CLASSES
from kaon.networking.subjects.segments.ranges import free_ids
from kaon.placement.tables import inventories, providers
from kaon.store.transaction import Transaction

# Of each kind, so that the number of series does not grow with the cloud.
FULLEST = 100

_HELD = select(FIXED_IPS.c.subnet_id, func.count()).group_by(FIXED_IPS.c.subnet_id)
_POOLED = select(*SUBNETS.c["subnetpool_id", "cidr"]).where(SUBNETS.c.subnetpool_id.is_not(None))
_OFFERED = select(
    providers.c.name,
    *inventories.c["resource_class", "used", "total", "reserved", "allocation_ratio"],
).join_from(inventories, providers)


@dataclass(frozen=True)
class Use:
    labels: dict[str, str]
    used: float
    total: float
    # A shared range's IDs that lie in projects' ranges. The other two numbers leave them out.
    reserved: int = 0

    @property
    def ratio(self) -> float:
        return self.used / self.total if self.total else float(bool(self.reserved))


@dataclass(frozen=True)
class Kind:
    name: str
    unit: str
    fullest: list[Use]


def measure(tx: Transaction) -> list[Kind]:
    return [
        Kind("subnet", "addresses", _fullest(of_subnets(tx))),
        Kind("subnet_pool", "addresses", _fullest(of_subnet_pools(tx))),
        Kind("segment_range", "ids", _fullest(of_segment_ranges(tx))),
        Kind("bandwidth", "kbps", _fullest(of_bandwidth(tx))),
    ]


def _fullest(uses: Iterable[Use]) -> list[Use]:
    return heapq.nlargest(FULLEST, uses, key=lambda use: use.ratio)


def of_subnets(tx: Transaction) -> Iterator[Use]:
    held = dict(tx.tuples(_HELD))
    for subnet in SUBNETS.find(tx):
        yield Use({"id": subnet.id, "cidr": subnet.cidr}, held.get(subnet.id, 0), subnet.total_ips)


def of_subnet_pools(tx: Transaction) -> Iterator[Use]:
    taken: Counter[str] = Counter()
    for pool_id, cidr in tx.tuples(_POOLED):
        taken[pool_id] += spans.size([spans.of_cidr(cidr)])
    for pool in SUBNET_POOLS.find(tx):
        yield Use({"id": pool.id, "name": pool.name}, taken[pool.id], spans.size(pool.prefix_spans))


def of_segment_ranges(tx: Transaction) -> Iterator[Use]:
    ranges, of_projects = SEGMENT_RANGES.find(tx), defaultdict(list)
    for each in ranges:
        if not each.shared:
            of_projects[each.space].append(each.span)
    for each, free in zip(ranges, free_ids(tx, ranges), strict=True):
        space = {"network_type": each.network_type, "physical_network": each.physical_network}
        reserved = of_projects[each.space] if each.shared else []
        total = spans.size(spans.subtract([each.span], reserved))
        used = total - spans.size(spans.subtract(free, reserved))
        yield Use({"id": each.id, **space}, used, total, spans.size([each.span]) - total)


def of_bandwidth(tx: Transaction) -> Iterator[Use]:
    directions = {name: direction for direction, name in CLASSES[BANDWIDTH].items()}
    for provider, resource_class, used, total, reserved, ratio in tx.tuples(_OFFERED):
        if direction := directions.get(resource_class):
            labels = {"provider": provider, "direction": direction}
            yield Use(labels, used, int((total - reserved) * ratio))
