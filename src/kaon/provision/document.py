"""Reads YAML into values that know their line, and writes YAML.

Scalars stay text until a shape says what they are. So a MAC is not read as a number in base 60,
a host may be called `no`, and `"1500"` is as good as `1500`.
"""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import yaml

from kaon.errors import KaonError
from kaon.provision.mistakes import Mistakes
from kaon.rest.values import quote

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 32
MAX_VALUES = 1_000_000  # with every alias expanded

_NULLS = ("", "~", "null", "Null", "NULL")
_NO_BREAK_SPACE = re.compile(rb"(?m)^[ -]*+(\w++:)?\xc2\xa0")
_JINJA = re.compile(r"\{[{%#]")


class Node(NamedTuple):
    value: "str | list[Node] | dict[str, Node] | None"
    line: int  # in a mapping, that of its key


def load(mistakes: Mistakes) -> Node:
    """Raises at once if the file is not YAML, since nothing more can then be checked."""
    try:
        with mistakes.path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise KaonError(f"Cannot read {mistakes.path}: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise KaonError(f"{mistakes.path} is larger than the limit of {MAX_BYTES // 2**20} MiB.")
    try:
        return parse(content, mistakes)
    except Malformed as error:
        mistakes.error(error.line, str(error))
        raise mistakes.failure() from None


class Malformed(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


def parse(content: bytes, mistakes: Mistakes) -> Node:
    if pasted := _NO_BREAK_SPACE.search(content):
        line = content.count(b"\n", 0, pasted.start()) + 1
        raise Malformed(line, "YAML takes this no-break space for a letter. Type a plain space.")
    try:
        documents = _Composer(content, mistakes).documents()
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise Malformed(line, f"This is not text: {error.reason}. Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, content) from None
    if len(documents) > 1:
        raise Malformed(documents[1].line, "A second document starts here. Remove the `---`.")
    return documents[0] if documents else Node(None, 1)


def _syntax_error(error: yaml.MarkedYAMLError, content: bytes) -> Malformed:
    line = error.problem_mark.line if error.problem_mark else 0
    text = b"".join(content.splitlines()[line : line + 1]).split(b" #")[0].rstrip()
    if re.search(rb": +\S+:$", text):
        remedy = "Remove the last colon."
    elif re.search(rb": +%", text):
        remedy = "Put a value that starts with % in quotes."
    elif re.match(rb"[ -]*\t", text):
        remedy = "Indent with spaces, not tabs."
    elif text.startswith(b"```"):
        remedy = "Remove Markdown's fences."
    elif error.context_mark and error.context_mark.line != line:
        remedy = (
            f"Check the indentation, quotes and brackets from line {error.context_mark.line + 1}."
        )
    else:
        remedy = "Check the indentation, colons and quotes of this line and the one before."
    return Malformed(line + 1, f"This is not valid YAML: {error.problem}. {remedy}")


class _Composer:
    def __init__(self, content: bytes, mistakes: Mistakes) -> None:
        self._events: Iterator[Any] = yaml.parse(content, yaml.CBaseLoader)
        self._mistakes = mistakes
        self._anchors: dict[str, tuple[Node, int]] = {}
        self._values = 0

    def documents(self) -> list[Node]:
        nodes = [self._node(e, 0) for e in self._events if isinstance(e, yaml.NodeEvent)]
        return [node for node in nodes if node.value is not None]

    def _node(self, event: Any, depth: int) -> Node:
        line, before = event.start_mark.line + 1, self._values
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise Malformed(
                    line, f"*{event.anchor} comes before the end of any &{event.anchor}."
                )
            node, size = self._anchors[event.anchor]
            self._count(size, line)
            return Node(node.value, line)
        self._count(1, line)
        if isinstance(event, yaml.ScalarEvent):
            node = Node(None if not event.style and event.value in _NULLS else event.value, line)
        elif depth == MAX_DEPTH:
            raise Malformed(line, f"This is nested deeper than the limit of {MAX_DEPTH} levels.")
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Node(list(self._children(depth)), line)
        else:
            node = Node(self._mapping(self._children(depth)), line)
        if event.anchor:
            self._anchors[event.anchor] = node, self._values - before
        return node

    def _children(self, depth: int) -> Iterator[Node]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield self._node(event, depth + 1)

    def _mapping(self, children: Iterator[Node]) -> dict[str, Node]:
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for (key, line), (value, _) in zip(children, children, strict=True):
            if not isinstance(key, str):
                raise Malformed(line, "A key must be text. Quote a value that starts with `{`.")
            if key == "<<":
                for source, _ in value if isinstance(value, list) else [Node(value, line)]:
                    if not isinstance(source, dict):
                        raise Malformed(line, "`<<` merges mappings only.")
                    merged = source | merged
            else:
                if key in own:
                    message = f"{quote(key)} is also on line {own[key].line}. This one counts."
                    self._mistakes.warn(line, message)
                own[key] = Node(value, line)
        return merged | own

    def _count(self, values: int, line: int) -> None:
        self._values += values
        if self._values > MAX_VALUES:
            raise Malformed(
                line, f"With its aliases expanded, this passes the limit of {MAX_VALUES:,} values."
            )


def dump(value: Any, *, for_ansible: bool = False) -> str:
    """For Ansible, text that it would run as a template is tagged `!unsafe`."""
    events = [yaml.StreamStartEvent(), yaml.DocumentStartEvent()]
    _add_events(events, value, for_ansible)
    events += [yaml.DocumentEndEvent(), yaml.StreamEndEvent()]
    return yaml.emit(events, Dumper=yaml.CBaseDumper, width=1000, allow_unicode=True)


_MAPPING = yaml.MappingStartEvent(None, None, True), yaml.MappingEndEvent()
_SEQUENCE = yaml.SequenceStartEvent(None, None, True), yaml.SequenceEndEvent()


def _add_events(events: list[yaml.Event], value: Any, for_ansible: bool) -> None:
    """Several times as fast as `yaml.dump`, which takes seconds over a large inventory."""
    if isinstance(value, str | int | None):
        events.append(_scalar(value, for_ansible))
    elif isinstance(value, Mapping):
        events.append(_MAPPING[0])
        for key, item in value.items():
            events.append(_scalar(key, False))
            _add_events(events, item, for_ansible)
        events.append(_MAPPING[1])
    else:
        events.append(_SEQUENCE[0])
        for item in value:
            _add_events(events, item, for_ansible)
        events.append(_SEQUENCE[1])


@lru_cache(maxsize=4096, typed=True)
def _scalar(value: str | int | None, for_ansible: bool) -> yaml.Event:
    if not isinstance(value, str):
        text = "null" if value is None else str(value).lower()
        return yaml.ScalarEvent(None, None, (True, False), text)
    if for_ansible and _JINJA.search(value):
        return yaml.ScalarEvent(None, "!unsafe", (False, False), value)
    rivals = yaml.resolver.Resolver.yaml_implicit_resolvers.get(value[:1], ())
    plain = not any(pattern.match(value) for _, pattern in rivals)
    return yaml.ScalarEvent(None, None, (plain, True), value)
