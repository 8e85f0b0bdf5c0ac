"""The extension aliases that Kaon advertises. Clients change their requests for each."""

from kaon.errors import NotFound
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ANYONE
from kaon.settings import Settings

# Each with its name and what it offers. Names are Neutron's, since Manila and others go by them.
ALIASES = {
    "address-group": ("Address group", "Sets of CIDRs for security group rules"),
    "address-scope": ("Address scope", "Address scopes"),
    "agent": ("agent", "Hosts, as agents"),
    "agent-resources-synced": (
        "Agent's Resource View Synced to Placement",
        "resources_synced on agents",
    ),
    "allowed-address-pairs": ("Allowed Address Pairs", "Further addresses that a port may use"),
    "auto-allocated-topology": (
        "Auto Allocated Topology Services",
        "A project's network on demand",
    ),
    "availability_zone": ("Availability Zone", "The zones of gateway hosts"),
    "availability_zone_filter": (
        "Availability Zone Filter Extension",
        "Filters on the list of zones",
    ),
    "binding": ("Port Binding", "Binding a port to a host"),
    "binding-extended": ("Port Bindings Extended", "Bindings to several hosts, for migrations"),
    "default-subnetpools": ("Default Subnetpools", "A default subnet pool for each IP version"),
    "dns-domain-ports": ("dns_domain for ports", "dns_domain on ports"),
    "dns-integration": ("DNS Integration", "dns_name on ports and dns_domain on networks"),
    "empty-string-filtering": (
        "Empty String Filtering Extension",
        "An empty filter value matches the empty string",
    ),
    "enable-default-route-bfd": ("Enable Default Route BFD", "BFD on a router's default routes"),
    "enable-default-route-ecmp": (
        "Enable Default Route ECMP",
        "A default route through each gateway",
    ),
    "ext-gw-mode": ("Neutron L3 Configurable external gateway mode", "enable_snat on gateways"),
    "external-gateway-multihoming": (
        "Neutron L3 External Gateway Multihoming",
        "Several gateways on a router",
    ),
    "external-net": ("Neutron external network", "router:external on networks"),
    "extra_dhcp_opt": ("Neutron Extra DHCP options", "DHCP options for one port"),
    "extraroute": ("Neutron Extra Route", "Static routes on routers"),
    "extraroute-atomic": (
        "Atomically add/remove extra routes",
        "Adding and removing single routes",
    ),
    "filter-validation": ("Filter parameters validation", "An unknown filter is refused"),
    "fip-port-details": ("Floating IP Port Details Extension", "port_details on floating IPs"),
    "expose-port-forwarding-in-fip": (
        "Expose Floating IP port forwardings",
        "port_forwardings on floating IPs",
    ),
    "floating-ip-port-forwarding": (
        "Floating IP Port Forwarding",
        "Leading single ports of a floating IP to guests",
    ),
    "floating-ip-port-forwarding-description": (
        "Floating IP Port Forwarding new attribute description",
        "description on port forwardings",
    ),
    "floating-ip-port-forwarding-detail": (
        "Floating IP port forwarding detail",
        "id and internal_port_id in a floating IP's port_forwardings",
    ),
    "floating-ip-port-forwarding-port-ranges": (
        "Floating IP Port Forwarding support port ranges",
        "Forwarding a range of ports",
    ),
    "floating-ip-router-writable": (
        "Floating IP Router (writable)",
        "Choosing a floating IP's router",
    ),
    "floatingip-pools": ("Floating IP Pools Extension", "The subnets that floating IPs come from"),
    "ip-substring-filtering": (
        "IP address substring filtering",
        "Finding ports by a part of an address",
    ),
    "ip_allocation": ("IP Allocation", "ip_allocation on ports"),
    "l2_adjacency": ("L2 Adjacency", "l2_adjacency on networks"),
    "l3-agent-scheduler-ha-chassis-priority": (
        "L3 Agent Scheduler HA Chassis Priority",
        "The order of a router's hosts",
    ),
    "l3_agent_scheduler": ("L3 Agent Scheduler", "Adding and removing a router's hosts"),
    "l3-ha": ("HA Router extension", "ha on routers, which is always true"),
    "logging": ("Logging API Extension", "Logs of what security groups let through and drop"),
    "multi-provider": ("Multi Provider Network", "Networks with several segments"),
    "net-mtu": ("Network MTU", "mtu on networks"),
    "net-mtu-writable": ("Network MTU (writable)", "Setting a network's mtu"),
    "network_availability_zone": ("Network Availability Zone", "Zone hints on networks"),
    "network-ip-availability": ("Network IP Availability", "How full each network is"),
    "network-ip-availability-details": (
        "Network IP Availability Details Extension",
        "How full subnets and their pools are",
    ),
    "pagination": ("Pagination support", "limit, marker and page_reverse"),
    "port-device-profile": ("Port device profile", "device_profile on ports"),
    "port-hardware-offload-type": ("Port hardware offload", "hardware_offload_type on ports"),
    "port-mac-address-regenerate": (
        "Neutron Port MAC address regenerate",
        "Drawing a new MAC for a port",
    ),
    "port-numa-affinity-policy": ("Port NUMA affinity policy", "numa_affinity_policy on ports"),
    "port-numa-affinity-policy-socket": (
        'Port NUMA affinity policy "socket"',
        "The NUMA affinity policy socket",
    ),
    "port-resource-request": ("Port Resource Request", "resource_request on ports"),
    "port-resource-request-groups": ("Port Resource Request Groups", "resource_request in groups"),
    "port-security": ("Port Security", "port_security_enabled"),
    "port-trusted-vif": ("Port trusted vif", "trusted on ports"),
    "project-id": ("project_id field enabled", "project_id beside tenant_id"),
    "provider": ("Provider Network", "The provider attributes of networks"),
    "qinq": ("QinQ networks", "Guests' tags inside an 802.1ad VLAN"),
    "qos": ("Quality of Service", "QoS policies and rules"),
    "qos-bw-limit-direction": (
        "Direction for QoS bandwidth limit rule",
        "Limits in either direction",
    ),
    "qos-bw-minimum-ingress": (
        "Ingress direction for QoS minimum bandwidth rule",
        "Guarantees in either direction",
    ),
    "qos-default": ("QoS default policy", "A project's default QoS policy"),
    "qos-fip": ("Floating IP QoS", "QoS policies on floating IPs"),
    "qos-fip-network-policy": (
        "QoS floating IP network policy ID",
        "qos_network_policy_id on floating IPs",
    ),
    "qos-gateway-ip": ("Router gateway IP QoS", "QoS policies on gateways"),
    "qos-port-network-policy": ("QoS port network policy ID", "qos_network_policy_id on ports"),
    "qos-pps-minimum": ("QoS minimum packet rate rule", "Minimum packet rate rules"),
    "qos-pps-minimum-rule-alias": (
        "QoS minimum packet rate rule alias",
        "Minimum packet rate rules by their ID alone",
    ),
    "qos-rule-type-details": (
        "Details of QoS rule types",
        "The parameters of each type of QoS rule",
    ),
    "qos-rule-type-filter": (
        "Allow to filter the list of QoS rule types",
        "all_supported and all_rules on the types of QoS rule",
    ),
    "qos-rules-alias": ("Quality of Service rules alias API", "QoS rules by their ID alone"),
    "quota-check-limit": (
        "Quota engine limit check",
        "A quota can be checked against what is in use",
    ),
    "quota-check-limit-default": (
        "Quota engine limit check by default",
        "A quota is checked against what is in use, unless forced",
    ),
    "quota_details": ("Quota details management support", "Quotas with their use"),
    "quotas": ("Quota management support", "Quotas"),
    "rbac-address-group": ("Add address_group type to RBAC", "Sharing address groups"),
    "rbac-address-scope": ("Add address_scope type to RBAC", "Sharing address scopes"),
    "rbac-policies": ("RBAC Policies", "Sharing networks"),
    "rbac-security-groups": ("Add security_group type to network RBAC", "Sharing security groups"),
    "rbac-subnetpool": ("Add subnetpool type to RBAC", "Sharing subnet pools"),
    "revision-if-match": (
        "If-Match constraints based on revision_number",
        "If-Match with a revision number",
    ),
    "router": ("Neutron L3 Router", "Routers and floating IPs"),
    "router_availability_zone": ("Router Availability Zone", "Zone hints on routers"),
    "router-enable-snat": (
        'Exposes the router "enable_snat" read-only configuration flag',
        "enable_snat on routers",
    ),
    "security-group": ("security-group", "Security groups"),
    "security-groups-default-rules": (
        "Default rules for security groups",
        "Templates for the first rules of new groups",
    ),
    "security-groups-default-statefulness": (
        "Security Groups Default Statefulness",
        "Whether new groups are stateful",
    ),
    "security-groups-normalized-cidr": (
        "Normalized CIDR field for security group rules",
        "normalized_cidr on rules",
    ),
    "security-groups-remote-address-group": (
        "Remote address group id field for security group rules",
        "remote_address_group_id on rules",
    ),
    "security-groups-rules-belongs-to-default-sg": (
        "Security group rule belongs to the project's default security group",
        "belongs_to_default_sg on rules",
    ),
    "security-groups-shared-filtering": (
        "Security group filtering on the shared field",
        "shared on security groups",
    ),
    "segment": ("Segment", "Segments and routed networks"),
    "segments-peer-subnet-host-routes": (
        "Segments peer-subnet host routes",
        "Routes between the subnets of a routed network",
    ),
    "service-type": (
        "Neutron Service Type Management",
        "What provides routing, at /service-providers",
    ),
    "sorting": ("Sorting support", "sort_key and sort_dir"),
    "standard-attr-description": ("standard-attr-description", "description"),
    "standard-attr-revisions": ("Resource revision numbers", "revision_number"),
    "standard-attr-segment": (
        "Standard Attribute Segment Extension",
        "Descriptions, timestamps and revisions on segments",
    ),
    "standard-attr-tag": (
        "Tag support for resources with standard attribute: port, subnet, subnetpool, network,"
        " security_group, router, floatingip, policy, trunk, network_segment_range",
        "Tags",
    ),
    "standard-attr-timestamp": ("Resource timestamps", "created_at and updated_at"),
    "stateful-security-group": ("Stateful security group", "Stateless security groups"),
    "subnet-external-network": (
        "Subnet belongs to an external network",
        "router:external on subnets",
    ),
    "subnet-segmentid-writable": ("Subnet SegmentID (writable)", "Moving a subnet onto a segment"),
    "subnet-service-types": ("Subnet service types", "Subnets for some kinds of port"),
    "subnet_allocation": ("Subnet Allocation", "Subnet pools"),
    "subnet_onboard": ("Subnet Onboard", "Taking existing subnets into a subnet pool"),
    "subnetpool-prefix-ops": (
        "Subnet Pool Prefix Operations",
        "Adding and removing a subnet pool's prefixes",
    ),
    "tag-creation": ("Tag creation extension", "Adding tags with POST"),
    "tag-ports-during-bulk-creation": (
        "Tag Ports During Bulk Creation",
        "Tags in the request that creates ports",
    ),
    "trunk": ("Trunk Extension", "Trunks"),
    "trunk-details": ("Trunk port details", "trunk_details on ports"),
    "uplink-status-propagation": (
        "Uplink status propagation extension",
        "propagate_uplink_status on ports",
    ),
    "uplink-status-propagation-updatable": (
        "Uplink status propagation updatable extension",
        "Changing propagate_uplink_status",
    ),
    "vlan-transparent": ("Vlantransparent", "Networks that carry their guests' tags"),
    "kaon-binding-failure-reason": (
        "Kaon Binding Failure Reason",
        "binding:failure_reason on ports",
    ),
    "kaon-bulk-delete": ("Kaon Bulk Delete", "Deleting many ports at once, at /kaon/delete-ports"),
    "kaon-dashboard": ("Kaon Dashboard", "The summaries that /ui reads, such as /kaon/topology"),
    "kaon-dhcp-opts-ignored": ("Kaon Ignored DHCP Options", "extra_dhcp_opts_ignored on ports"),
    "kaon-distributed-floating-ips": (
        "Kaon Distributed Floating IPs",
        "distributed and centralized_reason on floating IPs",
    ),
    "kaon-doctor": (
        "Kaon Doctor",
        "What is wrong, at /kaon/findings, and healing it, at /kaon/repairs",
    ),
    "kaon-gateway-paths": (
        "Kaon Gateway Paths",
        "gateway_paths on routers, and status_reason on floating IPs",
    ),
    "kaon-host-agents": ("Kaon Host Agents", "Host tokens, and agents' reports at /kaon/hosts"),
    "kaon-ovn-diff": ("Kaon OVN Diff", "How OVN differs from the database, at /kaon/ovn-diff"),
    "kaon-resources-problems": ("Kaon Resource Problems", "resources_problems on agents"),
    "kaon-router-hosts-reset": (
        "Kaon Router Hosts Reset",
        "DELETE /routers/ID/l3-agents lets the scheduler choose again",
    ),
    "kaon-schedule": ("Kaon Schedule", "Binding ports to a host with room, at /kaon/schedule"),
    "kaon-trace": ("Kaon Trace", "The path of a packet, at /kaon/trace"),
}
RANGE_ALIASES = {
    "network-segment-range": (
        "Neutron Network Segment Range",
        "Managing the ranges of segment IDs",
    ),
    "kaon-segment-range-spans": (
        "Kaon Segment Range Spans",
        "available_count and available_ranges on segment ranges",
    ),
}


def routes(settings: Settings) -> list[Route]:
    aliases = ALIASES | (RANGE_ALIASES if settings.segment_range_api else {})
    for alias, is_on in (
        ("filter-validation", settings.filter_validation),
        ("qinq", settings.vlan_qinq),
        ("vlan-transparent", settings.vlan_transparent),
    ):
        if not is_on:
            del aliases[alias]
    extensions = {
        alias: {
            "alias": alias,
            "name": name,
            "description": description,
            "updated": "2026-12-25T00:00:00Z",
            "links": [],
        }
        for alias, (name, description) in aliases.items()
    }

    def index(_: Request) -> Reply:
        return Reply({"extensions": list(extensions.values())})

    def show(request: Request) -> Reply:
        if (alias := request.path["alias"]) not in extensions:
            raise NotFound(f"Extension with alias {alias[:255]} does not exist.")
        return Reply({"extension": extensions[alias]})

    rule = ANYONE.named("kaon_get_extension")
    return [
        Route("GET", "/extensions", index, rule),
        Route("GET", "/extensions/{alias}", show, rule),
    ]
