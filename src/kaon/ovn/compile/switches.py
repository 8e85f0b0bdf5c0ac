"""Networks and segments.

A network's first segment uses the network's switch. Each further one has a switch of its own: on
a host that maps both physnets, one switch with two localnet ports would bridge them into a loop.
"""

from kaon.networking.model.networks import Network
from kaon.networking.model.segments import Segment
from kaon.ovn.rows import NbRow, named, place
from kaon.settings import Settings


def switch_name(network_id: str, segment: Segment | None) -> str:
    return f"neutron-{segment.id if segment and segment.position else network_id}"


def network_rows(network: Network, settings: Settings, *, is_external: bool) -> list[NbRow]:
    label = {"neutron:network_name": network.name}
    name, config = switch_name(network.id, None), _config(network, settings, is_external)
    return [named("Logical_Switch", name, external_ids=label, other_config=config)]


def segment_rows(
    segment: Segment, network: Network, settings: Settings, *, is_external: bool
) -> list[NbRow]:
    switch = switch_name(segment.network_id, segment)
    rows = []
    if segment.position:
        config = _config(network, settings, is_external)
        rows.append(named("Logical_Switch", switch, other_config=config))
    if segment.physical_network:
        options = {"network_name": segment.physical_network, **_localnet_options(settings)}
        if network.qinq:
            options["ethtype"] = "802.11ad"  # misspelt, as 23.03 needs it and later releases allow
        localnet = named(
            "Logical_Switch_Port",
            f"provnet-{segment.id}",
            place("Logical_Switch", switch, "ports"),
            type="localnet",
            addresses={"unknown"},
            options=options,
            tag_request=segment.segmentation_id,
            tag=segment.segmentation_id,  # northd sets it from the above, but never clears it
        )
        rows.append(localnet)
    return rows


def _config(network: Network, settings: Settings, is_external: bool) -> dict[str, str]:
    """Only what differs from OVN's defaults. A release that lacks a key passes over it."""
    config = {}
    if settings.fdb_age_seconds:  # any switch learns, from its ports without port security
        config["fdb_age_threshold"] = str(settings.fdb_age_seconds)
    if network.vlan_transparent or network.qinq:  # ovn-controller lifts the switch's vlan-limit
        config["vlan-passthru"] = "true"
    if settings.igmp_snooping:
        config["mcast_snoop"] = "true"
        config["mcast_flood_unregistered"] = str(settings.igmp_flood_unregistered).lower()
    if is_external and not settings.arp_to_all_routers:
        config["broadcast-arps-to-all-routers"] = "false"
    return config


def _localnet_options(settings: Settings) -> dict[str, str]:
    switches = {
        "localnet_learn_fdb": settings.learns_outside_macs,
        # Without snooping, everything is flooded anyway.
        "mcast_flood": settings.igmp_snooping and settings.igmp_flood,
        "mcast_flood_reports": settings.igmp_snooping and settings.igmp_flood_reports,
    }
    return {name: "true" for name, is_on in switches.items() if is_on}
