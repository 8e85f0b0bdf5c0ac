"""Logs of ports that have changed so that no line can be written."""

from collections.abc import Collection, Iterator

from sqlalchemy import select

from kaon.doctor.findings import WARNING, Finding, Subject, api_call
from kaon.networking.model.logs import LOGS, Log
from kaon.networking.model.ports import PORTS, Port
from kaon.networking.model.security import groups_of
from kaon.store.transaction import Transaction

_OF_PORTS = select(LOGS.sql).where(LOGS.c.enabled, LOGS.c.target_id.is_not(None))
# `openstack network log` needs a plugin that Kaon does not install.
_DISABLING = "-H", "Content-Type: application/json", "-d", '{"log": {"enabled": false}}'


def check(tx: Transaction, api_url: str) -> Iterator[Finding]:
    logs = LOGS.all(tx, _OF_PORTS)
    ports = PORTS.by_id(tx, (log.target_id for log in logs))
    groups = groups_of(tx, list(ports))
    for log in logs:
        port = ports[log.subject_id]
        if reason := _why_silent(log, port, groups[port.id]):
            yield Finding(
                "log-silent",
                WARNING,
                Subject.of("port", port),
                f"Its {Subject.of('log', log)} writes no lines, since the port {reason}.",
                "If the port is meant to be so, disable the log.",
                api_call("PUT", f"{api_url}/log/logs/{log.id}", *_DISABLING),
            )


def _why_silent(log: Log, port: Port, group_ids: Collection[str]) -> str | None:
    if port.is_external:
        return "bypasses its host's switch"
    if not port.port_security_enabled:
        return "has no port security"
    if log.resource_id and log.resource_id not in group_ids:
        return f"has left security group {log.resource_id}"
    return None
