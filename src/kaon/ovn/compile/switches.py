"""Networks and segments.

A network's first segment uses the network's switch. Each further one has a switch of its own: on
a host that maps both physnets, one switch with two localnet ports would bridge them into a loop.
"""

from kaon.networking.model.networks import Network
from kaon.networking.model.segments import Segment
from kaon.ovn.rows import NbRow, named, place


def switch_name(network_id: str, segment: Segment | None) -> str:
    return f"neutron-{segment.id if segment and segment.position else network_id}"


def network_rows(network: Network) -> list[NbRow]:
    label = {"neutron:network_name": network.name}
    return [named("Logical_Switch", switch_name(network.id, None), external_ids=label)]


def segment_rows(segment: Segment) -> list[NbRow]:
    switch = switch_name(segment.network_id, segment)
    rows = [named("Logical_Switch", switch)] if segment.position else []
    if segment.physical_network:
        localnet = named(
            "Logical_Switch_Port",
            f"provnet-{segment.id}",
            place("Logical_Switch", switch, "ports"),
            type="localnet",
            addresses={"unknown"},
            options={"network_name": segment.physical_network},
            tag_request=segment.segmentation_id,
            tag=segment.segmentation_id,  # northd sets it from the above, but never clears it
        )
        rows.append(localnet)
    return rows
