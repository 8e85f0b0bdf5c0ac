"""QoS rules: under their policy, and by their ID alone as aliases."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from sqlalchemy import select

from kaon.errors import Conflict, NotFound
from kaon.networking.bandwidth import claims
from kaon.networking.qos.policies import QOS_POLICIES
from kaon.networking.qos.tables import AMOUNTS, qos_policies, qos_rules
from kaon.rest import reading, standard, values
from kaon.rest.context import Context
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ADMIN, ANYONE, MANAGER, Rule, role
from kaon.rest.resource import REQUIRED, Field, Operation, Resource
from kaon.store.transaction import Row

MAX_AMOUNT = 2**31 - 1
# The default, the class selectors, assured forwarding, VOICE-ADMIT and expedited forwarding.
DSCP_MARKS = (0, *range(8, 42, 2), 44, 46, 48, 56)

_DIRECTIONS = ("egress", "ingress")

# Each type's parameters: the values that each takes, or None for any amount, and its default.
TYPES: Mapping[str, Mapping[str, tuple[Sequence[Any] | None, Any]]] = {
    "minimum_bandwidth": {"min_kbps": (None, REQUIRED), "direction": (_DIRECTIONS, "egress")},
    "minimum_packet_rate": {
        "min_kpps": (None, REQUIRED),
        "direction": ((*_DIRECTIONS, "any"), "egress"),
    },
    "bandwidth_limit": {
        "max_kbps": (None, REQUIRED),
        "max_burst_kbps": (None, 0),
        "direction": (_DIRECTIONS, "egress"),
    },
    "dscp_marking": {"dscp_mark": (DSCP_MARKS, REQUIRED)},
}
_ABOUT = {
    "min_kbps": "The guarantee, in kbit/s.",
    "min_kpps": "The guarantee, in thousands of packets a second.",
    "max_kbps": "The limit, in kbit/s; 0 for none.",
    "max_burst_kbps": "The burst, in kbit; 0 for OVN's default.",
    "dscp_mark": "Set on outgoing packets.",
    "direction": "As the guest sees it.",
}
_POLICY_MANAGER = ADMIN | Rule(
    "manager of the policy's project", lambda caller, rule: MANAGER.allows(caller, rule["parent"])
)


def create(rule_type: str, ctx: Context, rules: list[Row]) -> None:
    for rule in rules:
        rule.update({**dict.fromkeys(AMOUNTS), "direction": "", **rule, "type": rule_type})
        _check_fits_policy(ctx, rule)
        ctx.tx.insert(qos_rules, [rule])
    _policy_changed(ctx, rules[0])


def update(ctx: Context, rule: Row, changes: Row) -> None:
    if changes:
        _check_fits_policy(ctx, rule | changes)
        ctx.tx.update(qos_rules, changes, id=rule["id"])
        _policy_changed(ctx, rule)


def delete(ctx: Context, rule: Row) -> None:
    ctx.tx.delete(qos_rules, id=rule["id"])
    _policy_changed(ctx, rule)


def _policy_changed(ctx: Context, rule: Row) -> None:
    """After the write, since the claims are worked out from the rules as they are stored."""
    if rule["type"].startswith("minimum_"):
        claims.follow_policy(ctx, rule["qos_policy_id"])
    standard.touch(ctx.tx, qos_policies, [rule["qos_policy_id"]])
    ctx.tx.mark(QOS_POLICIES.name, [rule["qos_policy_id"]])


def _check_fits_policy(ctx: Context, rule: Row) -> None:
    for other in ctx.tx.find(qos_rules, qos_policy_id=rule["qos_policy_id"]):
        directions = {rule["direction"], other["direction"]}
        if other["id"] == rule["id"] or (len(directions) > 1 and "any" not in directions):
            continue
        if other["type"] == rule["type"]:
            message = f"The policy's {rule['type']} rule {other['id']} covers this direction."
            raise Conflict(message, "QoSRulesConflict")
        minimum = rule["min_kbps"] or other["min_kbps"]
        limit = rule["max_kbps"] or other["max_kbps"]
        if minimum and limit and limit < minimum:
            raise Conflict(
                f"With rule {other['id']}, the limit of {limit} kbit/s would lie below the"
                f" guarantee of {minimum}.",
                "QoSRuleParameterConflict",
            )


def _dscp_mark(value: Any) -> int:
    if (mark := values.integer()(value)) not in DSCP_MARKS:
        raise ValueError(f"{mark} is not one of {', '.join(map(str, DSCP_MARKS))}")
    return mark


def _field(name: str, choices: Sequence[Any] | None, default: Any) -> Field:
    parse: values.Parser = values.integer(0, MAX_AMOUNT)
    if choices:
        parse = _dscp_mark if name == "dscp_mark" else values.one_of(*choices)
    return Field(name, _ABOUT[name], parse, create=ANYONE, update=ANYONE, default=default)


def _resources(rule_type: str) -> Iterator[Resource]:
    nested = Resource(
        f"{rule_type}_rule",
        f"A QoS policy has one {rule_type} rule at most for each direction.",
        qos_rules,
        [
            standard.ID,
            Field("qos_policy_id", "Its policy.", values.uuid),
            *(_field(name, *spec) for name, spec in TYPES[rule_type].items()),
            *standard.DROPPED_OWNER,
        ],
        create=Operation(
            partial(create, rule_type), _POLICY_MANAGER, open_to=ADMIN | role("manager")
        ),
        update=Operation(update, _POLICY_MANAGER),
        delete=Operation(delete, _POLICY_MANAGER),
        parent=QOS_POLICIES,
        only=qos_rules.c.type == rule_type,
        sees_all=QOS_POLICIES.sees_all,
        visible=qos_rules.c.qos_policy_id.in_(
            select(qos_policies.c.id).where(reading.visibility(QOS_POLICIES))
        ),
        own_paths=(f"/qos/policies/{{id}}/{rule_type}_rules",),
        not_found_kind="QosRuleNotFound",
    )
    yield nested
    name = f"alias_{nested.name}"
    paths = f"/qos/{name.replace('_', '-')}s", f"/qos/{name}s"
    yield replace(
        nested, name=name, about="The same, by its ID alone.", create=None, own_paths=paths
    )


RESOURCES = tuple(resource for rule_type in TYPES for resource in _resources(rule_type))


def _list_types(_: Request) -> Reply:
    return Reply({"rule_types": [{"type": rule_type} for rule_type in TYPES]})


def _show_type(request: Request) -> Reply:
    if (rule_type := request.path["type"]) not in TYPES:
        raise NotFound(f"QoS rule type {rule_type[:255]} could not be found.")
    parameters = [
        {
            "parameter_name": name,
            "parameter_type": "choices" if choices else "range",
            "parameter_values": choices or {"start": 0, "end": MAX_AMOUNT},
        }
        for name, (choices, _) in TYPES[rule_type].items()
    ]
    drivers = [{"name": "OVNQosDriver", "supported_parameters": parameters}]
    return Reply({"rule_type": {"type": rule_type, "drivers": drivers}})


TYPE_ROUTES = [
    Route("GET", "/qos/rule-types", _list_types, ANYONE),
    Route("GET", "/qos/rule-types/{type}", _show_type, ADMIN),
]
