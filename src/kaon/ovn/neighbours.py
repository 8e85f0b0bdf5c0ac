"""Makes routers forget a neighbour's MAC once the address has passed to another.

A router keeps what it learns by ARP or neighbour discovery in the southbound `MAC_Binding`, and
never asks again while the row is there. OVN announces IPv4 gateways and floating IPs when they
appear on a physical network, and nothing else. So a row is deleted:

- if a router answers for the address, whenever the row has another MAC. That is checked at each
  start and as rows arrive, so it also mends what was missed, or learned from a host that lagged.
- otherwise, when the address or the MAC changes hands. There the store does not know the right
  MAC, since a guest or a machine outside the cloud may answer for a reserved address.

What is left, such as an outside machine that gets a new card, OVN forgets by age.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import partial
from typing import NamedTuple

from sqlalchemy import select

from kaon.networking.model.port_addresses import FIXED_IPS, PAIRED_ADDRESSES
from kaon.networking.model.ports import PORTS, Port
from kaon.networking.model.routers import FLOATING_IPS, ROUTER_LINKS, ROUTERS
from kaon.networking.model.subnets import SUBNETS
from kaon.ovn.compile.routers import AGE_OPTION, port_name
from kaon.ovn.northbound import Northbound, on_row
from kaon.ovn.rows import Owner
from kaon.ovsdb.client import Client, Operation
from kaon.ovsdb.replica import Change, Replica
from kaon.store.database import Database
from kaon.store.schema import among
from kaon.store.transaction import Transaction

TABLE = "MAC_Binding"
# Both bound what rows cost that keep coming back.
LOOK_SECONDS, ROWS_IN_A_LOOK = 0.25, 1000
# For this long after a port has gone, a row with its MAC is taken to be from before.
LINGER_SECONDS = 3

_HOLDERS = (
    select(SUBNETS.c.network_id, FIXED_IPS.c.ip_address, FIXED_IPS.c.port_id)
    .join_from(FIXED_IPS.sql, SUBNETS.sql)
    .where(among(FIXED_IPS.c.ip_address, "ids"))
)


class Learned(NamedTuple):
    # The router's port that learned it.
    port_id: str
    ip: str
    mac: str


class Known(NamedTuple):
    """What the store says of a learned address and MAC, on the network where they were learned."""

    # The ports that have the one and the other.
    holder: str | None
    sender: str | None
    is_paired: bool
    # If a router answers for the address, the MACs that it may answer with.
    right_macs: frozenset[str]


class _Answerer(NamedTuple):
    macs: frozenset[str] = frozenset()
    # The objects that they depend on.
    ids: tuple[str, ...] = ()


class Neighbours:
    def __init__(self, database: Database, northbound: Northbound, south: Client) -> None:
        self._database = database
        self._northbound = northbound
        northbound.listeners.append(self.on_northbound_change)
        # The MACs of ports that have just gone, and until when that counts.
        self._departed: dict[str, float] = {}
        # By row: what was known at the last look, and the IDs and addresses that it depends on.
        self._known: dict[str, tuple[Known, set[str]]] = {}
        self._dependents: dict[str, set[str]] = defaultdict(set)
        self._due: set[str] = set()
        self._changed_ports: set[str] = set()
        self._next_look = 0.0
        columns = {TABLE: ("logical_port", "ip", "mac")}
        self._rows = Replica(south, columns, self._on_change).tables[TABLE]

    def note(self, changed: Iterable[Owner]) -> None:
        for owner in changed if self._rows else ():
            self._due.update(self._dependents.get(owner.id, ()))
            if owner.kind == "port":
                self._changed_ports.add(owner.id)

    def deletions(self) -> list[Operation]:
        now = time.monotonic()
        if not (self._due or self._changed_ports or self._departed) or now < self._next_look:
            return []
        self._next_look = now + LOOK_SECONDS
        port_ids, self._changed_ports = self._changed_ports, set()
        addresses = partial(FIXED_IPS.find_among, field="port_id", values=port_ids)
        for held in self._database.read(addresses) if port_ids else ():
            self._due.update(self._dependents.get(held.ip_address, ()))
        uuids = [self._due.pop() for _ in range(min(len(self._due), ROWS_IN_A_LOOK))]
        learned = {uuid: self._learned(uuid) for uuid in uuids}
        found = self._database.read(partial(_look_up, entries=learned.values())) if uuids else {}
        deletions = [
            _deletion(uuid, entry.mac)
            for uuid, entry in learned.items()
            if entry in found and self._is_outdated(uuid, entry.mac, *found[entry])
        ]
        self._departed = {mac: until for mac, until in self._departed.items() if until > now}
        return deletions

    def renewals(self) -> list[Operation]:
        """For routers that are about to get an age limit, or they would forget all at once."""
        tables, owner_of = self._northbound.tables, self._northbound.owner_of
        routers = tables["Logical_Router"].items()
        ageless = {owner_of(uuid) for uuid, r in routers if AGE_OPTION not in r["options"]} - {None}
        ports = tables["Logical_Router_Port"].items() if ageless else ()
        names = {port["name"] for uuid, port in ports if owner_of(uuid) in ageless}
        row = {"timestamp": int(time.time() * 1000)}
        return [
            on_row(TABLE, uuid, "update", row=row)
            for uuid, learned in self._rows.items()
            if learned["logical_port"] in names
        ]

    def on_northbound_change(self, change: Change) -> None:
        """The store may have lost a port before the first look at a row with its MAC."""
        if change.table == "Logical_Router_Port" and change.deleted:
            macs = [change.row["mac"]]
        elif change.table == "Logical_Switch_Port" and "addresses" in change.diff:
            left = set() if change.deleted else change.row["addresses"]
            macs = [addresses.partition(" ")[0] for addresses in change.diff["addresses"] - left]
        else:
            return
        for mac in macs:
            self._departed[mac] = time.monotonic() + LINGER_SECONDS
            self._due.update(self._dependents.get(mac, ()))

    def _learned(self, uuid: str) -> Learned:
        row = self._rows[uuid]
        return Learned(row["logical_port"].removeprefix(port_name("")), row["ip"], row["mac"])

    def _is_outdated(self, uuid: str, mac: str, known: Known, depends_on: set[str]) -> bool:
        before = self._forget(uuid)
        self._known[uuid] = known, depends_on
        for key in depends_on:
            self._dependents[key].add(uuid)
        if known.right_macs:
            return mac not in known.right_macs
        has_departed = mac in self._departed and not (known.sender or known.is_paired)
        return has_departed or before not in (None, known)

    def _forget(self, uuid: str) -> Known | None:
        known, depends_on = self._known.pop(uuid, (None, ()))
        for key in depends_on:
            self._dependents[key].discard(uuid)
            if not self._dependents[key]:
                del self._dependents[key]
        return known

    def _on_change(self, change: Change) -> None:
        self._forget(change.uuid)
        (self._due.discard if change.deleted else self._due.add)(change.uuid)


def _deletion(uuid: str, mac: str) -> Operation:
    deletion = on_row(TABLE, uuid, "delete")
    deletion["where"].append(["mac", "==", mac])  # a host may just have put it right
    return deletion


def _look_up(
    tx: Transaction, entries: Collection[Learned]
) -> dict[Learned, tuple[Known, set[str]]]:
    """For those that Kaon's routers learned: what is known, and what that depends on."""
    learners = PORTS.by_id(tx, {entry.port_id for entry in entries})
    places = {e: (learners[e.port_id].network_id, e.ip) for e in entries if e.port_id in learners}
    ips = {ip for _, ip in places.values()}
    anywhere = {(network_id, ip): key for network_id, ip, key in tx.tuples(_HOLDERS, ids=ips)}
    holders = {entry: anywhere[place] for entry, place in places.items() if place in anywhere}
    answerers = _answerers(tx, PORTS.by_id(tx, holders.values()).values())
    with_macs = PORTS.find_among(tx, "mac_address", {entry.mac for entry in places})
    senders = {(port.network_id, port.mac_address): port.id for port in with_macs}
    paired = defaultdict(set)
    for pair in PAIRED_ADDRESSES.find_among(tx, "ip_address", ips):
        paired[pair.network_id, pair.ip_address].add(pair.port_id)
    found = {}
    for entry, place in places.items():
        holder, sender = holders.get(entry), senders.get((place[0], entry.mac))
        answerer = answerers.get(holder or "", _Answerer())
        pairing = paired[place] & {sender} if sender else paired[place]
        depends_on = {entry.ip, entry.mac, *filter(None, [holder, sender]), *pairing, *answerer.ids}
        found[entry] = Known(holder, sender, bool(pairing), answerer.macs), depends_on
    return found


def _answerers(tx: Transaction, ports: Collection[Port]) -> dict[str, _Answerer]:
    """For the ports of routers and of floating IPs. One that is shut down has no MACs."""
    links = ROUTER_LINKS.find_among(tx, "port_id", [p.id for p in ports if p.is_network_device])
    ips = FIXED_IPS.find_among(tx, "port_id", [port.id for port in ports if port.is_floating_ip])
    own = {port.id: port for port in ports}
    same_ips = FLOATING_IPS.find_among(tx, "floating_ip_address", {ip.ip_address for ip in ips})
    floating = [each for each in same_ips if each.floating_port_id in own]
    routers = ROUTERS.by_id(tx, [*(k.router_id for k in links), *(f.router_id for f in floating)])
    routers_links = ROUTER_LINKS.group_by(tx, "router_id", (each.router_id for each in floating))
    gateways = PORTS.by_id(
        tx, (link.port_id for links in routers_links.values() for link in links if link.is_gateway)
    )

    def macs(router_id: str, *through: Port) -> frozenset[str]:
        is_up = routers[router_id].admin_state_up
        return frozenset(port.mac_address for port in through if is_up and port.admin_state_up)

    answerers = {
        link.port_id: _Answerer(macs(link.router_id, own[link.port_id]), (link.router_id,))
        for link in links
    }
    for each in floating:
        answerers[each.floating_port_id] = _Answerer(ids=(each.id,))
        if router_id := each.router_id:
            ways = [gateways[k.port_id] for k in routers_links[router_id] if k.is_gateway]
            if right := macs(router_id, *ways):
                right |= {own[each.floating_port_id].mac_address}  # where it is distributed
            ids = each.id, router_id, *(gateway.id for gateway in ways)
            answerers[each.floating_port_id] = _Answerer(right, ids)
    return answerers
