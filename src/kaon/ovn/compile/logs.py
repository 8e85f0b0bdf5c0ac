"""Logs of security groups.

A log adds ACLs and changes none, so that it cannot change a verdict. It repeats each rule's ACL
above the original, and the drop between the rules and the drop of all ports, which moves down to
make room. Each copy matches some of the ports that its original does, and is on no other switch.

The copies belong to a group, and so change in one write with its rules. Only those for one port
belong to the port. A project's ports in its own group have a port group of their own, since a match
cannot name two port groups unless both have ports on each switch where it is used.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from kaon.networking.model.logs import ACCEPT, DROP, Log
from kaon.networking.model.ports import Port
from kaon.networking.model.security import SecurityGroup, SecurityGroupRule
from kaon.ovn.compile import security
from kaon.ovn.rows import NbRow, Place, named, place, uuid_of
from kaon.settings import Settings

METER = "kaon_acl_log"
METER_UUID = uuid_of("Meter", METER)
OWN_PORTS = "_own"
NO_GROUP = "no-group"
# OVN's limit.
_NAME_LENGTH = 63


class Level(NamedTuple):
    """The priorities of one kind of log. OVN writes one line, for the highest that matches."""

    drop: int
    allow: int


_OF_PROJECT, _OF_GROUP, _OF_PORT = (
    Level(security.DROP - 2 + rank, security.ALLOW + 1 + rank) for rank in range(3)
)

# By `Log.subject_id`.
Logs = Mapping[str, Sequence[Log]]
# By group.
Rules = Mapping[str | None, Sequence[SecurityGroupRule]]


class PortLogs(NamedTuple):
    """What the rows of a port need, if it or its project has a log."""

    logs: Logs
    groups: Sequence[SecurityGroup]
    rules: Rules


def drop_priority(events: Collection[str]) -> int:
    """Of the drop that logs nothing."""
    return _OF_PROJECT.drop - 1 if set(events) - {ACCEPT} else security.DROP


def meter_rows(settings: Settings) -> list[NbRow]:
    """A fair meter stands for one on each ACL. It limits the lines, and not the packets."""
    limits = {"action": "drop", "rate": settings.log_rate, "burst_size": settings.log_burst}
    band = NbRow("Meter_Band", METER, limits)
    return [band, named("Meter", METER, unit="pktps", fair=True, bands={band.uuid})]


def group_rows(group: SecurityGroup, rules: Sequence[SecurityGroupRule], logs: Logs) -> list[NbRow]:
    name, rows = security.group_name(group.id), []
    scopes = [(name, group.id, _OF_GROUP)]
    if group.project_id in logs:
        rows.append(named("Port_Group", name + OWN_PORTS))
        scopes.append((name + OWN_PORTS, group.project_id, _OF_PROJECT))
    for event in ACCEPT, DROP:
        for port_group, subject_id, level in scopes:
            if log := _first(logs.get(subject_id, ()), event):
                acls = _copies(port_group, group, rules, event, level)
                rows += (_logged(acl, log, group) for acl in acls)
                break
    return rows


def port_places(port: Port, inputs: PortLogs) -> set[Place]:
    own = (group for group in inputs.groups if group.project_id == port.project_id)
    names = (security.group_name(group.id) + OWN_PORTS for group in own)
    in_groups = {place("Port_Group", name, "ports") for name in names}
    return in_groups if port.project_id in inputs.logs else set()


def port_rows(port: Port, switch: str, drop_group: str, inputs: PortLogs) -> Iterator[NbRow]:
    """For its own logs, and for its project's where no group of that project's stands for it."""
    of_port, of_project = inputs.logs.get(port.id, ()), inputs.logs.get(port.project_id, ())
    foreign = [group for group in inputs.groups if group.project_id != port.project_id]

    def rows(log: Log, group: SecurityGroup | None, event: str) -> Iterator[NbRow]:
        port_group = security.group_name(group.id) if group else drop_group
        rules = inputs.rules[group.id] if group else ()
        level = _OF_PORT if log.target_id else _OF_PROJECT
        for acl in _copies(port_group, group, rules, event, level):
            yield _logged(_narrowed(acl, port, switch), log, group)

    for group in inputs.groups:
        fitting = [log for log in of_port if log.resource_id in (None, group.id)]
        if log := _first([*fitting, *(of_project if group in foreign else ())], ACCEPT):
            yield from rows(log, group, ACCEPT)

    by_id: dict[str | None, SecurityGroup] = {group.id: group for group in inputs.groups}
    fitting = [log for log in of_port if log.resource_id is None or log.resource_id in by_id]
    if log := _first([*fitting, *(of_project if len(foreign) == len(by_id) else ())], DROP):
        yield from rows(
            log, by_id.get(log.resource_id or min(filter(None, by_id), default="")), DROP
        )


def line_name(log: Log, group: SecurityGroup | None) -> str:
    """Neutron's name, and as much of the group as fits. northd does not escape it."""
    words = re.sub(r"[^\w.-]", "_", group.name, flags=re.ASCII) if group else ""
    about = f"{group.id[:8]}:{words}" if group else NO_GROUP
    return f"neutron-{log.id} {about}"[:_NAME_LENGTH]


def _first(logs: Sequence[Log], event: str) -> Log | None:
    return next((log for log in logs if log.records(event)), None)


def _copies(
    port_group: str,
    group: SecurityGroup | None,
    rules: Sequence[SecurityGroupRule],
    event: str,
    level: Level,
) -> list[NbRow]:
    if event == ACCEPT and group:
        return [security.rule_acl(port_group, group, rule, level.allow) for rule in rules]
    return [security.drop_acl(port_group, way, level.drop) for way in ("ingress", "egress")]


def _narrowed(acl: NbRow, port: Port, switch: str) -> NbRow:
    field = "outport" if acl.columns["direction"] == "to-lport" else "inport"
    match = f'{field} == "{port.id}" && {acl.columns["match"]}'
    on_switch = frozenset({place("Logical_Switch", switch, "acls")})
    return NbRow("ACL", match, acl.columns | {"match": match}, on_switch)


def _logged(acl: NbRow, log: Log, group: SecurityGroup | None) -> NbRow:
    logging = {"log": True, "name": line_name(log, group), "severity": "info", "meter": METER}
    return NbRow(
        "ACL", f"logged {acl.columns['action']} {acl.key}", acl.columns | logging, acl.places
    )
