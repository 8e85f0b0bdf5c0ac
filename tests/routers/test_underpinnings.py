"""Routers and floating IPs while what lies under them changes."""

from functools import partial

from tests.api.helpers import race, unique
from tests.support.routers import change_gateways, external, floating_ip, gateway, new_router


def test_a_floating_ip_that_moves_while_its_old_port_is_deleted_arrives(admin):
    public = external(admin, "198.51.100.0/24")
    left, right = admin.network("10.1.0.0/24"), admin.network("10.2.0.0/24")
    new_router(admin, gateway(public), inside=[left, right])
    for _ in range(5):
        old, new = admin.port(left), admin.port(right)
        floating = floating_ip(admin, public, old)
        move = partial(admin.update, "floatingip", floating, port_id=new["id"])
        race([move, partial(admin.delete, "port", old)])
        assert admin.show("floatingip", floating)["port_id"] == new["id"]


def test_the_segment_under_a_gateway_stays(admin):
    public = external(admin, "198.51.100.0/24", physnet=unique())
    router = new_router(admin, gateway(public))
    [segment] = admin.list("segment", network_id=public["id"])
    assert admin.remove("segment", segment).refusal == (409, "SegmentInUse")
    admin.delete("router", router)
    admin.delete("segment", segment)


def test_an_autoconfigured_subnet_that_a_route_needs_stays(admin):
    public = external(admin)
    subnet = admin.subnet(public, "2001:db8::/64", ipv6_address_mode="slaac")
    router = new_router(admin, gateway(public))
    admin.update("router", router, routes=[{"destination": "fd00::/8", "nexthop": "2001:db8::9"}])
    assert admin.remove("subnet", subnet).refusal == (409, "SubnetInUse")
    admin.update("router", router, routes=[])
    admin.delete("subnet", subnet)


def test_a_layout_that_would_lose_a_floating_ips_replies_is_refused(admin):
    one, other = external(admin, "198.51.100.0/24"), external(admin, "203.0.113.0/24")
    inside, refusal = admin.network("10.1.0.0/24"), (409, "FloatingIPGatewayLayoutNotSupported")
    router = new_router(admin, gateway(one), gateway(other), inside=[inside])
    floating = floating_ip(admin, one, port := admin.port(inside))
    assert change_gateways(admin, router, "add", gateway(one)).refusal == refusal

    admin.update("floatingip", floating, port_id=None)
    change_gateways(admin, router, "add", gateway(one)).ok()
    assert admin.put("floatingip", floating, port_id=port["id"]).refusal == refusal
    floating_ip(admin, other, port)


def test_a_gateway_gets_its_address_when_a_subnet_comes_that_fits_its_router(admin):
    public = external(admin)
    waiting = new_router(admin, gateway(public))
    clashing = new_router(admin, gateway(public), inside=[admin.network("198.51.100.0/25")])
    for cidr in "198.51.100.0/24", "203.0.113.0/24", "2001:db8::/64":
        admin.subnet(public, cidr)

    def addresses(router):
        held = admin.show("router", router)["external_gateway_info"]["external_fixed_ips"]
        return [fixed_ip["ip_address"].rstrip("12") for fixed_ip in held]

    assert addresses(waiting) == ["198.51.100.", "2001:db8::"]
    assert addresses(clashing) == ["203.0.113.", "2001:db8::"]
