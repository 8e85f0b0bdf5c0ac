"""The guarantees of the ports that a host has claimed, from the southbound database."""

from collections.abc import Iterator, Mapping
from typing import Any

from kaon.host.shaping.plan import Guarantee, InTunnel, OnPhysnet
from kaon.ovsdb.replica import Columns

COLUMNS = {
    "SB_Global": ["ipsec"],
    "Port_Binding": ["logical_port", "type", "datapath", "tunnel_key", "mac", "tag", "options"],
    "Datapath_Binding": ["tunnel_key"],
}


def conditions(chassis_uuid: str) -> dict[str, Any]:
    """The host hears of no other host's ports."""
    return {"Port_Binding": [["chassis", "==", ["uuid", chassis_uuid]], ["type", "==", "localnet"]]}


def has_ipsec(southbound: Mapping[str, Mapping[str, Columns]]) -> bool:
    return any(row["ipsec"] for row in southbound["SB_Global"].values())


def find(southbound: Mapping[str, Mapping[str, Columns]]) -> Iterator[Guarantee]:
    ports = southbound["Port_Binding"].values()
    # Each segment is a switch of its own, so it has one localnet port at most.
    localnets = {port["datapath"]: port for port in ports if port["type"] == "localnet"}
    for port in ports:
        port_id, rate = port["logical_port"], int(port["options"].get("qos_min_rate", 0))
        if port["type"] or not rate:
            continue
        if localnet := localnets.get(port["datapath"]):
            for addresses in port["mac"] - {"unknown"}:
                sender = OnPhysnet(addresses.split()[0], localnet["tag"])
                yield Guarantee(port_id, localnet["options"]["network_name"], sender, rate)
        else:
            network = southbound["Datapath_Binding"][port["datapath"]]
            yield Guarantee(
                port_id, None, InTunnel(network["tunnel_key"], port["tunnel_key"]), rate
            )
