"""What operators can configure. The defaults here apply wherever a config file is silent."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

Span = tuple[int, int]

UNLIMITED = -1

# The IDs that each kind of segment can carry.
SEGMENT_ID_BOUNDS: Mapping[str, Span] = {
    "geneve": (1, 2**24 - 1),
    "vxlan": (1, 2**24 - 1),
    "gre": (1, 2**32 - 1),
    "vlan": (1, 4094),
}
NETWORK_TYPES = (*SEGMENT_ID_BOUNDS, "flat")
PHYSICAL_TYPES = ("vlan", "flat")


class BfdTimers(NamedTuple):
    """Milliseconds and a count. None leaves OVN's own default."""

    min_tx: int | None = None
    min_rx: int | None = None
    multiplier: int | None = None


# Neutron's names for the timers of tunnels. "manual" takes the configured ones.
FAILOVER_STRATEGIES: Mapping[str, BfdTimers | None] = {
    "normal": BfdTimers(),
    "aggressive": BfdTimers(min_rx=500),
    "conservative": BfdTimers(multiplier=6),
    "manual": None,
}


@dataclass(frozen=True)
class Difference:
    """An option that asks for what Kaon does not do."""

    source: str
    section: str
    option: str
    effect: str

    def __str__(self) -> str:
        return f"{self.source}: [{self.section}] {self.option} is not honoured: {self.effect}."


@dataclass(frozen=True)
class Cors:
    """Which other sites' pages may call the API from a browser."""

    allowed_origin: tuple[str, ...] = ()
    allow_credentials: bool = True
    allow_methods: tuple[str, ...] = ("GET", "PUT", "POST", "DELETE", "PATCH")
    allow_headers: tuple[str, ...] = (
        *("X-Auth-Token", "X-Identity-Status", "X-Roles", "X-Service-Catalog", "X-User-Id"),
        *("X-Tenant-Id", "X-OpenStack-Request-ID"),
    )
    expose_headers: tuple[str, ...] = (
        *("X-Auth-Token", "X-Subject-Token", "X-Service-Token", "X-OpenStack-Request-ID"),
        "OpenStack-Volume-microversion",
    )
    max_age: int = 3600


@dataclass(frozen=True)
class PolicySources:
    """`[oslo_policy]`. None stands for Neutron's default name, which need not exist."""

    # Where a relative name is looked for, in order. It follows from where the config files lie.
    folders: tuple[Path, ...] = field(default=(), compare=False)
    file: str | None = None
    dirs: tuple[str, ...] | None = None
    default_rule: str = "default"
    new_defaults: bool = True


@dataclass(frozen=True)
class Broker:
    host: str = "localhost"
    port: int = 5672
    user: str = "guest"
    password: str = field(default="guest", repr=False)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Bus:
    """RabbitMQ, as oslo.messaging's options describe it."""

    # "messagingv2", which puts a message in an envelope, and "messaging", which does not.
    drivers: tuple[str, ...]
    brokers: tuple[Broker, ...] = (Broker(),)
    virtual_host: str = "/"
    exchange: str = "neutron"
    topics: tuple[str, ...] = ("notifications",)
    max_queued: int = 500_000

    amqp_durable_queues: bool = False
    amqp_auto_delete: bool = False
    rabbit_quorum_queue: bool = False
    rabbit_quorum_delivery_limit: int = 0
    rabbit_quorum_max_memory_length: int = 0
    rabbit_quorum_max_memory_bytes: int = 0
    rabbit_login_method: str = "AMQPLAIN"
    ssl: bool = False
    ssl_ca_file: str | None = None
    ssl_cert_file: str | None = None
    ssl_key_file: str | None = None
    ssl_enforce_hostname_verification: bool = True
    tls_minimum_version: str = ""
    tls_maximum_version: str = ""


@dataclass(frozen=True)
class Notifications:
    # What each `publisher_id` ends in.
    host: str
    to_log: bool
    bus: Bus | None


@dataclass(frozen=True)
class Settings:
    differences: tuple[Difference, ...] = ()
    debug: bool = False
    database: str | None = None
    standby_timeout: int = 10
    bind_host: str = "127.0.0.1"
    bind_port: int = 9696
    workers: int = 1

    metrics_token: str | None = field(default=None, repr=False)
    # Networks whose X-Forwarded-For is believed.
    trusted_proxies: tuple[str, ...] = ()
    client_timeout_seconds: int = 30

    cors: Cors = Cors()
    # Whether links name the host and the path of the Forwarded headers.
    behind_proxy: bool = False
    link_prefix: str = ""
    # 0 leaves these two without a limit of the operator's.
    page_limit: int = 0
    max_body_bytes: int = 0
    filter_validation: bool = True
    # While it exists, /healthcheck tells a balancer to send no requests here.
    disable_file: str | None = None

    use_tls: bool = False
    # Paths of PEM files.
    tls_certificate: str | None = None
    tls_key: str | None = None
    tls_authority: str | None = None
    tls_client_authority: str | None = None

    # "auto", "builtin" or "none".
    auth: str = "auto"
    allow_remote_noauth: bool = False
    policy: PolicySources = PolicySources()
    # The options of these sections, passwords among them. Empty where a section is not in use.
    keystone_authtoken: Mapping[str, Any] = field(default_factory=dict, repr=False)
    placement: Mapping[str, Any] = field(default_factory=dict, repr=False)
    nova: Mapping[str, Any] = field(default_factory=dict, repr=False)
    # Which of its ports' changes Nova is told of.
    notify_of_status: bool = True
    notify_of_data: bool = True
    # None without a driver that does something.
    notifications: Notifications | None = None

    network_types: tuple[str, ...] = NETWORK_TYPES
    project_network_types: tuple[str, ...] = ("geneve",)
    external_network_type: str | None = None
    geneve_ranges: tuple[Span, ...] = ((1, 65536),)
    vxlan_ranges: tuple[Span, ...] = ()
    gre_ranges: tuple[Span, ...] = ()
    # None allows any physnet. One that is named without a range has every ID.
    vlan_ranges: Mapping[str, tuple[Span, ...]] | None = None
    flat_physnets: tuple[str, ...] | None = None
    segment_range_api: bool = True
    shared_range_fallback: bool = True
    vlan_transparent: bool = True
    vlan_qinq: bool = True

    physnet_mtu: int = 1500
    physnet_mtus: Mapping[str, int] = field(default_factory=dict)
    path_mtu: int = 0
    overlay_ip_version: int = 4
    geneve_header_size: int = 38

    mac_prefix: str = "fa:16:3e"
    dns_domain: str = "openstacklocal."
    dns_servers: tuple[str, ...] = ()
    dhcp_lease_seconds: int = 43200
    max_dns_nameservers: int = 5
    max_host_routes: int = 20
    max_address_pairs: int = 10

    metadata: bool = False
    metadata_address: str = "169.254.169.254"
    metadata_address_v6: str = "fe80::a9fe:a9fe"
    # For Neutron's metadata agent and Octavia. None leaves it to `ovn.labels.settled`.
    neutron_labels: bool | None = None

    max_routes: int = 30
    snat_by_default: bool = True
    default_route_ecmp: bool = False
    default_route_bfd: bool = False
    default_zones: tuple[str, ...] = ()
    gateway_scheduler: str = "leastloaded"
    gateway_down_seconds: int = 9
    # In milliseconds. None leaves OVN's own default.
    bfd_min_tx: int | None = None
    bfd_min_rx: int | None = None
    bfd_multiplier: int | None = None
    failover_strategy: str = "manual"

    # What goes into OVN's rows. `server.ovn_options` has Neutron's name for each.
    dhcp4_options: Mapping[str, str] = field(default_factory=dict)
    dhcp6_options: Mapping[str, str] = field(default_factory=dict)
    no_dhcp_for_bare_metal: bool = False
    owns_dns_names: bool = False
    igmp_snooping: bool = False
    igmp_flood: bool = False
    igmp_flood_reports: bool = True
    igmp_flood_unregistered: bool = False
    learns_outside_macs: bool = False
    # 0 is no limit.
    fdb_age_seconds: int = 300
    fdb_removal_limit: int = 0
    neighbour_age_seconds: int = 300
    neighbour_removal_limit: int = 0
    arp_to_all_routers: bool = True
    answers_for_down_ports: bool = False
    reports_too_big: bool = True
    indirect_snat: bool = True
    stateless_nat: bool = False
    distributes_floating_ips: bool = False
    migration_awaits_rarp: bool = True
    # Lines a second for each logged rule, and how many may come at once.
    log_rate: int = 100
    log_burst: int = 25

    enforce_quotas: bool = True
    default_quota: int = UNLIMITED
    quotas: Mapping[str, int] = field(default_factory=dict)

    agent_down_seconds: int = 75
    # What stands for the tunnels in a host's offer of bandwidth.
    tunnels_device: str = "rp_tunnelled"
    # VNIC types that each driver may not bind.
    ovs_prohibited: tuple[str, ...] = ()
    sriov_prohibited: tuple[str, ...] = ()
    # Whether os-vif, and not libvirt, makes a guest's tap.
    ovs_create_tap: bool = True
    # On a DPDK host whose agent names no other.
    vhost_socket_dir: str = "/var/run/openvswitch"
    full_pass_seconds: int = 300
    # Of a server that runs, for the commands that the doctor prints.
    state_dir: str | None = None
    ovn_northbound: str | None = None
    ovn_southbound: str | None = None
    # Where hosts reach the managed southbound database, and the file of its authority.
    ovn_listen: tuple[str, int] | None = None
    ovn_authority: str | None = None
    # Paths of PEM files, by `nb_private_key`, `sb_ca_cert` and so on.
    ovn_tls: Mapping[str, str] = field(default_factory=dict)

    @property
    def bus(self) -> Bus | None:
        return self.notifications.bus if self.notifications else None

    @property
    def tunnel_timers(self) -> BfdTimers:
        configured = BfdTimers(self.bfd_min_tx, self.bfd_min_rx, self.bfd_multiplier)
        return FAILOVER_STRATEGIES[self.failover_strategy] or configured

    @property
    def uses_keystone(self) -> bool:
        return self.auth == "auto" and bool(self.keystone_authtoken)
