"""What a list of ports shows of each, and the ways from an address to a port."""

from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self, cast

from sqlalchemy import ColumnElement, CompoundSelect, Select, and_, or_, select, union_all

from kaon.dashboard import queries
from kaon.dashboard.port_states import STATE
from kaon.networking.api.floating_ips import FLOATING_IP_RESOURCE
from kaon.networking.api.networks import NETWORK_RESOURCE
from kaon.networking.api.port_forwardings import PORT_FORWARDING_RESOURCE
from kaon.networking.api.ports import PORT_RESOURCE
from kaon.networking.api.security_groups import SECURITY_GROUP_RESOURCE
from kaon.networking.crud.resource import Body
from kaon.networking.model.context import Context
from kaon.networking.model.objects import Clause, reader_project
from kaon.networking.model.port_addresses import FIXED_IPS, PAIRED_ADDRESSES
from kaon.networking.model.port_forwardings import PORT_FORWARDINGS
from kaon.networking.model.ports import PORTS
from kaon.networking.model.routers import FLOATING_IPS
from kaon.store.schema import among

# A port is listed only if the caller may read these.
NEEDED = ("id", "name", "status", "admin_state_up", "network_id", "fixed_ips", "device_owner")

_FIELDS = (
    *NEEDED,
    *("binding:host_id", "binding:vif_type", "mac_address", "allowed_address_pairs"),
    *("security_groups", "project_id"),
)
_STATES = select(PORTS.c.id, STATE).where(among(PORTS.c.id, "ids"))


class Addresses(NamedTuple):
    """Where the caller may read a port's other addresses."""

    paired: Clause
    floating: Clause
    forwarded: Clause

    @classmethod
    def seen(cls, ctx: Context) -> Self:
        return cls(
            PORT_RESOURCE.readable(ctx.caller, "allowed_address_pairs"),
            queries.seen(ctx, FLOATING_IP_RESOURCE, ("floating_ip_address", "port_id")),
            queries.seen(ctx, PORT_FORWARDING_RESOURCE, ("internal_port_id",)),
        )

    def lead_to_port(self, fits: Callable[[ColumnElement[str]], Clause]) -> Clause:
        """The ports that have a fixed, paired or floating address that `fits`."""
        fixed = select(FIXED_IPS.c.port_id).where(fits(FIXED_IPS.c.ip_address))
        paired = select(PAIRED_ADDRESSES.c.port_id).where(fits(PAIRED_ADDRESSES.c.ip_address))
        floating = self.by_port().subquery()
        return or_(
            PORTS.c.id.in_(fixed),
            and_(PORTS.c.id.in_(paired), self.paired),
            PORTS.c.id.in_(select(floating.c.port_id).where(fits(floating.c.floating_ip_address))),
        )

    def by_port(self) -> CompoundSelect[Any]:
        """Floating addresses, each with a port to which it leads, whole or in part."""
        address, forwarding = FLOATING_IPS.c.floating_ip_address, PORT_FORWARDINGS.c
        forwardings = select(*forwarding["internal_port_id", "floatingip_id"]).where(self.forwarded)
        forwarded = forwardings.subquery()
        return union_all(
            select(FLOATING_IPS.c.port_id, address).where(
                self.floating, FLOATING_IPS.c.port_id.is_not(None)
            ),
            select(forwarded.c.internal_port_id, address).where(
                self.floating, FLOATING_IPS.c.id == forwarded.c.floatingip_id
            ),
        )


def describe(ctx: Context, port_ids: Sequence[str]) -> Body:
    """The ports in this order, and the names of their networks and security groups."""
    shown = queries.show_plainly(ctx, PORT_RESOURCE, port_ids, _FIELDS)
    states = dict(ctx.tx.tuples(_STATES, ids=shown.keys()))
    floating = _floating_addresses(ctx, shown.keys())
    network_ids = {str(port["network_id"]) for port in shown.values()}
    groups = (cast("list[str]", port.get("security_groups", ())) for port in shown.values())
    group_ids = {key for own in groups for key in own}
    return {
        "ports": [
            {**shown[key], "state": states[key], "floating_ips": sorted(floating[key])}
            for key in port_ids
            if key in shown
        ],
        "networks": queries.show(ctx, NETWORK_RESOURCE, network_ids, ("id", "name")),
        "security_groups": queries.show(ctx, SECURITY_GROUP_RESOURCE, group_ids, ("id", "name")),
    }


def _floating_addresses(ctx: Context, port_ids: Collection[str]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {key: set() for key in port_ids}
    query, project_id = _floating_among(Addresses.seen(ctx)), reader_project(ctx.caller)
    for port_id, address in ctx.tx.tuples(query, ids=port_ids, caller_project=project_id):
        found[port_id].add(address)
    return found


@lru_cache(maxsize=64)
def _floating_among(addresses: Addresses) -> Select[*tuple[Any, ...]]:
    floating = addresses.by_port().subquery()
    return select(floating).where(among(floating.c.port_id, "ids"))
