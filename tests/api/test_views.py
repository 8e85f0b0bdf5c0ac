"""The database writes most replies' JSON, and Python that of objects which need a loader."""

import pytest

from kaon.networking.api.assembly import RESOURCES
from kaon.networking.crud.fields import DROPPED_OWNER
from tests.bandwidth.helpers import Policy

AWKWARD = 'a "quote", a \\ and \\u0041, <b>\n\t\x01\x7f é \u2028 😀 %s ?'
# Neither changes anything else about a port.
DIFFERING = {"qos_policy_id", "revision_number", "updated_at"}


@pytest.fixture
def port(admin):
    network = admin.network("10.0.0.0/24", "10.0.1.0/24", "2001:db8::/64")
    fields = {
        "name": AWKWARD,
        "description": "null",
        "device_id": "[1]",
        "admin_state_up": False,
        "dns_name": "vm",
        "tags": ["z", "é", "A", '"'],
        "fixed_ips": [{"ip_address": a} for a in ("10.0.1.9", "2001:db8::5", "10.0.0.7")],
        "allowed_address_pairs": [{"ip_address": "10.9.0.0/16"}],
        "binding:profile": {AWKWARD: [AWKWARD, 2**63, 0.1, None, True, {}]},
    }
    return admin.port(network, fields)


def test_text_stays_text_and_lists_keep_their_order(port):
    assert (port["name"], port["description"], port["device_id"]) == (AWKWARD, "null", "[1]")
    assert port["binding:profile"] == {AWKWARD: [AWKWARD, 2**63, 0.1, None, True, {}]}
    assert port["admin_state_up"] is False
    assert port["tags"] == ['"', "A", "z", "é"]
    for name in "fixed_ips", "dns_assignment":
        assert [ip["ip_address"] for ip in port[name]] == ["10.0.1.9", "2001:db8::5", "10.0.0.7"]


def test_a_port_looks_the_same_by_either_way(admin, port):
    loaded = admin.update("port", port, qos_policy_id=Policy(admin).id)
    assert loaded.keys() == port.keys()
    differing = {name for name in port if repr(port[name]) != repr(loaded[name])}
    assert {"qos_policy_id"} <= differing <= DIFFERING


def test_a_list_keeps_its_order_when_only_some_need_a_loader(admin):
    network, policy = admin.network(), Policy.guaranteeing(admin, egress=1)
    wanted = [
        {"network_id": network["id"], "name": name, "qos_policy_id": policy.id if n % 2 else None}
        for n, name in enumerate("cadbe")
    ]
    made = admin.create_many("port", wanted)
    assert [(p["name"], bool(p["resource_request"])) for p in made] == [
        (item["name"], bool(item["qos_policy_id"])) for item in wanted
    ]
    listed = admin.list("port", network_id=network["id"], sort_key="name", sort_dir="desc")
    assert listed == sorted(made, key=lambda port: port["name"], reverse=True)


def test_every_field_is_shown_or_can_be_set():
    """mypy cannot tell that the name on the wire is misspelt, and the field would just be gone."""
    idle = [
        f"{resource.name}.{field.name}"
        for resource in RESOURCES
        for field in resource.fields
        if field not in DROPPED_OWNER
        and field.attribute not in resource.table.c
        and all(source is None for source in (field.sql, field.shown, field.load))
        and not any(resource.can(verb, field) for verb in ("create", "update"))
    ]
    assert idle == []
