"""Follows the packet from end to end.

ovn-trace knows what the logical flows do with a frame, and no more. What comes before and after
them is worked out here: the guest's choice of a next hop, the answers to ARP, whether hosts have
the ports, and what lies on physical networks. It never learns a neighbour, so where a router would
ask for one, the trace ends and another begins at that router's port.
"""

import re
from typing import NoReturn

from kaon.doctor.findings import Subject, shell
from kaon.doctor.trace import edges, filters, routing, tracer
from kaon.doctor.trace.atlas import Atlas
from kaon.doctor.trace.ends import End
from kaon.doctor.trace.story import DELIVERED, UNKNOWN, Ending, Step, Story, dropped
from kaon.doctor.trace.tracer import Packet, Stage
from kaon.errors import Unavailable
from kaon.networking import spans
from kaon.networking.ports import binding, external
from kaon.store.transaction import Row

MAX_ROUTERS = 16
# For a sender or a receiver on the physical network.
STRANGER_MAC = "02:00:00:00:00:00"

_ADDRESS = r"([0-9a-f.:]+)"
_ROUTE = re.compile(r"ip[46]\.dst == ([0-9a-f.:]+/\d+)")
# With connection tracking, and without.
_NAT = rf"(?:ct_[sd]nat\w*\()?ip[46]\.(src|dst) ?= ?{_ADDRESS}[);]"


class Journey:
    def __init__(self, atlas: Atlas, source: End, destination: End, packet: Packet) -> None:
        self._atlas, self._source, self._destination = atlas, source, destination
        self._packet, self.story = packet, Story()
        # The port by which the packet entered its network, and whom it is sent to there.
        self._on: Row = {}
        self._next_hop = ""
        # The last router that it entered, and what that has decided.
        self._router: Row = {}
        self._route = self._way_out = ""
        self._paths = self._routers_met = 0

    def follow(self) -> NoReturn:
        """Always ends by raising an `Ending`."""
        end = self._destination
        if end.floating and not end.ports:
            floating = Subject("floatingip", end.floating["id"], end.address)
            command = shell("openstack floating ip set --port PORT", floating.id)
            text = f"floating IP {end.address} is not associated with a port."
            raise dropped("nat", text, floating, command=command)
        if self._source.ports:
            self._leave_guest(self._source.port)
        else:
            self._come_from_outside()

    def _leave_guest(self, port: Row) -> NoReturn:
        subject, network = Subject.of("port", port), Subject.of("network", port["network"])
        host = f", on {port[binding.HOST]}" if port[binding.HOST] else ""
        self.story.tell("port", f"Sent by {subject} into {network}{host}", subject, network)
        edges.check_plugged(self._atlas, self.story, port)
        if not (next_hop := edges.guests_next_hop(port, self._packet)):
            text = (
                f"the guest of {subject} has no route to {self._packet.destination}, since its"
                " subnet has no gateway_ip and no host route there."
            )
            raise dropped("route", text, subject)
        inport = edges.uplink_of(port) if external.is_external(port) else port["id"]
        self._send(port, next_hop, inport, port["mac_address"])

    def _come_from_outside(self) -> NoReturn:
        end, sender = self._destination, self._packet.source
        self.story.tell("outside", f"Sent from outside the cloud, since no port has {sender}")
        if not (entrance := self._entrance(end.port)):
            subject = Subject.of("port", end.port)
            command = shell("openstack floating ip create NETWORK --port", subject.id)
            text = f"nothing leads from outside to {end.address} of {subject}."
            may_float = not end.floating and spans.version(sender) == 4
            raise dropped("route", text, subject, command=command if may_float else None)
        self._send(*entrance, edges.uplink_of(entrance[0]), STRANGER_MAC)

    def _entrance(self, port: Row) -> tuple[Row, str] | None:
        return edges.entrance(self._atlas, self._destination, port, self._packet.source)

    def _send(self, on: Row, next_hop: str, inport: str, mac: str) -> NoReturn:
        self._on, self._next_hop = on, next_hop
        if neighbour := self._atlas.neighbour(on["network_id"], next_hop):
            edges.check_enabled(self._atlas, neighbour)
        elif not edges.physnet_of(on) or self._router:
            raise self._flooded()
        macs = mac, neighbour["mac_address"] if neighbour else STRANGER_MAC
        if not (stages := tracer.run(self._atlas.settings, self._packet, inport, macs)):
            raise Unavailable(f"OVN does not have port {inport} yet. See `kaon ovn status`.")
        for stage in stages:
            if stage.name.startswith("lr_"):
                self._in_router(stage)
            else:
                self._in_switch(stage)
        raise self._discarded(stages[-1])

    def _in_switch(self, stage: Stage) -> None:
        if stage.name.removesuffix("_eval") in ("ls_in_acl", "ls_out_acl"):
            filters.follow(self._atlas, self.story, stage, self._packet)
        if stage.find('outport = "_MC_') or (
            stage.name == "ls_in_l2_unknown" and stage.find("drop")
        ):
            raise self._flooded()
        if output := stage.find(r'/\* output to "([^"]+)", type "(?!patch)'):
            raise self._arrival(self._atlas.port(output[1]))

    def _in_router(self, stage: Stage) -> None:
        if stage.name == "lr_in_admission":
            self._enter_router(self._atlas.port(stage.inport))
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

    def _enter_router(self, port: Row) -> None:
        self._on, self._router = port, self._atlas.router(port["device_id"])
        self._routers_met += 1
        if self._routers_met > MAX_ROUTERS:
            text = f"it has met {MAX_ROUTERS} routers, so their routes form a loop."
            raise dropped("route", text, Subject.of("router", self._router))
        routing.pass_gateway(self.story, self._router, port["id"], self._packet.source)

    def _stop_if_answered(self, stage: Stage) -> None:
        """From here on, ovn-trace would follow the answer."""
        if stage.find(r"(tcp_reset|icmp[46](_error)?) ?{"):
            raise self._discarded(stage)
        if stage.find(r"ip[46]\.dst <-> ip[46]\.src"):
            raise self._arrival(self._on, answered_by=Subject.of("router", self._router))

    def _note_route(self, stage: Stage) -> None:
        if stage.name == "lr_in_ip_routing" and (route := _ROUTE.search(stage.match)):
            choice = stage.find(r".* = select\((.*)\)")
            self._route, self._paths = route[1], len(choice[1].split(",")) if choice else 1
        if hop := stage.find(rf"(?:xx)?reg0 = (?:ip[46]\.dst|{_ADDRESS});"):
            self._next_hop = hop[1] or self._packet.destination
        if way_out := stage.find('outport = "([^"]+)"'):
            self._way_out = way_out[1]

    def _leave_router(self) -> None:
        self._on, self._way_out = self._atlas.port(self._way_out), ""
        router, far_end = Subject.of("router", self._router), self._packet.destination
        network = Subject.of("network", self._on["network"])
        via = "" if self._next_hop == far_end else f" via {self._next_hop}"
        among = f", one of {self._paths} paths" if self._paths > 1 else ""
        text = f"Routed by {router} to {network}: {self._route}{via}{among}"
        self.story.tell("router", text, router, network)
        edges.check_enabled(self._atlas, self._on)
        routing.pass_gateway(self.story, self._router, self._on["id"], far_end, self._next_hop)

    def _find_neighbour(self) -> NoReturn:
        """ovn-trace follows the router's question, and so never gets to the packet's NAT."""
        if outside := self._atlas.translation(self._router, self._on, self._packet.source):
            self._translate("source", outside)
        self._send(self._on, self._next_hop, self._on["id"], self._on["mac_address"])

    def _translate(self, field: str, address: str) -> None:
        if getattr(self._packet, field) == address:  # a stateless NAT is written in two stages
            return
        kind = "DNAT" if field == "destination" else "SNAT"
        text = f"{kind}: the {field} {getattr(self._packet, field)} becomes {address}"
        self.story.tell("nat", text, Subject.of("router", self._router))
        self._packet = self._packet.with_address(field, address)

    def _arrival(self, port: Row, answered_by: Subject | None = None) -> Ending:
        subject, address = answered_by or Subject.of("port", port), self._packet.destination
        network = Subject.of("network", port["network"])
        if answered_by:
            own = self._router["interfaces"] + self._router["gateways"]
            reached = {each["network_id"] for each in own}
        else:
            edges.check_plugged(self._atlas, self.story, port)
            reached = {port["network_id"]}
            if self._next_hop != address:
                text = f"Handed to {subject}, the next hop. Its guest decides the rest."
                return Ending(UNKNOWN, Step("port", text, (subject,)))
        expected = {each["network_id"] for each in self._destination.ports}
        if expected and not expected & reached:
            text = f"it reaches {subject}, which has {address} on {network}, and goes no further."
            return dropped("port", text, subject, network)
        host = f", on {port[binding.HOST]}" if port[binding.HOST] and not answered_by else ""
        return Ending(DELIVERED, Step(subject.type, f"Delivered to {subject}{host}.", (subject,)))

    def _flooded(self) -> Ending:
        """No port of the switch is the next hop."""
        network, physnet = Subject.of("network", self._on["network"]), edges.physnet_of(self._on)
        expected, address = self._destination.ports, self._packet.destination
        if neighbour := self._atlas.neighbour(network.id, self._next_hop):
            edges.check_enabled(self._atlas, neighbour)
            if external.is_external(neighbour):
                return self._arrival(neighbour)
        if not physnet:
            text = f"nothing on {network} answers for {self._next_hop}."
            if self._next_hop != address:
                text = f"there is no route to {address}, since {text} It needs a router there."
            return dropped("route", text, network)
        if expected and not any(map(self._entrance, expected)):
            if self._router:
                more = f" Its route {self._route} leads out of the cloud."
                return routing.no_route(self._router, address, expected, more)
            text = (
                f"there is no route to {address}, since {network} has no router that leads there."
            )
            return dropped("route", text, network)
        text = f"the physical network {physnet}, for {self._next_hop}."
        # Without a router of Kaon's, the guest's gateway may well be nobody's.
        if expected or not (self._router or self._next_hop == address):
            step = Step("outside", f"Handed to {text} Its routers decide the rest.", (network,))
            return Ending(UNKNOWN, step)
        return Ending(DELIVERED, Step("outside", f"Delivered to {text}", (network,)))

    def _discarded(self, last: Stage) -> Ending:
        address = self._packet.destination
        if last.name.startswith("lr_") and routing.is_own(self._router, address):
            router = Subject.of("router", self._router)
            return dropped(
                "router", f"{address} is {router} itself, which only answers pings.", router
            )
        if last.name == "lr_in_ip_routing":
            return routing.no_route(self._router, address, self._destination.ports)
        if last.name.endswith("port_sec"):
            port = Subject.of("port", self._atlas.port(last.outport or last.inport))
            return dropped("port", f"the port security of {port} refuses its addresses.", port)
        return dropped("ovn", f"by OVN's stage {last.name}, on: {last.match}")
