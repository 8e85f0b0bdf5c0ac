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
from kaon.store import facts
from kaon.store.transaction import Transaction


def settled(tx: Transaction, settings: Settings) -> Settings:
    """Unless a file says otherwise, a cloud that came from Neutron has them."""
    if settings.neutron_labels is not None:
        return settings
    return replace(settings, neutron_labels=facts.read(tx, facts.ADOPTED_AT) is not None)


def metadata_ports(
    tx: Transaction, network_ids: Iterable[str], settings: Settings
) -> dict[str, LocatedPort]:
    """Those that Neutron left, by the name of the switch that each serves."""
    if not (settings.neutron_labels and settings.metadata):
        return {}
    ids = set(network_ids)
    # Each is named after its network or, if that is routed, after its segment.
    segments = {each.id: each for own in segments_of(tx, ids).values() for each in own}
    named = PORTS.find_among(tx, "device_id", [DEVICE_PREFIX + key for key in [*ids, *segments]])
    oldest_first = sorted(named, key=lambda port: (port.created_at, port.id))
    found: dict[str, LocatedPort] = {}
    for located in locate(tx, [port for port in oldest_first if port.is_for_metadata]):
        port = located.port
        segment = segments.get(served := port.device_id.removeprefix(DEVICE_PREFIX))
        # A project must not reach into another's network by its name.
        if (segment.network_id if segment else served) == port.network_id:
            switch = switches.switch_name(port.network_id, segment or located.segment)
            found.setdefault(switch, located)
    return found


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
