"""Follows the reply to a packet that was delivered.

The reply depends on what connection tracking remembers of the way there, and ovn-trace remembers
nothing. So each translation is undone here, and a new trace goes on from that place. A stateful
group lets the reply pass its port. A stateless one judges it by its rules, like any packet.
"""

from dataclasses import replace
from typing import NoReturn

from kaon.doctor.findings import Subject
from kaon.doctor.trace import acls, outside_ovn
from kaon.doctor.trace.endpoints import Endpoint
from kaon.doctor.trace.lookups import Lookups
from kaon.doctor.trace.ovn_trace import NEW, REPLY, Packet, Stage
from kaon.doctor.trace.report import DELIVERED, Ending, dropped
from kaon.doctor.trace.trace import STRANGER_MAC, Trace, Translation
from kaon.networking.model import spans
from kaon.networking.model.port_addresses import LocatedPort
from kaon.networking.model.ports import GATEWAY
from kaon.networking.model.security import SecurityGroup


class WayBack(Trace):
    def __init__(self, lookups: Lookups, there: Trace, asked: Packet) -> None:
        """`asked` is the packet as its sender sent it."""
        arrived = there.packet
        reply = replace(
            arrived, source=arrived.destination, destination=arrived.source, is_reply=True
        )
        replier = Endpoint([there.receiver] if there.receiver else [], reply.source)
        super().__init__(lookups, replier, replace(there.source, address=asked.source), reply)
        self._there, self._asked, self._to_undo = there, asked, list(there.translations)
        self._replier_group = _a_group(lookups, replier)
        self._asker_group = _a_group(lookups, there.source)
        self._later_state = _state(self._asker_group, REPLY)

    def follow(self) -> NoReturn:
        there = self._there
        if there.receiver:
            self._first_state = _state(self._replier_group, self._later_state)
            self._leave_guest(there.receiver)
        self._first_state, self._on = self._later_state, there._on
        if there.answer:
            self._topology, self._routers_met = there._topology, 1
            self.report.tell("router", f"Answered by {self._router}", self._router)
            self._walk(there.answer)
        self._return_from_outside()

    def _return_from_outside(self) -> NoReturn:
        """By the network on which the packet left."""
        on, address = self._on, self.packet.destination
        next_hop, condition = address, ""
        if not self._lookups.neighbour(on, address):
            own = (each.ip_address for each in on.addresses)
            next_hop = next(a for a in own if spans.version(a) == spans.version(address))
            condition = f", if the routers there send {address} to {next_hop}"
        self.report.tell("outside", f"Sent from outside the cloud{condition}")
        self._send(on, next_hop, outside_ovn.localnet_of(on), STRANGER_MAC)

    def _in_switch(self, stage: Stage) -> None:
        if stage.inport in (port.id for port in self.source.ports) and self._replier_group:
            if self._replier_group.stateful:
                self._let_pass("out", self._replier_group)
            self._replier_group, self._first_state = None, self._later_state
        askers = self._destination.ports
        if askers and stage.outport == askers[0].id:
            self._undo_in_switch()
            self._check_source()
            if self._asker_group and self._asker_group.stateful:
                self._let_pass("in", self._asker_group)
                raise self._arrival(askers[0])
            # A stateless rule has matched. ovn-trace would go on with the last port's state.
            if stage.name == "ls_out_pre_acl" and "outport == @" in stage.match:
                acls.follow(self._lookups, self.report, stage, self.packet)
                raise self._arrival(askers[0])
        super()._in_switch(stage)

    def _let_pass(self, way: str, group: SecurityGroup) -> None:
        subject = Subject.of("security_group", group)
        self.report.tell("security_group", f"Let {way} by {subject}, as a reply", subject)

    def _enter_router(self, located: LocatedPort) -> None:
        super()._enter_router(located)
        if self._undo("source", self.packet.destination):
            self._walk(self._stages_from_router(located))

    def _leave_router(self) -> None:
        super()._leave_router()
        if self._undo("destination", self.packet.source):
            self._send(self._on, self._next_hop, self._on.id, self._on.port.mac_address)

    def _undo(self, field: str, address: str) -> bool:
        """If this gateway, or its like on the network, gave `address` to that field."""
        if self._on.port.device_owner != GATEWAY:
            return False
        here = self._router.id, self._on.network.id
        for each in self._to_undo:
            if (each.field, each.after, each.place) == (field, address, here):
                self._reverse(each, self._router)
                return True
        return False

    def _undo_in_switch(self) -> None:
        """The sender's own host serves a port forwarding of its router."""
        for each in [each for each in self._to_undo if not each.place]:
            self._reverse(each)

    def _reverse(self, translation: Translation, *objects: Subject) -> None:
        self._to_undo.remove(translation)
        field = "destination" if translation.field == "source" else "source"
        text = f"{translation.kind} undone: the {field} {translation.after} becomes"
        self.report.tell("nat", f"{text} {translation.before}", *objects)
        self.packet = self.packet.with_address(field, translation.before)

    def _check_source(self) -> None:
        if (actual := self.packet.source) != (expected := self._asked.destination):
            text = (
                f"it comes from {actual}, and the sender expects it from {expected}."
                " It has not passed the same routers as on the way there."
            )
            raise dropped("nat", text)

    def _flooded(self) -> Ending:
        ending = super()._flooded()
        if ending.outcome == DELIVERED:
            self._undo_in_switch()
            self._check_source()
        return ending


def _a_group(lookups: Lookups, end: Endpoint) -> SecurityGroup | None:
    """A port's groups are all stateful, or all stateless."""
    filtered = end.ports and end.port.port.port_security_enabled and not end.port.port.is_external
    return next(iter(lookups.groups_of(end.port.id)), None) if filtered else None


def _state(group: SecurityGroup | None, otherwise: str) -> str:
    """What connection tracking says of the reply, at a port of this group."""
    if not group:
        return otherwise
    return REPLY if group.stateful else NEW
