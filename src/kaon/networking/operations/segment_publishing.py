"""The chore that gives each segment of a routed network a provider and an aggregate of hosts.

No request has a part in it. The chore compares what the segments offer with what it last sent,
which it knows only in memory and for a few minutes, so a start, an outage and another's edit all
end in the same comparison with Placement and Nova. Several servers may do so at once: each writes
only what differs, and one that wrote an outdated offer sees the newer one at its next look.

The aggregate is Nova's, since only Nova knows which provider is a host's where the names differ.
Until a Nova has answered, Kaon uses one of its own that exists in Placement alone.
"""

import random
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Protocol, TypeVar
from uuid import UUID, uuid5

import structlog

from kaon.errors import BadRequest, Conflict, NotFound, Unavailable
from kaon.networking.model.segments import PUBLISHED_SEGMENTS, PublishedSegment
from kaon.networking.subjects.segments import offers
from kaon.networking.subjects.segments.offers import Offer
from kaon.networking.subjects.segments.providers import Directory
from kaon.remote.nova_aggregates import Aggregates
from kaon.settings import Settings
from kaon.store.database import Database
from kaon.store.transaction import Transaction

if TYPE_CHECKING:
    from kaon.remote.peer import Peer

log = structlog.get_logger()

T = TypeVar("T")

LOOK_SECONDS = 0.5
# A large cloud is looked at less often, so that looking takes at most this share of the time.
LOOK_SHARE = 0.02
# After a refusal or an outage of Nova, and between looks for hosts that were not there yet.
RETRY_SECONDS = 5
BATCH = 50

# Neutron's, for the provider and the aggregate, so that those of a cloud that moved are kept.
_NAME = "Neutron segment id {}"


class Nova(Protocol):
    def exists(self) -> bool: ...

    def peer(self) -> "Peer": ...

    def forget_token(self) -> None: ...


@dataclass(frozen=True)
class _Sent:
    # None for a segment that is being withdrawn.
    offer: Offer | None
    trusted_until: float
    # Hosts that reach the segment, but that Nova, or without it Placement, does not know.
    awaited: frozenset[str] = frozenset()
    trouble: str | None = None


class Publisher:
    def __init__(
        self, database: Database, placement: Directory, nova: Nova, settings: Settings
    ) -> None:
        self._database, self._placement, self._nova = database, placement, nova
        self._trust_seconds = settings.full_pass_seconds
        self._sent: dict[str, _Sent] = {}
        self._has_nova = False
        self._next_look = self._next_roll_call = 0.0

    def step(self) -> bool:
        if time.monotonic() < self._next_look:
            return False
        started = time.thread_time()
        wanted, published = self._database.read(
            lambda tx: (offers.load(tx), {each.id for each in PUBLISHED_SEGMENTS.find(tx)})
        )
        pause = max(LOOK_SECONDS, (time.thread_time() - started) / LOOK_SHARE)
        ids = {*wanted, *published, *self._sent}
        if ids and self._send_some({key: wanted.get(key) for key in ids}):
            return True
        self._next_look = time.monotonic() + pause
        return False

    def _send_some(self, wanted: dict[str, Offer | None]) -> bool:
        """Says whether more are due."""
        if (has_nova := self._nova.exists()) != self._has_nova:
            self._has_nova = has_nova
            self._distrust(list(self._sent))
        work = _Round(self._database, self._placement, self._nova if has_nova else None)
        self._look_for_awaited(work)
        now, sent = time.monotonic(), self._sent
        changed = {key for key in wanted if key not in sent or sent[key].offer != wanted[key]}
        aged = {key for key in sent if sent[key].trusted_until <= now}
        # In no fixed order, so that one that always fails holds no other back.
        due = sorted(changed | aged, key=lambda key: (key not in changed, random.random()))
        for key in due[:BATCH]:
            offer, last = wanted[key], sent.get(key)
            trusted = last.offer if last and key not in aged else None
            try:
                if offer and trusted and trusted.hosts == offer.hosts:
                    work.restock(key, offer)
                    sent[key] = replace(sent[key], offer=offer)
                else:
                    awaited = work.publish(key, offer) if offer else work.withdraw(key)
                    self._note(key, offer, awaited, work.nova_trouble)
            except (BadRequest, Conflict, NotFound) as refusal:
                self._note(key, offer, frozenset(), str(refusal))
        return len(due) > BATCH

    def _note(
        self, key: str, offer: Offer | None, awaited: frozenset[str], trouble: str | None
    ) -> None:
        if trouble and all(each.trouble != trouble for each in self._sent.values()):
            log.error("cannot publish a segment", segment=key, cause=trouble)
        seconds = RETRY_SECONDS if trouble else self._trust_seconds
        self._sent[key] = _Sent(offer, time.monotonic() + seconds, awaited, trouble)
        if not (offer or trouble):
            del self._sent[key]

    def _look_for_awaited(self, work: "_Round") -> None:
        """One question for all segments, since a host that runs no guests is awaited for ever."""
        waiting = {key: sent.awaited for key, sent in self._sent.items() if sent.awaited}
        if waiting and time.monotonic() >= self._next_roll_call:
            present = work.present_hosts()
            self._distrust([key for key, hosts in waiting.items() if hosts & present])
            self._next_roll_call = time.monotonic() + RETRY_SECONDS

    def _distrust(self, ids: Collection[str]) -> None:
        self._sent |= {key: replace(self._sent[key], trusted_until=0) for key in ids}


class _Round:
    """The work on some segments. What they share is asked for once, and Nova fails once."""

    def __init__(self, database: Database, placement: Directory, nova: Nova | None) -> None:
        self._database, self._placement, self._nova = database, placement, nova
        self._aggregates: Aggregates | None = None
        self.nova_trouble: str | None = None

    def present_hosts(self) -> set[str]:
        if not self._nova:
            return set(self._roots)
        return self._ask_nova(lambda nova: nova.compute_hosts) or set()

    def restock(self, segment_id: str, offer: Offer) -> None:
        self._placement.ensure_stock(segment_id, _NAME.format(segment_id), offer.inventories)

    def publish(self, segment_id: str, offer: Offer) -> frozenset[str]:
        """Returns the hosts that are still awaited."""
        ever = self._record(segment_id, offer.hosts, keep=True)
        departed = (self._known_hosts | ever) - offer.hosts
        self.restock(segment_id, offer)
        own, current = _own_aggregate(segment_id), self._placement.aggregates(segment_id)
        name = _NAME.format(segment_id)
        novas = self._ask_nova(lambda nova: nova.ensure(name, offer.hosts, departed))
        aggregate = novas or (own if own in current else min(current, default=own))
        # Also under Nova, which does not try again when it has failed to mirror a host.
        self._fill(aggregate, offer.hosts, departed)
        if aggregate not in current:
            self._placement.regroup(segment_id, join=[aggregate])
        if novas and (former := current - {novas}):
            self._empty(own, segment_id)
            self._placement.regroup(segment_id, leave=former)
        if not self.nova_trouble:
            self._record(segment_id, offer.hosts)
        return offer.hosts - self.present_hosts()

    def withdraw(self, segment_id: str) -> frozenset[str]:
        ever = self._record(segment_id, frozenset(), keep=True)
        self._ask_nova(lambda nova: nova.delete(_NAME.format(segment_id)))
        self._empty(own := _own_aggregate(segment_id), segment_id)
        # With several, there is no telling which an operator made for another purpose.
        if len(current := self._placement.aggregates(segment_id)) == 1 and own not in current:
            self._fill(min(current), hosts=(), departed=ever)
        if not self._placement.delete_if_unused(segment_id):
            raise Conflict(f"Provider {segment_id} stays while it has allocations or children.")
        if not self.nova_trouble:
            self._database.write(lambda tx: PUBLISHED_SEGMENTS.delete(tx, id=segment_id))
        return frozenset()

    @cached_property
    def _known_hosts(self) -> set[str]:
        return self._database.read(offers.known_hosts)

    @cached_property
    def _roots(self) -> dict[str, str]:
        return {each.name: each.id for each in self._placement.providers() if not each.parent_id}

    def _ask_nova(self, question: Callable[[Aggregates], T]) -> T | None:
        if self._nova and not self.nova_trouble:
            try:
                self._aggregates = self._aggregates or Aggregates(self._nova.peer())
                return question(self._aggregates)
            except Unavailable as error:
                self.nova_trouble = str(error)
                self._nova.forget_token()
        return None

    def _fill(self, aggregate: str, hosts: Collection[str], departed: Collection[str]) -> None:
        """Members that Kaon does not know by name are Nova's or an operator's, and stay."""
        members = {each.name: each.id for each in self._placement.members(aggregate)}
        for host in sorted(set(hosts) - members.keys()):
            if host in self._roots:
                self._placement.regroup(self._roots[host], join=[aggregate])
        for host in members.keys() & departed:
            self._placement.regroup(members[host], leave=[aggregate])

    def _empty(self, aggregate: str, segment_id: str) -> None:
        for member in self._placement.members(aggregate):
            if member.id != segment_id:
                self._placement.regroup(member.id, leave=[aggregate])

    def _record(self, segment_id: str, hosts: frozenset[str], *, keep: bool = False) -> set[str]:
        """Before anything is sent, so that a crash leaves nothing that Kaon does not know of."""

        def work(tx: Transaction) -> set[str]:
            tx.lock_name(segment_id)
            before = PUBLISHED_SEGMENTS.get(tx, id=segment_id)
            listed = {*hosts, *(before.hosts if before and keep else ())}
            after = PublishedSegment(id=segment_id, hosts=tuple(sorted(listed)))
            if before is None:
                PUBLISHED_SEGMENTS.insert(tx, [after])
            elif before != after:
                PUBLISHED_SEGMENTS.save(tx, before, after)
            return listed

        return self._database.write(work)


def _own_aggregate(segment_id: str) -> str:
    return str(uuid5(UUID(segment_id), "aggregate"))
