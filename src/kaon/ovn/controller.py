"""The one process that writes to OVN and listens to it, for as long as it leads.

A term starts with a full pass and trusts nothing from before it, which makes the answer to every
failure the same: drop the connections and begin again. Changes and boots need not wait for that
pass: see `head_start`. After it changes go out in turns, which the projects share, and later full
passes go a slice at a time between the turns.
"""

import gc
import select
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import TYPE_CHECKING

import structlog

from kaon.errors import KaonError
from kaon.networking.subjects.ports import dhcp_catalog
from kaon.ovn import (
    connect,
    dependencies,
    desired,
    drop_group,
    features,
    inheritance,
    leadership,
    nb_global,
    state,
)
from kaon.ovn.backlog import INTAKE, Backlog
from kaon.ovn.capabilities import Capabilities
from kaon.ovn.doorbell import Doorbell
from kaon.ovn.early_status import EarlyStatus
from kaon.ovn.head_start import HeadStart
from kaon.ovn.leadership import Leader
from kaon.ovn.metadata_agents import MetadataAgents
from kaon.ovn.northbound import Northbound
from kaon.ovn.observer import Observer
from kaon.ovn.pacing import lull_seconds
from kaon.ovn.reconciler import Reconciler
from kaon.ovn.rows import Owner
from kaon.ovn.southbound import Southbound
from kaon.ovsdb.client import Client
from kaon.ovsdb.replica import Change
from kaon.settings import Settings
from kaon.store import facts, marks, signals
from kaon.store.database import Database
from kaon.store.marks import Mark

if TYPE_CHECKING:
    from kaon.ovn.takeover.succession import Succession

log = structlog.get_logger()

RETRY_SECONDS, RETRY_MOST_SECONDS = 0.2, 10
# For the changes of a server that has no controller to pass its doorbell on.
POLL_SECONDS = 0.25
# After the last turn, changes gather: this long for each object that it had, up to the most. So a
# lone change goes out at once, and a burst as a few writes, each of which costs northd a pass.
GATHER_SECONDS, GATHER_MOST_SECONDS = 0.01, 0.2
RETRY_REFUSED_SECONDS = 5
# The objects of a periodic pass that a change may have to wait for.
SLICE = 200


def run(database: Database, settings: Settings, doorbell: Doorbell) -> None:
    """Never returns."""
    last_trouble, quiet_until = None, time.monotonic() + 2  # managed OVN may be starting too
    has_led = False
    while True:
        term, leader = str(uuid.uuid4()), None
        try:
            database.read(inheritance.check_not_returned)
            with ExitStack() as stack:
                north = stack.enter_context(closing(connect.to_northbound(settings)))
                south = stack.enter_context(closing(connect.to_southbound(settings)))
                leadership.await_election(database, north, south, doorbell)
                leader = Leader(database, north, south, term)
                stack.enter_context(leader.in_office())
                listener = stack.enter_context(closing(signals.Listener(database)))
                if has_led:  # not at first: it would copy all the memory shared with the parent
                    gc.unfreeze()
                    gc.collect()  # the last term's copy of OVN
                has_led = True
                _Term(database, settings, north, south, leader).serve(doorbell, listener)
        except KaonError as error:
            trouble = f"{error} ({error.__cause__})" if error.__cause__ else str(error)
        with suppress(KaonError):
            database.write(partial(state.cannot_lead, term=term, cause=trouble), durable=False)
        is_news = trouble != last_trouble or (leader and leader.is_in_step)
        if is_news and time.monotonic() > quiet_until:
            log.error("OVN is not being kept in step", cause=(last_trouble := trouble))
        # A start that fails again and again must not keep OVN busy with sending its rows.
        wasted = time.monotonic() - leader.since if leader and not leader.is_in_step else 0
        time.sleep(RETRY_SECONDS + min(wasted, RETRY_MOST_SECONDS))
        _await_writes(database)


def _await_writes(database: Database) -> None:
    """Without its standby, PostgreSQL lets a term begin and read all of OVN, and then ends it."""
    deadline = time.monotonic() + RETRY_MOST_SECONDS
    with suppress(KaonError):
        while not database.standing().takes_writes and time.monotonic() < deadline:
            time.sleep(RETRY_SECONDS)


def fold_idle_marks(database: Database) -> bool:
    """A chore, which keeps the marks from growing while no controller takes them."""
    if database.read(state.has_idle_marks):
        # A full pass cannot tell that an agent was deleted.
        database.write(partial(marks.fold, kept=["agent"]), durable=False)
    return False


class _Term:
    def __init__(
        self, database: Database, settings: Settings, north: Client, south: Client, leader: Leader
    ) -> None:
        self._database = database
        self._settings = settings
        self._north, self._south = north, south
        self._leader = leader
        database.read(inheritance.check_not_returned)  # it may have been during the election
        inherited = database.read(inheritance.load)
        self._northbound = Northbound(north, inherited, whole=False)
        self._reconciler = Reconciler(database, settings, self._northbound, self._breathe)
        self._cloud_id = database.read(facts.cloud_id)
        self._head_start: HeadStart | None = None
        if self._carries_on():
            self._head_start = HeadStart(database, settings, self._reconciler, leader.transact)
        else:
            self._northbound.read_rest()
        nb_global.check_owner(self._northbound, self._cloud_id)
        leader.fence_ovn()
        self._succession = self._succeed_neutron() if inherited.owners else None
        self._claim()
        self._capabilities = Capabilities(south)
        self._unhonoured: list[features.Unhonoured] = []
        self._follow_capabilities()
        self._observer = self._read_ovn()
        self._reported_refusals: dict[Owner, str] | None = None
        self._next_poll = self._next_retry = self._next_full_pass = time.monotonic()
        self._periodic_pass: Iterator[bool] | None = None
        # When this changes, a full pass must move the ports.
        self._drops_in_parts = drop_group.is_in_parts(self._northbound)
        self._backlog = Backlog(settings)
        # The rows that others changed, among those of the repairs that are queued.
        self._touched: set[str] = set()
        # Whether stored marks may be waiting that no bell will announce.
        self._has_more = False
        for owners in self._succession.moves(database) if self._succession else ():
            self._breathe()
            self._reconciler.write_together(owners, leader.transact)
        self._whole_pass()
        if self._head_start:
            self._head_start.end()
            self._head_start = None
        self._observer.after_first_pass()
        leader.announce_in_step()
        log.info("leading OVN", northbound=north.address)
        gc.freeze()  # or each full collection would walk the copy, and hold changes up

    def serve(self, doorbell: Doorbell, listener: signals.Listener) -> None:
        self._reconciler.names.may_wait = True
        gathering_until: float | None = None
        while True:
            self._leader.check()
            self._north.poll()
            if self._succession:
                self._succession.stand_back()
            if gathering_until is None or time.monotonic() >= gathering_until:
                pause = self._push(rung=doorbell.answer() | listener.answer())
                gathering_until = time.monotonic() + pause if self._has_more else None
            is_passing = self._advance_periodic_pass()
            self._south.poll()  # last, so that no host is judged by old news
            self._observer.step()
            self._follow_capabilities()
            sockets = [self._north.fileno(), self._south.fileno()]
            if is_passing or self._observer.is_behind:
                continue
            if gathering_until is not None:
                select.select(sockets, [], [], max(gathering_until - time.monotonic(), 0))
            elif not self._northbound.is_disturbed:
                bells = [doorbell.fileno(), *listener.filenos]
                select.select(
                    [*sockets, *bells], [], [], max(self._next_poll - time.monotonic(), 0)
                )

    def _carries_on(self) -> bool:
        """Whether this OVN has been in step with this database before."""
        is_ours = nb_global.is_claimed(self._northbound, self._cloud_id)
        is_adopting = self._database.read(inheritance.stage) == inheritance.SAVED
        return is_ours and not is_adopting and self._database.read(state.has_had_full_pass)

    def _read_ovn(self) -> Observer:
        missed: list[Change] = []
        self._northbound.listeners.append(missed.append)
        # The southbound database first, since it tells which ports have come up.
        with self._south.sharing_time(self._breathe):
            southbound = Southbound(self._south, self._capabilities)
        metadata = MetadataAgents(southbound, self._database, self._settings)
        if self._head_start:
            early = EarlyStatus(self._database, southbound, metadata, self._leader)
            self._head_start.activate_ports(early)
        self._northbound.read_rest(self._breathe)
        with self._south.sharing_time(self._breathe):
            observer = Observer(
                self._database,
                self._settings,
                self._northbound,
                self._south,
                southbound,
                metadata,
                self._leader,
            )
        self._northbound.listeners.remove(missed.append)
        observer.before_first_pass(missed)
        if self._head_start:
            self._head_start.admit_all(observer.before_changes)
        return observer

    def _push(self, *, rung: bool) -> float:
        """One turn, from the store to OVN. Returns for how long changes should then gather."""
        now = time.monotonic()
        self._claim()
        if not self._backlog.is_repairing:
            owners, self._touched = self._northbound.disturbed()
            owners |= self._reconciler.unsettled | self._reconciler.names.release()
            if now >= self._next_retry:
                self._next_retry = now + RETRY_REFUSED_SECONDS
                owners |= self._reconciler.refused.keys()
            self._backlog.add_repairs(owners)
        if not (rung or self._backlog or self._has_more or now >= self._next_poll):
            return 0
        refill = partial(self._backlog.refill, lull=lull_seconds(self._northbound))
        if not self._database.read(refill):
            self._whole_pass()
        self._next_poll = now + min(POLL_SECONDS, self._backlog.burst_seconds_left)
        self._has_more = bool(self._backlog)
        owners, finished = self._backlog.next_turn()
        self._observer.before_changes(owners)
        if repairs := len(self._reconciler.write(owners, self._leader.transact) & self._touched):
            self._leader.record(partial(state.note_repairs, count=repairs))
        self._finish(finished)
        is_behind = self._backlog or len(finished) >= INTAKE
        return 0 if is_behind else min(len(owners) * GATHER_SECONDS, GATHER_MOST_SECONDS)

    def _whole_pass(self) -> None:
        """With no turn in between, since the rows that a change refers to may not be there yet."""
        started, pending = time.monotonic(), self._database.read(marks.pending)
        self._backlog = Backlog(self._settings)
        owners = self._reconciler.everything()
        self._reconciler.write(owners, self._leader.transact)
        self._note_full_pass(started)
        self._finish(pending, owners)

    def _advance_periodic_pass(self) -> bool:
        """Whether there is more of it."""
        self._follow_drop_group()
        if not self._periodic_pass and time.monotonic() >= self._next_full_pass:
            self._periodic_pass = self._pass_in_slices()
        if self._periodic_pass and not next(self._periodic_pass, False):
            self._periodic_pass = None
        return bool(self._periodic_pass)

    def _follow_drop_group(self) -> None:
        parts = desired.DROP_PARTS
        if parts not in self._reconciler.refused and drop_group.lacks_parts(self._northbound):
            self._reconciler.write_together([parts], self._leader.transact)
        if (in_parts := drop_group.is_in_parts(self._northbound)) != self._drops_in_parts:
            self._drops_in_parts, self._periodic_pass = in_parts, self._pass_in_slices()

    def _pass_in_slices(self) -> Iterator[bool]:
        started = time.monotonic()
        owners = self._reconciler.everything()
        for start in range(0, len(owners), SLICE):
            yield True
            self._reconciler.mend(owners[start : start + SLICE], self._leader.transact)
        self._finish([])
        self._note_full_pass(started)

    def _note_full_pass(self, started: float) -> None:
        self._leader.record(partial(state.note_full_pass, seconds=time.monotonic() - started))
        self._next_full_pass = time.monotonic() + self._settings.full_pass_seconds

    def _finish(self, pending: list[Mark], everything: Collection[Owner] = ()) -> None:
        """OVN has what these marks stand for, or has refused it."""
        if (refused := self._reconciler.refused) != self._reported_refusals:
            self._leader.record(partial(state.note_refusals, causes=refused))
            self._reported_refusals = dict(refused)
        if pending:
            is_folded = any(mark.kind == marks.FOLDED for mark in pending)
            altered = dependencies.altered(pending)
            self._observer.after_changes(altered.union(everything if is_folded else ()))
            self._leader.record(partial(marks.clear, handled=pending))

    def _follow_capabilities(self) -> None:
        if self._capabilities.have_changed:
            self._capabilities.have_changed = False
            catalog = self._capabilities.dhcp_options
            self._leader.record(partial(dhcp_catalog.record, catalog=catalog))
            self._leader.record(partial(features.record, features=self._capabilities.features))
            if self._settings.dhcp4_options or self._settings.dhcp6_options:
                self._next_full_pass = time.monotonic()  # they are in the rows of every subnet
                self._periodic_pass = None
            self._name_unhonoured()

    def _name_unhonoured(self) -> None:
        found = self._database.read(lambda tx: list(features.unhonoured(tx, self._settings)))
        for each in found:
            if each not in self._unhonoured:
                log.warning("a setting is not honoured", **each._asdict())
        self._unhonoured = found

    def _succeed_neutron(self) -> "Succession":
        from kaon.ovn.takeover.succession import Succession

        succession = Succession(
            self._settings, self._north, self._northbound, self._leader, self._poll
        )
        succession.begin(self._database)
        return succession

    def _breathe(self) -> None:
        self._poll()
        if self._succession:
            self._succession.stand_back()
        if self._head_start:
            self._head_start.take_turn()

    def _poll(self) -> None:
        self._leader.check()
        self._north.poll()
        self._south.poll()

    def _claim(self) -> None:
        nb_global.check_owner(self._northbound, self._cloud_id)
        if operations := nb_global.writes(self._northbound, self._cloud_id, self._settings):
            self._leader.transact(operations)
