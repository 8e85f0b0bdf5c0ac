from functools import partial

import pytest

from tests.api.helpers import race
from tests.placement.helpers import GENERATION, claim_body, custom, detail_of, error_of, new_id


def test_names_and_ids_are_unique(placement):
    name = new_id()
    provider = placement.provider(name=name)
    same_name = placement.call("POST", "/resource_providers", {"name": name})
    assert error_of(same_name) == (409, "duplicate_name")
    assert f"Conflicting resource provider name: {name}" in detail_of(same_name)
    same_id = {"name": new_id(), "uuid": provider.replace("-", "").upper()}
    assert placement.call("POST", "/resource_providers", same_id).status == 409


def test_a_subtree_moves_with_its_top(placement):
    old, new = placement.provider(), placement.provider()
    middle = placement.provider(old)
    leaf = placement.provider(middle)
    assert placement.move(middle, new, "1.36").status == 400
    assert "loop" in detail_of(placement.move(old, leaf))
    placement.move(middle, new).ok()
    assert (placement.listed(in_tree=old), placement.listed(in_tree=leaf)) == (
        [old],
        [new, middle, leaf],
    )
    placement.move(middle, None).ok()
    assert placement.show(leaf)["root_provider_uuid"] == middle


def test_racing_moves_make_no_loop(placement):
    ring = [placement.provider() for _ in range(6)]
    replies = race([partial(placement.move, ring[n - 1], ring[n]) for n in range(len(ring))])
    assert sorted(reply.status for reply in replies) == [200] * 5 + [400]
    assert placement.listed(in_tree=ring[0]) == ring


def test_what_is_in_use_cannot_be_deleted(placement):
    trait, kind, consumer = *map(placement.new_name, ("traits", "resource_classes")), new_id()
    root = placement.provider()
    leaf = placement.provider(root, [trait], **{kind: 1})
    placement.claim(consumer, {leaf: {kind: 1}}).ok()
    refusals = {
        f"/resource_providers/{leaf}/inventories/{kind}": "inventory.inuse",
        f"/resource_providers/{leaf}": "resource_provider.inuse",
        f"/resource_providers/{root}": "resource_provider.cannot_delete_parent",
        f"/traits/{trait}": "undefined_code",
        f"/resource_classes/{kind}": "undefined_code",
    }
    for path, code in refusals.items():
        assert error_of(placement.call("DELETE", path)) == (409, code)
    for path in f"/allocations/{consumer}", *refusals:
        placement.call("DELETE", path).ok()
        assert placement.call("DELETE", path).status == 404


def test_of_racing_writers_with_one_generation_one_wins(placement):
    provider = placement.provider()
    write = partial(placement.replace, provider, "inventories", generation=0)
    replies = race([partial(write, {"VCPU": {"total": n}}) for n in range(1, 9)])
    [winner] = [reply.body for reply in replies if reply.status == 200]
    assert winner == placement.show(provider, "inventories")
    assert {error_of(each) for each in replies if each.status != 200} == {
        (409, "concurrent_update")
    }


def test_a_trait_is_never_deleted_from_under_a_provider(placement):
    for _ in range(10):
        trait, provider = placement.new_name("traits"), placement.provider()
        use = partial(placement.replace, provider, "traits", [trait], 0)
        replies = race([use, partial(placement.call, "DELETE", f"/traits/{trait}")])
        assert [reply.status for reply in replies] in ([200, 409], [400, 204])


def test_filters_combine(placement):
    red, blue, zone = placement.new_name("traits"), placement.new_name("traits"), new_id()
    small = placement.provider(traits=[red], aggregates=[zone], VCPU=2)
    large = placement.provider(traits=[red, blue], VCPU={"total": 4, "allocation_ratio": 2})
    assert placement.listed(required=red) == [small, large]
    assert placement.listed(required=f"{red},!{blue}") == [small]
    assert placement.listed(required=f"in:{red},{blue}", resources="VCPU:8") == [large]
    assert placement.listed(member_of=zone) == [small]
    assert placement.listed(required=red, member_of=f"!{zone}") == [large]
    assert placement.listed(uuid=small, name="another") == []
    assert placement.call("GET", f"/resource_providers?required={custom()}").status == 400


def test_one_inventory_changes_alone(placement):
    provider = placement.provider(VCPU=2)
    path = f"/resource_providers/{provider}/inventories"
    made = placement.call("POST", path, {"resource_class": "DISK_GB", "total": 5})
    assert made.headers["Location"] == f"{placement.client.origin}/placement{path}/DISK_GB"
    full = {"total": 9, "reserved": 9, GENERATION: made.ok()[GENERATION]}
    assert placement.call("PUT", f"{path}/DISK_GB", full, "1.25").status == 400
    placement.call("PUT", f"{path}/DISK_GB", full, "1.26").ok()
    stored = placement.get(path)["inventories"]
    assert {name: each["total"] for name, each in stored.items()} == {"VCPU": 2, "DISK_GB": 9}


def test_a_renamed_class_keeps_its_inventories_and_allocations(placement):
    old, new, consumer = placement.new_name("resource_classes"), custom(), new_id()
    provider = placement.provider(**{old: 5})
    placement.claim(consumer, {provider: {old: 2}}).ok()
    placement.call("PUT", f"/resource_classes/{old}", {"name": new}, "1.6").ok()
    assert (placement.held(consumer), placement.usage(provider)) == ({provider: {new: 2}}, {new: 2})
    assert placement.call("GET", f"/resource_classes/{old}").status == 404


SPELLINGS = {
    "no hyphens": lambda key: key.replace("-", ""),
    "capitals": str.upper,
    "braces": lambda key: f"{{{key.replace('-', '')}}}",
    "urn": lambda key: f"urn:uuid:{key}",
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_an_aggregate_keeps_its_spelling_and_a_provider_does_not(placement, spell):
    key, aggregate, other = new_id(), new_id(), new_id()
    made = placement.call("POST", "/resource_providers", {"name": key, "uuid": spell(key)})
    assert made.ok()["uuid"] == key
    sent = [spell(aggregate), other]
    assert placement.replace(key, "aggregates", sent).ok()["aggregates"] == sent
    assert placement.show(key, "aggregates")["aggregates"] == sent
    placement.replace(key, "inventories", {"VCPU": {"total": 1}}).ok()
    for asked in aggregate, spell(aggregate):
        assert placement.listed(member_of=asked) == [key]
        assert placement.listed(in_tree=spell(key), member_of=f"!{asked}") == []
        assert len(placement.candidates(resources="VCPU:1", member_of=asked)) == 1
    both = [aggregate, spell(aggregate)]
    assert placement.replace(key, "aggregates", both).ok()["aggregates"] == both


def test_a_consumer_keeps_its_capitals_only_if_a_body_named_it(placement):
    provider, in_path, in_body = placement.provider(VCPU=8), new_id(), new_id().upper()
    held = {provider: {"VCPU": 1}}
    placement.claim(in_path.upper().replace("-", ""), held).ok()
    placement.call("POST", "/allocations", {in_body: claim_body(held)}).ok()
    placement.claim(in_body, held, generation=1).ok()
    assert placement.show(provider, "allocations")["allocations"].keys() == {in_path, in_body}
    assert placement.held(in_body) == placement.held(in_body.lower()) == held
