"""The routes of the agents on hosts: what they report, and what they are told to set up."""

from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any
from uuid import uuid5

import msgspec
from sqlalchemy import bindparam, select

from kaon.errors import BadRequest, Forbidden, NotFound
from kaon.networking.agents import heartbeats
from kaon.networking.agents.enforcement import Enforcement
from kaon.networking.agents.kinds import OVS, SRIOV, Kind
from kaon.networking.agents.tables import agents
from kaon.networking.bandwidth import offers, requests
from kaon.networking.networks.tables import networks
from kaon.networking.ports import binding
from kaon.networking.ports.tables import inactive_bindings, ports
from kaon.networking.qos.tables import qos_rules
from kaon.networking.segments.tables import segments
from kaon.rest import inputs, values
from kaon.rest.context import Context, Service
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import HOST
from kaon.store.database import Database
from kaon.store.transaction import Row, Transaction

MAX_DEVICES = 10_000
MAX_PHYSNETS = 256
MAX_CONFIGURATIONS_BYTES = 8192

_KINDS = {"ovs": OVS, "sriov": SRIOV}
# Of two ports that name one function, the agent serves the first. `bound_at` is cleared once a port
# has been ACTIVE, so a running guest comes before any newcomer.
_VIRTUAL_FUNCTIONS = (
    select(ports)
    .where(
        ports.c["binding:host_id"] == bindparam("host"),
        ports.c["binding:vif_type"] == binding.VIRTUAL_FUNCTION,
    )
    .order_by(ports.c.bound_at.nulls_first(), ports.c.id)
)
_ALIKE = select(agents.c.host).where(
    agents.c.binary == bindparam("binary"),
    agents.c.host != bindparam("own"),
    # A slash sorts right after a dot, so this finds the name with any domain.
    (agents.c.host == bindparam("name"))
    | agents.c.host.between(bindparam("low"), bindparam("high")),
)


def _device(value: Any) -> str:
    if "," in values.word(64)(value):
        raise ValueError(f"{values.quote(value)} is not the name of a bridge or a NIC")
    return str(value)


def _port_id(value: Any) -> str | None:
    """Other programs put what they like in `iface-id`."""
    text = values.text(2**16)(value)
    with suppress(ValueError):
        return values.uuid(text)
    return None


def _moment(value: Any) -> str:
    try:
        datetime.fromisoformat(values.text(32)(value))
    except ValueError:
        raise ValueError(f"{values.quote(value)} is not a time in ISO 8601") from None
    return str(value)


def _enforcement(value: Any) -> Any:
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


def routes(service: Service) -> list[Route]:
    inbox = heartbeats.Inbox(service.database)

    def report(request: Request) -> Reply:
        host = own_host(request)
        if (kind := _KINDS.get(request.path["kind"])) is None:
            raise NotFound(f"An agent is one of {', '.join(_KINDS)}.")
        given = inputs.parse_value("report", _REPORT, inputs.unwrap(request.body, "report"))
        agent = _as_agent(host, kind, given)
        _refuse_others_providers(service.database, agent, _offer_of(agent))
        inbox.put(agent)
        return Reply({"report_interval": service.settings.agent_down_seconds / 3}, 202)

    def devices(request: Request) -> Reply:
        return Reply(service.read(request, partial(_functions, host=own_host(request))))

    return [
        Route("PUT", "/kaon/hosts/{host}/agents/{kind}", report, HOST),
        Route("GET", "/kaon/hosts/{host}/devices", devices, HOST),
    ]


def own_host(request: Request) -> str:
    if (host := request.path["host"]) != request.caller.host:
        raise Forbidden(f"The token speaks for host {request.caller.host}, not {host[:255]}.")
    return host


def _agent_id(host: str, kind: Kind) -> str:
    return str(uuid5(kind.namespace, f"agent {host}"))


def _as_agent(host: str, kind: Kind, given: Row) -> Row:
    mappings = {physnet: names for physnet, names in given.get("mappings", {}).items() if names}
    bridges = {physnet: ",".join(names) for physnet, names in mappings.items()}
    listed = given.get("resource_options", {}).items()
    options = {name: text.replace(",", ";") for name, text in listed if text.strip()}
    devices = sorted(set(given.get("devices", ())) - {None})
    datapath_type = given.get("datapath_type") or "system"
    shown: Row = {"device_mappings": mappings}
    if kind is OVS:
        shown = {
            "bridge_mappings": bridges,
            "datapath_type": datapath_type,
            "ovs_hybrid_plug": False,
        }
    shown |= _NO_OFFER | {"devices": len(devices)}
    return {
        "id": _agent_id(host, kind),
        "agent_type": kind.agent_type,
        "binary": kind.binary,
        "host": host,
        "availability_zone": given.get("availability_zone", ""),
        "configurations": given.get("configurations", {}) | shown,
        "physnets": list(bridges),
        "bridges": bridges,
        "datapath_type": datapath_type,
        "resource_options": options,
        "started_at": given["started_at"],
        "devices": devices,
        "slots": given.get("slots", {}),
        "enforcement": given.get("enforcement", {}),
        # An agent leaves them out until it has read back those of its last run.
        **({"held_slots": given["held_slots"]} if "held_slots" in given else {}),
    }


def _offer_of(agent: Row) -> Row:
    try:
        return offers.parse(agent["resource_options"], agent["host"])
    except ValueError as error:
        raise BadRequest(f"Invalid input for resource_options. Reason: {error}") from None


def _refuse_others_providers(database: Database, agent: Row, offer: Row) -> None:
    """A provider's UUID follows from its hypervisor, so one host could rewrite another's."""
    host = agent["host"]
    named: set[str] = {*offer.get(offers.HYPERVISORS, {}).values()}
    named.add(offer.get(offers.DEFAULT_HYPERVISOR) or host)
    named.update(offer.get(offers.PACKETS_IN_ALL, ()), offer.get(offers.PACKETS_BY_DIRECTION, ()))
    foreign = (named | {name.partition(".")[0] for name in named}) - {host, host.partition(".")[0]}
    asked = {"binary": agent["binary"], "own": host}
    for name in sorted(foreign):
        names = {"name": name, "low": f"{name}.", "high": f"{name}/"}
        if other := database.glance(partial(_first_alike, asked=asked | names)):
            raise Forbidden(
                f"The offer names the hypervisor of host {other}, which has its own agent. If that"
                " is this host's old name, delete that agent."
            )


def _first_alike(tx: Transaction, asked: Row) -> Any:
    return tx.scalar(_ALIKE, **asked)


def _functions(ctx: Context, host: str) -> Row:
    agent = ctx.tx.get(agents, id=_agent_id(host, SRIOV))
    return {"devices": _wanted(ctx, host), "held_slots": agent["held_slots"] if agent else []}


def _wanted(ctx: Context, host: str) -> list[Row]:
    """How each virtual function should be, those of servers that are on their way here too."""
    bound = ctx.tx.all(_VIRTUAL_FUNCTIONS, host=host)
    coming = ctx.tx.find(inactive_bindings, **{binding.HOST: host})
    coming = [other for other in coming if other["binding:vif_type"] == binding.VIRTUAL_FUNCTION]
    their_ports = ctx.tx.by_id(ports, (other["port_id"] for other in coming))
    bound += [their_ports[other["port_id"]] | other for other in coming]
    on_networks = ctx.tx.by_id(networks, (port["network_id"] for port in bound))
    on_segments = ctx.tx.by_id(segments, (port["segment_id"] for port in bound))
    for port in bound:
        port["qos_network_policy_id"] = on_networks[port["network_id"]]["qos_policy_id"]
    policy_ids = set(map(requests.policy_of, bound)) - {None}
    rules = ctx.tx.group_among(qos_rules, "qos_policy_id", policy_ids)
    return [
        _settings_of(port, on_segments[port["segment_id"]], rules[requests.policy_of(port)])
        for port in bound
    ]


def _settings_of(port: Row, segment: Row, rules: list[Row]) -> Row:
    egress = [rule for rule in rules if rule["direction"] == "egress"]  # all that a VF can shape
    slot = port["binding:profile"].get("pci_slot")
    return {
        "id": port["id"],
        "vnic_type": port["binding:vnic_type"],
        "mac_address": port["mac_address"],
        "pci_slot": slot if isinstance(slot, str) else None,
        "physical_network": segment["physical_network"],
        "vlan": segment["segmentation_id"] or 0,
        "admin_state_up": port["admin_state_up"],
        "spoof_check": port["port_security_enabled"],
        **{
            rate: max((rule[rate] or 0 for rule in egress), default=0)
            for rate in ("min_kbps", "max_kbps")
        },
    }
