"""Operators' agent files, as they are written."""

import socket
import subprocess
import sys

import pytest

from kaon.errors import KaonError
from kaon.host.agents import chassis
from kaon.host.agents.config import load_ovs, load_sriov

OWN = "[DEFAULT]\nhost = compute1\n[kaon]\nurl = http://127.0.0.1:9696/v2.0/\ntoken = secret\n"
OVS = """\
[DEFAULT]
debug = true

[agent]
tunnel_types = vxlan
dscp = 10
dont_fragment = False

[OVS]
local_ip = 192.0.2.7
bridge_mappings = physnet0:br-physnet0, public : br-ex
resource_provider_bandwidths = br-physnet0:10000000:10000000,br-ex::5,
    rp_tunnelled:20000000:20000000
resource_provider_hypervisors = br-ex:other
resource_provider_packet_processing_without_direction = :5000
#resource_provider_inventory_defaults = step_size:1000

[securitygroup]
firewall_driver = iptables_hybrid
"""
MAPPED = "[ovs]\nbridge_mappings = p:br0\n"
CARDS = "[sriov_nic]\nphysical_device_mappings = p:ens5\n"


@pytest.fixture
def files(tmp_path):
    def write(*texts):
        paths = [tmp_path / f"{number}.ini" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text.encode())
        return paths

    return write


@pytest.mark.parametrize(
    "saved", [OVS, "\ufeff" + OVS.replace("\n", "\r\n")], ids=["unix", "windows"]
)
def test_an_openvswitch_file(files, saved):
    config = load_ovs(files(saved, OWN))
    assert (config.url, config.host) == ("http://127.0.0.1:9696", "compute1")
    assert config.resource_options() == {
        "resource_provider_bandwidths": (
            "br-physnet0:10000000:10000000,br-ex::5,rp_tunnelled:20000000:20000000"
        ),
        "resource_provider_hypervisors": "br-physnet0:compute1,br-ex:other,rp_tunnelled:compute1",
        "resource_provider_packet_processing_without_direction": "compute1:5000",
    }
    assert config.egress_rates == {"br-physnet0": 10**10, "br-ex": 0, "rp_tunnelled": 2 * 10**10}
    assert chassis.settings(config, {"system-id": "own", "other": "stays"}, "ssl:h:1") == {
        **{"system-id": "own", "other": "stays", "hostname": "compute1", "ovn-remote": "ssl:h:1"},
        **{"ovn-encap-type": "geneve", "ovn-encap-ip": "192.0.2.7", "ovn-encap-tos": "40"},
        "ovn-encap-df_default": "false",
        "ovn-bridge-mappings": "physnet0:br-physnet0,public:br-ex",
    }
    tunnels, firewall, debug = config.ignored
    assert debug.endswith("[DEFAULT] ignored: debug")
    assert "ignored: tunnel_types = vxlan. Tunnels are Geneve" in tunnels
    assert "ignored: firewall_driver = iptables_hybrid" in firewall


@pytest.mark.parametrize(("text", "kept"), [("", "p:br0"), ("[ovs]\nbridge_mappings =\n", "")])
def test_mappings_go_only_when_a_file_says_so(files, text, kept):
    wanted = chassis.settings(load_ovs(files(text, OWN)), {"ovn-bridge-mappings": "p:br0"}, None)
    assert wanted["ovn-bridge-mappings"] == kept


def test_a_host_with_only_vlans_gets_the_address_that_leads_to_the_server(files):
    assert chassis.settings(load_ovs(files(OWN)), {}, "unix:sb")["ovn-encap-ip"] == "127.0.0.1"


@pytest.mark.parametrize(
    ("option", "before", "after"),
    [
        ("", "enable-chassis-as-gw,a=b", "enable-chassis-as-gw,a=b"),
        ("gateway = true", "a=b", "enable-chassis-as-gw,a=b"),
        ("gateway = true", "a=b, enable-chassis-as-gw", "a=b, enable-chassis-as-gw"),
        ("gateway = false", "enable-chassis-as-gw,a=b", "a=b"),
    ],
)
def test_other_chassis_options_stay(files, option, before, after):
    wanted = chassis.settings(load_ovs(files(OWN + option)), {"ovn-cms-options": before}, None)
    assert wanted["ovn-cms-options"] == after


def test_a_later_file_wins_and_can_empty_a_list(files):
    later = "[ovs]\nresource_provider_bandwidths =\nresource_provider_default_hypervisor = h.test\n"
    options = load_ovs(files(OVS, OWN, later)).resource_options()
    assert options == {"resource_provider_packet_processing_without_direction": "h.test:5000"}


def test_an_sriov_file_without_a_host(files):
    text = """
[sriov_nic]
physical_device_mappings = physnet0:ens5,physnet0:ens6,physnet1:ens7
exclude_devices = ens5:0000:07:00.2; 0000:07:0A.3,ens6:0000:08:00.2
physical_device_maping = typo:ens9
"""
    config = load_sriov(files(text, OWN.replace("host = compute1", "")))
    assert config.host == socket.gethostname()
    assert config.mappings == {"physnet0": ["ens5", "ens6"], "physnet1": ["ens7"]}
    assert config.excluded == {"ens5": ["0000:07:00.2", "0000:07:0a.3"], "ens6": ["0000:08:00.2"]}
    assert "did you mean physical_device_mappings?" in config.ignored[0]


def test_what_neutrons_switch_agent_starts_with(files):
    text = """
[ml2]
tunnelled_network_rp_name = overlay
[ovs]
bridge_mappings = data centre:br0,
resource_provider_bandwidths = br0:10_000_000_000:,overlay
resource_provider_hypervisors = br0:,gone:other
vhostuser_socket_dir = sockets
"""
    config = load_ovs(files(text, OWN))
    assert config.switch == {"ovn-bridge-mappings": "data centre:br0"}
    assert config.resource_options() == {
        "resource_provider_bandwidths": "br0:10000000000:,overlay:",
        "resource_provider_hypervisors": "br0:compute1,overlay:compute1",
    }
    assert (config.vhostuser_socket_dir, config.ignored) == ("sockets", [])


def test_local_ip_follows_my_ip_and_without_it_is_left_open(files):
    text = "[ovs]\nlocal_ip = $my_ip\n"
    assert load_ovs(files(text, OWN)).switch == {}
    named = load_ovs(files(text + "[DEFAULT]\nmy_ip = 192.0.2.7", OWN))
    assert named.switch == {"ovn-encap-ip": "192.0.2.7"}


def test_the_sriov_agent_never_polls_without_a_pause(files):
    assert load_sriov(files("[agent]\npolling_interval = 0", OWN)).polling_seconds == 1


def test_what_neutrons_sriov_agent_starts_with(files):
    text = """
[sriov_nic]
physical_device_mappings = a:ens5,b:ens5,a : ens5
exclude_devices = ens5:7:00.2 ;0000:07:00.3;
[agent]
polling_interval = 86400
"""
    config = load_sriov(files(text, OWN))
    assert config.mappings == {"a": ["ens5"], "b": ["ens5"]}
    assert config.excluded == {"ens5": ["7:00.2", "0000:07:00.3"]}
    [note] = config.ignored
    assert "'7:00.2' is not a PCI address" in note
    [note] = load_sriov(files("[sriov_nic]\nphysical_device_mappings =", OWN)).ignored
    assert "no port binds here" in note


@pytest.mark.parametrize(
    ("section", "option", "harmless", "other", "effect"),
    [
        ("agent", "tunnel_types", "geneve", "gre,vxlan", "UDP port 6081"),
        ("agent", "extensions", "qos,dhcp", "qos,fdb", "virtual functions may not reach"),
        ("agent", "extensions", "", "sfc", "nothing stands in for sfc; QoS rules are enforced"),
        ("agent", "baremetal_smartnic", "False", "True", "No smart-nic port"),
        ("ovs", "igmp_snooping_enable", "off", "on", "in the server's file"),
        ("ovs", "ovsdb_connection", "tcp:127.0.0.1:6640", "tcp:192.0.2.1:6640", "this machine's"),
        ("securitygroup", "firewall_driver", "a.OVSFirewallDriver", "noop", "OVN enforces"),
        ("securitygroup", "permitted_ethertypes", "", "0x4008", "every other ethertype"),
    ],
)
def test_an_option_that_changed_packets_is_named_with_its_effect(
    files, section, option, harmless, other, effect
):
    line = f"[{section}]\n{option} = "
    [note] = load_ovs(files(line + harmless, OWN)).ignored
    assert note.endswith(f"[{section}] ignored: {option}")
    [note] = load_ovs(files(line + other, OWN)).ignored
    assert note.startswith(f"[{section}] ignored: {option} = {other}. ")
    assert effect in note


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[ovs]\nbridge_mappings = br0", "'br0' is not PHYSNET:DEVICE"),
        ("[ovs]\nbridge_mappings = a:br0;b:br1", "is not PHYSNET:DEVICE"),
        ("[ovs]\nbridge_mappings = a:br0,a:br1", "a has more than one bridge"),
        ("[ovs]\nbridge_mappings = a:br0,b:br0", "br0 is mapped twice"),
        ("[ovs]\nlocal_ip = OVERLAY_INTERFACE_IP_ADDRESS", "local_ip"),
        ("[ovs]\ndatapath_type = dpdk", "not one of system, netdev"),
        (MAPPED + "resource_provider_bandwidths = br1:1:1", "names br1, but bridge_mappings"),
        (MAPPED + "resource_provider_bandwidths = br0:10G:1", "'10G' is not an integer"),
        (MAPPED + "resource_provider_bandwidths = br0:1:1,000", "names 000, but"),
        (MAPPED + "resource_provider_bandwidths = br0:1:1,br0:2:2", "'br0' is given twice"),
        (MAPPED + "resource_provider_bandwidths = br0:1:1:1", "is not NAME:EGRESS:INGRESS"),
        ("[kaon]\nurl = controller:9696", "is not a URL"),
        ("[kaon]\nurl = http://controller:port", "url"),
        ("[kaon]\novn_remote = controller:6642", "is not an OVSDB address"),
        ("[kaon]\ntoken = sec\n  ret", "one word of ASCII"),
        (CARDS + "exclude_devices = ens6:0000:07:00.2", "names ens6, but"),
    ],
)
def test_a_mistake_is_named(files, text, cause):
    with pytest.raises(KaonError, match=cause):
        (load_sriov if "sriov_nic" in text else load_ovs)(files(OWN, text))


def test_an_agent_without_a_token_is_told_how_to_get_one(files):
    with pytest.raises(KaonError, match="kaon agent token issue"):
        load_ovs(files(OVS))


def test_the_agent_imports_nothing_large():
    script = "import sys, kaon.cli.main, kaon.host.agents.ovs; print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    large = {"sqlalchemy", "falcon", "pyroute2", "cryptography", "openstack", "requests"}
    assert large.isdisjoint(done.stdout.split())
