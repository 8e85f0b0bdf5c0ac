"""A port is ACTIVE while it is enabled and its own host has claimed it. Otherwise it is DOWN."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from sqlalchemy import bindparam, select, update

from kaon.networking.ports import binding
from kaon.networking.ports.tables import ports
from kaon.rest import standard
from kaon.store.schema import among
from kaon.store.transaction import Row, Transaction

ACTIVE = "ACTIVE"
DOWN = "DOWN"

_STATES = select(
    *ports.c["id", "status", "admin_state_up", "binding:host_id", "binding:vif_type"]
).where(among(ports.c.id, "ids"))
_ACTIVE = select(ports.c.id).where(ports.c.status == ACTIVE)
_SET = update(ports).where(among(ports.c.id, "ids")).values(status=bindparam("new_status"))


def may_be_active(port: Row, claimed_by: str | None) -> bool:
    return (
        claimed_by is not None
        and port["admin_state_up"]
        and port["binding:host_id"] in ("", claimed_by)
        and port["binding:vif_type"] != binding.FAILED
    )


def active_ids(tx: Transaction) -> list[str]:
    return tx.scalars(_ACTIVE)


def outdated(tx: Transaction, ids: Collection[str], claims: Mapping[str, str]) -> dict[str, str]:
    """The status that each of these ports should have and has not. `claims` gives their hosts."""
    due = (
        (port, ACTIVE if may_be_active(port, claims.get(port["id"])) else DOWN)
        for port in tx.all(_STATES, ids=ids)
    )
    return {port["id"]: status for port, status in due if port["status"] != status}


def record(tx: Transaction, ids: Collection[str], claims: Mapping[str, str]) -> None:
    tx.lock_rows(ports, ids)
    by_status = defaultdict(list)
    for port_id, status in outdated(tx, ids, claims).items():
        by_status[status].append(port_id)
    for status, changed in by_status.items():
        tx.run(_SET, ids=changed, new_status=status)
        standard.touch(tx, ports, changed)
