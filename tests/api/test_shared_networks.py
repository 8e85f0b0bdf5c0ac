"""What one project's guests on a shared network cannot do to the others."""

import pytest

from tests.api.helpers import FORBIDDEN, INVALID, grant
from tests.support.routers import act, external, gateway, new_router


@pytest.fixture
def shared(admin):
    return admin.network("10.0.0.0/24", shared=True)


def test_one_port_cannot_drain_the_subnet(member, shared):
    def asking(count):
        wanted = [{"subnet_id": shared["subnets"][0]}] * count
        return member.post("port", network_id=shared["id"], fixed_ips=wanted)

    assert asking(9).refusal == FORBIDDEN
    assert len(asking(8).ok()["port"]["fixed_ips"]) == 8


def test_a_floating_ip_never_goes_through_a_strangers_router(admin, member, stranger, shared):
    public = external(admin, "198.51.100.0/24")

    def router_of(client):
        router = new_router(client, gateway(public))
        act(client, router, "add_router_interface", {"port_id": client.port(shared)["id"]}).ok()
        return router

    router_of(stranger)
    wanted = {"floating_network_id": public["id"], "port_id": member.port(shared)["id"]}
    refusal = member.post("floatingip", wanted).refusal
    assert refusal == (404, "ExternalGatewayForFloatingIPNotFound")
    own = router_of(member)
    assert member.create("floatingip", wanted)["router_id"] == own["id"]


def test_only_an_admin_takes_a_floating_ip_outside_the_pools(server, admin):
    public, manager = external(admin, "198.51.100.0/24"), server.user("manager")

    def taking(client, address):
        return client.post(
            "floatingip", floating_network_id=public["id"], floating_ip_address=address
        )

    assert taking(manager, "198.51.100.1").refusal == FORBIDDEN
    taking(manager, "198.51.100.9").ok()
    taking(admin, "198.51.100.1").ok()


def test_a_target_project_may_be_written_with_hyphens(member, stranger):
    network, plain = member.network(), stranger.project_id
    hyphenated = "-".join([plain[:8], plain[8:12], plain[12:16], plain[16:20], plain[20:]])
    assert (
        member.create("rbac_policy", grant("network", network, hyphenated))["target_tenant"]
        == plain
    )
    assert stranger.show("network", network)["shared"]


def test_subnets_that_address_every_port_are_few(member):
    network = member.network()
    slaac = {"network_id": network["id"], "ip_version": 6, "ipv6_address_mode": "slaac"}
    member.create_many("subnet", [slaac | {"cidr": f"fd00:{n}::/64"} for n in range(16)])
    assert member.post("subnet", slaac, cidr="fd01::/64").refusal == INVALID
