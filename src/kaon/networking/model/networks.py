"""Networks."""

from msgspec import UNSET
from sqlalchemy import ColumnElement, select

from kaon.networking.model.base import Indexed, Maybe, Owned, OwnedDraft, Patch
from kaon.networking.model.objects import Clause, ObjectTable, is_callers
from kaon.networking.model.qos import QosPolicyId
from kaon.networking.model.rbac import is_owned_or_granted
from kaon.rest.policy import ADVSVC, OPERATOR
from kaon.store.tables import Value


class Network(Owned):
    name: Indexed
    admin_state_up: bool
    port_security_enabled: bool
    is_default: bool
    mtu: int = 0
    dns_domain: str
    qos_policy_id: QosPolicyId = None
    # Either lets guests tag their frames. With the second, its own VLAN's tag is 802.1ad's.
    vlan_transparent: bool = False
    qinq: bool = False
    availability_zone_hints: tuple[str, ...] = ()


NETWORKS = ObjectTable(
    "networks",
    Network,
    noun="network",
    sees_all=OPERATOR | ADVSVC,
    visible=is_owned_or_granted,
    has_tags=True,
    in_ovn=True,
)


def is_callers_network(network_id: ColumnElement[str]) -> Clause:
    return network_id.in_(select(NETWORKS.c.id).where(is_callers(NETWORKS.sql)))


class WantedSegment(Value):
    """A segment in a request. Kaon chooses what it leaves out."""

    network_type: str | None = None
    physical_network: str | None = None
    segmentation_id: int | None = None


class NetworkDraft(OwnedDraft):
    admin_state_up: bool = True
    shared: bool = False
    router_external: bool = False
    is_default: bool = False
    port_security_enabled: bool = True
    mtu: Maybe[int] = UNSET
    dns_domain: str = ""
    vlan_transparent: bool = False
    qinq: bool = False
    availability_zone_hints: tuple[str, ...] = ()
    qos_policy_id: Maybe[str | None] = UNSET
    provider_network_type: Maybe[str | None] = UNSET
    provider_physical_network: Maybe[str | None] = UNSET
    provider_segmentation_id: Maybe[int | None] = UNSET
    segments: Maybe[tuple[WantedSegment, ...]] = UNSET


class NetworkPatch(Patch):
    admin_state_up: Maybe[bool] = UNSET
    shared: Maybe[bool] = UNSET
    router_external: Maybe[bool] = UNSET
    is_default: Maybe[bool] = UNSET
    port_security_enabled: Maybe[bool] = UNSET
    mtu: Maybe[int] = UNSET
    dns_domain: Maybe[str] = UNSET
    vlan_transparent: Maybe[bool] = UNSET
    qinq: Maybe[bool] = UNSET
    qos_policy_id: Maybe[str | None] = UNSET
    provider_network_type: Maybe[str | None] = UNSET
    provider_physical_network: Maybe[str | None] = UNSET
    provider_segmentation_id: Maybe[int | None] = UNSET
    segments: Maybe[tuple[WantedSegment, ...]] = UNSET
