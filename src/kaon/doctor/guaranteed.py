"""Loads the ports that have a guarantee, and the ports of Placement's consumers."""

from collections import defaultdict
from collections.abc import Collection

from sqlalchemy import Text, cast, exists, func, or_, select

from kaon.networking.bandwidth import requests
from kaon.networking.bandwidth.accounts import consumer_of
from kaon.networking.networks.tables import networks
from kaon.networking.ports.tables import inactive_bindings, ports
from kaon.networking.qos.tables import qos_rules
from kaon.store.schema import among
from kaon.store.transaction import Row, Transaction

_PORTS = select(
    ports,
    networks.c.qos_policy_id.label("qos_network_policy_id"),
    exists().where(inactive_bindings.c.port_id == ports.c.id).label("has_other_binding"),
).join_from(ports, networks)
_GUARANTEEING = select(qos_rules.c.qos_policy_id).where(
    or_(*(qos_rules.c.type == kind for kind in requests.CLASSES))
)
_GUARANTEED = _PORTS.where(
    func.coalesce(ports.c.qos_policy_id, networks.c.qos_policy_id).in_(_GUARANTEEING)
    | (cast(ports.c.claims, Text) != "{}")
)
_NAMED = _PORTS.where(among(ports.c.id, "ids") | among(ports.c.device_id, "ids"))


def all_ports(tx: Transaction) -> list[Row]:
    """Like `of_consumers`, it gives each port its request `groups`."""
    return _with_groups(tx, tx.all(_GUARANTEED))


def of_consumers(tx: Transaction, consumer_ids: Collection[str]) -> list[Row]:
    """The ports with these IDs, and those of these servers, with a guarantee or without."""
    return _with_groups(tx, tx.all(_NAMED, ids=consumer_ids)) if consumer_ids else []


def by_consumer(rows: list[Row]) -> dict[str, list[Row]]:
    """A port is listed once under each consumer that it has, or has a claim of."""
    grouped = defaultdict(list)
    for port in {row["id"]: row for row in rows}.values():
        for key in {consumer_of(port), *(claim["consumer"] for claim in port["claims"].values())}:
            grouped[key].append(port)
    return grouped


def unclaimed(port: Row) -> list[requests.Group]:
    return [group for group in port["groups"] if group.kind not in port["claims"]]


def is_moving(port: Row) -> bool:
    return bool(port["binding:profile"].get("migrating_to") or port["has_other_binding"])


def _with_groups(tx: Transaction, rows: list[Row]) -> list[Row]:
    for port, groups in zip(rows, requests.of_ports(tx, rows), strict=True):
        port["groups"] = groups
    return rows
