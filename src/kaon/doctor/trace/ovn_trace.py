"""Runs ovn-trace, and reads its detailed output as a list of stages."""

import json
import re
from dataclasses import dataclass, field, replace

from kaon.errors import KaonError, Unavailable
from kaon.host import programs
from kaon.networking.model import spans
from kaon.settings import Settings

# What connection tracking says of a packet. ovn-trace must be told so for each time that it asks.
NEW, REPLY = "new", "est,rpl"
_MOST_LOOKS = 64
_TLS_OPTIONS = {"private_key": "private-key", "certificate": "certificate", "ca_cert": "ca-cert"}
_SOURCE_PORT = 49152
# Of a request and of its reply, by IP version.
_ECHO_TYPES = {4: (8, 0), 6: (128, 129)}

_PIPELINE = re.compile(r'(?:in|e)gress\(dp="[^"]*", inport="([^"]*)"(?:, outport="([^"]*)")?\)')
_STAGE = re.compile(r"\d+\. (\w+)(?: \([^)]*\))?: (.*?)(?:, priority \d+.*)?")


@dataclass(frozen=True)
class Packet:
    """The first of a connection, or a ping, or the reply to either."""

    source: str
    destination: str
    protocol: str
    # The service's, which is a reply's source port.
    port: int | None
    is_reply: bool = False

    def with_address(self, end: str, address: str) -> "Packet":
        return (
            replace(self, source=address) if end == "source" else replace(self, destination=address)
        )

    def __str__(self) -> str:
        what = f"{self.protocol.upper()} to port {self.port}" if self.port else "A ping"
        what = "The reply" if self.is_reply else what
        return f"{what}, from {self.source} to {self.destination}"


@dataclass(frozen=True)
class Frame:
    inport: str
    source_mac: str
    destination_mac: str


@dataclass
class Stage:
    """One logical flow that the packet met, in the pipeline between these two ports."""

    name: str
    match: str
    inport: str
    outport: str | None
    actions: list[str] = field(default_factory=list)

    def find(self, pattern: str) -> re.Match[str] | None:
        return next(filter(None, (re.match(pattern, action) for action in self.actions)), None)


def run(settings: Settings, packet: Packet, frame: Frame, states: tuple[str, str]) -> list[Stage]:
    """`states` are what connection tracking says the first time, and from then on."""
    if programs.missing(["ovn-trace"]):
        raise Unavailable("The server lacks ovn-trace. On Debian: apt install ovn-common")
    paths = {option: settings.ovn_tls.get(f"sb_{key}") for key, option in _TLS_OPTIONS.items()}
    options = [
        *(f"--db={settings.ovn_southbound}", "--no-leader-only", "--no-friendly-names"),
        *(f"--{option}={path}" for option, path in paths.items() if all(paths.values())),
        *("--select-id=1", f"--ct={states[0]}", *[f"--ct={states[1]}"] * _MOST_LOOKS),
    ]
    try:
        return _stages(programs.run("ovn-trace", *options, _microflow(packet, frame)))
    except KaonError as error:
        cause = str(error).partition("` ")[2]  # what follows the long command
        raise Unavailable(f"ovn-trace {cause}", "OvnUnreachable") from None


def _microflow(packet: Packet, frame: Frame) -> str:
    version = spans.version(packet.source)
    payload = f"icmp{version}.type == {_ECHO_TYPES[version][packet.is_reply]}"
    if packet.port:
        client, service = ("dst", "src") if packet.is_reply else ("src", "dst")
        protocol = packet.protocol
        payload = f"{protocol}.{client} == {_SOURCE_PORT} && {protocol}.{service} == {packet.port}"
    return (
        f"inport == {json.dumps(frame.inport)}"
        f" && eth.src == {frame.source_mac} && eth.dst == {frame.destination_mac}"
        f" && ip{version}.src == {packet.source} && ip{version}.dst == {packet.destination}"
        f" && ip.ttl == 64 && {payload}"
    )


def _stages(output: str) -> list[Stage]:
    stages: list[Stage] = []
    pipeline = None
    for line in map(str.strip, output.splitlines()):
        if header := _PIPELINE.fullmatch(line):
            pipeline = header
        elif pipeline and (flow := _STAGE.fullmatch(line)):
            stages.append(Stage(flow[1], flow[2], pipeline[1], pipeline[2]))
        elif stages:
            stages[-1].actions.append(line)
    return stages
