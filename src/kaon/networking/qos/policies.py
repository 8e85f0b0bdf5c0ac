"""QoS policies."""

from kaon.errors import Conflict
from kaon.networking.networks.tables import networks
from kaon.networking.ports.tables import ports
from kaon.networking.qos.tables import qos_policies, qos_policy_tags, qos_rules
from kaon.networking.routers.tables import floating_ips
from kaon.networking.sharing import grants
from kaon.rest import standard, tags
from kaon.rest.context import Context
from kaon.rest.policy import ADMIN, MANAGER, SERVICE
from kaon.rest.resource import Changes, Field, Operation, Resource
from kaon.store.transaction import Row


def create(ctx: Context, policies: list[Row]) -> None:
    for policy in policies:
        _check_default(ctx, policy)
        ctx.tx.insert(qos_policies, [policy])
        if policy["shared"]:
            grants.open_to_everyone(ctx, "qos_policy", policy)


def update(ctx: Context, policy: Row, changes: Changes) -> None:
    if "is_default" in changes:
        _check_default(ctx, policy | changes)
    grants.follow_shared(ctx, "qos_policy", policy, changes, "QosPolicyInUse")


def delete(ctx: Context, policy: Row) -> None:
    for noun, table in ("network", networks), ("port", ports), ("floating IP", floating_ips):
        if user := ctx.tx.get(table, qos_policy_id=policy["id"]):
            message = f"QoS policy {policy['id']} is used by {noun} {user['id']}."
            raise Conflict(message, "QosPolicyInUse")
    grants.forget(ctx, policy)


def _check_default(ctx: Context, policy: Row) -> None:
    if policy["is_default"]:
        ctx.tx.lock_name(f"default QoS policy {policy['project_id']}")
        if other := ctx.tx.get(qos_policies, project_id=policy["project_id"], is_default=True):
            message = f"QoS policy {other['id']} is the project's default already."
            raise Conflict(message, "QoSPolicyDefaultAlreadyExists")


def _load_rules(ctx: Context, policies: list[Row]) -> None:
    by_policy = ctx.tx.group_among(qos_rules, "qos_policy_id", [p["id"] for p in policies])
    for policy in policies:
        policy["rules"] = [
            {name: value for name, value in rule.items() if value not in (None, "")}
            for rule in by_policy[policy["id"]]
        ]


QOS_POLICIES = Resource(
    "qos_policy",
    "Limits, marks and guarantees for ports, networks, floating IPs and gateways.",
    qos_policies,
    [
        *standard.owned_fields(qos_policies),
        standard.NAME,
        standard.switch(
            "shared",
            "Whether the caller's project may use it. Setting it opens it to all.",
            False,
            ADMIN,
            sql=grants.is_shared(qos_policies.c.id),
        ),
        standard.switch("is_default", "Whether the project's new networks get it.", False),
        Field("rules", "Its rules, each with its `type`.", load=_load_rules),
        tags.field(qos_policy_tags),
    ],
    create=Operation(create, ADMIN | MANAGER),
    update=Operation(update, ADMIN | MANAGER),
    delete=Operation(delete, ADMIN | MANAGER),
    sees_all=ADMIN | SERVICE,
    visible=grants.is_owned_or_granted(qos_policies),
    tags=qos_policy_tags,
    forgives_marker=True,
    wrapper="policy",
    # Neutron serves a policy's tags at the second.
    own_paths=("/qos/policies", "/policies"),
)
