"""What a router or a floating IP uses cannot be taken from under it."""

from types import SimpleNamespace

import pytest

from tests.api.helpers import fixed
from tests.support import routers


@pytest.fixture
def site(admin):
    outside, inside = routers.external(admin, "172.24.1.0/24"), admin.network("10.0.0.0/24")
    router = routers.new_router(admin, routers.gateway(outside), inside=[inside])
    port = admin.port(inside)
    floating = routers.floating_ip(admin, outside, port)
    subnet = {"id": inside["subnets"][0]}
    return SimpleNamespace(
        outside=outside, inside=inside, subnet=subnet, router=router, port=port, floating=floating
    )


def test_service_ports_change_only_through_their_owner(admin, site):
    owned = admin.list("port", device_id=[site.router["id"], site.floating["id"]])
    assert len(owned) == 3
    for port in owned:
        assert admin.remove("port", port).refusal == (409, "ServicePortInUse")
        for changes in {"device_id": ""}, {"device_owner": ""}, {"fixed_ips": []}:
            assert admin.put("port", port, changes).refusal == (409, "ServicePortInUse")
        assert admin.update("port", port, name="renamed")["name"] == "renamed"


def test_an_external_subnets_gateway_is_no_routers_or_floating_address(admin, site):
    subnet, [own] = {"id": site.outside["subnets"][0]}, routers.public_addresses(site.router)
    pools = [{"start": "172.24.1.100", "end": "172.24.1.200"}]
    for address in own, site.floating["floating_ip_address"]:
        reply = admin.put("subnet", subnet, gateway_ip=address, allocation_pools=pools)
        assert reply.refusal == (409, "GatewayIpInUse")
    next_hop = routers.gateway(site.outside, "172.24.1.1")
    assert admin.post("router", external_gateway_info=next_hop).refusal == (400, "BadRequest")
    for verb in "add", "update":
        reply = routers.change_gateways(admin, site.router, verb, next_hop)
        assert reply.refusal == (400, "BadRequest")


def test_subnets_and_networks_stay_until_the_router_goes(admin, site):
    admin.delete("port", site.port)
    attempts = [
        lambda: admin.put("subnet", site.subnet, gateway_ip=None),
        lambda: admin.remove("subnet", site.subnet),
        lambda: admin.remove("network", site.inside),
        lambda: admin.put("network", site.outside, {"router:external": False}),
        lambda: admin.remove("network", site.outside),
    ]
    assert [attempt().status for attempt in attempts] == [409] * 5
    assert admin.remove("router", site.router).refusal == (409, "RouterInUse")
    admin.delete("floatingip", site.floating)
    routers.delete_router(admin, site.router)
    assert [attempt().status for attempt in attempts] == [200, 204, 204, 200, 204]


def test_a_floating_ip_holds_its_address_and_interface_but_not_its_port(admin, site):
    reply = admin.put("port", site.port, fixed("10.0.0.99"))
    assert reply.refusal == (409, "FixedIpInUseByFloatingIp")
    detach = admin, site.router, "remove_router_interface", {"subnet_id": site.subnet["id"]}
    assert routers.act(*detach).refusal == (409, "RouterInterfaceInUseByFloatingIP")

    admin.delete("port", site.port)
    floating = admin.show("floatingip", site.floating)
    assert (floating["port_id"], floating["router_id"], floating["status"]) == (None, None, "DOWN")
    routers.act(*detach).ok()


def test_an_address_has_one_floating_ip_on_a_router(admin, site):
    other = routers.external(admin, "172.24.2.0/24")
    fields = {"floating_network_id": other["id"], "port_id": site.port["id"]}
    assert admin.post("floatingip", fields).refusal == (404, "ExternalGatewayForFloatingIPNotFound")
    routers.change_gateways(admin, site.router, "add", routers.gateway(other)).ok()
    assert admin.post("floatingip", fields).refusal == (409, "FloatingIPPortAlreadyAssociated")
    admin.delete("floatingip", site.floating)
    assert admin.create("floatingip", fields)["router_id"] == site.router["id"]


def test_extra_routes_are_added_together_or_not_at_all(admin, site):
    def change(verb, *next_hops):
        listed = [{"destination": "10.9.0.0/16", "nexthop": next_hop} for next_hop in next_hops]
        return routers.act(
            admin, site.router, f"{verb}_extraroutes", {"router": {"routes": listed}}
        )

    for bad in "10.5.0.1", "10.0.0.1", "fd00::1":
        assert change("add", "10.0.0.7", bad).refusal == (400, "InvalidRoutes")
    assert admin.show("router", site.router)["routes"] == []
    for _ in range(2):
        assert len(change("add", "10.0.0.7", "10.0.0.8").ok()["router"]["routes"]) == 2
    [left] = change("remove", "10.0.0.7", "10.0.0.9").ok()["router"]["routes"]
    assert left["nexthop"] == "10.0.0.8"
