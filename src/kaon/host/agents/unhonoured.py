"""The options of Neutron's agents that change what packets do there, and cannot do so here.

Each function takes an option's value, and says what will be different, or None if nothing will.
"""

import re
from collections.abc import Callable, Mapping

from kaon import ini

Difference = Callable[[str], str | None]

# OVN does the work of `qos` and `dhcp` on every host.
_EXTENSIONS = {
    "qos": None,
    "dhcp": None,
    "fdb": "no NIC is told the MACs of normal ports, so its virtual functions may not reach them",
    "log": "logged packets are written to the log of ovn-controller",
    "local_ip": "there are no local IPs",
    "metadata_path": "this agent serves no metadata",
    "dns_forwarder": "no DNS query is forwarded, so guests must reach their subnet's servers",
}
_LOCAL_DATABASE = r"tcp:(127\.0\.0\.1|localhost|\[::1\]):\d+|unix:/+(var/)?run/openvswitch/db\.sock"
_ON_THE_SERVER = "With OVN this is set for the whole cloud, in the server's file"


def _unless(usual: bool, difference: str) -> Difference:
    return lambda text: None if ini.switch(text) == usual else difference


def _unless_number(usual: int, difference: str) -> Difference:
    return lambda text: None if ini.integer()(text) == usual else difference


def _extensions(text: str) -> str | None:
    names = ini.items(text)
    lost = (_EXTENSIONS.get(name, f"nothing stands in for {name}") for name in names)
    gained = [] if "qos" in names else ["QoS rules are enforced, though qos is not listed"]
    differences = [*filter(None, lost), *gained]
    return f"Here {'; '.join(differences)}" if differences else None


def _firewall(text: str) -> str | None:
    if text == "openvswitch" or text.endswith("OVSFirewallDriver"):
        return None
    if text == "noop" or text.endswith("NoopFirewallDriver"):
        return "OVN enforces security groups and port security on this host too"
    return "OVN filters, so ports are plugged straight into the switch (ovs_hybrid_plug is false)"


def _tunnel_types(text: str) -> str | None:
    if set(ini.items(text)) <= {"geneve"}:
        return None
    return "Tunnels are Geneve, on UDP port 6081, and its header is longer than VXLAN's or GRE's"


def _database(text: str) -> str | None:
    if re.fullmatch(_LOCAL_DATABASE, text):
        return None
    return "The agent serves this machine's Open vSwitch, or the one in OVS_RUNDIR"


SRIOV: Mapping[tuple[str, str], Difference] = {("agent", "extensions"): _extensions}
OVS: Mapping[tuple[str, str], Difference] = {
    **SRIOV,
    ("agent", "tunnel_types"): _tunnel_types,
    ("agent", "vxlan_udp_port"): _unless_number(4789, "Tunnels use UDP port 6081"),
    ("agent", "enable_distributed_routing"): _unless(
        False,
        "OVN always routes between networks on this host, but the server decides whether floating"
        " IPs leave from here",
    ),
    ("agent", "baremetal_smartnic"): _unless(False, "No smart-nic port will bind"),
    ("ovs", "ovsdb_connection"): _database,
    ("ovs", "trunk_enabled"): _unless(True, "Trunks work on this host too"),
    ("ovs", "igmp_snooping_enable"): _unless(False, _ON_THE_SERVER),
    ("ovs", "igmp_flood"): _unless(False, _ON_THE_SERVER),
    ("ovs", "igmp_flood_reports"): _unless(True, _ON_THE_SERVER),
    ("ovs", "igmp_flood_unregistered"): _unless(False, _ON_THE_SERVER),
    ("securitygroup", "firewall_driver"): _firewall,
    ("securitygroup", "enable_security_group"): _unless(
        True, "OVN enforces the security groups that ports have, on this host too"
    ),
    ("securitygroup", "permitted_ethertypes"): lambda _: (
        "OVN passes these, and every other ethertype that is not IP"
    ),
    ("dhcp", "enable_ipv6"): _unless(True, "OVN answers DHCPv6 on subnets that ask for it"),
    **dict.fromkeys(
        [("dhcp", "dhcp_renewal_time"), ("dhcp", "dhcp_rebinding_time")],
        _unless_number(0, "Guests derive this time from the lease that the server sets"),
    ),
}
