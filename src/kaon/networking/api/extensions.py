"""The extension aliases that Kaon advertises. Clients change their requests for each."""

from kaon.errors import NotFound
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ANYONE
from kaon.settings import Settings

ALIASES = {
    "address-group": "Sets of CIDRs for security group rules",
    "address-scope": "Address scopes",
    "agent": "Hosts, as agents",
    "agent-resources-synced": "resources_synced on agents",
    "allowed-address-pairs": "Further addresses that a port may use",
    "availability_zone": "The zones of gateway hosts",
    "binding": "Binding a port to a host",
    "binding-extended": "Bindings to several hosts, for migrations",
    "default-subnetpools": "A default subnet pool for each IP version",
    "dns-domain-ports": "dns_domain on ports",
    "dns-integration": "dns_name on ports and dns_domain on networks",
    "empty-string-filtering": "An empty filter value matches the empty string",
    "enable-default-route-bfd": "BFD on a router's default routes",
    "enable-default-route-ecmp": "A default route through each gateway",
    "ext-gw-mode": "enable_snat on gateways",
    "external-gateway-multihoming": "Several gateways on a router",
    "external-net": "router:external on networks",
    "extra_dhcp_opt": "DHCP options for one port",
    "extraroute": "Static routes on routers",
    "extraroute-atomic": "Adding and removing single routes",
    "filter-validation": "An unknown filter is refused",
    "fip-port-details": "port_details on floating IPs",
    "floating-ip-router-writable": "Choosing a floating IP's router",
    "floatingip-pools": "The subnets that floating IPs come from",
    "ip-substring-filtering": "Finding ports by a part of an address",
    "ip_allocation": "ip_allocation on ports",
    "l2_adjacency": "l2_adjacency on networks",
    "multi-provider": "Networks with several segments",
    "net-mtu": "mtu on networks",
    "net-mtu-writable": "Setting a network's mtu",
    "network-ip-availability": "How full each network is",
    "pagination": "limit, marker and page_reverse",
    "port-mac-address-regenerate": "Drawing a new MAC for a port",
    "port-resource-request": "resource_request on ports",
    "port-resource-request-groups": "resource_request in groups",
    "port-security": "port_security_enabled",
    "project-id": "project_id beside tenant_id",
    "provider": "The provider attributes of networks",
    "qos": "QoS policies and rules",
    "qos-bw-limit-direction": "Limits in either direction",
    "qos-bw-minimum-ingress": "Guarantees in either direction",
    "qos-default": "A project's default QoS policy",
    "qos-fip": "QoS policies on floating IPs",
    "qos-fip-network-policy": "qos_network_policy_id on floating IPs",
    "qos-gateway-ip": "QoS policies on gateways",
    "qos-port-network-policy": "qos_network_policy_id on ports",
    "qos-pps-minimum": "Minimum packet rate rules",
    "qos-pps-minimum-rule-alias": "Minimum packet rate rules by their ID alone",
    "qos-rule-type-details": "The parameters of each type of QoS rule",
    "qos-rules-alias": "QoS rules by their ID alone",
    "quota-check-limit": "A quota can be checked against what is in use",
    "quota-check-limit-default": "A quota is checked against what is in use, unless forced",
    "quota_details": "Quotas with their use",
    "quotas": "Quotas",
    "rbac-address-group": "Sharing address groups",
    "rbac-address-scope": "Sharing address scopes",
    "rbac-policies": "Sharing networks",
    "rbac-security-groups": "Sharing security groups",
    "rbac-subnetpool": "Sharing subnet pools",
    "revision-if-match": "If-Match with a revision number",
    "router": "Routers and floating IPs",
    "router-enable-snat": "enable_snat on routers",
    "security-group": "Security groups",
    "security-groups-default-rules": "Templates for the first rules of new groups",
    "security-groups-normalized-cidr": "normalized_cidr on rules",
    "security-groups-remote-address-group": "remote_address_group_id on rules",
    "security-groups-rules-belongs-to-default-sg": "belongs_to_default_sg on rules",
    "security-groups-shared-filtering": "shared on security groups",
    "segment": "Segments and routed networks",
    "segments-peer-subnet-host-routes": "Routes between the subnets of a routed network",
    "sorting": "sort_key and sort_dir",
    "standard-attr-description": "description",
    "standard-attr-revisions": "revision_number",
    "standard-attr-segment": "Descriptions, timestamps and revisions on segments",
    "standard-attr-tag": "Tags",
    "standard-attr-timestamp": "created_at and updated_at",
    "stateful-security-group": "Stateless security groups",
    "subnet-external-network": "router:external on subnets",
    "subnet-segmentid-writable": "Moving a subnet onto a segment",
    "subnet-service-types": "Subnets for some kinds of port",
    "subnet_allocation": "Subnet pools",
    "subnetpool-prefix-ops": "Adding and removing a subnet pool's prefixes",
    "tag-creation": "Adding tags with POST",
    "tag-ports-during-bulk-creation": "Tags in the request that creates ports",
    "trunk": "Trunks",
    "trunk-details": "trunk_details on ports",
    "kaon-binding-failure-reason": "binding:failure_reason on ports",
    "kaon-bulk-delete": "Deleting many ports at once, at /kaon/delete-ports",
    "kaon-dashboard": "The summaries that /ui reads, such as /kaon/topology",
    "kaon-dhcp-opts-ignored": "extra_dhcp_opts_ignored on ports",
    "kaon-doctor": "What is wrong, at /kaon/findings, and healing it, at /kaon/repairs",
    "kaon-gateway-paths": "gateway_paths on routers, and status_reason on floating IPs",
    "kaon-host-agents": "Host tokens, and agents' reports at /kaon/hosts",
    "kaon-ovn-diff": "How OVN differs from the database, at /kaon/ovn-diff",
    "kaon-resources-problems": "resources_problems on agents",
    "kaon-schedule": "Binding ports to a host with room, at /kaon/schedule",
    "kaon-trace": "The path of a packet, at /kaon/trace",
}
RANGE_ALIASES = {
    "network-segment-range": "Managing the ranges of segment IDs",
    "kaon-segment-range-spans": "available_count and available_ranges on segment ranges",
}


def routes(settings: Settings) -> list[Route]:
    aliases = ALIASES | (RANGE_ALIASES if settings.segment_range_api else {})
    extensions = {
        alias: {
            "alias": alias,
            "name": alias,
            "description": description,
            "updated": "2026-12-25T00:00:00Z",
            "links": [],
        }
        for alias, description in aliases.items()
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
