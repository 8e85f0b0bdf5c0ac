"""Security groups, their rules, and the templates of those."""

from collections import defaultdict

from msgspec import Raw
from sqlalchemy import exists, select

from kaon.networking.crud import fields
from kaon.networking.crud.resource import Body, Create, Delete, Field, Resource, Update
from kaon.networking.crud.service import Service
from kaon.networking.model.context import Context
from kaon.networking.model.rbac import is_shared
from kaon.networking.model.security import (
    DEFAULT_RULES,
    PARENT,
    PROTOCOLS,
    SECURITY_GROUP_RULES,
    SECURITY_GROUPS,
    DefaultRuleDraft,
    SecurityGroup,
    SecurityGroupDraft,
    SecurityGroupPatch,
    SecurityGroupRuleDraft,
)
from kaon.networking.subjects.security import default_rules, groups
from kaon.rest import values
from kaon.rest.http import Request
from kaon.rest.policy import ADMIN, MEMBER, Target, of_parent
from kaon.store.documents import as_text, json_object
from kaon.store.schema import among

_group, _rule = SECURITY_GROUPS.c, SECURITY_GROUP_RULES.c
_GROUP_OWNER = ADMIN | of_parent("group owner", MEMBER)
_MAKES_DEFAULT_BY_LISTING = (ADMIN | MEMBER).named(groups.MAKES_DEFAULT.name)


def _protocol(value: object) -> str | None:
    name = str(value).lower()
    if name in PROTOCOLS or name == "any":
        return None if name == "any" else name
    try:
        return str(values.integer(0, 255)(value))
    except ValueError:
        raise ValueError(
            f"{values.quote(value)} is neither 0 to 255 nor one of {', '.join(PROTOCOLS)}"
        ) from None


def _port(value: object) -> int:
    try:
        return values.integer(0, 65535)(value)
    except ValueError:
        raise ValueError(f"Invalid value for port {values.quote(value)}: not 0 to 65535") from None


def _optional(name: str, about: str, parse: values.Parser[object]) -> Field:
    return Field(name, about, values.optional(parse))


def _traffic_fields(remote_group: values.Parser[str]) -> list[Field]:
    direction = values.one_of("ingress", "egress")
    return [
        Field("direction", "ingress or egress, as the port sees it.", direction),
        Field("ethertype", "IPv4 or IPv6.", values.one_of("IPv4", "IPv6")),
        _optional("protocol", "A name or number; null for all.", _protocol),
        _optional("port_range_min", "The first port, or the ICMP type.", _port),
        _optional("port_range_max", "The last port, or the ICMP code.", _port),
        _optional("remote_ip_prefix", "The other end, as a CIDR.", values.interface),
        _optional("remote_group_id", "The other end, as a group's fixed IPs.", remote_group),
        _optional("remote_address_group_id", "The other end, as an address group.", values.uuid),
    ]


SECURITY_GROUP_RULE_RESOURCE = Resource(
    SECURITY_GROUP_RULES,
    "Lets one kind of traffic into or out of a group's ports.",
    [
        *fields.owned(SECURITY_GROUP_RULES),
        Field("security_group_id", "Its group.", values.uuid),
        *_traffic_fields(values.lenient(values.uuid)),
        Field("normalized_cidr", "`remote_ip_prefix` without host bits.", values.cidr),
        Field(
            "belongs_to_default_sg",
            "Whether its group is a project's `default`.",
            sql=exists().where(
                _group.id == _rule.security_group_id, _group.default_for.is_not(None)
            ),
        ),
    ],
    create=Create(
        SecurityGroupRuleDraft,
        groups.create_rules,
        _GROUP_OWNER,
        lock_first=groups.lock_with_remotes,
    ),
    delete=Delete(groups.delete_rule, _GROUP_OWNER),
)

DEFAULT_RULE_RESOURCE = Resource(
    DEFAULT_RULES,
    f"A rule that new security groups start with. The remote group may be `{PARENT}`.",
    [
        fields.ID,
        fields.DESCRIPTION,
        *_traffic_fields(lambda value: PARENT if value == PARENT else values.uuid(value)),
        Field("used_in_default_sg", "For projects' `default` groups.", values.boolean),
        Field("used_in_non_default_sg", "For all other groups.", values.boolean),
        *fields.DROPPED_OWNER,
    ],
    create=Create(DefaultRuleDraft, default_rules.create, ADMIN),
    delete=Delete(DEFAULT_RULES.remove, ADMIN),
)

# A group shows its rules as they show themselves.
_RULE = {
    field.name: _rule[field.name] if field.sql is None else field.sql
    for field in SECURITY_GROUP_RULE_RESOURCE.fields
}
_RULES_OF = (
    select(_rule.security_group_id, as_text(json_object(_RULE)))
    .where(among(_rule.security_group_id, "ids"))
    .order_by(_rule.id)
)


def _load_rules(ctx: Context, found: list[SecurityGroup]) -> list[Body]:
    rules = defaultdict(list)
    for group_id, rule in ctx.tx.tuples(_RULES_OF, ids=[group.id for group in found]):
        rules[group_id].append(Raw(rule))
    return [{"security_group_rules": rules[group.id]} for group in found]


def _make_default_before_listing(service: Service, request: Request) -> None:
    """Clients expect to find the default group in a project that has never been used."""
    caller, query = request.caller, request.query
    project_id = (query.get("project_id") or query.get("tenant_id") or [caller.project_id or ""])[0]
    may_make = _MAKES_DEFAULT_BY_LISTING.in_force(caller)
    if not 0 < len(project_id) <= 255 or not may_make.allows(caller, Target(project_id)):
        return
    if not service.read(request, lambda ctx: SECURITY_GROUPS.get(ctx.tx, default_for=project_id)):
        service.write(request, lambda ctx: groups.ensure_default(ctx, project_id))


SECURITY_GROUP_RESOURCE = Resource(
    SECURITY_GROUPS,
    "Rules for what may pass. A port with port security drops whatever none of its groups allows.",
    [
        *fields.owned(SECURITY_GROUPS),
        Field(
            "stateful", "Whether replies pass by themselves. Fixed while in use.", values.boolean
        ),
        Field(
            "shared",
            "Whether an RBAC policy opens it to the caller's project.",
            sql=is_shared(_group.id),
        ),
        Field("security_group_rules", "Its rules.", load=_load_rules),
    ],
    create=Create(SecurityGroupDraft, groups.create),
    update=Update(SecurityGroupPatch, groups.update),
    delete=Delete(groups.delete, lock_first=groups.lock_with_referrers),
    other_rules=[groups.MAKES_DEFAULT],
    before_list=_make_default_before_listing,
)
