"""Says what a file may hold, and reads a document by that, noting each mistake and going on."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address, ip_interface
from typing import Any

import yaml

from kaon.provision.document import Node
from kaon.provision.mistakes import Mistakes, choices
from kaon.rest import values
from kaon.rest.values import Parser, quote

# Turns text into a value, or raises a ValueError that says what it must be.
Scalar = Callable[[str], Any]


class Doubtful(Exception):
    """From a scalar's parser: TripleO takes the text as this value, which may not be meant."""

    def __init__(self, value: object, reading: str) -> None:
        super().__init__(reading)
        self.value = value


class Record(dict[str, Any]):
    """A mapping's good values. `lines` also has the keys whose values were refused."""

    def __init__(self, line: int, **good: Any) -> None:
        super().__init__(good)
        self.line = line
        self.lines: dict[str, int] = {}

    def line_of(self, *keys: str) -> int:
        return next((self.lines[key] for key in keys if key in self.lines), self.line)

    def refused(self, *keys: str) -> bool:
        """Checks that would only repeat that mistake are left out."""
        return any(key in self.lines and key not in self for key in keys)

    def over(self, defaults: "Record") -> "Record":
        merged = Record(self.line, **{**defaults, **self})
        merged.lines = defaults.lines | self.lines
        return merged


@dataclass(frozen=True)
class Keys:
    what: str
    shapes: Mapping[str, "Shape | None"]  # None: accepted, and never read or shown
    required: tuple[str, ...] = ()
    misplaced: Mapping[str, str] = field(default_factory=dict)  # key: the remedy
    strict: bool = True


@dataclass(frozen=True)
class ListOf:
    item: "Shape"
    most: int = 1000
    keyed_by: str | None = None  # a mapping passes too, with its keys standing for this one


@dataclass(frozen=True)
class MapOf:
    value: "Shape"
    key: Scalar = str


Shape = Keys | ListOf | MapOf | Scalar


def read(shape: Shape, node: Node, name: str, mistakes: Mistakes) -> Any:
    """None if the value is refused. A list or a mapping loses only its bad entries."""
    match shape, node.value:
        case Keys() as keys, dict(entries):
            return _record(keys, entries, node.line, mistakes)
        case ListOf() as listed, list(items):
            return _list(listed, items, node.line, name, mistakes)
        case ListOf(keyed_by=str(key)) as listed, dict(entries) if key not in entries:
            mistakes.warn(node.line, f"{name} is a mapping. It is read as a list of `- {key}:`.")
            items = [_with_key(key, label, entry) for label, entry in entries.items()]
            return _list(listed, items, node.line, name, mistakes)
        case ListOf(item) as listed, str() if callable(item):
            return _list(listed, [node], node.line, name, mistakes)
        case MapOf() as mapped, dict(entries):
            return _map(mapped, entries, node.line, name, mistakes)
        case parse, str(text) if callable(parse):
            try:
                return parse(text.strip())
            except Doubtful as doubt:
                mistakes.warn(node.line, f"{name} {quote(text)} {doubt}.")
                return doubt.value
            except ValueError as error:
                mistakes.error(node.line, f"{name} {quote(text)} {error}.")
                return None
    mistakes.error(node.line, f"{name} must be {_expected(shape)}.")
    return None


def _expected(shape: Shape) -> str:
    if isinstance(shape, ListOf):
        return "a list, with `- ` before each entry"
    if isinstance(shape, Keys) and shape.required:
        return f"a mapping, as in `{shape.required[0]}: ...`"
    return "one value" if callable(shape) else "a mapping of `key: value` lines"


def _record(shape: Keys, entries: dict[str, Node], line: int, mistakes: Mistakes) -> Record | None:
    record = Record(line)
    for key, node in entries.items():
        if key not in shape.shapes:
            remedy = shape.misplaced.get(key) or choices(key, shape.shapes)
            note = mistakes.error if shape.strict else mistakes.warn
            note(node.line, f"{quote(key)} is no key of {shape.what}. {remedy}")
        elif (inner := shape.shapes[key]) and node.value not in (None, ""):
            record.lines[key] = node.line
            if (value := read(inner, node, key, mistakes)) is not None:
                record[key] = value
    for key in shape.required:
        if key not in record.lines:
            mistakes.error(line, f"{shape.what.capitalize()} needs `{key}`. Add it.")
    return record if all(key in record for key in shape.required) else None


def _list(shape: ListOf, items: list[Node], line: int, name: str, mistakes: Mistakes) -> Any:
    if len(items) > shape.most:
        mistakes.error(line, f"{name} has more entries than the limit of {shape.most:,}.")
        return None
    label = name if callable(shape.item) else f"Each entry of {name}"
    found = (read(shape.item, item, label, mistakes) for item in items)
    return [value for value in found if value is not None]


def _with_key(key: str, label: str, entry: Node) -> Node:
    rest = entry.value or {}
    if not isinstance(rest, dict):
        return entry
    return Node({key: Node(label, entry.line), **rest}, entry.line)


def _map(shape: MapOf, entries: dict[str, Node], line: int, name: str, mistakes: Mistakes) -> Any:
    record = Record(line)
    for label, node in entries.items():
        key = read(shape.key, Node(label, node.line), f"In {name}, the name", mistakes)
        value = read(shape.value, node, label, mistakes)
        record.lines[label] = node.line
        if key is not None and value is not None:
            record[key] = value
    return record


def _must_be(rule: str, parse: Parser) -> Scalar:
    """One of the API's parsers, with a message that gives the remedy."""

    def scalar(text: str) -> Any:
        with suppress(ValueError):
            return parse(text)
        raise ValueError(f"must be {rule}")

    return scalar


boolean = _must_be("true or false", values.boolean)


_YAML_INTEGER = re.compile(
    r"(?=.{1,40}$)\+?(0[0-7_]*|[1-9][0-9_]*(:[0-5]?[0-9])*|0x[0-9a-fA-F][0-9a-fA-F_]*|0b[01][01_]*)"
)


def integer(lowest: int, highest: int) -> Scalar:
    whole = _must_be(f"a whole number from {lowest} to {highest}", values.integer(lowest, highest))

    def parse(text: str) -> Any:
        if _YAML_INTEGER.fullmatch(text):
            number = whole(yaml.safe_load(text))
            if re.fullmatch(r"0[0-9]+|.*:.*", text) and text.lstrip("0") != str(number):
                raise Doubtful(number, f"is {number} to YAML. Write it in plain decimal")
            return number
        if re.fullmatch(r"0[0-9]+", text):
            raise ValueError("may be meant as octal. Write it with no leading zero")
        return whole(text)

    return parse


def one_of(*words: str) -> Scalar:
    return _must_be(f"one of {', '.join(words)}", values.one_of(*words))


def matching(pattern: str, rule: str) -> Scalar:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"must be {rule}")
        return text

    return parse


text = matching(r"[^\x00-\x1f\x7f-\x9f]{1,255}", "one line of at most 255 characters")
# These become tags, file names, and Ansible's groups and variables.
identifier = matching(r"\w[\w.-]{0,59}", "at most 60 ASCII letters, digits, `_`, `-` and `.`")
physnet = _must_be("at most 64 characters, without a colon or a comma", values.physnet)
_LABEL = r"[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
dns_name = matching(
    rf"(?=.{{1,190}}$)(?!.*\.[0-9]+\.?$){_LABEL}(\.{_LABEL})*\.?",
    "a DNS name: ASCII letters, digits and inner hyphens, at most 63 in a label and 190 in all",
)


def address(version: int | None = None) -> Scalar:
    def parse(text: str) -> str:
        with suppress(ValueError):
            if version in (None, ip_address(text).version):
                return values.address(text)
        family = f"IPv{version}" if version else "IP"
        raise ValueError(f"must be an {family} address{', with no prefix' * ('/' in text)}")

    return parse


def cidr(version: int) -> Scalar:
    rule = f"an IPv{version} network with its prefix length"

    def parse(text: str) -> str:
        given = ip_interface(_must_be(rule, values.interface)(text))
        if given.version != version or "/" not in text:
            raise ValueError(f"must be {rule}")
        if given.ip != given.network.network_address:
            raise ValueError(f"has host bits set. Write {given.network}")
        return str(given.network)

    return parse
