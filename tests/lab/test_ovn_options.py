"""What Neutron's options for OVN do to packets. What this OVN cannot do must be named instead."""

import socket
import struct

import pytest

from kaon.lab import fabric, nodes
from kaon.state import StateDir
from tests.doctor.helpers import Doctor
from tests.lab.test_dhcp import BOOT_FILE, BOOT_URL, DOMAIN, IPXE, MTU, NTP, ask, packed, solicit
from tests.lab.test_neighbours import OPEN, pings, reaches
from tests.support import probe, routers
from tests.support.lab import lab_beside_server
from tests.support.ovn import Ovn, logged
from tests.support.probe import Guest, Tcp, Udp
from tests.support.waiting import eventually

CONFIG = """
[ovs]
igmp_snooping_enable = True
igmp_flood = True
[ovn]
ovn_dhcp4_global_options = ntp_server:10.0.0.5;10.0.0.6,bootfile_name:"pxe.0",domain_name:,mtu:999
ovn_dhcp6_global_options = domain_search:six
dns_records_ovn_owned = True
localnet_learn_fdb = True
fdb_age_threshold = 3
mac_binding_age_threshold = 3
broadcast_arps_to_all_routers = False
stateless_nat_enabled = True
"""
FLAT = {"provider:network_type": "flat", "provider:physical_network": "public"}


class Cloud:
    """Three guests and a bare-metal node on an external network, and a guest behind a router."""

    def __init__(self, lab, boot):
        self.lab, self.admin, self.ovn = lab, lab.admin, Ovn(lab.server)
        admin = lab.admin
        self.outside = admin.network("172.24.0.0/24", **FLAT, **OPEN, **{"router:external": True})
        admin.subnet(self.outside, "fd00::/64", ipv6_address_mode="dhcpv6-stateful")
        self.sender, self.member, self.bystander = (
            boot(name, admin.port(self.outside), host)
            for name, host in [("sender", "host1"), ("member", "host2"), ("bystander", "host2")]
        )
        self.node = self._cable({"binding:host_id": "node", "binding:vnic_type": "baremetal"})
        inside = admin.network("10.0.0.0/24", **OPEN)
        routers.new_router(admin, routers.gateway(self.outside), inside=[inside])
        self.behind = boot("behind", admin.port(inside, dns_name="behind"), "host1")
        probe.apply_changes(lab)
        for guest in self.sender, self.bystander:  # one group with members on both hosts
            guest.run("ip", "address", "add", "239.2.2.2/32", "dev", probe.DEVICE, "autojoin")

    def _cable(self, binding):
        port = self.admin.port(self.outside, binding)
        places = nodes.Lab(StateDir(self.lab.server.state_dir))
        (place := places.node("node")).create()
        fabric.connect(places.node(nodes.FABRIC), place, "public")
        four, six = (fixed_ip["ip_address"] for fixed_ip in port["fixed_ips"])
        node = Guest("node", port, place.namespace, port["mac_address"], {4: four, 6: six})
        node.run("ip", "link", "set", "public", "down")
        node.run("ip", "link", "set", "public", "name", probe.DEVICE, "address", node.mac, "up")
        return node

    def is_honoured(self, option):
        """As the doctor says, with which the log of the start must agree."""
        findings = Doctor(self.admin).findings()
        named = {f["object"]["id"] for f in findings if f["check"] == "setting-unhonoured"}
        assert named == {r["option"] for r in logged(self.lab.server, "a setting is not honoured")}
        return f"[ovn] {option}" not in named


@pytest.fixture(scope="module")
def cloud(lab_tools):
    with lab_beside_server(config=CONFIG) as lab:
        lab.up()
        with probe.booting(lab) as boot:
            yield Cloud(lab, boot)
        lab.down()
        assert lab.admin.list("agent") == [], "hosts that shared a multicast group must go too"


def test_global_dhcp_options_reach_every_guest_below_its_own(cloud):
    options = eventually(lambda: ask(cloud.sender))
    expected = {
        NTP: packed("10.0.0.5", "10.0.0.6"),
        BOOT_FILE: b"pxe.0",
        MTU: struct.pack("!H", 1500),
    }
    assert expected.items() <= options.items()
    assert DOMAIN not in options
    assert solicit(cloud.sender)[24] == b"\x03six\0"
    assert not cloud.is_honoured("ovn_dhcp4_global_options")  # its mtu
    assert cloud.is_honoured("ovn_dhcp6_global_options")

    own = [{"opt_name": "bootfile-name", "opt_value": "own.0"}]
    cloud.admin.update("port", cloud.member.port, extra_dhcp_opts=own)
    probe.apply_changes(cloud.lab)
    assert (expected | {BOOT_FILE: b"own.0"}).items() <= eventually(
        lambda: ask(cloud.member)
    ).items()


def test_a_node_on_the_physnet_boots_over_ipv6_with_ironics_options(cloud):
    firmware, script = "tftp://[fd00::9]/snponly.efi", "http://[fd00::9]/boot.ipxe"
    options = [
        {"opt_name": name, "opt_value": url, "ip_version": 6}
        for name, url in [("tag:!ipxe6,59", firmware), ("tag:ipxe6,59", script)]
    ]
    port = cloud.admin.update("port", cloud.node.port, extra_dhcp_opts=options)
    probe.apply_changes(cloud.lab)
    answers = solicit(cloud.node), solicit(cloud.node, IPXE)
    assert all(packed(cloud.node.addresses[6]) in answer[3] for answer in answers)
    urls = [None] * 2 if port["extra_dhcp_opts_ignored"] else [firmware.encode(), script.encode()]
    assert [answer.get(BOOT_URL) for answer in answers] == urls


def test_multicast_reaches_members_and_the_physnet_alone(cloud):
    def multicast(target, last):
        group = target.posing_as(f"239.1.1.{last}", mac=f"01:00:5e:01:01:{last:02x}")
        return Udp(cloud.sender, group, 4)

    with cloud.member.socket(socket.AF_INET, socket.SOCK_DGRAM) as joining:
        membership = packed("239.1.1.1", cloud.member.addresses[4])
        joining.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, membership)
        probe.expect(
            cloud.lab,
            passing=[
                *(multicast(cloud.member, 1), multicast(cloud.node, 1), multicast(cloud.node, 2)),
                Tcp(cloud.sender, cloud.bystander, 6, 80),  # neighbour discovery is multicast too
            ],
            dropped=[multicast(cloud.bystander, 1), multicast(cloud.member, 2)],
        )


def test_an_outside_machine_is_learned_and_with_a_new_mac_is_found_again(cloud):
    def is_learned():
        return cloud.ovn.rows("FDB", 'mac="02:00:00:00:00:01"', database="sb")

    node = cloud.node
    node.run("ip", "address", "add", "172.24.0.250/24", "dev", probe.DEVICE)
    try:
        for mac in "02:00:00:00:00:01", "02:00:00:00:00:02":
            node.run("ip", "link", "set", probe.DEVICE, "address", mac)
            # Or it would ask for the router, which would learn the new MAC from that.
            [gateway] = cloud.admin.list("port", device_owner="network:router_gateway")
            router = gateway["fixed_ips"][0]["ip_address"], "lladdr", gateway["mac_address"]
            node.run("ip", "neighbour", "replace", *router, "dev", probe.DEVICE)
            reaches(cloud.behind, "172.24.0.250")
            if mac.endswith("1"):
                eventually(lambda: pings(cloud.behind, "172.24.0.250") and is_learned())
        if cloud.is_honoured("fdb_age_threshold"):
            eventually(lambda: not is_learned())
        else:
            assert is_learned()
    finally:
        node.run("ip", "link", "set", probe.DEVICE, "address", node.mac)


def test_a_floating_ip_is_translated_without_connection_tracking(cloud):
    floating = routers.floating_ip(cloud.admin, cloud.outside, cloud.behind.port)
    public = floating["floating_ip_address"]
    reaches(cloud.sender, public)
    reaches(cloud.behind, cloud.sender.addresses[4])
    hosts = (probe.switch_of(cloud.lab, host) for host in ("host1", "host2"))
    tracked = "".join(switch.appctl("dpctl/dump-conntrack") for switch in hosts).splitlines()
    assert not [line for line in tracked if f"={public}," in line and "=10.0.0." in line]
    cloud.admin.delete("floatingip", floating)


def test_a_name_without_an_ipv6_address_is_answered_at_once(cloud):
    assert eventually(lambda: cloud.behind.resolve("behind", "A", "10.0.0.1"))
    query = struct.pack("!HHH6x", 7, 0x100, 1) + b"\x06behind" + struct.pack("!xHH", 28, 1)
    is_honoured = cloud.is_honoured("dns_records_ovn_owned")
    answer = cloud.behind.ask(query, "10.0.0.1", 53, seconds=20 if is_honoured else 2)
    assert bool(answer) == is_honoured


def test_arp_for_others_is_kept_from_routers(cloud):
    flows = cloud.ovn.sbctl("lflow-list", f"neutron-{cloud.outside['id']}")
    is_kept = "eth.mcast && (arp.op == 1 || nd_ns)" in flows
    assert is_kept == cloud.is_honoured("broadcast_arps_to_all_routers")
