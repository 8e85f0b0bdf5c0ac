"""What a check reports, and how users' names get into its sentences and commands."""

import re
import shlex
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

ERROR, WARNING = "error", "warning"

# A test fails until a new one has its line in the manual, and a case that follows its remedy.
Check = Literal[
    "host-dead", "host-replaced", "host-name-shared", "host-without-chassis",
    "host-option-unhonoured", "physnet-unmapped", "physnet-misread",
    "metadata-unserved", "metadata-failing", "metadata-leftover", "metadata-off",
    "binding-failed", "binding-stranded", "binding-leftover",
    "offer-refused", "provider-unsynced", "provider-overcommitted", "provider-leftover",
    "guarantee-best-effort", "guarantee-unenforced", "function-unconfigured",
    "allocation-missing", "allocation-surplus", "allocation-orphaned", "placement-unreachable",
    "subnet-full", "subnet-pool-full", "segment-range-full",
    "gateway-down", "gateway-without-backup", "gateway-host-cut-off", "zone-without-host",
    "log-silent", "forwarding-not-local", "floating-ip-centralized",
    "ovn-out-of-step", "ovn-lag", "ovn-northd-stalled", "ovn-refused", "ovn-drift",
    "setting-unhonoured", "policy-refused", "policy-unread",
    "notifications-waiting", "notifications-dropped",
]  # fmt: skip

# No stored text has a NUL, so nobody's name can pass for a blank.
_BLANK = re.compile(r"\0(\w+)\0")
_SAFE_IN_DOUBLE_QUOTES = re.compile(r"[\w\0@%+=:;,./ -]*")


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


class Cure(NamedTuple):
    """The fields of a `Finding` that say what to do."""

    remedy: str
    command: str
    host: str = ""


@dataclass(frozen=True)
class Alternative:
    remedy: str
    command: str


@dataclass(frozen=True)
class Finding:
    check: Check
    severity: str
    object: Subject
    cause: str
    remedy: str
    # One line for a shell, which refuses to run it while a `blank` is not filled in.
    command: str
    # Where to run it, if that is on one of the cloud's hosts.
    host: str = ""
    repair: Repair | None = None
    # Another way out, for an admin's shell.
    alternative: Alternative | None = None


def blank(name: str) -> str:
    """An argument of `shell`, or a part of one, that only the operator knows."""
    return f"\0{name}\0"


def has_blank(text: str) -> bool:
    return bool(_BLANK.search(text))


def in_prose(text: str) -> str:
    """With each blank as its name."""
    return _BLANK.sub(r"\1", text)


def api_call(method: str, url: str, *options: str) -> str:
    """For what the `openstack` client has no command for."""
    authority = ' ${OS_CACERT:+--cacert "$OS_CACERT"}' if url.startswith("https:") else ""
    token = '"X-Auth-Token: $(openstack token issue -f value -c id)"'
    return shell(f"curl -fsS{authority} -X {method} -H {token}", *options, url)


def shell(start: str, *arguments: object) -> str:
    """`start` is Kaon's own text, and the arguments may be anybody's."""
    return " ".join([start, *(quoted(str(argument)) for argument in arguments)])


def quoted(word: str) -> str:
    """What a terminal would act on is spelled out, in the form that the shell turns back."""
    if has_blank(word):
        if _SAFE_IN_DOUBLE_QUOTES.fullmatch(word):
            return '"' + _BLANK.sub(r"${\1:?}", word) + '"'
        pieces = enumerate(_BLANK.split(word))
        return "".join(quoted(blank(piece) if n % 2 else piece) for n, piece in pieces if piece)
    if word.isprintable():
        return shlex.quote(word)
    return "$'" + "".join(f"\\x{byte:02x}" for byte in word.encode()) + "'"
