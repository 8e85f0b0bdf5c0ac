"""Policies as networks, ports and floating IPs refer to them."""

from collections.abc import Iterable

from sqlalchemy import ColumnElement, select

from kaon.errors import Forbidden, NotFound
from kaon.networking.networks.tables import networks
from kaon.networking.qos.policies import QOS_POLICIES
from kaon.networking.qos.tables import qos_policies
from kaon.rest import reading, values
from kaon.rest.context import Context
from kaon.rest.policy import ANYONE
from kaon.rest.resource import Field
from kaon.store.transaction import Row

parse_policy_id = values.optional(values.uuid)


def policy_field(about: str) -> Field:
    return Field("qos_policy_id", about, parse_policy_id, create=ANYONE, update=ANYONE)


def network_policy_field(network_id: ColumnElement[str]) -> Field:
    policy_id = select(networks.c.qos_policy_id).where(networks.c.id == network_id)
    about = "Its network's policy, which applies if it has none of its own."
    return Field("qos_network_policy_id", about, sql=policy_id.scalar_subquery())


def check(ctx: Context, rows: Iterable[Row]) -> None:
    """That the caller may use each policy that these rows name."""
    reading.refer(
        ctx, QOS_POLICIES, {row["qos_policy_id"] for row in rows if row.get("qos_policy_id")}
    )


def check_change(ctx: Context, row: Row, changes: Row) -> None:
    """A policy that an admin imposed, and the caller cannot see, is not the caller's to lift."""
    if "qos_policy_id" not in changes:
        return
    check(ctx, [changes])
    try:
        reading.fetch_all(ctx, QOS_POLICIES, {row["qos_policy_id"]} - {None})
    except NotFound:
        raise Forbidden("Only an admin can replace the QoS policy that an admin set.") from None


def default_for(ctx: Context, project_id: str) -> str | None:
    policy = ctx.tx.get(qos_policies, project_id=project_id, is_default=True)
    return policy["id"] if policy else None
