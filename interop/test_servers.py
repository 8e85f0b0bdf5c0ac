"""The life of a server with guaranteed bandwidth, under a real Nova."""

from contextlib import ExitStack, contextmanager

import pytest

from interop.cloud import EGRESS, FLAVOR, INGRESS, providers, until
from interop.nova_stack import IMAGE
from tests.support.ovn import paused

GIGABIT = 1_000_000
OTHER = {"host1": "host2", "host2": "host1"}


@pytest.fixture(scope="module")
def net0(shared_cloud):
    return shared_cloud.network("physnet0", 100)


@pytest.fixture(scope="module")
def policy0(shared_cloud):
    return shared_cloud.policy(GIGABIT)


def assert_carried(cloud, server, port, kbps):
    """The port works on the server's host alone, and holds this much of that host's bridge."""
    host = server.compute_host
    until(lambda: cloud.hosts_with_nic(port) == [host], f"a NIC on {host} alone")
    until(lambda: cloud.bindings(port) == {host: "ACTIVE"}, f"one binding, to {host}")
    until(lambda: cloud.admin.network.get_port(port.id).status == "ACTIVE", "the port")
    port = cloud.admin.network.get_port(port.id)
    assert (port.binding_host_id, port.binding_vif_type, port.device_id) == (host, "ovs", server.id)
    assert "migrating_to" not in port.binding_profile
    chassis = cloud.lab.sbctl("--bare", "--columns=_uuid", "find", "Chassis", f"hostname={host}")
    assert cloud.lab.sbctl("get", "Port_Binding", port.id, "chassis").strip() == chassis.strip()

    bridge = cloud.bridge_provider(host, "physnet0")
    held = {bridge: (kbps, kbps)} if kbps else {}
    until(lambda: cloud.bandwidth_in_use() == held, f"{held} to be in use")
    assert list(port.binding_profile.get("allocation", {}).values()) == list(held)
    assert cloud.allocations(server.id).get(bridge, {}) == (
        {EGRESS: kbps, INGRESS: kbps} if kbps else {}
    )


def assert_released(cloud, port):
    until(lambda: not cloud.bandwidth_in_use(), "the bandwidth to be free")
    until(lambda: cloud.admin.network.get_port(port.id).status == "DOWN", "the port")
    port = cloud.admin.network.get_port(port.id)
    assert (port.binding_vif_type, port.binding_profile, port.device_id) == ("unbound", {}, "")
    assert cloud.hosts_with_nic(port) == []


def detach(cloud, server, port):
    cloud.member.compute.delete_server_interface(port.id, server)
    until(lambda: not cloud.member.network.get_port(port.id).device_id, "the port to be detached")


def migrate_cold(cloud, server):
    cloud.admin.compute.migrate_server(server)
    moved = cloud.settled(server, "VERIFY_RESIZE")
    assert moved.compute_host == OTHER[server.compute_host]
    cloud.admin.compute.confirm_server_resize(server)
    until(lambda: cloud.admin.compute.get_server(server.id).status == "ACTIVE", "the confirmation")
    return cloud.settled(server)


def migrate_live(cloud, server):
    cloud.admin.compute.live_migrate_server(server, block_migration="auto")
    moved = cloud.settled(server)
    assert moved.compute_host == OTHER[server.compute_host], f"see {cloud.nova.logs}"
    return moved


@contextmanager
def unable_to_claim(cloud, *hosts):
    with ExitStack() as stack:
        for host in hosts:
            pidfile = cloud.lab.run_dir(host) / "ovn-controller.pid"
            stack.enter_context(paused(int(pidfile.read_text())))
        yield


def test_novas_root_providers_have_kaons_under_them(cloud):
    for host, placeholder in cloud.placeholders.items():
        [root] = providers(cloud.admin, name=host)
        assert root["uuid"] == cloud.nova.node_uuid(host) != placeholder
        assert cloud.bridge_provider(host, "physnet0")
        assert not placeholder or not providers(cloud.admin, uuid=placeholder)


def test_boot_and_delete(cloud, net0, policy0):
    cloud.openstack(
        *["port", "create", "port-normal-qos", "--network", net0.id, "--qos-policy", policy0.id]
    )
    cloud.openstack(
        *["server", "create", "server0", "--flavor", FLAVOR, "--image", IMAGE],
        *["--port", "port-normal-qos"],
    )
    server = cloud.settled(cloud.member.compute.find_server("server0"))
    port = cloud.member.network.find_port("port-normal-qos")
    assert_carried(cloud, server, port, GIGABIT)

    cloud.delete(server)
    assert_released(cloud, port)
    until(lambda: not cloud.allocations(server.id), "the server's allocation to go")


def test_a_boot_waits_until_the_host_has_claimed_the_port(cloud, net0):
    port = cloud.port(net0)
    with unable_to_claim(cloud, *OTHER):
        server = cloud.start_boot(port=port.id)
        until(lambda: cloud.hosts_with_nic(port), "the NIC")
        assert cloud.admin.network.get_port(port.id).status == "DOWN"
        assert cloud.admin.compute.get_server(server.id).status == "BUILD"
    assert_carried(cloud, cloud.settled(server), port, 0)


def test_a_port_that_nova_made_goes_with_its_server(cloud, net0):
    server = cloud.settled(cloud.start_boot(uuid=net0.id))
    [port] = cloud.member.network.ports(device_id=server.id)
    assert_carried(cloud, server, port, 0)
    cloud.delete(server)
    assert not list(cloud.admin.network.ports(id=port.id))


def test_no_valid_host_until_bandwidth_is_freed(cloud, policy0):
    narrow = cloud.network("physnet1", 101)  # a gigabit on each host
    first, second = (cloud.boot(cloud.port(narrow, policy0)) for _ in range(2))
    assert first.compute_host != second.compute_host

    refused = cloud.settled(cloud.start_boot(port=cloud.port(narrow, policy0).id), "ERROR")
    assert "No valid host" in refused.fault["message"]

    cloud.delete(first)
    until(lambda: not cloud.allocations(first.id), "the server's allocation to go")
    assert cloud.boot(cloud.port(narrow, policy0)).compute_host == first.compute_host


def test_attach_and_detach(cloud, net0, policy0):
    server, port = cloud.boot(cloud.port(net0)), cloud.port(net0, policy0)
    cloud.member.compute.create_server_interface(server, port_id=port.id)
    assert_carried(cloud, server, port, GIGABIT)
    detach(cloud, server, port)
    assert_released(cloud, port)


@pytest.mark.parametrize("migrate", [migrate_cold, migrate_live])
def test_migration_there_and_back(cloud, net0, policy0, migrate):
    port = cloud.port(net0, policy0)
    server = cloud.boot(port)
    for _ in range(2):
        server = migrate(cloud, server)
        assert_carried(cloud, server, port, GIGABIT)


def test_a_reverted_cold_migration(cloud, net0, policy0):
    port = cloud.port(net0, policy0)
    server = cloud.boot(port)
    cloud.admin.compute.migrate_server(server)
    cloud.settled(server, "VERIFY_RESIZE")
    cloud.admin.compute.revert_server_resize(server)
    assert cloud.settled(server).compute_host == server.compute_host
    assert_carried(cloud, server, port, GIGABIT)


def test_a_live_migration_waits_until_the_destination_has_claimed_the_port(cloud, net0, policy0):
    port = cloud.port(net0, policy0)
    server = cloud.boot(port)
    source, destination = server.compute_host, OTHER[server.compute_host]
    with unable_to_claim(cloud, destination):
        cloud.admin.compute.live_migrate_server(server, block_migration="auto")
        until(
            lambda: "migrating_to" in cloud.admin.network.get_port(port.id).binding_profile,
            "Nova to announce the migration",
        )
        assert cloud.hosts_with_nic(port) == list(OTHER)
        assert cloud.bindings(port) == {source: "ACTIVE", destination: "INACTIVE"}
        assert cloud.admin.network.get_port(port.id).status == "ACTIVE"
    moved = cloud.settled(server)
    assert moved.compute_host == destination
    assert_carried(cloud, moved, port, GIGABIT)


@pytest.mark.parametrize("migrate", [migrate_cold, migrate_live])
def test_no_policy_then_a_policy_then_migrate_then_detach(cloud, net0, policy0, migrate):
    port = cloud.port(net0)
    server = cloud.boot(port)
    assert_carried(cloud, server, port, 0)
    cloud.member.network.update_port(port, qos_policy_id=policy0.id)
    assert_carried(cloud, server, port, GIGABIT)
    server = migrate(cloud, server)
    assert_carried(cloud, server, port, GIGABIT)
    detach(cloud, server, port)
    assert_released(cloud, port)


def test_nova_hears_of_a_port_that_is_deleted_under_it(cloud, net0, policy0):
    port = cloud.port(net0, policy0)
    server = cloud.boot(port)
    assert server.addresses
    cloud.admin.network.delete_port(port)
    until(lambda: not cloud.hosts_with_nic(port), "Nova to unplug the port")
    assert not cloud.admin.compute.get_server(server.id).addresses
    assert not cloud.bandwidth_in_use()
