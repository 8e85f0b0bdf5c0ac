"""Looks up what a packet meets. Each look is short, since ovn-trace runs between them."""

from collections.abc import Callable
from ipaddress import ip_address, ip_network

from sqlalchemy import Table, bindparam, select

from kaon.errors import Conflict
from kaon.networking.ports import owners, status, surroundings
from kaon.networking.ports.tables import fixed_ips, paired_addresses, port_groups, ports
from kaon.networking.routers import serving, topology
from kaon.networking.routers.tables import floating_ips, router_ports, routers
from kaon.networking.security.tables import security_group_rules, security_groups
from kaon.ovn.compile import floating_ips as floating_rows
from kaon.ovn.compile import routers as router_rows
from kaon.ovn.rows import uuid_of
from kaon.settings import Settings
from kaon.store.database import Database
from kaon.store.transaction import Row, Transaction

_HOLDERS = (
    select(ports)
    .join_from(fixed_ips, ports)
    .where(fixed_ips.c.ip_address == bindparam("address"))
    .order_by(ports.c.id)
)
_HOLDER = _HOLDERS.where(ports.c.network_id == bindparam("network_id"))
_PAIRED = (
    select(ports)
    .join_from(paired_addresses, ports)
    .where(paired_addresses.c.ip_address == bindparam("address"))
    .where(paired_addresses.c.network_id == bindparam("network_id"))
    .order_by(ports.c.status != status.ACTIVE, ports.c.id)
)


class Atlas:
    """Its ports come with their surroundings, and its routers with their ports."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self.read = database.read
        self.settings = settings

    def find(self, table: Table, **equal: object) -> list[Row]:
        return self.read(lambda tx: tx.find(table, **equal))

    def ports(self, **equal: object) -> list[Row]:
        return self._loaded(lambda tx: tx.find(ports, **equal))

    def port(self, ovn_name: str) -> Row:
        """By its ID, or by the name of a router's side of it."""
        port_id = ovn_name.removeprefix("cr-").removeprefix(router_rows.port_name(""))
        return _only(self.ports(id=port_id), f"port {port_id}")

    def with_address(self, address: str) -> list[Row]:
        return self._loaded(lambda tx: tx.all(_HOLDERS, address=address))

    def neighbour(self, network_id: str, address: str) -> Row | None:
        """The port that answers for the address on this network."""
        where = {"network_id": network_id, "address": address}
        found = self._loaded(lambda tx: tx.all(_HOLDER, **where) or tx.all(_PAIRED, **where)[:1])
        if not (found and owners.is_floating_ip(found[0])):
            return next(iter(found), None)
        for floating in self.find(floating_ips, floating_port_id=found[0]["id"]):
            if floating["router_id"]:
                carriers = topology.gateways_for(self.router(floating["router_id"]), floating)
                return next(iter(carriers), None)
        return None

    def router(self, router_id: str) -> Row:
        def load(tx: Transaction) -> list[Row]:
            topology.load(tx, found := tx.find(routers, id=router_id))
            return found

        return _only(self.read(load), f"router {router_id}")

    def router_of(self, port: Row) -> Row | None:
        links = self.find(router_ports, port_id=port["id"])
        return self.router(links[0]["router_id"]) if links else None

    def routers_on(self, network_id: str) -> list[Row]:
        found = self.read(lambda tx: serving.routers_on(tx, {network_id}))
        return [self.router(router_id) for router_id in dict.fromkeys(found)]

    def groups_of(self, port: Row) -> list[Row]:
        """Its security groups, with their `rules`."""

        def load(tx: Transaction) -> list[Row]:
            ids = [row["security_group_id"] for row in tx.find(port_groups, port_id=port["id"])]
            rules = tx.group_among(security_group_rules, "security_group_id", ids)
            return [g | {"rules": rules[g["id"]]} for g in tx.by_id(security_groups, ids).values()]

        return self.read(load)

    def translation(self, router: Row, gateway: Row, source: str) -> str | None:
        """The address that the rows written for OVN give to this source, at this gateway."""
        rows = router_rows.router_rows(router, self.settings)
        for floating in self.find(floating_ips, router_id=router["id"], fixed_ip_address=source):
            rows += floating_rows.floating_ip_rows(floating | {"router": router})
        here = uuid_of("Logical_Router_Port", router_rows.port_name(gateway["id"]))
        fitting = [
            (ip_network(row.columns["logical_ip"]).prefixlen, row.columns["external_ip"])
            for row in rows
            if row.columns.get("gateway_port") == here
            and ip_address(source) in ip_network(row.columns["logical_ip"])
        ]
        return max(fitting)[1] if fitting else None

    def _loaded(self, find: Callable[[Transaction], list[Row]]) -> list[Row]:
        def load(tx: Transaction) -> list[Row]:
            surroundings.load(tx, found := find(tx))
            return found

        return self.read(load)


def _only(found: list[Row], what: str) -> Row:
    if not found:
        raise Conflict(f"The packet meets {what}, which Kaon does not have. See `kaon ovn diff`.")
    return found[0]
