"""The route by which the agents on hosts report."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from uuid import uuid5

import msgspec
from sqlalchemy import bindparam, select

from kaon import turns
from kaon.errors import BadRequest, Forbidden, NotFound
from kaon.networking.api.host_tokens import own_host
from kaon.networking.crud import inputs
from kaon.networking.crud.service import Service
from kaon.networking.model.agents import AGENTS, OVS, SRIOV, AgentKind, AgentReport, Enforced
from kaon.networking.model.base import FreeForm, Maybe
from kaon.networking.model.enforcement import Enforcement
from kaon.networking.operations import heartbeats
from kaon.networking.subjects.bandwidth import offers
from kaon.rest import values
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import HOST
from kaon.store.database import Database
from kaon.store.tables import Value
from kaon.store.transaction import Transaction

MAX_DEVICES = 10_000
MAX_PHYSNETS = 256
MAX_CONFIGURATIONS_BYTES = 8192

_KINDS = {"ovs": OVS, "sriov": SRIOV}
_ALIKE = select(AGENTS.c.host).where(
    AGENTS.c.binary == bindparam("binary"),
    AGENTS.c.host != bindparam("own"),
    # A slash sorts right after a dot, so this finds the name with any domain.
    (AGENTS.c.host == bindparam("name"))
    | AGENTS.c.host.between(bindparam("low"), bindparam("high")),
)


def _device(value: object) -> str:
    if "," in values.word(64)(value):
        raise ValueError(f"{values.quote(value)} is not the name of a bridge or a NIC")
    return str(value)


def _port_id(value: object) -> str | None:
    """Other programs put what they like in `iface-id`."""
    text = values.text(2**16)(value)
    with suppress(ValueError):
        return values.uuid(text)
    return None


def _moment(value: object) -> str:
    try:
        datetime.fromisoformat(values.text(32)(value))
    except ValueError:
        raise ValueError(f"{values.quote(value)} is not a time in ISO 8601") from None
    return str(value)


def _enforcement(value: object) -> object:
    return msgspec.to_builtins(msgspec.convert(value, Enforcement))


_FIELDS = {
    "started_at": _moment,
    "mappings": values.map_of(values.physnet, values.list_of(_device, 64), MAX_PHYSNETS),
    "resource_options": values.map_of(values.short_text, values.text(2**16), 16),
    "devices": values.list_of(_port_id, MAX_DEVICES, unique=False),
    "slots": values.map_of(values.text(32), _device, MAX_DEVICES),
    "held_slots": values.list_of(values.text(32), MAX_DEVICES),
    "enforcement": _enforcement,
    "availability_zone": values.optional(values.short_text, ""),
    "datapath_type": values.optional(values.text(64), ""),
    "configurations": values.json_object(MAX_CONFIGURATIONS_BYTES),
}
_NAMED = {name: partial(inputs.parse_value, name, parse) for name, parse in _FIELDS.items()}
_REPORT = values.record({"started_at": _NAMED["started_at"]}, _NAMED)
# As Neutron's agents show them where no option is set.
_NO_OFFER = {
    offers.BANDWIDTHS: {},
    offers.DEFAULTS: {"allocation_ratio": 1.0, "min_unit": 1, "reserved": 0, "step_size": 1},
}


class _Said(Value):
    """The body, once `_REPORT` has parsed it."""

    started_at: str
    mappings: Mapping[str, list[str]] = {}
    resource_options: Mapping[str, str] = {}
    devices: frozenset[str | None] = frozenset()
    slots: Mapping[str, str] = {}
    held_slots: Maybe[tuple[str, ...]] = msgspec.UNSET
    enforcement: Enforced = Enforced()
    availability_zone: str = ""
    datapath_type: str = ""
    configurations: FreeForm = msgspec.field(default_factory=dict)


def routes(service: Service) -> list[Route]:
    inbox = heartbeats.Inbox(service.database)

    def take(request: Request) -> Reply:
        host = own_host(request)
        if (kind := _KINDS.get(request.path["kind"])) is None:
            raise NotFound(f"An agent is one of {', '.join(_KINDS)}.")
        said = inputs.parse_as(_Said, "report", _REPORT, inputs.unwrap(request.body, "report"))
        report = _report(host, kind, said)
        _check_offer(service.database, report)
        inbox.put(report)
        return Reply({"report_interval": service.settings.agent_down_seconds / 3}, 202)

    # A report is answered before it is written, so it need not wait behind writes.
    policy = HOST.named("kaon_report_agent")
    return [Route("PUT", "/kaon/hosts/{host}/agents/{kind}", take, policy, turns.READS)]


def _report(host: str, kind: AgentKind, said: _Said) -> AgentReport:
    mappings = {physnet: names for physnet, names in said.mappings.items() if names}
    bridges = {physnet: ",".join(names) for physnet, names in mappings.items()}
    options = said.resource_options.items()
    devices, datapath_type = sorted(filter(None, said.devices)), said.datapath_type or "system"
    shown: FreeForm = {"device_mappings": mappings}
    if kind is OVS:
        shown = {
            "bridge_mappings": bridges,
            "datapath_type": datapath_type,
            "ovs_hybrid_plug": False,
        }
    return AgentReport(
        id=str(uuid5(kind.namespace, f"agent {host}")),
        agent_type=kind.agent_type,
        binary=kind.binary,
        host=host,
        availability_zone=said.availability_zone,
        configurations={**said.configurations, **shown, **_NO_OFFER, "devices": len(devices)},
        physnets=tuple(bridges),
        bridges=bridges,
        datapath_type=datapath_type,
        resource_options={name: text.replace(",", ";") for name, text in options if text.strip()},
        started_at=said.started_at,
        devices=tuple(devices),
        slots=said.slots,
        held_slots=said.held_slots,
        enforcement=said.enforcement,
    )


def _check_offer(database: Database, report: AgentReport) -> None:
    """A provider's UUID follows from its hypervisor, so one host could rewrite another's."""
    try:
        offer, host = offers.offer_of(report), report.host
    except ValueError as error:
        raise BadRequest(f"Invalid input for resource_options. Reason: {error}") from None
    named = {offer.default_hypervisor, *offer.hypervisors.values(), *offer.packet_rates}
    foreign = (named | {name.partition(".")[0] for name in named}) - {host, host.partition(".")[0]}
    for name in sorted(foreign):
        if other := database.glance(partial(_other_host, name=name, report=report)):
            raise Forbidden(
                f"The offer names the hypervisor of host {other}, which has its own agent. If that"
                " is this host's old name, delete that agent."
            )


def _other_host(tx: Transaction, name: str, report: AgentReport) -> str | None:
    names = {"name": name, "low": f"{name}.", "high": f"{name}/"}
    return next(iter(tx.scalars(_ALIKE, binary=report.binary, own=report.host, **names)), None)
