"""Candidates, against a model that tries every assignment and knows no short cut."""

from collections import Counter
from dataclasses import dataclass
from itertools import product
from random import Random

from tests.placement.helpers import new_id

SHARES = "MISC_SHARES_VIA_AGGREGATE"
TRAITS = ["HW_NUMA_ROOT", "HW_NIC_SRIOV"]
CLOUDS = QUERIES_PER_CLOUD = 25


@dataclass(eq=False)
class Node:
    id: str
    parent: "Node | None"
    traits: set
    aggregates: set
    inventories: dict
    used: dict

    @property
    def lineage(self):
        return [self, *(self.parent.lineage if self.parent else ())]

    @property
    def root(self):
        return self.lineage[-1]

    def gives(self, name, amount):
        offer = self.inventories.get(name)
        room = offer and min(offer["total"] - self.used.get(name, 0), offer["max_unit"])
        return bool(offer) and amount <= room and amount % offer["step_size"] == 0


@dataclass
class Wish:
    resources: dict
    any_trait: set
    no_trait: set
    any_aggregate: set
    no_aggregate: set
    tree: Node | None


def some(random, items, chance):
    return {item for item in items if random.random() < chance}


def make_cloud(placement, random, classes, zones):
    nodes = []
    for _ in range(random.randint(3, 7)):
        parent = random.choice(nodes) if nodes and random.random() < 0.7 else None
        traits = some(random, TRAITS, 0.4) | some(random, [SHARES], 0.2)
        offers = {
            name: {
                "total": random.choice([2, 2, 3, 6]),
                "max_unit": random.choice([2, 9, 9]),
                "step_size": random.choice([1, 1, 1, 2]),
            }
            for name in classes
            if random.random() < 0.7
        }
        node = Node("", parent, traits, some(random, zones, 0.35), offers, {})
        if nodes and nodes[-1].parent and random.random() < 0.3:  # a twin
            node = Node(**vars(nodes[-1]) | {"used": {}})
        parent_id = node.parent and node.parent.id
        node.id = placement.provider(parent_id, node.traits, node.aggregates, **node.inventories)
        if node.inventories and random.random() < 0.2:
            node.used = {random.choice(list(node.inventories)): 2}
            placement.claim(new_id(), {node.id: node.used}).ok()
        nodes.append(node)
    return nodes


def make_wishes(random, nodes, classes, zones, modern):
    wishes = {}
    for suffix in random.sample(["", "1", "2", "3", "4"], random.randint(1, 4)):
        names = random.sample(classes, random.choice([1, 1, 2] if suffix else [1, 2, 2]))
        required = some(random, TRAITS, 0.15) if modern else some(random, TRAITS[:1], 0.2)
        wishes[suffix] = Wish(
            {name: random.choice([1, 1, 2]) for name in names},
            required,
            some(random, TRAITS, 0.07) - required,
            some(random, zones, 0.1),
            some(random, zones, 0.06 * modern),
            random.choice(nodes) if modern and random.random() < 0.1 else None,
        )
    return wishes


def parameters(wishes):
    query = {}
    for suffix, wish in wishes.items():
        any_trait = ("in:" if len(wish.any_trait) > 1 else "") + ",".join(wish.any_trait)
        no_trait = ",".join(f"!{name}" for name in wish.no_trait)
        parts = (
            [any_trait, no_trait] if ":" in any_trait else [f"{any_trait},{no_trait}".strip(",")]
        )
        zones = {"in:": wish.any_aggregate, "!in:": wish.no_aggregate}
        group = {
            "resources": ",".join(f"{name}:{n}" for name, n in wish.resources.items()),
            "required": list(filter(None, parts)),
            "member_of": [prefix + ",".join(ids) for prefix, ids in zones.items() if ids],
            "in_tree": wish.tree and wish.tree.id,
        }
        query |= {key + suffix: value for key, value in group.items() if value}
    return query


def serves(wish, suffix, chosen, root):
    """Whether these providers, one for each class, satisfy a group on the host `root`."""
    traits = set().union(*(node.traits for node in chosen))
    if wish.no_trait & traits or (wish.any_trait and not wish.any_trait & traits):
        return False
    for node in chosen:
        inherited = set() if suffix else root.aggregates
        member_of = node.aggregates | (inherited if node.root is root else set())
        if wish.no_aggregate & (node.aggregates | inherited):
            return False
        if wish.any_aggregate and not wish.any_aggregate & member_of:
            return False
        if wish.tree and not (wish.tree.root is node.root and (suffix or node.root is root)):
            return False
    return all(map(Node.gives, chosen, wish.resources, wish.resources.values()))


def brute_force(nodes, wishes, isolate, subtrees, root_trait, nested):
    found = set()
    for root in {node.root for node in nodes if root_trait <= node.root.traits}:
        zones = set().union(*(node.aggregates for node in nodes if node.root is root))
        pool = [n for n in nodes if n.root is root or (SHARES in n.traits and n.aggregates & zones)]
        ways = []
        for suffix, wish in wishes.items():
            size = len(wish.resources) or 1
            choices = [(node,) * size for node in pool] if suffix else product(pool, repeat=size)
            ways.append([chosen for chosen in choices if serves(wish, suffix, chosen, root)])
        for way in product(*ways):
            chosen = dict(zip(wishes, way, strict=True))
            amounts = Counter()
            for suffix, wish in wishes.items():
                for node, (name, n) in zip(chosen[suffix], wish.resources.items(), strict=False):
                    amounts[node, name] += n
            if is_allowed(chosen, amounts, isolate, subtrees, nested):
                shares = frozenset((node.id, name, n) for (node, name), n in amounts.items())
                pairs = frozenset((key, node.id) for key in chosen for node in chosen[key])
                found.add((shares, pairs))
    return found


def is_allowed(chosen, amounts, isolate, subtrees, nested):
    granular = [nodes[0] for suffix, nodes in chosen.items() if suffix]
    used = {node for node, _ in amounts}
    families = [[chosen[suffix][0] for suffix in suffixes] for suffixes in subtrees]
    return (
        all(node.gives(name, n) for (node, name), n in amounts.items())
        and (not isolate or len(set(granular)) == len(granular))
        and (nested or len(used) == len({node.root for node in used}))
        and all(any(all(top in n.lineage for n in each) for top in each) for each in families)
    )


def comparable(candidate):
    shares = frozenset(
        (key, name, n)
        for key, share in candidate["allocations"].items()
        for name, n in share["resources"].items()
    )
    mappings = candidate.get("mappings", {})
    return shares, frozenset((suffix, key) for suffix in mappings for key in mappings[suffix])


def check_one_query(placement, random, nodes, classes, zones):
    modern, isolate = random.random() < 0.85, random.random() < 0.3
    wishes = make_wishes(random, nodes, classes, zones, modern)
    root_trait = some(random, TRAITS[:1], 0.15 * modern)
    granular = [suffix for suffix in wishes if suffix]
    subtrees = []
    if modern and len(granular) > 1:
        subtrees = [random.sample(granular, random.randint(2, len(granular))) for _ in range(2)]
        del subtrees[: random.randint(0, 2)]
    if subtrees and wishes[subtrees[0][0]].any_trait:
        wishes[subtrees[0][0]].resources = {}
    found = placement.candidates(
        "1.39" if modern else "1.28",
        group_policy="isolate" if isolate else "none",
        same_subtree=[",".join(suffixes) for suffixes in subtrees],
        root_required=list(root_trait),
        **parameters(wishes),
    )
    expected = brute_force(nodes, wishes, isolate, subtrees, root_trait, nested=modern)
    if not modern:
        expected = [(shares, frozenset()) for shares, _ in expected]
    assert Counter(map(comparable, found)) == Counter(expected)
    return len(found)


def test_candidates_are_exactly_those_of_the_model(placement):
    sizes = []
    for random in map(Random, range(CLOUDS)):
        # Classes and aggregates of its own hide this cloud from all others on the server.
        classes = [placement.new_name("resource_classes") for _ in range(2)]
        zones = [new_id(), new_id()]
        nodes = make_cloud(placement, random, classes, zones)
        for _ in range(QUERIES_PER_CLOUD):
            sizes.append(check_one_query(placement, random, nodes, classes, zones))
    assert 0.25 < sum(map(bool, sizes)) / len(sizes) < 0.75, "the queries have become one-sided"
