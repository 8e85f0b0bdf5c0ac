"""Who may do what: small rules that combine with `|` and describe themselves for the docs."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol, TypeVar, cast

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

    def allows(self, caller: Caller, target: Target = NO_TARGET) -> bool:
        return self.test(caller, target)

    def enforce(self, caller: Caller, target: Target = NO_TARGET, action: str = "") -> None:
        """A refusal names the rule, or else the `action`."""
        if not self.test(caller, target):
            refused = self.name or action
            raise Forbidden(f"{refused} is disallowed by policy. It is open to: {self.who}.")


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
# Whoever has neither role writes nothing.
WRITER = role("member") | SERVICE
