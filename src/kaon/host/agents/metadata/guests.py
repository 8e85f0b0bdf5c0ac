"""The ports that a host serves, from the southbound database."""

from collections import defaultdict
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import msgspec

from kaon.networking.model import metadata
from kaon.networking.model.metadata import Description
from kaon.ovsdb.replica import Columns

COLUMNS = {
    "Port_Binding": [
        *("logical_port", "type", "datapath", "mac", "parent_port", "tag", "external_ids"),
    ]
}
# A subport has no type either, and an external port is claimed by the host that stands in for it.
_SERVED_TYPES = ("", "external")


@dataclass(frozen=True)
class Nic:
    port_id: str
    mac: str
    description: Description
    # Of a subport: its parent's ID, and its tag.
    parent_id: str | None
    tag: int | None


@dataclass(frozen=True)
class Guest:
    """All of a host's ports with one project and `device_id`, and their subports."""

    # Its `device_id`, or else its port's ID.
    id: str
    has_device: bool
    project_id: str
    nics: list[Nic] = field(default_factory=list, compare=False)


@dataclass(frozen=True)
class Caller:
    guest: Guest
    nic: Nic


@dataclass
class Network:
    """A switch with ports on this host."""

    # The service's port there, the UUID of its binding, and its MAC and addresses.
    port_name: str
    binding: str
    addresses: tuple[str, ...]
    # By the address that they call from.
    callers: dict[str, Caller] = field(default_factory=dict)
    # Also of those that have no guest, such as a service's, whose status waits all the same.
    port_ids: set[str] = field(default_factory=set)


def conditions(chassis_uuid: str) -> dict[str, list[list[object]]]:
    """The host hears of no other host's ports. A migrating guest is served on both its hosts."""
    own = ["uuid", chassis_uuid]
    return {
        "Port_Binding": [
            ["chassis", "==", own],
            ["additional_chassis", "includes", own],
            ["type", "==", "localport"],
        ]
    }


class Ports:
    """The bindings that matter, kept apart so that a change costs nothing for other networks."""

    def __init__(self) -> None:
        self._local: dict[str, Columns] = {}
        # By datapath, each with its UUID.
        self._services: dict[str, tuple[str, Columns]] = {}

    def note(self, uuid: str, row: Columns, *, deleted: bool) -> None:
        if row["type"] in _SERVED_TYPES and not deleted:
            self._local[uuid] = row
        else:
            self._local.pop(uuid, None)
        if row["type"] == "localport" and _is_service(row):
            if not deleted:
                self._services[row["datapath"]] = uuid, row
            elif self._services.get(row["datapath"], ("",))[0] == uuid:
                del self._services[row["datapath"]]

    def networks(self, plugged: Container[str]) -> dict[str, Network]:
        """By the name of the service's port.

        A port whose NIC is not among the `plugged` is left out. The bindings may be out of date,
        and its address another port's by now.
        """
        by_datapath = defaultdict(list)
        for row in self._local.values():
            by_datapath[row["datapath"]].append(row)
        callers = _callers({row["logical_port"]: row for row in self._local.values()})
        found = {}
        for datapath in by_datapath.keys() & self._services.keys():
            uuid, service = self._services[datapath]
            network = Network(service["logical_port"], uuid, _addresses(service))
            found[network.port_name] = network
            for row in by_datapath[datapath]:
                nic = row["parent_port"] or row["logical_port"]
                if row["type"] != "external" and nic not in plugged:
                    continue
                network.port_ids.add(row["logical_port"])
                if caller := callers.get(row["logical_port"]):
                    network.callers |= dict.fromkeys(_sources(_addresses(row)), caller)
        return found


def _is_service(row: Columns) -> bool:
    """Kaon's own port, or one that it has taken over from Neutron."""
    labels = row["external_ids"]
    is_neutrons = labels.get(metadata.DEVICE_KEY, "").startswith(metadata.DEVICE_PREFIX)
    is_kept = is_neutrons and labels.get("kaon:owner", "").startswith(("network ", "segment "))
    return bool(row["logical_port"].startswith(metadata.PORT_PREFIX) or is_kept)


def _callers(rows: Mapping[str, Columns]) -> dict[str, Caller]:
    guests: dict[Guest, Guest] = {}
    callers = {}
    # Parents come first.
    for port_id, row in sorted(rows.items(), key=lambda item: (item[1]["tag"] or 0, item[0])):
        owner = rows.get(row["parent_port"] or port_id)
        description = _description(row["external_ids"].get(metadata.DESCRIPTION_KEY, ""))
        if not (owner and description and _addresses(row)):
            continue
        device_id = owner["external_ids"].get(metadata.DEVICE_KEY, "")
        project_id = owner["external_ids"].get(metadata.PROJECT_KEY, "")
        guest = Guest(device_id or owner["logical_port"], bool(device_id), project_id)
        guest = guests.setdefault(guest, guest)
        nic = Nic(port_id, _addresses(row)[0], description, row["parent_port"], row["tag"])
        guest.nics.append(nic)
        callers[port_id] = Caller(guest, nic)
    return callers


def _addresses(row: Columns) -> tuple[str, ...]:
    """Its MAC, and then its fixed addresses."""
    return tuple(min(row["mac"] - {"unknown"}, default="").split())


@lru_cache(maxsize=4096)  # every port is looked at whenever one changes
def _sources(addresses: tuple[str, ...]) -> list[str]:
    return metadata.sources(addresses[0], addresses[1:])


@lru_cache(maxsize=4096)
def _description(text: str) -> Description | None:
    try:
        return msgspec.json.decode(text, type=Description)
    except msgspec.DecodeError:
        return None
