"""Which networks may carry frames that their guests have tagged."""

from collections.abc import Iterable

from msgspec import UNSET

from kaon.errors import BadRequest
from kaon.networking.model.networks import Network, NetworkPatch
from kaon.networking.model.segments import Segment
from kaon.settings import Settings


def check_new(settings: Settings, network: Network, segments: Iterable[Segment]) -> None:
    transparent, qinq = network.vlan_transparent, network.qinq
    if transparent and qinq:
        raise BadRequest("A network cannot have both vlan_transparent and qinq.", "BadRequest")
    for field, option, is_refused in (
        ("vlan_transparent", "vlan_transparent", transparent and not settings.vlan_transparent),
        ("qinq", "vlan_qinq", qinq and not settings.vlan_qinq),
    ):
        if is_refused:
            raise BadRequest(f"No network can have {field}, since [DEFAULT] {option} is false.")
    for segment in segments:
        check_segment(network, segment)


def check_segment(network: Network, segment: Segment) -> None:
    if network.vlan_transparent and segment.network_type == "flat":
        raise BadRequest(
            "A flat network cannot be VLAN transparent: its guests' tags would lead into the other"
            " VLANs of the physical network.",
            "VlanTransparencyDriverError",
        )
    if network.qinq and segment.network_type != "vlan":
        message = f"Only a vlan network can have qinq, and this is of type {segment.network_type}."
        raise BadRequest(message, "VlanQinqDriverError")


def check_unchanged(network: Network, patch: NetworkPatch) -> None:
    """Clients send the values back as they read them."""
    for name, asked, held in (
        ("vlan_transparent", patch.vlan_transparent, network.vlan_transparent),
        ("qinq", patch.qinq, network.qinq),
    ):
        if asked not in (UNSET, held):
            raise BadRequest(f"Cannot update read-only attribute {name}.")
