"""Each NIC's bandwidth as Placement has it, and who holds that.

Placement decides what still fits. It may hold more than bound ports claim, as for a server whose
port was unbound, and it keeps the last good offer when the host's is mistyped or withdrawn. Where
Placement has no answer, a NIC shows its ports' claims against its host's offer, and says so.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

import msgspec
from sqlalchemy import bindparam, select

from kaon.errors import ApiError
from kaon.networking.crud.resource import Body
from kaon.networking.model.agents import AGENTS, Agent
from kaon.networking.model.ledger import Amounts
from kaon.networking.model.ports import PORTS, Claim
from kaon.networking.subjects.bandwidth import offers
from kaon.networking.subjects.bandwidth.requests import BANDWIDTH, CLASSES
from kaon.placement import providers
from kaon.placement.ledger import Inventory, Provider
from kaon.placement.tables import allocations, inventories
from kaon.store.documents import as_text
from kaon.store.schema import among
from kaon.store.transaction import Transaction

if TYPE_CHECKING:
    from kaon.networking.subjects.bandwidth.outside.client import Client

# For an outside Placement.
PATIENCE_SECONDS = 4
CALLS_AT_ONCE = 4

_CLASSES = CLASSES[BANDWIDTH]
_CLAIMS = select(*PORTS.c["id", "claims"]).where(as_text(PORTS.c.claims) != "{}")
# A reinstalled host's dead chassis has the same providers as its live one, which must come later.
_AGENTS = select(AGENTS.sql).order_by(AGENTS.c.alive)
_STOCKED = select(inventories.c.provider_id).where(
    inventories.c.resource_class.in_(list(_CLASSES.values()))
)
_HELD = select(allocations).where(allocations.c.provider_id == bindparam("id"))
_NAMES = select(*PORTS.c["id", "name", "project_id", "device_id"]).where(
    among(PORTS.c.id, "ids") | among(PORTS.c.device_id, "ids")
)


@dataclass(frozen=True)
class Books:
    """Kaon's side: the agents, and by provider the claim of each port."""

    agents: list[Agent]
    claims: Mapping[str, dict[str, Claim]]

    @classmethod
    def read(cls, tx: Transaction) -> Self:
        claims: dict[str, dict[str, Claim]] = defaultdict(dict)
        by_port = msgspec.convert(dict(tx.tuples(_CLAIMS)), dict[str, dict[str, Claim]])
        for port_id, own in by_port.items():
            if claim := own.get(BANDWIDTH):
                claims[claim.provider][port_id] = claim
        return cls(AGENTS.all(tx, _AGENTS), claims)

    def provider_ids(self) -> list[str]:
        """Those that may be a NIC's, busiest first. One that is withdrawn leaves a problem."""
        offered = {key for agent in self.agents for key in agent.providers.by_device.values()}
        doubted = {key for a in self.agents if a.resources_problems for key in a.providers.all}
        return sorted(offered | doubted, key=lambda key: (-len(self.claims[key]), key))


@dataclass
class Stock:
    """Placement's side. `held` is for the one NIC that was asked about."""

    providers: dict[str, Provider] = field(default_factory=dict)
    held: Amounts | None = None
    trouble: str | None = None

    @classmethod
    def built_in(cls, tx: Transaction, nic_id: str) -> Self:
        if not nic_id:
            return cls(providers.by_id(tx, set(tx.scalars(_STOCKED))))
        held = Counter({tuple(key): amount for *key, amount in tx.tuples(_HELD, id=nic_id)})
        return cls(providers.by_id(tx, [nic_id]), held)

    @classmethod
    def outside(cls, client: "Client", books: Books, nic_id: str) -> Self:
        """As much as it tells in time."""

        def ask(provider_id: str) -> tuple[Provider | None, Amounts | None]:
            return client.stock(provider_id), client.held_on(provider_id) if nic_id else None

        stock, pool = cls(), ThreadPoolExecutor(CALLS_AT_ONCE)
        ids = [key for key in books.provider_ids() if nic_id in ("", key)]
        try:
            for provider, held in pool.map(ask, ids, timeout=PATIENCE_SECONDS):
                stock.providers |= {provider.id: provider} if provider else {}
                stock.held = held
        except TimeoutError:
            stock.trouble = f"Placement did not tell of every NIC within {PATIENCE_SECONDS} s."
        except ApiError as error:
            stock.trouble = str(error)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        return stock


def describe(books: Books, stock: Stock) -> dict[str, Body]:
    found = {str(nic["id"]): nic for agent in books.agents for nic in _offered(agent, books, stock)}
    hosts = {key: agent.host for agent in books.agents for key in agent.providers.all}
    for key, provider in stock.providers.items():
        if key not in found and any(provider.usage.get(name) for name in _CLASSES.values()):
            parts = provider.name.split(":")  # the hypervisor, the agent's type and the device
            where = {"host": hosts.get(key, parts[0]), "device": parts[-1], "physnets": []}
            found[key] = {**_use(key, books, provider, {}), **where, "withdrawn": True}
    return found


def _offered(agent: Agent, books: Books, stock: Stock) -> Iterator[Body]:
    try:
        offer = offers.offer_of(agent)
    except ValueError:  # the agent's `resources_problems` tells of it
        offer = offers.Offer(default_hypervisor=agent.host)
    for device, key in agent.providers.by_device.items():
        rates = offer.bandwidths.get(device, {})
        totals = {direction: _capacity(rate, offer) for direction, rate in rates.items()}
        yield {
            **_use(key, books, stock.providers.get(key), totals),
            "host": agent.host,
            "device": device,
            "physnets": [name for name in agent.bridges if device in agent.devices_on(name)],
            "withdrawn": False,
        }


def _capacity(rate: int | None, offer: offers.Offer) -> int:
    return max(Inventory(rate, **offer.defaults).capacity, 0) if rate else 0


def _use(key: str, books: Books, provider: Provider | None, offered: Mapping[str, int]) -> Body:
    claims = books.claims[key].values()
    nic: dict[str, object] = {"id": key, "ports": len(claims), "from_placement": bool(provider)}
    for direction, name in _CLASSES.items():
        claimed = sum(claim.resources.get(name, 0) for claim in claims)
        used, total = claimed, offered.get(direction)
        if provider:
            used = provider.usage.get(name, 0)
            total = max(used + provider.free(name), 0)
        nic[direction] = {"guaranteed_kbps": used, "total_kbps": total, "claimed_kbps": claimed}
    return nic


def holders(tx: Transaction, claims: Mapping[str, Claim], held: Amounts | None) -> list[Body]:
    """The ports that claim on one NIC, then the consumers that hold more than their ports claim."""
    surplus: dict[str, Counter[str]] = defaultdict(Counter)
    for (consumer_id, _, name), amount in (held or {}).items():
        surplus[consumer_id][name] += amount
    for claim in claims.values():
        surplus[claim.consumer].subtract(claim.resources)
    beyond = {key: rest for key, rest in surplus.items() if any(_by_direction(rest).values())}
    ports = _ports(tx, {*claims, *beyond})

    def holder(consumer_id: str, port_id: str | None, amounts: Mapping[str, int]) -> Body:
        who = {"consumer_id": consumer_id, "ports": ports[port_id or consumer_id]}
        return {**who, "claimed": bool(port_id), **_by_direction(amounts)}

    return [
        *(holder(claim.consumer, port_id, claim.resources) for port_id, claim in claims.items()),
        *(holder(consumer_id, None, rest) for consumer_id, rest in beyond.items()),
    ]


def _by_direction(amounts: Mapping[str, int]) -> dict[str, int]:
    return {f"{way}_kbps": max(amounts.get(name, 0), 0) for way, name in _CLASSES.items()}


def _ports(tx: Transaction, ids: Collection[str]) -> dict[str, list[Body]]:
    """By their own ID, and by their server's."""
    found: dict[str, list[Body]] = defaultdict(list)
    for port in tx.all(_NAMES, ids=ids):
        for key in {port["id"], port.pop("device_id")}:
            found[key].append(port)
    return found
