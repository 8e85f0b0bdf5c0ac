"""Which hosts OVN is given: by zones, by an admin's choice, and when a host is disabled."""

import json

import pytest

from tests.api.helpers import provider, unique
from tests.identity.test_openstack_client import openstack
from tests.support import routers
from tests.support.ovn import TRUSTED_TUNNELS, Chassis, managed_ovn
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def shared_ovn(ovn_tools):
    with managed_ovn(config=TRUSTED_TUNNELS) as ovn:
        yield ovn


class Physnet:
    """With an external network, and hosts that no other test's routers can use."""

    def __init__(self, ovn):
        self.ovn, self.admin, self.name = ovn, ovn.admin, unique()
        self.outside = routers.external(self.admin, "192.0.2.0/24", physnet=self.name)

    def hosts(self, *zones, role="gw"):
        options = f"enable-chassis-as-{role},availability-zones="
        return [Chassis(self.ovn, None, f"{self.name}:br", options + z).register() for z in zones]

    def router(self, gateways=1, **fields):
        return routers.new_router(self.admin, *[routers.gateway(self.outside)] * gateways, **fields)

    def lists(self, router):
        """For each gateway its hosts, best first, as OVN has them."""
        self.ovn.settle()
        rows = sorted(self.ovn.rows("Gateway_Chassis"), key=lambda row: -row["priority"])
        ports = routers.paths(self.admin, router, "port_id")
        return [[row["chassis_name"] for row in rows if port in row["name"]] for port in ports]

    def wait_for(self, router, *lists):
        eventually(lambda: self.lists(router) == list(lists), what=f"the hosts {lists}")

    def priorities(self, router):
        agents = self.admin.request("GET", f"/v2.0/routers/{router['id']}/l3-agents").ok()["agents"]
        return {agent["id"]: agent["ha_chassis_priority"] for agent in agents}

    def ask(self, method, agent_id, router, **body):
        path = f"/v2.0/agents/{agent_id}/l3-routers"
        if method == "POST":
            return self.admin.request(method, path, {"router_id": router["id"], **body})
        return self.admin.request(method, f"{path}/{router['id']}", body or None)

    def enable(self, agent_id, is_enabled):
        self.admin.update("agent", {"id": agent_id}, admin_state_up=is_enabled)

    def findings(self, item):
        found = self.admin.request("GET", "/v2.0/kaon/findings").ok()["findings"]
        return {each["check"]: each for each in found if each["object"]["id"] == item["id"]}


@pytest.fixture
def net(shared_ovn):
    yield Physnet(shared_ovn)
    shared_ovn.settle()
    assert "Traceback" not in shared_ovn.server.log


def test_a_gateway_gains_a_backup_in_a_new_zone_and_does_not_move(net):
    net.hosts("a", "a", "a")
    [before] = net.lists(router := net.router())
    assert router["availability_zones"] == ["a"]
    [far] = net.hosts("b")
    net.wait_for(router, [*before[:2], far.id])
    assert net.admin.show("router", router)["availability_zones"] == ["a", "b"]


def test_a_router_keeps_to_its_zones_and_doctor_says_when_they_have_no_host(net):
    inside, outside = net.hosts("east:north", "west")
    router = net.router(availability_zone_hints=["east"])
    assert (net.lists(router), router["availability_zones"]) == ([[inside.id]], ["east"])
    assert net.ask("POST", outside.id, router).refusal == (404, "InvalidL3Agent")
    assert "availability-zones=east" in net.findings(router)["gateway-without-backup"]["remedy"]
    assert "zone-without-host" not in net.findings(router)

    net.enable(inside.id, False)
    net.wait_for(router, ["kaon-no-host"])
    finding = net.findings(router)["zone-without-host"]
    assert "zone east" in finding["cause"]
    assert finding["command"] == f"openstack network agent set --enable -- {inside.id}"
    assert "availability zones" in routers.paths(net.admin, router, "reason")[0]


def test_a_networks_zones_choose_the_hosts_of_its_external_ports(net):
    def serving():
        net.ovn.settle()
        rows = net.ovn.rows("HA_Chassis")
        return {row["chassis_name"] for row in rows if port["id"] in str(row["external_ids"])}

    [near, _], [aside] = net.hosts("near", "far"), net.hosts("far", role="extport-host")
    vlan = provider("vlan", net.name, 7)
    network = net.admin.network("10.0.0.0/24", availability_zone_hints=["near"], **vlan)
    port = net.admin.port(network, {"binding:host_id": "node", "binding:vnic_type": "baremetal"})
    assert serving() == {near.id}
    assert net.findings(network) == {}
    net.enable(near.id, False)
    eventually(lambda: "zone-without-host" in net.findings(network))
    net.ovn.sbctl(
        *["set", "Chassis", aside.id],
        'other_config:ovn-cms-options="enable-chassis-as-extport-host,availability-zones=near"',
    )
    eventually(lambda: serving() == {aside.id})


def test_the_openstack_client_moves_a_router_and_the_scheduler_leaves_it_so(net):
    net.hosts("", "", "")
    router = net.router()
    [[first, second, third]], [new], name = net.lists(router), net.hosts(""), router["id"]
    *_, listed, carried = openstack(
        net.ovn.server,
        f"network agent add router --l3 --ha-chassis-priority 10 {new.id} {name}",
        f"network agent remove router --l3 {first} {name}",
        f"network agent router set --ha-chassis-priority 7 {third} {name}",
        f"network agent list --router {name} -f json --noindent",
        f"router list --agent {new.id} -f value -c ID",
    )
    chosen = {new.id: 10, third: 7, second: 4}
    assert [agent["ID"] for agent in json.loads(listed)] == list(chosen)
    assert net.priorities(router) == chosen
    assert (carried, net.lists(router)) == (name, [list(chosen)])

    net.ask("DELETE", second, router).ok()
    net.enable(new.id, False)
    net.wait_for(router, [third])
    assert new.id in net.findings(router)["gateway-without-backup"]["command"]
    [spare] = net.hosts("")
    assert net.lists(router) == [[third]]
    net.enable(third, False)
    net.wait_for(router, [spare.id])
    assert net.priorities(router) == {new.id: 10, third: 7, spare.id: None}
    net.enable(new.id, True)
    eventually(lambda: routers.paths(net.admin, router, "hosts") == [[new.host]])

    net.admin.request("DELETE", f"/v2.0/routers/{name}/l3-agents").ok()
    [hosts] = routers.paths(net.admin, router, "hosts")
    assert (hosts[0], len(hosts)) == (new.host, 3)


def test_several_gateways_stay_apart_until_a_priority_is_given(net):
    net.hosts("", "", "")
    router = net.router(gateways=2)
    one, two, spare = net.priorities(router)
    net.ask("DELETE", spare, router).ok()
    assert net.lists(router) == [[one, two], [two, one]]
    net.ask("POST", spare, router).ok()
    assert net.lists(router) == [[one, two, spare], [two, one, spare]]
    net.ask("PUT", spare, router, ha_chassis_priority=6).ok()
    assert net.lists(router) == [[spare, one, two]] * 2


def test_what_cannot_be_done_is_refused_and_the_last_host_can_go(net):
    net.hosts("", "")
    router, lone = net.router(), net.admin.create("router")
    (first, second), [plain] = net.priorities(router), net.hosts("", role="nothing")
    [elsewhere], [spare] = Physnet(net.ovn).hosts(""), net.hosts("")
    eventually(lambda: spare.id in net.priorities(router))
    net.ask("DELETE", spare.id, router).ok()
    for method, agent_id, target, priority, refusal in [
        ("POST", first, router, None, (409, "RouterHostedByL3Agent")),
        ("POST", first, lone, None, (409, "RouterDoesntSupportScheduling")),
        ("POST", first, {"id": "gone"}, None, (404, "RouterNotFound")),
        *(("POST", h, router, 1, (404, "InvalidL3Agent")) for h in ("x", plain.id, elsewhere.id)),
        ("POST", spare.id, router, 5, (409, "HAChassisPriorityAlreadyAssigned")),
        ("POST", spare.id, router, 32768, (400, "InvalidHAChassisPriority")),
        ("PUT", second, router, -1, (400, "InvalidHAChassisPriority")),
        ("PUT", second, router, "high", (400, "HTTPBadRequest")),
        ("PUT", spare.id, router, 1, (409, "RouterNotHostedByL3Agent")),
        ("DELETE", spare.id, router, None, (409, "RouterNotHostedByL3Agent")),
    ]:
        assert net.ask(method, agent_id, target, ha_chassis_priority=priority).refusal == refusal
    assert net.priorities(router) == {first: 5, second: 4}

    for host in first, second:
        net.ask("DELETE", host, router).ok()
    assert (net.priorities(router), net.lists(router)) == ({}, [["kaon-no-host"]])
    command = net.findings(router)["gateway-down"]["command"]
    openstack(net.ovn.server, command.removeprefix("openstack "))
    assert list(net.priorities(router).values()) == [5]
