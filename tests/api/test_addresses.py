"""How ports get their fixed IPs."""

import pytest

from tests.api.helpers import INVALID, addresses, fixed, pool

MAC = "fa:16:3e:12:34:56"
FROM_MAC = "f816:3eff:fe12:3456"
NONE_LEFT = 409, "IpAddressGenerationFailure"


def test_a_port_takes_the_lowest_free_address_of_each_family(member):
    network = member.network("fd00::/64", "10.0.0.0/24")
    member.port(network, fixed("10.0.0.3"))
    first, second = member.port(network), member.port(network)
    assert addresses(first) == ["10.0.0.2", "fd00::1"]
    assert addresses(second) == ["10.0.0.4", "fd00::2"]
    member.delete("port", first)
    assert addresses(member.port(network)) == ["10.0.0.2", "fd00::1"]


def test_pools_and_then_subnets_fill_in_order(member):
    network = member.network()
    pools = [pool("10.0.9.20", "10.0.9.20"), pool("10.0.9.10", "10.0.9.10")]
    member.subnet(network, "10.0.9.0/24", allocation_pools=pools)
    member.subnet(network, "10.0.0.0/30")
    taken = [addresses(member.port(network)) for _ in range(3)]
    assert taken == [["10.0.9.10"], ["10.0.9.20"], ["10.0.0.2"]]
    reply = member.post("port", network_id=network["id"])
    assert reply.refusal == NONE_LEFT
    assert "10.0.9.0/24, 10.0.0.0/30" in reply.message
    assert addresses(member.port(network, fixed("10.0.9.99"))) == ["10.0.9.99"]


def test_an_address_that_cannot_be_given_is_refused_on_create_and_on_update(member):
    network = member.network("10.0.0.0/24", "10.0.1.0/24")
    member.port(network, fixed("10.0.0.5"))
    port = member.port(network)
    elsewhere = member.network("10.0.0.0/24")["subnets"][0]
    for fields, refusal in [
        (fixed("10.0.0.5"), (409, "IpAddressAlreadyAllocated")),
        (fixed("10.0.0.6", "10.0.0.6"), (409, "IpAddressAlreadyAllocated")),
        (fixed("10.0.0.2", "10.0.0.2"), (409, "IpAddressAlreadyAllocated")),
        (fixed("10.0.0.0"), (400, "InvalidIpForNetwork")),
        (fixed("10.0.0.255"), (400, "InvalidIpForNetwork")),
        (fixed("10.9.0.5"), (400, "InvalidIpForNetwork")),
        (fixed("::10.0.0.9"), (400, "InvalidIpForNetwork")),
        ({"fixed_ips": [{}]}, INVALID),
        ({"fixed_ips": [{"subnet_id": elsewhere}]}, (404, "SubnetNotFound")),
        (
            {"fixed_ips": [{"subnet_id": network["subnets"][0], "ip_address": "10.0.1.5"}]},
            (400, "InvalidIpForSubnet"),
        ),
    ]:
        assert member.post("port", fields, network_id=network["id"]).refusal == refusal, fields
        assert member.put("port", port, fields).refusal == refusal, fields
    assert member.show("port", port) == port


def test_an_update_keeps_what_still_fits_and_frees_the_rest(member):
    network = member.network("10.0.0.0/24")
    anywhere = {"subnet_id": network["subnets"][0]}
    port = member.port(network, fixed("10.0.0.7"))
    grown = member.update("port", port, fixed_ips=[anywhere, anywhere])
    assert addresses(grown) == ["10.0.0.7", "10.0.0.2"]
    assert addresses(member.update("port", port, fixed("10.0.0.2"))) == ["10.0.0.2"]
    assert addresses(member.port(network, fixed("10.0.0.7"))) == ["10.0.0.7"]


def test_a_port_may_have_no_address(member):
    port = member.port(member.network("10.0.0.0/24"), fixed())
    assert (port["fixed_ips"], port["ip_allocation"]) == ([], "none")
    assert member.port(member.network())["fixed_ips"] == []


@pytest.mark.parametrize(
    ("mode", "host"),
    [("slaac", FROM_MAC), ("dhcpv6-stateless", FROM_MAC), ("dhcpv6-stateful", "1")],
)
def test_the_ipv6_mode_decides_whether_the_address_follows_the_mac(member, mode, host):
    network = member.network("fd00::/64", subnet={"ipv6_address_mode": mode, "ipv6_ra_mode": mode})
    assert addresses(member.port(network, mac_address=MAC)) == [f"fd00::{host}"]


def test_a_slaac_address_comes_and_goes_with_its_subnet_and_follows_the_mac(admin):
    network = admin.network("10.0.0.0/24")
    port, bare = admin.port(network, mac_address=MAC), admin.port(network, fixed())
    subnet = admin.subnet(network, "fd00::/64", ipv6_address_mode="slaac")
    assert addresses(admin.show("port", port)) == ["10.0.0.2", f"fd00::{FROM_MAC}"]
    assert addresses(admin.show("port", bare)) == []
    moved = admin.update("port", port, mac_address="02:00:00:00:00:01")
    assert addresses(moved) == ["10.0.0.2", "fd00::ff:fe00:1"]
    heir = admin.port(network, fixed("10.0.0.9"), mac_address=MAC)
    assert addresses(heir) == ["10.0.0.9", f"fd00::{FROM_MAC}"]
    assert admin.post("port", fixed("fd00::9"), network_id=network["id"]).refusal == INVALID
    admin.delete("subnet", subnet)
    assert addresses(admin.show("port", port)) == ["10.0.0.2"]


def test_service_types_steer_ports_by_their_owner(admin):
    network = admin.network()
    admin.subnet(network, "10.0.0.0/30", service_types=["compute:nova"])
    assert admin.post("port", network_id=network["id"]).refusal == NONE_LEFT
    network = admin.network("10.0.1.0/24")
    admin.subnet(network, "10.0.0.0/30", service_types=["compute:nova"])
    owners = "compute:other", "compute:nova", "compute:nova"
    taken = [addresses(admin.port(network, device_owner=owner)) for owner in owners]
    assert taken == [["10.0.1.2"], ["10.0.0.2"], ["10.0.1.3"]]
