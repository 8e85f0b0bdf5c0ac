"""The metadata ports that Neutron left. Nobody asked for one, so it keeps nothing from going.

Kaon makes none. The rows of a switch's metadata service are its network's, which is marked here.
"""

from collections.abc import Iterable

from kaon.networking.model.context import Context
from kaon.networking.model.networks import NETWORKS
from kaon.networking.model.port_addresses import FIXED_IPS
from kaon.networking.model.ports import PORTS, Port
from kaon.networking.model.subnets import Subnet


def note(ctx: Context, ports: Iterable[Port]) -> None:
    """After these came, went or changed."""
    if ctx.settings.neutron_labels:
        NETWORKS.mark(ctx.tx, (port.network_id for port in ports if port.is_for_metadata))


def note_subnets(ctx: Context, network_ids: Iterable[str]) -> None:
    """After one came or went on each of these networks."""
    if ctx.settings.neutron_labels:
        ctx.tx.mark(NETWORKS.noun, network_ids, fields=("subnets",))


def leave(ctx: Context, port_id: str, subnet: Subnet) -> bool:
    """Whether it is one of them, and has given up its addresses on that subnet."""
    port = PORTS.get(ctx.tx, id=port_id)
    if not (port and port.is_for_metadata):
        return False
    PORTS.lock(ctx.tx, [port.id])
    FIXED_IPS.delete(ctx.tx, port_id=port.id, subnet_id=subnet.id)
    PORTS.touch(ctx.tx, [port.id])
    PORTS.mark(ctx.tx, [port.id])
    return True
