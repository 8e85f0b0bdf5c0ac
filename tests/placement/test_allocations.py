from functools import partial

from tests.api.helpers import race
from tests.placement.helpers import GENERATION, claim_body, detail_of, error_of, new_id


def test_a_consumer_has_generations_until_it_is_empty(placement):
    provider, consumer = placement.provider(VCPU=4), new_id()
    placement.claim(consumer, {provider: {"VCPU": 1}}).ok()
    stale = placement.claim(consumer, {provider: {"VCPU": 2}})
    assert error_of(stale) == (409, "concurrent_update")
    assert "consumer generation conflict" in detail_of(stale)
    placement.claim(consumer, {provider: {"VCPU": 4}}, 1).ok()
    assert placement.show(provider, "allocations") == {
        "allocations": {consumer: {"resources": {"VCPU": 4}, "consumer_generation": 2}},
        GENERATION: 3,
    }
    placement.claim(consumer, {}, 2).ok()
    assert placement.usage(provider) == {"VCPU": 0}
    placement.claim(consumer, {provider: {"VCPU": 1}}).ok()


def test_capacity_and_units_bound_a_claim(placement):
    limits = {"reserved": 2, "allocation_ratio": 1.5, "min_unit": 4, "max_unit": 8, "step_size": 2}
    provider = placement.provider(VCPU={"total": 10, **limits})
    replies = [placement.claim(new_id(), {provider: {"VCPU": n}}) for n in (2, 5, 10, 8, 6, 4)]
    assert [reply.status for reply in replies] == [409, 409, 409, 204, 409, 204]
    assert "exceed the capacity by 2" in detail_of(replies[4])
    assert placement.claim(new_id(), {provider: {"DISK_GB": 1}}).status == 409
    assert placement.claim(new_id(), {new_id(): {"VCPU": 1}}).status == 400


def test_several_consumers_change_together_or_not_at_all(placement):
    source, target = placement.provider(VCPU=2), placement.provider(VCPU=2)
    server, migration = new_id(), new_id()
    placement.claim(server, {source: {"VCPU": 2}}).ok()

    def migrate(size):
        moved = claim_body({target: {"VCPU": size}}, 1)
        body = {migration: claim_body({source: {"VCPU": 2}}), server: moved}
        return placement.call("POST", "/allocations", body).status

    assert (migrate(3), placement.held(migration)) == (409, {})
    assert (migrate(2), placement.held(migration)) == (204, {source: {"VCPU": 2}})
    assert placement.usage(source) == placement.usage(target) == {"VCPU": 2}


def test_an_overfull_provider_can_be_relieved_but_not_loaded(placement):
    provider, consumer = placement.provider(VCPU=8), new_id()
    placement.claim(consumer, {provider: {"VCPU": 8}}).ok()
    placement.replace(provider, "inventories", {"VCPU": {"total": 2}}).ok()
    placement.claim(consumer, {provider: {"VCPU": 6}}, 1).ok()
    assert placement.claim(consumer, {provider: {"VCPU": 7}}, 2).status == 409


def test_racing_claims_never_oversell(placement):
    pair = [placement.provider(VCPU=5), placement.provider(VCPU=7)]
    claims = [{key: {"VCPU": 1} for key in pair[:: (-1) ** n]} for n in range(16)]
    replies = race([partial(placement.claim, new_id(), held) for held in claims])
    assert sorted(reply.status for reply in replies) == [204] * 5 + [409] * 11
    assert [placement.usage(key) for key in pair] == [{"VCPU": 5}] * 2


def test_of_racing_writers_of_one_consumer_one_wins(placement):
    providers, consumer = [placement.provider(VCPU=1) for _ in range(8)], new_id()
    for generation in None, 1:
        claims = [{key: {"VCPU": 1}} for key in providers]
        replies = race([partial(placement.claim, consumer, held, generation) for held in claims])
        assert sorted(reply.status for reply in replies) == [204] + [409] * 7
        assert [key for key in providers if placement.usage(key)["VCPU"]] == [
            *placement.held(consumer)
        ]


def test_a_reshape_moves_inventory_and_allocations_at_once(placement):
    root, consumer = placement.provider(VGPU=4), new_id()
    card = placement.provider(root)
    placement.claim(consumer, {root: {"VGPU": 3}}).ok()
    inventories = {
        root: {"inventories": {}, GENERATION: 2},
        card: {"inventories": {"VGPU": {"total": 4}}, GENERATION: 0},
    }
    stranded = placement.call("POST", "/reshaper", {"inventories": inventories, "allocations": {}})
    assert (error_of(stranded), placement.usage(card)) == ((409, "inventory.inuse"), {})
    moved = {consumer: claim_body({card: {"VGPU": 3}}, 1)}
    placement.call("POST", "/reshaper", {"inventories": inventories, "allocations": moved}).ok()
    assert (placement.usage(root), placement.usage(card)) == ({}, {"VGPU": 3})


def test_usages_add_up_by_project_user_and_type(placement):
    provider, project = placement.provider(VCPU=9), new_id()
    for amount, user, kind in (1, "a", "INSTANCE"), (2, "b", "INSTANCE"), (4, "a", "MIGRATION"):
        held = {provider: {"VCPU": amount}}
        placement.claim(new_id(), held, project=project, user=user, kind=kind).ok()

    def usages(version="1.39", **more):
        return placement.get("/usages", version, project_id=project, **more)["usages"]

    assert (usages("1.9"), usages("1.9", user_id="a")) == ({"VCPU": 7}, {"VCPU": 5})
    assert usages(consumer_type="all") == {"all": {"VCPU": 7, "consumer_count": 3}}
    assert usages(consumer_type="unknown") == {}
    assert usages() == {
        "INSTANCE": {"VCPU": 3, "consumer_count": 2},
        "MIGRATION": {"VCPU": 4, "consumer_count": 1},
    }
