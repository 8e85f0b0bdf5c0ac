"""What Neutron's own programs need of a cloud that has `neutron_labels` on.

Each label is copied to every host, so a cloud that never ran those programs goes without.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace

from kaon.networking.model.metadata import DEVICE_PREFIX
from kaon.networking.model.port_addresses import LocatedPort, locate
from kaon.networking.model.ports import PORTS, Port
from kaon.networking.model.routers import FLOATING_IPS
from kaon.networking.model.segments import segments_of
from kaon.networking.model.subnets import SUBNETS
from kaon.ovn.compile import switches
from kaon.settings import Settings
from kaon.store import facts, tables
from kaon.store.transaction import Transaction


def settled(tx: Transaction, settings: Settings) -> Settings:
    """Unless a file says otherwise, a cloud that came from Neutron has them."""
    if settings.neutron_labels is not None:
        return settings
    return replace(settings, neutron_labels=facts.read(tx, facts.ADOPTED_AT) is not None)


def metadata_ports(
    tx: Transaction, network_ids: Iterable[str], settings: Settings
) -> dict[str, LocatedPort]:
    """Those that Neutron left, by the name of each switch that they serve.

    One is named after a segment, or after its network. That one serves each segment which has none
    of its own, since Neutron had them all on one switch.
    """
    if not (settings.neutron_labels and settings.metadata):
        return {}
    ids = set(network_ids)
    segments = [each.id for own in segments_of(tx, ids).values() for each in own]
    named = PORTS.find_among(tx, "device_id", [_device(key) for key in [*ids, *segments]])
    ranked = sorted(named, key=lambda port: (_is_networks(port), port.created_at, port.id))
    found: dict[str, LocatedPort] = {}
    for located in locate(tx, [port for port in ranked if port.is_for_metadata]):
        port = located.port
        # Only its own network's, or a project could reach into another's by its name.
        for segment in located.segments or (None,):
            if _is_networks(port) or (segment and port.device_id == _device(segment.id)):
                switch = switches.switch_name(port.network_id, segment)
                found.setdefault(switch, tables.replace(located, segment=segment))
    return found


def _is_networks(port: Port) -> bool:
    return port.device_id == _device(port.network_id)


def _device(served_id: str) -> str:
    return DEVICE_PREFIX + served_id


def ipv4_cidrs(
    tx: Transaction, network_ids: Collection[str], settings: Settings
) -> dict[str, list[str]]:
    """By network, for the stock metadata agent."""
    cidrs = defaultdict(list)
    is_served = settings.neutron_labels and settings.metadata
    for subnet in SUBNETS.find_among(tx, "network_id", network_ids if is_served else ()):
        if subnet.ip_version == 4:
            cidrs[subnet.network_id].append(subnet.cidr)
    return cidrs


def floating_addresses(tx: Transaction, ports: Iterable[Port]) -> dict[str | None, str]:
    """Of the load balancers' ports among them. Each has room for one."""
    ids = [port.id for port in ports if port.is_balancers]
    found = FLOATING_IPS.find_among(tx, "port_id", ids)
    newest_first = sorted(found, key=lambda each: (each.created_at, each.id), reverse=True)
    return {floating.port_id: floating.floating_ip_address for floating in newest_first}
