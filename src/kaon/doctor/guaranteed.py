"""Loads the ports that have a guarantee, and the ports of Placement's consumers."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from sqlalchemy import exists, func, select

from kaon.networking.model.networks import NETWORKS
from kaon.networking.model.ports import INACTIVE_BINDINGS, PORTS, Port
from kaon.networking.model.qos import QOS_RULES
from kaon.networking.subjects.bandwidth.allocations import consumer_of
from kaon.networking.subjects.bandwidth.requests import CLASSES, RequestGroup, request_groups_of
from kaon.store.documents import as_text
from kaon.store.schema import among
from kaon.store.tables import Value
from kaon.store.transaction import Transaction

_PORTS = select(exists().where(INACTIVE_BINDINGS.c.port_id == PORTS.c.id), PORTS.sql)
_GUARANTEEING = select(QOS_RULES.c.qos_policy_id).where(QOS_RULES.c.type.in_(list(CLASSES)))
_GUARANTEED = _PORTS.join_from(PORTS.sql, NETWORKS.sql).where(
    func.coalesce(PORTS.c.qos_policy_id, NETWORKS.c.qos_policy_id).in_(_GUARANTEEING)
    | (as_text(PORTS.c.claims) != "{}")
)
_NAMED = _PORTS.where(among(PORTS.c.id, "ids") | among(PORTS.c.device_id, "ids"))


class GuaranteedPort(Value):
    port: Port
    # Its own or its network's.
    policy_id: str | None
    groups: list[RequestGroup]
    is_moving: bool

    @property
    def id(self) -> str:
        return self.port.id

    @property
    def claimed(self) -> list[RequestGroup]:
        return [group for group in self.groups if group.kind in self.port.claims]

    @property
    def unclaimed(self) -> list[RequestGroup]:
        return [group for group in self.groups if group.kind not in self.port.claims]


def all_ports(tx: Transaction) -> list[GuaranteedPort]:
    return _load(tx, tx.tuples(_GUARANTEED))


def of_consumers(tx: Transaction, consumer_ids: Collection[str]) -> list[GuaranteedPort]:
    """The ports with these IDs, and those of these servers, with a guarantee or without."""
    return _load(tx, tx.tuples(_NAMED, ids=consumer_ids)) if consumer_ids else []


def by_consumer(ports: list[GuaranteedPort]) -> dict[str, list[GuaranteedPort]]:
    """A port is listed once under each consumer that it has, or has a claim of."""
    grouped = defaultdict(list)
    for each in {each.id: each for each in ports}.values():
        for key in {consumer_of(each.port), *(c.consumer for c in each.port.claims.values())}:
            grouped[key].append(each)
    return grouped


def _load(tx: Transaction, rows: Sequence[Sequence[object]]) -> list[GuaranteedPort]:
    ports = PORTS.of_tuples([row[1:] for row in rows])
    networks = NETWORKS.by_id(tx, (port.network_id for port in ports))
    return [
        GuaranteedPort(
            port=port,
            policy_id=port.effective_policy_id(networks[port.network_id]),
            groups=groups,
            is_moving=bool(port.migrating_to or has_other_binding),
        )
        for port, groups, (has_other_binding, *_) in zip(
            ports, request_groups_of(tx, ports, networks), rows, strict=True
        )
    ]
