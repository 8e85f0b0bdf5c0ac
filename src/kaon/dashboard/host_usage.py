"""What each host carries: ports, gateways, and guarantees against each NIC's offer.

It reads the ports' claims and the agents' offers, so it needs no call to an outside Placement.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from sqlalchemy import case, func, select

from kaon.dashboard.port_search import COUNTS
from kaon.networking.agents.tables import agents
from kaon.networking.bandwidth import offers, providers
from kaon.networking.bandwidth.requests import BANDWIDTH, CLASSES
from kaon.networking.ports import binding, owners
from kaon.networking.ports.tables import ports
from kaon.placement import ledger
from kaon.rest.context import Context
from kaon.store.documents import as_text
from kaon.store.transaction import Row

_HOST = ports.c["binding:host_id"]
_CARRIED = (
    select(
        _HOST.label("host"),
        *COUNTS,
        func.count(case((ports.c["binding:vif_type"] == binding.FAILED, 1))).label("failed"),
        func.count(case((ports.c.device_owner == owners.GATEWAY, 1))).label("gateways"),
    )
    .where(_HOST > "")
    .group_by(_HOST)
)
_CLAIMS = select(ports.c.claims).where(_HOST > "", as_text(ports.c.claims) != "{}")
_OFFERS = select(*agents.c["host", "bridges", "resource_options", "providers"]).order_by(
    agents.c.alive
)


def summarise(ctx: Context) -> Row:
    claimed: dict[str, Counter[str]] = defaultdict(Counter)
    for port in ctx.tx.all(_CLAIMS):
        if claim := port["claims"].get(BANDWIDTH):
            claimed[claim["provider"]].update(claim["resources"], ports=1)
    # A reinstalled host's dead chassis has the same providers as its live one, which comes later.
    nics = {nic["id"]: nic for agent in ctx.tx.all(_OFFERS) for nic in _nics(agent, claimed)}
    return {"hosts": ctx.tx.all(_CARRIED), "nics": list(nics.values())}


def _nics(agent: Row, claimed: dict[str, Counter[str]]) -> Iterator[Row]:
    try:
        offer = offers.parse(agent["resource_options"], agent["host"])
    except ValueError:  # the agent's `resources_problems` tells of it
        offer = {}
    for device, provider_id in agent["providers"].get("devices", {}).items():
        rates, held = offer.get(offers.BANDWIDTHS, {}).get(device), claimed[provider_id]
        nic = {
            "id": provider_id,
            "host": agent["host"],
            "device": device,
            "physnets": [n for n in agent["bridges"] if device in providers.devices_on(agent, n)],
            "ports": held["ports"],
        }
        for direction, name in CLASSES[BANDWIDTH].items():
            total = _capacity(rates[direction], offer) if rates else None
            nic[direction] = {"guaranteed_kbps": held[name], "total_kbps": total}
        yield nic


def _capacity(rate: int | None, offer: Row) -> int:
    return max(ledger.Inventory(rate, **offer.get(offers.DEFAULTS, {})).capacity, 0) if rate else 0
