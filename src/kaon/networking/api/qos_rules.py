"""QoS rules: under their policy, and by their ID alone as aliases. And the types of rule."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from kaon.errors import NotFound
from kaon.networking.crud import fields, inputs
from kaon.networking.crud.resource import Create, Delete, Field, Resource, Update
from kaon.networking.model import qos
from kaon.networking.model.qos import QOS_RULES, QosRuleDraft, QosRulePatch
from kaon.networking.operations import qos_rules
from kaon.rest import values
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ADMIN, ANYONE, MANAGER, of_parent, role

MAX_AMOUNT = 2**31 - 1
# The default, the class selectors, assured forwarding, VOICE-ADMIT and expedited forwarding.
DSCP_MARKS = (0, *range(8, 42, 2), 44, 46, 48, 56)

_POLICY_MANAGER = ADMIN | of_parent("manager of the policy's project", MANAGER)
_POLICY = Field("qos_policy_id", "Its policy.", values.uuid, write=None)
# The SDK would keep a second copy from a show or an update, and not find that rule in a list.
_POLICY_IN_PATH = replace(
    _POLICY,
    about="Its policy. An update's reply leaves it out, as does a show unless `fields` names it.",
    repeats_path=True,
)


class _Parameter(NamedTuple):
    name: str
    about: str
    parse: values.Parser[object] = values.integer(0, MAX_AMOUNT)
    choices: Sequence[object] = ()


def _direction(*more: str) -> _Parameter:
    choices = "egress", "ingress", *more
    return _Parameter("direction", "As the guest sees it.", values.one_of(*choices), choices)


def _dscp_mark(value: object) -> int:
    if (mark := values.integer()(value)) not in DSCP_MARKS:
        raise ValueError(f"{mark} is not one of {', '.join(map(str, DSCP_MARKS))}")
    return mark


RULE_TYPES: Mapping[str, tuple[type[QosRuleDraft], list[_Parameter]]] = {
    "minimum_bandwidth": (
        qos.MinimumBandwidthDraft,
        [_Parameter("min_kbps", "The guarantee, in kbit/s."), _direction()],
    ),
    "minimum_packet_rate": (
        qos.MinimumPacketRateDraft,
        [
            _Parameter("min_kpps", "The guarantee, in thousands of packets a second."),
            _direction("any"),
        ],
    ),
    "bandwidth_limit": (
        qos.BandwidthLimitDraft,
        [
            _Parameter("max_kbps", "The limit, in kbit/s; 0 for none."),
            _Parameter("max_burst_kbps", "The burst, in kbit; 0 for OVN's default."),
            _direction(),
        ],
    ),
    "dscp_marking": (
        qos.DscpMarkingDraft,
        [_Parameter("dscp_mark", "Set on outgoing packets.", _dscp_mark, DSCP_MARKS)],
    ),
}


def _resources(rule_type: str) -> Iterator[Resource]:
    noun, (draft, parameters) = f"{rule_type}_rule", RULE_TYPES[rule_type]
    own = [
        *(Field(each.name, each.about, each.parse) for each in parameters),
        *fields.DROPPED_OWNER,
    ]
    nested = Resource(
        QOS_RULES.view(noun, QOS_RULES.c.type == rule_type),
        f"A QoS policy has one {rule_type} rule at most for each direction.",
        [fields.ID, _POLICY_IN_PATH, *own],
        create=Create(draft, qos_rules.create, _POLICY_MANAGER, open_to=ADMIN | role("manager")),
        update=Update(QosRulePatch, qos_rules.update, _POLICY_MANAGER),
        delete=Delete(qos_rules.delete, _POLICY_MANAGER),
        policy_noun=f"policy_{noun}",
        own_paths=(f"/qos/policies/{{id}}/{noun}s",),
    )
    yield nested
    yield replace(
        nested,
        table=QOS_RULES.view(f"alias_{noun}", QOS_RULES.c.type == rule_type),
        about="The same, by its ID alone.",
        fields=[fields.ID, _POLICY, *own],
        create=None,
        policy_noun=None,
        own_paths=(f"/qos/alias-{noun.replace('_', '-')}s", f"/qos/alias_{noun}s"),
    )


QOS_RULE_RESOURCES = tuple(
    resource for rule_type in RULE_TYPES for resource in _resources(rule_type)
)


def _list_types(request: Request) -> Reply:
    """With one driver, the types that it supports are all that there are, whichever is asked."""
    for name in "all_supported", "all_rules":
        for text in request.query.get(name, ()):
            inputs.parse_value(name, values.boolean, text)
    return Reply({"rule_types": [{"type": rule_type} for rule_type in RULE_TYPES]})


def _show_type(request: Request) -> Reply:
    ADMIN.enforce(request.caller, action="get_rule_type")  # as in Neutron, whatever its policy
    if (rule_type := request.path["type"]) not in RULE_TYPES:
        raise NotFound(f"QoS rule type {rule_type[:255]} could not be found.")
    _, parameters = RULE_TYPES[rule_type]
    supported = [
        {
            "parameter_name": each.name,
            "parameter_type": "choices" if each.choices else "range",
            "parameter_values": each.choices or {"start": 0, "end": MAX_AMOUNT},
        }
        for each in parameters
    ]
    drivers = [{"name": "OVNQosDriver", "supported_parameters": supported}]
    return Reply({"rule_type": {"type": rule_type, "drivers": drivers}})


TYPE_ROUTES = [
    Route("GET", "/qos/rule-types", _list_types, ANYONE.named("get_rule_type")),
    Route("GET", "/qos/rule-types/{type}", _show_type, ADMIN.named("get_rule_type")),
]
