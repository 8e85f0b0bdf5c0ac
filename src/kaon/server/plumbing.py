"""The options of Neutron that neither a packet nor a client can notice, and so pass in silence."""

from fnmatch import fnmatchcase

from kaon import ini

# The rest of a login that Kaon does not need: keystoneauth's retries and logs, and token caches.
_OF_A_LOGIN = """auth_uri auth_version collect_timing split_loggers service_name version min_version
    max_version connect_retr* status_code_retr* retriable_status_codes"""

# Patterns of sections, each with patterns of options.
_BY_PURPOSE = {
    "logs": {
        "default": """log_* logging_* use_syslog use_journal use_json use_stderr use_eventlog
            syslog_log_facility max_logfile_* default_log_levels watch_log_file publish_errors
            instance_format instance_uuid_format rate_limit_* fatal_deprecations wsgi_log_format
            enable_code_profiling code_profiling_calls_to_log""",
        "ovn": "ovsdb_log_level",
        "oslo_reports": "*",
        "profiler*": "*",
        "oslo_*_tracing": "*",
    },
    "Neutron's processes": {
        "default": """host my_ip my_ipv6 state_path setproctitle config_dir config_file periodic_*
            run_external_periodic_tasks graceful_shutdown_timeout backdoor_* backlog
            retry_until_window tcp_keepidle wsgi_default_pool_size wsgi_keep_alive wsgi_server_debug
            client_socket_timeout max_header_line http_retries send_events_interval""",
        "oslo_concurrency": "*",
        "oslo_versionedobjects": "*",
        "privsep*": "*",
    },
    "RPC, and what `notification_options` does not read of the message bus": {
        "oslo_messaging_notifications": "retry",
        "default": "rpc_* executor_thread_pool_size conn_pool_*",
        "oslo_messaging_[akmr]*": "*",
    },
    "connections and caches": {
        "database": """backend slave_connection asyncio_* sqlite_* mysql_* connection_* max_* min_*
            pool_timeout retry_interval use_db_reconnect db_* engine synchronous_reader""",
        "cache": "*",
        "ovn": "ovsdb_connection_timeout ovsdb_retry_max_interval ovsdb_probe_interval",
        "quotas": "track_quota_usage",
        "keystone_authtoken": f"""{_OF_A_LOGIN} memcache* cache cache_* use_oslo_cache signing_dir
            http_request_max_retries include_service_catalog service_token_roles_required""",
        "nova": _OF_A_LOGIN,
        "placement": _OF_A_LOGIN,
    },
    "scheduling to the DHCP and L3 agents, which OVN does without": {
        "default": """network_scheduler_driver network_auto_schedule allow_automatic_dhcp_failover
            dhcp_agents_per_network dhcp_load_type dhcp_agent_notification enable_traditional_dhcp
            enable_services_on_agents_with_admin_state_down router_scheduler_driver
            router_auto_schedule allow_automatic_l3agent_failover max_l3_agents_per_router l3_ha_*
            enable_dvr dvr_base_mac host_dvr_for_dhcp""",
    },
    "read by agents, where they share the server's files": {
        "default": """interface_driver ovs_use_veth external_pids metadata_* nova_metadata_*
            nova_client_*""",
        "agent": """root_helper* use_helper_for_ns_read report_interval log_agent_heartbeats
            *_iptables_rules use_random_fully check_child_processes_* kill_scripts_path extensions
            availability_zone polling_interval minimize_polling ovsdb_monitor_respawn_interval
            quitting_rpc_timeout tunnel_types tunnel_csum vxlan_udp_port l2_population arp_responder
            dont_fragment dscp dscp_inherit enable_distributed_routing drop_flows_on_start
            baremetal_smartnic explicitly_egress_direct""",
        "ovs": """ovsdb_* ssl_*_file of_* *_bridge *_peer_patch_port local_ip bridge_mappings
            bridge_mac_table_size resource_provider_* datapath_type vhostuser_socket_dir""",
        "sriov_nic": "physical_device_mappings exclude_devices resource_provider_*",
        "securitygroup": "enable_ipset",
        "ml2_type_vxlan": "vxlan_group",
    },
    "Neutron's choice of rows, where Kaon always has a switch for each segment": {
        "ovn": "logical_switch_per_vlan_segment",
    },
    "details of a feature whose own switch is reported": {
        "default": "allowed_conntrack_helpers",
        "oslo_middleware": "http_basic_auth_user_file",
        "audit*": "*",
        "designate": "*",
        "ironic": "*",
        "bgp": "*",
        "experimental": "ipv6_pd_enabled",
    },
}
_PATTERNS = [
    (section, options.split())
    for sections in _BY_PURPOSE.values()
    for section, options in sections.items()
]


def includes(name: ini.Name) -> bool:
    section, option = name
    return any(
        fnmatchcase(option, pattern)
        for place, patterns in _PATTERNS
        if fnmatchcase(section, place)
        for pattern in patterns
    )
