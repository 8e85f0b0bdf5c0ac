"""Keeps Open vSwitch and OVN off the qdiscs of the uplinks, with a `QoS` row of type linux-noop.

Without one, a starting ovs-vswitchd removes any qdisc from its ports, and ovn-controller from 23.06
on gives a physnet's port a row of its own. It replaces none that it did not make.
"""

from collections.abc import Mapping, Set

from kaon.ovsdb.client import Operation
from kaon.ovsdb.replica import Columns

HANDS_OFF = "linux-noop"
# On the port, since ovn-controller 23.03 uses whichever such row it finds for ports of its choice.
MARK = "kaon:shaped"


def foreign_type(switch: Mapping[str, Mapping[str, Columns]], port: Columns) -> str | None:
    """The type of the port's QoS, if an operator gave it one."""
    qos = switch["QoS"].get(port["qos"])
    if not qos or qos["type"] == HANDS_OFF or qos["external_ids"].get("ovn_qos") == "true":
        return None
    return qos["type"] or None


def changes(switch: Mapping[str, Mapping[str, Columns]], ports: Set[str]) -> list[Operation]:
    """What gives these ports such a row, and takes it from those that Kaon no longer shapes."""
    rows = sorted(uuid for uuid, row in switch["QoS"].items() if row["type"] == HANDS_OFF)
    reference = ["uuid", rows[0]] if rows else ["named-uuid", "hands_off"]
    claims, releases = [], []
    for uuid, port in switch["Port"].items():
        if uuid in ports and port["qos"] not in rows:
            claims += _set(uuid, port, reference, ["insert", ["map", [[MARK, "true"]]]])
        elif uuid not in ports and MARK in port["external_ids"]:
            left = ["set", []] if port["qos"] in rows else _as_now(port)
            releases += _set(uuid, port, left, ["delete", ["set", [MARK]]])
    if claims and not rows:
        row = {"type": HANDS_OFF}
        claims.insert(0, {"op": "insert", "table": "QoS", "row": row, "uuid-name": "hands_off"})
    return claims + releases


def _as_now(port: Columns) -> object:
    return ["uuid", port["qos"]] if port["qos"] else ["set", []]


def _set(uuid: str, port: Columns, qos: object, marking: list[object]) -> list[Operation]:
    """Unless somebody has just given the port another QoS."""
    where = [["_uuid", "==", ["uuid", uuid]], ["qos", "==", _as_now(port)]]
    on_port = {"table": "Port", "where": where}
    return [
        {"op": "mutate", **on_port, "mutations": [["external_ids", *marking]]},
        {"op": "update", **on_port, "row": {"qos": qos}},
    ]
