"""Real hosts that `kaon agent ovs` joins."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from kaon.host import programs
from kaon.host.daemons import Daemon, lock_holder
from kaon.host.network import inside
from kaon.host.shaping import DAEMON_NAME
from kaon.lab import nodes
from kaon.state import StateDir
from tests.agents.helpers import TOKENS, agent_of, on_vlan, providers, running
from tests.bandwidth.helpers import HOST, Policy
from tests.doctor.helpers import Doctor
from tests.host import queues
from tests.lab import test_trunks, test_virtual_ips
from tests.support.client import Client
from tests.support.lab import lab_beside_server, succeeded
from tests.support.probe import switch_of
from tests.support.server import KAON, clean_environment
from tests.support.traffic import namespace
from tests.support.waiting import eventually

MANUAL = Path(__file__).parents[2] / "docs/agents.md"


@pytest.fixture(scope="module")
def lab(lab_tools):
    """host1 was a plain chassis, which makes an offer of its own, before it got its agent."""
    with lab_beside_server(config="[DEFAULT]\nagent_down_time = 9\n") as lab:
        lab.up(hosts=1)
        lab.command("up", "--agent")
        yield lab
        lab.wait_for_ovn()
        lab.down()
        assert lab.admin.list("agent") == []
        assert lab.admin.request("GET", TOKENS).ok()["host_tokens"] == []


def node(lab, name):
    return nodes.Lab(StateDir(lab.server.state_dir)).node(name)


def shares(lab, device):
    with namespace(lab, "host1"):
        return set(queues.shares(device))


def test_each_host_offers_its_bandwidth_once_and_has_one_shaper(lab):
    for host in "host1", "host2":
        eventually(lambda host=host: agent_of(lab.admin, host, "ovs")["resources_synced"])
        tails = ["", ":br-physnet0", ":br-physnet1", ":rp_tunnelled"]
        wanted = {host, *(f"{host}:Open vSwitch agent{tail}" for tail in tails)}
        assert providers(lab.admin, host).keys() == wanted
        assert Daemon(node(lab, host).directory, DAEMON_NAME).pid() is None


def test_guests_are_reported_and_shaped_and_outlast_an_outage(lab):
    network = lab.admin.network("10.0.0.0/24", **on_vlan("physnet1"))
    policy = Policy.guaranteeing(lab.admin, 40_000)
    sure, peer = lab.guest(network, "host1", qos_policy_id=policy.id), lab.guest(network, "host2")
    assert sure["binding:vif_details"]["ovs_hybrid_plug"] is False
    eventually(lambda: agent_of(lab.admin, "host1", "ovs")["configurations"]["devices"] == 1)
    eventually(lambda: shares(lab, "physnet1") == {"40Mbit"})

    log = node(lab, "host1").directory / "kaon-agent.log"
    reconnections = log.read_text().count("Reporting to")
    lab.server.stop()
    try:
        eventually(lambda: "Cannot reach http" in log.read_text())
        lab.wait_for_ping(sure, peer)
        assert shares(lab, "physnet1") == {"40Mbit"}
    finally:
        lab.server.start()
    eventually(lambda: log.read_text().count("Reporting to") > reconnections)
    assert lab.admin.show("port", sure)["status"] == "ACTIVE"

    succeeded(lab.kaon_on("host1", "unplug", sure["id"]))
    lab.wait_for_status(sure, "DOWN")
    eventually(lambda: agent_of(lab.admin, "host1", "ovs")["configurations"]["devices"] == 0)
    eventually(lambda: not shares(lab, "physnet1"))


def test_a_gateway_host_answers_the_dhcp_of_a_node_on_the_physnet(lab):
    network = lab.admin.network(
        "10.7.0.0/24", **{"provider:network_type": "flat", "provider:physical_network": "public"}
    )
    port = lab.admin.port(network, {HOST: "a-node", "binding:vnic_type": "baremetal"})
    with namespace(lab, "fabric") as ip:
        ip.link("add", ifname="node", kind="veth", peer="node-cable", address=port["mac_address"])
        ip.link("set", ifname="node-cable", master=ip.link_lookup(ifname="public")[0], state="up")
        ip.link("set", ifname="node", state="up")
    client = ["busybox", "udhcpc", "-fnq", "-t30", "-T1", "-inode", "-s/bin/true"]
    assert f"lease of {port['fixed_ips'][0]['ip_address']} " in lab.run("fabric", *client).stderr


def test_trunks_work_as_on_a_plain_chassis(lab):
    test_trunks.test_each_tag_leads_to_its_subports_network(lab)


def test_virtual_ips_work_as_on_a_plain_chassis(lab):
    test_virtual_ips.test_a_reserved_address_follows_the_guest_that_announces_it(lab)


def test_the_agent_puts_its_settings_back(lab):
    switch, key = switch_of(lab, "host2"), "external_ids:ovn-bridge-mappings"
    before = switch.get("Open_vSwitch", ".", key)
    switch.vsctl("set", "Open_vSwitch", ".", f"{key}=other")
    eventually(lambda: switch.get("Open_vSwitch", ".", key) == before)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "already serves"), ("bridge_mappings = a:br-a", "`ovs-vsctl add-br br-a`")],
)
def test_an_agent_that_cannot_serve_the_switch_ends(lab, tmp_path, text, cause):
    directory = node(lab, "host2").directory
    (file := tmp_path / "agent.ini").write_text(f"[ovs]\n{text}\n")
    with running("ovs", file, directory / "host.ini", OVS_RUNDIR=str(directory)) as agent:
        assert agent.wait(30) == 1
    assert cause in agent.log()


def test_a_killed_host_returns_with_its_agent(lab):
    before = agent_of(lab.admin, "host2", "ovs")["started_at"]
    lab.command("kill", "host2")
    lab.up()
    eventually(lambda: agent_of(lab.admin, "host2", "ovs")["started_at"] != before)


@pytest.fixture
def reader(lab_tools, tmp_path_factory):
    """Runs a script as the manual's reader would, and gives its output."""
    folder = tmp_path_factory.mktemp("j")  # short, for the sockets below it
    environment = clean_environment() | {
        "PATH": f"{Path(sys.executable).parent}:{programs.search_path()}",
        "KAON_STATE_DIR": str(folder / "state"),
    }

    def run(script):
        with (folder / "output").open("a") as output:
            options = {"cwd": folder, "env": environment, "stdout": output, "stderr": output}
            done = subprocess.run(["bash", "-ec", script], timeout=180, **options)
        assert done.returncode == 0, (folder / "output").read_text()
        return (folder / "output").read_text()

    run.lab = nodes.Lab(StateDir(folder / "state"))
    yield run
    if run.lab.nodes():
        subprocess.run([*KAON, "lab", "down"], env=environment, check=True)


def test_a_host_joins_by_the_network_alone_as_the_manual_says(reader):
    join, finish = re.findall(r"```sh\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    reader(join)
    reader("kaon lab up --hosts 2")
    host, openrc = reader.lab.node("host1"), (reader.lab.state.path / "openrc").read_text()
    with inside(reader.lab.node("fabric").namespace_path):
        password = re.search(r"OS_PASSWORD='?([^'\n]+)", openrc)[1]
        admin = Client.login("http://127.0.0.1:9696", "admin", password, "admin")
        eventually(lambda: len(admin.list("agent", host="host1", alive=True)) == 2)
        # Until a new northd has written the roles, a host is refused and tries again.
        log = Daemon(host.directory, "ovn-controller").log
        joining = log.read_text()
        eventually(lambda: agent_of(admin, "host1", "ovs")["resources_synced"])
        network = admin.network("10.0.0.0/24")
        admin.port(network, name="near", qos_policy_id=Policy.guaranteeing(admin, 40_000).id)
        far = admin.port(network, name="far")["fixed_ips"][0]["ip_address"]

    reader("kaon lab vm near --host host1; kaon lab vm far --host host2")
    reader(f"kaon lab exec near -- ping -c1 -i0.2 -w10 {far}")
    with inside(host.namespace_path):
        eventually(lambda: set(queues.shares("underlay")) == {"40Mbit"})
    with inside(reader.lab.node("fabric").namespace_path):  # OVN's role lets the shaper say so
        eventually(lambda: "guarantee-unenforced" not in Doctor(admin).checks())
    assert "ssl:198.18.0.254:6642: connected" in joining
    assert "permission error" not in log.read_text().removeprefix(joining)

    printed = reader(finish)
    assert re.search(r"Open vSwitch agent +\| host1 .*:-\)", printed)
    assert "ignored: firewall_driver = iptables_hybrid" in printed
    assert "The cloud still lists" not in printed
    assert lock_holder(reader.lab.state.path / "lock") is None
