"""A guest's packet to the metadata service, which no router and no security group meets."""

from kaon.doctor import host_commands, hosts
from kaon.doctor.trace.lookups import Lookups
from kaon.doctor.trace.ovn_trace import Packet
from kaon.doctor.trace.report import DELIVERED, UNKNOWN, Ending, Step, dropped
from kaon.networking.model.agents import METADATA
from kaon.networking.model.hosts import hosts_named
from kaon.networking.model.metadata import TCP_PORT
from kaon.networking.model.ports import Port
from kaon.settings import Settings


def is_for_service(settings: Settings, packet: Packet) -> bool:
    own = settings.metadata_address, settings.metadata_address_v6
    return settings.metadata and packet.destination in own


def ending(lookups: Lookups, port: Port, packet: Packet) -> Ending:
    if (packet.protocol, packet.port) != ("tcp", TCP_PORT):
        return dropped("metadata", f"the metadata service takes only TCP to port {TCP_PORT}.")
    if port.is_external or not (host := port.binding_host_id):
        text = "Handed to the metadata agent of the host that answers the port's DHCP."
        return Ending(UNKNOWN, Step("metadata", text, ()))
    agent = lookups.read(lambda tx: hosts_named(tx, [host]))[host].agents.get(METADATA)
    if not (agent and agent.alive):
        text = f"{host} has no live metadata agent."
        return dropped("metadata", text, command=host_commands.restart_metadata(agent))
    text = f"Delivered to the metadata agent of {host}."
    return Ending(DELIVERED, Step("metadata", text, (hosts.subject(agent),)))
