"""Reads operators' `neutron.conf` and `ml2_conf.ini` into Settings."""

from collections.abc import Callable, Sequence
from ipaddress import ip_address, ip_network
from pathlib import Path

from kaon import ini
from kaon.errors import KaonError
from kaon.networking.subjects import quotas
from kaon.networking.subjects.ports.binding import VNIC_TYPES
from kaon.networking.subjects.ports.dhcp_options import MAX_ROUTES
from kaon.networking.subjects.routers.spreading import SCHEDULERS
from kaon.rest import values
from kaon.server import ovn_listener, sections
from kaon.settings import NETWORK_TYPES, SEGMENT_ID_BOUNDS, UNLIMITED, Settings, Span


def _types(text: str) -> tuple[str, ...]:
    # Stock files list `local`, which never leaves a host and has no counterpart in OVN.
    known = values.one_of(*NETWORK_TYPES, "local")
    return tuple(name for name in map(known, ini.items(text.lower())) if name != "local")


def _vnic_types(text: str) -> tuple[str, ...]:
    return tuple(map(values.one_of(*VNIC_TYPES), ini.items(text)))


def _span(network_type: str, text: str) -> Span:
    if text.count(":") != 1:
        raise ValueError(f"{text!r} is not MINIMUM:MAXIMUM")
    first, last = map(values.integer(*SEGMENT_ID_BOUNDS[network_type]), text.split(":"))
    if first > last:
        raise ValueError(f"{text!r} ends before it starts")
    return first, last


def _tunnel_ranges(network_type: str) -> Callable[[str], tuple[Span, ...]]:
    return lambda text: tuple(_span(network_type, item) for item in ini.items(text))


def _vlan_ranges(text: str) -> dict[str, tuple[Span, ...]]:
    ranges: dict[str, tuple[Span, ...]] = {}
    for item in ini.items(text):
        name, colon, span = item.partition(":")
        physnet = values.physnet(name.strip())
        ranges[physnet] = ranges.get(physnet, ()) + ((_span("vlan", span),) if colon else ())
    return ranges


def _flat_physnets(text: str) -> tuple[str, ...] | None:
    return None if "*" in ini.items(text) else tuple(map(values.physnet, ini.items(text)))


def _physnet_mtus(text: str) -> dict[str, int]:
    pairs = (item.partition(":") for item in ini.items(text))
    return {values.physnet(name.strip()): _MTU(mtu) for name, _, mtu in pairs}


def _ovn_listen(text: str) -> tuple[str, int]:
    try:
        return ovn_listener.parse(text)
    except KaonError:
        raise ValueError("it is not IP:PORT, such as 0.0.0.0:6642") from None


def _networks(text: str) -> tuple[str, ...]:
    return tuple(str(ip_network(item)) for item in ini.items(text))


def _mac_prefix(text: str) -> str:
    mac = values.unicast_mac(text)
    return mac[:8] if mac[9:11] == "00" else mac[:11]


def _auth(text: str) -> str:
    return "none" if values.one_of("keystone", "noauth")(text) == "noauth" else "auto"


_MTU = values.integer(576, 65535)
_COUNT = values.integer(0)
_QUOTA = values.integer(UNLIMITED)

OPTIONS: ini.Options = {
    ("default", "debug"): ("debug", ini.switch),
    ("default", "bind_host"): ("bind_host", str),
    ("default", "bind_port"): ("bind_port", values.integer(0, 65535)),
    ("default", "api_workers"): ("workers", lambda text: max(1, _COUNT(text))),
    ("default", "auth_strategy"): ("auth", _auth),
    ("default", "notify_nova_on_port_status_changes"): ("notify_of_status", ini.switch),
    ("default", "notify_nova_on_port_data_changes"): ("notify_of_data", ini.switch),
    ("default", "use_ssl"): ("use_tls", ini.switch),
    ("ssl", "cert_file"): ("tls_certificate", str),
    ("ssl", "key_file"): ("tls_key", str),
    ("ssl", "ca_file"): ("tls_client_authority", str),
    ("kaon", "metrics_token"): ("metrics_token", str),
    ("kaon", "trusted_proxies"): ("trusted_proxies", _networks),
    ("kaon", "client_timeout"): ("client_timeout_seconds", values.integer(1, 60)),
    ("kaon", "ovn_listen"): ("ovn_listen", _ovn_listen),
    ("kaon", "tls_ca"): ("tls_authority", str),
    ("default", "base_mac"): ("mac_prefix", _mac_prefix),
    ("default", "dns_domain"): ("dns_domain", lambda text: values.dns_zone(f"{text.rstrip('.')}.")),
    ("default", "global_physnet_mtu"): ("physnet_mtu", _MTU),
    ("default", "agent_down_time"): ("agent_down_seconds", values.integer(1)),
    ("default", "max_dns_nameservers"): ("max_dns_nameservers", _COUNT),
    ("default", "max_subnet_host_routes"): (
        "max_host_routes",
        lambda text: min(_COUNT(text), MAX_ROUTES - 1),
    ),
    ("default", "max_allowed_address_pair"): ("max_address_pairs", _COUNT),
    ("default", "max_routes"): ("max_routes", _COUNT),
    ("default", "enable_snat_by_default"): ("snat_by_default", ini.switch),
    ("default", "enable_default_route_ecmp"): ("default_route_ecmp", ini.switch),
    ("default", "enable_default_route_bfd"): ("default_route_bfd", ini.switch),
    ("ml2", "type_drivers"): ("network_types", _types),
    ("ml2", "project_network_types"): ("project_network_types", _types),
    ("ml2", "tenant_network_types"): ("project_network_types", _types),
    ("ml2", "path_mtu"): ("path_mtu", lambda text: _COUNT(text) and _MTU(text)),
    ("ml2", "physical_network_mtus"): ("physnet_mtus", _physnet_mtus),
    ("ml2", "overlay_ip_version"): ("overlay_ip_version", values.ip_version),
    ("ml2_type_flat", "flat_networks"): ("flat_physnets", _flat_physnets),
    ("ml2_type_vlan", "network_vlan_ranges"): ("vlan_ranges", _vlan_ranges),
    ("ml2_type_vxlan", "vni_ranges"): ("vxlan_ranges", _tunnel_ranges("vxlan")),
    ("ml2_type_gre", "tunnel_id_ranges"): ("gre_ranges", _tunnel_ranges("gre")),
    ("ml2_type_geneve", "vni_ranges"): ("geneve_ranges", _tunnel_ranges("geneve")),
    ("ml2_type_geneve", "max_header_size"): ("geneve_header_size", values.integer(0, 256)),
    ("ovs_driver", "vnic_type_prohibit_list"): ("ovs_prohibited", _vnic_types),
    ("sriov_driver", "vnic_type_prohibit_list"): ("sriov_prohibited", _vnic_types),
    ("ovs_driver", "ovs_create_tap"): ("ovs_create_tap", ini.switch),
    ("ovn", "ovs_create_tap"): ("ovs_create_tap", ini.switch),
    ("ovn", "vhost_sock_dir"): ("vhost_socket_dir", ini.directory),
    ("ovn", "ovn_nb_connection"): ("ovn_northbound", str),
    ("ovn", "ovn_sb_connection"): ("ovn_southbound", str),
    **{
        ("ovn", f"ovn_{database}_{part}"): (f"ovn_tls.{database}_{part}", str)
        for database in ("nb", "sb")
        for part in ("private_key", "certificate", "ca_cert")
    },
    ("ovn", "dns_servers"): (
        "dns_servers",
        lambda t: tuple(map(str, map(ip_address, ini.items(t)))),
    ),
    ("ovn", "dhcp_default_lease_time"): ("dhcp_lease_seconds", values.integer(1)),
    ("ovn", "ovn_l3_scheduler"): ("gateway_scheduler", values.one_of(*SCHEDULERS)),
    ("ovn", "bfd_min_tx"): ("bfd_min_tx", values.integer(1, 3_600_000)),
    ("ovn", "bfd_min_rx"): ("bfd_min_rx", values.integer(1, 3_600_000)),
    ("ovn", "bfd_mult"): ("bfd_multiplier", values.integer(1, 255)),
    ("quotas", "default_quota"): ("default_quota", _QUOTA),
    **{("quotas", f"quota_{name}"): (f"quotas.{name}", _QUOTA) for name in quotas.COUNTED},
    ("kaon", "gateway_down_time"): ("gateway_down_seconds", values.integer(1)),
    **sections.OPTIONS,
    ("kaon", "allow_remote_noauth"): ("allow_remote_noauth", ini.switch),
    ("kaon", "full_pass_interval"): ("full_pass_seconds", values.integer(1)),
    ("kaon", "database"): ("database", str),
    ("kaon", "standby_timeout"): ("standby_timeout", values.integer(1, 50)),
    ("kaon", "segment_range_api"): ("segment_range_api", ini.switch),
    ("kaon", "shared_range_fallback"): ("shared_range_fallback", ini.switch),
}

# For these, an empty value is an empty list. For the others it leaves the default.
_LISTS = {"geneve_ranges", "vxlan_ranges", "gre_ranges", "flat_physnets"}


def load(paths: Sequence[Path]) -> tuple[Settings, list[str]]:
    """The settings, later files winning, and a line for each section with ignored options."""
    chosen, notes = ini.read(paths, OPTIONS, _LISTS)
    notes += sections.drop_unused(chosen)
    return _consistent(Settings(**chosen)), notes


def _consistent(settings: Settings) -> Settings:
    for name in settings.project_network_types:
        if name == "flat":
            raise KaonError("[ml2] project_network_types lists flat, which has no IDs to hand out.")
        if name not in settings.network_types:
            raise KaonError(
                f"Project networks are to be {name}, but [ml2] type_drivers does not list it."
                " Add it there, or set [ml2] project_network_types."
            )
    return settings
