"""The copy of the trees that candidates come from, while another process changes them."""

from functools import partial
from itertools import product

from kaon.placement import ledger, providers
from kaon.placement.forest import ForestCache
from kaon.placement.ledger import Inventory
from tests.placement.helpers import custom, new_id


def test_the_copy_follows_every_kind_of_change_and_keeps_the_other_trees(placement, database):
    unit, renamed, consumer = placement.new_name("resource_classes"), custom(), new_id()
    bystander, left, right = (
        placement.provider(),
        placement.provider(),
        placement.provider(**{unit: 9}),
    )
    middle = placement.provider(left)
    leaf = placement.provider(middle, **{unit: 9})
    placeholder = database.write(lambda tx: ledger.ensure_root(tx, new_id()))
    placement.provider(placeholder.id)
    path, call = f"/resource_providers/{leaf}", placement.call
    changes = [
        partial(placement.claim, consumer, {leaf: {unit: 1}}),
        partial(placement.claim, consumer, {right: {unit: 2}}, 1),  # the leaf keeps its generation
        partial(call, "DELETE", f"/allocations/{consumer}"),
        partial(placement.replace, leaf, "inventories", {unit: {"total": 5}}),
        partial(placement.replace, leaf, "traits", ["OWNER_NOVA"]),
        partial(placement.replace, leaf, "aggregates", [new_id()]),
        partial(call, "PUT", f"{path}/aggregates", [new_id()], "1.18"),
        partial(call, "PUT", f"/resource_classes/{unit}", {"name": renamed}, "1.6"),
        partial(placement.move, middle, right),
        partial(placement.move, leaf, right),
        partial(placement.move, middle, None),
        partial(call, "POST", "/resource_providers", {"name": placeholder.name}),
        partial(call, "DELETE", f"{path}/inventories/{renamed}"),
        partial(call, "DELETE", path),
        partial(call, "DELETE", f"/resource_providers/{left}"),
        partial(call, "POST", "/resource_providers", {"name": left, "uuid": left}),
    ]
    cache = ForestCache()
    untouched = database.read(cache.read).trees[bystander]
    for change in changes:
        change().ok()
        forest, stored = database.read(lambda tx: (cache.read(tx), providers.everything(tx)))
        assert forest.providers == {provider.id: provider for provider in stored}, change
        assert forest.trees.keys() == {provider.root_id for provider in stored}, change
        assert forest.trees[bystander] is untouched


def test_summaries_follow_a_claim_and_its_release(placement):
    unit, consumer = placement.new_name("resource_classes"), new_id()
    root = placement.provider(**{unit: 9})

    def used():
        answer = placement.get("/allocation_candidates", resources=f"{unit}:1")
        return answer["provider_summaries"][root]["resources"][unit]["used"]

    assert used() == 0
    placement.claim(consumer, {root: {unit: 4}}).ok()
    assert used() == 4
    placement.call("DELETE", f"/allocations/{consumer}").ok()
    assert used() == 0


def test_the_amounts_of_a_provider_are_those_that_a_claim_may_have():
    provider = ledger.Provider("id", "name", None, "id", 0, False, 0, 0, usage={"VCPU": 3})
    for least, most, step in product(range(1, 6), range(1, 12), range(1, 5)):
        inventory = provider.inventories["VCPU"] = Inventory(9, 1, least, most, step, 1.5)
        allowed = [amount for amount in range(10) if inventory.allows(amount)]
        assert list(provider.amounts("VCPU")) == allowed
