"""Follows the packet from end to end.

ovn-trace knows what the logical flows do with a frame, and no more. What comes before and after
them is worked out here: the guest's choice of a next hop, the answers to ARP, whether hosts have
the ports, and what lies on physical networks. It never learns a neighbour, so where a router would
ask for one, the trace ends and another begins at that router's port.
"""

import re
from dataclasses import replace
from typing import NoReturn

from kaon.doctor.findings import Subject, shell
from kaon.doctor.trace import acls, metadata, outside_ovn, ovn_trace, routing
from kaon.doctor.trace.endpoints import Endpoint
from kaon.doctor.trace.lookups import Lookups
from kaon.doctor.trace.ovn_trace import Packet, Stage
from kaon.doctor.trace.report import DELIVERED, UNKNOWN, Ending, Report, Step, dropped
from kaon.errors import Unavailable
from kaon.networking.model import spans
from kaon.networking.model.port_addresses import LocatedPort
from kaon.networking.model.ports import GATEWAY
from kaon.networking.model.topology import Topology
from kaon.ovn.compile.port_forwardings import LINK_ENDS

MAX_ROUTERS = 16
# For a sender or a receiver on the physical network.
STRANGER_MAC = "02:00:00:00:00:00"

_ADDRESS = r"([0-9a-f.:]+)"
_ROUTE = re.compile(r"ip[46]\.dst == ([0-9a-f.:]+/\d+)")
# With connection tracking, and without.
_NAT = rf"(?:ct_[sd]nat\w*\()?ip[46]\.(src|dst) ?= ?{_ADDRESS}[);]"
_FORWARDING = r"ct_lb\w*\(backends=([0-9.]+):(\d+)"


class Trace:
    def __init__(
        self, lookups: Lookups, source: Endpoint, destination: Endpoint, packet: Packet
    ) -> None:
        self._lookups, self._source, self._destination = lookups, source, destination
        self._packet, self.report = packet, Report()
        # The port by which the packet entered its network, and whom it is sent to there.
        self._on: LocatedPort
        self._next_hop = ""
        # The last router that it entered, and what that has decided.
        self._topology: Topology
        self._route = self._way_out = ""
        self._paths = self._routers_met = 0

    @property
    def _router(self) -> Subject:
        return Subject.of("router", self._topology.router)

    def follow(self) -> NoReturn:
        """Always ends by raising an `Ending`."""
        end = self._destination
        if end.floating and not end.ports:
            floating = Subject("floatingip", end.floating.id, end.address)
            if end.floating.forwards_ports:
                protocol, port = self._packet.protocol.upper(), self._packet.port
                what = f"{protocol} port {port}" if port else "pings"
                command = shell("openstack floating ip port forwarding list", floating.id)
                text = f"floating IP {end.address} forwards no {what}."
                raise dropped("nat", text, floating, command=command)
            command = shell("openstack floating ip set --port PORT", floating.id)
            text = f"floating IP {end.address} is not associated with a port."
            raise dropped("nat", text, floating, command=command)
        if self._source.ports:
            self._leave_guest(self._source.port)
        else:
            self._come_from_outside()

    def _leave_guest(self, located: LocatedPort) -> NoReturn:
        port = located.port
        subject, network = Subject.of("port", port), Subject.of("network", located.network)
        host = f", on {port.binding_host_id}" if port.binding_host_id else ""
        self.report.tell("port", f"Sent by {subject} into {network}{host}", subject, network)
        outside_ovn.check_plugged(self._lookups, self.report, port)
        if metadata.is_for_service(self._lookups.settings, self._packet):
            raise metadata.ending(self._lookups, port, self._packet)
        if not (next_hop := outside_ovn.guests_next_hop(located, self._packet)):
            text = (
                f"the guest of {subject} has no route to {self._packet.destination}, since its"
                " subnet has no gateway_ip and no host route there."
            )
            raise dropped("route", text, subject)
        inport = outside_ovn.localnet_of(located) if port.is_external else port.id
        self._send(located, next_hop, inport, port.mac_address)

    def _come_from_outside(self) -> NoReturn:
        end, sender = self._destination, self._packet.source
        self.report.tell("outside", f"Sent from outside the cloud, since no port has {sender}")
        if not (entrance := self._entrance(end.port)):
            subject = Subject.of("port", end.port.port)
            command = shell("openstack floating ip create NETWORK --port", subject.id)
            text = f"nothing leads from outside to {end.address} of {subject}."
            may_float = not end.floating and spans.version(sender) == 4
            raise dropped("route", text, subject, command=command if may_float else None)
        self._send(*entrance, outside_ovn.localnet_of(entrance[0]), STRANGER_MAC)

    def _entrance(self, located: LocatedPort) -> outside_ovn.Entrance | None:
        return outside_ovn.entrance(self._lookups, self._destination, located, self._packet.source)

    def _send(self, on: LocatedPort, next_hop: str, inport: str, mac: str) -> NoReturn:
        self._on, self._next_hop = on, next_hop
        if neighbour := self._lookups.neighbour(on.network.id, next_hop):
            outside_ovn.check_enabled(self._lookups, neighbour.port)
        elif not on.physnet or self._routers_met:
            raise self._flooded()
        macs = mac, neighbour.port.mac_address if neighbour else STRANGER_MAC
        if not (stages := ovn_trace.run(self._lookups.settings, self._packet, inport, macs)):
            raise Unavailable(f"OVN does not have port {inport} yet. See `kaon ovn status`.")
        for stage in stages:
            if forwarding := stage.find(_FORWARDING):
                self._forward(forwarding[1], int(forwarding[2]))
            if stage.name.startswith("lr_"):
                self._in_router(stage)
            else:
                self._in_switch(stage)
        raise self._discarded(stages[-1])

    def _in_switch(self, stage: Stage) -> None:
        if stage.name.removesuffix("_eval") in ("ls_in_acl", "ls_out_acl"):
            acls.follow(self._lookups, self.report, stage, self._packet)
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
        elif stage.name == "lr_in_ip_input":
            self._stop_if_answered(stage)
        elif stage.name.startswith(("lr_in_ip_routing", "lr_in_policy")):
            self._note_route(stage)
        elif self._way_out:
            self._leave_router()
        if "nat" in stage.name and (nat := stage.find(_NAT)):
            self._translate("source" if nat[1] == "src" else "destination", nat[2])
        if stage.name == "lr_in_arp_request" and stage.find("(arp|nd_ns) {"):
            self._find_neighbour()

    def _enter_router(self, located: LocatedPort) -> None:
        self._on, self._topology = located, self._lookups.router(located.port.device_id)
        self._routers_met += 1
        if self._routers_met > MAX_ROUTERS:
            text = f"it has met {MAX_ROUTERS} routers, so their routes form a loop."
            raise dropped("route", text, self._router)
        if not self._passes_own_host("In", floating_ip_address=self._packet.destination):
            routing.pass_gateway(self.report, self._topology, located.id, self._packet.source)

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

    def _stop_if_answered(self, stage: Stage) -> None:
        """From here on, ovn-trace would follow the answer."""
        if stage.find(r"(tcp_reset|icmp[46](_error)?) ?{"):
            raise self._discarded(stage)
        if stage.find(r"ip[46]\.dst <-> ip[46]\.src"):
            raise self._arrival(self._on, answered_by=self._router)

    def _note_route(self, stage: Stage) -> None:
        if stage.name == "lr_in_ip_routing" and (route := _ROUTE.search(stage.match)):
            choice = stage.find(r".* = select\((.*)\)")
            self._route, self._paths = route[1], len(choice[1].split(",")) if choice else 1
        if hop := stage.find(rf"(?:xx)?reg0 = (?:ip[46]\.dst|{_ADDRESS});"):
            self._next_hop = hop[1] or self._packet.destination
        if way_out := stage.find('outport = "([^"]+)"'):
            self._way_out = "" if way_out[1].endswith(LINK_ENDS) else way_out[1]

    def _leave_router(self) -> None:
        self._on, self._way_out = self._lookups.port(self._way_out), ""
        router, far_end = self._router, self._packet.destination
        network = Subject.of("network", self._on.network)
        via = "" if self._next_hop == far_end else f" via {self._next_hop}"
        among = f", one of {self._paths} paths" if self._paths > 1 else ""
        text = f"Routed by {router} to {network}: {self._route}{via}{among}"
        self.report.tell("router", text, router, network)
        outside_ovn.check_enabled(self._lookups, self._on.port)
        if not self._passes_own_host("Out", fixed_ip_address=self._packet.source):
            routing.pass_gateway(self.report, self._topology, self._on.id, far_end, self._next_hop)

    def _find_neighbour(self) -> NoReturn:
        """ovn-trace follows the router's question, and so never gets to the packet's NAT."""
        if outside := self._lookups.translation(self._topology, self._on.id, self._packet.source):
            self._translate("source", outside)
        self._send(self._on, self._next_hop, self._on.id, self._on.port.mac_address)

    def _translate(self, field: str, address: str) -> None:
        if getattr(self._packet, field) == address:  # a stateless NAT is written in two stages
            return
        kind = "DNAT" if field == "destination" else "SNAT"
        text = f"{kind}: the {field} {getattr(self._packet, field)} becomes {address}"
        self.report.tell("nat", text, self._router)
        self._packet = self._packet.with_address(field, address)

    def _forward(self, address: str, port: int) -> None:
        before = f"{self._packet.destination}:{self._packet.port}"
        self.report.tell(
            "nat", f"Port forwarding: the destination {before} becomes {address}:{port}"
        )
        self._packet = replace(self._packet, destination=address, port=port)

    def _arrival(self, located: LocatedPort, answered_by: Subject | None = None) -> Ending:
        port = located.port
        subject, address = answered_by or Subject.of("port", port), self._packet.destination
        network = Subject.of("network", located.network)
        if answered_by:
            reached = {each.network.id for each in self._topology.ports}
        else:
            outside_ovn.check_plugged(self._lookups, self.report, port)
            reached = {port.network_id}
            if self._next_hop != address:
                text = f"Handed to {subject}, the next hop. Its guest decides the rest."
                return Ending(UNKNOWN, Step("port", text, (subject,)))
        expected = {each.network.id for each in self._destination.ports}
        if expected and not expected & reached:
            text = f"it reaches {subject}, which has {address} on {network}, and goes no further."
            return dropped("port", text, subject, network)
        host = f", on {port.binding_host_id}" if port.binding_host_id and not answered_by else ""
        return Ending(DELIVERED, Step(subject.type, f"Delivered to {subject}{host}.", (subject,)))

    def _flooded(self) -> Ending:
        """No port of the switch is the next hop."""
        network, physnet = Subject.of("network", self._on.network), self._on.physnet
        expected, address = self._destination.ports, self._packet.destination
        if neighbour := self._lookups.neighbour(network.id, self._next_hop):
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
        address = self._packet.destination
        if last.name.startswith("lr_") and routing.is_own(self._topology, address):
            text = f"{address} is {self._router} itself, which only answers pings."
            return dropped("router", text, self._router)
        if last.name == "lr_in_ip_routing":
            return routing.no_route(self._topology, address, self._destination.ports)
        if last.name.endswith("port_sec"):
            port = Subject.of("port", self._lookups.port(last.outport or last.inport).port)
            return dropped("port", f"the port security of {port} refuses its addresses.", port)
        return dropped("ovn", f"by OVN's stage {last.name}, on: {last.match}")
