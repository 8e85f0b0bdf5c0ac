"""How many of each network's addresses are in use."""

from sqlalchemy import false, func, select

from kaon.networking import spans
from kaon.networking.networks.tables import networks
from kaon.networking.ports.tables import fixed_ips
from kaon.networking.subnets import layout
from kaon.networking.subnets.tables import of_networks, subnets
from kaon.rest import filters, inputs, standard, values
from kaon.rest.context import Context
from kaon.rest.policy import ADMIN, SERVICE
from kaon.rest.resource import Field, Resource
from kaon.store.schema import among
from kaon.store.transaction import Row

_USED = (
    select(fixed_ips.c.subnet_id, func.count())
    .join_from(fixed_ips, subnets)
    .where(among(subnets.c.network_id, "ids"))
    .group_by(fixed_ips.c.subnet_id)
)


def total(subnet: Row) -> int:
    pools = list(map(spans.of_pool, subnet["allocation_pools"]))
    return spans.size(pools or [layout.usable(subnet)])


def _load(ctx: Context, rows: list[Row]) -> None:
    ids = [network["id"] for network in rows]
    by_network, used = of_networks(ctx.tx, ids), dict(ctx.tx.tuples(_USED, ids=ids))
    asked = ctx.query.get("ip_version", ["4", "6"])
    versions = {inputs.parse_value("ip_version", values.ip_version, text) for text in asked}
    for network in rows:
        network["subnet_ip_availability"] = counts = [
            {
                "subnet_id": subnet["id"],
                "subnet_name": subnet["name"],
                "ip_version": subnet["ip_version"],
                "cidr": subnet["cidr"],
                "used_ips": used.get(subnet["id"], 0),
                "total_ips": total(subnet),
            }
            for subnet in by_network[network["id"]]
            if subnet["ip_version"] in versions
        ]
        network |= {
            name: sum(count[name] for count in counts) for name in ("used_ips", "total_ips")
        }


_HAVING_SUBNET = filters.through(networks.c.id, subnets.c.network_id)


IP_AVAILABILITY = Resource(
    "network_ip_availability",
    "How full each network is. The filter `ip_version` also limits what is counted.",
    networks,
    [
        standard.ID,
        Field("network_id", "The network.", sql=networks.c.id),
        Field("network_name", "Its name.", sql=networks.c.name),
        Field("project_id", "Its owner."),
        Field("tenant_id", "The same as `project_id`.", sql=networks.c.project_id),
        Field("total_ips", "The size of its allocation pools.", load=_load),
        Field("used_ips", "The addresses that ports hold.", load=_load),
        Field("subnet_ip_availability", "The same, for each subnet.", load=_load),
    ],
    sees_all=ADMIN | SERVICE,
    visible=false(),
    extra_filters={
        "ip_version": filters.any_of("ip_version", subnets.c.ip_version, within=_HAVING_SUBNET)
    },
    not_found_kind="NetworkNotFound",
)
