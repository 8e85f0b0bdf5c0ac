import pytest

from tests.bandwidth.helpers import Policy

RULES = [
    ("minimum_bandwidth", "min_kbps", {"direction": "egress"}),
    ("minimum_packet_rate", "min_kpps", {"direction": "egress"}),
    ("bandwidth_limit", "max_kbps", {"direction": "egress", "max_burst_kbps": 0}),
    ("dscp_marking", "dscp_mark", {}),
]


@pytest.mark.parametrize(("kind", "amount", "defaults"), RULES)
def test_a_rule_is_reached_under_its_policy_and_by_its_alias(admin, kind, amount, defaults):
    policy = Policy(admin)
    rule = policy.add(kind, **{amount: 8}).ok()[f"{kind}_rule"]
    own, path = {"id": rule["id"], amount: 8, **defaults}, f"{policy.path}/{kind}_rules"
    assert rule == {**own, "qos_policy_id": policy.id}
    assert admin.request("GET", path).ok()[f"{kind}_rules"] == [rule]
    for method, body in [("GET", None), ("PUT", {f"{kind}_rule": {amount: 8}})]:
        assert admin.request(method, f"{path}/{rule['id']}", body).ok() == {f"{kind}_rule": own}
    named = admin.request("GET", f"{path}/{rule['id']}?fields=qos_policy_id")
    assert named.ok() == {f"{kind}_rule": {"qos_policy_id": policy.id}}
    name = f"alias_{kind}_rule"
    alias = f"/v2.0/qos/{name.replace('_', '-')}s/{rule['id']}"

    assert admin.request("PUT", alias, {name: {amount: 16}}).ok()[name][amount] == 16
    shown = policy.show()
    listed = {"id": rule["id"], "qos_policy_id": policy.id, "type": kind, amount: 16, **defaults}
    assert (shown["rules"], shown["revision_number"]) == ([listed], 3)
    elsewhere = f"{Policy(admin).path}/{kind}_rules/{rule['id']}"
    assert admin.request("GET", elsewhere).status == 404
    # Terraform polls this after a delete.
    assert (
        admin.request("GET", f"{policy.path}/{kind}_rules/{policy.id}/{rule['id']}").status == 404
    )

    admin.request("DELETE", alias).ok()
    assert admin.request("GET", alias).refusal == (404, "QosRuleNotFound")
    assert policy.show()["rules"] == []


def test_an_alias_finds_only_rules_of_its_type(admin):
    [rule] = Policy.guaranteeing(admin, 10).show()["rules"]
    assert admin.request("GET", f"/v2.0/qos/alias-dscp-marking-rules/{rule['id']}").status == 404


def test_bad_rules_are_refused(admin):
    policy = Policy(admin)
    for kind, fields in [
        ("minimum_bandwidth", {}),
        ("minimum_bandwidth", {"min_kbps": -1}),
        ("minimum_bandwidth", {"min_kbps": 2**31}),
        ("minimum_bandwidth", {"min_kbps": 1, "direction": "any"}),
        ("bandwidth_limit", {"max_kbps": "fast"}),
        ("dscp_marking", {"dscp_mark": 9}),
    ]:
        assert policy.add(kind, **fields).status == 400, fields
    assert policy.show()["rules"] == []


def test_rules_may_not_contradict_each_other(admin):
    twice, below = (409, "QoSRulesConflict"), (409, "QoSRuleParameterConflict")
    policy = Policy.guaranteeing(admin, 100, 50)
    assert policy.add("minimum_bandwidth", min_kbps=1).refusal == twice
    assert policy.edit("ingress", direction="egress").refusal == twice
    assert policy.add("bandwidth_limit", max_kbps=99).refusal == below
    policy.add("bandwidth_limit", max_kbps=99, direction="ingress").ok()
    assert policy.edit("ingress", min_kbps=100).refusal == below
    policy.add("minimum_packet_rate", min_kpps=1, direction="any").ok()
    assert policy.add("minimum_packet_rate", min_kpps=1, direction="ingress").refusal == twice
    policy.add("dscp_marking", dscp_mark=0).ok()
    assert policy.add("dscp_marking", dscp_mark=8).refusal == twice


def test_rule_types(admin, member):
    listed = member.request("GET", "/v2.0/qos/rule-types").ok()["rule_types"]
    assert listed == [{"type": kind} for kind, _, _ in RULES]
    assert member.request("GET", "/v2.0/qos/rule-types?all_rules=True").ok()["rule_types"] == listed
    assert member.request("GET", "/v2.0/qos/rule-types?all_supported=some").status == 400
    path = "/v2.0/qos/rule-types/minimum_bandwidth"
    [driver] = admin.request("GET", path).ok()["rule_type"]["drivers"]
    values = {p["parameter_name"]: p["parameter_values"] for p in driver["supported_parameters"]}
    assert values == {
        "min_kbps": {"start": 0, "end": 2**31 - 1},
        "direction": ["egress", "ingress"],
    }
    assert member.request("GET", path).status == 403
    assert admin.request("GET", "/v2.0/qos/rule-types/speed").status == 404


def test_new_networks_get_the_projects_default(admin, member):
    default = Policy(admin, is_default=True, project_id=member.project_id)
    other = Policy(admin, project_id=member.project_id)
    assert other.change(is_default=True).refusal == (409, "QoSPolicyDefaultAlreadyExists")
    network = member.network()
    assert network["qos_policy_id"] == default.id
    port = member.port(network)
    assert (port["qos_policy_id"], port["qos_network_policy_id"]) == (None, default.id)
    assert member.network(qos_policy_id=None)["qos_policy_id"] is None
    assert admin.network()["qos_policy_id"] is None


def test_a_policy_in_use_stays(admin):
    policy = Policy.guaranteeing(admin, 10)
    network = admin.network(qos_policy_id=policy.id)
    port = admin.port(admin.network(), qos_policy_id=policy.id)
    for noun, user in ("network", network), ("port", port):
        reply = policy.remove()
        assert reply.refusal == (409, "QosPolicyInUse")
        assert user["id"] in reply.message
        admin.update(noun, user, qos_policy_id=None)
    policy.remove().ok()


def test_a_grant_lets_a_project_use_a_policy_but_not_change_it(admin, member):
    policy, network = Policy.guaranteeing(admin, 10), member.network()
    alias = f"/v2.0/qos/alias-minimum-bandwidth-rules/{policy.show()['rules'][0]['id']}"
    assert member.request("GET", alias).status == 404
    assert member.put("network", network, qos_policy_id=policy.id).status == 404

    grant = admin.create(
        "rbac_policy",
        object_type="qos_policy",
        object_id=policy.id,
        action="access_as_shared",
        target_tenant=member.project_id,
    )
    port = member.port(network, qos_policy_id=policy.id)
    assert "resource_request" not in port
    assert member.request("GET", policy.path).ok()["policy"]["shared"]
    member.request("GET", alias).ok()
    assert member.request("DELETE", alias).status == 403
    assert member.request("POST", "/v2.0/qos/policies", {"policy": {}}).status == 403
    assert admin.remove("rbac_policy", grant).status == 409
    member.delete("port", port)
    admin.delete("rbac_policy", grant)


def test_a_manager_edits_only_the_projects_own_policies(server, admin):
    manager = server.project("manager")
    own, shared = Policy.guaranteeing(manager, 10), Policy.guaranteeing(admin, 10, shared=True)
    own.edit(min_kbps=20).ok()
    assert own.change(shared=True).status == 403
    shared.client = manager
    assert shared.edit(min_kbps=20).status == 403
    assert shared.add("dscp_marking", dscp_mark=8).status == 403


def test_a_member_cannot_lift_a_policy_that_an_admin_imposed(admin, member):
    network = member.network()
    port = member.port(network)
    for noun, item in ("network", network), ("port", port):
        admin.update(noun, item, qos_policy_id=Policy(admin).id)
        assert member.put(noun, item, qos_policy_id=None).status == 403
        member.update(noun, item, name="still mine")
