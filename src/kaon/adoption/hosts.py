"""What the import needs of OVN, which it only reads: the hosts, and which carry each gateway."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

from kaon.networking.model.agents import ChassisReport
from kaon.ovn import connect
from kaon.ovn.capabilities import Capabilities
from kaon.ovn.chassis import ChassisMonitor
from kaon.ovn.compile.routers import port_name
from kaon.ovn.southbound import Southbound
from kaon.ovsdb.replica import Columns, Replica
from kaon.settings import Settings

_RANKED = "chassis_name", "priority"
_COLUMNS = {
    "Logical_Switch": ("name",),
    "Logical_Router_Port": ("name", "gateway_chassis", "ha_chassis_group"),
    "Gateway_Chassis": _RANKED,
    "HA_Chassis_Group": ("ha_chassis",),
    "HA_Chassis": _RANKED,
}


@dataclass(frozen=True)
class Hosts:
    chassis: Mapping[str, ChassisReport]
    # By the ID of each port that a router has in OVN. For a gateway, its chassis, best first.
    router_ports: Mapping[str, Sequence[str]]
    switches: frozenset[str]


def read(settings: Settings) -> Hosts:
    with closing(connect.to_southbound(settings)) as south:
        southbound = Southbound(south, Capabilities(south))
        reports, _ = ChassisMonitor(southbound, [], settings).news()
    with closing(connect.to_northbound(settings)) as north:
        tables = Replica(north, _COLUMNS, lambda _: None).tables

    def ranked(port: Columns) -> list[str]:
        """Neutron used `Gateway_Chassis` until 2025, and OVN prefers a group to those."""
        rows = [tables["Gateway_Chassis"][key] for key in port["gateway_chassis"]]
        if group := tables["HA_Chassis_Group"].get(port["ha_chassis_group"]):
            rows = [tables["HA_Chassis"][key] for key in group["ha_chassis"]]
        best_first = sorted(rows, key=lambda row: (-row["priority"], row["chassis_name"]))
        return list(dict.fromkeys(row["chassis_name"] for row in best_first))

    return Hosts(
        {name: report for name, report in reports.items() if report},
        {
            port["name"].removeprefix(port_name("")): ranked(port)
            for port in tables["Logical_Router_Port"].values()
        },
        frozenset(row["name"] for row in tables["Logical_Switch"].values()),
    )
