"""Each of Neutron's options is honoured, or has its effect named, or is plumbing."""

import pytest

from kaon.server import config, plumbing, unhonoured
from kaon.settings import Settings

# In the shapes that deployment tools write.
DEPLOYED = """\
[DEFAULT]
core_plugin = neutron.plugins.ml2.plugin.Ml2Plugin
service_plugins = neutron.services.ovn_l3.plugin.OVNL3RouterPlugin,qos,trunk,segments,
    neutron.services.auto_allocate.plugin.Plugin
transport_url = rabbit://u:p@10.0.0.1:5672,u:p@10.0.0.2:5672//
state_path = /srv/neutron
log_dir = /var/log/neutron
rpc_workers = 2
l3_ha = False
router_distributed = False
vlan_transparent = False
ipam_driver = internal
dhcp_agents_per_network = 2
dhcp_lease_duration = 86400
default_availability_zones =
[quotas]
default_quota = 1000
quota_driver = neutron.db.quota.driver.DbQuotaDriver
[oslo_concurrency]
lock_path = $state_path/lock
[oslo_messaging_notifications]
driver = noop
topics =
[oslo_messaging_rabbit]
heartbeat_in_pthread = false
[database]
max_pool_size = 1
[ml2]
type_drivers = geneve,gre,vlan,flat,local
tenant_network_types = geneve,gre,vlan,flat,local
mechanism_drivers = ovn,sriovnicswitch
extension_drivers = port_security,qos,dns_domain_ports
[ml2_type_vxlan]
vxlan_group = 239.1.1.1
vni_ranges =
[ovn]
ovn_nb_connection = ssl:10.0.0.1:6641,
    ssl:fd00::2:6641,ssl:[fd00::3]:6641,
ovn_sb_connection = tcp:10.0.0.1:6642
ovn_nb_ca_cert = $state_path/ca.pem
neutron_sync_mode = log
enable_distributed_floating_ip = False
dns_servers = 2001:db8::53
[securitygroup]
enable_security_group = True
firewall_driver = iptables_hybrid
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    resolvers = tmp_path / "resolv.conf"
    resolvers.write_text("nameserver 127.0.0.53\nnameserver\t192.0.2.53\nnameserver fe80::1%e\n")
    monkeypatch.setattr(config, "RESOLVERS", resolvers)

    def load(text):
        (tmp_path / "neutron.conf").write_text(text)
        return config.load([tmp_path / "neutron.conf"])

    return load


def test_a_deployers_file_passes_in_silence(load):
    settings, notes = load(DEPLOYED)
    assert notes == []
    assert settings.project_network_types == ("geneve", "gre", "vlan")
    assert settings.ovn_northbound == "ssl:10.0.0.1:6641,ssl:[fd00::2]:6641,ssl:[fd00::3]:6641"
    assert settings.ovn_tls == {"nb_ca_cert": "/srv/neutron/ca.pem"}
    assert settings.dns_servers == ("2001:db8::53", "192.0.2.53")


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("[ml2]\ntype_drivers = flat,vlan\ntenant_network_types =", {"project_network_types": ()}),
        ("[ml2]\ntenant_network_types = flat", {"project_network_types": ()}),
        ("[ml2]\npath_mtu = 65536", {"path_mtu": 65535}),
        ("[ml2]\nphysical_network_mtus = a : 500,b:0", {"physnet_mtus": {"a": 500}}),
        ("[DEFAULT]\ndns_domain = My_Cloud.local", {"dns_domain": "my_cloud.local."}),
        ("[DEFAULT]\nbase_mac = 00:00:00:00:00:00", {"mac_prefix": "00:00:00"}),
        ("[DEFAULT]\npagination_max_limit = infinite", {"page_limit": 0}),
        ("[DEFAULT]\npagination_max_limit = -1", {"page_limit": 0}),
        ("[DEFAULT]\ndhcp_lease_duration = 600", {"dhcp_lease_seconds": 600}),
        ("[DEFAULT]\ndhcp_lease_duration = -1", {"dhcp_lease_seconds": 2**32 - 1}),
        ("[ovn]\ndhcp_default_lease_time = 4294967295", {"dhcp_lease_seconds": 2**32 - 1}),
        ("[ovn]\novn_nb_connection = unix:nb", {"ovn_southbound": "tcp:127.0.0.1:6642"}),
        (
            "[ovn]\novn_dhcp4_global_options = ntp_server:10.0.0.1 ; 10.0.0.2, wpad:",
            {"dhcp4_options": {"ntp_server": "10.0.0.1,10.0.0.2", "wpad": ""}},
        ),
        (
            "[ovn]\novn_dhcp4_global_options = ntp_server:10.0.0.1;10.0.0.2 ; our own",
            {"dhcp4_options": {"ntp_server": "10.0.0.1,10.0.0.2"}},
        ),
        ("[ml2_type_vlan]\nnetwork_vlan_ranges = a,a:1:2", {"vlan_ranges": {"a": ()}}),
        ("[quotas]\nquota_port = -2", {"quotas": {"port": -1}}),
        ("[quotas]\nquota_port = 99999999999", {"quotas": {"port": 2**31 - 1}}),
        ("[quotas]\nquota_router_route = -1\n[DEFAULT]\nmax_routes = 5", {"max_routes": -1}),
        (
            "[nova]\nauth_section = Own\nregion_name = r\n[placement]\nauth_section = own\n"
            "[own]\nauth_type = none",
            {"nova": {"auth_type": "none", "region_name": "r"}, "placement": {"auth_type": "none"}},
        ),
    ],
)
def test_a_value_means_what_it_does_to_neutron(load, text, meant):
    settings, notes = load(text)
    assert {name: getattr(settings, name) for name in meant} == meant
    assert notes == []


@pytest.mark.parametrize(
    ("text", "option", "effect"),
    [
        ("[DEFAULT]\nservice_plugins = qos,metering", "service_plugins", "not counted by label"),
        (
            "[DEFAULT]\nservice_plugins = neutron.services.metering.metering_plugin.MeteringPlugin",
            "service_plugins",
            "not counted by label",
        ),
        ("[DEFAULT]\nservice_plugins = acme.Plugin", "service_plugins", "without 'acme.plugin'"),
        ("[DEFAULT]\nauth_strategy = http_basic", "auth_strategy", "clients need a token"),
        ("[DEFAULT]\nmax_subnet_host_routes = 28", "max_subnet_host_routes", "27 routes at most"),
        ("[DEFAULT]\nnetwork_link_prefix = /net", "network_link_prefix", "host that was asked"),
        ("[ml2]\nextension_drivers = qos", "extension_drivers", "port security is on"),
        ("[ml2]\nmechanism_drivers = genericswitch", "mechanism_drivers", "not programmed"),
        ("[ml2]\ntype_drivers = geneve,vlam", "type_drivers", "of type 'vlam'"),
        ("[ml2]\ntype_drivers = geneve\n  path_mtu = 1400", "type_drivers", "'path_mtu = 1400'"),
        ("[ml2]\ntype_drivers = local,flat", "type_drivers", "cannot be 'local', so one needs"),
        ("[ml2]\ntenant_network_types = local,gre", "tenant_network_types", "so they are gre"),
        ("[ml2]\nexternal_network_type = local", "external_network_type", "not 'local'"),
        ("[ml2_type_flat]\nflat_networks = a:br-ex,b", "flat_networks", "be on 'a:br-ex', since"),
        (
            "[ml2_type_vlan]\nnetwork_vlan_ranges = a\tb:1:2",
            "network_vlan_ranges",
            "no colon or tab",
        ),
        ("[securitygroup]\nfirewall_driver = noop", "firewall_driver", "OVN enforces"),
        ("[oslo_messaging_notifications]\ndriver = sms\ndriver = noop", "driver", "by 'sms'"),
        ("[oslo_middleware]\nmax_request_body_size = 9", "max_request_body_size", "no sizelimit"),
        (
            "[DEFAULT]\ndhcp_lease_duration = 600\n[ml2]\nmechanism_drivers = ovn",
            "dhcp_lease_duration",
            "leases last 43200 s",
        ),
    ],
)
def test_what_cannot_be_honoured_has_its_effect_named(load, text, option, effect):
    settings, [note] = load(text)
    [difference] = settings.differences
    assert (difference.option, str(difference)) == (option, note)
    assert effect in difference.effect


@pytest.mark.parametrize("name", sorted(unhonoured.EFFECTS), ids=" ".join)
def test_an_option_is_named_only_if_it_asks_for_something(load, name):
    line = "[{}]\n{} = ".format(*name)
    assert name not in config.OPTIONS
    assert [each.option for each in load(f"{line}2")[0].differences] == [name[1]]
    for harmless in ["", *unhonoured.EFFECTS[name][0].upper().split()]:
        assert load(line + harmless)[0] == Settings()


def test_no_plumbing_pattern_covers_an_option_that_matters():
    covered = filter(plumbing.includes, [*config.OPTIONS, *unhonoured.NAMES])
    assert list(covered) == [("ironic", "enable_notifications")]


def test_the_pipeline_beside_neutrons_file_is_followed(load, tmp_path):
    (tmp_path / "api-paste.ini").write_text(
        "[composite:neutron]\n/v2.0: neutronapi_v2_0\n"
        "[composite:neutronapi_v2_0]\nkeystone = sizelimit authtoken audit neutronapiapp_v2_0\n"
        "[app:healthcheck]\ndisable_by_file_path = /run/drain"
    )
    assert load("[DEFAULT]\ndebug = false") == (Settings(), [])
    settings, [audit, quotas] = load("[DEFAULT]\ncore_plugin = ml2\n[quotas]\nquota_port = 9")
    assert (settings.max_body_bytes, settings.disable_file) == (114688, "/run/drain")
    assert audit.endswith("do not pass through the filter 'audit'.")
    assert "unlimited until set: quota_network, quota_subnet, quota_router" in quotas
