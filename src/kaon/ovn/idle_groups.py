"""Security groups that no packet needs yet, and that OVN is therefore not told of.

A new group, and each of its rules, would make northd compute every flow again. A group is written
with its first port, which costs that anyway, or when another group's rule names it. Then it stays.
"""

from collections.abc import Collection, Container

from sqlalchemy import exists, select

from kaon.networking.model.security import GROUP_MEMBERS, SECURITY_GROUP_RULES, SECURITY_GROUPS
from kaon.ovn.rows import Owner
from kaon.store.schema import among
from kaon.store.transaction import Transaction

KIND = SECURITY_GROUPS.noun

_group, _member, _rule = SECURITY_GROUPS.c, GROUP_MEMBERS.c, SECURITY_GROUP_RULES.c
_IDLE = select(_group.id).where(
    among(_group.id, "ids"),
    ~exists().where(_member.security_group_id == _group.id),
    ~exists().where(_rule.remote_group_id == _group.id, _rule.security_group_id != _group.id),
)
_OF_PORTS = select(_member.security_group_id).where(among(_member.port_id, "ids")).distinct()
_NAMED = select(_rule.remote_group_id).where(
    among(_rule.security_group_id, "ids"), _rule.remote_group_id.is_not(None)
)


def among_these(tx: Transaction, owners: Collection[Owner], in_ovn: Container[Owner]) -> set[Owner]:
    ids = [owner.id for owner in owners if owner.kind == KIND and owner not in in_ovn]
    return {Owner(KIND, key) for key in tx.scalars(_IDLE, ids=ids)} if ids else set()


def woken_by(tx: Transaction, owners: Collection[Owner], in_ovn: Container[Owner]) -> set[Owner]:
    """The groups that OVN lacks and that their rows refer to, directly or through each other."""
    port_ids = [owner.id for owner in owners if owner.kind == "port"]
    of_ports = tx.scalars(_OF_PORTS, ids=port_ids) if port_ids else ()
    woken = {key for key in of_ports if Owner(KIND, key) not in in_ovn}
    ids = woken.union(owner.id for owner in owners if owner.kind == KIND)
    while ids:
        named = set(tx.scalars(_NAMED, ids=ids)) - ids - woken
        ids = {key for key in named if Owner(KIND, key) not in in_ovn}
        woken |= ids
    return {Owner(KIND, key) for key in woken}
