"""Carries what the hosts say into the store: who lives, which ports are up, which paths work."""

import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Protocol

import structlog

from kaon.networking.model.ports import ACTIVE, PORTS
from kaon.networking.model.routers import ROUTERS
from kaon.networking.model.topology import outsides_by_id, routers_on
from kaon.networking.operations.agents import record_chassis, record_reports, stored_chassis
from kaon.networking.subjects.ports import status, virtual_ips
from kaon.networking.subjects.routers import (
    distribution,
    external_ports,
    health,
    scheduling,
    standing,
)
from kaon.networking.subjects.routers.standing import Member
from kaon.ovn import announcements, balancers, floating_ips
from kaon.ovn.bfd import BfdSessions, handover
from kaon.ovn.chassis import HEARTBEAT, ChassisMonitor
from kaon.ovn.live_migration import MigrationTargets
from kaon.ovn.metadata_agents import MetadataAgents
from kaon.ovn.neighbours import Neighbours
from kaon.ovn.northbound import Northbound
from kaon.ovn.overtaken import OvertakenHosts
from kaon.ovn.rows import Owner
from kaon.ovn.southbound import Southbound, remove_chassis
from kaon.ovn.tunnels import Tunnels
from kaon.ovsdb.client import Client, Forbidden, Operation, Refused
from kaon.ovsdb.replica import Change
from kaon.settings import Settings
from kaon.store.database import Database
from kaon.store.transaction import Transaction

log = structlog.get_logger()

# A new leader looks at all ports, and changes go out in between.
PORTS_A_STEP = 2000


class Leader(Protocol):
    """The writes that only the leading controller may make."""

    def transact(self, operations: list[Operation]) -> None: ...

    def transact_south(self, operations: list[Operation]) -> None: ...

    def record(self, work: Callable[[Transaction], object], *, durable: bool = False) -> None: ...


class Observer:
    def __init__(
        self,
        database: Database,
        settings: Settings,
        northbound: Northbound,
        south: Client,
        southbound: Southbound,
        metadata: MetadataAgents,
        leader: Leader,
    ) -> None:
        self._database = database
        self._settings = settings
        self._leader = leader
        self._southbound = southbound
        self._chassis = ChassisMonitor(self._southbound, database.read(stored_chassis), settings)
        self._bfd = BfdSessions(self._southbound)
        self._overtaken = OvertakenHosts(self._southbound)
        self._tunnels = Tunnels(self._southbound, database.read(standing.load), settings)
        self._metadata = metadata
        self._migrations = MigrationTargets(self._southbound, self._metadata)
        self._neighbours = Neighbours(database, northbound, south)
        self._floating_ips = floating_ips.FloatingIps(database, settings, northbound)
        self._members = balancers.Members(database, settings, northbound)
        self._announcements = announcements.Announcements(
            database, settings, northbound, self._southbound
        )
        self._last_heartbeat = time.monotonic()
        self._reschedule(set())

    @property
    def is_behind(self) -> bool:
        return bool(self._southbound.changed_ports)

    def before_first_pass(self, missed: Iterable[Change]) -> None:
        """With what changed in the northbound database before there was an observer."""
        for change in missed:
            self._neighbours.on_northbound_change(change)
        self._record_members()
        if self._settings.neighbour_age_seconds and (renewals := self._neighbours.renewals()):
            self._write_south(renewals, "OVN refused to renew routers' neighbours")

    def after_first_pass(self) -> None:
        """What the store shows as in place may have lost its claim while nobody watched."""
        self._southbound.changed_ports.update(self._database.read(status.active_ids))
        self._southbound.changed_ports.update(self._database.read(virtual_ips.shown_ids))

    def before_changes(self, owners: Iterable[Owner]) -> None:
        """Called with the objects whose rows are about to be written."""
        if self._southbound.sessions and (ids := [o.id for o in owners if o.kind == "router"]):
            routers = self._database.read(partial(outsides_by_id, router_ids=ids))
            moving = self._bfd.about_to_move(routers.values())
            writes = [handover(*session) for session in moving]
            if writes and self._write_south(writes, "OVN refused a change to BFD sessions"):
                self._bfd.note_handover(moving)

    def after_changes(self, marked: set[Owner]) -> None:
        """Called with the objects that requests changed, once OVN has them."""
        self._neighbours.note(marked)
        # A claim may fit a port's new host, or its new admin state.
        port_ids = {owner.id for owner in marked if owner.kind == "port"}
        self._southbound.changed_ports.update(self._southbound.claims(port_ids))
        self._southbound.changed_ports.update(self._southbound.virtual_hosts(port_ids))
        self._announcements.after_changes(port_ids)
        if names := {owner.id for owner in marked if owner.kind == "agent"}:
            for name in names - {agent.id for agent in self._database.read(stored_chassis)}:
                if self._chassis.forget(name):
                    self._write_south(remove_chassis(name), "OVN refused to remove a chassis")
            self._reschedule(names)
            self._metadata.look_again()
        else:
            self._follow({owner.id for owner in marked if owner.kind == "router"}, port_ids)

    def step(self) -> None:
        self._tunnels.look()
        self._chassis.give_up_on(self._tunnels.settle_doubts())
        reports, altered = self._chassis.news()
        if reports:
            self._leader.record(partial(record_chassis, reports=reports, settings=self._settings))
        if altered:
            self._reschedule(altered)
            self._tunnels.settle_doubts()
        if members := self._tunnels.changes():
            self._reschedule(set(members), members)
        if beats := self._metadata.beats():
            self._leader.record(partial(record_reports, reports=beats))
        if changed := self._southbound.changed_ports:
            self._record_ports({changed.pop() for _ in range(min(len(changed), PORTS_A_STEP))})
        if ready := self._migrations.ready():
            self._leader.record(
                partial(status.record_ready_at_destination, hosts_by_port=ready), durable=True
            )
        self._record_members()
        if gateways := self._announcements.changes():
            self._leader.record(partial(announcements.record, announces=gateways))
        if ways := self._floating_ips.outdated():
            self._leader.record(partial(floating_ips.record, ways=ways))
        self._write()

    def _record_members(self) -> None:
        if changes := self._members.changes():
            self._leader.record(partial(balancers.record, changes=changes), durable=True)

    def _write(self) -> None:
        writes = self._bfd.writes()
        is_time = time.monotonic() >= self._last_heartbeat + self._chassis.interval
        needs = [
            each.need_heartbeat() for each in (self._migrations, self._tunnels, self._announcements)
        ]
        if is_time or any(needs):
            self._last_heartbeat = time.monotonic()
            writes.north += [HEARTBEAT] if self._southbound.chassis else []
        if writes.north:
            self._leader.transact(writes.north)
        if writes.south:
            self._write_south(writes.south, "OVN refused a change to BFD sessions")
        if nudges := self._overtaken.nudges():
            self._write_south(nudges, "OVN refused to have a gateway's old host recompute")
        if deletions := self._neighbours.deletions():
            self._write_south(deletions, "OVN refused to forget a neighbour's old MAC")

    def _write_south(self, operations: list[Operation], complaint: str) -> bool:
        """An operator's own OVN may let Kaon only read there, and all else must go on."""
        try:
            self._leader.transact_south(operations)
        except (Forbidden, Refused) as refusal:
            log.error(complaint, cause=str(refusal))
            return False
        return True

    def _follow(self, router_ids: set[str], port_ids: set[str]) -> None:
        """After these changed. A router's hosts must also suit the external ports behind it."""
        network_ids = self._database.read(partial(external_ports.networks_of, port_ids=port_ids))
        if not (router_ids or network_ids):
            return
        router_ids.update(self._database.read(partial(routers_on, network_ids=network_ids)))
        if served := self._database.read(lambda tx: scheduling.served_physnets(tx, router_ids)):
            work = partial(scheduling.schedule, settings=self._settings, router_ids=served.keys())
            self._leader.record(work, durable=True)
        self._watch()

    def _watch(self) -> None:
        self._chassis.watch_closely(self._database.read(scheduling.last_live_hosts))
        self._tunnels.follow(self._database.read(standing.load))

    def _reschedule(self, altered: set[str], members: Mapping[str, Member] | None = None) -> None:
        """After these hosts came, went or changed. `members` are to be stored first."""

        def work(tx: Transaction) -> None:
            standing.save(tx, members or {})
            carried = scheduling.carried_by(tx, altered)
            ROUTERS.mark(tx, (gateway.router_id for gateway in carried))
            self._southbound.changed_ports.update(gateway.port_id for gateway in carried)
            scheduling.schedule(tx, self._settings)
            PORTS.mark(tx, external_ports.all_ids(tx) if altered else ())

        self._leader.record(work, durable=True)
        if self._floating_ips.have_hosts_changed():
            self._leader.record(floating_ips.reconsider_all)
        self._watch()

    def _record_ports(self, port_ids: set[str]) -> None:
        claims = self._southbound.claims(port_ids, self._chassis.dead)
        sessions = self._southbound.sessions
        for port_id in port_ids:
            self._bfd.note(port_id)
        if gateways := self._database.read(
            lambda tx: health.outdated(tx, port_ids, claims, sessions)
        ):
            self._leader.record(partial(health.record, gateways=gateways))
        due = self._database.read(lambda tx: status.outdated(tx, port_ids, claims))
        # Only the step up waits: a guest that runs does not lose its port with the agent.
        for port_id in self._metadata.unserved_by_holders([p for p in due if due[p] == ACTIVE]):
            del due[port_id]
        if due:
            self._leader.record(lambda tx: status.record(tx, due.keys(), claims), durable=True)
        hosts = self._southbound.virtual_hosts(port_ids)
        if moved := self._database.read(lambda tx: virtual_ips.outdated(tx, port_ids, hosts)):
            self._leader.record(lambda tx: virtual_ips.record(tx, moved.keys(), hosts))
            if self._settings.distributes_floating_ips:
                self._leader.record(partial(distribution.reconsider, port_ids=moved.keys()))
