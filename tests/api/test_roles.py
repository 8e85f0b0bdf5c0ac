"""Who may set and read what, as in Neutron's default policy."""

import pytest

from tests.api.helpers import CREATED, FORBIDDEN, UPDATED, fixed, grant, ids, provider
from tests.api.samples import World

MAC = {"mac_address": "02:00:00:00:00:01"}
PAIRS = {"allowed_address_pairs": [{"ip_address": "10.0.0.99"}]}


@pytest.fixture
def lent(member, stranger):
    """A network that the member shares with the stranger."""
    network = member.network("10.0.0.0/24")
    member.create("rbac_policy", grant("network", network, stranger.project_id))
    return network


def test_what_only_an_admin_creates(server, member):
    world = World(server, member)
    for noun, fields in [
        ("network", {"shared": True}),
        ("network", {"router:external": True}),
        ("network", {"is_default": True}),
        ("network", provider("geneve")),
        ("network", {"segments": [provider("geneve")]}),
        ("subnet", {"segment_id": world["segment"]["id"]}),
        ("port", {"binding:host_id": "host"}),
        ("port", {"binding:profile": {"a": 1}}),
        ("subnetpool", {"shared": True}),
        ("subnetpool", {"is_default": True}),
        ("address_scope", {"shared": True}),
        ("segment", {}),
        ("network_segment_range", {}),
        ("default_security_group_rule", {}),
    ]:
        assert member.post(noun, world.fields(noun) | fields).refusal == FORBIDDEN, (noun, fields)


def test_what_a_member_may_not_change_on_its_own_objects(server, member):
    world = World(server, member)
    for noun, fields in [
        ("network", {"shared": True}),
        ("network", {"router:external": True}),
        ("network", provider(None, None, 5)),
        ("port", {"binding:host_id": "host"}),
        ("port", MAC),
        ("subnetpool", {"is_default": True}),
        ("address_scope", {"shared": True}),
    ]:
        assert member.put(noun, world[noun], fields).refusal == FORBIDDEN, (noun, fields)


def test_a_member_may_repeat_a_default_that_only_an_admin_may_change(member):
    assert member.post("network", {"shared": "False", "router:external": False}).refusal == CREATED


def test_a_member_neither_reads_nor_searches_by_what_is_the_operators(server, member):
    world = World(server, member)
    assert not [key for key in member.show("network", world["network"]) if "provider" in key]
    shown = member.show("port", world["port"])
    assert [key for key in shown if key.startswith("binding:")] == ["binding:vnic_type"]
    assert member.list("port", fields="binding:host_id") == [{}]
    for query in "binding:host_id=a", "sort_key=binding:host_id&sort_dir=asc":
        assert member.request("GET", f"/v2.0/ports?{query}").refusal == FORBIDDEN


def test_on_anothers_network_a_member_cannot_choose_what_a_port_may_send(member, stranger, lent):
    port = stranger.port(lent, fixed_ips=[{"subnet_id": lent["subnets"][0]}])
    for fields in [
        MAC,
        PAIRS,
        fixed("10.0.0.9"),
        {"port_security_enabled": False, "security_groups": []},
        {"device_owner": "network:dhcp"},
    ]:
        assert stranger.post("port", fields, network_id=lent["id"]).refusal == FORBIDDEN, fields
        assert stranger.put("port", port, fields).refusal == FORBIDDEN, fields
        assert member.post("port", fields, network_id=lent["id"]).refusal == CREATED, fields


def test_only_a_networks_owner_manages_its_subnets(stranger, lent):
    subnet = stranger.show("subnet", {"id": lent["subnets"][0]})
    new = {"network_id": lent["id"], "ip_version": 4, "cidr": "10.0.1.0/24"}
    assert stranger.post("subnet", new).refusal == FORBIDDEN
    assert stranger.put("subnet", subnet, name="mine").refusal == FORBIDDEN
    assert stranger.remove("subnet", subnet).refusal == FORBIDDEN


def test_a_networks_owner_sees_and_deletes_its_guests_ports(member, stranger, lent):
    member.port(lent)
    port = stranger.port(lent)
    assert ids(stranger.list("port")) == [port["id"]]
    assert port["id"] in ids(member.list("port"))
    assert member.put("port", port, name="mine").refusal == FORBIDDEN
    member.delete("port", port)


def test_the_rules_of_a_shared_group_are_its_owners_to_change(member, stranger):
    group = member.create("security_group")
    member.create("rbac_policy", grant("security_group", group, stranger.project_id))
    rule = {"security_group_id": group["id"], "direction": "ingress"}
    assert stranger.post("security_group_rule", rule).refusal == FORBIDDEN
    assert stranger.remove("security_group_rule", group["security_group_rules"][0]).status == 404


def test_a_manager_changes_a_mac(server):
    manager = server.project("manager")
    assert manager.put("port", manager.port(manager.network()), MAC).refusal == UPDATED


def test_a_service_binds_any_projects_port_and_alone_writes_the_profile(server, member):
    service, admin = server.project("service"), server.project("admin")
    port = member.port(member.network())
    profile = {"binding:profile": {"migrating_to": "host"}}
    assert admin.put("port", port, profile).refusal == FORBIDDEN
    bound = service.update("port", port, profile | {"binding:host_id": "host"})
    assert (bound["binding:host_id"], bound["binding:profile"]) == (
        "host",
        {"migrating_to": "host"},
    )
    assert service.post("network").refusal == FORBIDDEN


def test_advsvc_sees_every_network_and_gains_nothing_else(server, admin, member):
    role = admin.request("POST", "/identity/v3/roles", {"role": {"name": "advsvc"}}).ok()["role"]
    advanced, network = server.user("member", "advsvc"), member.network()
    assert advanced.show("network", network)["id"] == network["id"]
    assert advanced.put("network", network, name="mine").refusal == FORBIDDEN
    assert advanced.post("port", network_id=network["id"]).refusal == FORBIDDEN
    assert member.port(network)["id"] not in ids(advanced.list("port"))
    admin.request("DELETE", f"/identity/v3/roles/{role['id']}").ok()


def test_a_servers_port_is_deleted_only_through_a_service(server, member, stranger):
    port = member.port(member.network(), device_owner="compute:nova", device_id="vm")
    path = f"/v2.0/ports/{port['id']}"
    assert member.request("DELETE", path).status == 403
    assert member.request("DELETE", path, headers={"X-Service-Token": stranger.token}).status == 403
    vouched = {"X-Service-Token": server.admin.token}
    assert member.request("DELETE", path, headers=vouched).status == 204
