"""Keeps a door on the integration bridge for each network with ports on the host."""

import re
import socket
import time
from collections.abc import Callable, Mapping, Sequence

from kaon.errors import KaonError
from kaon.host.agents.metadata.doors import Door
from kaon.host.agents.metadata.guests import Network
from kaon.host.agents.metadata.serving import Server
from kaon.host.problems import Problems
from kaon.host.shaping import uplinks
from kaon.host.shaping.uplinks import Tables
from kaon.host.switch import Switch
from kaon.ovsdb.client import Client, Operation

COLUMNS = {**uplinks.COLUMNS, "Interface": ["name", "ofport", "external_ids"]}
OWNER_KEY = "kaon-metadata"
# So that a host that starts with many networks serves the first while it opens the rest.
DOORS_A_ROUND = 20
RETRY_SECONDS = 1


class Plugs:
    def __init__(self, switch: Switch, server: Server, say: Callable[[str], None]) -> None:
        self._switch, self._server = switch, server
        self.problems = Problems(say)
        # These three are by the name of the service's port.
        self._doors: dict[str, Door] = {}
        self._retry_at: dict[str, tuple[float, str]] = {}
        # The binding and the OpenFlow port for which OVN's flows were seen.
        self._wired: dict[str, tuple[str, int]] = {}

    def follow(self, local: Client, tables: Tables, networks: Mapping[str, Network]) -> None:
        name = uplinks.settings(tables).get("ovn-bridge", "br-int")
        bridges = {row["name"]: (uuid, row) for uuid, row in tables["Bridge"].items()}
        if name not in bridges:
            raise KaonError(f"Open vSwitch has no bridge {name}. ovn-controller makes it.")
        uuid, bridge = bridges[name]
        self._close_unfit(networks)
        self._retry_at = {key: each for key, each in self._retry_at.items() if key in networks}
        now = time.monotonic()
        due = [key for key in networks if self._retry_at.get(key, (now,))[0] <= now]
        postponed = [key for key in due if key not in self._doors][DOORS_A_ROUND:]
        for port_name in set(due).difference(postponed):
            self._keep(networks[port_name], in_userspace=bridge["datapath_type"] == "netdev")
        self.problems.note(*(cause for _, cause in self._retry_at.values()))
        if operations := self._changes(tables, uuid, bridge["ports"]):
            local.transact(operations)
        self._look_for_flows(tables, name, networks)

    def is_open(self, network: Network) -> bool:
        """Whether its guests' requests are answered."""
        return network.port_name in self._wired

    def _close_unfit(self, networks: Mapping[str, Network]) -> None:
        """Someone may have deleted a veth, which Open vSwitch does not always tell."""
        devices = {device for _, device in socket.if_nameindex()}
        for name, door in list(self._doors.items()):
            is_wanted = name in networks and networks[name].addresses == door.addresses
            if not is_wanted or door.device not in devices:
                self._close(name)

    def _keep(self, network: Network, *, in_userspace: bool) -> None:
        """A network that fails holds no other back."""
        name = network.port_name
        try:
            if name not in self._doors:
                self._doors[name] = Door(network.addresses, in_userspace=in_userspace)
                self._server.open(self._doors[name])
            self._server.dismiss_others(self._doors[name], network.callers)
            self._doors[name].admit(network.callers)
            self._retry_at.pop(name, None)
        except (KaonError, OSError) as error:
            self._retry_at[name] = time.monotonic() + RETRY_SECONDS, f"Cannot serve {name}: {error}"
            if name in self._doors:
                self._close(name)

    def _close(self, port_name: str) -> None:
        self._wired.pop(port_name, None)
        self._server.close(door := self._doors.pop(port_name))
        door.close()

    def _changes(self, tables: Tables, bridge: str, ports: set[str]) -> list[Operation]:
        """Interfaces that an earlier run has left go too, and those of Neutron's agent."""
        wanted = {door.device: (name, door) for name, door in self._doors.items()}
        operations: list[Operation] = []
        for uuid, port in tables["Port"].items():
            for interface in port["interfaces"]:
                labels = tables["Interface"][interface]["external_ids"]
                if uuid in ports and port["name"] in wanted:
                    del wanted[port["name"]]
                elif OWNER_KEY in labels or labels.get("iface-id") in self._doors:
                    gone = ["ports", "delete", ["uuid", uuid]]
                    operations.append(_mutate_bridges([], gone))
        for name, door in wanted.values():
            ids = ["map", [["iface-id", name], [OWNER_KEY, "true"]]]
            interface_row = {"name": door.device, "external_ids": ids}
            port_row = {"name": door.device, "interfaces": ["named-uuid", f"i{door.device}"]}
            added = ["ports", "insert", ["named-uuid", door.device]]
            operations += [
                _insert("Interface", f"i{door.device}", interface_row),
                _insert("Port", door.device, port_row),
                _mutate_bridges([["_uuid", "==", ["uuid", bridge]]], added),
            ]
        return operations

    def _look_for_flows(self, tables: Tables, bridge: str, networks: Mapping[str, Network]) -> None:
        """OVN marks no `localport` as installed, but its flows arrive together, so one will do."""
        ofports = {row["name"]: row["ofport"] for row in tables["Interface"].values()}
        wanted = {
            name: (networks[name].binding, ofport)
            for name, door in self._doors.items()
            if (ofport := ofports.get(door.device) or 0) > 0
        }
        self._wired = dict(self._wired.items() & wanted.items())
        if wanted != self._wired:
            flows = self._switch.ofctl("--no-names", "dump-flows", bridge, "table=0")
            pairs = re.findall(r"cookie=0x(\w+),.*\bin_port=(\d+)", flows)
            seen = {(int(cookie, 16), int(ofport)) for cookie, ofport in pairs}
            # A flow's cookie is the start of its binding's UUID.
            self._wired = {k: v for k, v in wanted.items() if (int(v[0][:8], 16), v[1]) in seen}


def _insert(table: str, name: str, row: Mapping[str, object]) -> Operation:
    return {"op": "insert", "table": table, "uuid-name": name, "row": row}


def _mutate_bridges(where: list[list[object]], mutation: Sequence[object]) -> Operation:
    return {"op": "mutate", "table": "Bridge", "where": where, "mutations": [mutation]}
