"""The way back, virtual IPs and zones, as traces tell them. The hosts are only rows in OVN."""

from itertools import count

import pytest

from tests.api.helpers import fixed
from tests.doctor.helpers import Doctor, wind_clocks
from tests.identity.test_openstack_client import openstack
from tests.support import routers
from tests.support.ovn import Chassis, managed_ovn
from tests.support.waiting import eventually

OUTSIDE = "203.0.113.1"


class Site:
    """One gateway host, in the zone east, so that no gateway ever moves."""

    def __init__(self, ovn):
        self.ovn, self.admin, self._numbers = ovn, ovn.admin, count(1)
        options = "enable-chassis-as-gw,availability-zones=east"
        self.host = Chassis(ovn, "east1", "public:br-ex", options).register()
        self.public = routers.external(self.admin, "172.24.0.0/24", physnet="public", name="public")
        self.open = self.admin.create("security_group", name="open")
        rule = {"security_group_id": self.open["id"], "direction": "ingress"}
        self.admin.create("security_group_rule", rule)

    def network(self):
        return self.admin.network(f"10.{next(self._numbers)}.0.0/24")

    def port(self, network, **fields):
        return self.admin.port(network, {"security_groups": [self.open["id"]], **fields})

    def router(self, network, gateways=1, **fields):
        ways_out = [routers.gateway(self.public)] * gateways
        router = routers.new_router(self.admin, *ways_out, inside=[network], **fields)
        for port_id in routers.paths(self.admin, router, "port_id"):
            self.host.claim({"id": f"cr-lrp-{port_id}"})
        eventually(lambda: set(routers.paths(self.admin, router, "status")) == {"ACTIVE"})
        return router

    def floating_ip(self, port):
        return routers.floating_ip(self.admin, self.public, port)["floating_ip_address"]

    def trace(self, *ends, **protocol):
        self.ovn.sync()
        return Doctor(self.admin).trace(*ends, **protocol)

    def way_back(self, *ends, **protocol):
        there = self.trace(*ends, **protocol)
        assert there["outcome"] == "delivered", there["text"]
        return "\n".join(step["text"] for step in there["way_back"]["steps"])


@pytest.fixture(scope="module")
def site(ovn_tools):
    with managed_ovn() as ovn:
        yield Site(ovn)
        assert "Traceback" not in ovn.server.log


def address_of(port):
    return port["fixed_ips"][0]["ip_address"]


def test_the_way_back_undoes_each_translation(site):
    router = site.router(network := site.network(), name="edge")
    client, server = site.port(network, name="client"), site.port(network)
    [public], floating = routers.public_addresses(router), site.floating_ip(server)
    assert site.way_back(client, floating, tcp=80).splitlines()[1:] == [
        "Let out by security group open, as a reply",
        "Routed by router edge to network public: 172.24.0.0/24",
        "Out by the gateway of router edge on network public, on east1",
        f"DNAT undone: the source {address_of(server)} becomes {floating}",
        "In by the gateway of router edge on network public, on east1",
        f"SNAT undone: the destination {public} becomes {address_of(client)}",
        f"Routed by router edge to network {network['id']}: {address_of(client)[:-1]}0/24",
        "Let in by security group open, as a reply",
        "Delivered to port client.",
    ]
    assert site.way_back(client, OUTSIDE, udp=53).endswith("Delivered to port client.")
    assert f"becomes {floating}\nDelivered to the physical" in site.way_back(OUTSIDE, server)
    assert site.way_back(client, public).startswith("Answered by router edge\nRouted")
    assert site.trace(client, public, tcp=22)["way_back"] is None

    untranslated = {"network_id": site.public["id"], "enable_snat": False}
    site.admin.update("router", router, external_gateway_info=untranslated)
    assert f"routers there send {address_of(client)} to {public}" in site.way_back(client, OUTSIDE)


def test_a_guest_reaches_floating_ips_behind_its_own_two_gateways(site):
    """For each address, northd lets one gateway know the MAC. The other has to ask."""
    site.router(network := site.network(), gateways=2, enable_default_route_ecmp=True)
    client = site.port(network, name="client")
    for floating in [site.floating_ip(site.port(network)) for _ in range(4)]:
        assert site.way_back(client, floating).endswith("Delivered to port client.")
    assert "Use their fixed IPs." in " ".join(site.trace(client, floating)["notes"])


def test_a_reply_that_has_no_route_or_passes_by_the_nat(site):
    near, far = site.network(), site.network()
    client, server = site.port(near), site.port(far)
    router = site.admin.create("router")
    routers.attach(site.admin, router, near)
    side_door = site.port(far)
    routers.act(site.admin, router, "add_router_interface", {"port_id": side_door["id"]}).ok()
    assert f"Dropped: there is no route to {address_of(client)}" in site.way_back(client, server)

    site.router(far)
    neighbour, floating = site.port(site.public, **fixed("172.24.0.200")), site.floating_ip(server)
    shortcut = site.port(site.public, **fixed("172.24.0.201"))
    routers.act(site.admin, router, "add_router_interface", {"port_id": shortcut["id"]}).ok()
    route = {"destination": "172.24.0.200/32", "nexthop": address_of(side_door)}
    site.admin.update("subnet", {"id": far["subnets"][0]}, host_routes=[route])
    wrong = f"it comes from {address_of(server)}, and the sender expects it from {floating}"
    assert wrong in site.way_back(neighbour, floating)


def test_a_stateless_group_drops_a_reply_until_the_advice_is_taken(site):
    group = site.admin.create("security_group", name="plain", stateful=False)
    network = site.network()
    client, server = site.port(network, security_groups=[group["id"]]), site.port(network)
    site.ovn.sync()
    done = site.ovn.server.kaon("trace", client["id"], server["id"], "--tcp", "80")
    assert done.returncode == 0
    _, back = done.stdout.split("\n\nThe reply, from ")
    assert "Dropped: no ingress rule of security group plain" in back

    [advice] = (line for line in back.splitlines() if line.startswith("Try: "))
    openstack(site.ovn.server, advice.removeprefix("Try: openstack "))
    assert "Let in by security group plain, by rule" in site.way_back(client, server, tcp=80)


def test_a_virtual_ip_leads_to_the_parent_that_announced_it(site):
    network = site.network()
    client, virtual = site.port(network), site.port(network, admin_state_up=False)
    pairs = [{"ip_address": address_of(virtual)}]
    parents = [site.port(network, name=name, allowed_address_pairs=pairs) for name in "ab"]
    unheard = site.trace(client, virtual)
    assert (unheard["outcome"], unheard["way_back"]) == ("unknown", None)
    assert "OVN has heard no guest announce" in unheard["text"]
    for parent in parents:
        site.ovn.sbctl("set", "Port_Binding", virtual["id"], f"virtual_parent={parent['id']}")
        arrival = f"port {parent['name']} has announced it\nDelivered to port {parent['name']}."
        assert site.trace(client, virtual)["text"].endswith(arrival)
        assert site.way_back(virtual, client).endswith(arrival)


def test_a_gateway_whose_zone_has_no_host(site):
    Chassis(
        site.ovn, "west1", "other:br-ex", "enable-chassis-as-gw,availability-zones=west"
    ).register()
    east, west = site.network(), site.network()
    site.router(east, availability_zone_hints=["east"])
    assert "on network public, on east1" in site.way_back(site.port(east), OUTSIDE)

    hints = {"availability_zone_hints": ["west"]}
    routers.new_router(site.admin, routers.gateway(site.public), inside=[west], **hints)
    guest = site.port(west)
    site.floating_ip(guest)
    for ends in (guest, OUTSIDE), (OUTSIDE, guest):
        path = site.trace(*ends)
        assert (path["outcome"], path["command"]) == ("dropped", "kaon doctor")
        assert "No gateway host in the router's availability zones" in path["text"]


def test_a_port_on_a_dead_host_is_not_said_to_get_or_send_the_packet(site):
    network, host = site.network(), Chassis(site.ovn).register()
    near, far = site.port(network), site.port(network, **{"binding:host_id": host.host})
    host.claim(far)
    eventually(lambda: site.admin.show("port", far)["status"] == "ACTIVE")
    assert site.trace(near, far)["outcome"] == "delivered"

    with site.ovn.controller_paused():  # in place of waiting for heartbeats
        wind_clocks(site.ovn.server, f"UPDATE agents SET alive = false WHERE id = '{host.id}'")
        traces = [Doctor(site.admin).trace(*ends) for ends in ((near, far), (far, near))]
    host.unregister()
    host.wait_until(alive=False)
    site.admin.delete("port", far)
    site.admin.delete("agent", {"id": host.id})
    for trace in traces:
        assert (trace["outcome"], trace["command"]) == ("unknown", f"kaon doctor {far['id']}")
        assert f"{host.host}, which has stopped reporting" in trace["text"]
