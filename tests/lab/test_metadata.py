"""Guests on real hosts ask their metadata agents."""

import fcntl
import json
import os
import re
import select
import signal
import socket
import struct
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import pytest

from kaon.host import nic, programs
from kaon.host.agents.metadata.config import OWN_RATE
from kaon.host.agents.metadata.shares import MAX_CONNECTIONS
from kaon.host.daemons import Daemon
from kaon.host.network import inside, namespace_path
from kaon.lab import fabric, nodes
from kaon.networking.model.metadata import MAC, sources
from kaon.state import StateDir
from tests.doctor.helpers import Doctor
from tests.lab.test_demo import wait_until_healthy
from tests.support import manual, metadata, probe, routers
from tests.support.lab import lab_beside_server, refused, succeeded
from tests.support.metadata import ADDRESSES, AGENT, ask, connect, document, exchange
from tests.support.nova import CHANGED, PLUGGED, Bindings, in_catalog, of_new_server
from tests.support.ovn import Ovn, paused
from tests.support.server import clean_environment
from tests.support.trunks import tagged
from tests.support.waiting import eventually

HOST = "binding:host_id"
NETWORK_DATA = "/openstack/latest/network_data.json"
TUNSETIFF, IFF_TAP, IFF_NO_PI = 0x400454CA, 0x2, 0x1000


@pytest.fixture(scope="module")
def nova():
    with metadata.NovaStandIn() as nova:
        yield nova


@pytest.fixture(scope="module")
def lab(lab_tools, nova):
    with lab_beside_server(config=metadata.CONFIG) as lab:
        lab.agent_file = lab.server.state_dir / "neutron_ovn_metadata_agent.ini"
        lab.agent_file.write_text(
            "[DEFAULT]\nnova_metadata_host = 127.0.0.1\nmetadata_workers = 2\n"
            f"nova_metadata_port = {nova.server_port}\n"
            f"metadata_proxy_shared_secret = {metadata.SECRET}\n"
        )
        lab.command("up", "--metadata-config", lab.agent_file)
        yield lab
        for host in "host1", "host2":
            assert "Traceback" not in (lab.run_dir(host) / "kaon-metadata.log").read_text()
        assert "Traceback" not in lab.server.log
        lab.down()
        assert lab.admin.list("agent") == []


@pytest.fixture
def boot(lab):
    with probe.booting(lab) as boot:
        yield boot


def vlan(physnet, tag):
    kind = {"provider:network_type": "vlan", "provider:physical_network": physnet}
    return kind | {"provider:segmentation_id": tag}


def doors(lab, host):
    ports = probe.switch_of(lab, host).vsctl("list-ports", "br-int").split()
    return [name for name in ports if name.startswith("kmd")]


def addresses_served(lab, host):
    """The routes in the namespaces that its agent holds."""
    found = []
    for held in Path(f"/proc/{metadata.agent_pid(lab, host)}/fd").iterdir():
        with suppress(FileNotFoundError):
            if str(held.readlink()).startswith("net:"):
                with inside(held) as ip:
                    routes = ip.get_routes(family=socket.AF_INET, table=254)
                    found += [route.get("RTA_DST") for route in routes]
    return found


def is_served(guest):
    with suppress(OSError):
        connect(guest, seconds=1).close()
        return True


def test_it_is_reached_on_a_transparent_network_where_ovn_answers_no_arp(lab, boot):
    network = lab.admin.network("10.9.0.0/24", "2001:db8:9::/64", vlan_transparent=True)
    guest = boot("guest", lab.admin.port(network), "host1")
    for version in 4, 6:
        assert document(guest, version=version)["uuid"] == guest.port["id"]


def test_a_guest_with_no_router_gateway_or_rule_is_told_of_its_port(lab, boot):
    admin = lab.admin
    full = admin.network("10.1.0.0/30", subnet={"gateway_ip": None})
    admin.subnet(full, "2001:db8:1::/64", gateway_ip=None, dns_nameservers=["2001:db8:1::53"])
    admin.port(full)
    port = admin.port(full, security_groups=[], name="Web", device_id="not Nova's\r\nX: 1")
    assert port["fixed_ips"][0]["ip_address"] == "10.1.0.2"
    guest = boot("guest", port, "host1")

    link_local = sources(guest.mac, [])[0]
    guest.run("ip", "-6", "address", "flush", "scope", "link")  # the kernel's is still tentative
    guest.run("ip", "address", "add", f"{link_local}/64", "dev", "eth0", "nodad")
    for options in {}, {"version": 6}, {"version": 6, "source": link_local}:
        told = document(guest, **options)
        assert (told["uuid"], told["hostname"]) == (port["device_id"], "web")
    data = document(guest, NETWORK_DATA)
    assert [(each["ethernet_mac_address"], each["mtu"]) for each in data["links"]] == [
        (guest.mac, full["mtu"])
    ]
    assert [each["type"] for each in data["networks"]] == ["ipv4_dhcp", "ipv6"]
    assert data["networks"][1]["ip_address"] == guest.addresses[6]
    assert data["services"] == [{"type": "dns", "address": "2001:db8:1::53"}]
    assert b"2018-08-27" in ask(guest, "/openstack")[1].split()
    assert ask(guest, "/latest/meta-data/local-ipv4") == (200, b"10.1.0.2")
    assert ask(guest, "/openstack/latest/user_data")[0] == 404

    admin.update("port", port, device_id="", dns_name="www")
    eventually(lambda: document(guest).items() >= {"uuid": port["id"], "hostname": "www"}.items())
    admin.update("port", port, device_id="other")
    eventually(lambda: document(guest)["uuid"] == "other")
    assert "metadata agent of host1" in Doctor(admin).trace(port, ADDRESSES[4], tcp=80)["text"]


def test_nova_hears_who_asks_and_nothing_that_the_guest_claims(lab, boot, nova):
    admin = lab.admin
    twins = [admin.network("10.2.0.0/24") for _ in range(2)]
    routers.attach(admin, admin.create("router"), twins[0])
    same = {"mac_address": "fa:16:3e:00:00:01"}
    ports = [nova.know(admin.port(network, of_new_server() | same)) for network in twins]
    first, second = (boot("twin", port, "host1") for port in ports)
    assert first.addresses == second.addresses

    forged = {"X-Instance-ID": ports[1]["device_id"], "X-Forwarded-For": "10.2.0.9", "X-Own": "1"}
    seen = document(first, "/latest/x?y=1", method="POST", body=b"password", headers=forged)
    assert (seen["method"], seen["path"], seen["body"]) == ("POST", "/latest/x?y=1", "password")
    assert [pair for pair in seen["headers"] if pair[0] in forged] == [
        ["X-Forwarded-For", first.addresses[4]],
        ["X-Instance-ID", ports[0]["device_id"]],
    ]
    assert document(second)["uuid"] == ports[1]["device_id"]
    nova.files["/user_data"] = os.urandom(200_000)
    assert ask(first, "/user_data") == (200, nova.files["/user_data"])

    # Another project's server is Nova's to refuse, and the port does not answer in its place.
    nova.projects[ports[1]["device_id"]] = "another"
    assert ask(second)[0] == 404


def test_a_borrowed_address_gets_nothing_and_nobody_poses_as_the_service(lab, boot, nova):
    admin = lab.admin
    network = admin.network("10.3.0.0/24", "2001:db8:3::/64")
    owner = boot("owner", nova.know(admin.port(network, of_new_server())), "host1")
    own = [{"ip_address": each, "mac_address": owner.mac} for each in owner.addresses.values()]
    borrowers = [
        boot("open", admin.port(network, port_security_enabled=False), "host1"),
        boot("paired", admin.port(network, allowed_address_pairs=own), "host1"),
    ]
    assert admin.post("port", network_id=network["id"], mac_address=MAC).status == 409

    with ExitStack() as stack:
        [door] = eventually(lambda: len(found := doors(lab, "host1")) == 1 and found)
        arrived = stack.enter_context(lab.capture(door, "tcp dst port 80", "host1"))
        for guest in borrowers:
            for version in 4, 6:
                assert document(guest, version=version)["uuid"] == guest.port["id"]
            for address in owner.addresses.values():
                nodad = ["nodad"] if ":" in address else []
                guest.run("ip", "address", "add", address, "dev", "eth0", *nodad)
            for mac in guest.mac, owner.mac:
                guest.run("ip", "link", "set", "eth0", "address", mac)
                for version, address in ADDRESSES.items():
                    guest.run("ip", "neigh", "replace", address, "lladdr", MAC, "dev", "eth0")
                    with pytest.raises(TimeoutError):
                        connect(guest, version, owner.addresses[version], seconds=0.15)
    assert any(f"{borrowers[0].addresses[4]}." in line for line in arrived)
    assert not [line for line in arrived for ip in owner.addresses.values() if f" {ip}." in line]
    assert document(owner)["uuid"] == owner.port["device_id"]

    impostor = borrowers[0]
    impostor.run("ip", "link", "set", "eth0", "address", impostor.mac)
    impostor.run("ip", "address", "del", f"{owner.addresses[4]}/32", "dev", "eth0")
    impostor.run("ip", "address", "add", ADDRESSES[4], "dev", "eth0")
    owner.run("ip", "neigh", "replace", ADDRESSES[4], "lladdr", impostor.mac, "dev", "eth0")
    posing = impostor.posing_as(ADDRESSES[4])
    probe.expect(lab, [probe.Tcp(owner, posing, 4, 81)], dropped=[probe.Tcp(owner, posing, 4, 80)])


def test_a_late_answer_does_not_reach_the_next_port_with_its_address(lab, boot, nova):
    admin, network = lab.admin, lab.admin.network("10.9.0.0/24")
    boot("neighbour", admin.port(network), "host1")  # so the door stays
    first = boot("first", nova.know(admin.port(network, of_new_server())), "host1")
    [door] = eventually(lambda: len(found := doors(lab, "host1")) == 1 and found)
    nova.may_answer.clear()
    # From a port that the heir's kernel would not choose.
    with connect(first, source=first.addresses[4], source_port=2000) as stream:
        stream.sendall(b"GET /slow HTTP/1.1\r\nHost: a\r\n\r\n")
        assert document(first)["uuid"] == first.port["device_id"]
        admin.delete("port", first.port)
        heir = boot("heir", admin.port(network, fixed_ips=first.port["fixed_ips"]), "host1")
        with lab.capture(door, "tcp src port 80", "host1") as sent:
            nova.may_answer.set()
            for _ in range(10):
                assert document(heir)["uuid"] == heir.port["id"]
        assert sent
        assert not [line for line in sent if f".{stream.getsockname()[1]}:" in line]
    nova.may_answer.clear()

    lab.output("host1", "ip", "link", "del", door)
    eventually(lambda: len(now := doors(lab, "host1")) == 1 and now != [door], what="a new door")
    assert document(heir)["uuid"] == heir.port["id"]


@contextmanager
def vlan_device(guest, port, tag):
    """The machine's kernel may have no such devices, so a thread tags a tap's frames."""
    with ExitStack() as stack:
        wire = stack.enter_context(guest.wire())
        with inside(namespace_path(guest.namespace)):
            tap = stack.enter_context(Path("/dev/net/tun").open("r+b", buffering=0))
            name = f"vlan{tag}"
            fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH", name.encode(), IFF_TAP | IFF_NO_PI))
        guest.run("ip", "link", "set", name, "address", port["mac_address"], "up")
        address = port["fixed_ips"][0]["ip_address"]
        guest.run("ip", "address", "add", f"{address}/24", "dev", name)
        guest.run("ip", "route", "replace", ADDRESSES[4], "dev", name)
        own, done = bytes.fromhex(port["mac_address"].replace(":", "")), threading.Event()

        def relay():
            while not done.is_set():
                ready = select.select([wire, tap], [], [], 0.02)[0]
                if tap in ready:
                    frame = tap.read(65536)
                    wire.send(frame[:12] + struct.pack("!HH", 0x8100, tag) + frame[12:])
                if wire in ready and (frame := wire.recv(65536)).startswith(own):
                    tap.write(frame)  # the kernel has taken the tag off

        (thread := threading.Thread(target=relay)).start()
        stack.callback(thread.join)
        stack.callback(done.set)
        yield


def test_a_subport_on_a_routed_networks_second_vlan_speaks_for_its_parent(lab, boot):
    admin = lab.admin
    routed = admin.network(segments=[vlan("physnet0", 1800), vlan("physnet1", 1800)])
    subnets = [
        admin.subnet(routed, f"10.4.{rack}.0/24", segment_id=segment["id"])
        for rack in (0, 1)
        for segment in admin.list("segment", network_id=routed["id"])
        if segment["physical_network"] == f"physnet{rack}"
    ]
    parent, subport = (admin.port(routed, fixed_ips=[{"subnet_id": s["id"]}]) for s in subnets)
    admin.create("trunk", port_id=parent["id"], sub_ports=[tagged(subport, 10)])
    guest = boot("guest", parent, "host2")
    assert document(guest)["uuid"] == parent["id"]
    lab.wait_for_status(subport, "ACTIVE")
    with vlan_device(guest, subport, 10):
        assert document(guest)["uuid"] == parent["id"]
        assert ask(guest, "/latest/meta-data/local-ipv4")[1].startswith(b"10.4.1.")
        below, above = document(guest, NETWORK_DATA)["links"]
    assert (above["type"], above["vlan_id"], above["vlan_link"]) == ("vlan", 10, below["id"])


def test_a_node_on_the_physnet_is_served_and_cannot_ask_for_a_guest(lab, boot):
    admin, places = lab.admin, nodes.Lab(StateDir(lab.server.state_dir))
    flat = {"provider:network_type": "flat", "provider:physical_network": "public"}
    network = admin.network("10.5.0.0/24", **flat)
    port = admin.port(network, {HOST: "node", "binding:vnic_type": "baremetal"})
    guests = [boot(host, admin.port(network), host) for host in ("host1", "host2")]
    (node := places.node("node")).create()
    try:
        fabric.connect(places.node(nodes.FABRIC), node, "public")
        machine = replace(guests[0], namespace=node.namespace)
        machine.run("ip", "link", "set", "public", "address", port["mac_address"])
        for address in port["fixed_ips"][0]["ip_address"], *(g.addresses[4] for g in guests):
            machine.run("ip", "address", "add", f"{address}/24", "dev", "public")
        machine.run("ip", "route", "add", ADDRESSES[4], "dev", "public")
        eventually(lambda: is_served(machine), what="a host to claim the node's port")
        assert document(machine)["uuid"] == port["id"]
        for guest in guests:
            with pytest.raises(TimeoutError):
                connect(machine, source=guest.addresses[4], seconds=0.2)
    finally:
        node.remove()
        admin.delete("port", port)


def test_a_guest_that_floods_stalls_or_babbles_holds_up_no_other(lab, boot, nova):
    admin, network = lab.admin, lab.admin.network("10.6.0.0/24")
    flooder, patient = (boot(name, admin.port(network), "host1") for name in ("flooder", "patient"))
    staller, calm = (
        boot(name, nova.know(admin.port(network, of_new_server())), "host1")
        for name in ("staller", "calm")
    )
    for sent, status in {
        b"\x16\x03\x01 nonsense\r\n\r\n": b"400",
        b"GET //[ HTTP/1.1\r\n\r\n": b"400",
        b"CONNECT a:1 HTTP/1.1\r\nHost: a\r\n\r\n": b"400",
        b"GET / HTTP/1.1\r\nHost: a\r\nX: " + b"x" * 17_000: b"431",
        b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 17000\r\n\r\n" + b"x" * 17_000: b"413",
        b"GET /openstack HTTP/1.0\r\n\r\n": b"200",
        b"HEAD http://a/openstack HTTP/1.1\r\nHost: a\r\n\r\n": b"200",
    }.items():
        with connect(flooder) as stream:
            stream.sendall(sent)
            assert stream.recv(100).split()[1] == status, sent[:20]

    with ExitStack() as stack:
        held = [stack.enter_context(connect(staller)) for _ in range(MAX_CONNECTIONS)]
        held[0].sendall(b"GET /never HTTP/1.1\r\n")
        held[1].sendall(b"GET /slow HTTP/1.1\r\nHost: a\r\n\r\n")
        with pytest.raises(ConnectionError):
            ask(staller)
        with connect(flooder) as stream:
            asked = (exchange(stream)[0] for _ in range(20 * OWN_RATE[0]))
            assert next(status for status in asked if status != 200) == 429
        assert document(calm)["uuid"] == calm.port["device_id"]
        nova.may_answer.set()
        assert held[1].recv(100).startswith(b"HTTP/1.1 200")
        held[0].settimeout(30)
        with suppress(ConnectionResetError):
            assert held[0].recv(100) == b""
    for _ in range(OWN_RATE[0]):  # all that it may, and the end of a connection costs nothing
        assert ask(patient)[0] == 200
    assert eventually(lambda: ask(staller)[0] == ask(flooder)[0] == 200)


def test_a_port_and_its_migration_wait_for_the_agent(lab):
    admin, ovn = lab.admin, Ovn(lab.server)
    network = admin.network("10.7.0.0/24")
    port = admin.port(network, of_new_server() | {HOST: "host1"})
    wanted = nic.Nic(port["id"], port["mac_address"], network["mtu"], "br-int")

    def plug_while_paused(host, column, nova):
        before = nova.heard(port).count(PLUGGED)
        with paused(metadata.agent_pid(lab, host)):
            nic.plug(switch := probe.switch_of(lab, host), wanted, None)
            stack.callback(nic.unplug, switch, port["id"])
            ovn.sbctl("wait-until", "Port_Binding", port["id"], column)
            for _ in range(2):  # a later event has then flushed any earlier one
                ovn.sync("hv")
                changes = nova.heard(port).count(CHANGED)
                admin.update("port", port, description=f"after {len(nova.taken)} events")
                nova.wait_for(port, CHANGED, changes + 1)
            assert nova.heard(port).count(PLUGGED) == before
            status = admin.show("port", port)["status"]
        nova.wait_for(port, PLUGGED, before + 1)
        return status

    with in_catalog(admin) as nova, ExitStack() as stack:
        assert plug_while_paused("host1", "up=true", nova) == "DOWN"
        assert admin.show("port", port)["status"] == "ACTIVE"
        Bindings(admin, port).create("host2").ok()
        admin.update("port", port, {"binding:profile": {"migrating_to": "host2"}})
        assert plug_while_paused("host2", "additional_chassis!=[]", nova) == "ACTIVE"
    admin.delete("port", port)
    eventually(lambda: doors(lab, "host1") == doors(lab, "host2") == [], what="the doors to go")


def test_it_serves_through_the_servers_outage_and_its_own_restart(lab, boot, nova):
    admin, doctor = lab.admin, Doctor(lab.admin)
    port = nova.know(admin.port(admin.network("10.8.0.0/24"), of_new_server()))
    guest = boot("guest", port, "host1")
    leaver = boot("leaver", admin.port(admin.show("network", {"id": port["network_id"]})), "host1")
    [agent] = admin.list("agent", binary=AGENT, host="host1")
    assert (agent["agent_type"], agent["alive"]) == ("OVN Metadata agent", True)
    second = lab.kaon_on("host1", "agent", "metadata", "--config-file", lab.agent_file)
    assert "already serves" in refused(second)

    lab.server.stop()
    try:
        if pid := Daemon(lab.server.state_dir / "ovn", "sb").pid():
            os.kill(pid, signal.SIGKILL)
        log = lab.run_dir("host1") / "kaon-metadata.log"
        eventually(lambda: "Cannot reach OVN_Southbound" in log.read_text())
        # For all that the agent knows, the address of a NIC that has left is now another port's.
        assert leaver.addresses[4] in addresses_served(lab, "host1")
        nic.unplug(probe.switch_of(lab, "host1"), leaver.port["id"])
        eventually(lambda: leaver.addresses[4] not in addresses_served(lab, "host1"))
        assert document(guest)["uuid"] == port["device_id"]
    finally:
        lab.server.start()
    Ovn(lab.server).sync("hv")  # ovn-controller may take seconds to come back

    wrong = lab.agent_file.with_name("wrong.ini")
    wrong.write_text(lab.agent_file.read_text().replace(metadata.SECRET, "another"))
    (empty := lab.agent_file.with_name("empty.ini")).touch()
    failing = ["metadata-failing"]
    for file, status, checks in (
        (empty, 200, failing),
        (wrong, 403, failing),
        (lab.agent_file, 200, []),
    ):
        [old] = doors(lab, "host1")
        lab.command("up", "--metadata-config", file)
        eventually(lambda old=old: len(now := doors(lab, "host1")) == 1 and now != [old])
        assert ask(guest)[0] == status
        eventually(lambda checks=checks: doctor.checks(port) == checks)
    assert admin.show("port", port)["status"] == "ACTIVE"
    os.kill(metadata.agent_pid(lab, "host1"), signal.SIGTERM)
    eventually(lambda: doors(lab, "host1") == [], what="a stopped agent to leave no interface")
    lab.command("up")


def test_the_demo_starts_the_agents_and_suggests_a_request(lab_tools):
    with lab_beside_server(config=metadata.CONFIG) as lab:
        [suggested] = re.findall(r"(?m)^kaon lab (exec .*meta_data.json)$", lab.command("demo"))
        assert ADDRESSES[4] in suggested
        assert json.loads(lab.command(*suggested.split()))["hostname"] == "demo-db"
        wait_until_healthy(lab)


def test_the_manuals_commands(lab_tools, tmp_path_factory):
    folder = tmp_path_factory.mktemp("m")  # short, for the sockets below it
    path = f"{Path(sys.executable).parent}:{programs.search_path()}"
    leave = "trap 'kaon lab down; kill $! || true' ERR\n"
    page = (manual.ROOT / "docs/metadata.md").read_text()
    [printed] = manual.run_blocks(page, clean_environment() | {"PATH": path}, folder, leave)
    assert '"hostname":"web"' in printed


def test_by_default_a_door_listens_at_the_well_known_addresses(lab_tools):
    """It is made in a namespace with no switch and no guest, and nothing is sent."""
    program = (
        "from kaon.host.agents.metadata.doors import Door\n"
        "from kaon.settings import Settings\n"
        "own = Settings.metadata_address, Settings.metadata_address_v6\n"
        f"door = Door([{MAC!r}, *own], in_userspace=False)\n"
        "for listener in door.listeners: print(*listener.getsockname()[:2])"
    )
    command = ["unshare", "--net", sys.executable, "-c", program]
    printed = succeeded(subprocess.run(command, capture_output=True, text=True, timeout=60))
    assert printed.splitlines() == ["169.254.169.254 80", "fe80::a9fe:a9fe 80"]
