"""What the page says of a port. Its `status` is Neutron's, and can mislead in both directions.

- A dead host's ports stay ACTIVE, since it may still forward. Here they are `unknown`.
- A port that stands for a floating IP or a virtual IP stays DOWN. Here it is as that address is.
- A port that only keeps an address from being given out is `reserved`, and neither up nor down.
"""

from typing import Any

from sqlalchemy import ColumnElement, Integer, Select, case, cast, func, literal, select

from kaon.networking.api.floating_ips import FLOATING_IP_RESOURCE
from kaon.networking.model.agents import AGENTS, CHASSIS, SRIOV, AgentKind
from kaon.networking.model.objects import Clause
from kaon.networking.model.ports import (
    ACTIVE,
    BARE_METAL,
    DISTRIBUTED,
    FLOATING_IP,
    PORTS,
    UNBOUND,
    VIRTUAL_FUNCTION,
    WHOLE_NIC,
)
from kaon.networking.model.routers import FLOATING_IPS
from kaon.networking.subjects.ports.virtual_ips import PARENT_HOST
from kaon.store.documents import text_at

WORKING, UNKNOWN, RESERVED, DOWN = STATES = "active", "unknown", "reserved", "down"
_COUNTED = WORKING, UNKNOWN, RESERVED

_port = PORTS.c


def dead_hosts(kind: AgentKind) -> Select[str]:
    """A reinstalled host has a dead chassis beside its live one."""
    return (
        select(AGENTS.c.host)
        .where(AGENTS.c.binary == kind.binary)
        .group_by(AGENTS.c.host)
        .having(func.count(case((AGENTS.c.alive, 1))) == 0)
    )


def _while_alive(host: ColumnElement[str], kind: AgentKind) -> ColumnElement[str]:
    return case((host.in_(dead_hosts(kind)), UNKNOWN), else_=WORKING)


_OF_ACTIVE = case(
    (_port.binding_vif_type == BARE_METAL, WORKING),
    (
        _port.binding_vif_type.in_([VIRTUAL_FUNCTION, WHOLE_NIC]),
        _while_alive(_port.binding_host_id, SRIOV),
    ),
    else_=_while_alive(_port.binding_host_id, CHASSIS),
)
_OF_FLOATING_IP = select(
    case(
        (FLOATING_IPS.c.router_id.is_(None), RESERVED),
        (literal(ACTIVE) == FLOATING_IP_RESOURCE.by_name["status"].sql, WORKING),
        else_=DOWN,
    )
).where(FLOATING_IPS.c.floating_port_id == _port.id)
_ANNOUNCER = text_at(_port.binding_vif_details, PARENT_HOST)

STATE = case(
    (_port.device_owner == FLOATING_IP, func.coalesce(_OF_FLOATING_IP.scalar_subquery(), RESERVED)),
    (_port.status == ACTIVE, _OF_ACTIVE),
    (_port.binding_vif_type != UNBOUND, DOWN),
    (_port.admin_state_up & (_ANNOUNCER > ""), _while_alive(_ANNOUNCER, CHASSIS)),
    ((_port.device_owner == DISTRIBUTED) | _port.name.startswith("ovn-lb-vip-"), RESERVED),
    else_=DOWN,
)


def counted_by(key: ColumnElement[str], *conditions: Clause) -> Select[*tuple[Any, ...]]:
    """Each `value` of a port's column, followed by the arguments of `counts`."""
    # In two steps, so that each port's state is worked out once.
    alike = (
        select(key.label("value"), STATE.label("state"), func.count().label("amount"))
        .where(*conditions)
        .group_by("state", "value")  # not by way of an index, which would fetch ports one by one
        .subquery()
    )
    amounts = {"ports": alike.c.amount} | {
        state: case((alike.c.state == state, alike.c.amount), else_=0) for state in _COUNTED
    }
    sums = (cast(func.sum(amount), Integer).label(name) for name, amount in amounts.items())
    return select(alike.c.value, *sums).group_by(alike.c.value)


def counts(ports: int = 0, active: int = 0, unknown: int = 0, reserved: int = 0) -> dict[str, int]:
    """The rest are down. The two rare states are left out where no port is in them."""
    rare = {UNKNOWN: unknown, RESERVED: reserved}
    return {"ports": ports, WORKING: active} | {state: n for state, n in rare.items() if n}
