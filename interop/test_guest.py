"""The life of one real guest, under Nova's libvirt driver. The tests are its steps, in order."""

import base64
import json
import re
import secrets
import subprocess
from ipaddress import ip_address

import pytest

from interop.cloud import HOSTS, until
from interop.guest import Guest
from interop.libvirt_stack import DEBIAN
from interop.test_servers import GIGABIT, assert_carried, assert_released, migrate_live
from tests.support import metadata
from tests.support.lab import succeeded

BOOT_SECONDS = 900
FINISHED = re.compile(r"Cloud-init .* finished at .* Datasource (\w+)")
NAME = "real-guest"
WORD = secrets.token_hex()
USER_DATA = f"#cloud-config\nruncmd: ['echo {WORD} >/run/word']\n"


@pytest.fixture(scope="module")
def cloud(shared_cloud):
    """In place of the one that deletes the servers after each test."""
    return shared_cloud


@pytest.fixture(scope="module")
def public(cloud):
    flat = {"provider_network_type": "flat", "provider_physical_network": "public"}
    network = cloud.admin.network.create_network(is_router_external=True, **flat)
    subnet = cloud.admin.network.create_subnet(
        network_id=network.id, cidr="172.24.4.0/24", ip_version=4, is_dhcp_enabled=False
    )
    cloud.lab.upstream("isp1", subnet.id)
    return network


@pytest.fixture(scope="module")
def private(cloud, public):
    """The member's tunnelled network, behind a router. Its default group lets ping and SSH in."""
    api = cloud.member.network
    network = api.create_network(name="private")
    router = api.create_router(external_gateway_info={"network_id": public.id})
    stateful = {"ipv6_ra_mode": "dhcpv6-stateful", "ipv6_address_mode": "dhcpv6-stateful"}
    for fields in (
        {"cidr": "10.0.0.0/24", "ip_version": 4},
        {"cidr": "2001:db8:1::/64", "ip_version": 6, **stateful},
    ):
        subnet = api.create_subnet(network_id=network.id, **fields)
        api.add_interface_to_router(router, subnet=subnet.id)
    [group] = api.security_groups(name="default")
    for rule in (
        {"protocol": "icmp"},
        {"protocol": "tcp", "port_range_min": 22, "port_range_max": 22},
    ):
        api.create_security_group_rule(security_group_id=group.id, direction="ingress", **rule)
    return network


@pytest.fixture(scope="module")
def guest(cloud, public, private, tmp_path_factory):
    key = tmp_path_factory.mktemp("ssh") / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    compute = cloud.member.compute
    compute.create_keypair(name="key", public_key=key.with_suffix(".pub").read_text())
    flavor = cloud.admin.compute.create_flavor(name="small", ram=512, vcpus=1, disk=2)
    server = compute.create_server(
        name=NAME,
        flavor_id=flavor.id,
        image_id=cloud.member.image.find_image(DEBIAN).id,
        networks=[{"uuid": private.id}],
        key_name="key",
        user_data=base64.b64encode(USER_DATA.encode()).decode(),
    )
    server = cloud.settled(server)
    [port] = cloud.member.network.ports(device_id=server.id)
    floating = cloud.member.network.create_ip(floating_network_id=public.id, port_id=port.id)
    guest = Guest(cloud, server, floating.floating_ip_address, key)
    try:
        until(lambda: FINISHED.search(guest.console), "cloud-init", BOOT_SECONDS)
    finally:
        (cloud.nova.logs / "console.log").write_text(guest.console)
    return guest


@pytest.fixture(scope="module")
def first(cloud, guest, private):
    """The port that Nova made."""
    [port] = cloud.member.network.ports(device_id=guest.server.id, network_id=private.id)
    return port


@pytest.fixture(scope="module")
def second(cloud):
    return cloud.port(cloud.network("physnet0", 100), cloud.policy(GIGABIT))


def nic_of(guest, port):
    nics = json.loads(guest.output("ip -json address"))
    return next((nic for nic in nics if nic["address"] == port.mac_address), None)


def assert_leased(guest, port):
    def leased():
        status = guest.output(f"networkctl --json=short status {nic_of(guest, port)['ifname']}")
        return {
            str(ip_address(bytes(each["Address"])))
            for each in json.loads(status).get("Addresses", ())
            if each["ConfigSource"].startswith("DHCP")
        }

    addresses = {fixed_ip["ip_address"] for fixed_ip in port.fixed_ips}
    until(lambda: leased() == addresses, f"leases of {addresses}")


def assert_served_metadata(guest):
    # Unlike the usual IPv6 address, this one is not link-local.
    guest.output(f"sudo ip route replace {metadata.ADDRESSES[6]} dev eth0")
    for host in metadata.ADDRESSES[4], f"[{metadata.ADDRESSES[6]}]":
        served = guest.output(f"curl -gfsSm60 http://{host}{metadata.META_DATA}")
        assert json.loads(served)["uuid"] == guest.server.id


def test_cloud_init_takes_the_key_name_and_user_data_from_nova(guest):
    assert not guest.server.has_config_drive
    result = json.loads(guest.output("cat /run/cloud-init/result.json"))["v1"]
    assert result["errors"] == []
    assert result["datasource"].startswith("DataSourceOpenStackLocal")
    assert guest.output("hostname; cat /run/word").split() == [NAME, WORD]
    assert_served_metadata(guest)


def test_dhcp_gives_the_addresses_and_an_mtu_that_works(guest, private, first):
    assert_leased(guest, first)
    assert nic_of(guest, first)["mtu"] == private.mtu
    guest.output(f"sudo ping -c1 -w10 -Mdo -s{private.mtu - 28} 203.0.113.1")
    assert len(guest.output("head -c 1000000 /dev/zero")) == 1_000_000


def test_a_second_port_with_a_guarantee(cloud, guest, second):
    cloud.member.compute.create_server_interface(guest.server, port_id=second.id)
    assert_carried(cloud, guest.server, second, GIGABIT)
    nic = until(lambda: nic_of(guest, second), "the guest to see the NIC")
    # Without its routes, which would lead the answers to SSH there.
    settings = f"[Match]\nName={nic['ifname']}\n[Network]\nDHCP=ipv4\n[DHCPv4]\nUseRoutes=no\n"
    guest.output(f"echo '{settings}' | sudo tee /run/systemd/network/20-second.network")
    guest.output("sudo networkctl reload")
    assert_leased(guest, second)


def test_a_live_migration_under_a_ping(cloud, guest, second, capsys):
    with guest.session("echo before; until [ -e moved ]; do sleep 1; done; echo after") as session:
        assert session.stdout.readline() == "before\n"
        with guest.pinged() as pings:
            guest.server = migrate_live(cloud, guest.server)
            assert_carried(cloud, guest.server, second, GIGABIT)
        with capsys.disabled():
            print(f"\n{pings}")
        guest.output("touch moved")
        assert session.communicate(timeout=60)[0] == "after\n"
    assert_served_metadata(guest)


def test_a_delete_leaves_no_port_nic_or_allocation(cloud, guest, first, second):
    def taps():
        links = (cloud.lab.output(host, "ip", "-brief", "link") for host in HOSTS)
        return sorted(re.findall(r"(?m)^tap(\S+)", "".join(links)))

    assert taps() == sorted(port.id[:11] for port in (first, second))
    cloud.delete(guest.server)
    assert not list(cloud.admin.network.ports(id=first.id))
    assert_released(cloud, second)
    assert cloud.hosts_with_nic(first) == taps() == []
    until(lambda: not cloud.allocations(guest.server.id), "the server's allocation to go")
    [floating] = cloud.member.network.ips()
    assert floating.port_id is None
    cloud.lab.wait_for_ovn()
    assert "Traceback" not in cloud.lab.server.log


def test_cloud_init_finishes_on_a_tap_that_nova_knows_nothing_of(cloud, private):
    port = cloud.member.network.create_port(network_id=private.id, name="plugged")
    succeeded(cloud.lab.kaon_on("host1", "plug", port.id, "--tap"))
    console = cloud.nova.logs / "plugged-console.log"
    console.touch()
    qemu = [
        *["qemu-system-x86_64", "-accel", "tcg", "-m", "512", "-nodefaults", "-display", "none"],
        *["-serial", f"file:{console}", "-smbios", "type=1,product=OpenStack Compute"],
        *["-drive", f"file={cloud.nova.image},if=virtio,snapshot=on", "-device", "virtio-rng"],
        *["-netdev", f"tap,id=port,ifname=tap{port.id[:11]},script=no,downscript=no"],
        *["-device", f"virtio-net,netdev=port,mac={port.mac_address},csum=off"],
    ]

    def shown():
        assert machine.poll() is None, machine.stderr.read()
        return console.read_text(errors="replace")

    with cloud.lab.background("host1", *qemu) as machine:
        finished = until(lambda: FINISHED.search(shown()), "cloud-init", BOOT_SECONDS)
        assert finished[1] == "DataSourceOpenStackLocal"
        assert "WARNING" not in shown()
        assert "root@plugged" in shown()  # on its SSH host key: it has the port's name
        floating = cloud.member.network.update_ip(next(cloud.member.network.ips()), port_id=port.id)
        until(lambda: cloud.lab.pings("internet", floating.floating_ip_address), "an answer")
