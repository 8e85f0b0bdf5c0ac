"""How full the cloud's subnets, subnet pools, segment ranges and links are."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from sqlalchemy import func, select

from kaon.networking import allocator, spans
from kaon.networking.bandwidth.requests import BANDWIDTH, CLASSES
from kaon.networking.ports.tables import fixed_ips
from kaon.networking.segments import ids
from kaon.networking.segments.tables import segment_ranges
from kaon.networking.subnet_pools.tables import subnet_pools
from kaon.networking.subnets import availability
from kaon.networking.subnets.tables import subnets
from kaon.placement.tables import inventories, providers
from kaon.store.transaction import Transaction

# Of each kind, so that the number of series does not grow with the cloud.
FULLEST = 100

_HELD = select(fixed_ips.c.subnet_id, func.count()).group_by(fixed_ips.c.subnet_id)
_SUBNETS = select(*subnets.c["id", "ip_version", "cidr", "allocation_pools"])
_CARVED = select(*subnets.c["subnetpool_id", "cidr"]).where(subnets.c.subnetpool_id.is_not(None))
_OFFERED = select(inventories, providers.c.name).join_from(inventories, providers)


@dataclass(frozen=True)
class Use:
    labels: dict[str, str]
    used: float
    total: float

    @property
    def ratio(self) -> float:
        return self.used / self.total if self.total else 0.0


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
    for subnet in tx.all(_SUBNETS):
        labels = {"id": subnet["id"], "cidr": subnet["cidr"]}
        yield Use(labels, held.get(subnet["id"], 0), availability.total(subnet))


def of_subnet_pools(tx: Transaction) -> Iterator[Use]:
    carved: Counter[str] = Counter()
    for pool_id, cidr in tx.tuples(_CARVED):
        carved[pool_id] += spans.size([spans.of_cidr(cidr)])
    for pool in tx.find(subnet_pools):
        total = spans.size(map(spans.of_cidr, pool["prefixes"]))
        yield Use({"id": pool["id"], "name": pool["name"]}, carved[pool["id"]], total)


def of_segment_ranges(tx: Transaction) -> Iterator[Use]:
    rows = tx.find(segment_ranges)
    taken = allocator.taken(tx, set(map(ids.space_of, rows)))
    for row in rows:
        whole = [ids.span_of(row)]
        total, free = spans.size(whole), spans.size(spans.subtract(whole, taken[ids.space_of(row)]))
        labels = {key: row[key] for key in ("id", "network_type", "physical_network")}
        yield Use(labels, total - free, total)


def of_bandwidth(tx: Transaction) -> Iterator[Use]:
    directions = {name: direction for direction, name in CLASSES[BANDWIDTH].items()}
    for row in tx.all(_OFFERED):
        if direction := directions.get(row["resource_class"]):
            total = int((row["total"] - row["reserved"]) * row["allocation_ratio"])
            yield Use({"provider": row["name"], "direction": direction}, row["used"], total)
