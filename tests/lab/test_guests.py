import uuid
from pathlib import Path

import pytest

from tests.support.lab import refused, succeeded
from tests.support.waiting import eventually


def test_dhcp_configures_the_guest_and_not_the_machine(lab):
    machine = Path("/etc/resolv.conf").read_text()
    subnet = {
        "dns_nameservers": ["10.0.0.53", "10.0.0.54"],
        "host_routes": [{"destination": "10.9.0.0/16", "nexthop": "10.0.0.9"}],
    }
    port = lab.admin.port(lab.admin.network("10.0.0.0/24", subnet=subnet, mtu=1400))

    assert f"{port['fixed_ips'][0]['ip_address']}/24 (DHCP)" in lab.boot(port, "host1")
    assert lab.admin.show("port", port)["status"] == "ACTIVE"
    assert lab.output(port, "cat", "/sys/class/net/eth0/mtu") == "1400\n"
    routes = lab.output(port, "ip", "route")
    assert "default via 10.0.0.1 " in routes
    assert "10.9.0.0/16 via 10.0.0.9 " in routes
    resolver = lab.output(port, "cat", "/etc/resolv.conf")
    assert resolver.startswith("nameserver 10.0.0.53\nnameserver 10.0.0.54\n")
    assert Path("/etc/resolv.conf").read_text() == machine


def test_addresses_without_dhcp_are_set_from_the_api(lab):
    network = lab.admin.network("10.0.0.0/24", "fd00:1::/64", subnet={"enable_dhcp": False})
    one, two = lab.guest(network, "host1"), lab.guest(network, "host2")
    assert len(two["fixed_ips"]) == 2
    for fixed_ip in two["fixed_ips"]:
        lab.wait_for_ping(one, fixed_ip["ip_address"])


@pytest.mark.kernel
def test_tcp_and_full_size_packets_cross_the_tunnel(lab):
    network = lab.admin.network("10.0.0.0/24")
    client, server = lab.guest(network, "host1"), lab.guest(network, "host2")
    with lab.capture("underlay", "udp port 6081") as packets:
        lab.wait_for_ping(client, server, "-Mdo", f"-s{network['mtu'] - 28}")
    assert any("Geneve" in packet and "echo request" in packet for packet in packets)

    address = server["fixed_ips"][0]["ip_address"]
    with lab.background(server, "busybox", "nc", "-l", "-p", "7000", "-e", "echo", "hello"):
        connect = ["busybox", "nc", "-w", "15", address, "7000"]
        eventually(lambda: lab.run(client, *connect, input="").stdout == "hello\n")


def test_a_guest_moves_with_its_processes(lab):
    network = lab.admin.network("10.0.0.0/24")
    mover, peer = lab.guest(network, "host1"), lab.guest(network, "host1")
    with lab.background(mover, "sh", "-c", "echo started; exec sleep 600") as process:
        assert process.stdout.readline() == "started\n"
        lab.boot(mover, "host2")
        lab.boot(mover, "host2")
        assert process.poll() is None
    assert lab.admin.show("port", mover)["binding:host_id"] == "host2"
    assert mover["id"][:11] not in lab.output("host1", "ovs-vsctl", "show")
    lab.wait_for_ovn()
    lab.wait_for_ping(peer, mover)

    lab.remove(mover)
    lab.wait_for_status(mover, "DOWN")
    assert lab.admin.show("port", mover)["binding:host_id"] == ""


def test_exec_passes_on_stdio_and_the_exit_status(lab):
    name = uuid.uuid4().hex
    port = lab.guest(lab.admin.network("10.0.0.0/24"), "host1", name=name)
    done = lab.run(name, "sh", "-c", "cat; echo --help >&2; exit 7", input="in")
    assert (done.returncode, done.stdout, done.stderr) == (7, "in", "--help\n")
    assert lab.run(name, "no-such-program").returncode == 127

    lab.admin.update("port", port, name=f"new-{name}")
    assert port["mac_address"] in succeeded(lab.run(f"new-{name}", "ip", "link"))


def test_mistakes_are_named(lab):
    port = lab.admin.port(lab.admin.network("10.0.0.0/24"), admin_state_up=False)
    assert "host1, host2" in refused(lab.kaon("lab", "vm", port["id"], "--host", "host3"))
    assert "is disabled" in refused(lab.kaon("lab", "vm", port["id"], "--host", "host1"))
    assert "has no guest" in refused(lab.run(port, "true"))
    assert "No port" in refused(lab.run("absent", "true"))
    assert "at most 32" in refused(lab.kaon("lab", "up", "--hosts", "33"))
