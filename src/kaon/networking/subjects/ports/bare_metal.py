"""What an operator must do for a node's port, since Kaon programs no physical switch.

Such a port is ACTIVE all the same: Ironic fails a deployment whose port does not become so.
"""

from kaon.networking.model.ports import Port
from kaon.networking.model.segments import Segment


def switch_setup(port: Port, segment: Segment) -> str:
    links = port.binding_profile.get("local_link_information")
    named = [*filter(None, map(_switch_port, links if isinstance(links, list) else ()))]
    places = " and ".join(named) or "the node's switch port"
    vlan, physnet = segment.segmentation_id, segment.physical_network
    network = f"VLAN {vlan} of {physnet}" if vlan else f"the flat network of {physnet}"
    return (
        f"Kaon programs no physical switch, so ACTIVE only means bound. Put {places} on {network},"
        " untagged."
    )


def _switch_port(link: object) -> str | None:
    """From Ironic's `local_link_connection`, which may be empty. A profile can hold anything."""
    if not isinstance(link, dict):
        return None
    words = {key: v for key, v in link.items() if v and isinstance(v, str) and v.isprintable()}
    switch = words.get("switch_info") or words.get("switch_id")
    return f"port {words['port_id']} of switch {switch}" if switch and "port_id" in words else None
