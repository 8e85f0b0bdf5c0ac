import uuid
from functools import partial

import pytest

from tests.api.helpers import (
    BAD_VALUE,
    FORBIDDEN,
    INVALID,
    add_host,
    grant,
    outcomes,
    pick,
    provider,
    race,
    set_quota,
    unique,
)
from tests.support.trunks import add_subports, remove_subports, tagged

HOST = "binding:host_id"
FREE = {"device_owner": "", "device_id": "", HOST: "", "binding:vif_type": "unbound"}


@pytest.fixture
def network(member):
    return member.network()


@pytest.fixture
def parent(member, network):
    return member.port(network)


@pytest.fixture
def subport(member, network):
    return member.port(network)


@pytest.fixture
def trunk(member, parent, subport):
    return member.create("trunk", port_id=parent["id"], sub_ports=[tagged(subport, 10)])


def test_the_trunk_its_parent_and_its_subports_show_each_other(member, trunk, parent, subport):
    listed = [tagged(subport, 10)]
    assert (trunk["status"], trunk["sub_ports"]) == ("DOWN", listed)
    path = f"/v2.0/trunks/{trunk['id']}/get_subports"
    assert member.request("GET", path).ok() == {"sub_ports": listed}
    with_mac = [listed[0] | {"mac_address": subport["mac_address"]}]
    details = member.show("port", parent)["trunk_details"]
    assert details == {"trunk_id": trunk["id"], "sub_ports": with_mac}
    subport = member.show("port", subport)
    assert (subport["device_owner"], subport["device_id"]) == ("trunk:subport", trunk["id"])
    assert "trunk_details" not in subport


def test_subports_follow_the_parent_and_are_freed(server, admin, network, trunk, parent, subport):
    first, second = add_host(server), add_host(server)
    admin.update("port", parent, {HOST: first})
    late = admin.port(network)
    assert len(add_subports(admin, trunk, tagged(late, 11)).ok()["sub_ports"]) == 2
    for host, vif_type in (first, "ovs"), ("", "unbound"), (second, "ovs"):
        admin.update("port", parent, {HOST: host})
        expected = {HOST: host, "binding:vif_type": vif_type}
        assert [pick(admin.show("port", p), expected) for p in (subport, late)] == [expected] * 2

    assert remove_subports(admin, trunk, late).ok()["sub_ports"] == [tagged(subport, 10)]
    admin.delete("trunk", trunk)
    assert [pick(admin.show("port", port), FREE) for port in (subport, late)] == [FREE] * 2
    parent = admin.show("port", parent)
    assert (parent[HOST], "trunk_details" in parent) == (second, False)
    for port in parent, subport, late:
        admin.delete("port", port)


def test_a_subport_that_the_host_cannot_reach_fails_alone(server, admin, trunk, parent, subport):
    apart = admin.port(admin.network(mtu=1400, **provider("flat", unique())))
    add_subports(admin, trunk, tagged(apart, 11)).ok()
    admin.update("port", parent, {HOST: add_host(server)})
    types = [admin.show("port", port)["binding:vif_type"] for port in (parent, subport, apart)]
    assert types == ["ovs", "ovs", "binding_failed"]


def test_a_subport_inherits_its_networks_vlan(admin, member, network, trunk):
    port = admin.port(admin.network(mtu=1400, **provider("vlan", unique(), 77)))
    inheriting = {"port_id": port["id"], "segmentation_type": "inherit"}
    assert tagged(port, 77) in add_subports(admin, trunk, inheriting).ok()["sub_ports"]
    on_tunnel = inheriting | {"port_id": member.port(network)["id"]}
    assert add_subports(admin, trunk, on_tunnel).refusal == INVALID


def test_one_bad_subport_refuses_all(admin, member, network, trunk, parent, subport):
    sound, other = member.port(network), member.port(network)
    absent = {"id": str(uuid.uuid4())}
    wide = admin.port(admin.network(**provider("flat", unique())))
    direct = member.port(network, {"binding:vnic_type": "direct"})
    for entry, refusal in [
        (tagged(other, 10), (409, "DuplicateSubPort")),
        (tagged(other, 11), BAD_VALUE),
        (tagged(sound, 12), BAD_VALUE),
        (tagged(subport, 12), (409, "TrunkPortInUse")),
        (tagged(parent, 12), (409, "ParentPortInUse")),
        (tagged(member.port(network, device_id="server"), 12), (409, "PortInUse")),
        (tagged(wide, 12), (409, "SubPortMtuGreaterThanTrunkPortMtu")),
        (tagged(direct, 12), INVALID),
        ({"port_id": other["id"]}, INVALID),
        ({"port_id": absent["id"]}, INVALID),
        (tagged(absent, 10), (409, "DuplicateSubPort")),
        (tagged(absent, 12), (404, "PortNotFound")),
        (tagged(other, 0), BAD_VALUE),
        (tagged(other, 4095), BAD_VALUE),
    ]:
        assert add_subports(admin, trunk, tagged(sound, 11), entry).refusal == refusal, entry
    assert remove_subports(admin, trunk, subport, other).refusal == (404, "SubPortNotFound")
    assert member.show("trunk", trunk) == trunk
    assert member.show("port", sound) == sound


@pytest.mark.usefixtures("trunk")
def test_a_trunks_ports_are_its_own(admin, member, parent, subport):
    assert member.remove("port", parent).refusal == (409, "PortInUseAsTrunkParent")
    assert member.remove("port", subport).refusal == (409, "PortInUseAsSubPort")
    assert member.post("trunk", port_id=subport["id"]).refusal == (409, "TrunkPortInUse")
    for change in {HOST: "elsewhere"}, {"device_owner": "compute:nova"}:
        assert admin.put("port", subport, change).refusal == (409, "PortInUseAsSubPort"), change
    member.update("port", subport, name="still-the-owners")


def test_a_disabled_trunk_cannot_change(member, network, trunk, subport):
    member.update("trunk", trunk, admin_state_up=False)
    replies = [
        add_subports(member, trunk, tagged(member.port(network), 11)),
        remove_subports(member, trunk, subport),
        member.remove("trunk", trunk),
    ]
    assert outcomes(replies) == {(409, "TrunkDisabled"): 3}


def test_a_networks_owner_cannot_take_its_guests_ports(member, stranger, network, trunk):
    member.create("rbac_policy", grant("network", network, stranger.project_id))
    theirs = stranger.port(network)
    assert add_subports(member, trunk, tagged(theirs, 11)).refusal == FORBIDDEN
    assert member.post("trunk", port_id=theirs["id"]).refusal == FORBIDDEN


def test_racing_requests_share_neither_a_tag_nor_a_port(member, network, trunk):
    ports = [member.port(network) for _ in range(4)]
    replies = race([partial(add_subports, member, trunk, tagged(port, 11)) for port in ports])
    assert outcomes(replies) == {(200, None): 1, (409, "DuplicateSubPort"): 3}

    wanted = [tagged(member.port(network), 5)]
    parents = [member.port(network)["id"] for _ in range(4)]
    replies = race([partial(member.post, "trunk", port_id=p, sub_ports=wanted) for p in parents])
    assert outcomes(replies) == {(201, None): 1, (409, "TrunkPortInUse"): 3}


@pytest.mark.usefixtures("trunk")
def test_trunks_have_a_quota(admin, member, network):
    set_quota(admin, member, trunk=1).ok()
    assert member.post("trunk", port_id=member.port(network)["id"]).refusal == (409, "OverQuota")
