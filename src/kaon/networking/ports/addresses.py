"""Gives ports their fixed IPs, and takes them back.

The caller holds the lock of each port's network. Addresses that were asked for by name are taken
before any is chosen, so that one port of a bulk request cannot take what a later one names.
"""

from collections import defaultdict
from collections.abc import Callable

from sqlalchemy import select

from kaon.errors import BadRequest, Conflict, InvalidInput, NotFound
from kaon.networking import allocator, spans
from kaon.networking.ports import owners
from kaon.networking.ports.tables import fixed_ips, ports
from kaon.networking.subnets import layout
from kaon.networking.subnets.tables import of_networks
from kaon.networking.subnets.tables import subnets as subnet_table
from kaon.rest import standard
from kaon.rest.context import Context
from kaon.store.schema import among
from kaon.store.transaction import Row, Transaction

# The segments of a port's network that its host reaches, or None while it has no host.
Reach = Callable[[Row], list[Row] | None]

_SEGMENTS = (
    select(fixed_ips.c.port_id, subnet_table.c.segment_id)
    .join_from(fixed_ips, subnet_table)
    .where(among(fixed_ips.c.port_id, "ids"))
)


def of_ports(tx: Transaction, port_ids: list[str]) -> dict[str, list[Row]]:
    by_port: dict[str, list[Row]] = defaultdict(list)
    for row in tx.find_among(fixed_ips, "port_id", port_ids):
        by_port[row["port_id"]].append(
            {"subnet_id": row["subnet_id"], "ip_address": row["ip_address"]}
        )
    return by_port


def segments_of(tx: Transaction, port_ids: list[str]) -> dict[str, str | None]:
    """The segment that each port's addresses tie it to, which only a routed network has."""
    return dict.fromkeys(port_ids) | dict(tx.tuples(_SEGMENTS, ids=port_ids))


def save(tx: Transaction, addressed: list[Row]) -> None:
    rows = (
        {"port_id": port["id"], "position": position, **fixed_ip}
        for port in addressed
        for position, fixed_ip in enumerate(port["fixed_ips"])
    )
    tx.insert(fixed_ips, rows)


def release(tx: Transaction, held: list[Row]) -> None:
    for fixed_ip in held:
        allocator.release(tx, fixed_ip["subnet_id"], spans.number(fixed_ip["ip_address"]))


class Allocation:
    """One request's worth. Call `add` or `replace` for each port, then `finish`.

    They set the port's `fixed_ips` and, on a routed network, `segment_id`; `add` also sets
    `ip_allocation`.
    """

    def __init__(self, tx: Transaction, network_ids: set[str], reach: Reach) -> None:
        self._tx = tx
        self._subnets = of_networks(tx, network_ids)
        self._by_id = {subnet["id"]: subnet for own in self._subnets.values() for subnet in own}
        self._reach = reach
        # Entries that still lack an address, by their network and the subnets that could give one.
        self._open: dict[tuple[str, tuple[str, ...]], list[Row]] = defaultdict(list)

    def add(self, port: Row) -> None:
        """For a new port, or one whose addresses were deferred."""
        wanted = port.get("fixed_ips")
        if wanted is None:
            self._choose_for(port)
        else:
            port["ip_allocation"] = "immediate" if wanted else "none"
            self.replace(port, [])

    def replace(self, port: Row, held: list[Row]) -> None:
        """Move from `held` to the port's `fixed_ips`, keeping each address that still fits."""
        entries = [self._resolve(port, wanted) for wanted in port["fixed_ips"]]
        self._settle_segment(port, entries)
        if entries and not owners.is_router_interface(port):
            named = {entry["subnet_id"] for entry in entries}
            kept_on = {fixed_ip["subnet_id"] for fixed_ip in held}
            entries += [
                self._resolve(port, {"subnet_id": subnet["id"]})
                for subnet in self._eligible(port)
                if layout.is_autoconfigured(subnet)
                and subnet["id"] not in named
                and (not held or subnet["id"] in kept_on)
            ]
        spare = [fixed_ip for fixed_ip in held if fixed_ip not in entries]
        for entry in entries:
            if entry["ip_address"] is None:
                old = next((ip for ip in spare if ip["subnet_id"] == entry["subnet_id"]), None)
                if old:
                    spare.remove(old)
                    entry.update(old)
                else:
                    self._open[port["network_id"], (entry["subnet_id"],)].append(entry)
            elif entry not in held or entries.count(entry) > 1:
                self._take(entry)
        release(self._tx, spare)
        port["fixed_ips"] = entries

    def finish(self) -> None:
        # Those with the least choice go first.
        for network_id, subnet_ids in sorted(self._open, key=lambda key: len(key[1])):
            waiting = self._open[network_id, subnet_ids][::-1]
            for subnet in map(self._by_id.__getitem__, subnet_ids):
                for span in sorted(map(spans.of_pool, subnet["allocation_pools"])):
                    if not waiting:
                        break
                    for number in allocator.take_lowest(self._tx, subnet["id"], span, len(waiting)):
                        address = spans.address(number, subnet["ip_version"])
                        waiting.pop().update(subnet_id=subnet["id"], ip_address=address)
            if waiting:
                full = ", ".join(self._by_id[subnet_id]["cidr"] for subnet_id in subnet_ids)
                raise _none_left(network_id, f"the allocation pools of {full} are full")

    def _choose_for(self, port: Row) -> None:
        """One address of each family, and one in every autoconfigured subnet."""
        port.update(fixed_ips=[], ip_allocation="immediate")
        subnets = self._subnets[port["network_id"]]
        if subnets and subnets[0]["segment_id"]:
            reached = self._reach(port)
            if reached is None:
                port["ip_allocation"] = "deferred"
                return
            served = {subnet["segment_id"] for subnet in subnets}
            port["segment_id"] = next((s["id"] for s in reached if s["id"] in served), None)
            if port["segment_id"] is None:
                raise Conflict(
                    f"Host {port['binding:host_id']} reaches no segment of routed network"
                    f" {port['network_id']} that has a subnet. Check its bridge mappings.",
                    "HostNotConnectedToAnySegment",
                )
        eligible = self._eligible(port)
        if subnets and not eligible:
            cause = f"no subnet's service_types allow device_owner {port['device_owner']!r}"
            raise _none_left(port["network_id"], cause)
        for version in 4, 6:
            choice = tuple(
                subnet["id"]
                for subnet in eligible
                if subnet["ip_version"] == version and not layout.is_autoconfigured(subnet)
            )
            if choice:
                port["fixed_ips"].append({"subnet_id": None, "ip_address": None})
                self._open[port["network_id"], choice].append(port["fixed_ips"][-1])
        for subnet in filter(layout.is_autoconfigured, eligible):
            port["fixed_ips"].append(self._resolve(port, {"subnet_id": subnet["id"]}))
            self._take(port["fixed_ips"][-1])

    def _eligible(self, port: Row) -> list[Row]:
        """Subnets that are meant for this kind of port come before those that are open to all."""
        subnets = [s for s in self._subnets[port["network_id"]] if _serves(s, port)]
        return sorted(subnets, key=lambda subnet: not subnet["service_types"])

    def _resolve(self, port: Row, wanted: Row) -> Row:
        """The entry with its subnet, and with its address unless that is Kaon's to choose."""
        address = wanted.get("ip_address")
        subnet = self._subnet_for(port, wanted.get("subnet_id"), address)
        if layout.is_autoconfigured(subnet) and not (address and owners.is_network_device(port)):
            derived = layout.eui64_address(subnet, port["mac_address"])
            if address not in (None, derived):
                raise InvalidInput(
                    f"{address} cannot be given to a port: subnet {subnet['id']} derives"
                    " addresses from MACs."
                )
            address = derived
        return {"subnet_id": subnet["id"], "ip_address": address}

    def _subnet_for(self, port: Row, subnet_id: str | None, address: str | None) -> Row:
        if subnet_id:
            subnet = self._by_id.get(subnet_id)
            if subnet is None or subnet["network_id"] != port["network_id"]:
                message = f"Subnet {subnet_id} could not be found on network {port['network_id']}."
                raise NotFound(message, "SubnetNotFound")
            if address and not layout.can_hold(subnet, address):
                message = f"IP address {address} is not a host address of {subnet['cidr']}."
                raise BadRequest(message, "InvalidIpForSubnet")
            return subnet
        if not address:
            raise InvalidInput("Each of fixed_ips needs a subnet_id or an ip_address.")
        for subnet in self._subnets[port["network_id"]]:
            if layout.can_hold(subnet, address):
                return subnet
        raise BadRequest(
            f"IP address {address} is not a host address of any subnet on network"
            f" {port['network_id']}.",
            "InvalidIpForNetwork",
        )

    def _settle_segment(self, port: Row, entries: list[Row]) -> None:
        segment_ids = {self._by_id[entry["subnet_id"]]["segment_id"] for entry in entries}
        if len(segment_ids) > 1:
            message = "A port's addresses must all be on one segment."
            raise BadRequest(message, "FixedIpsSubnetsNotOnSameSegment")
        if segment_id := next(iter(segment_ids), None):
            port["segment_id"] = segment_id
            reached = self._reach(port)
            if reached is not None and segment_id not in [segment["id"] for segment in reached]:
                raise Conflict(
                    f"Host {port['binding:host_id']} does not reach segment {segment_id}, where"
                    f" the addresses of port {port['id']} are.",
                    "HostNotCompatibleWithFixedIps",
                )

    def _take(self, entry: Row) -> None:
        if not allocator.take(self._tx, entry["subnet_id"], spans.number(entry["ip_address"])):
            raise Conflict(
                f"IP address {entry['ip_address']} already allocated in subnet"
                f" {entry['subnet_id']}.",
                "IpAddressAlreadyAllocated",
            )


def _serves(subnet: Row, port: Row) -> bool:
    if owners.is_floating_ip(port) and subnet["ip_version"] == 6:
        return False
    on_segment = subnet["segment_id"] in (None, port["segment_id"])
    return on_segment and port["device_owner"] in (
        subnet["service_types"] or [port["device_owner"]]
    )


def _none_left(network_id: str, cause: str) -> Conflict:
    message = f"No more IP addresses available on network {network_id}: {cause}."
    return Conflict(message, "IpAddressGenerationFailure")


def autoconfigure(ctx: Context, subnet: Row) -> None:
    """Record the addresses that a network's guests will give themselves in a new subnet."""
    hosts = [
        port
        for port in ctx.tx.find(ports, network_id=subnet["network_id"], ip_allocation="immediate")
        if _serves(subnet, port) and not owners.is_network_device(port)
    ]
    held = ctx.tx.group_among(fixed_ips, "port_id", [port["id"] for port in hosts])
    for port in hosts:
        address = layout.eui64_address(subnet, port["mac_address"])
        allocator.take(ctx.tx, subnet["id"], spans.number(address))
        position = max((row["position"] for row in held[port["id"]]), default=0) + 1
        entry = {"subnet_id": subnet["id"], "ip_address": address}
        ctx.tx.insert(fixed_ips, [{"port_id": port["id"], "position": position, **entry}])
    _changed(ctx, hosts)


def withdraw(ctx: Context, subnet: Row) -> None:
    """Take those addresses away again, before the subnet is deleted."""
    holders = [row["port_id"] for row in ctx.tx.find(fixed_ips, subnet_id=subnet["id"])]
    hosts = [
        p for p in ctx.tx.find_among(ports, "id", holders) if not owners.is_router_interface(p)
    ]
    for port in hosts:
        ctx.tx.delete(fixed_ips, port_id=port["id"], subnet_id=subnet["id"])
    _changed(ctx, hosts)


def _changed(ctx: Context, hosts: list[Row]) -> None:
    ids = [port["id"] for port in hosts]
    standard.touch(ctx.tx, ports, ids)
    ctx.tx.mark("port", ids)
