"""What a port's `device_owner` implies."""

from contextlib import suppress

from kaon.rest import values
from kaon.rest.policy import Target

FLOATING_IP = "network:floatingip"
GATEWAY = "network:router_gateway"
SUBPORT = "trunk:subport"


def server_of(port: Target) -> str | None:
    """The ID of the port's server, if it has one."""
    if port["device_owner"].startswith("compute:"):
        with suppress(ValueError):
            return values.uuid(port["device_id"])
    return None


def is_network_device(port: Target) -> bool:
    """A router's or another service's port, which forwards for others and so is not filtered."""
    return bool(port["device_owner"].startswith("network:"))


def is_router_interface(port: Target) -> bool:
    return bool(port["device_owner"].startswith("network:router_interface"))


def is_floating_ip(port: Target) -> bool:
    """It only keeps an address from being given out."""
    return bool(port["device_owner"] == FLOATING_IP)


def is_managed_by_service(port: Target) -> bool:
    """Deleting it behind that service's back would leave a server with a dead NIC."""
    return bool(port["device_owner"].startswith(("compute:", "baremetal:", "manila:")))
