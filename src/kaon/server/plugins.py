"""Neutron's plugins and drivers, by what Kaon has in their place."""

import re
from collections.abc import Mapping

# For each: the extension that shows that Kaon has it, and the effect until then.
_Needs = Mapping[str, tuple[str | None, str]]
_BUILT_IN = None, ""

SERVICES: _Needs = {
    **dict.fromkeys(("router", "ovn-router", "qos", "segments", "trunk", "placement"), _BUILT_IN),
    **dict.fromkeys(("network_segment_range", "network_ip_availability"), _BUILT_IN),
    **dict.fromkeys(("auto_allocate", "revisions", "tag", "timestamp", "log"), _BUILT_IN),
    "port_forwarding": _BUILT_IN,
    "flavors": ("flavors", "routers have no flavors"),
    "metering": ("metering", "routers' traffic is not counted by label"),
    "conntrack_helper": ("l3-conntrack-helper", "routers cannot be given conntrack helpers"),
    "ndp_proxy": ("l3-ndp-proxy", "routers answer no neighbour discovery for guests"),
    "local_ip": ("local_ip", "there are no local IPs"),
    "pvlan": ("pvlan", "no network isolates its ports as a private VLAN"),
    "evpn": ("evpn", "no router joins an EVPN"),
    **dict.fromkeys(("bgp", "ovn-bgp"), ("bgp", "no route is announced by BGP")),
    "firewall_v2": ("fwaas_v2", "no firewall group filters packets"),
    **dict.fromkeys(("vpnaas", "ovn-vpnaas"), ("vpnaas", "no VPN is set up")),
}
FIELDS: _Needs = {
    **dict.fromkeys(("port_security", "qos", "dns", "dns_domain_ports"), _BUILT_IN),
    **dict.fromkeys(("tag_ports_during_bulk_creation", "port_numa_affinity_policy"), _BUILT_IN),
    **dict.fromkeys(
        ("port_device_profile", "port_hardware_offload_type", "port_trusted"), _BUILT_IN
    ),
    **dict.fromkeys(
        ("uplink_status_propagation", "uplink_status_propagation_updatable"), _BUILT_IN
    ),
    "dns_domain_keywords": (
        "dns-integration-domain-keywords",
        "a dns_domain cannot hold a keyword such as <project_id>",
    ),
    "subnet_dns_publish_fixed_ip": (
        "subnet-dns-publish-fixed-ip",
        "subnets have no dns_publish_fixed_ip",
    ),
    "data_plane_status": ("data-plane-status", "ports have no data_plane_status"),
    "port_hints": ("port-hints", "no port can be given hints"),
    "port_hint_ovs_tx_steering": ("port-hint-ovs-tx-steering", "no port can choose its steering"),
}
MECHANISMS = {"ovn", "openvswitch", "l2population", "sriovnicswitch", "baremetal", "logger"}

# A file may name a plugin by its class.
_CLASSES = {
    "l3routerplugin": "router",
    "ovnl3routerplugin": "ovn-router",
    "qosplugin": "qos",
    "trunkplugin": "trunk",
    "placementreportplugin": "placement",
    "networksegmentrangeplugin": "network_segment_range",
    "networkipavailabilityplugin": "network_ip_availability",
    "revisionplugin": "revisions",
    "tagplugin": "tag",
    "timestampplugin": "timestamp",
    "portforwardingplugin": "port_forwarding",
    "loggingplugin": "log",
    "meteringplugin": "metering",
    "flavorsplugin": "flavors",
    "localipplugin": "local_ip",
    "ndpproxyplugin": "ndp_proxy",
    "bgpplugin": "bgp",
}


def short_name(name: str) -> str:
    if plain := re.fullmatch(r"neutron\.services\.(\w+)\.plugin\.plugin", name):
        return plain[1]
    return _CLASSES.get(name.rpartition(".")[2], name)
