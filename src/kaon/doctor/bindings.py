"""Bindings that failed, and those that have outlived their host or their migration."""

from collections.abc import Iterator
from urllib.parse import quote

from sqlalchemy import exists, or_, select

from kaon.doctor import host_commands
from kaon.doctor.findings import (
    ERROR,
    WARNING,
    Alternative,
    Cure,
    Finding,
    Subject,
    api_call,
    shell,
)
from kaon.doctor.hosts import enable, map_physnet
from kaon.networking.model.agents import AGENTS, CHASSIS, OVS, SRIOV, kind_for
from kaon.networking.model.hosts import Host
from kaon.networking.model.ports import (
    FAILED,
    INACTIVE_BINDINGS,
    ON_THE_SWITCH,
    PORTS,
    VIRTUAL_FUNCTION,
    Port,
)
from kaon.networking.model.segments import Segment, segments_of
from kaon.networking.operations.rebinding import LEFT_TO_NOVA
from kaon.networking.subjects.ports.binding import UNMAPPED
from kaon.store.transaction import Transaction

_TYPE = PORTS.c.binding_vif_type
_ITS_AGENTS = exists().where(AGENTS.c.host == PORTS.c.binding_host_id)
_FOR_THE_SWITCH = or_(AGENTS.c.binary == CHASSIS.binary, AGENTS.c.binary == OVS.binary)
_FOR_FUNCTIONS = AGENTS.c.binary == SRIOV.binary
# A subport only follows its parent.
_BROKEN = select(PORTS.sql).where(
    PORTS.c.vlan_tag.is_(None),
    or_(
        _TYPE == FAILED,
        _TYPE.in_(ON_THE_SWITCH) & ~_ITS_AGENTS.where(_FOR_THE_SWITCH),
        (_TYPE == VIRTUAL_FUNCTION) & ~_ITS_AGENTS.where(_FOR_FUNCTIONS),
    ),
)
_BY_ITSELF = "Kaon then binds the port by itself."


def check(tx: Transaction, hosts: dict[str, Host], api_url: str) -> Iterator[Finding]:
    broken = PORTS.all(tx, _BROKEN)
    segments = segments_of(tx, (port.network_id for port in broken))
    for port in broken:
        if port.binding_vif_type == FAILED:
            yield _failed(port, hosts[port.binding_host_id], segments[port.network_id])
        else:
            yield _stranded(port)
    inactive = INACTIVE_BINDINGS.find(tx)
    ports = PORTS.by_id(tx, (binding.port_id for binding in inactive))
    for binding in inactive:
        if not (port := ports[binding.port_id]).migrating_to:
            yield _leftover(port, binding.binding_host_id, api_url)


def _failed(port: Port, host: Host, segments: list[Segment]) -> Finding:
    otherwise = None
    if cure := _mend(port, host, segments):
        otherwise = Alternative("If the port is not needed there, unbind it.", _unbind(port))
    elif host.agents:
        remedy = f"Mend that. {_BY_ITSELF} If it is not needed there, unbind it."
        cure = Cure(remedy, _unbind(port))
    else:
        cure = Cure("Unbind it, or bind it to a host that exists.", _unbind(port))
    subject, cause = Subject.of("port", port), port.binding_failure_reason
    return Finding("binding-failed", ERROR, subject, cause, *cure, alternative=otherwise)


def _mend(port: Port, host: Host, segments: list[Segment]) -> Cure | None:
    """Where one command does it."""
    reason, plugging = port.binding_failure_reason, host.plugging(port)
    if reason == LEFT_TO_NOVA:
        # The client sends nothing for a host that the port has already.
        again = shell("openstack port set", f"--host={port.binding_host_id}", port.id)
        return Cure("If the server is to run there, bind it anew.", f"{_unbind(port)} && {again}")
    beside = host.agents.get(CHASSIS) if kind_for(port) is OVS else None
    needed, cure = [agent for agent in (plugging, beside) if agent], None
    usable = (segment for segment in segments if port.segment_id in (None, segment.id))
    physnets = sorted(filter(None, (segment.physical_network for segment in usable)))
    if dead := [agent for agent in needed if not agent.alive]:
        cure = host_commands.bring_back(dead[0])
    elif disabled := [agent for agent in needed if not agent.admin_state_up]:
        cure = enable(disabled[0])
    elif plugging and physnets and reason.startswith(UNMAPPED):
        cure = map_physnet(plugging, physnets[0])
    return cure._replace(remedy=f"{cure.remedy} {_BY_ITSELF}") if cure else None


def _stranded(port: Port) -> Finding:
    return Finding(
        "binding-stranded",
        ERROR,
        Subject.of("port", port),
        f"It is bound to {port.binding_host_id}, whose agent has been deleted.",
        "Unless that host is coming back, move its server or unbind it.",
        _unbind(port),
    )


def _leftover(port: Port, host: str, api_url: str) -> Finding:
    url = f"{api_url}/ports/{port.id}/bindings/{quote(host, safe='')}"
    return Finding(
        "binding-leftover",
        WARNING,
        Subject.of("port", port),
        f"It has an inactive binding to {host}, and no live migration is under way. Nova"
        " cannot move its server there until that is gone.",
        "Unless a migration is just starting or waits to be confirmed, delete it.",
        api_call("DELETE", url),
    )


def _unbind(port: Port) -> str:
    return shell("openstack port unset --host", port.id)
