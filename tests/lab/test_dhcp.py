"""What OVN answers to a guest that is in no security group."""

import itertools
import struct
from ipaddress import ip_address

import pytest

from tests.support import probe
from tests.support.ovn import Ovn
from tests.support.waiting import eventually

NETMASK, ROUTER, DNS, DOMAIN, MTU, NTP = 1, 3, 6, 15, 26, 42
LEASE, KIND, SERVER, TFTP, BOOT_FILE, ROUTES = 51, 53, 54, 66, 67, 121
COOKIE = bytes([99, 130, 83, 99])
DISCOVER, REQUEST, ACK = 1, 3, 5
BOOT_URL = 59
# OVN reads the class up to a zero byte, which the next option, of the elapsed time, supplies.
IPXE = struct.pack("!HHH4sHHH", 15, 6, 4, b"iPXE", 8, 2, 0)

# So that a late answer to one question is not taken for the answer to the next.
_transactions = itertools.count(1)


def packed(*addresses):
    return b"".join(ip_address(address).packed for address in addresses)


def ask(guest, server="255.255.255.255", kind=DISCOVER):
    """The options of the answer, with its address under "address"; None if there is none."""
    current = packed(guest.addresses[4] if kind == REQUEST else "0.0.0.0")
    mac = bytes.fromhex(guest.mac.replace(":", ""))
    header = struct.pack("!4BIHH4s12x16s192x", 1, 1, 6, 0, next(_transactions), 0, 0, current, mac)
    answer = guest.ask(header + COOKIE + bytes([KIND, 1, kind, 255]), server, 67, 68)
    if answer is None or answer[4:8] != header[4:8]:
        return None
    options, rest = {"address": str(ip_address(answer[16:20]))}, answer[240:]
    while rest and rest[0] not in (0, 255):
        options[rest[0]], rest = rest[2 : 2 + rest[1]], rest[2 + rest[1] :]
    return options


def solicit(guest, user_class=b""):
    """The options of the answer to DHCPv6."""
    client_id = struct.pack("!HHHH", 1, 10, 3, 1) + bytes.fromhex(guest.mac.replace(":", ""))
    wants_address = struct.pack("!HHIII", 3, 12, 1, 0, 0)
    transaction = next(_transactions).to_bytes(3)
    request = b"\x01" + transaction + client_id + wants_address + user_class

    def answered():
        answer = guest.ask(request, "ff02::1:2", 547, 546)
        return answer and answer[1:4] == transaction and answer

    options, rest = {}, eventually(answered, what="an advertisement")[4:]
    while len(rest) >= 4:
        code, length = struct.unpack_from("!HH", rest)
        options[code], rest = rest[4 : 4 + length], rest[4 + length :]
    return options


@pytest.fixture(scope="module")
def guest(shared_lab):
    admin = shared_lab.admin
    network = admin.network("10.0.0.0/24", mtu=1400)
    modes = {"ipv6_address_mode": "dhcpv6-stateful", "dns_nameservers": ["fd00::53"]}
    admin.subnet(network, "fd00::/64", **modes)
    with probe.booting(shared_lab) as boot:
        yield boot("guest", admin.port(network, security_groups=[]), "host1")


@pytest.fixture
def admin(shared_lab):
    return shared_lab.admin


@pytest.fixture
def subnet(admin, guest):
    [subnet] = admin.list("subnet", network_id=guest.port["network_id"], ip_version=4)
    yield subnet
    names = "gateway_ip", "dns_nameservers", "host_routes", "enable_dhcp"
    admin.update("subnet", subnet, {name: subnet[name] for name in names})


@pytest.fixture
def set_options(admin, guest):
    yield lambda options, version=4: admin.update(
        "port",
        guest.port,
        extra_dhcp_opts=[
            {"opt_name": name, "opt_value": value, "ip_version": version}
            for name, value in options.items()
        ],
    )
    held = admin.show("port", guest.port)["extra_dhcp_opts"]
    admin.update("port", guest.port, extra_dhcp_opts=[o | {"opt_value": None} for o in held])


@pytest.fixture
def lease(shared_lab, guest):
    def lease():
        probe.apply_changes(shared_lab)
        return eventually(lambda: ask(guest), what="a lease")

    return lease


def test_a_guest_with_no_rule_gets_its_address_router_and_mtu(guest, lease):
    expected = {
        "address": guest.addresses[4],
        NETMASK: packed("255.255.255.0"),
        ROUTER: packed("10.0.0.1"),
        MTU: struct.pack("!H", 1400),
        LEASE: struct.pack("!I", 43200),
        DOMAIN: b"openstacklocal",
    }
    assert expected.items() <= lease().items()


def test_a_guest_with_no_rule_renews_its_lease_with_the_server_itself(guest, lease):
    server = str(ip_address(lease()[SERVER]))
    # The server's address is the gateway's, for which a router would answer ARP.
    guest.run("ip", "neighbour", "replace", server, "lladdr", "02:00:00:00:00:01", "dev", "eth0")
    assert eventually(lambda: ask(guest, server, REQUEST), what="a renewal")[KIND] == bytes([ACK])


def test_resolvers_and_host_routes_follow_the_subnet(admin, subnet, lease):
    assert lease().keys().isdisjoint({DNS, ROUTES})
    routes = [{"destination": "10.9.0.0/16", "nexthop": "10.0.0.9"}]
    admin.update("subnet", subnet, dns_nameservers=["10.0.0.54", "10.0.0.53"], host_routes=routes)
    options = lease()
    assert options[DNS] == packed("10.0.0.54", "10.0.0.53")
    host_route, default_route = bytes([16, 10, 9, 10, 0, 0, 9]), bytes([0, 10, 0, 0, 1])
    assert options[ROUTES] == host_route + default_route


def test_a_subnet_without_a_gateway_names_no_router(admin, subnet, guest, lease):
    admin.update("subnet", subnet, gateway_ip=None)
    options = lease()
    assert (options["address"], options.get(ROUTER)) == (guest.addresses[4], None)


def test_extra_options_add_to_and_replace_the_subnets(set_options, lease):
    name = 'pxe "a"\\b; {c}'
    set_options({"ntp-server": "10.0.0.123", "66": "boot.example", "67": name, "mtu": "1300"})
    expected = {
        NTP: packed("10.0.0.123"),
        TFTP: b"boot.example",
        BOOT_FILE: name.encode(),
        MTU: struct.pack("!H", 1300),
        ROUTER: packed("10.0.0.1"),
    }
    assert expected.items() <= lease().items()

    set_options({"mtu": None})
    assert (expected | {MTU: struct.pack("!H", 1400)}).items() <= lease().items()


def test_a_ports_routes_join_the_subnets_and_the_default_route(admin, subnet, set_options, lease):
    own, subnets = bytes([16, 10, 60, 10, 0, 0, 253]), bytes([16, 10, 9, 10, 0, 0, 9])
    default = bytes([0, 10, 0, 0, 1])
    set_options({"classless-static-route": "10.60.0.0/16,10.0.0.253"})
    assert lease()[ROUTES] == own + default
    routes = [{"destination": "10.9.0.0/16", "nexthop": "10.0.0.9"}]
    admin.update("subnet", subnet, host_routes=routes)
    assert lease()[ROUTES] == subnets + own + default

    set_options({"router": "10.0.0.2,10.0.0.3"})
    assert lease()[ROUTES] == subnets + own + bytes([0, 10, 0, 0, 2])
    set_options({"router": ""})
    assert (lease()[ROUTES], lease().get(ROUTER)) == (subnets + own, None)
    set_options({"router": None, "classless-static-route": ""})
    assert (lease().get(ROUTES), lease()[ROUTER]) == (None, packed("10.0.0.1"))

    set_options({"classless-static-route": "{0.0.0.0/0,10.0.0.7, 10.9.0.0/16,10.0.0.8}"})
    assert lease()[ROUTES] == bytes([16, 10, 9, 10, 0, 0, 8, 0, 10, 0, 0, 7])


def test_a_ports_routes_that_have_no_room_are_named(admin, subnet, set_options, lease):
    routes = [{"destination": f"10.9.0.{n}/32", "nexthop": "10.0.0.9"} for n in range(20)]
    admin.update("subnet", subnet, host_routes=routes)
    port = set_options({"121": ",".join(f"10.8.0.{n}/32,10.0.0.8" for n in range(8))})
    [ignored] = port["extra_dhcp_opts_ignored"]
    assert ignored["reason"].endswith("no room for those to 10.8.0.6/32, 10.8.0.7/32")
    served = lease()[ROUTES]
    assert len(served) == 26 * 9 + 5
    assert served.endswith(bytes([32, 10, 8, 0, 5, 10, 0, 0, 8, 0, 10, 0, 0, 1]))


def test_a_boot_servers_address_is_text_and_the_servers_own_can_be_chosen(set_options, lease):
    set_options({"tftp-server": "10.0.0.9", "server-id": "10.0.0.250"})
    assert {TFTP: b"10.0.0.9", SERVER: packed("10.0.0.250")}.items() <= lease().items()


def test_long_options_arrive_whole_and_those_that_cannot_fit_are_named(set_options, lease):
    port = set_options(dict.fromkeys(["67", "12", "15", "66", "210", "252"], "x" * 255))
    assert "252" in [option["opt_name"] for option in port["extra_dhcp_opts_ignored"]]
    assert lease()[BOOT_FILE] == b"x" * 255


def test_dhcp_can_be_turned_off_for_a_port_and_for_a_subnet(
    shared_lab, admin, subnet, guest, set_options, lease
):
    set_options({"dhcp_disabled": "true"})
    probe.apply_changes(shared_lab)
    assert ask(guest) is None
    set_options({"dhcp_disabled": "false"})
    assert lease()
    admin.update("subnet", subnet, enable_dhcp=False)
    probe.apply_changes(shared_lab)
    assert ask(guest) is None


def test_dhcpv6_gives_the_address_and_resolvers(shared_lab, guest, set_options):
    probe.apply_changes(shared_lab)
    options = solicit(guest)
    assert packed(guest.addresses[6]) in options[3]
    assert options[23] == packed("fd00::53")

    set_options({"dns-server": "[fd00::54]", "server-id": "02:00:00:00:00:09"}, version=6)
    probe.apply_changes(shared_lab)
    options = solicit(guest)
    assert (options[23], options[2][-6:]) == (packed("fd00::54"), bytes([2, 0, 0, 0, 0, 9]))


def test_dhcpv6_gives_a_boot_url_where_ovn_can_and_says_so_where_not(
    shared_lab, guest, set_options
):
    def boot_urls(options):
        port = set_options(options, version=6)
        probe.apply_changes(shared_lab)
        answers = solicit(guest), solicit(guest, IPXE)
        assert all(packed(guest.addresses[6]) in answer[3] for answer in answers)
        ignored = {option["reason"] for option in port["extra_dhcp_opts_ignored"]}
        return [answer.get(BOOT_URL) for answer in answers], ignored

    firmware, script = "tftp://[fd00::9]/snponly.efi", "http://[fd00::9]/boot.ipxe"
    has_it = Ovn(shared_lab.server).rows("DHCPv6_Options", f"code={BOOT_URL}", database="sb")
    lacking = [None, None], {"this release of OVN has no such option"}
    for options, urls in [
        ({"59": firmware}, [firmware, firmware]),
        ({"59": None, "tag:!ipxe6,59": firmware, "tag:ipxe6,59": script}, [firmware, script]),
    ]:
        served = [url.encode() for url in urls], set()
        assert boot_urls(options) == (served if has_it else lacking)
