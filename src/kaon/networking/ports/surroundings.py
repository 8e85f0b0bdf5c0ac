"""Loads what lies around ports, for code that needs more than their own rows."""

from kaon.networking.networks.tables import networks
from kaon.networking.ports import addresses
from kaon.networking.segments.tables import segments
from kaon.networking.subnets.tables import subnets
from kaon.store.transaction import Row, Transaction


def load(tx: Transaction, rows: list[Row]) -> None:
    """Give each port its `network`, `segment` and `fixed_ips`, and each of those its `subnet`."""
    held = addresses.of_ports(tx, [port["id"] for port in rows])
    on_networks = tx.by_id(networks, (port["network_id"] for port in rows))
    their_segments = tx.find_among(segments, "network_id", on_networks.keys())
    on_segments = {segment["id"]: segment for segment in their_segments}
    first = {
        segment["network_id"]: segment for segment in their_segments if not segment["position"]
    }
    on_subnets = tx.by_id(subnets, (ip["subnet_id"] for ips in held.values() for ip in ips))
    for port in rows:
        port["network"] = on_networks[port["network_id"]]
        port["segment"] = on_segments.get(port["segment_id"]) or first.get(port["network_id"])
        port["fixed_ips"] = [
            ip | {"subnet": on_subnets[ip["subnet_id"]]} for ip in held[port["id"]]
        ]
