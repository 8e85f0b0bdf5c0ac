"""Security groups, their rules, the templates of those, and address groups."""

import pytest

from tests.api.helpers import BAD_VALUE, ids, pick

RULE = "security_group_rule"
TEMPLATE = "default_security_group_rule"


@pytest.fixture
def group(member):
    return member.create("security_group", name="web")


@pytest.fixture
def inward(group):
    return {"security_group_id": group["id"], "direction": "ingress"}


def traffic(protocol, low=None, high=None, **more):
    return {"protocol": protocol, "port_range_min": low, "port_range_max": high, **more}


def rules_of(group):
    keys = "direction", "ethertype", "remote_group_id"
    return {tuple(rule[key] for key in keys) for rule in group["security_group_rules"]}


def test_groups_start_open_outwards_and_the_default_one_also_to_itself(member, group):
    outward = {("egress", "IPv4", None), ("egress", "IPv6", None)}
    assert rules_of(group) == outward
    [default] = member.list("security_group", name="default", project_id=member.project_id)
    assert rules_of(default) == outward | {("ingress", f"IPv{n}", default["id"]) for n in (4, 6)}
    assert default["security_group_rules"] == member.list(RULE, belongs_to_default_sg=True)


def test_the_default_group_is_made_when_listed_and_stays_the_only_one(admin, member):
    [default] = member.list("security_group", project_id=member.project_id)
    exists = 409, "SecurityGroupDefaultAlreadyExists"
    assert member.post("security_group", name="Default").refusal == exists
    assert member.put("security_group", default, name="other").status == 409
    assert member.remove("security_group", default).status == 409
    admin.delete("security_group", default)
    assert member.port(member.network())["security_groups"] not in ([], [default["id"]])


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        (traffic("tcp", 1, 65535), traffic("tcp")),
        (traffic("icmp", 8, 0), traffic("icmp", 8, 0)),
        (traffic("icmp", ethertype="IPv6"), traffic("ipv6-icmp")),
        (
            {"remote_ip_prefix": "10.0.0.9/24"},
            {"remote_ip_prefix": "10.0.0.9/24", "normalized_cidr": "10.0.0.0/24"},
        ),
    ],
    ids=str,
)
def test_a_rule_is_stored_in_neutrons_form(member, inward, given, stored):
    assert pick(member.create(RULE, inward | given), stored) == stored


def test_a_bad_rule_is_refused(member, group, inward):
    for fields, kind in [
        ({"direction": "sideways"}, BAD_VALUE[1]),
        (traffic(256), BAD_VALUE[1]),
        (traffic("tcp", 1, 65536), BAD_VALUE[1]),
        (traffic(None, 80, 80), "SecurityGroupProtocolRequiredWithPorts"),
        (traffic("tcp", 81, 80), "SecurityGroupInvalidPortRange"),
        (traffic("tcp", 80), "SecurityGroupInvalidPortRange"),
        (traffic("udp", 0, 80), "SecurityGroupInvalidPortValue"),
        (traffic("vrrp", 80, 80), "SecurityGroupInvalidProtocolForPort"),
        (traffic("icmp", 256), "SecurityGroupInvalidIcmpValue"),
        (traffic("icmp", None, 0), "SecurityGroupMissingIcmpType"),
        (traffic("ipv6-icmp"), "SecurityGroupEthertypeConflictWithProtocol"),
        ({"remote_ip_prefix": "::/0"}, "SecurityGroupRuleParameterConflict"),
        (
            {"remote_ip_prefix": "10.0.0.0/8", "remote_group_id": group["id"]},
            "SecurityGroupMultipleRemoteEntites",
        ),
    ]:
        assert member.post(RULE, inward | fields).refusal == (400, kind), fields
    assert member.show("security_group", group) == group


@pytest.mark.parametrize(
    ("one", "same"),
    [
        (traffic("tcp", 22, 22), traffic(6, 22, 22, description="again")),
        (traffic("udp"), traffic("udp", 1, 65535)),
        ({}, {"remote_ip_prefix": "0.0.0.0/0"}),
        ({"remote_ip_prefix": "10.0.0.0/24"}, {"remote_ip_prefix": "10.0.0.9/24"}),
    ],
    ids=str,
)
def test_a_rule_for_the_same_traffic_is_refused_with_the_firsts_id(member, inward, one, same):
    first = member.create(RULE, inward | one)
    reply = member.post(RULE, inward | same)
    assert reply.refusal == (409, "SecurityGroupRuleExists")
    assert reply.message.endswith(f"Rule id is {first['id']}.")


def test_a_group_in_use_is_neither_deleted_nor_made_stateless(member, group):
    port = member.port(member.network(), security_groups=[group["id"]])
    assert member.remove("security_group", group).refusal == (409, "SecurityGroupInUse")
    assert member.put("security_group", group, stateful=False).status == 409
    stateless = member.create("security_group", stateful=False)
    reply = member.put("port", port, security_groups=ids([group, stateless]))
    assert reply.refusal == (409, "SecurityGroupConflict")
    member.delete("port", port)
    assert member.update("security_group", group, stateful=False)["stateful"] is False


def test_deleting_a_group_deletes_the_rules_that_name_it(member, group, inward):
    remote = member.create("security_group")
    member.create(RULE, inward, remote_group_id=remote["id"])
    member.delete("security_group", remote)
    assert rules_of(member.show("security_group", group)) == rules_of(group)


def test_a_template_shapes_new_groups_only(admin, member, group):
    fields = traffic("tcp", 22, 22, direction="ingress", remote_group_id="PARENT")
    template = admin.create(TEMPLATE, fields)
    try:
        assert admin.post(TEMPLATE, fields).status == 409
        newer = member.create("security_group")
    finally:
        admin.delete(TEMPLATE, template)
    assert rules_of(newer) == rules_of(group) | {("ingress", "IPv4", newer["id"])}
    assert member.show("security_group", group) == group
    assert rules_of(member.create("security_group")) == rules_of(group)


def test_an_address_group_changes_by_its_actions_and_stays_while_used(member, inward):
    group = member.create("address_group", addresses=["10.0.0.9/24"])

    def act(action, *given):
        path = f"/v2.0/address-groups/{group['id']}/{action}_addresses"
        return member.request("PUT", path, {"addresses": given})

    assert act("add", "fd00::/64", "10.0.0.0/24").refusal == (400, "AddressesAlreadyExist")
    assert act("remove", "10.0.0.0/24", "fd00::/64").refusal == (404, "AddressesNotFound")
    added = act("add", "fd00::/64").ok()["address_group"]
    assert added["addresses"] == ["10.0.0.0/24", "fd00::/64"]
    assert act("remove", "10.0.0.0/24").ok()["address_group"]["addresses"] == ["fd00::/64"]
    rule = member.create(RULE, inward, remote_address_group_id=group["id"])
    assert member.remove("address_group", group).refusal == (409, "AddressGroupInUse")
    member.delete(RULE, rule)
    member.delete("address_group", group)
