"""Neutron's options that change OVN's rows."""

from kaon import ini
from kaon.rest import values
from kaon.settings import FAILOVER_STRATEGIES


def _dhcp_options(text: str) -> dict[str, str]:
    """Whether a name and a value are of use, only the running OVN can tell."""
    options = {}
    for item in ini.items(text):
        name, colon, value = item.partition(":")
        if not (colon and name.strip()):
            raise ValueError(f"{item!r} is not NAME:VALUE. Between two values, put a semicolon")
        first, *more = map(str.strip, value.split(";"))
        if any(" " in each for each in more):  # which is how a comment is told from a value
            raise ValueError(f"{item!r} has a space within a value of its list")
        options[name.strip()] = ",".join([first, *more])
    return options


def _activation(text: str) -> bool:
    if text not in ("rarp", ""):
        raise ValueError("it is neither rarp nor empty")
    return bool(text)


# Some releases of OVN keep an age in 32 bits of milliseconds.
_COUNT = ini.up_to((2**32 - 1) // 1000)
# Open vSwitch counts a meter's packets in thousandths, in 32 bits.
_LINES = ini.up_to(1_000_000, 1)

OPTIONS: ini.Options = {
    ("default", "vlan_transparent"): ("vlan_transparent", ini.switch),
    ("default", "vlan_qinq"): ("vlan_qinq", ini.switch),
    ("ovs", "igmp_snooping_enable"): ("igmp_snooping", ini.switch),
    ("ovs", "igmp_flood"): ("igmp_flood", ini.switch),
    ("ovs", "igmp_flood_reports"): ("igmp_flood_reports", ini.switch),
    ("ovs", "igmp_flood_unregistered"): ("igmp_flood_unregistered", ini.switch),
    ("ovn", "ovn_dhcp4_global_options"): ("dhcp4_options", _dhcp_options),
    ("ovn", "ovn_dhcp6_global_options"): ("dhcp6_options", _dhcp_options),
    ("ovn", "disable_ovn_dhcp_for_baremetal_ports"): ("no_dhcp_for_bare_metal", ini.switch),
    ("ovn", "dns_records_ovn_owned"): ("owns_dns_names", ini.switch),
    ("ovn", "localnet_learn_fdb"): ("learns_outside_macs", ini.switch),
    ("ovn", "fdb_age_threshold"): ("fdb_age_seconds", _COUNT),
    ("ovn", "mac_binding_age_threshold"): ("neighbour_age_seconds", _COUNT),
    ("ovn", "broadcast_arps_to_all_routers"): ("arp_to_all_routers", ini.switch),
    ("ovn", "ovn_emit_need_to_frag"): ("reports_too_big", ini.switch),
    ("ovn", "ovn_router_indirect_snat"): ("indirect_snat", ini.switch),
    ("ovn", "stateless_nat_enabled"): ("stateless_nat", ini.switch),
    ("ovn", "enable_distributed_floating_ip"): ("distributes_floating_ips", ini.switch),
    ("ovn", "live_migration_activation_strategy"): ("migration_awaits_rarp", _activation),
    ("ovn", "ha_failover_strategy"): ("failover_strategy", values.one_of(*FAILOVER_STRATEGIES)),
    ("network_log", "rate_limit"): ("log_rate", _LINES),
    ("network_log", "burst_limit"): ("log_burst", _LINES),
    ("ovn_nb_global", "ignore_lsp_down"): ("answers_for_down_ports", ini.switch),
    ("ovn_nb_global", "fdb_removal_limit"): ("fdb_removal_limit", _COUNT),
    ("ovn_nb_global", "mac_binding_removal_limit"): ("neighbour_removal_limit", _COUNT),
}
# An empty value means something.
MAY_BE_EMPTY = {"migration_awaits_rarp"}
