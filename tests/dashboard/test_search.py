"""The one search box."""

import unicodedata
from types import SimpleNamespace

import pytest

from kaon.dashboard import search
from tests.api.helpers import unique
from tests.api.samples import World
from tests.dashboard.asking import ask, found
from tests.support import routers


@pytest.fixture(scope="module")
def shop(server):
    """A member's guest with every kind of address, behind a router."""
    admin, client = server.project("admin"), server.project("member")
    outside = routers.external(admin, "198.18.7.0/24")
    inside = client.network("10.77.0.0/24", "2001:db8:77::/64")
    router = routers.new_router(client, routers.gateway(outside), inside=[inside])
    pairs = [
        {"ip_address": "10.78.0.9", "mac_address": "02:00:00:ab:cd:ef"},
        {"ip_address": "10.79.0.5/24"},
        {"ip_address": "0.0.0.0/0"},
    ]
    fixed = [{"ip_address": "10.77.0.50"}, {"ip_address": "2001:db8:77::a"}]
    guest = client.port(inside, fixed_ips=fixed, allowed_address_pairs=pairs)
    other = client.port(inside, fixed_ips=[{"ip_address": "10.77.0.5"}])
    floating = routers.floating_ip(client, outside, guest)
    forwarding = client.create("floatingip", floating_network_id=outside["id"])
    routers.forward(client, forwarding, other, 22).ok()
    yield SimpleNamespace(**locals())
    routers.delete_router(client, router)
    admin.delete("network", outside)  # every project would see it


def ids(**objects):
    return {kind: [each if isinstance(each, str) else each["id"]] for kind, each in objects.items()}


def test_each_address_leads_to_its_guest(shop):
    guest, (v4, v6), mac = shop.guest, shop.inside["subnets"], shop.guest["mac_address"]
    for text, expected in {
        shop.floating["floating_ip_address"]: ids(port=guest, floatingip=shop.floating),
        shop.forwarding["floating_ip_address"]: ids(port=shop.other, floatingip=shop.forwarding),
        routers.public_addresses(shop.router)[0]: ids(router=shop.router),
        "10.77.0.5": ids(port=shop.other, subnet=v4),
        "10.77.0.50/24": ids(port=guest, floatingip=shop.floating, subnet=v4),
        "2001:DB8:77:0:0:0:0:A": ids(port=guest, subnet=v6),
        "10.77.0.200": ids(subnet=v4),
        "10.76.0.0/15": ids(subnet=v4),
        "10.78.0.9": ids(port=guest),
        "10.79.0.200": ids(port=guest),
        "78.0.": ids(port=guest),
        "10.80.0.1": {},
        mac.upper().replace(":", "-"): ids(port=guest),
        "0200.00AB.CDEF": ids(port=guest),
        f"tap{guest['id'][:11]}": ids(port=guest),
        guest["id"].upper().replace("-", ""): ids(port=guest),
    }.items():
        seen = found(shop.client, text)
        own = [key for key in seen.pop("subnet", ()) if key in (v4, v6)]  # others may be shared
        assert seen | ({"subnet": own} if own else {}) == expected, text


def test_a_floating_ip_gives_its_guests_host_and_groups_and_not_its_placeholder(shop):
    address = shop.floating["floating_ip_address"]
    ports = ask(shop.admin, "search", search=address).ok()["found"]["port"]
    [row] = [port for port in ports["ports"] if port["project_id"] == shop.client.project_id]
    assert (row["id"], row["floating_ips"]) == (shop.guest["id"], [address])
    assert "binding:host_id" in row
    assert ports["security_groups"][row["security_groups"][0]]["name"] == "default"
    assert "network:floatingip" not in {port["device_owner"] for port in ports["ports"]}
    listed = ask(shop.client, "port-search", search=address).ok()["ports"]
    assert [port["id"] for port in listed] == [shop.guest["id"]]


def test_a_stranger_finds_nothing_and_a_member_no_hidden_field(shop, stranger):
    addresses = shop.floating["floating_ip_address"], *routers.public_addresses(shop.router)
    for text in *addresses, "10.77.0.50", "10.79.0.200", "10.77.", shop.guest["mac_address"]:
        seen = found(stranger, text)
        assert set(seen.pop("subnet", ())).isdisjoint(shop.inside["subnets"]), text
        assert seen == {}, text
        assert ask(stranger, "port-search", search=text).ok()["total"] == 0
    assert found(stranger, shop.client.project_id) == {}
    number = shop.admin.show("network", shop.inside)["provider:segmentation_id"]
    by_number = found(shop.admin, f"VNI {number}", type="network")
    assert shop.inside["id"] in by_number["network"]
    assert shop.inside["id"] not in found(shop.admin, f"vlan {number}").get("network", ())
    assert found(shop.client, f"VNI {number}") == {}


def test_every_kind_is_found_by_its_id_by_those_who_may_see_it(server, member, stranger):
    world = World(server, member)
    for kind in search.KINDS:
        object_id = world[kind]["id"]
        answer = ask(server.admin, "search", search=object_id).ok()
        assert (answer["object"]["type"], answer["object"]["fields"]["id"]) == (kind, object_id)
        if kind != "default_security_group_rule":  # every project may read those
            assert ask(stranger, "search", search=object_id).ok().keys() == {"found", "page_size"}
            assert found(stranger, object_id) == {}, kind


def test_a_name_is_found_in_any_case_and_script_and_is_no_pattern(member):
    decomposed = unicodedata.normalize("NFD", "Crème")
    names = {
        "Überweisung": ["üBER", "ÜBERW"],
        "Сервер": ["сЕРВЕР"],  # noqa: RUF001
        "ΟΔΟΣ": ["οδος", "οδοσ"],
        "Straße": ["STRASSE", "straße"],
        "İzmir": ["izmir", "IZMIR"],
        decomposed: ["CRÈME", decomposed],
        "数据库": ["据"],
        "a*b?[c]^-\\d.e%_(f)!": ["*", "?[", "]^-\\D", ".E", "%_(", ")!"],
    }
    made = member.create_many("router", [{"name": name} for name in names])
    for router, texts in zip(made, names.values(), strict=True):
        for text in texts:
            assert found(member, text, type="router") == ids(router=router), text
    assert list(ask(member, "topology", search="üBER").ok()["interfaces"]) == [made[0]["id"]]
    port = member.port(member.network(), name="Übung")
    assert [p["id"] for p in ask(member, "port-search", search="üB").ok()["ports"]] == [port["id"]]


def test_many_results_come_in_pages_with_the_exact_name_first(member):
    name, network = unique(), member.network()
    names = [f"a-{n:02}-{name}" for n in range(search.PAGE)] + [name]
    made = member.create_many("port", [{"network_id": network["id"], "name": n} for n in names])
    *others, exact = (port["id"] for port in made)
    assert ask(member, "search", search=name).ok()["found"]["port"]["total"] == len(names)
    assert found(member, name) == {"port": [exact, *others[: search.FIRST_FEW - 1]]}
    assert found(member, name, type="port", page=2) == {"port": others[-1:]}
    assert "type" in ask(member, "search", search=name, type="colour").message
