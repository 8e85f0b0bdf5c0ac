"""Security groups and port security, with packets. The client and the server are on two hosts."""

import socket
from functools import partial

import pytest

from tests.doctor.helpers import Doctor
from tests.support import probe
from tests.support.probe import Claim, Ping, Tcp, Udp

OTHER_MAC = "02:00:00:00:00:99"
# Addresses in the guests' subnets that no port has.
SPARE = {4: "10.0.0.200", 6: "fd00::200"}
BLOCK = {4: "10.0.0.128/28", 6: "fd00::1:0/112"}
IN_BLOCK = {4: "10.0.0.130", 6: "fd00::1:5"}
HOST_BITS = {4: 32, 6: 128}
ECHO_REQUEST = {4: 8, 6: 128}


@pytest.fixture(scope="module")
def admin(shared_lab):
    """In a new project: other files leave ports with the same addresses in the default group."""
    return shared_lab.server.project("admin")


@pytest.fixture(scope="module")
def guests(shared_lab, admin):
    network = admin.network("10.0.0.0/24", "fd00::/64")
    with probe.booting(shared_lab) as boot:
        places = {"client": "host1", "server": "host2", "neighbour": "host2"}
        yield [boot(name, admin.port(network), host) for name, host in places.items()]


@pytest.fixture(params=[4, 6], ids=["IPv4", "IPv6"])
def ip(request):
    return request.param


@pytest.fixture
def expect(shared_lab):
    return partial(probe.expect, shared_lab)


@pytest.fixture
def group(admin, ip):
    """Makes a group with just these rules, which are for ingress unless they say otherwise."""

    def make(*rules, **fields):
        group = admin.create("security_group", fields)
        for rule in group["security_group_rules"]:
            admin.delete("security_group_rule", rule)
        common = {"security_group_id": group["id"], "direction": "ingress", "ethertype": f"IPv{ip}"}
        for rule in rules:
            admin.create("security_group_rule", common | rule)
        return group

    return make


@pytest.fixture
def join(admin):
    def join(guest, *groups, **fields):
        fields = {"port_security_enabled": True, "allowed_address_pairs": [], **fields}
        admin.update("port", guest.port, fields, security_groups=[g["id"] for g in groups])

    return join


@pytest.fixture(autouse=True)
def all_open(guests, group, join):
    """Each test starts with every guest in a group that allows everything."""
    everything = group({}, EGRESS)
    for guest in guests:
        join(guest, everything)
    return everything


EGRESS = {"direction": "egress"}


def ports(protocol, low, high=None):
    return {"protocol": protocol, "port_range_min": low, "port_range_max": high or low}


def test_the_default_group_admits_only_its_members(guests, ip, admin, join, expect):
    client, server, neighbour = guests
    [default] = admin.list("security_group", name="default", project_id=admin.project_id)
    join(client, default)
    join(server, default)
    expect(
        [Tcp(client, server, ip, 80), Ping(server, client, ip), Tcp(server, neighbour, ip, 80)],
        [Tcp(neighbour, server, ip, 80), Ping(neighbour, client, ip)],
    )


def test_the_hosts_survive_a_connection_that_is_tried_again(shared_lab, guests, ip, expect):
    """Open vSwitch 3.1.0 aborts on that, unless the lab withholds its NAT that changes nothing."""
    client, server, _ = guests
    expect([Tcp(client, server, ip, 80)])
    switches = [probe.switch_of(shared_lab, host) for host in ("host1", "host2")]
    processes = [switch.namespace() for switch in switches]
    for _ in range(4):
        with client.socket(probe.FAMILY[ip], socket.SOCK_STREAM) as again:
            again.bind(("", 999))
            again.settimeout(20)
            with pytest.raises(ConnectionRefusedError):
                again.connect((server.addresses[ip], 9))
    assert [switch.namespace() for switch in switches] == processes


def test_a_port_with_no_rule_neither_sends_nor_receives(guests, ip, join, expect):
    client, server, neighbour = guests
    join(server)
    expect(
        [Udp(client, neighbour, ip), Udp(neighbour, client, ip)],
        [Udp(client, server, ip), Udp(server, client, ip), Udp(neighbour, server, ip)],
    )


def test_a_rule_admits_its_protocol_and_ports_until_it_is_deleted(
    guests, ip, admin, group, join, expect
):
    client, server, _ = guests
    web = group(ports("tcp", 8000, 8002), ports("udp", 5000))
    join(server, web)  # its replies need no egress rule
    tcp, udp = partial(Tcp, client, server, ip), partial(Udp, client, server, ip)
    other_family = Udp(client, server, 10 - ip, 5000)
    expect(
        [tcp(8000), tcp(8001), tcp(8002), udp(5000)],
        [tcp(7999), tcp(8003), tcp(5000), udp(8000), Ping(client, server, ip), other_family],
    )

    [rule] = admin.list("security_group_rule", security_group_id=web["id"], protocol="tcp")
    admin.delete("security_group_rule", rule)
    expect([udp(5000)], [tcp(8000)])


def test_a_rule_admits_its_cidr_and_groups_add_up(guests, ip, group, join, expect):
    client, server, neighbour = guests
    only_client = {"remote_ip_prefix": f"{client.addresses[ip]}/{HOST_BITS[ip]}"}
    subnet = {"remote_ip_prefix": {4: "10.0.0.0/24", 6: "fd00::/64"}[ip]}
    join(server, group(only_client), group(subnet | ports("tcp", 22)))
    expect(
        [Tcp(client, server, ip, 80), Tcp(neighbour, server, ip, 22)],
        [Tcp(neighbour, server, ip, 80)],
    )


def test_a_rule_admits_its_icmp_type_and_code(guests, ip, group, join, expect):
    client, server, neighbour = guests
    echo = {"protocol": "icmp", "port_range_min": ECHO_REQUEST[ip]}
    join(server, group(echo | {"port_range_max": 0}))
    join(neighbour, group(echo | {"port_range_max": 1}, echo | {"port_range_min": 3}))
    expect([Ping(client, server, ip)], [Ping(client, neighbour, ip), Udp(client, server, ip)])


def test_egress_rules_limit_what_a_port_starts(guests, ip, group, join, expect):
    client, server, neighbour = guests
    to_server = {"remote_ip_prefix": f"{server.addresses[ip]}/{HOST_BITS[ip]}"}
    join(client, group(EGRESS | to_server | ports("tcp", 80), ports("tcp", 22)))
    expect(
        [Tcp(client, server, ip, 80), Tcp(neighbour, client, ip, 22)],
        [Tcp(client, server, ip, 81), Tcp(client, neighbour, ip, 80), Ping(client, server, ip)],
    )


def test_a_remote_group_follows_its_membership(guests, ip, group, join, expect):
    client, server, neighbour = guests
    friends, outsiders = group(EGRESS), group(EGRESS)
    join(server, group({"remote_group_id": friends["id"]}))
    for friend, outsider in (client, neighbour), (neighbour, client):
        join(friend, friends)
        join(outsider, outsiders)
        expect([Tcp(friend, server, ip, 80)], [Tcp(outsider, server, ip, 80)])


def test_an_address_group_follows_its_members(guests, ip, admin, group, join, expect):
    client, server, neighbour = guests

    def cidrs(guest):
        return [f"{address}/{HOST_BITS[version]}" for version, address in guest.addresses.items()]

    friends = admin.create("address_group", addresses=cidrs(client))
    join(server, group({"remote_address_group_id": friends["id"]}))
    expect([Tcp(client, server, ip, 80)], [Tcp(neighbour, server, ip, 80)])

    for action, guest in ("add", neighbour), ("remove", client):
        path = f"/v2.0/address-groups/{friends['id']}/{action}_addresses"
        admin.request("PUT", path, {"addresses": cidrs(guest)}).ok()
    expect([Tcp(neighbour, server, ip, 80)], [Tcp(client, server, ip, 80)])


def test_a_stateless_group_needs_a_rule_each_way(admin, guests, ip, group, join, expect):
    def traced_reply():
        return Doctor(admin).trace(client.port, server.addresses[ip], tcp=80)["way_back"]["outcome"]

    client, server, neighbour = guests
    inward = ports("tcp", 80), ports("udp", 80)
    join(server, group(*inward, stateful=False))
    expect(
        [Udp(client, server, ip, 80)],
        [Tcp(client, server, ip, 80), Tcp(neighbour, server, ip, 80), Udp(client, server, ip, 81)],
    )
    assert traced_reply() == "dropped"
    join(server, group(*inward, EGRESS | {"protocol": "tcp"}, stateful=False))
    expect(
        [Tcp(client, server, ip, 80), Tcp(neighbour, server, ip, 80)],
        [Tcp(client, server, ip, 81), Tcp(server, client, ip, 80)],
    )
    assert traced_reply() == "delivered"


def test_a_spoofed_address_or_mac_is_dropped(guests, ip, expect):
    client, server, neighbour = guests
    impostors = [
        client.posing_as(SPARE[ip]),
        client.posing_as(neighbour.addresses[ip]),
        client.posing_as(mac=OTHER_MAC),
        client.posing_as(neighbour.addresses[ip], mac=neighbour.mac),
    ]
    expect(
        [Udp(client, server, ip), Claim(client, server, ip)],
        [flow(impostor, server, ip) for impostor in impostors for flow in (Udp, Claim)],
    )


def test_allowed_address_pairs_pass_both_ways(guests, ip, all_open, join, expect):
    client, server, _ = guests
    behind = {4: "10.0.0.201", 6: "fd00::201"}[ip]
    pairs = [
        {"ip_address": SPARE[ip]},
        {"ip_address": BLOCK[ip]},
        {"ip_address": behind, "mac_address": OTHER_MAC},
    ]
    join(client, all_open, allowed_address_pairs=pairs)
    allowed = [
        client,
        client.posing_as(SPARE[ip]),
        client.posing_as(IN_BLOCK[ip]),
        client.posing_as(behind, mac=OTHER_MAC),
    ]
    crossed = [client.posing_as(behind), client.posing_as(SPARE[ip], mac=OTHER_MAC)]

    def both_ways(aliases):
        return [Udp(*ends, ip) for alias in aliases for ends in ((alias, server), (server, alias))]

    expect(both_ways(allowed) + [Claim(alias, server, ip) for alias in allowed], both_ways(crossed))
    join(client, all_open)
    expect(both_ways(allowed[:1]), both_ways(allowed[1:]))


def test_a_port_without_security_is_not_filtered(guests, ip, join, expect):
    client, server, neighbour = guests
    join(client, port_security_enabled=False)
    join(neighbour)
    impostor = client.posing_as(SPARE[ip], mac=OTHER_MAC)
    expect(
        [Tcp(server, client, ip, 80), Udp(impostor, server, ip), Udp(server, impostor, ip)],
        [Udp(client, neighbour, ip)],
    )


def test_a_disabled_port_is_down_and_passes_nothing(shared_lab, guests, ip, admin, expect):
    client, server, neighbour = guests
    cut = [Udp(client, server, ip), Udp(server, client, ip), Udp(neighbour, server, ip)]
    admin.update("port", server.port, admin_state_up=False)
    try:
        expect([Udp(client, neighbour, ip)], cut)
        shared_lab.wait_for_status(server.port, "DOWN")
    finally:
        admin.update("port", server.port, admin_state_up=True)
    expect(cut)
    shared_lab.wait_for_status(server.port, "ACTIVE")
