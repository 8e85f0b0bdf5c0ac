from urllib.parse import urlencode

import pytest

from tests.placement.helpers import claim_body, error_of, new_id


@pytest.fixture
def unit(placement):
    """A resource class that no other test offers."""
    return placement.new_name("resource_classes")


def host(placement, unit, totals, parent=None):
    root = placement.provider(parent)
    for total in totals:
        placement.provider(root, **{unit: total})
    return root


def groups(unit, amounts, policy="none"):
    wanted = {f"resources{n}": f"{unit}:{amount}" for n, amount in enumerate(amounts, 1)}
    return {**wanted, "group_policy": policy}


def test_a_candidate_is_summarised_and_can_be_claimed_as_it_came(placement, unit):
    root = placement.provider(traits=["OWNER_NOVA"], VCPU=4)
    nic, idle = placement.provider(root, **{unit: 10}), placement.provider(root)
    query = {"resources": "VCPU:1", "resources_a": f"{unit}:6", "root_required": "OWNER_NOVA"}
    answer = placement.get("/allocation_candidates", **query)
    [candidate] = answer["allocation_requests"]
    assert candidate["mappings"] == {"": [root], "_a": [nic]}
    assert answer["provider_summaries"].keys() == {root, nic, idle}
    assert answer["provider_summaries"][nic] == {
        "resources": {unit: {"capacity": 10, "used": 0}},
        "traits": [],
        "parent_provider_uuid": root,
        "root_provider_uuid": root,
    }
    placement.call("PUT", f"/allocations/{new_id()}", claim_body({}) | candidate).ok()
    assert placement.candidates(**query) == []


def test_old_microversions_get_the_old_forms(placement, unit):
    root = placement.provider(VCPU=4, **{unit: 1})
    assert placement.get("/allocation_candidates", "1.10", resources=f"{unit}:1") == {
        "allocation_requests": [
            {"allocations": [{"resource_provider": {"uuid": root}, "resources": {unit: 1}}]}
        ],
        "provider_summaries": {root: {"resources": {unit: {"capacity": 1, "used": 0}}}},
    }


def test_a_limit_keeps_every_host_before_any_variant(placement, unit):
    roots = {host(placement, unit, [1] * 4) for _ in range(3)}
    answer = placement.get("/allocation_candidates", limit=3, **groups(unit, [1, 1]))
    assert len(answer["allocation_requests"]) == 3
    assert {each["root_provider_uuid"] for each in answer["provider_summaries"].values()} == roots


def test_a_wide_tree_is_not_searched_past_the_limit(placement, unit):
    host(placement, unit, [1] * 16)
    found = placement.candidates(limit=1000, **groups(unit, [1] * 16))
    assert len({str(each["mappings"]) for each in found}) == 1000
    assert {len(each["allocations"]) for each in found} == {16}


@pytest.mark.parametrize(
    ("totals", "amounts", "policy"),
    [
        pytest.param([1] * 12, [1] * 13, "none", id="too few units"),
        pytest.param(range(20, 32), [1] * 13, "isolate", id="too few devices"),
        pytest.param(range(20, 32), [16] * 13, "none", id="no device holds two"),
        pytest.param([10] * 12, [6] * 12 + [5], "none", id="identical devices"),
    ],
)
def test_the_impossible_is_ruled_out_within_the_bound(placement, unit, totals, amounts, policy):
    host(placement, unit, totals)
    assert placement.candidates(**groups(unit, amounts, policy)) == []


def test_a_subtree_that_is_too_small_is_ruled_out_within_the_bound(placement, unit):
    root, socket = placement.provider(), placement.new_name("traits")
    for _ in range(2):
        placement.replace(host(placement, unit, range(20, 30), root), "traits", [socket]).ok()
    suffixes = ",".join(["_top", *map(str, range(1, 12))])
    query = {**groups(unit, [16] * 11), "required_top": socket, "same_subtree": suffixes}
    assert placement.candidates(**query) == []


def test_a_hard_tree_is_refused_but_does_not_hide_an_easy_one(placement, unit):
    host(placement, unit, range(100, 112))
    query = {"limit": 1, **groups(unit, [60] * 12 + [55])}
    refusal = placement.call("GET", f"/allocation_candidates?{urlencode(query)}")
    assert error_of(refusal) == (400, "query.too_complex")
    easy = placement.provider(**{unit: 1000})
    [found] = placement.candidates(**query)
    assert list(found["allocations"]) == [easy]


def test_a_query_has_a_largest_size(placement, unit):
    placement.provider(**{unit: 1000})
    assert len(placement.candidates(**groups(unit, [1] * 128))) == 1
    refusal = placement.call("GET", f"/allocation_candidates?{urlencode(groups(unit, [1] * 129))}")
    assert error_of(refusal) == (400, "query.too_complex")
