"""RBAC policies, and the `shared` and `router:external` that stand for them."""

import pytest

from tests.api.helpers import FORBIDDEN, INVALID, grant, ids, unique
from tests.api.samples import BUILT_ON, World

IN_USE = 409, "RbacPolicyInUse"


@pytest.mark.parametrize("noun", BUILT_ON)
def test_a_policy_lets_one_project_use_an_object_and_stays_while_it_does(
    server, member, stranger, noun
):
    shared = World(server, member)[noun]
    built_noun, fields = BUILT_ON[noun](World(server, stranger), shared)
    policy = member.create("rbac_policy", grant(noun, shared, stranger.project_id))
    assert ids(stranger.list(noun, id=shared["id"], shared=True)) == [shared["id"]]
    assert server.project("member").list(noun, id=shared["id"]) == []
    assert stranger.put(noun, shared, name="mine").status in (403, 404)
    assert stranger.remove(noun, shared).status in (403, 404)
    assert stranger.post("rbac_policy", grant(noun, shared, unique())).refusal == INVALID
    built = stranger.create(built_noun, fields)
    assert member.remove("rbac_policy", policy).refusal == IN_USE
    assert member.put("rbac_policy", policy, target_tenant=unique()).refusal == IN_USE
    stranger.delete(built_noun, built)
    member.delete("rbac_policy", policy)
    assert stranger.post(built_noun, fields).status == 404


@pytest.mark.parametrize("noun", BUILT_ON)
def test_policies_go_with_their_object(server, member, noun):
    shared = World(server, member)[noun]
    member.create("rbac_policy", grant(noun, shared, unique()))
    member.delete(noun, shared)
    assert member.list("rbac_policy") == []


def test_a_bad_policy_is_refused(member):
    network, group = member.network(), member.create("security_group")
    policy = grant("network", network, unique())
    created = member.create("rbac_policy", policy)
    assert member.post("rbac_policy", policy).refusal == (409, "DuplicateRbacPolicy")
    assert member.post("rbac_policy", policy, target_tenant="*").refusal == FORBIDDEN
    assert member.put("rbac_policy", created, target_tenant="*").refusal == FORBIDDEN
    external = grant("security_group", group, unique(), "access_as_external")
    assert member.post("rbac_policy", external).refusal == INVALID


def test_shared_is_a_policy_for_everyone(admin, member):
    network = admin.network("10.0.0.0/24", shared=True)
    [policy] = admin.list("rbac_policy", object_id=network["id"])
    assert (policy["action"], policy["target_tenant"]) == ("access_as_shared", "*")
    assert ids(member.list("subnet", network_id=network["id"])) == network["subnets"]
    member.port(network)
    assert admin.put("network", network, shared=False).refusal == (409, "InvalidSharedSetting")
    narrowed = admin.update("rbac_policy", policy, target_tenant=member.project_id)
    assert narrowed == policy | {"target_tenant": member.project_id}
    assert [c.show("network", network)["shared"] for c in (admin, member)] == [False, True]


def test_an_external_network_is_seen_by_all_but_takes_no_ports_of_theirs(admin, member):
    network = admin.create("network", {"router:external": True})
    assert member.show("network", network)["router:external"] is True
    assert member.post("port", network_id=network["id"]).refusal == FORBIDDEN
    admin.update("network", network, {"router:external": False})
    assert member.list("network", id=network["id"]) == []
    assert admin.list("rbac_policy", object_id=network["id"]) == []


def test_a_pool_is_shared_no_wider_than_its_scope(member, stranger):
    scope = member.create("address_scope", ip_version=4)
    pool = member.create("subnetpool", prefixes=["10.0.0.0/8"], address_scope_id=scope["id"])
    of_pool = grant("subnetpool", pool, stranger.project_id)
    assert member.post("rbac_policy", of_pool).refusal == INVALID
    of_scope = member.create("rbac_policy", grant("address_scope", scope, stranger.project_id))
    member.create("rbac_policy", of_pool)
    assert member.remove("rbac_policy", of_scope).refusal == IN_USE


def test_sharing_with_everyone_works_when_the_admins_project_had_access(admin, member, stranger):
    network = member.network()
    member.create("rbac_policy", grant("network", network, admin.project_id))
    admin.update("network", network, shared=True)
    assert ids(stranger.list("network", id=network["id"])) == [network["id"]]
