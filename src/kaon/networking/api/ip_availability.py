"""How many of each network's addresses are in use."""

from collections.abc import Iterator, Sequence

from kaon.networking.crud import fields, filters, inputs
from kaon.networking.crud.resource import Body, Field, Resource
from kaon.networking.model import spans
from kaon.networking.model.context import Context
from kaon.networking.model.networks import NETWORKS, Network
from kaon.networking.model.subnets import SUBNETS, Subnet, subnets_of
from kaon.networking.subjects import allocator
from kaon.rest import values
from kaon.rest.policy import OPERATOR
from kaon.settings import Span

_DETAILS = (
    *("total_ips_in_subnet", "total_ips_in_allocation_pool"),
    *("used_ips_in_subnet", "used_ips_in_allocation_pool"),
)
_HAVING_SUBNET = filters.through(NETWORKS.c.id, SUBNETS.c.network_id)


def _load(ctx: Context, networks: list[Network]) -> Iterator[Body]:
    by_network = subnets_of(ctx.tx, [network.id for network in networks])
    taken = allocator.taken(ctx.tx, [subnet.id for own in by_network.values() for subnet in own])
    asked = ctx.query.get("ip_version", ["4", "6"])
    versions = {inputs.parse_value("ip_version", values.ip_version, text) for text in asked}
    for network in networks:
        subnets = [subnet for subnet in by_network[network.id] if subnet.ip_version in versions]
        details = [_details(subnet, taken[subnet.id]) for subnet in subnets]
        yield {
            "used_ips": sum(each["used_ips_in_subnet"] for each in details),
            "total_ips": sum(subnet.total_ips for subnet in subnets),
            "ip_availability_details": {
                key: sum(each[key] for each in details) for key in _DETAILS
            },
            "subnet_ip_availability": [
                {
                    "subnet_id": subnet.id,
                    "subnet_name": subnet.name,
                    "ip_version": subnet.ip_version,
                    "cidr": subnet.cidr,
                    "used_ips": own["used_ips_in_subnet"],
                    "total_ips": subnet.total_ips,
                    "ip_availability_details": own,
                }
                for subnet, own in zip(subnets, details, strict=True)
            ],
        }


def _details(subnet: Subnet, taken: Sequence[Span]) -> dict[str, int]:
    whole = subnet.usable if subnet.ip_version == 4 else spans.of_cidr(subnet.cidr)
    used, outside = spans.size(taken), spans.size(spans.subtract(taken, subnet.pool_spans))
    counts = spans.size([whole]), spans.size(subnet.pool_spans), used, used - outside
    return dict(zip(_DETAILS, counts, strict=True))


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
        Field(
            "ip_availability_details",
            "The total and the used addresses, in the subnets and in their pools.",
            load=_load,
        ),
        Field("subnet_ip_availability", "The same, for each subnet.", load=_load),
    ],
    extra_filters={
        "ip_version": filters.any_of("ip_version", SUBNETS.c.ip_version, within=_HAVING_SUBNET)
    },
)
