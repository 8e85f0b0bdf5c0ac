"""A real `kaon agent sriov`, on cards that end at its netlink socket, and a server with TLS."""

import itertools
from contextlib import contextmanager

import pytest

from tests.agents.cards import Cards
from tests.agents.helpers import TOKENS, agent_of, issue, on_vlan, providers, running, token_file
from tests.bandwidth.helpers import HOST, Policy, unique
from tests.doctor.helpers import Doctor
from tests.support import tls
from tests.support.ovn import wait_for_status
from tests.support.server import Server
from tests.support.waiting import eventually

AS_UPLINK, ENABLED, DISABLED = [0], [1], [2]
FILE = """
[sriov_nic]
physical_device_mappings = physnet0:ens5,physnet0:ens6,physnet1:ens7,physnet1:ens8,second:ens5
resource_provider_bandwidths = ens5:40000000:40000000,ens6:40000000:40000000
exclude_devices = ens5:0000:05:10.3
[agent]
extensions = qos
"""
_VLANS = itertools.count(100)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A report is due three times a second, so nothing here waits for long."""
    flags = tls.flags(tmp_path_factory.mktemp("tls"))
    with Server(*flags, config="[DEFAULT]\nagent_down_time = 2\n") as server:
        yield server


class Host:
    def __init__(self, server, folder):
        self.server, self.folder, self.name = server, folder, unique("host")
        self.token = issue(server.admin, self.name)
        self.cards = Cards(folder)
        self.cards.add(5)
        self.cards.add(6, lacks=["min", "state"])
        self.cards.add(7, lacks=["vlan"])
        self.options = {"sysfs": self.cards.sysfs, "cafile": server.openrc["OS_CACERT"]}

    @contextmanager
    def running(self, text=FILE):
        (file := self.folder / "sriov_agent.ini").write_text(text)
        own = token_file(self.folder, self.server.origin, self.token, **self.options)
        with running("sriov", file, own, launcher=self.cards.launcher) as self.process:
            yield self.process

    @property
    def agent(self):
        return agent_of(self.server.admin, self.name, "sriov") or {}

    def wait_for_start(self, after=None):
        eventually(lambda: self.agent.get("alive") and self.agent["started_at"] != after)

    def wait_for_report(self):
        """Until one is stored that was made after now."""
        for _ in range(2):
            last = self.agent["heartbeat_timestamp"]
            eventually(lambda last=last: self.agent["heartbeat_timestamp"] != last)

    def wait_for_log(self, text):
        eventually(lambda: text in self.process.log(), what=text)

    def finding(self, port):
        """The one that the agent's word gives rise to, if any."""
        found = Doctor(self.server.admin).findings(port)
        own = [f for f in found if f["object"]["type"] == "agent" and port["id"] in f["cause"]]
        assert len(own) <= 1
        return own and (own[0]["check"], own[0]["cause"])

    def wait_for(self, card, function, **wanted):
        eventually(
            lambda: wanted.items() <= self.cards.settings(card, function).items(), what=wanted
        )

    def bind(self, slot, physnet="physnet0", vnic_type="direct", **fields):
        admin, vlan = self.server.admin, next(_VLANS)
        binding = {HOST: self.name, "binding:vnic_type": vnic_type}
        network = admin.create("network", on_vlan(physnet, vlan))
        port = admin.port(network, binding | {"binding:profile": {"pci_slot": slot}}, **fields)
        return port | {
            "vlan": vlan,
            "mac": list(bytes.fromhex(port["mac_address"].replace(":", ""))),
        }


@pytest.fixture(scope="module")
def host(server, tmp_path_factory):
    host = Host(server, tmp_path_factory.mktemp("host"))
    with host.running():
        host.wait_for_start()
        yield host


@pytest.fixture
def new_host(server, tmp_path):
    return Host(server, tmp_path)


@pytest.fixture
def admin(server):
    return server.admin


@pytest.fixture
def policy(admin):
    policy = Policy.guaranteeing(admin, egress=1500)
    policy.add("bandwidth_limit", max_kbps=20_000).ok()
    return policy


def test_the_file_becomes_an_agent_and_its_providers(admin, host):
    eventually(lambda: host.agent["resources_synced"])
    shown = host.agent["configurations"]
    assert shown["device_mappings"] == {
        "physnet0": ["ens5", "ens6"],
        "physnet1": ["ens7", "ens8"],
        "second": ["ens5"],
    }
    assert shown["ignored_options"] == [
        f"{host.folder}/sriov_agent.ini: [agent] ignored: extensions"
    ]
    tails = {name.removeprefix(host.name) for name in providers(admin, host.name)}
    assert tails == {"", ":NIC Switch agent", ":NIC Switch agent:ens5", ":NIC Switch agent:ens6"}
    assert host.process.log().count("Card ens8 is not on this host") == 1


def test_a_card_serves_each_physnet_that_maps_it(admin, host):
    port = host.bind("0000:05:10.1", "second")
    host.wait_for(5, 1, mac=port["mac"], vlan=[port["vlan"], 0])
    admin.delete("port", port)
    host.wait_for(5, 1, state=DISABLED)


def test_a_link_follows_the_uplink_unless_its_port_says_not(admin, host):
    asked = {"propagate_uplink_status": False, "device_profile": "fpga"}
    port = host.bind("0000:05:10.1", vnic_type="accelerator-direct", **asked)
    host.wait_for(5, 1, mac=port["mac"], state=ENABLED)
    admin.update("port", port, propagate_uplink_status=True)
    host.wait_for(5, 1, state=AS_UPLINK)
    admin.delete("port", port)
    host.wait_for(5, 1, state=DISABLED)


def test_a_function_follows_its_port(admin, host, policy):
    host.cards.give_to_vfio("0000:05:10.1")
    port = host.bind("0000:05:10.1", qos_policy_id=policy.id)
    host.wait_for(5, 1, mac=port["mac"], vlan=[port["vlan"], 0], rate=[2, 20], state=AS_UPLINK)
    host.wait_for_report()
    assert admin.show("port", port)["status"] == "DOWN"  # or Nova would miss the event
    host.cards.pass_through("0000:05:10.1")
    wait_for_status(admin, port, "ACTIVE")

    admin.update(
        "port", port, port_security_enabled=False, security_groups=[], admin_state_up=False
    )
    policy.edit(kind="bandwidth_limit", max_kbps=30_000).ok()
    host.wait_for(5, 1, spoofchk=[0], state=DISABLED, rate=[2, 30])
    admin.update("port", port, admin_state_up=True)
    wait_for_status(admin, port, "ACTIVE")
    host.cards.take_back("0000:05:10.1")
    wait_for_status(admin, port, "DOWN")

    admin.delete("port", port)
    host.wait_for(5, 1, mac=[0] * 6, vlan=[port["vlan"], 0], rate=[0, 0], state=DISABLED)


def test_a_card_without_a_least_rate_or_a_link_state_still_carries_its_port(admin, host, policy):
    host.cards.stack_macvtap("0000:06:10.2")
    port = host.bind("0000:06:10.2", vnic_type="macvtap", qos_policy_id=policy.id)
    wait_for_status(admin, port, "ACTIVE")
    host.wait_for(6, 2, mac=port["mac"], rate=[0, 20])
    host.wait_for_log("ens6 refuses rate")
    assert eventually(lambda: host.finding(port)) == (
        "guarantee-unenforced",
        f"On {host.name}, the egress guarantee of port {port['id']} is not enforced on ens6: the"
        " card refuses rate (at least 2 Mbit/s, at most 20 Mbit/s) for VF 2: Operation not"
        " supported.",
    )
    admin.update("port", port, qos_policy_id=None)
    eventually(lambda: not host.finding(port))
    admin.update("port", port, admin_state_up=False)
    assert "ens6: the card refuses link_state" in eventually(lambda: host.finding(port))[1]


def test_a_function_whose_vlan_is_refused_stays_down(admin, host):
    host.cards.pass_through("0000:07:10.0")
    port = host.bind("0000:07:10.0", "physnet1")
    host.wait_for_log(f"ens7 refuses vlan {port['vlan']} for VF 0: Operation not supported.")
    check, cause = eventually(lambda: host.finding(port))
    assert (check, "on ens7: the card refuses vlan" in cause) == ("function-unconfigured", True)
    assert host.cards.settings(7, 0)["state"] != ENABLED
    assert admin.show("port", port)["status"] == "DOWN"


def test_a_function_that_is_excluded_taken_or_on_another_physnet_is_left_alone(host):
    first = host.bind("0000:05:10.0")
    host.wait_for(5, 0, mac=first["mac"], state=AS_UPLINK)
    host.wait_for_report()  # the agent sends it only once it has written every setting
    before = host.cards.writes()
    for slot, cause in [
        ("0000:05:10.3", "which no mapped card has, or which is excluded"),
        ("0000:07:10.1", "which is on physnet1 and not physnet0"),
        *[("0000:05:10.0", f"which port {first['id']} has")] * 3,
    ]:
        host.wait_for_log(f"Port {host.bind(slot)['id']} names the function {slot}, {cause}.")
    assert host.cards.writes() == before


def test_an_agent_rides_out_an_outage_and_its_own_restart_and_a_revocation(server, new_host):
    host = new_host
    host.cards.pass_through("0000:05:10.0")
    with host.running():
        host.wait_for_start()
        port = host.bind("0000:05:10.0")
        wait_for_status(server.admin, port, "ACTIVE")
        written, first_start = host.cards.writes(), host.agent["started_at"]
        server.stop()
    with host.running() as process:
        host.wait_for_log("Cannot reach")
        server.start()
        host.wait_for_start(after=first_start)
        wait_for_status(server.admin, port, "ACTIVE")
        assert host.cards.writes() == written

        server.admin.request("DELETE", f"{TOKENS}/{host.token['id']}").ok()
        host.wait_for_log("The server refuses")
        eventually(lambda: not host.agent["alive"])
        assert (process.poll(), host.cards.writes()) == (None, written)
    assert process.returncode == 0
    with host.running() as process:
        assert process.wait(30) == 1
    assert "revoked" in process.log()


def test_a_function_whose_port_goes_while_the_agent_is_stopped_is_reset(admin, new_host, policy):
    host = new_host
    with host.running():
        eventually(lambda: host.agent.get("resources_synced"))
        kept, gone = (host.bind(f"0000:05:10.{n}", qos_policy_id=policy.id) for n in (0, 1))
        host.cards.pass_through("0000:05:10.1")
        wait_for_status(admin, gone, "ACTIVE")
        host.wait_for(5, 0, mac=kept["mac"], state=AS_UPLINK)
        host.wait_for_report()
    admin.update("port", gone, {HOST: ""})
    before = len(host.cards.writes())
    with host.running():
        host.wait_for(5, 1, mac=[0] * 6, rate=[0, 0], state=DISABLED)
    assert {tuple(write[:2]) for write in host.cards.writes()[before:]} == {(5, 1)}


def test_an_offer_that_the_server_refuses_ends_the_agent(new_host):
    text = FILE.replace("[agent]", "resource_provider_inventory_defaults = step:5\n[agent]")
    with new_host.running(text) as process:
        assert process.wait(30) == 1
    assert "resource_provider_inventory_defaults=step:5" in process.log()


def test_a_server_that_is_not_trusted_gets_no_token(new_host):
    del new_host.options["cafile"]
    with new_host.running():
        new_host.wait_for_log("Name its authority in [kaon] cafile.")
    assert new_host.agent == {}
