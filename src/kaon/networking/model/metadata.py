"""What the server and a host's metadata agent tell each other, through OVN alone.

The server labels each port, and northd copies the labels south. The agent answers in its own
`Chassis_Private` row. Hosts import this module, so it imports nothing of the server.
"""

from collections.abc import Iterable
from ipaddress import IPv6Address

from msgspec import Struct

# The service's on every network. No port may have it.
MAC = "fa:16:3f:a9:fe:fe"
TCP_PORT = 80
# Each switch has a port for the service, named with this and the ID in the switch's name.
PORT_PREFIX = "metadata-"
# Neutron's own port for it has this before the ID, as its `device_id`.
DEVICE_PREFIX = "ovnmeta-"

# The port group of all those ports.
GROUP = "kaon_metadata"

# A port's labels. The first two are Neutron's, and the last is a `Description` in JSON.
DEVICE_KEY, PROJECT_KEY = "neutron:device_id", "neutron:project_id"
DESCRIPTION_KEY = "kaon:metadata"

# The agent's keys: when it started, the last heartbeat that it saw, what it fails at, and one for
# each port that it serves, whose ID follows the prefix.
STARTED_KEY, HEARTBEAT_KEY = "kaon:metadata-started", "kaon:metadata-heartbeat"
PROBLEM_KEY = "kaon:metadata-problem"
MAX_PROBLEM = 1000
SERVED_PREFIX = "kaon:metadata-for:"
# Neutron's two agents write only the heartbeat. Each key gives the name of its program.
STOCK_HEARTBEAT_KEYS = {
    "neutron:ovn-metadata-sb-cfg": "neutron-ovn-metadata-agent",
    "neutron:ovn-neutron-agent-sb-cfg": "neutron-ovn-agent",
}


class Addressing(Struct, frozen=True, omit_defaults=True):
    """One of a port's addresses, and how its guest comes by it."""

    # With the length of its prefix.
    address: str
    # As `network_data.json` names it, such as ipv4_dhcp.
    method: str
    # Each is a destination and a next hop.
    routes: tuple[tuple[str, str], ...] = ()
    resolvers: tuple[str, ...] = ()


class Description(Struct, frozen=True, omit_defaults=True):
    """Enough to answer for a port that Nova does not know."""

    hostname: str
    network_id: str
    mtu: int
    addressing: tuple[Addressing, ...] = ()
    is_novas: bool = False


def sources(mac: str, fixed_ips: Iterable[str]) -> list[str]:
    """The addresses from which a port is served: its own, and the link-local one of its MAC."""
    octets = bytes.fromhex(mac.replace(":", ""))
    interface_id = int.from_bytes(octets[:3] + b"\xff\xfe" + octets[3:]) ^ (1 << 57)
    return [*fixed_ips, str(IPv6Address(0xFE80 << 112 | interface_id))]
