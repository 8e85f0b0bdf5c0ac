"""What the hosts say, through the southbound database: who they are and which ports they hold."""

from collections.abc import Iterable

from kaon.ovsdb.client import Client, Operation
from kaon.ovsdb.replica import Change, Columns, Replica

DATABASE = "OVN_Southbound"

_WATCHED = {
    "SB_Global": ("nb_cfg",),
    "Chassis": ("name", "hostname", "other_config"),
    "Chassis_Private": ("name", "nb_cfg"),
    "Port_Binding": ("logical_port", "chassis", "up"),
}
_CLAIMED = {"Port_Binding": [["chassis", "!=", ["set", []]]]}


class Southbound:
    def __init__(self, client: Client) -> None:
        # What changed since their reader last cleared them.
        self.changed_ports: set[str] = set()
        self.hosts_changed = True
        self._bindings: dict[str, Columns] = {}
        self._tables = Replica(client, _WATCHED, self._on_change, _CLAIMED).tables

    @property
    def chassis(self) -> dict[str, Columns]:
        return {row["name"]: row for row in self._tables["Chassis"].values()}

    @property
    def heartbeat(self) -> int:
        """The number of the last heartbeat that reached the hosts' side."""
        return max((row["nb_cfg"] for row in self._tables["SB_Global"].values()), default=0)

    @property
    def answers(self) -> dict[str, int]:
        """The number of the last heartbeat that each chassis answered."""
        return {row["name"]: row["nb_cfg"] for row in self._tables["Chassis_Private"].values()}

    def claims(self, port_ids: Iterable[str]) -> dict[str, str]:
        """The host of each of these ports that is claimed, with its flows in place."""
        chassis = self._tables["Chassis"]
        bindings = filter(None, map(self._bindings.get, port_ids))
        return {
            binding["logical_port"]: chassis[binding["chassis"]]["hostname"]
            for binding in bindings
            if binding["up"] and binding["chassis"] in chassis
        }

    def _on_change(self, change: Change) -> None:
        if change.table != "Port_Binding":
            self.hosts_changed = True
            if change.table == "Chassis" and "hostname" in change.diff:
                held = (b for b in self._bindings.values() if b["chassis"] == change.uuid)
                self.changed_ports.update(binding["logical_port"] for binding in held)
            return
        port_id = change.row["logical_port"]
        self.changed_ports.add(port_id)
        if not change.deleted:
            self._bindings[port_id] = change.row
        elif self._bindings.get(port_id) is change.row:  # not one that has replaced it
            del self._bindings[port_id]


def remove_chassis(name: str) -> list[Operation]:
    where = [["name", "==", name]]
    return [{"op": "delete", "table": t, "where": where} for t in ("Chassis_Private", "Chassis")]
