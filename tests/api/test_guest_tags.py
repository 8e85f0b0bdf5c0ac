"""VLAN transparency and QinQ."""

import pytest

from tests.api.helpers import BAD_VALUE, ids, provider, unique
from tests.support.server import Server

FIELDS = "vlan_transparent", "qinq"


@pytest.mark.parametrize("field", FIELDS)
def test_it_is_set_at_create_and_for_good(admin, field):
    name = unique()
    plain = admin.create("network", {field: None}, name=name)
    tagged = admin.create("network", provider("vlan", unique(), 7), name=name, **{field: True})
    assert [plain[each] for each in FIELDS] == [False, False]
    assert [tagged[each] for each in FIELDS] == [each == field for each in FIELDS]
    assert ids(admin.list("network", {field: "true"}, name=name)) == ids([tagged])
    for network in plain, tagged:
        assert admin.update("network", network, {field: network[field]}) == network
        assert admin.put("network", network, {field: not network[field]}).refusal == BAD_VALUE


def test_tags_cannot_reach_a_physical_network_bare(admin, member):
    flat, refusal = provider("flat", unique()), (400, "VlanTransparencyDriverError")
    assert admin.post("network", flat, vlan_transparent=True).refusal == refusal
    assert admin.post("network", segments=[flat], vlan_transparent=True).refusal == refusal
    network = member.create("network", vlan_transparent=True)
    later = {"network_id": network["id"], "network_type": "flat", "physical_network": unique()}
    assert admin.post("segment", later).refusal == refusal


def test_qinq_needs_a_vlan_and_excludes_the_other(admin):
    assert admin.post("network", qinq=True).refusal == (400, "VlanQinqDriverError")
    both = provider("vlan", unique(), 7) | dict.fromkeys(FIELDS, True)
    assert admin.post("network", both).refusal == (400, "BadRequest")


def test_an_operator_can_switch_them_off():
    with Server(config="[DEFAULT]\nvlan_transparent = false\nvlan_qinq = false\n") as server:
        admin = server.admin
        assert not {"qinq", "vlan-transparent"} & {e["alias"] for e in admin.list("extension")}
        for field in FIELDS:
            reply = admin.post("network", provider("vlan", "public", 7), **{field: True})
            assert reply.refusal == BAD_VALUE
            assert "is false" in reply.message
