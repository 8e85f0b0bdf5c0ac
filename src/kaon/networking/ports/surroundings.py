"""Loads what lies around ports, for code that needs more than their own rows."""

from kaon.networking.networks.tables import networks
from kaon.networking.ports import addresses
from kaon.networking.segments.tables import of_networks
from kaon.networking.subnets.tables import subnets
from kaon.store.transaction import Row, Transaction


def load(tx: Transaction, rows: list[Row]) -> None:
    """Give each port its `network`, `segment` and `fixed_ips`, and each of those its `subnet`.

    The network has all its `segments`.
    """
    held = addresses.of_ports(tx, [port["id"] for port in rows])
    on_subnets = tx.by_id(subnets, (ip["subnet_id"] for ips in held.values() for ip in ips))
    on_networks = tx.by_id(networks, (port["network_id"] for port in rows))
    on_segments: dict[tuple[str, str | None], Row] = {}
    by_network = of_networks(tx, on_networks.keys())
    for network_id, network in on_networks.items():
        network["segments"] = by_network[network_id]
        for segment in network["segments"]:
            on_segments[network_id, segment["id"]] = segment
            # A port is on the first until it has a segment of its own.
            on_segments.setdefault((network_id, None), segment)
    for port in rows:
        port["network"] = on_networks[port["network_id"]]
        port["segment"] = on_segments.get((port["network_id"], port["segment_id"]))
        port["fixed_ips"] = [
            ip | {"subnet": on_subnets[ip["subnet_id"]]} for ip in held[port["id"]]
        ]
