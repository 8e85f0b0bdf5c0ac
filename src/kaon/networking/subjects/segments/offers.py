"""What the segments of routed networks offer a scheduler: free addresses, on some hosts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from sqlalchemy import select

from kaon.networking.model import spans
from kaon.networking.model.agents import AGENTS, CHASSIS, OVS, SRIOV
from kaon.networking.model.segments import SEGMENTS
from kaon.networking.model.subnets import SUBNETS, Subnet
from kaon.networking.subjects import allocator
from kaon.placement.model import MAX_INT, Inventory
from kaon.settings import Span
from kaon.store.tables import Value
from kaon.store.transaction import Transaction

ADDRESS_CLASS = "IPV4_ADDRESS"

_ROUTED = select(SUBNETS.sql).where(SUBNETS.c.segment_id > "")  # which the index can answer
# A reinstalled host has a new chassis beside its old, dead one. The live one comes last.
_MAPPINGS = select(*AGENTS.c["host", "binary", "physnets"]).order_by(AGENTS.c.alive)
_HOSTS = select(AGENTS.c.host).distinct()


class Offer(Value):
    # Empty without an IPv4 pool.
    inventories: Mapping[str, Inventory]
    hosts: frozenset[str]


def load(tx: Transaction) -> dict[str, Offer]:
    """For each segment that has a subnet. It reads no port, only the runs of taken addresses."""
    if not (subnets := SUBNETS.all(tx, _ROUTED)):
        return {}
    pooled = [subnet for subnet in subnets if subnet.ip_version == 4 and subnet.allocation_pools]
    taken, by_segment = allocator.taken(tx, [subnet.id for subnet in pooled]), defaultdict(list)
    for subnet in pooled:
        by_segment[subnet.segment_id].append(subnet)
    hosts = _hosts_by_physnet(tx)
    return {
        key: Offer(
            inventories=_inventories(by_segment[key], taken),
            hosts=hosts.get(segment.physical_network, frozenset()),
        )
        for key, segment in SEGMENTS.by_id(tx, (subnet.segment_id for subnet in subnets)).items()
    }


def known_hosts(tx: Transaction) -> set[str]:
    return set(tx.scalars(_HOSTS))


def _inventories(
    subnets: Sequence[Subnet], taken: Mapping[str, list[Span]]
) -> dict[str, Inventory]:
    """The total is Neutron's. Nova claims no address, so all that are not free are reserved."""
    total = min(sum(each.total_ips + bool(each.gateway_ip) for each in subnets), MAX_INT)
    free = sum(spans.size(spans.subtract(each.pool_spans, taken[each.id])) for each in subnets)
    inventory = Inventory(total, reserved=max(total - free, 0), max_unit=1)
    return {ADDRESS_CLASS: inventory} if total else {}


def _hosts_by_physnet(tx: Transaction) -> dict[str | None, frozenset[str]]:
    """As a binding sees it. None stands for tunnels, which every switch has."""
    mapped: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for host, binary, physnets in tx.tuples(_MAPPINGS):
        mapped[host][binary] = physnets
    hosts = defaultdict(set)
    for host, by_agent in mapped.items():
        switch = by_agent.get(OVS.binary, by_agent.get(CHASSIS.binary))
        on_switch = [] if switch is None else [None, *switch]
        for physnet in *on_switch, *by_agent.get(SRIOV.binary, ()):
            hosts[physnet].add(host)
    return {physnet: frozenset(names) for physnet, names in hosts.items()}
