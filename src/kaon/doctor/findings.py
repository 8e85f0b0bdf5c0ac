"""What a check reports, and how users' names get into its sentences and commands."""

import shlex
from dataclasses import dataclass
from typing import Protocol

ERROR, WARNING = "error", "warning"


class _Named(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def name(self) -> str: ...


@dataclass(frozen=True)
class Subject:
    type: str
    id: str
    name: str = ""

    @classmethod
    def of(cls, noun: str, record: _Named) -> "Subject":
        return cls(noun, record.id, record.name)

    def __str__(self) -> str:
        return f"{self.type.replace('_', ' ')} {self.name or self.id}"


@dataclass(frozen=True)
class Repair:
    """What `--fix` would do. It is carried out only while a new look gives the same `plan`."""

    action: str
    id: str
    plan: str
    # How long the finding must have stood, since Nova may be in the middle of something.
    settle_seconds: int = 0


@dataclass(frozen=True)
class Finding:
    check: str
    severity: str
    object: Subject
    cause: str
    remedy: str
    # One line for a shell. Words in capitals are for the operator to fill in.
    command: str
    repair: Repair | None = None


def shell(start: str, *arguments: object) -> str:
    """`start` is Kaon's own text, and the arguments may be anybody's."""
    return " ".join([start, *(quoted(str(argument)) for argument in arguments)])


def quoted(word: str) -> str:
    """What a terminal would act on is spelled out, in the form that the shell turns back."""
    if word.isprintable():
        return shlex.quote(word)
    return "$'" + "".join(f"\\x{byte:02x}" for byte in word.encode()) + "'"
