"""Only host1 may carry gateways. host2 is on the external network too, and host3 is not."""

import pytest

from tests.api.helpers import fixed, provider
from tests.doctor.following import Operator
from tests.doctor.helpers import Doctor
from tests.support import probe, routers, traffic
from tests.support.lab import lab_beside_server
from tests.support.ovn import Ovn
from tests.support.traffic import FAILOVER_SECONDS, INTERNET
from tests.support.waiting import eventually

OPTION = "[ovn]\nenable_distributed_floating_ip = {}\n"
CHECK = "floating-ip-centralized"
VIP = "10.0.0.100"


class Cloud:
    def __init__(self, lab, boot):
        self.lab, self.ovn, self.boot = lab, Ovn(lab.server), boot
        self.outside = routers.external(self.admin, "172.24.1.0/24", physnet="physnet0")
        self.inside = self.admin.network("10.0.0.0/24")
        self.route(self.inside)
        self.group = self.admin.create("security_group")
        rule = {"direction": "ingress", "protocol": "tcp", "security_group_id": self.group["id"]}
        self.admin.create("security_group_rule", rule)
        lab.upstream("isp1", self.outside["subnets"][0])
        # As on a hardware router, only an announcement corrects what it has learned.
        delay = "/proc/sys/net/ipv4/neigh/physnet0/delay_first_probe_time"
        lab.output("isp1", "sh", "-c", f"echo 3600 > {delay}")

    @property
    def admin(self):
        return self.lab.admin

    def route(self, network):
        return routers.new_router(self.admin, routers.gateway(self.outside), inside=[network])

    def guest(self, host, network=None, **fields):
        port = self.admin.port(network or self.inside, fields, security_groups=[self.group["id"]])
        return self.boot("guest", port, host)

    def floating_ip(self, port):
        return routers.floating_ip(self.admin, self.outside, port)

    def restart(self, *, is_on):
        self.lab.server.stop()
        self.lab.server.config_file.write_text(OPTION.format(is_on))
        self.lab.server.start()
        self.ovn.sync("hv")  # the hosts may take seconds to come back

    def findings(self):
        return [each for each in Doctor(self.admin).findings() if each["check"] == CHECK]

    def expect(self, floating, guest, host, *, distributed=True, because=""):
        """The API says so, and connections both ways cross that host's cable and no other."""

        def is_shown():
            shown = self.admin.show("floatingip", floating)
            reason = shown["centralized_reason"] or ""
            return shown["distributed"] == distributed and because in reason

        eventually(is_shown, what=f"distributed: {distributed} {because}")
        address = floating["floating_ip_address"]
        ways = ("internet", address, INTERNET), (guest.port, INTERNET, address)

        def connects(seconds=0.5):
            return all(
                traffic.sources(self.lab, place, to, seconds=seconds) == {seen: 1}
                for place, to, seen in ways
            )

        def crosses_that_cable_alone():
            with self.lab.capture("any", f"tcp and host {address}") as packets:
                works = connects(seconds=5)
            cables = {line.split()[1] for line in packets}
            return works and {c for c in cables if c.startswith("host")} == {f"{host}-physnet0"}

        with traffic.serving(self.lab, guest.port):
            eventually(connects, FAILOVER_SECONDS, f"{address} to work")
            eventually(crosses_that_cable_alone, FAILOVER_SECONDS, f"{address} to use {host}")


@pytest.fixture(scope="module")
def cloud(lab_tools):
    with lab_beside_server(config=OPTION.format(True)) as lab:
        lab.up(hosts=3)
        for host in "host2", "host3":
            options = "Open_vSwitch", ".", "external_ids", "ovn-cms-options"
            probe.switch_of(lab, host).vsctl("remove", *options)
        lab.map_physnets("host3", "public")
        with probe.booting(lab) as boot:
            cloud = Cloud(lab, boot)
            with traffic.serving(lab, "internet"):
                yield cloud
        assert "Traceback" not in lab.server.log


def test_the_option_goes_off_and_on_while_the_upstream_router_keeps_its_cache(cloud):
    guests = {host: cloud.guest(host) for host in ("host1", "host2")}
    floating = {host: cloud.floating_ip(guest.port) for host, guest in guests.items()}

    def expect(*, is_on):
        for host, guest in guests.items():
            cloud.expect(floating[host], guest, host if is_on else "host1", distributed=is_on)
            address = floating[host]["floating_ip_address"]
            [own] = cloud.admin.list("port", device_id=floating[host]["id"])
            eventually(lambda a=address, m=own["mac_address"]: (m in upstreams_entry(a)) == is_on)

    def upstreams_entry(address):
        return cloud.lab.output("isp1", "ip", "neigh", "show", address)

    expect(is_on=True)
    for is_on in False, True:
        cloud.restart(is_on=is_on)
        expect(is_on=is_on)


def test_it_follows_a_migration_and_falls_back_where_the_host_lacks_the_physnet(cloud):
    guest = cloud.guest("host1")
    floating, port = cloud.floating_ip(guest.port), guest.port
    cloud.expect(floating, guest, "host1")
    cloud.boot("guest", port, "host2")
    cloud.expect(floating, guest, "host2")
    address, doctor = floating["floating_ip_address"], Doctor(cloud.admin)
    for way, ends in ("Out", (port, INTERNET)), ("In", (INTERNET, address)):
        text = doctor.trace(*ends, tcp=80)["text"]
        assert f"{way} by the distributed floating IP {address} on network" in text
        assert "NAT: the" in text
        assert "Delivered" in text

    fallen_back = {"distributed": False, "because": "not connected"}
    cloud.admin.update("port", port, {"binding:profile": {"migrating_to": "host3"}})
    cloud.expect(floating, guest, "host1", **fallen_back)
    cloud.boot("guest", port, "host3")
    cloud.expect(floating, guest, "host1", **fallen_back)
    assert "is not distributed" in doctor.trace(port, INTERNET)["notes"][0]
    Operator(cloud.lab.server).follow("floating-ip-centralized", BRIDGE="br-physnet0")
    cloud.expect(floating, guest, "host3")
    cloud.lab.map_physnets("host3", "public")
    cloud.expect(floating, guest, "host1", **fallen_back)
    cloud.admin.delete("floatingip", floating)


def test_it_follows_a_virtual_ip(cloud):
    pair = {"allowed_address_pairs": [{"ip_address": VIP}]}
    floating = cloud.floating_ip(cloud.admin.port(cloud.inside, fixed(VIP)))
    holders = {host: cloud.guest(host, **pair) for host in ("host2", "host1")}
    cloud.ovn.sync("hv")
    for host, holder in holders.items():
        holder.run("ip", "address", "add", f"{VIP}/32", "dev", "eth0")
        holder.run("ip", "route", "replace", "default", "via", "10.0.0.1", "src", VIP)
        holder.run("busybox", "arping", "-Uc1", "-w0", VIP)
        cloud.expect(floating, holder, host)
        holder.run("ip", "address", "del", f"{VIP}/32", "dev", "eth0")


def test_a_vlan_needs_a_mac_on_each_host(cloud):
    vlan = cloud.admin.network("10.0.1.0/24", **provider("vlan", "public", 1601))
    router = cloud.route(vlan)
    guest, plain = cloud.guest("host2", vlan), cloud.guest("host3", vlan)
    floating = cloud.floating_ip(guest.port)
    cloud.expect(floating, guest, "host1", distributed=False, because="lacks a MAC")
    findings = cloud.findings()
    assert len(findings) == 3
    for finding in findings:
        Operator(cloud.lab.server).run(finding["command"])
    cloud.expect(floating, guest, "host2")
    eventually(lambda: not cloud.findings(), what="the last host's MAC")

    eventually(lambda: cloud.lab.pings(plain.port, INTERNET), what="SNAT from host3")
    check_forwarding_beside_other_routed_traffic(cloud, router, plain)
    probe.expect(cloud.lab, [probe.Tcp(guest, plain, 4, 80)], [probe.Udp(guest, plain, 4)])


def check_forwarding_beside_other_routed_traffic(cloud, router, target):
    """A connection's two halves are routed on different hosts, and so cross different VLANs."""
    admin, lab = cloud.admin, cloud.lab
    second = admin.network("10.0.2.0/24", **provider("vlan", "public", 1602))
    routers.attach(admin, router, second)
    client = cloud.guest("host2", second)
    floating = admin.create("floatingip", floating_network_id=cloud.outside["id"])
    routers.forward(admin, floating, target.port, traffic.PORT).ok()
    assert "single ports" in admin.show("floatingip", floating)["centralized_reason"]
    probe.apply_changes(lab)
    address, [shared] = floating["floating_ip_address"], routers.public_addresses(router)
    with traffic.serving(lab, target.port):
        for place, to, seen in (
            ("internet", address, INTERNET),
            (client.port, address, client.addresses[4]),
            (client.port, target.addresses[4], client.addresses[4]),
            (target.port, INTERNET, shared),
        ):
            traffic.wait_for_sources(lab, place, to, seen, count=2)
    assert "Delivered" in Doctor(admin).trace(client.port, address, tcp=traffic.PORT)["text"]

    own = cloud.floating_ip(target.port)
    cloud.expect(own, target, "host1", distributed=False, because="port forwardings")
    with traffic.serving(lab, target.port):
        traffic.wait_for_sources(lab, "internet", address, INTERNET, count=2)


def test_it_keeps_its_qos_and_outlives_the_gateways_host(cloud):
    admin, lab = cloud.admin, cloud.lab
    guest = cloud.guest("host2")
    policy = admin.request("POST", "/v2.0/qos/policies", {"policy": {}}).ok()["policy"]
    rule = {"dscp_marking_rule": {"dscp_mark": 26}}
    admin.request("POST", f"/v2.0/qos/policies/{policy['id']}/dscp_marking_rules", rule).ok()
    floating = admin.update("floatingip", cloud.floating_ip(guest.port), qos_policy_id=policy["id"])
    cloud.expect(floating, guest, "host2")

    [agent] = admin.list("agent", host="host1")
    lab.command("kill", "host1")
    lab.sbctl("--all", "destroy", "MAC_Binding")  # so that host2 has to ask for its next hop
    lab.sbctl("chassis-del", agent["id"])  # which spares the wait for its heartbeats
    router = {"id": floating["router_id"]}
    eventually(lambda: routers.paths(admin, router, "status") == ["DOWN"])
    marked = f"src {floating['floating_ip_address']} and ip[1] >> 2 == 26"
    with lab.capture("host2-physnet0", marked) as packets:
        cloud.expect(floating, guest, "host2")
    assert packets
    assert admin.show("floatingip", floating)["status"] == "ACTIVE"
    assert "Delivered" in Doctor(admin).trace(guest.port, INTERNET)["text"]
