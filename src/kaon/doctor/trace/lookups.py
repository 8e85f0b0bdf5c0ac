"""Looks up what a packet meets. Each look is short, since ovn-trace runs between them."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from ipaddress import ip_address, ip_network

from sqlalchemy import bindparam, select

from kaon.errors import Conflict, Unavailable
from kaon.networking.model.hosts import Host, hosts_named
from kaon.networking.model.port_addresses import FIXED_IPS, PAIRED_ADDRESSES, LocatedPort, locate
from kaon.networking.model.port_forwardings import PORT_FORWARDINGS, PortForwarding
from kaon.networking.model.ports import ACTIVE, PORTS, Port
from kaon.networking.model.routers import FLOATING_IPS, ROUTER_LINKS, FloatingIp
from kaon.networking.model.security import (
    SECURITY_GROUP_RULES,
    SECURITY_GROUPS,
    SecurityGroup,
    SecurityGroupRule,
    groups_of,
)
from kaon.networking.model.topology import Topology, routers_on, topologies_by_id
from kaon.networking.subjects.ports.virtual_ips import parents_of
from kaon.ovn import connect
from kaon.ovn.compile import floating_ips as floating_rows
from kaon.ovn.compile import port_forwardings as forwarding_rows
from kaon.ovn.compile import routers as router_rows
from kaon.ovn.rows import uuid_of
from kaon.ovsdb.client import Client, Disconnected
from kaon.settings import Settings
from kaon.store.database import Database
from kaon.store.tables import replace
from kaon.store.transaction import Transaction

_HOLDERS = (
    select(PORTS.sql)
    .join_from(FIXED_IPS.sql, PORTS.sql)
    .where(FIXED_IPS.c.ip_address == bindparam("address"))
    .order_by(PORTS.c.id)
)
_HOLDER = _HOLDERS.where(PORTS.c.network_id == bindparam("network_id"))
_PAIRED = (
    select(PORTS.sql)
    .join_from(PAIRED_ADDRESSES.sql, PORTS.sql)
    .where(PAIRED_ADDRESSES.c.ip_address == bindparam("address"))
    .where(PAIRED_ADDRESSES.c.network_id == bindparam("network_id"))
    .order_by(PORTS.c.status != ACTIVE, PORTS.c.id)
)


class Lookups:
    def __init__(self, database: Database, settings: Settings) -> None:
        self.read = database.read
        self.settings = settings

    def floating_ips(self, **equal: str) -> list[FloatingIp]:
        return self.read(lambda tx: FLOATING_IPS.find(tx, **equal))

    def forwardings(self, **equal: str) -> list[PortForwarding]:
        return self.read(lambda tx: PORT_FORWARDINGS.find(tx, **equal))

    def host(self, name: str) -> Host:
        return self.read(lambda tx: hosts_named(tx, [name])[name])

    def ports(self, **equal: str) -> list[LocatedPort]:
        return self._located(lambda tx: PORTS.find(tx, **equal))

    def port(self, ovn_name: str) -> LocatedPort:
        """By its ID, or by the name of a router's side of it."""
        port_id = ovn_name.removeprefix("cr-").removeprefix(router_rows.port_name(""))
        for found in self.ports(id=port_id):
            return found
        for floating in self.floating_ips(id=port_id.removeprefix(forwarding_rows.FRONT_PREFIX)):
            if floating.router_id:  # its front stands for the gateway
                return forwarding_rows.carrier(floating, self.router(floating.router_id))
        raise _unknown(f"port {port_id}")

    def with_address(self, address: str) -> list[LocatedPort]:
        return self._located(lambda tx: PORTS.all(tx, _HOLDERS, address=address))

    def neighbour(self, beside: LocatedPort, address: str) -> LocatedPort | None:
        """The port that answers for the address on this port's network."""
        where = {"network_id": beside.network.id, "address": address}
        found = self._located(
            lambda tx: PORTS.all(tx, _HOLDER, **where) or PORTS.all(tx, _PAIRED, **where)[:1]
        )
        if not (found and found[0].port.is_floating_ip):
            return next(iter(found), None)
        for floating in self.floating_ips(floating_port_id=found[0].id):
            if floating.router_id:
                topology = self.router(floating.router_id)
                if floating.forwards_ports and forwarding_rows.has_front(topology):
                    gateway, mac = (
                        forwarding_rows.carrier(floating, topology),
                        found[0].port.mac_address,
                    )
                    return replace(gateway, port=replace(gateway.port, mac_address=mac))
                # A gateway that carries it keeps the packet, whichever of them answers.
                carriers = topology.gateways_for(floating)
                return max(carriers, key=lambda gateway: gateway.id == beside.id, default=None)
        return None

    def parents(self, located: LocatedPort, address: str) -> list[LocatedPort]:
        """The ports that may take this address of the port over. None unless it is virtual."""
        found = self.read(lambda tx: parents_of(tx, [located])).get(located.id, {})
        return [self.port(port_id) for port_id in found.get(address, ())]

    def announcer(self, virtual_port_id: str) -> str | None:
        """The ID of the parent that last announced a virtual IP. Only OVN knows it."""
        where = [["logical_port", "==", virtual_port_id]]
        query = {"op": "select", "table": "Port_Binding", "where": where}
        with self.southbound() as client:
            [found] = client.transact([query | {"columns": ["virtual_parent"]}])
        parents = (row["virtual_parent"] for row in found["rows"])
        return next((parent for parent in parents if isinstance(parent, str)), None)

    @contextmanager
    def southbound(self) -> Iterator[Client]:
        try:
            with closing(connect.to_southbound(self.settings)) as client:
                yield client
        except Disconnected as error:
            raise Unavailable(f"{error}.", "OvnUnreachable") from None

    def router(self, router_id: str) -> Topology:
        for found in self.read(lambda tx: topologies_by_id(tx, [router_id])).values():
            return found
        raise _unknown(f"router {router_id}")

    def router_of(self, port_id: str) -> Topology | None:
        link = self.read(lambda tx: ROUTER_LINKS.get(tx, port_id=port_id))
        return self.router(link.router_id) if link else None

    def routers_on(self, network_id: str) -> list[Topology]:
        return [*self.read(lambda tx: topologies_by_id(tx, routers_on(tx, [network_id]))).values()]

    def groups_of(self, port_id: str) -> list[SecurityGroup]:
        return self.read(
            lambda tx: SECURITY_GROUPS.find_among(tx, "id", groups_of(tx, [port_id])[port_id])
        )

    def rules_of(self, group: SecurityGroup) -> list[SecurityGroupRule]:
        return self.read(lambda tx: SECURITY_GROUP_RULES.find(tx, security_group_id=group.id))

    def translation(self, topology: Topology, gateway_id: str, source: str) -> str | None:
        """The address that the rows written for OVN give to this source, at this gateway."""
        rows = router_rows.router_rows(topology, self.settings)
        for floating in self.floating_ips(router_id=topology.router.id, fixed_ip_address=source):
            rows += floating_rows.floating_ip_rows(floating, topology, self.settings)
        here = uuid_of("Logical_Router_Port", router_rows.port_name(gateway_id))
        fitting = [
            (ip_network(row.columns["logical_ip"]).prefixlen, row.columns["external_ip"])
            for row in rows
            if row.columns.get("gateway_port") == here
            and ip_address(source) in ip_network(row.columns["logical_ip"])
        ]
        return max(fitting)[1] if fitting else None

    def _located(self, find: Callable[[Transaction], list[Port]]) -> list[LocatedPort]:
        return self.read(lambda tx: locate(tx, find(tx)))


def _unknown(what: str) -> Conflict:
    return Conflict(f"The packet meets {what}, which Kaon does not have. See `kaon ovn diff`.")
