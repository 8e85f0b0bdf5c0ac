"""The guarantees of the ports that a host has claimed, from the southbound database."""

from collections.abc import Iterator, Mapping
from typing import Any

from kaon.host.shaping import frames
from kaon.host.shaping.plan import Guarantee
from kaon.ovsdb.replica import Columns

COLUMNS = {
    "Port_Binding": ["type", "datapath", "tunnel_key", "mac", "tag", "options"],
    "Datapath_Binding": ["tunnel_key"],
}


def conditions(chassis_uuid: str) -> dict[str, Any]:
    """The host hears of no other host's ports."""
    return {"Port_Binding": [["chassis", "==", ["uuid", chassis_uuid]], ["type", "==", "localnet"]]}


def find(southbound: Mapping[str, Mapping[str, Columns]]) -> Iterator[Guarantee]:
    ports = southbound["Port_Binding"].values()
    # Each segment is a switch of its own, so it has one localnet port at most.
    localnets = {port["datapath"]: port for port in ports if port["type"] == "localnet"}
    for port in ports:
        rate = int(port["options"].get("qos_min_rate", 0))
        if port["type"] or not rate:
            continue
        if localnet := localnets.get(port["datapath"]):
            for addresses in port["mac"] - {"unknown"}:
                match = frames.on_physnet(addresses.split()[0], localnet["tag"])
                yield Guarantee(localnet["options"]["network_name"], match, rate)
        else:
            network = southbound["Datapath_Binding"][port["datapath"]]
            yield Guarantee(None, frames.in_tunnel(network["tunnel_key"], port["tunnel_key"]), rate)
