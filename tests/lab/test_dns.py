"""OVN answers for the names of ports, in place of whichever resolver a guest asks."""

from ipaddress import ip_address

import pytest

from tests.support import probe
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def guest(shared_lab):
    network = shared_lab.admin.network("10.0.0.0/24", "fd00::/64", dns_domain="example.org.")
    with probe.booting(shared_lab) as boot:
        yield boot("guest", shared_lab.admin.port(network), "host1")


@pytest.fixture
def admin(shared_lab):
    return shared_lab.admin


@pytest.fixture
def named(admin, guest):
    """A port with a name, which needs no guest."""
    port = admin.port({"id": guest.port["network_id"]}, dns_name="db")
    yield port
    admin.remove("port", port)


@pytest.fixture(params=[4, 6], ids=["IPv4", "IPv6"])
def expect(request, shared_lab, guest):
    resolver = {4: "10.0.0.53", 6: "fd00::53"}[request.param]
    guest.run("ip", "neighbour", "replace", resolver, "lladdr", "02:00:00:00:00:53", "dev", "eth0")

    def expect(answers, unknown=()):
        probe.apply_changes(shared_lab)
        for (name, kind), record in answers.items():
            found = eventually(lambda: guest.resolve(name, kind, resolver), what=name)  # noqa: B023
            assert found == {record}
        assert [name for name in unknown if guest.resolve(name, "A", resolver)] == []

    return expect


def addresses(port):
    return [fixed_ip["ip_address"] for fixed_ip in port["fixed_ips"]]


def test_a_name_resolves_alone_and_in_its_domains_and_its_addresses_resolve_back(named, expect):
    four, six = addresses(named)
    names = "db", "db.example.org", "db.openstacklocal", "DB.Example.ORG"
    expect(
        {(name, "A"): four for name in names}
        | {(name, "AAAA"): six for name in names}
        | {(ip_address(one).reverse_pointer, "PTR"): "db.example.org" for one in (four, six)}
    )


def test_answers_follow_the_port(admin, named, expect):
    address = "10.0.0.77"
    changes = {"dns_name": "Store", "dns_domain": "own.example."}
    expect({("db", "A"): addresses(named)[0]})
    admin.update("port", named, changes, fixed_ips=[{"ip_address": address}])
    expect({("store.own.example", "A"): address}, unknown=["db", "store.example.org"])


def test_a_name_is_known_only_on_its_own_network(admin, named, expect):
    admin.port(admin.network("10.0.0.0/24"), dns_name="elsewhere")
    expect({("db", "A"): addresses(named)[0]}, unknown=["elsewhere"])
