"""What each host carries: ports, gateways, and guarantees against each NIC's offer.

It reads the ports' claims and the agents' offers, so it needs no call to an outside Placement.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

import msgspec
from sqlalchemy import case, func, select

from kaon.dashboard.port_search import COUNTS
from kaon.networking.crud.resource import Body
from kaon.networking.model.agents import AGENTS, Agent
from kaon.networking.model.context import Context
from kaon.networking.model.ports import FAILED, GATEWAY, PORTS, Claim
from kaon.networking.subjects.bandwidth import offers
from kaon.networking.subjects.bandwidth.requests import BANDWIDTH, CLASSES
from kaon.placement.ledger import Inventory
from kaon.store.documents import as_text

_HOST = PORTS.c.binding_host_id
_CARRIED = (
    select(
        _HOST.label("host"),
        *COUNTS,
        func.count(case((PORTS.c.binding_vif_type == FAILED, 1))).label("failed"),
        func.count(case((PORTS.c.device_owner == GATEWAY, 1))).label("gateways"),
    )
    .where(_HOST > "")
    .group_by(_HOST)
)
_CLAIMS = select(PORTS.c.claims).where(_HOST > "", as_text(PORTS.c.claims) != "{}")
# A reinstalled host's dead chassis has the same providers as its live one, which must come later.
_AGENTS = select(AGENTS.sql).order_by(AGENTS.c.alive)


def summarise(ctx: Context) -> Body:
    claimed: dict[str, Counter[str]] = defaultdict(Counter)
    for claims in msgspec.convert(ctx.tx.scalars(_CLAIMS), list[dict[str, Claim]]):
        if claim := claims.get(BANDWIDTH):
            claimed[claim.provider].update(claim.resources, ports=1)
    agents = AGENTS.all(ctx.tx, _AGENTS)
    nics = {nic["id"]: nic for agent in agents for nic in _nics(agent, claimed)}
    return {"hosts": ctx.tx.all(_CARRIED), "nics": list(nics.values())}


def _nics(agent: Agent, claimed: dict[str, Counter[str]]) -> Iterator[Body]:
    try:
        offer = offers.offer_of(agent)
    except ValueError:  # the agent's `resources_problems` tells of it
        offer = offers.Offer(default_hypervisor=agent.host)
    for device, provider_id in agent.providers.by_device.items():
        rates, held = offer.bandwidths.get(device), claimed[provider_id]
        nic = {
            "id": provider_id,
            "host": agent.host,
            "device": device,
            "physnets": [name for name in agent.bridges if device in agent.devices_on(name)],
            "ports": held["ports"],
        }
        for direction, name in CLASSES[BANDWIDTH].items():
            total = _capacity(rates[direction], offer) if rates else None
            nic[direction] = {"guaranteed_kbps": held[name], "total_kbps": total}
        yield nic


def _capacity(rate: int | None, offer: offers.Offer) -> int:
    return max(Inventory(rate, **offer.defaults).capacity, 0) if rate else 0
