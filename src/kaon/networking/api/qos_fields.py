"""The fields by which networks, ports and floating IPs refer to a QoS policy."""

from sqlalchemy import ColumnElement, select

from kaon.networking.crud.resource import Field
from kaon.networking.model.networks import NETWORKS
from kaon.rest import values

parse_policy_id = values.optional(values.uuid)


def policy_field(about: str) -> Field:
    return Field("qos_policy_id", about, parse_policy_id)


def network_policy_field(network_id: ColumnElement[str]) -> Field:
    policy_id = select(NETWORKS.c.qos_policy_id).where(NETWORKS.c.id == network_id)
    about = "Its network's policy, which applies if it has none of its own."
    return Field("qos_network_policy_id", about, sql=policy_id.scalar_subquery())
