"""Follows the packet from end to end.

ovn-trace knows what the logical flows do with a frame, and no more. What comes before and after
them is worked out here: the guest's choice of a next hop, the answers to ARP, whether hosts have
the ports, and what lies on physical networks. It never learns a neighbour, so where a router would
ask for one, the trace ends and another begins at that router's port.
"""

import re
from dataclasses import dataclass, replace
from typing import NoReturn

from kaon.doctor.findings import Subject, blank, shell
from kaon.doctor.trace import acls, metadata, outside_ovn, ovn_trace, routing, virtual_ips
from kaon.doctor.trace.endpoints import Endpoint
from kaon.doctor.trace.lookups import Lookups
from kaon.doctor.trace.ovn_trace import NEW, Packet, Stage
from kaon.doctor.trace.report import DELIVERED, UNKNOWN, Ending, Report, Step, dropped
from kaon.errors import Unavailable
from kaon.networking.model import spans
from kaon.networking.model.port_addresses import LocatedPort
from kaon.networking.model.ports import GATEWAY
from kaon.networking.model.topology import Topology
from kaon.ovn.compile.port_forwardings import LINK_ENDS
from kaon.ovn.compile.routers import port_name

MAX_ROUTERS = 16
# For a sender or a receiver on the physical network.
STRANGER_MAC = "02:00:00:00:00:00"

_ADDRESS = r"([0-9a-f.:]+)"
_ROUTE = re.compile(r"ip[46]\.dst == ([0-9a-f.:]+/\d+)")
# With connection tracking, and without.
_NAT = rf"(?:ct_[sd]nat\w*\()?ip[46]\.(src|dst) ?= ?{_ADDRESS}[);]"
_FORWARDING = r"ct_lb\w*\(backends=([0-9.]+):(\d+)"


@dataclass(frozen=True)
class Translation:
    kind: str
    field: str
    before: str
    after: str
    # The IDs of the router and of its gateway's network. None if a switch did it.
    place: tuple[str, str] | None


class Trace:
    def __init__(
        self, lookups: Lookups, source: Endpoint, destination: Endpoint, packet: Packet
    ) -> None:
        self._lookups, self.source, self._destination = lookups, source, destination
        self.packet, self.report = packet, Report()
        # The port by which the packet entered its network, and whom it is sent to there.
        self._on: LocatedPort
        self._next_hop = ""
        # The last router that it entered, and what that has decided.
        self._topology: Topology
        self._route = self._way_out = ""
        self._paths = self._routers_met = 0
        # What connection tracking says of it when first asked, and after that.
        self._first_state = self._later_state = NEW
        # For the way back: who got the packet, or the stages of a router's own answer to it.
        self.receiver: LocatedPort | None = None
        self.answer: list[Stage] = []
        self.translations: list[Translation] = []

    @property
    def _router(self) -> Subject:
        return Subject.of("router", self._topology.router)

    def follow(self) -> NoReturn:
        """Always ends by raising an `Ending`."""
        end = self._destination
        if end.floating and not end.ports:
            floating = Subject("floatingip", end.floating.id, end.address)
            if end.floating.forwards_ports:
                protocol, port = self.packet.protocol.upper(), self.packet.port
                what = f"{protocol} port {port}" if port else "pings"
                command = shell("openstack floating ip port forwarding list", floating.id)
                text = f"floating IP {end.address} forwards no {what}."
                raise dropped("nat", text, floating, command=command)
            command = shell("openstack floating ip set --port", blank("GUEST_PORT"), floating.id)
            text = f"floating IP {end.address} is not associated with a port."
            raise dropped("nat", text, floating, command=command)
        if self.source.ports:
            sender = virtual_ips.sender(self._lookups, self.report, self.source)
            self.source = replace(self.source, ports=[sender])
            self._leave_guest(sender)
        else:
            self._come_from_outside()

    def _leave_guest(self, located: LocatedPort) -> NoReturn:
        port = located.port
        subject, network = Subject.of("port", port), Subject.of("network", located.network)
        host = f", on {port.binding_host_id}" if port.binding_host_id else ""
        self.report.tell("port", f"Sent by {subject} into {network}{host}", subject, network)
        outside_ovn.check_plugged(self._lookups, self.report, port)
        if metadata.is_for_service(self._lookups.settings, self.packet):
            raise metadata.ending(self._lookups, port, self.packet)
        if not (next_hop := outside_ovn.guests_next_hop(located, self.packet)):
            text = (
                f"the guest of {subject} has no route to {self.packet.destination}, since its"
                " subnet has no gateway_ip and no host route there."
            )
            raise dropped("route", text, subject)
        inport = outside_ovn.localnet_of(located) if port.is_external else port.id
        self._send(located, next_hop, inport, port.mac_address)

    def _come_from_outside(self) -> NoReturn:
        end, sender = self._destination, self.packet.source
        self.report.tell("outside", f"Sent from outside the cloud, since no port has {sender}")
        if not (entrance := self._entrance(end.port)):
            subject = Subject.of("port", end.port.port)
            command = shell(
                "openstack floating ip create --port", subject.id, blank("EXTERNAL_NETWORK")
            )
            text = f"nothing leads from outside to {end.address} of {subject}."
            may_float = not end.floating and spans.version(sender) == 4
            raise dropped("route", text, subject, command=command if may_float else None)
        self._send(*entrance, outside_ovn.localnet_of(entrance[0]), STRANGER_MAC)

    def _entrance(self, located: LocatedPort) -> outside_ovn.Entrance | None:
        return outside_ovn.entrance(self._lookups, self._destination, located, self.packet.source)

    def _send(self, on: LocatedPort, next_hop: str, inport: str, mac: str) -> NoReturn:
        self._on, self._next_hop = on, next_hop
        if neighbour := self._neighbour():
            outside_ovn.check_enabled(self._lookups, neighbour.port)
        elif not on.physnet or self._routers_met:
            raise self._flooded()
        if neighbour and neighbour.id == inport:  # a gateway turns it round by itself
            self._enter_router(on)
            self._walk(self._stages_from_router(on))
        self._walk(self._stages(inport, mac, neighbour.port.mac_address if neighbour else None))

    def _neighbour(self) -> LocatedPort | None:
        found = self._lookups.neighbour(self._on, self._next_hop)
        return found and virtual_ips.holder(self._lookups, found, self._next_hop)

    def _stages(self, inport: str, mac: str, to_mac: str | None) -> list[Stage]:
        frame = ovn_trace.Frame(inport, mac, to_mac or STRANGER_MAC)
        states = self._first_state, self._later_state
        if not (stages := ovn_trace.run(self._lookups.settings, self.packet, frame, states)):
            raise Unavailable(f"OVN does not have port {inport} yet. See `kaon ovn status`.")
        return stages

    def _stages_from_router(self, entrance: LocatedPort) -> list[Stage]:
        """Those that follow its admission by this port."""
        stages = self._stages(port_name(entrance.id), STRANGER_MAC, entrance.port.mac_address)
        return stages[1:] or stages

    def _walk(self, stages: list[Stage]) -> NoReturn:
        for number, stage in enumerate(stages, start=1):
            if forwarding := stage.find(_FORWARDING):
                self._forward(stage, forwarding[1], int(forwarding[2]))
            if stage.name == "lr_in_ip_input":
                self._stop_if_answered(stage, stages[number:])
            elif stage.name.startswith("lr_"):
                self._in_router(stage)
            else:
                self._in_switch(stage)
        raise self._discarded(stages[-1])

    def _in_switch(self, stage: Stage) -> None:
        if stage.name.removesuffix("_eval") in ("ls_in_acl", "ls_out_acl"):
            acls.follow(self._lookups, self.report, stage, self.packet)
        if stage.find('outport = "_MC_') or (
            stage.name == "ls_in_l2_unknown" and stage.find("drop")
        ):
            raise self._flooded()
        if output := stage.find(r'/\* output to "([^"]+)", type "(?!patch)'):
            raise self._arrival(self._lookups.port(output[1]))

    def _in_router(self, stage: Stage) -> None:
        if stage.name == "lr_in_admission":
            if not stage.inport.endswith(LINK_ENDS):  # a front is told as a part of its router
                self._enter_router(self._lookups.port(stage.inport))
        elif stage.name.startswith(("lr_in_ip_routing", "lr_in_policy")):
            self._note_route(stage)
        elif self._way_out:
            self._leave_router()
        if "nat" in stage.name and (nat := stage.find(_NAT)):
            self._translate("source" if nat[1] == "src" else "destination", nat[2])
        # A router may have learnt VRRP's MAC for a virtual IP, which ovn-trace would only flood.
        if stage.name == "lr_in_arp_request" and (
            stage.find("(arp|nd_ns) {")
            or virtual_ips.reserving(self._lookups, self._on, self._next_hop)
        ):
            self._find_neighbour()

    def _enter_router(self, located: LocatedPort) -> None:
        if self._routers_met and located.id == self._on.id:
            routing.note_hairpin(self.report, self._topology, located)
        self._on, self._topology = located, self._lookups.router(located.port.device_id)
        self._routers_met += 1
        if self._routers_met > MAX_ROUTERS:
            text = f"it has met {MAX_ROUTERS} routers, so their routes form a loop."
            raise dropped("route", text, self._router)
        if not self._passes_own_host("In", floating_ip_address=self.packet.destination):
            routing.pass_gateway(self.report, self._topology, located.id, self.packet.source)

    def _passes_own_host(self, way: str, **address: str) -> bool:
        """Whether it crosses a gateway with a floating IP that is distributed."""
        if self._on.port.device_owner != GATEWAY:
            return False
        for floating in self._lookups.floating_ips(router_id=self._topology.router.id, **address):
            if floating.distributed and floating.port_id:
                port = self._lookups.port(floating.port_id).port
                routing.pass_own_host(self.report, way, floating, port, self._on)
                return True
            if reason := floating.centralized_reason:
                note = f"Floating IP {floating.floating_ip_address} is not distributed. {reason}"
                self.report.notes.append(note)
        return False

    def _stop_if_answered(self, stage: Stage, rest: list[Stage]) -> None:
        """From here on, ovn-trace would follow the answer."""
        if stage.find(r"(tcp_reset|icmp[46](_error)?) ?{"):
            raise self._discarded(stage)
        if stage.find(r"ip[46]\.dst <-> ip[46]\.src"):
            self.answer = rest
            raise self._arrival(self._on, answered_by=self._router)

    def _note_route(self, stage: Stage) -> None:
        if stage.name == "lr_in_ip_routing" and (route := _ROUTE.search(stage.match)):
            choice = stage.find(r".* = select\((.*)\)")
            self._route, self._paths = route[1], len(choice[1].split(",")) if choice else 1
        if hop := stage.find(rf"(?:xx)?reg0 = (?:ip[46]\.dst|{_ADDRESS});"):
            self._next_hop = hop[1] or self.packet.destination
        if way_out := stage.find('outport = "([^"]+)"'):
            self._way_out = "" if way_out[1].endswith(LINK_ENDS) else way_out[1]

    def _leave_router(self) -> None:
        self._on, self._way_out = self._lookups.port(self._way_out), ""
        router, far_end = self._router, self.packet.destination
        network = Subject.of("network", self._on.network)
        via = "" if self._next_hop == far_end else f" via {self._next_hop}"
        among = f", one of {self._paths} paths" if self._paths > 1 else ""
        text = f"Routed by {router} to {network}: {self._route}{via}{among}"
        self.report.tell("router", text, router, network)
        outside_ovn.check_enabled(self._lookups, self._on.port)
        if not self._passes_own_host("Out", fixed_ip_address=self.packet.source):
            routing.pass_gateway(self.report, self._topology, self._on.id, far_end, self._next_hop)

    def _find_neighbour(self) -> NoReturn:
        """ovn-trace follows the router's question, and so never gets to the packet's NAT."""
        if outside := self._lookups.translation(self._topology, self._on.id, self.packet.source):
            self._translate("source", outside)
        self._send(self._on, self._next_hop, self._on.id, self._on.port.mac_address)

    def _translate(self, field: str, address: str) -> None:
        before = getattr(self.packet, field)
        if before == address:  # a stateless NAT is written in two stages
            return
        kind = "DNAT" if field == "destination" else "SNAT"
        self.report.tell("nat", f"{kind}: the {field} {before} becomes {address}", self._router)
        place = self._router.id, self._on.network.id
        self.translations.append(Translation(kind, field, before, address, place))
        self.packet = self.packet.with_address(field, address)

    def _forward(self, stage: Stage, address: str, port: int) -> None:
        kind, before = "Port forwarding", self.packet.destination
        text = f"{kind}: the destination {before}:{self.packet.port} becomes {address}:{port}"
        self.report.tell("nat", text)
        place = (self._router.id, self._on.network.id) if stage.name.startswith("lr_") else None
        self.translations.append(Translation(kind, "destination", before, address, place))
        self.packet = replace(self.packet, destination=address, port=port)

    def _arrival(self, located: LocatedPort, answered_by: Subject | None = None) -> Ending:
        port = located.port
        subject, address = answered_by or Subject.of("port", port), self.packet.destination
        network = Subject.of("network", located.network)
        if answered_by:
            reached = {each.network.id for each in self._topology.ports}
        else:
            outside_ovn.check_plugged(self._lookups, self.report, port)
            reached, self.receiver = {port.network_id}, located
            if self._next_hop != address:
                text = f"Handed to {subject}, the next hop. Its guest decides the rest."
                return Ending(UNKNOWN, Step("port", text, (subject,)))
        expected = {each.network.id for each in self._destination.ports}
        if expected and not expected & reached:
            text = f"it reaches {subject}, which has {address} on {network}, and goes no further."
            return dropped("port", text, subject, network)
        host = f", on {port.binding_host_id}" if port.binding_host_id and not answered_by else ""
        if not answered_by:
            virtual_ips.tell_holder(self._lookups, self.report, located, address)
        return Ending(DELIVERED, Step(subject.type, f"Delivered to {subject}{host}.", (subject,)))

    def _flooded(self) -> Ending:
        """No port of the switch is the next hop."""
        network, physnet = Subject.of("network", self._on.network), self._on.physnet
        expected, address = self._destination.ports, self.packet.destination
        if neighbour := self._neighbour():
            outside_ovn.check_enabled(self._lookups, neighbour.port)
            if neighbour.port.is_external:
                return self._arrival(neighbour)
        if not physnet:
            text = f"nothing on {network} answers for {self._next_hop}."
            if self._next_hop != address:
                text = f"there is no route to {address}, since {text} It needs a router there."
            return dropped("route", text, network)
        if expected and not any(map(self._entrance, expected)):
            if self._routers_met:
                more = f" Its route {self._route} leads out of the cloud."
                return routing.no_route(self._topology, address, expected, more)
            text = (
                f"there is no route to {address}, since {network} has no router that leads there."
            )
            return dropped("route", text, network)
        text = f"the physical network {physnet}, for {self._next_hop}."
        # Without a router of Kaon's, the guest's gateway may well be nobody's.
        if expected or not (self._routers_met or self._next_hop == address):
            step = Step("outside", f"Handed to {text} Its routers decide the rest.", (network,))
            return Ending(UNKNOWN, step)
        return Ending(DELIVERED, Step("outside", f"Delivered to {text}", (network,)))

    def _discarded(self, last: Stage) -> Ending:
        address = self.packet.destination
        if last.name.startswith("lr_") and routing.is_own(self._topology, address):
            text = f"{address} is {self._router} itself, which only answers pings."
            return dropped("router", text, self._router)
        if last.name == "lr_in_ip_routing":
            return routing.no_route(self._topology, address, self._destination.ports)
        if last.name.endswith("port_sec"):
            port = Subject.of("port", self._lookups.port(last.outport or last.inport).port)
            return dropped("port", f"the port security of {port} refuses its addresses.", port)
        return dropped("ovn", f"by OVN's stage {last.name}, on: {last.match}")
