"""What a rulebook says of one caller."""

from dataclasses import replace
from functools import cache, cached_property, lru_cache, partial
from typing import Any

from sqlalchemy import and_, false, null, or_, true
from sqlalchemy.sql.visitors import replacement_traverse

from kaon.errors import Forbidden
from kaon.networking.crud.resource import Field, Resource
from kaon.networking.crud.views import Ruled
from kaon.networking.model.objects import CALLER_PROJECT, Clause, ObjectTable, is_callers
from kaon.networking.policy import conditions, targets
from kaon.networking.policy.conditions import Condition, Has, HasCallers, Leaf, OfCaller
from kaon.networking.policy.rulebook import Rulebook
from kaon.rest.caller import Caller
from kaon.rest.http import Route
from kaon.rest.policy import Rule, Target

# What Kaon's own rules know a caller by, and the rule that says who that is.
_ROLES = {"admin": "context_is_admin", "service": "service_api", "advsvc": "context_is_advsvc"}
_OF_ANY_PROJECT = Caller("", "any", frozenset({"manager", "member", "reader"}))


class Ruling:
    """A `rest.policy.Ruling`. It works each rule out once, when that is first needed."""

    def __init__(self, book: Rulebook, caller: Caller) -> None:
        self._book, self._project_id = book, caller.project_id
        self._credentials = _credentials(caller)
        self._verdicts: dict[str, Condition] = {}
        self._rules: dict[str, Rule] = {}
        self._fields: dict[str, Ruled] = {}

        self._is_admin = self._settle(book.context["context_is_admin"]) is True
        self._credentials["is_admin"] = self._is_admin
        is_a = {name: self._settle(rule) is True for name, rule in book.context.items()}
        special = {role for role, name in _ROLES.items() if is_a[name]}
        has_global_access = self._is_admin or is_a["context_with_global_access"]
        self._reaches_all = bool(special) or has_global_access
        self.may_name_projects = bool(special) or is_a["context_can_set_project_id"]
        self._credentials["has_global_access"] = has_global_access
        self._credentials["can_set_project_id"] = self.may_name_projects

        implied = _OF_ANY_PROJECT.roles if self._is_admin else frozenset()
        roles = caller.roles.difference(_ROLES) | special | implied
        # The caller as the Networking API sees it.
        self.caller = replace(caller, roles=roles, policy=self)

    def admit(self, route: Route, action: str) -> None:
        """Forbidden if the route is closed to the caller, whatever the object."""
        caller, rule, own = self.caller, route.policy, Target(self._project_id)
        verdict = self._verdict(rule.name)
        if verdict is None:
            rule.enforce(caller, own, action)
            if _shows_whole_cloud(route) and self._first_hiding_rule:
                raise Forbidden(
                    f"{rule.name} is disallowed by policy. It tells of the whole cloud, and"
                    f" {self._first_hiding_rule} hides some of that from you. A policy file can"
                    f" open {rule.name} all the same."
                )
            return
        # A handler that judges is asked even in vain: a 400, a 404 or an empty list comes first.
        if not route.screens or (verdict is False and not rule.allows(caller, own)):
            self.rule(rule).enforce(caller, own)

    def rule(self, built_in: Rule) -> Rule:
        name = built_in.name
        if (verdict := self._verdict(name)) is None:
            return built_in
        if name not in self._rules:
            holds = partial(targets.holds, verdict, self._project_id)
            who = "those whom this cloud's policy file allows"
            self._rules[name] = Rule(who, lambda _, target: holds(target), name)
        return self._rules[name]

    def field_rule(self, built_in: Rule) -> Rule:
        return built_in if built_in.name in self._book.unchecked else self.rule(built_in)

    def sight(self, noun: str) -> Clause | None:
        if (resource := self._book.resources.get(noun)) is None:
            return None
        table = resource.table
        if (verdict := self._verdict(resource.rule("get").name)) is not None:
            return _sight(resource, verdict, self._reaches_all)
        if table.sees_all.allows(self.caller):
            return true()
        if table.is_closed_to(self.caller):
            return false()
        return table.visible if "reader" in self.caller.roles else _open_to_everyone(table)

    def reach(self, noun: str) -> Clause | None:
        resource = self._book.resources.get(noun)
        return _reach(resource.table, self._reaches_all) if resource else None

    def fields(self, noun: str) -> Ruled:
        if noun not in self._fields:
            resource = self._book.resources[noun]
            verdicts = ((f.name, self._verdict_on_reading(resource, f)) for f in resource.fields)
            self._fields[noun] = tuple(
                (name, targets.as_sql(verdict, resource))
                for name, verdict in verdicts
                if verdict is not None
            )
        return self._fields[noun]

    def _verdict_on_reading(self, resource: Resource, field: Field) -> Condition | None:
        own = self._verdict(resource.rule_name("get", field.name))
        if field.follows and own is None:
            followed = self._verdict(resource.rule_name("get", field.follows))
            return followed if field.read.allows(self.caller) else None
        return own

    @cached_property
    def _first_hiding_rule(self) -> str | None:
        hiding = (
            rule.name
            for resource in self._book.resources.values()
            if not resource.table.sees_all.allows(_OF_ANY_PROJECT)  # nothing tells of templates
            for (verb, _), rule in resource.rules.items()
            if verb == "get" and self._verdict(rule.name) not in (None, True)
        )
        return next(hiding, None)

    def _verdict(self, name: str) -> Condition | None:
        """What that rule still asks of an object. None if the files leave it to Kaon."""
        if name not in self._book.rules:
            return None
        if name not in self._verdicts:
            is_above_rules = self._is_admin and self._book.admin_may_do_all
            self._verdicts[name] = is_above_rules or self._settle(self._book.rules[name])
        return self._verdicts[name]

    def _settle(self, condition: Condition) -> Condition:
        # Each of Neutron's rules is for tokens that are scoped to a project.
        return self._project_id is not None and conditions.substituted(condition, self._answer)

    def _answer(self, leaf: Leaf) -> Condition:
        match leaf:
            case OfCaller():
                return leaf.holds_for(self._credentials)
            case HasCallers(field, credential):
                return Has(field, str(self._credentials[credential]))
        return leaf


def _credentials(caller: Caller) -> dict[str, object]:
    known: dict[str, object] = dict.fromkeys(conditions.CREDENTIALS)
    known |= caller.account._asdict() if caller.account else {}
    known |= {
        "user_id": caller.user_id,
        "project_id": caller.project_id,
        "roles": sorted(caller.roles),
        "service_roles": ["service"] if caller.via_service else [],
    }
    return known | {older: known[name] for older, name in conditions.OLDER_NAMES.items()}


def _shows_whole_cloud(route: Route) -> bool:
    """Such as doctor's findings, which are not narrowed to what the caller sees."""
    rule, is_read = route.policy, route.method == "GET" and not route.screens
    return is_read and rule.name.startswith("kaon_") and not rule.allows(_OF_ANY_PROJECT)


@cache
def _reach(table: ObjectTable[Any], reaches_all: bool) -> Clause:
    """As in Neutron, no rule opens another project's objects to those without global access."""
    if reaches_all:
        return true()
    if table.visible is not false():
        return table.visible
    # Of what is for admins alone, only segment ranges can be kept for one project.
    return or_(is_callers(table.sql), table.c.shared) if "shared" in table.c else true()


@lru_cache(maxsize=1024)
def _sight(resource: Resource, verdict: Condition, reaches_all: bool) -> Clause:
    reach, allowed = _reach(resource.table, reaches_all), targets.as_sql(verdict, resource)
    return reach if verdict is True else and_(reach, allowed)


@cache
def _open_to_everyone(table: ObjectTable[Any]) -> Clause:
    def no_project(element: object, **_: object) -> Any:
        return null() if element is CALLER_PROJECT else None

    return replacement_traverse(table.visible, {}, no_project)
