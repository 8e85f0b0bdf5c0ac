"""Who may do what: small rules that combine with `|` and describe themselves for the docs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from kaon.errors import Forbidden
from kaon.rest.caller import Caller

Target = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Rule:
    who: str
    allows: Callable[[Caller, Target], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            f"{self.who}, {other.who}",
            lambda caller, target: self.allows(caller, target) or other.allows(caller, target),
        )

    def enforce(self, caller: Caller, target: Target, action: str) -> None:
        if not self.allows(caller, target):
            raise Forbidden(f"{action} is disallowed by policy. It is open to: {self.who}.")


def role(name: str) -> Rule:
    return Rule(name, lambda caller, _: name in caller.roles)


def owner(role_name: str) -> Rule:
    """Holders of a role in the project that owns the target."""
    return Rule(
        f"project {role_name}",
        lambda caller, target: (
            role_name in caller.roles and caller.project_id == target["project_id"]
        ),
    )


def parent_owner(noun: str) -> Rule:
    """Members of the project that owns what the target belongs to, such as a port's network."""
    return Rule(f"{noun} owner", lambda caller, target: MEMBER.allows(caller, target["parent"]))


PUBLIC = Rule("anyone, without a token", lambda *_: True)
ANYONE = Rule("anyone", lambda caller, _: caller.host is None)
HOST = Rule("that host, with its own token", lambda caller, _: caller.host is not None)
ADMIN = role("admin")
SERVICE = role("service")
# Neutron's older role for services. Its default policy leaves it the sight of all networks.
ADVSVC = role("advsvc")
MANAGER = owner("manager")
MEMBER = owner("member")
READER = owner("reader")
# Whoever has neither role writes nothing.
WRITER = role("member") | SERVICE
