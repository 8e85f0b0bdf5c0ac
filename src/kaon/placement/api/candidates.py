"""/allocation_candidates."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

from msgspec import Raw, json

from kaon.errors import BadRequest
from kaon.placement import candidates
from kaon.placement.api import filters
from kaon.placement.api.call import Call, Endpoint
from kaon.placement.api.shapes import TEXT, one_of, record, text
from kaon.placement.forest import Forest, ForestCache, Tree
from kaon.placement.model import Provider
from kaon.placement.names import TRAITS
from kaon.placement.query import UNSUFFIXED, Candidate, Group, Labels, Query
from kaon.rest.http import Reply
from kaon.rest.values import Parser

_BAD_VALUE = "placement.query.bad_value"
# The parameters of a group, each with the microversion that added it.
_GROUP_KEYS = {"resources": 10, "required": 17, "member_of": 21, "in_tree": 31}
# Most hosts have the same traits.
_in_order = lru_cache(maxsize=1024)(TRAITS.ordered)
_forests = ForestCache()

# As JSON, by provider.
Summaries = dict[str, Raw]
# From 1.29 on they depend on nothing but the tree, and a tree that changes is replaced.
_tree_summaries: WeakKeyDictionary[Tree, Summaries] = WeakKeyDictionary()


def _shape(call: Call) -> Parser:
    keys = [key for key, since in _GROUP_KEYS.items() if call.version >= since]
    common = {
        **call.since(16, {"limit": text(maximum=100, pattern="^[1-9][0-9]*$")}),
        **call.since(25, {"group_policy": one_of("none", "isolate")}),
        **call.since(35, {"root_required": TEXT}),
        **call.since(36, {"same_subtree": TEXT}),
    }
    if call.version < 25:
        return record({"resources": TEXT}, common | dict.fromkeys(keys, TEXT))
    suffix = "[a-zA-Z0-9_-]{1,64}" if call.version >= 33 else "[1-9][0-9]*"
    return record({}, common, {f"^{key}({suffix})?$": TEXT for key in keys})


def _query(call: Call) -> Query:
    given = call.parameters(_shape(call), first=True)
    root_traits = _root_traits(call)
    same_subtree = [
        {suffix.strip() for suffix in listed.split(",")}
        for listed in call.request.query.get("same_subtree", ())
    ]
    suffixes = [name[len(key) :] for name in given for key in _GROUP_KEYS if name.startswith(key)]
    groups = {suffix: filters.group(call, suffix) for suffix in dict.fromkeys(suffixes)}
    if call.version >= 36:
        _check_subtrees(groups, set().union(*same_subtree))
    else:
        _check_all_have_resources(groups)
    for suffix, group in groups.items():
        _check_satisfiable(group.traits, f"the following traits keys: required{suffix}")
    if "group_policy" not in given and len(groups.keys() - {UNSUFFIXED}) > 1:
        raise BadRequest(
            'The "group_policy" parameter is required when specifying more than one'
            ' "resources{N}" parameter.'
        )
    filters.require_names(call, groups.values(), *root_traits.names)
    isolate = given.get("group_policy") == "isolate"
    limit = int(given["limit"]) if "limit" in given else None
    return Query(groups, same_subtree, isolate, root_traits, limit, nested=call.version >= 29)


def _root_traits(call: Call) -> Labels:
    given = call.request.query.get("root_required", [])
    if len(given) > 1:
        message = "Query parameter 'root_required' may be specified only once."
        raise BadRequest(message, "placement.query.duplicate_key")
    traits = filters.traits(given, call.version)
    _check_satisfiable(traits, "root_required")
    return traits


def _check_satisfiable(traits: Labels, where: str) -> None:
    if both := [name for names in traits.required if names <= traits.forbidden for name in names]:
        message = f"Conflicting required and forbidden traits found in {where}"
        raise BadRequest(f"{message}: {', '.join(sorted(both))}", _BAD_VALUE)


def _check_subtrees(groups: Mapping[str, Group], in_subtrees: set[str]) -> None:
    if UNSUFFIXED in in_subtrees:
        message = "Empty string (unsuffixed group) can not be specified in `same_subtree`."
        raise BadRequest(message, _BAD_VALUE)
    bare = {suffix for suffix, group in groups.items() if not group.resources}
    if len(bare) == len(groups):
        message = "There must be at least one resources or resources[$S] parameter."
        raise BadRequest(message, "placement.query.missing_value")
    if loose := sorted(bare - in_subtrees):
        raise BadRequest(
            "Resourceless suffixed group request should be specified in `same_subtree` query"
            f" param: bad group(s) - {loose}.",
            _BAD_VALUE,
        )
    if unknown := sorted(in_subtrees - groups.keys()):
        raise BadRequest(
            f"Real suffixes should be specified in `same_subtree`: {unknown} not found in"
            f" {list(groups)}.",
            _BAD_VALUE,
        )


def _check_all_have_resources(groups: Mapping[str, Group]) -> None:
    if not groups:
        raise BadRequest("At least one request group (`resources` or `resources{$S}`) is required.")
    bare = {suffix: group for suffix, group in groups.items() if not group.resources}
    orphans = {
        "traits": [f"required{key}" for key, group in bare.items() if group.traits.names],
        "member_of": [f"member_of{key}" for key, group in bare.items() if group.aggregates.names],
    }
    for kind, keys in orphans.items():
        if keys:
            raise BadRequest(
                f"All {kind} parameters must be associated with resources. Found the following"
                f" orphaned {kind} keys: {', '.join(keys)}"
            )
    if bare:
        raise BadRequest("All request groups must specify resources.")


def _request(version: int, candidate: Candidate) -> dict[str, Any]:
    shares = candidate.allocations.items()
    if version < 12:
        listed = [{"resource_provider": {"uuid": key}, "resources": held} for key, held in shares]
        return {"allocations": listed}
    view: dict[str, Any] = {"allocations": {key: {"resources": held} for key, held in shares}}
    if version >= 34:
        view["mappings"] = candidate.mappings
    return view


def _summaries(call: Call, forest: Forest, query: Query, found: Sequence[Candidate]) -> Summaries:
    used = [forest.providers[key] for candidate in found for key in candidate.allocations]
    if not query.nested:
        asked = {name for group in query.groups.values() for name in group.resources}
        return _encoded(call.version, {each.id: each for each in used}.values(), asked)
    summaries: Summaries = {}
    for root_id in dict.fromkeys([provider.root_id for provider in used]):
        tree = forest.trees[root_id]
        if (of_tree := _tree_summaries.get(tree)) is None:
            of_tree = _tree_summaries[tree] = _encoded(call.version, tree.providers.values())
        summaries |= of_tree
    return summaries


def _encoded(version: int, providers: Iterable[Provider], asked: Collection[str] = ()) -> Summaries:
    return {each.id: Raw(json.encode(_summary(version, each, asked))) for each in providers}


def _summary(version: int, provider: Provider, asked: Collection[str]) -> dict[str, Any]:
    view: dict[str, Any] = {
        "resources": {
            name: {"capacity": inventory.capacity, "used": provider.usage[name]}
            for name, inventory in provider.inventories.items()
            if version >= 27 or name in asked
        }
    }
    if version >= 17:
        view["traits"] = _in_order(provider.traits)
    if version >= 29:
        view["parent_provider_uuid"] = provider.parent_id
        view["root_provider_uuid"] = provider.root_id
    return view


def _list(call: Call) -> Reply:
    query = _query(call)
    forest = _forests.read(call.tx)
    found = candidates.find(forest, query)
    summaries = _summaries(call, forest, query, found)
    requests = [_request(call.version, candidate) for candidate in found]
    return call.reply({"allocation_requests": requests, "provider_summaries": summaries})


ENDPOINTS = [Endpoint("GET", "/allocation_candidates", _list, 10)]
