"""`kaon provision` with a real Ironic on fake hardware. `make ironic` installs it and runs this."""

import socket
import subprocess
import uuid

import pytest

from tests.provision.helpers import ENVIRONMENT, NETWORKS, ROOT, host, load, proxied, role
from tests.support.client import Client
from tests.support.server import Server
from tests.support.waiting import eventually

BIN = ROOT / ".venv/ironic/bin"
CONFIG = """\
[DEFAULT]
auth_strategy = noauth
rpc_transport = none
host = localhost
my_ip = 127.0.0.1
state_path = {folder}
enabled_hardware_types = fake-hardware
enabled_boot_interfaces = fake
enabled_deploy_interfaces = fake
enabled_management_interfaces = fake
enabled_power_interfaces = fake
enabled_inspect_interfaces = no-inspect
enabled_vendor_interfaces = no-vendor
enabled_raid_interfaces = no-raid
enabled_bios_interfaces = no-bios
enabled_network_interfaces = flat,noop
default_network_interface = flat
[api]
host_ip = 127.0.0.1
port = {port}
max_limit = 3
[conductor]
automated_clean = false
[database]
connection = sqlite:///{folder}/ironic.sqlite
[dhcp]
dhcp_provider = none
[neutron]
auth_type = none
cleaning_network = ctlplane
endpoint_override = {neutron}
[oslo_concurrency]
lock_path = {folder}
"""
# A second rack, with a ctlplane subnet and a physical network of its own.
RACKS = NETWORKS.replace(
    "- name: External",
    "    rack2: {ip_subnet: 192.168.25.0/24, physical_network: rack2}\n- name: External",
)


class Ironic:
    def __init__(self, url):
        self.url, self._client = url, Client(url)

    def request(self, method, path, body=None):
        headers = {"X-OpenStack-Ironic-API-Version": "1.58"}
        return self._client.request(method, f"/v1/{path}", body, headers)

    def node(self, name):
        return self.request("GET", f"nodes/{name}").ok()

    def vifs(self, name):
        return {vif["id"] for vif in self.request("GET", f"nodes/{name}/vifs").ok()["vifs"]}

    def move(self, name, kind, target, state):
        eventually(
            lambda: (
                self.request("PUT", f"nodes/{name}/states/{kind}", {"target": target}).status != 409
            )
        )
        eventually(lambda: self.node(name)[f"{kind}_state"] == state, 60, f"{name} to be {state}")

    def enrol(self, name, profile, *physnets, interface="flat"):
        fields = {"name": name, "driver": "fake-hardware", "resource_class": "baremetal"}
        fields |= {"properties": {"capabilities": f"boot_mode:uefi,profile:{profile}"}}
        node = self.request("POST", "nodes", fields | {"network_interface": interface}).ok()
        for physnet in physnets:
            nic = {"address": f"52:{uuid.uuid4().bytes[:5].hex(':')}", "physical_network": physnet}
            self.request("POST", "ports", nic | {"node_uuid": node["uuid"]}).ok()
        self.move(name, "power", "power off", "power off")
        self.move(name, "provision", "manage", "manageable")
        self.move(name, "provision", "provide", "available")


@pytest.fixture(scope="module")
def undercloud():
    with Server("--auth", "none") as server:
        yield server


@pytest.fixture(scope="module")
def service(undercloud, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ironic")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    config = folder / "ironic.conf"
    config.write_text(CONFIG.format(folder=folder, port=port, neutron=undercloud.origin))
    (folder / "networks.yaml").write_text(RACKS)
    assert undercloud.kaon("provision", "networks", folder / "networks.yaml").returncode == 0
    subprocess.run([BIN / "ironic-dbsync", "--config-file", config, "create_schema"], check=True)
    ironic = Ironic(f"http://127.0.0.1:{port}")

    def is_up():
        try:
            return ironic.request("GET", "drivers").body["drivers"]
        except ConnectionError:
            return False

    command = [BIN / "ironic", "--config-file", config, "--log-file", folder / "ironic.log"]
    with subprocess.Popen(command) as process:
        try:
            eventually(is_up, 300, "Ironic to start")
            ironic.enrol("n1", "compute", "ctlplane", None)
            ironic.enrol("n2", "control", "ctlplane")
            ironic.enrol("n3", "compute", "rack2")
            ironic.enrol("n4", "plain", "ctlplane", interface="noop")
            yield ironic
        finally:
            process.terminate()


@pytest.fixture
def ironic(service, terminal):
    yield service
    hosts = map(host, ("aa", "bb", "cc", "old", "c-0", "c-1"))
    terminal.do("nodes", [role(*hosts)], "--unprovision", "--all", "--ironic-url", service.url)
    assert service.request("GET", "allocations").ok()["allocations"] == []
    for name in "n1", "n2", "n3", "n4":
        eventually(lambda name=name: service.node(name)["provision_state"] == "available")
        assert (service.vifs(name), service.node(name)["extra"]) == (set(), {})
    terminal.clear("port")


def test_a_fleets_life(terminal, ironic):
    flags = "--ironic-url", ironic.url
    second_vif = {"network": "external", "vif": True}
    old = host("old", {"network": "ctlplane", "fixed_ip": "192.168.24.9"}, managed=False)
    hosts = [host("aa", second_vif), host("bb"), host("cc", name="n2"), old]
    fleet = [role(*hosts, networks=["tenant"], defaults={"profile": "compute"})]
    assert "reserve n3" in terminal.changes("nodes", fleet, "--plan", *flags)
    assert ironic.request("GET", "allocations").ok()["allocations"] == []

    terminal.do("nodes", fleet, *flags)
    ports, port_map = terminal.named("port"), load(ENVIRONMENT)["parameter_defaults"]["NodePortMap"]
    for hostname, name in ("aa", "n1"), ("bb", "n3"), ("cc", "n2"):
        node, vif = ironic.node(name), ports[f"{hostname}-ctlplane"]
        assert vif["id"] in ironic.vifs(name)
        assert (vif["binding:host_id"], vif["binding:vif_type"]) == (node["uuid"], "other")
        assert vif["mac_address"].startswith("52:")
        assert f"tripleo_ironic_uuid={node['uuid']}" in ports[f"{hostname}_Tenant"]["tags"]
        assert node["extra"] == {"tripleo_networks": port_map[hostname]}
    assert len(ironic.vifs("n1")) == 2
    assert port_map["bb"]["ctlplane"]["ip_address"].startswith("192.168.25.")
    assert not any("ironic" in tag for tag in ports["old_ctlplane"]["tags"])

    ironic.move("n2", "provision", "active", "active")
    assert terminal.changes("nodes", fleet, *flags) == []
    hosts[0]["networks"].clear()
    assert "no Ironic is there to detach it" in " ".join(terminal.do("nodes", fleet)["warnings"])
    changes = terminal.changes("nodes", fleet, *flags)
    assert changes == ["detach aa-external", "delete aa-external", "update n1"]

    hosts[2]["provisioned"], fleet[0]["count"] = False, 3
    assert terminal.changes("nodes", fleet, "--unprovision", *flags)[0] == "undeploy n2"
    eventually(lambda: ironic.node("n2")["provision_state"] == "available")
    assert not any(name.startswith("cc") for name in terminal.named("port"))
    assert ironic.vifs("n1") == {ports["aa-ctlplane"]["id"]}


def test_what_ironic_lacks_is_found_before_any_write(terminal, ironic):
    in_rack2 = {"network": "ctlplane", "subnet": "rack2"}
    hosts = host("aa", name="n9"), host("bb", in_rack2, name="n2"), host("cc", profile="gpu")
    message = terminal.refused("nodes", [role(*hosts)], "--ironic-url", ironic.url)
    for words in "no node 'n9'", "n2 has no free NIC", "no available node left for cc":
        assert words in message
    assert ironic.request("GET", "allocations").ok()["allocations"] == []

    terminal.do("nodes", [role(host("aa", name="n2"))], "--ironic-url", ironic.url)
    for instance, flags, words in [
        (host("aa", name="n1"), [], "aa has the node n2"),
        (host("bb", name="n2"), [], "is reserved for something else"),
        (host("aa"), ["--stack", "other"], "Another stack"),
    ]:
        assert words in terminal.refused(
            "nodes", [role(instance)], "--ironic-url", ironic.url, *flags
        )


def test_a_deployed_node_and_a_given_vif(terminal, ironic):
    flags = "--ironic-url", ironic.url
    ironic.move("n4", "provision", "active", "active")
    given = terminal.port("ctlplane", "mine", "192.168.24.77")
    vif = {"network": "ctlplane", "port": "mine", "vif": True}
    fleet = [role(host("aa", name="n4"), host("bb", vif, name="n1"))]
    terminal.do("nodes", fleet, *flags)
    assert ironic.node("n4")["allocation_uuid"]
    assert ironic.vifs("n1") == {given["id"]}
    assert terminal.changes("nodes", fleet, *flags) == []
    terminal.do("nodes", fleet, "--unprovision", "--all", *flags)
    [port] = terminal.admin.list("port")
    assert (port["id"], port["tags"], port["binding:host_id"]) == (given["id"], [], "")


@pytest.mark.parametrize("writes", [1, 2])
def test_a_run_that_is_cut_off_is_completed_with_the_catalogs_ironic(
    terminal, ironic, tmp_path, writes
):
    def identity(noun, **fields):
        return terminal.admin.request("POST", f"/identity/v3/{noun}s", {noun: fields}).ok()[noun]

    entry = identity("service", type="baremetal")
    identity(
        "endpoint",
        service_id=entry["id"],
        interface="public",
        url=ironic.url,
        region_id="RegionOne",
    )
    fleet = [role(count=2, defaults={"profile": "compute"})]
    with proxied(terminal.server, tmp_path) as proxy:
        proxy.writes_left = writes
        assert terminal.run("nodes", fleet, "--state-dir", ".").error
    terminal.do("nodes", fleet)
    assert ironic.vifs("n1") | ironic.vifs("n3") == {
        port["id"] for port in terminal.admin.list("port")
    }
    assert terminal.changes("nodes", fleet) == []
    terminal.admin.request("DELETE", f"/identity/v3/services/{entry['id']}").ok()
