"""How many of each network's addresses are in use."""

from collections import Counter
from collections.abc import Iterator

from sqlalchemy import func, select

from kaon.networking.crud import fields, filters, inputs
from kaon.networking.crud.resource import Body, Field, Resource
from kaon.networking.model.context import Context
from kaon.networking.model.networks import NETWORKS, Network
from kaon.networking.model.port_addresses import FIXED_IPS
from kaon.networking.model.subnets import SUBNETS, subnets_of
from kaon.rest import values
from kaon.rest.policy import OPERATOR
from kaon.store.schema import among

_USED = (
    select(FIXED_IPS.c.subnet_id, func.count())
    .join_from(FIXED_IPS.sql, SUBNETS.sql)
    .where(among(SUBNETS.c.network_id, "ids"))
    .group_by(FIXED_IPS.c.subnet_id)
)
_HAVING_SUBNET = filters.through(NETWORKS.c.id, SUBNETS.c.network_id)


def _load(ctx: Context, networks: list[Network]) -> Iterator[Body]:
    ids = [network.id for network in networks]
    by_network, used = subnets_of(ctx.tx, ids), Counter(dict(ctx.tx.tuples(_USED, ids=ids)))
    asked = ctx.query.get("ip_version", ["4", "6"])
    versions = {inputs.parse_value("ip_version", values.ip_version, text) for text in asked}
    for network in networks:
        subnets = [subnet for subnet in by_network[network.id] if subnet.ip_version in versions]
        yield {
            "used_ips": sum(used[subnet.id] for subnet in subnets),
            "total_ips": sum(subnet.total_ips for subnet in subnets),
            "subnet_ip_availability": [
                {
                    "subnet_id": subnet.id,
                    "subnet_name": subnet.name,
                    "ip_version": subnet.ip_version,
                    "cidr": subnet.cidr,
                    "used_ips": used[subnet.id],
                    "total_ips": subnet.total_ips,
                }
                for subnet in subnets
            ],
        }


IP_AVAILABILITY_RESOURCE = Resource(
    NETWORKS.view("network_ip_availability", seen_only_by=OPERATOR),
    "How full each network is. The filter `ip_version` also limits what is counted.",
    [
        fields.ID,
        Field("network_id", "The network.", sql=NETWORKS.c.id),
        Field("network_name", "Its name.", sql=NETWORKS.c.name),
        Field("project_id", "Its owner."),
        Field("tenant_id", "The same as `project_id`.", sql=NETWORKS.c.project_id),
        Field("total_ips", "The size of its allocation pools.", load=_load),
        Field("used_ips", "The addresses that ports hold.", load=_load),
        Field("subnet_ip_availability", "The same, for each subnet.", load=_load),
    ],
    extra_filters={
        "ip_version": filters.any_of("ip_version", SUBNETS.c.ip_version, within=_HAVING_SUBNET)
    },
)
