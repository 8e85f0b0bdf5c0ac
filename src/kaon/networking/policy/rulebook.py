"""The rules that policy files decide, each bound to what it judges."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import partial
from itertools import islice
from typing import NamedTuple

from kaon.errors import KaonError
from kaon.networking.crud.resource import Resource
from kaon.networking.policy import conditions, defaults, targets
from kaon.networking.policy.conditions import Condition, HasCallers, Leaf, OfCaller, Reference
from kaon.networking.policy.files import Written
from kaon.rest.caller import Account
from kaon.rest.http import Route
from kaon.rest.policy import HOST, PUBLIC
from kaon.settings import PolicySources

# Of one rule, with those that it refers to.
MAX_CHECKS = 1000
MAX_DEPTH = 32

# They say what a caller is to the whole API.
CONTEXT_RULES = (
    *("context_is_admin", "context_is_advsvc", "service_api"),
    *("context_with_global_access", "context_can_set_project_id"),
)

Binder = Callable[[Leaf], Condition]


class _Expanded(NamedTuple):
    condition: Condition
    # The names in the files that it rests on.
    written: frozenset[str]


class Rulebook:
    """KaonError, with the file and the rule, for one that is malformed or cannot be applied."""

    def __init__(
        self,
        written: Mapping[str, Written],
        sources: PolicySources,
        resources: Sequence[Resource],
        routes: Iterable[Route],
    ) -> None:
        self.resources = {resource.name: resource for resource in resources}
        self.admin_may_do_all = not sources.new_defaults
        self._sources, self._written = sources, written
        self._parsed = {name: self._parse(name) for name in written}
        self._expanded: dict[str, _Expanded] = {}

        binders = binders_of(resources, routes)
        of_token = partial(targets.bound_to_route, names_an_object=False)
        self.context = {name: self._bind(name, of_token) for name in CONTEXT_RULES}
        # Kaon's own declarations decide all others.
        self.rules = {
            name: self._bind(name, binder)
            for name, binder in binders.items()
            if self._decides(name)
        }
        self.unchecked = {name for name in defaults.UNCHECKED if not self._is_changed(name)}
        self.asks_for_account = any(map(_asks_for_account, (self.context | self.rules).values()))
        self.notes = list(self._name_the_unused(binders))

    def _parse(self, name: str) -> Condition:
        text, source = self._written[name]
        try:
            return conditions.parse(text)
        except ValueError as error:
            raise KaonError(f"{source}: the rule {name} is malformed: {error}.") from None
        except RecursionError:
            raise KaonError(f"{source}: the rule {name} nests too deeply.") from None

    def _written_as(self, name: str) -> str | None:
        """The name under which a file sets that rule, which may be an older one."""
        if name in self._written:
            return name
        older = defaults.OLDER_NAMES.get(name, "")
        return older if older in self._written and self._parsed[older] != Reference(name) else None

    def _own_condition(self, name: str) -> Condition | None:
        if written := self._written_as(name):
            return self._parsed[written]
        if name in defaults.BY_THE_DEFAULT_RULE:
            return Reference(self._sources.default_rule)
        if (default := defaults.DEFAULTS.get(name)) is None:
            return None
        new = self._sources.new_defaults
        return conditions.parse(default.text if new else f"{default.text} or {default.older}")

    def _expand(self, name: str, within: tuple[str, ...] = ()) -> _Expanded:
        """With each reference replaced by the rule that it names."""
        if name not in self._expanded:
            own, path = self._own_condition(name), (*within, name)
            if own is None:
                raise self._refusal(within, f"it refers to rule:{name}, which is not defined")
            if name in within:
                raise self._refusal(within, f"it refers to itself, by {' > '.join(path)}")
            if len(within) > MAX_DEPTH:
                raise self._refusal(within, f"it refers through more than {MAX_DEPTH} rules")
            referred = {
                leaf: self._expand(leaf.name, path)
                for leaf in conditions.leaves(own)
                if isinstance(leaf, Reference)
            }
            whole = conditions.substituted(
                own, lambda leaf: referred[leaf].condition if isinstance(leaf, Reference) else leaf
            )
            if any(islice(conditions.leaves(whole), MAX_CHECKS, None)):
                raise self._refusal(path, f"it comes to more than {MAX_CHECKS} checks")
            written = frozenset(filter(None, [self._written_as(name)]))
            self._expanded[name] = _Expanded(
                whole, written.union(*(e.written for e in referred.values()))
            )
        return self._expanded[name]

    def _decides(self, name: str) -> bool:
        if self._own_condition(name) is None:
            return False
        if name in defaults.BY_THE_DEFAULT_RULE and self._sources.default_rule != "default":
            return True
        return bool(self._expand(name).written) or not self._sources.new_defaults

    def _is_changed(self, name: str) -> bool:
        """Whether a file has that rule, and not as a copy of Neutron's default."""
        if not (written := self._written_as(name)):
            return False
        default = conditions.parse(defaults.DEFAULTS[name].text)
        return _unordered(self._parsed[written]) != _unordered(default)

    def _bind(self, name: str, binder: Binder) -> Condition:
        expanded = self._expand(name)
        try:
            return conditions.substituted(expanded.condition, binder)
        except ValueError as error:
            raise self._refusal((name, *sorted(expanded.written)), str(error)) from None

    def _refusal(self, names: Sequence[str], reason: str) -> KaonError:
        """`names` start with the rule that is refused, and go on with those that it uses."""
        own = [written for name in names if (written := self._written_as(name))]
        sources = ", ".join(dict.fromkeys(self._written[name].source for name in own))
        others = [name for name in dict.fromkeys(own) if name != names[0]]
        using = f", which uses {', '.join(others)}" if others else ""
        place = sources or "[oslo_policy] policy_default_rule"
        return KaonError(f"{place}: Kaon cannot apply the rule {names[0]}{using}: {reason}.")

    def _name_the_unused(self, known: Mapping[str, Binder]) -> Iterator[str]:
        used = {name for each in self._expanded.values() for name in each.written}
        used |= {*defaults.BASE, *defaults.OLDER_NAMES.values()}
        fields = [name for name in known if ":" in name]
        by_source: dict[str, list[str]] = {}
        for name in (name for name in self._written if name not in used):
            if name.startswith("kaon_"):
                raise self._refusal([name], "it has none of that name that a file can set")
            if field := next((each for each in fields if name.startswith(f"{each}:")), None):
                raise self._refusal([name], f"it has no rules for that part of {field}")
            close = [] if name in defaults.DEFAULTS else get_close_matches(name, known, 1, 0.95)
            hinted = f"{name} (did you mean {close[0]}?)" if close else name
            by_source.setdefault(self._written[name].source, []).append(hinted)
        for source, names in by_source.items():
            yield f"{source}: Kaon has nothing that these rules govern: {', '.join(names)}"


def binders_of(resources: Sequence[Resource], routes: Iterable[Route]) -> dict[str, Binder]:
    """By name, each rule that a file can set, with what fits its leaves to what it judges."""
    of_routes = [route for route in routes if route.policy not in (HOST, PUBLIC)]
    with_object = {route.policy.name for route in of_routes if "{" in route.path}
    binders: dict[str, Binder] = {}
    for route in of_routes:
        name = route.policy.name
        of_route = partial(targets.bound_to_route, names_an_object=name in with_object)
        binders[name] = _of_project if route.screens else of_route
    for resource in resources:
        in_python = partial(targets.bound, resource=resource, in_sql=False)
        for rule in (*resource.rules.values(), *resource.tag_rules.values(), *resource.other_rules):
            binders[rule.name] = in_python
        for (verb, _), rule in resource.rules.items():
            if verb == "get":
                binders[rule.name] = partial(targets.bound, resource=resource, in_sql=True)
    return binders


def _of_project(leaf: Leaf) -> Condition:
    """For a handler that judges by a project alone, as that of a quota does."""
    is_own = leaf == conditions.IsCallers()
    return leaf if is_own else targets.bound_to_route(leaf, names_an_object=True)


def _unordered(condition: Condition) -> object:
    if isinstance(condition, conditions.Joined):
        return condition.needs_all, frozenset(map(_unordered, condition.parts))
    return condition


def _asks_for_account(condition: Condition) -> bool:
    asked = (
        leaf.kind if isinstance(leaf, OfCaller) else leaf.credential
        for leaf in conditions.leaves(condition)
        if isinstance(leaf, OfCaller | HasCallers)
    )
    return any(conditions.OLDER_NAMES.get(name, name) in Account._fields for name in asked)
