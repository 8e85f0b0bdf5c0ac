"""The options that ask for what Kaon does not do, each with what will be different."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from kaon import ini
from kaon.networking.api.extensions import ALIASES
from kaon.networking.subjects.ports.dhcp_options import MAX_ROUTES
from kaon.rest.transfers import MAX_BYTES
from kaon.server import plugins, segment_options
from kaon.server.paste import Paste
from kaon.settings import NETWORK_TYPES, SEGMENT_ID_BOUNDS, Difference, Settings

_OFF, _ON = "false no off 0", "true yes on 1"
_HEALTH = "anyone may ask /healthcheck, and it tells only whether the server can serve"
_OUTGOING_TLS = "", "calls to this service use Python's TLS versions and ciphers"

# For each option: the values that ask for nothing, and the effect of others, which {} lists.
EFFECTS: Mapping[ini.Name, tuple[str, str]] = {
    ("default", "core_plugin"): (
        "ml2 neutron.plugins.ml2.plugin.ml2plugin",
        "networks are made in OVN, as ML2 makes them, and not by {}",
    ),
    ("default", "api_extensions_path"): ("", "no extension is loaded from there"),
    ("default", "config_source"): ("", "options are read from files alone, and not from {}"),
    ("default", "allow_bulk"): (_ON, "bulk creates stay allowed, as in Neutron 29"),
    ("default", "ipam_driver"): ("internal", "Kaon hands out addresses without asking {}"),
    ("default", "external_dns_driver"): (
        "",
        "the names of ports and floating IPs are not published to {}, nor removed there",
    ),
    ("default", "ipv6_pd_enabled"): (_OFF, "no subnet gets its prefix by delegation"),
    ("default", "enable_ndp_proxy_by_default"): (
        _OFF,
        "routers answer neighbour discovery for none of their guests' addresses",
    ),
    ("default", "enable_new_agents"): (_ON, "a new host's agent is enabled, and takes ports"),
    ("default", "router_distributed"): (
        _OFF,
        "every host routes between subnets, but only enable_distributed_floating_ip spreads NAT",
    ),
    ("default", "l3_ha"): (
        _OFF,
        "routers fail over between OVN's gateway hosts and not by VRRP, so none has an HA network",
    ),
    ("ironic", "enable_notifications"): (_OFF, "Ironic is not told when a port's status changes"),
    ("service_providers", "service_provider"): (
        "",
        "no provider is loaded: routers are OVN's, and there are no flavors, firewalls or VPNs",
    ),
    ("securitygroup", "enable_security_group"): (
        _ON,
        "security groups stay on, so a port takes in only what its groups allow",
    ),
    ("securitygroup", "permitted_ethertypes"): (
        "",
        "OVN decides which frames pass port security, and makes no exception for {}",
    ),
    ("network_log", "local_output_log_base"): (
        "",
        "logged packets are written to the log of each host's ovn-controller",
    ),
    ("ovn", "neutron_sync_mode"): (
        "log repair",
        "Kaon keeps comparing OVN with its database, and puts right any row of its own",
    ),
    ("keystone_authtoken", "delay_auth_decision"): (
        _OFF,
        "a request without a valid token gets 401 at once",
    ),
    ("keystone_authtoken", "enforce_token_bind"): (
        "permissive disabled",
        "a token is accepted whether or not it is bound to its client",
    ),
    ("ssl", "version"): ("tlsv1_2", "clients may use TLS 1.2 and 1.3, and no other version"),
    ("ssl", "ciphers"): ("", "clients may use any of the AES-GCM and ChaCha20 ciphers"),
    **{
        (section, option): _OUTGOING_TLS
        for section in ("keystone_authtoken", "nova", "placement")
        for option in ("tls_ciphers", "tls_min_version")
    },
    ("healthcheck", "detailed"): (_OFF, _HEALTH),
    ("healthcheck", "allowed_source_ranges"): ("", _HEALTH),
    ("healthcheck", "ignore_proxied_requests"): (_OFF, _HEALTH),
    ("healthcheck", "backends"): ("disable_by_file", "/healthcheck does not consult {}"),
    ("healthcheck", "disable_by_file_paths"): ("", "/healthcheck does not look for {}"),
    ("healthcheck", "enable_by_file_paths"): ("", "/healthcheck does not look for {}"),
}

_SERVICE_PLUGINS = "default", "service_plugins"
_EXTENSION_DRIVERS = "ml2", "extension_drivers"
MECHANISM_DRIVERS = "ml2", "mechanism_drivers"
_FIREWALL_DRIVER = "securitygroup", "firewall_driver"
LEASE_OF_AGENTS = "default", "dhcp_lease_duration"
BODY_LIMIT = "oslo_middleware", "max_request_body_size"

# All that this module speaks for, beside options that are honoured in part.
NAMES = {
    *EFFECTS,
    *(_SERVICE_PLUGINS, _EXTENSION_DRIVERS, MECHANISM_DRIVERS),
    *(_FIREWALL_DRIVER, LEASE_OF_AGENTS, BODY_LIMIT),
}

_Effects = Iterator[tuple[ini.Name, str]]


def differences(
    files: ini.Files, paste: Paste, settings: Settings, honoured: Collection[ini.Name]
) -> tuple[Difference, ...]:
    effects = [
        *(each for each in _of_switches(files) if each[0] not in honoured),
        *_of_plugins(files),
        *_of_segments(files),
        *_of_limits(files, settings),
        *_of_access(files, settings),
    ]
    found = [
        Difference(entry.source, entry.section, entry.option, effect)
        for name, effect in effects
        if (entry := files.find(name))
    ]
    return (*found, *paste.differences())


def _of_switches(files: ini.Files) -> _Effects:
    for name, (harmless, effect) in EFFECTS.items():
        if asked := [word for word in files.words(name) if word not in harmless.split()]:
            yield name, effect.format(_listed(asked))


def _of_plugins(files: ini.Files) -> _Effects:
    for name, known in (_SERVICE_PLUGINS, plugins.SERVICES), (_EXTENSION_DRIVERS, plugins.FIELDS):
        for word in files.words(name):
            alias, effect = known.get(plugins.short_name(word), ("", "what it adds is missing"))
            if alias is not None and alias not in ALIASES:
                yield name, f"without {_listed([word])}, {effect}"
    if files.find(_EXTENSION_DRIVERS) and "port_security" not in files.words(_EXTENSION_DRIVERS):
        yield _EXTENSION_DRIVERS, "port security is on, though port_security is not listed"
    for word in files.words(MECHANISM_DRIVERS):
        if word not in plugins.MECHANISMS:
            yield MECHANISM_DRIVERS, f"without {word!r}, its switches or hosts are not programmed"


def _of_segments(files: ini.Files) -> _Effects:
    if unknown := set(segment_options.type_drivers(files)) - {*NETWORK_TYPES, "local"}:
        yield ("ml2", "type_drivers"), f"no network can be of type {_listed(sorted(unknown))}"
    wished = [name for name in segment_options.project_types(files) if name != "flat"]
    if wished and wished[0] not in SEGMENT_ID_BOUNDS:
        entry = files.find(*segment_options.PROJECT_TYPES)
        instead = next((name for name in wished if name in SEGMENT_ID_BOUNDS), None)
        outcome = f"they are {instead}" if instead else "one needs a range of its project's own"
        name = entry.name if entry else ("ml2", "type_drivers")
        yield name, f"project networks cannot be {_listed(wished[:1])}, so {outcome}"
    if other := set(files.words(name := ("ml2", "external_network_type"))) - {*NETWORK_TYPES}:
        yield name, f"external networks get the type of project networks, not {_listed(other)}"
    for name in ("ml2_type_flat", "flat_networks"), ("ml2_type_vlan", "network_vlan_ranges"):
        if (entry := files.find(name)) and name not in segment_options.unread(files):
            listed = ini.items(files.text(entry))
            physnets = listed if "flat" in name[0] else [i.split(":")[0].strip() for i in listed]
            if odd := [each for each in physnets if not segment_options.is_physnet(each)]:
                rule = "a physnet's name has no colon or tab, and at most 64 characters"
                yield name, f"no network can be on {_listed(odd)}, since {rule}"


def _of_limits(files: ini.Files, settings: Settings) -> _Effects:
    def number(name: ini.Name, default: int) -> int:
        entry = files.find(name)
        is_set = entry and files.text(entry)
        return files.value(entry, ini.integer(maximum=2**63)) if entry and is_set else default

    if number(name := ("default", "max_subnet_host_routes"), 0) >= MAX_ROUTES:
        yield name, f"a subnet takes {MAX_ROUTES - 1} routes at most, since DHCP has no more room"
    lease = settings.dhcp_lease_seconds
    if number(LEASE_OF_AGENTS, 86400) % 2**32 not in (86400, lease):
        yield LEASE_OF_AGENTS, f"leases last {lease} s, as [ovn] dhcp_default_lease_time says"
    if number(BODY_LIMIT, Paste.BODY_BYTES) not in (Paste.BODY_BYTES, settings.max_body_bytes):
        unused = "" if settings.max_body_bytes else ", since api-paste.ini has no sizelimit"
        yield BODY_LIMIT, f"a request's body may have up to {MAX_BYTES >> 20} MiB{unused}"


def _of_access(files: ini.Files, settings: Settings) -> _Effects:
    if files.words(name := ("default", "network_link_prefix")) and not settings.link_prefix:
        yield name, "it is no http:// or https:// URL, so links name the host that was asked"
    if other := set(files.words(name := ("default", "auth_strategy"))) - {"keystone", "noauth"}:
        yield name, f"clients need a token, and cannot get in by {_listed(other)}"
    if any("noop" in word for word in files.words(_FIREWALL_DRIVER)):
        yield _FIREWALL_DRIVER, "OVN enforces security groups, though this driver did not"


def _listed(words: Iterable[str]) -> str:
    return ", ".join(map(repr, words))
