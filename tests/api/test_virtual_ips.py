"""A port that reserves an address for others cannot be bound."""

import pytest

from tests.api.helpers import add_host, fixed
from tests.support.nova import Bindings, of_new_server

HOST, VIF_TYPE = "binding:host_id", "binding:vif_type"
REFUSED = 400, "BadRequest"


@pytest.fixture
def network(admin):
    return admin.network("10.0.0.0/24", "fd00::/64")


@pytest.fixture(scope="module")
def there(server):
    return {HOST: add_host(server)}


def listing(*addresses):
    return {"allowed_address_pairs": [{"ip_address": address} for address in addresses]}


@pytest.mark.parametrize(
    ("address", "paired"),
    [("10.0.0.9", "10.0.0.9"), ("10.0.0.9", "10.0.0.9/32"), ("fd00::9", "FD00:0::09/128")],
)
def test_no_request_gives_it_to_a_server_until_its_parents_are_gone(
    admin, network, there, address, paired
):
    first, second = (admin.port(network, listing(paired)) for _ in range(2))
    boot = there | of_new_server()
    assert admin.post("port", boot | fixed(address), network_id=network["id"]).refusal == REFUSED
    virtual = admin.port(network, fixed(address), device_owner="compute:nova")
    assert Bindings(admin, virtual).create(there[HOST]).refusal == REFUSED
    admin.delete("port", first)
    reply = admin.put("port", virtual, boot)
    assert reply.refusal == REFUSED
    assert second["id"] in reply.message
    assert admin.show("port", virtual) == virtual

    admin.update("port", second, listing())
    assert admin.update("port", virtual, boot)[VIF_TYPE] == "ovs"


def test_with_a_host_alone_it_stays_unbound_and_says_why(admin, network, there):
    parent = admin.port(network, listing("10.0.0.8", "10.0.0.9"))
    created = admin.port(network, fixed("10.0.0.8") | there)
    updated = admin.update("port", admin.port(network, fixed("10.0.0.9")), there)
    for port in created, updated, admin.update("port", updated, of_new_server()):
        assert (port[HOST], port[VIF_TYPE]) == (there[HOST], "unbound")
        assert parent["id"] in port["binding:failure_reason"]
    admin.delete("port", parent)
    bound = admin.update("port", updated, there)
    assert (bound[VIF_TYPE], bound["binding:failure_reason"]) == ("ovs", "")


def test_a_prefix_a_ports_own_pair_and_another_network_make_none(admin, network, there):
    admin.port(network, listing("10.0.0.0/24", "0.0.0.0/0"))
    admin.port(admin.network("10.0.0.0/24"), listing("10.0.0.9"))
    port = admin.port(network, fixed("10.0.0.9") | listing("10.0.0.9"))
    assert admin.update("port", port, there | of_new_server())[VIF_TYPE] == "ovs"


def test_a_server_whose_address_a_peer_lists_can_be_moved_and_shelved(
    server, admin, network, there
):
    port = admin.port(network, fixed("10.0.0.9") | there | of_new_server())
    admin.port(network, listing("10.0.0.9"))
    elsewhere = add_host(server)
    Bindings(admin, port).create(elsewhere).ok()
    Bindings(admin, port).activate(elsewhere).ok()
    admin.update("port", port, {HOST: ""})
    assert admin.update("port", port, there)[VIF_TYPE] == "ovs"
