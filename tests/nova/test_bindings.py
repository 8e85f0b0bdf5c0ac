"""A port's bindings to several hosts. tests/bandwidth/test_migration.py has their allocations."""

from functools import partial

import pytest

from kaon.networking.operations.port_bindings import MAX_INACTIVE
from tests.api.helpers import FORBIDDEN, add_host, outcomes, pick, provider, race, unique
from tests.support.nova import Bindings, of_new_server

HOST, PROFILE = "binding:host_id", "binding:profile"
NOT_FOUND = 404, "PortBindingNotFound"


@pytest.fixture(scope="module")
def source(server):
    return add_host(server)


@pytest.fixture(scope="module")
def target(server):
    return add_host(server)


@pytest.fixture
def port(admin, member, source):
    port = member.port(member.network())
    return admin.update("port", port, {HOST: source, PROFILE: {"on": "source"}}, **of_new_server())


@pytest.fixture
def bindings(admin, port):
    return Bindings(admin, port)


def test_a_live_migration(admin, port, bindings, source, target):
    made = bindings.create(target, vnic_type="normal", profile={"on": "target"})
    expected = {
        "host": target,
        "status": "INACTIVE",
        "vnic_type": "normal",
        "profile": {"on": "target"},
        "vif_type": "ovs",
        "vif_details": port["binding:vif_details"],
    }
    assert (made.status, made.body) == (201, {"binding": expected})
    assert bindings.show(target).ok() == {"binding": expected}
    assert pick(admin.show("port", port), [HOST, PROFILE]) == pick(port, [HOST, PROFILE])
    assert bindings.statuses("?status=INACTIVE") == {target: "INACTIVE"}
    assert admin.list("port", {HOST: target}, id=port["id"]) == []

    admin.update("port", port, {PROFILE: port[PROFILE] | {"migrating_to": target}})
    assert bindings.activate(target).ok() == expected | {"status": "ACTIVE"}
    moved = {HOST: target, PROFILE: {"on": "target"}, "binding:vif_type": "ovs"}
    assert pick(admin.show("port", port), moved) == moved
    assert bindings.statuses() == {source: "INACTIVE", target: "ACTIVE"}
    assert bindings.activate(target).refusal == (409, "PortBindingAlreadyActive")

    assert bindings.delete(source).status == 204
    assert bindings.statuses() == {target: "ACTIVE"}


def test_a_rollback_leaves_the_port_as_it_was(admin, port, bindings, source, target):
    bindings.create(target).ok()
    admin.update("port", port, {PROFILE: port[PROFILE] | {"migrating_to": target}})
    admin.update("port", port, {PROFILE: port[PROFILE]})
    bindings.delete(target).ok()
    assert bindings.statuses() == {source: "ACTIVE"}
    kept = [name for name in port if name.startswith("binding:")]
    assert pick(admin.show("port", port), kept) == pick(port, kept)


def test_a_cold_migration_asks_for_bindings_that_are_not_there(
    admin, port, bindings, source, target
):
    assert bindings.show(target).refusal == NOT_FOUND
    assert bindings.activate(target).refusal == NOT_FOUND
    admin.update("port", port, {HOST: target})
    assert bindings.delete(source).refusal == NOT_FOUND
    assert bindings.statuses() == {target: "ACTIVE"}


def test_the_former_binding_can_be_activated_again(admin, port, bindings, source, target):
    bindings.create(target).ok()
    bindings.activate(target).ok()
    back = bindings.activate(source).ok()
    assert (back["vif_type"], back["profile"]) == ("ovs", port[PROFILE])
    assert bindings.statuses() == {source: "ACTIVE", target: "INACTIVE"}


def test_a_port_that_is_moved_to_an_inactive_bindings_host_has_one_there(
    admin, port, bindings, target
):
    bindings.create(target).ok()
    admin.update("port", port, {HOST: target})
    assert bindings.statuses() == {target: "ACTIVE"}


def test_deleting_the_active_binding_unbinds_and_the_next_is_active(
    admin, port, bindings, source, target
):
    bindings.delete(source).ok()
    assert admin.show("port", port)["binding:vif_type"] == "unbound"
    assert bindings.create(target).ok()["binding"]["status"] == "ACTIVE"
    assert admin.show("port", port)[HOST] == target


def test_an_update_changes_that_binding_alone(admin, port, bindings, source, target):
    bindings.create(target).ok()
    assert bindings.update(target, profile={"n": 1}).ok()["binding"]["profile"] == {"n": 1}
    assert admin.show("port", port)[PROFILE] == port[PROFILE]
    bindings.update(source, profile={"n": 2}).ok()
    assert admin.show("port", port)[PROFILE] == {"n": 2}
    assert bindings.show(target).ok()["binding"]["profile"] == {"n": 1}
    assert bindings.update(target, host="elsewhere").status == 400


def test_a_binding_that_cannot_be_made_says_why_and_is_not_kept(server, admin):
    physnet = unique()
    source, unmapped = add_host(server, physnet), add_host(server)
    port = admin.port(admin.network(**provider("flat", physnet)), of_new_server() | {HOST: source})
    bindings = Bindings(admin, port)
    for host, reason in ("nowhere", "Unknown host"), (unmapped, f"does not map {physnet}"):
        reply = bindings.create(host)
        assert reply.refusal == (409, "PortBindingError")
        assert reason in reply.message
    assert bindings.statuses() == {source: "ACTIVE"}


def test_a_host_that_is_disabled_during_the_migration_still_gets_the_port(
    server, admin, bindings, source
):
    target = add_host(server)
    bindings.create(target).ok()
    admin.update("agent", {"id": target}, admin_state_up=False)
    assert bindings.activate(target).ok()["vif_type"] == "ovs"
    assert bindings.statuses() == {source: "INACTIVE", target: "ACTIVE"}


def test_an_activation_that_fails_is_no_409_and_leaves_the_port_on_its_host(
    server, admin, port, bindings, source
):
    """To Nova, a 409 means that the binding is active already."""
    target = add_host(server)
    bindings.create(target).ok()
    admin.delete("agent", {"id": target})
    assert bindings.activate(target).refusal == (422, "PortBindingError")
    assert bindings.statuses() == {source: "ACTIVE", target: "INACTIVE"}
    assert admin.show("port", port)["binding:vif_type"] == "ovs"


def test_a_detach_drops_the_bindings_of_a_migration_that_never_ended(
    admin, port, bindings, source, target
):
    bindings.create(target).ok()
    admin.update("port", port, of_new_server())
    assert bindings.statuses() == {source: "ACTIVE"}


def test_a_trunk_moves_only_where_its_subports_can_follow(server, admin):
    near, far = unique(), unique()
    source, target, unmapped = add_host(server, near), add_host(server, far), add_host(server, "x")
    parent_network = admin.network(
        segments=[provider("vlan", p) | {"provider:segmentation_id": 9} for p in (near, far, "x")]
    )
    parent = admin.port(parent_network, of_new_server() | {HOST: source})
    subport = admin.port(admin.network(segments=[provider("flat", p) for p in (near, far)]))
    tagged = {"port_id": subport["id"], "segmentation_type": "vlan", "segmentation_id": 7}
    admin.create("trunk", port_id=parent["id"], sub_ports=[tagged])
    bindings = Bindings(admin, parent)
    assert f"subport {subport['id']} cannot follow" in bindings.create(unmapped).message
    bindings.create(target).ok()
    bindings.activate(target).ok()
    moved = admin.show("port", subport)
    assert (moved[HOST], moved["binding:vif_type"]) == (target, "ovs")


def test_a_whole_nic_brings_its_mac_and_takes_it_away(admin):
    physnet, mac = unique(), "0c:42:a1:00:00:01"
    port = admin.port(
        admin.network(**provider("flat", physnet)), {"binding:vnic_type": "direct-physical"}
    )
    profile = {"device_mac_address": mac, "physical_network": physnet}
    assert admin.update("port", port, {HOST: "any", PROFILE: profile})["mac_address"] == mac
    rewired = admin.update("port", port, {PROFILE: profile | {"physical_network": "other"}})
    assert rewired["binding:vif_type"] == "binding_failed"
    assert admin.update("port", port, {HOST: "", PROFILE: {}})["mac_address"].startswith("fa:16:3e")


def test_a_host_has_one_binding_however_many_ask_at_once(bindings, source, target):
    exists = 409, "PortBindingAlreadyExists"
    assert outcomes(race([partial(bindings.create, target)] * 4)) == {(201, None): 1, exists: 3}
    assert bindings.create(source).refusal == exists


def test_only_a_servers_port_has_several(admin, source, target):
    assert Bindings(admin, admin.port(admin.network(), {HOST: source})).create(target).status == 400


def test_inactive_bindings_are_limited_and_go_with_the_port(admin):
    network = admin.network(**provider("flat", unique()))
    port = admin.port(network, of_new_server() | {HOST: "0", "binding:vnic_type": "baremetal"})
    bindings = Bindings(admin, port)
    replies = [bindings.create(f"node{n}", vnic_type="baremetal") for n in range(MAX_INACTIVE + 1)]
    assert [reply.status for reply in replies] == [201] * MAX_INACTIVE + [409]
    admin.delete("port", port)
    assert bindings.show("node0").refusal == (404, "PortNotFound")


def test_a_service_writes_an_admin_reads_and_the_owner_does_neither(server, member, port, target):
    def refusals(client):
        own = Bindings(client, port)
        calls = own.create, own.show, own.update, own.activate, own.delete
        return [call(target).refusal == FORBIDDEN for call in calls]

    assert refusals(member) == [True] * 5
    assert refusals(server.project("admin")) == [True, False, True, True, True]
    service = Bindings(server.project("service"), port)
    assert [service.create(target).status, service.activate(target).status] == [201, 200]
