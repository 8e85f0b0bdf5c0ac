"""Security groups."""

from sqlalchemy import exists, select

from kaon.errors import Conflict
from kaon.networking import quotas
from kaon.networking.ports.tables import port_groups
from kaon.networking.security import default_rules, traffic
from kaon.networking.security.tables import default_rules as templates
from kaon.networking.security.tables import security_group_rules as rules
from kaon.networking.security.tables import security_group_tags, security_groups
from kaon.networking.sharing import grants
from kaon.rest import standard, tags, values
from kaon.rest.context import Context, Service
from kaon.rest.http import Request
from kaon.rest.policy import ADMIN, ANYONE, MEMBER
from kaon.rest.resource import REQUIRED, Field, Operation, Resource
from kaon.store.schema import among
from kaon.store.transaction import Row

DEFAULT = "default"

# A group shows its rules as they show themselves.
RULE_FIELDS = [
    standard.ID,
    *standard.owner_fields(rules),
    Field("description", "Free text.", create=ANYONE, default=""),
    Field("security_group_id", "Its group.", values.uuid, create=ANYONE, default=REQUIRED),
    *traffic.fields(values.lenient(values.uuid)),
    Field("normalized_cidr", "`remote_ip_prefix` without host bits.", values.cidr),
    Field(
        "belongs_to_default_sg",
        "Whether its group is a project's `default`.",
        sql=exists().where(
            security_groups.c.id == rules.c.security_group_id,
            security_groups.c.default_for.is_not(None),
        ),
    ),
    *standard.HISTORY,
]
_RULES_OF = (
    select(*(rules.c[f.name] if f.sql is None else f.sql.label(f.name) for f in RULE_FIELDS))
    .where(among(rules.c.security_group_id, "ids"))
    .order_by(rules.c.id)
)


def ensure_default(ctx: Context, project_id: str) -> str:
    """The ID of the project's default group, which is made when first needed, within no quota."""
    if group := ctx.tx.get(security_groups, default_for=project_id):
        return str(group["id"])
    group = standard.new_row(
        ctx.now,
        project_id=project_id,
        name=DEFAULT,
        description="Default security group",
        stateful=True,
        default_for=project_id,
    )
    _insert(ctx, [group], _first_rules(ctx, [group]))
    ctx.tx.mark(SECURITY_GROUPS.name, [group["id"]])
    return str(group["id"])


def create(ctx: Context, groups: list[Row]) -> None:
    for group in groups:
        _check_name(group["name"])
        group["default_for"] = None
    for project_id in sorted({group["project_id"] for group in groups}):
        ensure_default(ctx, project_id)
    first_rules = _first_rules(ctx, groups)
    quotas.claim(ctx, "security_group", groups)
    quotas.claim(ctx, "security_group_rule", first_rules)
    _insert(ctx, groups, first_rules)


def update(ctx: Context, group: Row, changes: Row) -> None:
    if "name" in changes:
        if group["default_for"]:
            message = "The default security group cannot be renamed."
            raise Conflict(message, "SecurityGroupCannotUpdateDefault")
        _check_name(changes["name"])
    if "stateful" in changes:
        _check_unused(ctx, group)


def delete(ctx: Context, group: Row) -> None:
    _check_unused(ctx, group)
    if group["default_for"] and not ADMIN.allows(ctx.caller, group):
        message = "Only an admin can delete a default security group."
        raise Conflict(message, "SecurityGroupCannotRemoveDefault")
    # Other groups' rules that name this one go with it.
    naming = {rule["security_group_id"] for rule in ctx.tx.find(rules, remote_group_id=group["id"])}
    standard.touch(ctx.tx, security_groups, naming)
    ctx.tx.mark(SECURITY_GROUPS.name, naming)
    ctx.tx.delete(templates, remote_group_id=group["id"])
    grants.forget(ctx, group)


def _first_rules(ctx: Context, groups: list[Row]) -> list[Row]:
    known = ctx.tx.find(templates)
    return [rule for group in groups for rule in default_rules.first_rules(ctx, group, known)]


def _insert(ctx: Context, groups: list[Row], first_rules: list[Row]) -> None:
    ctx.tx.insert(security_groups, groups)
    ctx.tx.insert(rules, first_rules)


def _check_name(name: str) -> None:
    if name.lower() == DEFAULT:
        message = "Each project has its default security group already. Choose another name."
        raise Conflict(message, "SecurityGroupDefaultAlreadyExists")


def _check_unused(ctx: Context, group: Row) -> None:
    if ctx.tx.get(port_groups, security_group_id=group["id"]):
        raise Conflict(
            f"Security group {group['id']} is in use. List its ports with"
            f" `openstack port list --security-group {group['id']}`.",
            "SecurityGroupInUse",
        )


def _make_default_before_listing(service: Service, request: Request) -> None:
    """Clients expect to find the default group in a project that has never been used."""
    caller, query = request.caller, request.query
    asked = query.get("project_id") or query.get("tenant_id") or [caller.project_id or ""]
    project_id = asked[0]
    if not 0 < len(project_id) <= 255 or not (ADMIN | MEMBER).allows(
        caller, {"project_id": project_id}
    ):
        return
    if not service.read(request, lambda ctx: ctx.tx.get(security_groups, default_for=project_id)):
        service.write(request, lambda ctx: ensure_default(ctx, project_id))


def _load_rules(ctx: Context, groups: list[Row]) -> None:
    by_id = {group["id"]: group.setdefault("security_group_rules", []) for group in groups}
    for rule in ctx.tx.all(_RULES_OF, ids=by_id.keys()):
        by_id[rule["security_group_id"]].append(rule)


SECURITY_GROUPS = Resource(
    "security_group",
    "Rules for what may pass. A port with port security drops whatever none of its groups allows.",
    security_groups,
    [
        *standard.owned_fields(security_groups),
        standard.NAME,
        standard.switch(
            "stateful", "Whether replies pass by themselves. Fixed while in use.", True
        ),
        Field(
            "shared",
            "Whether an RBAC policy opens it to the caller's project.",
            sql=grants.is_shared(security_groups.c.id),
        ),
        Field("security_group_rules", "Its rules.", load=_load_rules),
        tags.field(security_group_tags),
    ],
    create=Operation(create),
    update=Operation(update),
    delete=Operation(delete),
    visible=grants.is_owned_or_granted(security_groups),
    tags=security_group_tags,
    in_ovn=True,
    before_list=_make_default_before_listing,
)
