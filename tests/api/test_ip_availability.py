from tests.api.helpers import fixed, pool

NOUN = "network_ip_availability"


def test_addresses_are_counted_by_subnet_and_by_family(admin):
    network = admin.network("fd00::/48")
    admin.subnet(network, "10.0.0.0/24", allocation_pools=[pool("10.0.0.10", "10.0.0.19")])
    admin.port(network)
    admin.port(network, fixed("10.0.0.11"))
    shown = admin.show(NOUN, network)
    counts = [(s["cidr"], s["used_ips"], s["total_ips"]) for s in shown["subnet_ip_availability"]]
    assert counts == [("fd00::/48", 1, 2**80 - 1), ("10.0.0.0/24", 2, 10)]
    assert (shown["used_ips"], shown["total_ips"]) == (3, 2**80 + 9)
    details = {
        **{"total_ips_in_subnet": 2**80 + 254, "total_ips_in_allocation_pool": 2**80 + 9},
        **{"used_ips_in_subnet": 3, "used_ips_in_allocation_pool": 3},
    }
    assert shown["ip_availability_details"] == details
    [ipv4] = admin.list(NOUN, network_id=network["id"], ip_version=4)
    assert (ipv4["used_ips"], ipv4["total_ips"]) == (2, 10)
    admin.port(network, fixed("10.0.0.9"))
    of_subnet = admin.show(NOUN, network)["subnet_ip_availability"][1]["ip_availability_details"]
    assert of_subnet == dict(zip(details, [254, 10, 3, 2], strict=True))


def test_a_network_without_subnets_has_no_addresses(admin):
    network = admin.network()
    shown = admin.show(NOUN, network)
    assert (shown["used_ips"], shown["total_ips"], shown["subnet_ip_availability"]) == (0, 0, [])
    assert admin.list(NOUN, network_id=network["id"], ip_version=4) == []
