"""Bindings that failed, and those that have outlived their host or their migration."""

from collections.abc import Iterator
from urllib.parse import quote

from sqlalchemy import exists, or_, select

from kaon.doctor.findings import ERROR, WARNING, Finding, Subject, shell
from kaon.networking.model.agents import AGENTS, CHASSIS, OVS, SRIOV
from kaon.networking.model.hosts import Host
from kaon.networking.model.ports import (
    FAILED,
    INACTIVE_BINDINGS,
    ON_THE_SWITCH,
    PORTS,
    VIRTUAL_FUNCTION,
    Port,
)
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
_TOKEN = '"X-Auth-Token: $(openstack token issue -f value -c id)"'


def check(tx: Transaction, hosts: dict[str, Host], api_url: str) -> Iterator[Finding]:
    for port in PORTS.all(tx, _BROKEN):
        if port.binding_vif_type == FAILED:
            yield _failed(port, hosts[port.binding_host_id])
        else:
            yield _stranded(port)
    inactive = INACTIVE_BINDINGS.find(tx)
    ports = PORTS.by_id(tx, (binding.port_id for binding in inactive))
    for binding in inactive:
        if not (port := ports[binding.port_id]).migrating_to:
            yield _leftover(port, binding.binding_host_id, api_url)


def _failed(port: Port, host: Host) -> Finding:
    remedy = "Mend that, and bind it again."
    command = shell("openstack port set", f"--host={port.binding_host_id}", port.id)
    if not host.agents:
        remedy, command = "Unbind it, or bind it to a host that exists.", _unbind(port)
    cause = port.binding_failure_reason
    return Finding("binding-failed", ERROR, Subject.of("port", port), cause, remedy, command)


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
        shell(f"curl -X DELETE -H {_TOKEN}", url),
    )


def _unbind(port: Port) -> str:
    return shell("openstack port unset --host", port.id)
