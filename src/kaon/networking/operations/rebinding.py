"""Binds failed ports again by themselves, once their host is back or has room.

A try is an update that changes no field, so it locks, claims and tells Nova as any update does. One
that fails is rolled back: the port keeps its revision, and only its reason is brought up to date.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import partial

import structlog
from sqlalchemy import bindparam, func, select

from kaon.errors import ApiError, Conflict
from kaon.networking.model.agents import AGENTS
from kaon.networking.model.context import Context
from kaon.networking.model.ledger import BuiltIn, Ledger
from kaon.networking.model.port_addresses import addressed_segments
from kaon.networking.model.ports import FAILED, HAS_FAILED, PORTS, Port, PortPatch
from kaon.networking.model.trunks import TRUNKS
from kaon.networking.operations import ports
from kaon.networking.subjects import trunks
from kaon.networking.subjects.ports.binding import Binder
from kaon.placement.tables import inventories
from kaon.rest.caller import EVERY_ROLE, Caller
from kaon.settings import Settings
from kaon.store.database import Database
from kaon.store.schema import among
from kaon.store.transaction import Transaction

log = structlog.get_logger()

LOOK_SECONDS = 1
# For causes that a look at the host does not show, such as room in an outside Placement.
RETRY_SECONDS = 30
# Between tries, so that a request that waits gets SQLite's one writer's place.
BREATH_SECONDS = 0.005
LEFT_TO_NOVA = (
    "Its host has room now. But Nova has allocated nothing for its guarantee, and Kaon does not add"
    " to the allocation of one of Nova's servers unless it is asked to bind the port."
)

Write = Callable[[Callable[[Transaction, Ledger], None]], None]

_KAON = Caller("kaon", None, EVERY_ROLE)
_HOST = PORTS.c.binding_host_id
_COUNTS = select(_HOST, func.count()).where(HAS_FAILED).group_by(_HOST)
_ON_HOST = (
    select(PORTS.sql)
    .where(HAS_FAILED, PORTS.c.binding_host_id == bindparam("host"))
    .order_by(PORTS.c.created_at, PORTS.c.id)
)
_STOCK = (
    select(inventories)
    .where(among(inventories.c.provider_id, "ids"))
    .order_by(*inventories.primary_key)
)


class _StillFailed(Conflict):
    """Its message is the port's reason."""


class Rebinder:
    """`outside` runs a transaction against an outside Placement, if the cloud has one."""

    def __init__(self, database: Database, settings: Settings, outside: Write | None) -> None:
        self._database, self._settings = database, settings
        self._write = outside or self._write_built_in
        # For each host with failed ports: what they were last tried against, and when.
        self._tried: dict[str, tuple[list[Hashable], float]] = {}
        self._next_look = 0.0

    def step(self) -> bool:
        if time.monotonic() >= self._next_look:
            now = self._database.read(_circumstances)
            self._tried = {host: last for host, last in self._tried.items() if host in now}
            for host, circumstances in now.items():
                last, tried_at = self._tried.get(host, (None, 0.0))
                if circumstances != last or time.monotonic() >= tried_at + RETRY_SECONDS:
                    self._try_host(host)
                    self._tried[host] = circumstances, time.monotonic()
            self._next_look = time.monotonic() + LOOK_SECONDS
        return False

    def _try_host(self, host: str) -> None:
        for port, obstacle in self._database.read(partial(self._screened, host=host)):
            if (reason := obstacle or self._try(port)) and reason != port.binding_failure_reason:
                self._database.write(partial(_note, port=port, reason=reason), durable=False)

    def _screened(self, tx: Transaction, host: str) -> list[tuple[Port, str]]:
        """The oldest first, each with any obstacle that shows without a write."""
        failed = PORTS.all(tx, _ON_HOST, host=host)
        binder = Binder(Context(tx, _KAON, self._settings, BuiltIn(tx)), failed)
        tied_to = addressed_segments(tx, [port.id for port in failed])
        return [(p, binder.bind(p, tied_to[p.id]).binding_failure_reason) for p in failed]

    def _try(self, port: Port) -> str | None:
        """Why it still fails, if that is known."""

        def work(tx: Transaction, placement: Ledger) -> None:
            tx.project_id = port.project_id
            _bind(Context(tx, _KAON, self._settings, placement, is_write=True), port)

        time.sleep(BREATH_SECONDS)
        try:
            self._write(work)
        except _StillFailed as failure:
            return str(failure)
        except ApiError as error:  # it is gone, its subnet is full, or Placement is down
            log.info("a failed port was not bound again", port=port.id, cause=str(error))
        return None

    def _write_built_in(self, work: Callable[[Transaction, Ledger], None]) -> None:
        self._database.write(lambda tx: work(tx, BuiltIn(tx)))


def _circumstances(tx: Transaction) -> dict[str, list[Hashable]]:
    """For each host with failed ports, the things whose change is worth another try."""
    found: dict[str, list[Hashable]] = {host: [count] for host, count in tx.tuples(_COUNTS)}
    if not found:
        return found
    agents, stock = AGENTS.find_among(tx, "host", found), defaultdict(list)
    for row in tx.tuples(_STOCK, ids=[key for agent in agents for key in agent.providers.all]):
        stock[row[0]].append(tuple(row))
    for agent in sorted(agents, key=lambda agent: agent.id):
        found[agent.host] += agent.id, agent.alive, agent.admin_state_up, agent.sync_due
        found[agent.host] += *agent.bridges.items(), *agent.physnets, agent.resources_synced
        found[agent.host] += agent.resource_options.items()
        found[agent.host] += (row for key in agent.providers.all for row in stock[key])
    return found


def _bind(ctx: Context, seen: Port) -> None:
    if seen.vlan_tag is not None:
        if PORTS.fetch(ctx, seen.id, as_admin=True).binding_vif_type != FAILED:
            return  # the try of one subport binds all those of its trunk
        trunk = TRUNKS.fetch(ctx, seen.trunk_id or "", as_admin=True)
        if (parent := PORTS.hold(ctx, trunk.port_id, as_admin=True)).is_trunk_parent:
            trunks.follow_parent(ctx, parent)
        return
    before = PORTS.hold(ctx, seen.id, as_admin=True)
    if before.binding_vif_type != FAILED or before.vlan_tag is not None:
        return
    after = ports.update(ctx, before, PortPatch())
    if after.binding_vif_type == FAILED:
        raise _StillFailed(after.binding_failure_reason)
    if before.server_id and not before.binding_profile.get("allocation"):
        _check_not_novas(ctx, after)


def _check_not_novas(ctx: Context, claimant: Port) -> None:
    """Nova may have given the server up, and would then never free what Kaon took for it."""
    for claim in claimant.claims.values():
        stock = ctx.placement.stock(claim.provider)
        if stock and any(stock.free(name) < 0 for name in claim.resources):
            raise _StillFailed("")  # an outside Placement has yet to be asked, and would refuse
        provider = ctx.placement.provider(claim.provider)
        root = ctx.placement.provider(provider.root_id) if provider else None
        if not (root and root.placeholder):
            raise _StillFailed(LEFT_TO_NOVA)


def _note(tx: Transaction, port: Port, reason: str) -> None:
    """Unless the port has changed since it was tried."""
    PORTS.lock(tx, [port.id])
    if PORTS.get(tx, id=port.id) == port:
        PORTS.set_fields(tx, port.id, binding_failure_reason=reason[:1024])
