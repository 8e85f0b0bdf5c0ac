"""Reads operators' `neutron.conf` and `ml2_conf.ini` into Settings."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from ipaddress import ip_address, ip_network
from pathlib import Path
from urllib.parse import urlsplit

from kaon import ini
from kaon.errors import KaonError
from kaon.networking.subjects import quotas
from kaon.networking.subjects.ports.binding import VNIC_TYPES
from kaon.networking.subjects.ports.dhcp_options import MAX_ROUTES
from kaon.networking.subjects.routers.spreading import SCHEDULERS
from kaon.rest import values
from kaon.rest.transfers import MAX_BYTES
from kaon.server import (
    notification_options,
    ovn_listener,
    ovn_options,
    paste,
    plumbing,
    policy,
    sections,
    segment_options,
    unhonoured,
)
from kaon.settings import UNLIMITED, Cors, Settings

RESOLVERS = Path("/etc/resolv.conf")


def _vnic_types(text: str) -> tuple[str, ...]:
    return tuple(map(values.one_of(*VNIC_TYPES), ini.items(text)))


def _zones(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(ini.items(text)))


def _ovn_listen(text: str) -> tuple[str, int]:
    try:
        return ovn_listener.parse(text)
    except KaonError:
        raise ValueError("it is not IP:PORT, such as 0.0.0.0:6642") from None


def _networks(text: str) -> tuple[str, ...]:
    return tuple(str(ip_network(item)) for item in ini.items(text))


def _unicast(version: int) -> Callable[[str], str]:
    def parse(text: str) -> str:
        address = ip_address(values.address(text))
        is_special = address.is_multicast or address.is_unspecified or address.is_loopback
        if address.version != version or is_special or text == "255.255.255.255":
            raise ValueError(f"it is not the IPv{version} address of one machine")
        return str(address)

    return parse


def _mac_prefix(text: str) -> str:
    mac = text if text == "00:00:00:00:00:00" else values.unicast_mac(text)
    return mac[:8] if mac[9:11] == "00" else mac[:11]


def _domain(text: str) -> str:
    """Wider than the API's rule for names, as in Neutron."""
    if not re.fullmatch(
        r"([\w-]{1,63}\.)*", zone := f"{text.strip('.').lower()}.".lstrip("."), re.A
    ):
        raise ValueError("it is not a DNS name: each label is 1 to 63 letters, digits, - and _")
    return values.text(254)(zone) or Settings.dns_domain


def _auth(text: str) -> str:
    return "none" if text.lower() == "noauth" else "auto"


def _quota(text: str) -> int:
    return max(ini.up_to(_LARGEST, -(2**63))(text), UNLIMITED)


def _page_limit(text: str) -> int:
    """To Neutron, whatever is not a number above 0 is no limit."""
    with suppress(ValueError):
        return _COUNT(text)
    return 0


def _link_prefix(text: str) -> str:
    return text if re.fullmatch(r"https?://[!#-~]+", text) and urlsplit(text).netloc else ""


def _ovsdb_addresses(text: str) -> str:
    """OVN's own clients take an IPv6 address without brackets."""
    bare = r"^(tcp|ssl):([0-9a-fA-F.]*:[0-9a-fA-F:.]*:[0-9a-fA-F.]*):(?=[0-9]+$)"
    return ",".join(re.sub(bare, r"\1:[\2]:", address) for address in ini.items(text))


_LARGEST = 2**31 - 1
_COUNT = ini.up_to(_LARGEST)

OPTIONS: ini.Options = {
    ("default", "debug"): ("debug", ini.switch),
    ("default", "bind_host"): ("bind_host", str),
    ("default", "bind_port"): ("bind_port", ini.integer(0, 65535)),
    ("default", "api_workers"): ("workers", lambda text: max(1, ini.integer()(text))),
    ("default", "auth_strategy"): ("auth", _auth),
    ("default", "notify_nova_on_port_status_changes"): ("notify_of_status", ini.switch),
    ("default", "notify_nova_on_port_data_changes"): ("notify_of_data", ini.switch),
    ("default", "use_ssl"): ("use_tls", ini.switch),
    ("ssl", "cert_file"): ("tls_certificate", str),
    ("ssl", "key_file"): ("tls_key", str),
    ("ssl", "ca_file"): ("tls_client_authority", str),
    ("default", "pagination_max_limit"): ("page_limit", _page_limit),
    ("default", "filter_validation"): ("filter_validation", ini.switch),
    ("default", "network_link_prefix"): ("link_prefix", _link_prefix),
    ("oslo_middleware", "enable_proxy_headers_parsing"): ("behind_proxy", ini.switch),
    paste.DISABLE_FILE: ("disable_file", ini.path),
    **{
        ("cors", name): (f"cors.{name}", ini.items)
        for name in ("allowed_origin", "allow_methods", "allow_headers", "expose_headers")
    },
    ("cors", "allow_credentials"): ("cors.allow_credentials", ini.switch),
    ("cors", "max_age"): ("cors.max_age", ini.integer(maximum=2**63)),
    ("kaon", "metrics_token"): ("metrics_token", str),
    ("kaon", "trusted_proxies"): ("trusted_proxies", _networks),
    ("kaon", "client_timeout"): ("client_timeout_seconds", values.integer(1, 60)),
    ("kaon", "ovn_listen"): ("ovn_listen", _ovn_listen),
    ("kaon", "tls_ca"): ("tls_authority", str),
    ("default", "base_mac"): ("mac_prefix", _mac_prefix),
    ("default", "dns_domain"): ("dns_domain", _domain),
    ("default", "agent_down_time"): ("agent_down_seconds", ini.integer(1)),
    ("default", "max_dns_nameservers"): ("max_dns_nameservers", _COUNT),
    ("default", "max_subnet_host_routes"): ("max_host_routes", ini.up_to(MAX_ROUTES - 1)),
    ("default", "max_allowed_address_pair"): ("max_address_pairs", _COUNT),
    ("quotas", "quota_router_route"): ("max_routes", _quota),
    ("default", "max_routes"): ("max_routes", _COUNT),
    ("default", "default_availability_zones"): ("default_zones", _zones),
    ("default", "enable_snat_by_default"): ("snat_by_default", ini.switch),
    ("default", "enable_default_route_ecmp"): ("default_route_ecmp", ini.switch),
    ("default", "enable_default_route_bfd"): ("default_route_bfd", ini.switch),
    **segment_options.OPTIONS,
    ("ml2", "tunnelled_network_rp_name"): ("tunnels_device", values.word(64)),
    ("ovs_driver", "vnic_type_prohibit_list"): ("ovs_prohibited", _vnic_types),
    ("sriov_driver", "vnic_type_prohibit_list"): ("sriov_prohibited", _vnic_types),
    ("ovs_driver", "ovs_create_tap"): ("ovs_create_tap", ini.switch),
    ("ovn", "ovs_create_tap"): ("ovs_create_tap", ini.switch),
    ("ovn", "vhost_sock_dir"): ("vhost_socket_dir", str),
    ("ovn", "ovn_nb_connection"): ("ovn_northbound", _ovsdb_addresses),
    ("ovn", "ovn_sb_connection"): ("ovn_southbound", _ovsdb_addresses),
    **{
        ("ovn", f"ovn_{database}_{part}"): (f"ovn_tls.{database}_{part}", ini.path)
        for database in ("nb", "sb")
        for part in ("private_key", "certificate", "ca_cert")
    },
    ("ovn", "dns_servers"): (
        "dns_servers",
        lambda t: tuple(map(str, map(ip_address, ini.items(t)))),
    ),
    ("ovn", "dhcp_default_lease_time"): ("dhcp_lease_seconds", ini.up_to(2**32 - 1, 1)),
    ("ovn", "ovn_l3_scheduler"): ("gateway_scheduler", values.one_of(*SCHEDULERS)),
    ("ovn", "bfd_min_tx"): ("bfd_min_tx", ini.up_to(3_600_000, 1)),
    ("ovn", "bfd_min_rx"): ("bfd_min_rx", ini.up_to(3_600_000, 1)),
    ("ovn", "bfd_mult"): ("bfd_multiplier", ini.integer(1, 255)),
    ("quotas", "default_quota"): ("default_quota", _quota),
    ("quotas", "quota_driver"): ("enforce_quotas", lambda text: not text.endswith("DriverNull")),
    **{("quotas", f"quota_{name}"): (f"quotas.{name}", _quota) for name in quotas.COUNTED},
    ("kaon", "metadata"): ("metadata", ini.switch),
    ("ovn", "ovn_metadata_enabled"): ("metadata", ini.switch),
    ("kaon", "metadata_address"): ("metadata_address", _unicast(4)),
    ("kaon", "metadata_address_v6"): ("metadata_address_v6", _unicast(6)),
    ("kaon", "neutron_labels"): ("neutron_labels", ini.switch),
    ("kaon", "gateway_down_time"): ("gateway_down_seconds", values.integer(1)),
    **ovn_options.OPTIONS,
    **sections.OPTIONS,
    ("kaon", "allow_remote_noauth"): ("allow_remote_noauth", ini.switch),
    ("kaon", "full_pass_interval"): ("full_pass_seconds", values.integer(1)),
    ("kaon", "database"): ("database", str),
    ("kaon", "standby_timeout"): ("standby_timeout", values.integer(1, 50)),
    ("kaon", "segment_range_api"): ("segment_range_api", ini.switch),
    ("kaon", "shared_range_fallback"): ("shared_range_fallback", ini.switch),
}

_LISTS = {*segment_options.LISTS, "cors.allow_methods", "cors.allow_headers", "cors.expose_headers"}
# Neutron limits these unless it is told otherwise.
_LIMITED = "network subnet port router floatingip security_group security_group_rule rbac_policy"


def load(paths: Sequence[Path]) -> tuple[Settings, list[str]]:
    """The settings, later files winning, and a line for each thing that Kaon does otherwise."""
    files = ini.Files(paths)
    segment_options.check(files)
    unread = segment_options.unread(files)
    options = {name: how for name, how in OPTIONS.items() if name not in unread}
    chosen = files.settings(options, _LISTS | ovn_options.MAY_BE_EMPTY)
    known = {*OPTIONS, *sections.borrow_logins(files, chosen), *unhonoured.NAMES, paste.OPTION}
    known.update(policy.NAMES, notification_options.NAMES)
    notes = files.notes(known, quiet={e.name for e in files.entries if plumbing.includes(e.name)})
    notes += sections.drop_unused(chosen)
    chosen["policy"], without_effect = policy.sources(files, paths)
    notes += without_effect
    chosen["cors"] = Cors(**chosen.get("cors", {}))
    chosen["notifications"], unsent = notification_options.read(files)
    pipeline = paste.Paste(files)
    settings = _with_pipeline(_with_implied(Settings(**chosen), files), files, pipeline)
    differences = (*unhonoured.differences(files, pipeline, settings, OPTIONS), *unsent)
    notes += [*map(str, differences), *_unlimited(settings, files)]
    return replace(settings, differences=differences), notes


def _with_implied(settings: Settings, files: ini.Files) -> Settings:
    """What follows from one option for another that the files leave out."""
    if settings.project_network_types == ("geneve",) and "geneve" not in settings.network_types:
        settings = replace(settings, project_network_types=())
    if bool(settings.ovn_northbound) != bool(settings.ovn_southbound):
        settings = replace(
            settings,
            ovn_northbound=settings.ovn_northbound or "tcp:127.0.0.1:6641",
            ovn_southbound=settings.ovn_southbound or "tcp:127.0.0.1:6642",
        )
    if "ovn" in files.words(unhonoured.MECHANISM_DRIVERS):
        versions = {ip_address(server).version for server in settings.dns_servers}
        own = [server for server in _resolvers() if ip_address(server).version not in versions]
        return replace(settings, dns_servers=(*settings.dns_servers, *own))
    lease = files.settings({unhonoured.LEASE_OF_AGENTS: ("lease", ini.up_to(2**32 - 1, -1))})
    if lease.get("lease") and not files.words(("ovn", "dhcp_default_lease_time")):
        return replace(settings, dhcp_lease_seconds=lease["lease"] % 2**32)  # -1 is for ever
    return settings


def _resolvers() -> Iterator[str]:
    """Neutron with OVN offers guests the server's own, though none can reach its loopback."""
    with suppress(OSError):
        for text in re.findall(r"^nameserver\s+([^\s%]+)", RESOLVERS.read_text("latin-1"), re.M):
            with suppress(ValueError):
                if not (address := ip_address(text)).is_loopback:
                    yield str(address)


def _with_pipeline(settings: Settings, files: ini.Files, pipeline: paste.Paste) -> Settings:
    if pipeline.limits_bodies:
        given = files.settings({unhonoured.BODY_LIMIT: ("limit", ini.up_to(MAX_BYTES, 1))})
        settings = replace(settings, max_body_bytes=given.get("limit", pipeline.BODY_BYTES))
    return replace(settings, disable_file=pipeline.disable_file or settings.disable_file)


def _unlimited(settings: Settings, files: ini.Files) -> Iterator[str]:
    unset = [f"quota_{name}" for name in _LIMITED.split() if name not in settings.quotas]
    if unset and paste.is_neutrons(files) and settings.default_quota == UNLIMITED:
        yield (
            "Unless `kaon adopt` brought Neutron's defaults along, these [quotas] are"
            f" unlimited until set: {', '.join(unset)}"
        )
