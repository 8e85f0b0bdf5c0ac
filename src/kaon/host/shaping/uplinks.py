"""Which NICs a host's traffic leaves by, and how much it advertises for each way out.

The way leads from a physnet's bridge, or from the device with the tunnels' address, down through
whatever bridges, bonds and VLAN devices there are. It is at the NIC that a queue forms, and that
all which shares the wire comes together.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from ipaddress import ip_address

from kaon.host.shaping import qos_rows
from kaon.host.shaping.devices import Device
from kaon.host.shaping.plan import Uplink
from kaon.networking.model import chassis_options
from kaon.networking.model.enforcement import FOREIGN_QOS, NO_OFFER, NO_UPLINK, Lapse
from kaon.ovsdb.replica import Columns
from kaon.ovsdb.transport import Tls

Tables = Mapping[str, Mapping[str, Columns]]

COLUMNS = {
    "Open_vSwitch": ["external_ids"],
    "Bridge": ["name", "datapath_type", "ports"],
    "Port": ["name", "interfaces"],
    "Interface": ["name", "type"],
    "SSL": ["private_key", "certificate", "ca_cert"],
}
# All that `Wiring` reads.
WIRING_COLUMNS = {
    **COLUMNS,
    "Port": [*COLUMNS["Port"], "tag", "vlan_mode", "qos", "external_ids"],
    "QoS": ["type", "external_ids"],
}
TUNNELS = "rp_tunnelled"
# In bit/s. Placement takes no larger offer.
MAX_RATE = (2**31 - 1) * 1000

_IN_THE_KERNEL = ("", "system")
_PAST_THE_KERNEL = ("dpdk", "afxdp", "afxdp-nonpmd")
# Unless something lies below them, these lead nowhere.
_NO_WIRE = ("dummy", "bond", "team", "bridge")


def settings(switch: Tables) -> Mapping[str, str]:
    return next((row["external_ids"] for row in switch["Open_vSwitch"].values()), {})


def bridge_mappings(config: Mapping[str, str]) -> list[tuple[str, str]]:
    """Each physnet with its bridge."""
    return [*chassis_options.bridge_mappings(config.get("ovn-bridge-mappings", "")).items()]


def tls(switch: Tables) -> Tls | None:
    """The files with which ovn-controller connects."""
    return next((Tls(**row) for row in switch["SSL"].values()), None)


class Wiring:
    """The ways out of a host. `rates` stands in for the chassis's offer."""

    def __init__(
        self,
        switch: Tables,
        devices: Mapping[str, Device],
        rates: Mapping[str, int] | None = None,
        *,
        has_ipsec: bool = False,
    ) -> None:
        self.uplinks: list[Uplink] = []
        # What keeps the guarantees of a physnet, or of the tunnels, from being enforced.
        self.obstacles: dict[str | None, list[Lapse]] = defaultdict(list)
        # The UUIDs of the switch's ports on the way.
        self.ports: set[str] = set()
        self._switch, self._devices = switch, devices
        config = settings(switch)
        self._rates = rates or _egress_rates(config.get("ovn-cms-options", ""))
        self._bridge_of = {
            interface["name"]: bridge
            for bridge in switch["Bridge"].values()
            for port in bridge["ports"]
            for interface in self._interfaces(port)
            if interface["type"] == "internal"
        }
        for physnet, bridge in bridge_mappings(config):
            if way := self._offer(physnet, bridge):
                self.uplinks += self._from(way)
        if way := self._offer(None, self._tunnels_name(config)):
            self.uplinks += self._of_tunnels(way, config, has_ipsec)

    def _tunnels_name(self, config: Mapping[str, str]) -> str:
        """The server's `tunnelled_network_rp_name` shows here as an entry that is no bridge."""
        bridges = {*self._bridge_of, *dict(bridge_mappings(config)).values()}
        others = self._rates.keys() - bridges
        return others.pop() if len(others) == 1 else TUNNELS

    def _offer(self, physnet: str | None, name: str) -> Uplink | None:
        if 0 < (rate := self._rates.get(name, 0)) <= MAX_RATE:
            return Uplink(physnet, name, rate)
        self.obstacles[physnet].append(Lapse(NO_OFFER, name, "the host offers no egress for it"))
        return None

    def _of_tunnels(self, way: Uplink, config: Mapping[str, str], has_ipsec: bool) -> list[Uplink]:
        if has_ipsec or "geneve" not in config.get("ovn-encap-type", ""):
            return self._blocked(way, "a port's frames can be told apart only in plain Geneve")
        found = []
        for text in config.get("ovn-encap-ip", "").split(","):
            address = _canonical(text.strip())
            holders = [name for name, d in self._devices.items() if address in d.addresses]
            if holders:
                version = ip_address(address).version
                found += self._from(replace(way, device=holders[0], ip_version=version))
            else:
                self._blocked(way, f"no device has the tunnels' address {address}")
        return found

    def _from(self, way: Uplink) -> list[Uplink]:
        if (found := self._below(way, ())) or self.obstacles[way.physnet]:
            return found
        return self._blocked(way, "no NIC lies below it")

    def _below(self, way: Uplink, above: tuple[str, ...]) -> list[Uplink]:
        """The NICs at the bottom of `way.device`."""
        name = way.device
        if name in above:
            return []
        if bridge := self._bridge_of.get(name):
            lower = list(self._out_of(bridge, way))
        elif not (device := self._devices.get(name)):
            return []
        elif device.lower:
            tag = device.vlan or way.added_vlan
            lower = [replace(way, device=each, added_vlan=tag) for each in device.lower]
        elif device.is_ethernet and device.kind not in _NO_WIRE:
            return [replace(way, speed=device.speed)]
        else:
            return []
        found = [uplink for each in lower for uplink in self._below(each, (*above, name))]
        # Beside a NIC, a bridge's veths and taps lead to what runs on the host.
        return [uplink for uplink in found if not self._devices[uplink.device].kind] or found

    def _out_of(self, bridge: Columns, way: Uplink) -> Iterator[Uplink]:
        way = replace(way, is_userspace=bridge["datapath_type"] == "netdev")
        for uuid in sorted(bridge["ports"]):
            port = self._switch["Port"][uuid]
            native = None if port["vlan_mode"] in ("trunk", "native-tagged") else port["tag"]
            for interface in self._interfaces(uuid):
                on, kind = replace(way, device=interface["name"]), interface["type"]
                if kind in _PAST_THE_KERNEL:
                    self._blocked(on, f"it is of type {kind}, which bypasses the kernel's queues")
                elif kind not in _IN_THE_KERNEL:
                    continue
                elif foreign := qos_rows.foreign_type(self._switch, port):
                    reason = f"Open vSwitch has a QoS of type {foreign} on it, which is not Kaon's"
                    self._note(way, Lapse(FOREIGN_QOS, port["name"], reason))
                else:
                    self.ports.add(uuid)
                    yield replace(on, native_vlan=native)

    def _interfaces(self, port: str) -> Iterable[Columns]:
        uuids = sorted(self._switch["Port"][port]["interfaces"])
        return (self._switch["Interface"][uuid] for uuid in uuids)

    def _blocked(self, way: Uplink, reason: str) -> list[Uplink]:
        self._note(way, Lapse(NO_UPLINK, way.device, reason))
        return []

    def _note(self, way: Uplink, lapse: Lapse) -> None:
        if lapse not in self.obstacles[way.physnet]:
            self.obstacles[way.physnet].append(lapse)


def _canonical(address: str) -> str:
    try:
        return str(ip_address(address))
    except ValueError:
        return address


def _egress_rates(cms_options: str) -> dict[str, int]:
    """In bit/s, by bridge. The server checks the option, and reports one that is malformed."""
    rates = {}
    offer = chassis_options.cms_options(cms_options).offer
    for entry in offer.get("resource_provider_bandwidths", "").split(";"):
        with suppress(ValueError):
            name, egress, *_ = entry.split(":")
            rates[name.strip()] = max(int(egress), 0) * 1000
    return rates
