"""The collections that are read from Neutron, and those that Kaon has no place for."""

from dataclasses import dataclass

from kaon.networking.api import (
    address_groups,
    agents,
    default_statefulness,
    floating_ips,
    logs,
    networks,
    port_forwardings,
    ports,
    qos_policies,
    rbac_policies,
    routers,
    security_groups,
    segment_ranges,
    segments,
    subnet_pools,
    subnets,
    trunks,
)
from kaon.networking.crud.resource import Resource


@dataclass(frozen=True, eq=False)
class Kind:
    """Kaon serves it at the same path as Neutron. One that is `optional` needs a plugin there."""

    resource: Resource
    words: str
    optional: bool = True
    # The fields to ask for, where the others are dear and follow from these.
    only: tuple[str, ...] = ()

    @property
    def path(self) -> str:
        return self.resource.paths[0]


NETWORK = Kind(networks.NETWORK_RESOURCE, "network", optional=False)
SEGMENT = Kind(segments.SEGMENT_RESOURCE, "segment")
SEGMENT_RANGE = Kind(
    segment_ranges.SEGMENT_RANGE_RESOURCE,
    "segment range",
    only=(*segment_ranges.SEGMENT_RANGE_RESOURCE.table.c.keys(), "tags"),
)
SUBNET = Kind(subnets.SUBNET_RESOURCE, "subnet", optional=False)
SUBNET_POOL = Kind(subnet_pools.SUBNET_POOL_RESOURCE, "subnet pool")
ADDRESS_SCOPE = Kind(subnet_pools.ADDRESS_SCOPE_RESOURCE, "address scope")
PORT = Kind(ports.PORT_RESOURCE, "port", optional=False)
TRUNK = Kind(trunks.TRUNK_RESOURCE, "trunk")
ROUTER = Kind(routers.ROUTER_RESOURCE, "router")
FLOATING_IP = Kind(floating_ips.FLOATING_IP_RESOURCE, "floating IP")
GROUP = Kind(security_groups.SECURITY_GROUP_RESOURCE, "security group")
RULE = Kind(security_groups.SECURITY_GROUP_RULE_RESOURCE, "security group rule")
DEFAULT_RULE = Kind(security_groups.DEFAULT_RULE_RESOURCE, "default security group rule")
STATEFULNESS = Kind(default_statefulness.RESOURCE, "statefulness setting")
ADDRESS_GROUP = Kind(address_groups.ADDRESS_GROUP_RESOURCE, "address group")
QOS_POLICY = Kind(qos_policies.QOS_POLICY_RESOURCE, "QoS policy")
FORWARDING = Kind(port_forwardings.PORT_FORWARDING_RESOURCE, "port forwarding")
LOG = Kind(logs.LOG_RESOURCE, "log")
GRANT = Kind(rbac_policies.RBAC_POLICY_RESOURCE, "RBAC policy")
AGENT = Kind(agents.AGENT_RESOURCE, "agent")

# Listing groups may make a default one, so they come before their rules. Floating IPs tell which
# of them have forwardings to list.
KINDS = (
    *(AGENT, NETWORK, SEGMENT, SEGMENT_RANGE, SUBNET, SUBNET_POOL, ADDRESS_SCOPE, GROUP, RULE),
    *(DEFAULT_RULE, STATEFULNESS, ADDRESS_GROUP, QOS_POLICY, PORT, TRUNK, ROUTER, FLOATING_IP),
    *(FORWARDING, LOG, GRANT),
)

# These two have routes of their own. A quota goes by its project, and a binding by "PORT on HOST".
QUOTA, INACTIVE_BINDING = "quota", "inactive binding"

# By path: what one is called, and what ends with it.
FOREIGN = {
    "/flavors": ("flavor", "routers cannot be made with it"),
    "/service_profiles": ("service profile", "routers cannot be made with it"),
    "/metering/metering-labels": ("metering label", "its traffic is no longer counted"),
    "/ndp_proxies": ("NDP proxy", "its address is no longer announced"),
    "/local_ips": ("local IP", "its address no longer answers"),
    "/vpn/vpnservices": ("VPN service", "nothing manages its tunnels"),
    "/fwaas/firewall_groups": ("firewall group", "nothing keeps its rules in force"),
    "/bgp-speakers": ("BGP speaker", "its routes are no longer announced"),
    "/bgpvpn/bgpvpns": ("BGP VPN", "nothing manages its routes"),
    "/sfc/port_chains": ("port chain", "nothing steers its traffic"),
    "/taas/tap_services": ("tap service", "nothing manages its copies of packets"),
    "/taas/tap_mirrors": ("tap mirror", "nothing manages its copies of packets"),
    "/l2-gateways": ("L2 gateway", "nothing manages its switches"),
}
