"""Adding, changing and removing a router's gateways."""

import uuid

import pytest

from tests.api.helpers import FORBIDDEN, outcomes, race
from tests.support.routers import (
    ECMP_AND_BFD,
    act,
    change_gateways,
    external,
    floating_ip,
    gateway,
    new_router,
    paths,
    public_addresses,
)


@pytest.fixture
def one(admin):
    return external(admin, "172.24.1.0/24")


@pytest.fixture
def two(admin):
    return external(admin, "172.24.2.0/24")


def changed(client, router, verb, *gateways):
    return change_gateways(client, router, verb, *gateways).ok()["router"]


def test_the_first_gateway_is_the_gateway_info(admin, one, two):
    router = new_router(admin, gateway(one), gateway(two), gateway(one))
    assert public_addresses(router) == ["172.24.1.2", "172.24.2.2", "172.24.1.3"]
    assert router["external_gateway_info"] == router["external_gateways"][0] | {"enable_snat": True}
    assert paths(admin, router, "default_route") == [True, False, False]

    info = gateway(two, "172.24.2.9") | {"enable_snat": False}
    router = admin.update("router", router, external_gateway_info=info, **ECMP_AND_BFD)
    assert public_addresses(router) == ["172.24.2.9", "172.24.2.2", "172.24.1.3"]
    assert router["enable_snat"] is False
    assert paths(admin, router, "default_route") == [True] * 3


@pytest.mark.parametrize("by_action", [True, False])
def test_another_is_promoted_when_the_first_goes(admin, one, two, by_action):
    router = new_router(admin, gateway(one), gateway(two))
    second = paths(admin, router, "port_id")[1]
    if by_action:
        router = changed(admin, router, "remove", gateway(one))
    else:
        router = admin.update("router", router, external_gateway_info={})
    assert router["external_gateway_info"]["network_id"] == two["id"]
    assert paths(admin, router, "port_id") == [second]
    router = changed(admin, router, "add", gateway(one))
    assert public_addresses(router) == ["172.24.2.2", "172.24.1.2"]


def test_reordering_and_readdressing_keep_the_ports(admin, one, two):
    router = new_router(admin, gateway(one), gateway(one), gateway(two))
    a, b, c = paths(admin, router, "port_id")
    router = changed(
        admin, router, "update", gateway(two), gateway(one, "172.24.1.3"), gateway(one)
    )
    assert public_addresses(router) == ["172.24.2.2", "172.24.1.3", "172.24.1.2"]
    assert paths(admin, router, "port_id") == [c, b, a]

    router = changed(admin, router, "update", gateway(two, "172.24.2.77"))
    assert public_addresses(router) == ["172.24.2.77"]
    assert [port["id"] for port in admin.list("port", device_id=router["id"])] == [c]
    assert changed(admin, router, "update")["external_gateway_info"] is None


@pytest.mark.parametrize("verb", ["add", "update"])
def test_an_action_with_one_bad_item_changes_nothing(admin, one, two, verb):
    router = new_router(admin, gateway(one))
    taken = admin.port(two, fixed_ips=[{"ip_address": "172.24.2.50"}])["fixed_ips"][0]["ip_address"]
    refusals = [
        (gateway(admin.network("10.0.0.0/24")), (400, "BadRequest")),
        (gateway(external(admin, "172.24.2.0/25")), (400, "BadRequest")),
        (gateway({"id": str(uuid.uuid4())}), (404, "NetworkNotFound")),
        (gateway(two, taken), (409, "IpAddressAlreadyAllocated")),
        (gateway(two, "10.0.0.9"), (400, "InvalidIpForNetwork")),
        ({"network": two["id"]}, (400, "HTTPBadRequest")),
    ]

    def state():
        return admin.show("router", router), admin.list("port", network_id=[one["id"], two["id"]])

    before = state()
    for bad, refusal in refusals:
        assert change_gateways(admin, router, verb, gateway(two), bad).refusal == refusal
    assert state() == before
    changed(admin, router, verb, gateway(two))
    assert state() != before


def test_removal_must_name_exactly_one_gateway(admin, one, two):
    router = new_router(admin, gateway(one), gateway(one))
    by_subnet = gateway(one) | {"external_fixed_ips": [{"subnet_id": one["subnets"][0]}]}
    good = gateway(one, "172.24.1.2")
    for items, status in ([good, gateway(two)], 404), ([gateway(one)], 400), ([by_subnet], 400):
        reply = change_gateways(admin, router, "remove", *items)
        assert reply.refusal == (status, "UnableToMatchGateways")
    assert admin.show("router", router) == router
    assert public_addresses(changed(admin, router, "remove", good)) == ["172.24.1.3"]
    assert changed(admin, router, "remove", by_subnet)["external_gateways"] == []


@pytest.mark.parametrize("verb", ["add", "update", "remove"])
def test_a_body_needs_a_list(admin, verb):
    router, action = admin.create("router"), f"{verb}_external_gateways"
    for body in {}, {"router": {}}, {"router": {"external_gateways": "x"}}:
        assert act(admin, router, action, body).status == 400
    assert act(admin, router, action, {"router": {"external_gateways": {}}}).status == 200


def test_gateways_are_limited_even_when_added_at_once(admin, one):
    router = new_router(admin, *[gateway(one)] * 13)
    replies = race([lambda: change_gateways(admin, router, "add", gateway(one))] * 6)
    assert outcomes(replies) == {(200, None): 3, (400, "BadRequest"): 3}
    assert len(set(public_addresses(admin.show("router", router)))) == 16


def test_a_gateway_stays_while_a_floating_ip_or_a_route_needs_it(admin, one, two):
    inside = admin.network("10.0.0.0/24")
    router = new_router(admin, gateway(one), gateway(two), inside=[inside])
    floating = floating_ip(admin, two, admin.port(inside))
    admin.update("router", router, routes=[{"destination": "10.9.0.0/16", "nexthop": "172.24.1.9"}])
    for network, kind in (
        (one, "RouterInterfaceInUseByRoute"),
        (two, "RouterExternalGatewayInUseByFloatingIp"),
    ):
        assert change_gateways(admin, router, "remove", gateway(network)).refusal == (409, kind)
    admin.delete("floatingip", floating)
    admin.update("router", router, routes=[])
    assert changed(admin, router, "update")["external_gateways"] == []


def test_members_add_gateways_and_admins_choose_the_rest(admin, member, one, two):
    router = new_router(member, gateway(one), gateway(two))
    for item in gateway(one, "172.24.1.9"), gateway(one) | {"enable_snat": False}:
        assert change_gateways(member, router, "add", item).refusal == FORBIDDEN
        changed(admin, router, "add", item)
    for field in ECMP_AND_BFD:
        assert member.put("router", router, {field: True}).refusal == FORBIDDEN
        assert member.post("router", {field: True}).refusal == FORBIDDEN
        assert admin.update("router", router, {field: True})[field]
    as_admin, as_member = (c.show("router", router)["gateway_paths"][0] for c in (admin, member))
    assert as_admin.keys() - as_member.keys() == {"host", "hosts"}
    assert change_gateways(member, admin.create("router"), "add", gateway(one)).status == 404
