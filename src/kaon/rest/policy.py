"""Who may do what: small rules that combine with `|` and describe themselves for the docs."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol, TypeVar, cast

from sqlalchemy import ColumnElement

from kaon.errors import Forbidden
from kaon.rest.caller import Caller

T = TypeVar("T")


class Parent(Protocol):
    """What an object belongs to, such as a port's network."""

    @property
    def project_id(self) -> str: ...

    @property
    def is_shared(self) -> bool: ...


class Target(NamedTuple):
    """What a rule judges."""

    project_id: str | None = None
    # The object or, for the rule of one field, what it is to be set to.
    value: object = None
    parent: Parent | None = None
    # Gives any of the object's fields by name. Only a policy file's rules use it.
    attribute: Callable[[str], object] | None = None


NO_TARGET = Target()


@dataclass(frozen=True, slots=True)
class Rule:
    who: str
    test: Callable[[Caller, Target], bool]
    # As in Neutron's policy files, such as `create_port:fixed_ips`.
    name: str = field(default="", compare=False)

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            f"{self.who}, {other.who}",
            lambda caller, target: self.test(caller, target) or other.test(caller, target),
        )

    def named(self, name: str) -> "Rule":
        return replace(self, name=name)

    def in_force(self, caller: Caller) -> "Rule":
        """What a policy file puts in its place, if any. A rule that is used without this holds
        whatever the file says.
        """
        return caller.policy.rule(self) if caller.policy else self

    def allows(self, caller: Caller, target: Target = NO_TARGET) -> bool:
        return self.test(caller, target)

    def enforce(self, caller: Caller, target: Target = NO_TARGET, action: str = "") -> None:
        """A refusal names the rule, or else the `action`."""
        if not self.test(caller, target):
            refused = self.name or action
            raise Forbidden(f"{refused} is disallowed by policy. It is open to: {self.who}.")


class Ruling(Protocol):
    """What the cloud's policy files say of one caller. A `noun` is that of a table of objects."""

    @property
    def may_name_projects(self) -> bool:
        """Whether a create may give another project than the caller's."""

    def rule(self, built_in: Rule) -> Rule: ...

    def field_rule(self, built_in: Rule) -> Rule:
        """Like `rule`, for setting a field."""

    def sight(self, noun: str) -> ColumnElement[bool] | None:
        """The objects that the caller may read. None for a table that no route lists."""

    def reach(self, noun: str) -> ColumnElement[bool] | None:
        """The objects that a write may name, which a rule then judges."""

    def fields(self, noun: str) -> tuple[tuple[str, ColumnElement[bool]], ...]:
        """Each field whose reading the files decide, with the objects on which it is shown."""


def role(name: str) -> Rule:
    return Rule(name, lambda caller, _: name in caller.roles)


def owner(role_name: str) -> Rule:
    """Holders of a role in the project that owns the target."""
    return Rule(
        f"project {role_name}",
        lambda caller, target: role_name in caller.roles and caller.project_id == target.project_id,
    )


def of_parent(who: str, rule: Rule) -> Rule:
    """Those whom `rule` allows on what the target belongs to."""
    return Rule(
        who,
        lambda caller, target: (
            target.parent is not None and rule.test(caller, Target(target.parent.project_id))
        ),
    )


def by_value(who: str, test: Callable[[T], bool]) -> Rule:
    return Rule(who, lambda _, target: test(cast(T, target.value)))


PUBLIC = Rule("anyone, without a token", lambda *_: True)
ANYONE = Rule("anyone", lambda caller, _: caller.host is None)
HOST = Rule("that host, with its own token", lambda caller, _: caller.host is not None)
ADMIN = role("admin")
SERVICE = role("service")
# Neutron's older role for services. Its default policy leaves it the sight of all networks.
ADVSVC = role("advsvc")
OPERATOR = ADMIN | SERVICE
MANAGER = owner("manager")
MEMBER = owner("member")
READER = owner("reader")
# For what a request uses besides its own object. The request's rule has dealt with the roles.
OWNER = Rule("its project", lambda caller, target: caller.project_id == target.project_id)
# Whoever has neither role writes nothing.
WRITER = role("member") | SERVICE
