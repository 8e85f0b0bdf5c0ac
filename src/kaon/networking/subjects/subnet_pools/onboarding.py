"""Takes a network's existing subnets into a subnet pool, which grows to cover them."""

from kaon.errors import BadRequest
from kaon.networking.model import spans
from kaon.networking.model.context import Context
from kaon.networking.model.networks import NETWORKS
from kaon.networking.model.subnet_pools import SubnetPool
from kaon.networking.model.subnets import SUBNETS, Subnet
from kaon.networking.subjects.subnet_pools import pools
from kaon.rest.policy import ADMIN, OWNER, Target
from kaon.store.tables import replace

ACTION = "onboard_network_subnets"


def onboard(ctx: Context, pool: SubnetPool, network_id: str) -> list[Subnet]:
    """Those of the pool's IP version. The caller holds the network and the pool."""
    tx, network = ctx.tx, NETWORKS.fetch(ctx, network_id)
    (ADMIN | OWNER).enforce(ctx.caller, Target(network.project_id), ACTION)
    own = SUBNETS.find(tx, network_id=network.id, ip_version=pool.ip_version)
    if joining := [subnet for subnet in own if subnet.subnetpool_id != pool.id]:
        cidrs = [subnet.cidr for subnet in joining]
        allocated = (subnet.cidr for subnet in SUBNETS.find(tx, subnetpool_id=pool.id))
        if clash := spans.find_cidr_overlap([*allocated, *cidrs]):
            message = f"{' and '.join(clash)} overlap, so subnet pool {pool.id} cannot have both."
            raise BadRequest(message, "IllegalSubnetPoolUpdate")
        pools.add_prefixes(ctx, pool, cidrs)
        for subnet in joining:
            SUBNETS.revise(tx, subnet, replace(subnet, subnetpool_id=pool.id))
        NETWORKS.touch(tx, [network.id])
    return own
