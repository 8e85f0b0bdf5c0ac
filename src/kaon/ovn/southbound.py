"""What the hosts say, through the southbound database: who they are and which ports they hold."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple

from kaon.networking.model.enforcement import CHASSIS_KEY
from kaon.networking.model.metadata import (
    HEARTBEAT_KEY,
    PROBLEM_KEY,
    SERVED_PREFIX,
    STARTED_KEY,
    STOCK_HEARTBEAT_KEYS,
)
from kaon.ovn.capabilities import Capabilities
from kaon.ovn.compile import tunnels
from kaon.ovn.compile.routers import port_name
from kaon.ovsdb.client import Client, Operation
from kaon.ovsdb.replica import Change, Columns, Replica

DATABASE = "OVN_Southbound"

_WATCHED = {
    "SB_Global": ("nb_cfg",),
    "Chassis": ("name", "hostname", "other_config"),
    "Chassis_Private": ("name", "nb_cfg", "external_ids"),
    "Port_Binding": ("logical_port", "type", "chassis", "additional_chassis", "up"),
    "BFD": ("logical_port", "dst_ip", "status"),
}
# Any one of these. Unclaimed ports, which may be most, are left out.
_BOUND = [
    ["chassis", "!=", ["set", []]],
    ["additional_chassis", "!=", ["set", []]],
    ["type", "==", "patch"],
    ["type", "==", "chassisredirect"],
    ["type", "==", "virtual"],
]
_WITH_BACKUPS = ("chassisredirect", "external")


class Chassis(NamedTuple):
    name: str
    hostname: str
    other_config: Mapping[str, str]


class Southbound:
    def __init__(self, client: Client, capabilities: Capabilities) -> None:
        # What changed since their reader last cleared them.
        self.changed_ports: set[str] = set()
        self.hosts_changed = self.tunnels_changed = True
        # The ports that a further host has claimed, each with the UUID of its chassis.
        self.second_claims: dict[str, str] = {}
        # For each gateway port, the status of BFD with each next hop.
        self.sessions: dict[str, dict[str, str]] = {}
        # The chassis that may write each session, by port and next hop, where OVN restricts that.
        self.session_writers: dict[tuple[str, str], str] = {}
        # The chassis whose metadata agent has been heard.
        self.metadata_beats: set[str] = set()
        # The UUIDs of the chassis that may have kept the flows of a port which another now has.
        self.overtaken: set[str] = set()
        self._keeps_lost_ports = capabilities.keeps_lost_ports
        self._carriers: dict[str, str] = {}
        self._labels: dict[str, Mapping[str, str]] = {}
        self._bindings: dict[str, Columns] = {}
        self._gateways: set[str] = set()
        watched = dict(_WATCHED)
        if capabilities.names_bfd_writers:
            watched["BFD"] += ("chassis_name",)
        self._tables = Replica(client, watched, self._on_change, {"Port_Binding": _BOUND}).tables

    @property
    def chassis(self) -> dict[str, Chassis]:
        return {row["name"]: Chassis(**row) for row in self._tables["Chassis"].values()}

    @property
    def heartbeat(self) -> int:
        """The number of the last heartbeat that reached the hosts' side."""
        return max((row["nb_cfg"] for row in self._tables["SB_Global"].values()), default=0)

    @property
    def answers(self) -> dict[str, int]:
        """The number of the last heartbeat that each chassis answered."""
        return {row["name"]: row["nb_cfg"] for row in self._tables["Chassis_Private"].values()}

    @property
    def enforcement(self) -> dict[str, str]:
        """What each chassis's shaper has written, as JSON."""
        rows = self._tables["Chassis_Private"].values()
        return {row["name"]: row["external_ids"].get(CHASSIS_KEY, "") for row in rows}

    def labels(self, name: str) -> Mapping[str, str]:
        """What the programs on a chassis have written of themselves."""
        return self._labels.get(name, {})

    def has_guest(self, port_id: str) -> bool:
        """Whether a NIC on a host's switch is behind it."""
        return bool(self._bindings.get(port_id, {}).get("type") == "")

    def claims(self, port_ids: Iterable[str], dead: Container[str] = ()) -> dict[str, str]:
        """The host of each of these ports that is in place. A router's interface is on all: ""."""
        claims = {}
        for port_id in port_ids:
            gateway = self._bindings.get(f"cr-{port_name(port_id)}")
            if not (binding := gateway or self._bindings.get(port_id)):
                continue
            chassis = self._chassis(binding["chassis"])
            if binding["type"] == "virtual":
                continue  # as in Neutron it stays DOWN, and shows its parent's host instead
            if binding["type"] == "patch":
                claims[port_id] = ""
            elif chassis and (chassis.name not in dead if gateway else binding["up"]):
                claims[port_id] = chassis.hostname
        return claims

    def virtual_hosts(self, port_ids: Iterable[str]) -> dict[str, str]:
        """For the virtual IPs among them, the host of the parent that has announced it, or ""."""
        hosts = {}
        for port_id in port_ids:
            if (binding := self._bindings.get(port_id)) and binding["type"] == "virtual":
                chassis = self._chassis(binding["chassis"])
                hosts[port_id] = chassis.hostname if chassis else ""
        return hosts

    def holder(self, logical_port: str) -> str | None:
        """The name of the chassis that has claimed it, dead or alive."""
        chassis = self._chassis(self._bindings.get(logical_port, {}).get("chassis", ""))
        return chassis.name if chassis else None

    def carrier(self, port_id: str) -> str | None:
        """The `holder` of a gateway."""
        return self.holder(f"cr-{port_name(port_id)}")

    def gateway_counts(self) -> Counter[str]:
        """How many each chassis has claimed."""
        return Counter(filter(None, map(self.holder, self._gateways)))

    def second_host(self, port_id: str, chassis: str) -> Chassis | None:
        """That chassis, while it still has the port in addition to the port's own host."""
        holds = chassis in self._bindings.get(port_id, {}).get("additional_chassis", ())
        return self._chassis(chassis) if holds else None

    def _chassis(self, uuid: str) -> Chassis | None:
        row = self._tables["Chassis"].get(uuid)
        return Chassis(**row) if row else None

    def _on_change(self, change: Change) -> None:
        if change.table == "Port_Binding":
            self._on_binding(change)
        elif change.table == "BFD":
            self._on_session(change)
        elif change.table == "Chassis_Private":
            self._on_private(change)
        else:
            self.hosts_changed = True
            if change.table == "Chassis" and "hostname" in change.diff:
                self.tunnels_changed = True
                held = (b for b in self._bindings.values() if b["chassis"] == change.uuid)
                self.changed_ports.update(map(_port_id, held))

    def _on_private(self, change: Change) -> None:
        name, keys = change.row["name"], change.diff.get("external_ids", {}).keys()
        served = {key for key in keys if key.startswith(SERVED_PREFIX)}
        self.changed_ports.update(key.removeprefix(SERVED_PREFIX) for key in served)
        beat = keys & {STARTED_KEY, HEARTBEAT_KEY, PROBLEM_KEY, *STOCK_HEARTBEAT_KEYS}
        if not change.deleted:
            self._labels[name] = change.row["external_ids"]
            self.metadata_beats.update([name] if beat else ())
        elif self._labels.get(name) is change.row["external_ids"]:
            del self._labels[name]
        # What a metadata agent writes is no news of its chassis.
        if change.diff.keys() != {"external_ids"} or keys - served - beat:
            self.hosts_changed = True

    def _on_binding(self, change: Change) -> None:
        name = change.row["logical_port"]
        if name.startswith(tunnels.PREFIX):
            self.tunnels_changed = True
        else:
            self.changed_ports.add(_port_id(change.row))
        if self._keeps_lost_ports and change.row["type"] in _WITH_BACKUPS:
            self._follow_carrier(change)
        if not change.deleted:
            if change.row["type"] == "chassisredirect":
                self._gateways.add(name)
            self._bindings[name] = change.row
            for chassis in change.row["additional_chassis"].intersection(
                change.diff.get("additional_chassis", ())
            ):
                self.second_claims[name] = chassis
        elif self._bindings.get(name) is change.row:  # not one that has replaced it
            del self._bindings[name]
            self._gateways.discard(name)

    def _follow_carrier(self, change: Change) -> None:
        before = self._carriers.pop(change.uuid, None)
        if not change.deleted and (now := change.row["chassis"]):
            self._carriers[change.uuid] = now
            if before and before != now:
                self.overtaken.add(before)

    def _on_session(self, change: Change) -> None:
        self.changed_ports.add(port_id := _port_id(change.row))
        own = self.sessions.setdefault(port_id, {})
        own[change.row["dst_ip"]] = "up" if change.row["status"] == "up" else "down"
        if "chassis_name" in change.row:
            self.session_writers[port_id, change.row["dst_ip"]] = change.row["chassis_name"]
        if change.deleted:
            self.session_writers.pop((port_id, change.row["dst_ip"]), None)
            del own[change.row["dst_ip"]]
            if not own:
                del self.sessions[port_id]


def _port_id(row: Columns) -> str:
    return str(row["logical_port"].removeprefix("cr-").removeprefix(port_name("")))


def remove_chassis(name: str) -> list[Operation]:
    named = [["name", "==", name]]
    # Its multicast groups lose their chassis, and must not then equal those of one that just went.
    orphaned = [["chassis", "==", ["set", []]]]
    rows = {"IGMP_Group": orphaned, "Chassis_Private": named, "Chassis": named}
    return [{"op": "delete", "table": table, "where": where} for table, where in rows.items()]
