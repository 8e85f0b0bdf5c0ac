"""Each finding about OVN or a host is provoked in one lab, and goes when its advice is followed."""

import time
from contextlib import ExitStack

import pytest

from kaon.lab import nodes
from kaon.networking.model.metadata import HEARTBEAT_KEY, PROBLEM_KEY
from kaon.state import StateDir
from tests.agents.helpers import Reporter, on_vlan
from tests.bandwidth.helpers import HOST, Policy, is_bound
from tests.doctor.following import Operator
from tests.doctor.helpers import wind_clocks
from tests.support import metadata, probe, routers
from tests.support.lab import lab_beside_server
from tests.support.ovn import Chassis, Ovn, paused
from tests.support.waiting import eventually

OPTIONS, MAPPINGS = "ovn-cms-options", "ovn-bridge-mappings"
GATEWAY, OFFER = "enable-chassis-as-gw", "resource_provider_bandwidths"


@pytest.fixture(scope="module")
def lab(lab_tools):
    with lab_beside_server(config=metadata.CONFIG) as lab:
        lab.up()
        yield lab
        assert "Traceback" not in lab.server.log


@pytest.fixture
def ovn(lab):
    return Ovn(lab.server)


@pytest.fixture
def admin(lab):
    return lab.admin


@pytest.fixture
def operator(lab):
    return Operator(lab.server)


class Host:
    def __init__(self, lab, name):
        self.name, self._admin, self._switch = name, lab.admin, probe.switch_of(lab, name)
        [self.agent] = lab.admin.list("agent", host=name, binary="ovn-controller")

    def __getitem__(self, key):
        return self._switch.vsctl("get", "Open_vSwitch", ".", f"external_ids:{key}").strip('"\n')

    def __setitem__(self, key, value):
        self._switch.vsctl("set", "Open_vSwitch", ".", f'external_ids:{key}="{value}"')

    def wait_until(self, **fields):
        eventually(lambda: fields.items() <= self._admin.show("agent", self.agent).items())


@pytest.fixture
def hosts(lab):
    """Each is a gateway host that offers nothing, and has its mappings back afterwards."""
    both = [Host(lab, name) for name in ("host1", "host2")]
    mappings = both[0][MAPPINGS]
    for host in both:
        host[OPTIONS] = GATEWAY
    for host in both:
        host.wait_until(resources_synced=None, agent_type="OVN Controller Gateway agent")
    yield both
    for port in lab.admin.list("port", device_owner=""):
        lab.admin.delete("port", port)
    for host in both:
        host[MAPPINGS] = mappings


def test_a_refused_offer_is_corrected_and_the_hosts_other_options_stay(operator, hosts):
    host, others = hosts[0], f"{GATEWAY},of-another=program,availability-zones=a:b"
    host[OPTIONS] = f"{others},{OFFER}=br-physnt0:500:500;br-physnet1:7:7"
    operator.follow("offer-refused", host.agent)
    assert host[OPTIONS] == f"{others},{OFFER}=br-physnet0:500:500;br-physnet1:7:7"

    host[OPTIONS] = f"{OFFER}=br-physnet0:10G:500,card-serial-number=MT21,{others}"
    operator.follow("offer-refused", host.agent, EGRESS_KBPS="900")
    operator.follow("host-option-unhonoured", host.agent)
    assert host[OPTIONS] == f"{others},{OFFER}=br-physnet0:900:500"


def test_a_host_that_offers_nothing(admin, operator, hosts):
    network, policy = admin.create("network", on_vlan("physnet0")), Policy.guaranteeing(admin, 5)
    admin.port(network, {HOST: "host1"}, qos_policy_id=policy.id)
    operator.follow("guarantee-best-effort", "offers none", EGRESS_KBPS="9", INGRESS_KBPS="8")
    operator.follow("guarantee-best-effort")
    assert hosts[0][OPTIONS] == f"{GATEWAY},{OFFER}=br-physnet0:9:8"


def test_mappings(admin, operator, hosts):
    host, network = hosts[0], admin.create("network", on_vlan("physnet1"))
    admin.port(network, {HOST: host.name})
    host[MAPPINGS] = "physnet0:br-physnet0"
    operator.follow("physnet-unmapped", BRIDGE="br-physnet1")
    assert host[MAPPINGS] == "physnet1:br-physnet1,physnet0:br-physnet0"

    host[MAPPINGS] = "physnet0:br-physnet0, physnet1:br-physnet1"
    operator.follow("physnet-misread")

    port = admin.port(admin.create("network", on_vlan("it's new")), {HOST: host.name})
    operator.follow("binding-failed", port, BRIDGE="br-public")
    assert is_bound(admin.show("port", port))


def test_two_hosts_with_one_name(operator, hosts):
    hosts[1]["hostname"] = "host1"
    operator.follow("host-name-shared", on="host2", NOVA_HOST="host2")


def test_a_dead_host_returns_and_its_failed_port_binds(lab, ovn, admin, operator, hosts):
    lab.command("kill", "host2")
    ovn.sbctl("chassis-del", hosts[1].agent["id"])  # in place of waiting for heartbeats
    hosts[1].wait_until(alive=False)
    port = admin.port(admin.network(), {HOST: "host2"})
    [failed], [dead] = operator.found("binding-failed", port), operator.found("host-dead")
    assert failed["command"] == dead["command"]
    operator.follow("host-dead")
    eventually(lambda: is_bound(admin.show("port", port)))


def test_a_dead_host_that_joined_by_hand_returns(lab, ovn, admin, operator):
    places = nodes.Lab(StateDir(lab.server.state_dir))
    lab.command("bare", "host3")
    settings = "hostname=host3", "ovn-encap-type=geneve", "ovn-encap-ip=198.18.0.3"
    settings += f"ovn-remote=unix:{places.southbound_socket}", "ovn-bridge-datapath-type=netdev"
    keys = (f"external_ids:{setting}" for setting in settings)
    probe.switch_of(lab, "host3").vsctl("set", "Open_vSwitch", ".", *keys)
    eventually(lambda: admin.list("agent", host="host3", alive=True))
    host = Host(lab, "host3")

    def have_it_found_dead():
        ovn.sbctl("--if-exists", "chassis-del", host.agent["id"])
        host.wait_until(alive=False)

    lab.command("kill", "host3")
    have_it_found_dead()
    assert "its agents are yours to start" in operator.follow("host-dead", host.agent)
    places.node("host3").remove()
    have_it_found_dead()
    operator.follow("host-dead", host.agent, otherwise=True)


def test_an_agent_without_a_chassis(ovn, admin, operator):
    chassis = Chassis(ovn)
    agent = Reporter(admin, "ovs", {}, chassis.host).beat().agent
    operator.follow("host-without-chassis", then=chassis.register)
    remove(chassis)
    admin.delete("agent", agent)


def remove(chassis):
    chassis.unregister()
    chassis.wait_until(alive=False)
    chassis.ovn.admin.delete("agent", {"id": chassis.id})


def test_a_gateway_gets_hosts_an_address_and_a_next_hop(admin, operator, hosts):
    for host in hosts:
        host[OPTIONS] = "availability-zones=west"
        host.wait_until(agent_type="OVN Controller agent")
    outside = routers.external(admin, physnet="physnet0")
    router = routers.new_router(admin, routers.gateway(outside))
    operator.follow("gateway-down", "No enabled gateway host")
    operator.follow("gateway-without-backup", router)
    assert {host[OPTIONS] for host in hosts} == {f"{GATEWAY},availability-zones=west"}
    operator.follow("gateway-down", "has no address", NEW_CIDR="172.24.0.0/24")
    admin.update("subnet", {"id": admin.show("network", outside)["subnets"][0]}, gateway_ip=None)
    operator.follow("gateway-down", "no gateway_ip", UPSTREAM_IP="172.24.0.1")
    operator.see_go("gateway-down")
    routers.delete_router(admin, router)

    router = routers.new_router(admin, routers.gateway(outside), availability_zone_hints=["west"])
    for host in hosts:
        host[OPTIONS] = f"{GATEWAY},availability-zones=east"
        host.wait_until(availability_zone="east")
    operator.follow("zone-without-host", router)
    assert hosts[0][OPTIONS] == f"{GATEWAY},availability-zones=east:west"
    routers.delete_router(admin, router)


def test_a_controller_that_lags_or_is_gone(ovn, admin, operator):
    heard = f"UPDATE ovn_leader SET heard_at = {time.time()} + {{}}"
    with ExitStack() as pause:
        pause.enter_context(ovn.controller_paused())
        admin.network()
        wind_clocks(ovn.server, "UPDATE marks SET marked_at = marked_at - 60", heard.format(600))
        operator.follow("ovn-lag", then=pause.close)
        pause.enter_context(ovn.controller_paused())
        wind_clocks(ovn.server, heard.format(-60))
        assert "No controller leads" in operator.follow("ovn-out-of-step", then=pause.close)


def test_a_stalled_northd(ovn, operator):
    def after_long_silence():
        """Before each look, since an answer that was on its way ends the silence."""
        wind_clocks(
            ovn.server,
            "UPDATE agents SET heartbeat_timestamp = '2020-01-01 00:00:00'",
            "UPDATE facts SET value = '0' WHERE name = 'ovn_steady_since'",
        )

    with paused(stalled := ovn.pid("northd")):
        operator.follow(
            "ovn-northd-stalled",
            provoke=after_long_silence,
            then=lambda: ovn.nbctl("--wait=hv", "sync"),  # in place of the next heartbeat
        )
    assert ovn.pid("northd") not in (None, stalled)


def test_rows_of_others(ovn, admin, operator):
    with ovn.controller_paused():
        port = admin.port(admin.network())
        ovn.nbctl("ls-add", "theirs", "--", "lsp-add", "theirs", port["id"])
    assert "(theirs)" in operator.follow("ovn-refused", then=lambda: ovn.nbctl("ls-del", "theirs"))
    ovn.settle()
    later = "UPDATE ovn_leader SET repaired_at = repaired_at - 600"
    wind_clocks(ovn.server, later)  # so that the finding is of this change
    ovn.nbctl("lsp-set-addresses", port["id"], "unknown")
    operator.follow("ovn-drift", then=lambda: wind_clocks(ovn.server, later))


def test_metadata_agents(ovn, admin, operator, hosts):
    def says(problem):
        keys = f'external_ids:"{HEARTBEAT_KEY}"="{len(problem)}"', f'external_ids:"{PROBLEM_KEY}"'
        ovn.sbctl("set", "Chassis_Private", far.id, keys[0], f'{keys[1]}="{problem}"')

    far = Chassis(ovn).register()
    says("Nova refuses its secret.")
    operator.follow("metadata-failing", far.host, then=lambda: says(""))
    remove(far)
    wind_clocks(ovn.server, f"UPDATE agents SET alive = false WHERE host = '{far.host}'")
    operator.follow("metadata-leftover", far.host)

    admin.port(admin.network(), {HOST: "host1"})
    operator.follow("metadata-unserved", hosts[0].agent)
