import json
import uuid

import pytest

from kaon.host import programs
from tests.support.lab import refused, succeeded


@pytest.fixture
def port(lab):
    return lab.admin.port(lab.admin.network("10.0.0.0/24", mtu=1400), name=uuid.uuid4().hex)


@pytest.fixture
def netns():
    name = f"kaon-test-{uuid.uuid4().hex[:8]}"
    programs.run("ip", "netns", "add", name)
    yield name
    programs.run("ip", "netns", "delete", name)


def tap(port):
    return f"tap{port['id'][:11]}"


def by_name(printed):
    return {link["ifname"]: link for link in json.loads(printed)}


def host_links(lab):
    return by_name(lab.output("host1", "ip", "-json", "-details", "link"))


def guest_links(netns):
    return by_name(programs.run("ip", "-netns", netns, "-json", "link"))


def switch_ports(lab):
    return lab.output("host1", "ovs-vsctl", "list-ports", "br-int").split()


def test_a_tap_makes_the_port_active_until_it_is_unplugged(lab, port):
    assert port["status"] == "DOWN"
    plugged = lab.kaon_on("host1", "plug", port["name"], "--tap")
    assert tap(port) in succeeded(plugged)
    datapath = lab.output("host1", "ovs-vsctl", "get", "Bridge", "br-int", "datapath_type")
    assert (f"mac={port['mac_address']},csum=off" in plugged.stderr) == ("netdev" in datapath)
    lab.wait_for_status(port, "ACTIVE")
    assert lab.admin.show("port", port)["binding:host_id"] == "host1"
    link = host_links(lab)[tap(port)]
    assert link["linkinfo"]["info_data"]["type"] == "tap"
    assert (link["address"], link["mtu"]) == (port["mac_address"], 1400)
    keys = [f"external_ids:{key}" for key in ("iface-id", "attached-mac", "iface-status")]
    ids = lab.output("host1", "ovs-vsctl", "get", "Interface", tap(port), *keys)
    assert ids.replace('"', "").split() == [port["id"], port["mac_address"], "active"]

    succeeded(lab.kaon_on("host1", "unplug", port["name"]))
    lab.wait_for_status(port, "DOWN")
    assert tap(port) not in [*host_links(lab), *switch_ports(lab)]
    assert lab.admin.show("port", port)["binding:host_id"] == "host1"


def test_a_veth_is_made_once_and_removed_once(lab, port, netns):
    succeeded(lab.kaon_on("host1", "plug", port["id"], "--netns", netns))
    lab.wait_for_status(port, "ACTIVE")
    made = guest_links(netns)
    assert (made["eth0"]["address"], made["eth0"]["mtu"]) == (port["mac_address"], 1400)

    succeeded(lab.kaon_on("host1", "plug", port["id"], "--netns", netns))
    assert guest_links(netns) == made
    assert "kaon unplug" in refused(lab.kaon_on("host1", "plug", port["id"], "--tap"))
    assert guest_links(netns) == made

    assert "is unplugged" in succeeded(lab.kaon_on("host1", "unplug", port["id"]))
    lab.wait_for_status(port, "DOWN")
    assert list(guest_links(netns)) == ["lo"]
    assert "was not plugged" in succeeded(lab.kaon_on("host1", "unplug", port["id"]))


def test_a_second_port_gets_the_next_device_and_can_be_unplugged_once_deleted(lab, port, netns):
    second = lab.admin.port({"id": port["network_id"]})
    succeeded(lab.kaon_on("host1", "plug", port["id"], "--netns", netns))
    assert "eth1" in succeeded(lab.kaon_on("host1", "plug", second["id"], "--netns", netns))

    lab.admin.delete("port", second)
    succeeded(lab.kaon_on("host1", "unplug", second["id"]))
    assert list(guest_links(netns)) == ["lo", "eth0"]
    succeeded(lab.kaon_on("host1", "unplug", port["id"]))


def test_a_port_that_is_bound_elsewhere_is_refused(lab, port):
    lab.admin.update("port", port, {"binding:host_id": "host2"})
    assert "bound to host 'host2'" in refused(lab.kaon_on("host1", "plug", port["id"], "--tap"))
    assert lab.admin.show("port", port)["binding:host_id"] == "host2"
    assert tap(port) not in host_links(lab)


def test_a_failed_binding_is_explained_and_undone(lab):
    provider = {"provider:network_type": "flat", "provider:physical_network": "unmapped"}
    port = lab.admin.port(lab.admin.network(**provider))
    assert "unmapped" in refused(lab.kaon_on("host1", "plug", port["id"], "--tap"))
    assert lab.admin.show("port", port)["binding:vif_type"] == "unbound"
    assert tap(port) not in host_links(lab)


def test_a_nic_that_cannot_be_attached_leaves_nothing(lab, port, netns):
    taken = ["ovs-vsctl", "--no-wait", "add-port", "br-public", tap(port)]
    lab.output("host1", *taken)
    assert "br-public" in refused(lab.kaon_on("host1", "plug", port["id"], "--netns", netns))
    assert list(guest_links(netns)) == ["lo"]
    assert lab.admin.show("port", port)["binding:host_id"] == ""


def test_mistakes_are_named(lab, port):
    def plug(*arguments):
        return lab.kaon_on("host1", "plug", *arguments)

    assert "no network namespace 'absent'" in refused(plug(port["id"], "--netns", "absent"))
    assert r"'\x1b[2J[bold]'" in refused(plug("\x1b[2J[bold]", "--tap"))
    lab.admin.port({"id": port["network_id"]}, name=port["name"])
    assert "2 ports are named" in refused(plug(port["name"], "--tap"))
    assert plug(port["id"]).returncode == 2
    assert plug(port["id"], "--tap", "--netns", "absent").returncode == 2
    assert lab.admin.show("port", port)["binding:host_id"] == ""
