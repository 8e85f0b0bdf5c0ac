"""Reads operators' INI files, for the server and for the agents.

A file means what it means to Neutron's oslo.config. A few forms of which Neutron makes no sense are
taken too: indented options, names in capitals, and a comment after a value.
"""

import os
import re
import socket
from collections.abc import Callable, Collection, Container, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from kaon.errors import KaonError

T = TypeVar("T")

MAX_FILE_BYTES = 1024 * 1024
MAX_NESTING = 32
ENVIRONMENT = "the environment"

# A section and an option, in lower case.
Name = tuple[str, str]
# Name -> (setting, parser). A setting "a.b" is the key b of the mapping a. Where one file has
# several names of a setting, the first of them here counts, so older names come last.
Options = Mapping[Name, tuple[str, Callable[[str], Any]]]

_SECTION = re.compile(r"\[(.+?)\]")
_QUOTED = re.compile(r"""\s*(["'])(.*?)\1(?:\s++[#;].*)?""")
_REFERENCE = re.compile(r"[$\\]\$|\$([_a-z][._a-z0-9]*)|\$\{([_a-z][._a-z0-9]*)\}", re.I | re.A)
_VARIABLE = re.compile(r"OS_([A-Z0-9_]+?)__([A-Z0-9_]+)")
_COMMENT, _HASH_COMMENT = re.compile(r"\s[#;]"), re.compile(r"\s#")
# A password may well start with one of the two signs.
_COMMENT_AFTER_SECRET = re.compile(r"\s[#;]\s")
# Neutron's defaults of the options that files refer to without setting them.
_REFERRED_TO: Mapping[Name, str] = {
    ("default", "state_path"): "/var/lib/neutron",
    ("default", "host"): socket.gethostname(),
    ("default", "dns_domain"): "openstacklocal",
    ("default", "global_physnet_mtu"): "1500",
}


def items(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(str.strip, re.split(r"[,\n]", text)))))


def directory(text: str) -> str:
    """One that another program will use, and so not relative to this one's."""
    if not text.startswith("/"):
        raise ValueError("it is not an absolute path")
    return text


def path(text: str) -> str:
    """Of a file that this program opens."""
    return os.path.expanduser(text)  # noqa: PTH111 - pathlib's raises at an unknown user


def switch(text: str) -> bool:
    if (word := text.strip().lower()) not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError("it is neither true nor false")
    return word in ("true", "yes", "on", "1")


def integer(minimum: int = -(2**63), maximum: int = 2**31 - 1) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not minimum <= (number := _number(text)) <= maximum:
            raise ValueError(f"{number} is not between {minimum} and {maximum}")
        return number

    return parse


def up_to(highest: int, minimum: int = 0) -> Callable[[str], int]:
    """Neutron's integers have no ceiling, and a huge one is meant as "no limit"."""

    def parse(text: str) -> int:
        if (number := _number(text)) < minimum:
            raise ValueError(f"{number} is less than {minimum}")
        return min(number, highest)

    return parse


def _number(text: str) -> int:
    try:
        return int(text.strip().removesuffix(".0"))
    except ValueError:
        raise ValueError(f"{text[:80]!r} is not an integer") from None


@dataclass(frozen=True)
class Entry:
    """One OPTION = VALUE, as it is written."""

    source: str
    # Of the file among the others. The highest wins.
    rank: int
    section: str
    option: str
    lines: list[str] = field(repr=False)

    @property
    def name(self) -> Name:
        return self.section.strip().lower(), self.option

    @property
    def is_secret(self) -> bool:
        return self.option.endswith(("password", "secret"))

    def text(self, comment: re.Pattern[str] = _COMMENT) -> str:
        if self.source == ENVIRONMENT:
            return self.lines[0]
        comment = _COMMENT_AFTER_SECRET if self.is_secret else comment
        lines = [comment.split(line, maxsplit=1)[0].strip() for line in self.lines]
        if quoted := _QUOTED.fullmatch(self.lines[0]):
            lines[0] = quoted[2]
        return "\n".join(lines).strip("\n")


class Files:
    """What files and directories say, later ones winning, and then OS_SECTION__OPTION variables."""

    def __init__(self, paths: Sequence[Path]) -> None:
        files = [file for given in paths for file in _files_at(given)]
        self.entries = [
            entry for rank, file in enumerate(files) for entry in _entries_in(file, rank)
        ]
        for variable, text in os.environ.items():
            if named := _VARIABLE.fullmatch(variable):
                self.entries.append(
                    Entry(ENVIRONMENT, len(files), named[1], named[2].lower(), [text])
                )
        self._last = {entry.name: entry for entry in self.entries}

    def find(self, *names: Name) -> Entry | None:
        """The entry that counts for an option, given its name and then its older ones."""
        found = [self._last[name] for name in names if name in self._last]
        return max(found, key=lambda entry: entry.rank, default=None)

    def text(self, entry: Entry) -> str:
        return self._expanded(entry, entry.text())

    def words(self, *names: Name) -> tuple[str, ...]:
        """The items of a list, in lower case."""
        entry = self.find(*names)
        return items(self.text(entry).lower()) if entry else ()

    def value(self, entry: Entry, parse: Callable[[str], T]) -> T:
        if (longer := entry.text(_HASH_COMMENT)) != entry.text():
            # A semicolon starts no comment where the option's own syntax has a use for it.
            with suppress(ValueError):
                if ";" not in repr(value := parse(self._expanded(entry, longer))):
                    return value
        try:
            return parse(self.text(entry))
        except ValueError as error:
            place = f"{entry.source}: [{entry.section}] {entry.option}"
            raise KaonError(f"{place} = {entry.text()!r}: {error}.") from None

    def settings(self, options: Options, lists: Container[str] = ()) -> dict[str, Any]:
        """For those in `lists`, an empty value is an empty list. Others then have their default."""
        names: dict[str, list[Name]] = {}
        for name, (setting, _) in options.items():
            names.setdefault(setting, []).append(name)
        chosen: dict[str, Any] = {}
        for setting, own in names.items():
            if (entry := self.find(*own)) and (self.text(entry) or setting in lists):
                value = self.value(entry, options[entry.name][1])
                whole, _, key = setting.partition(".")
                chosen[whole] = {**chosen.get(whole, {}), key: value} if key else value
        return chosen

    def notes(self, known: Collection[Name], quiet: Container[Name] = ()) -> list[str]:
        """A line for each section with other options, and for each secret that was cut short."""
        ignored: dict[str, dict[str, None]] = {}
        doubts = []
        for entry in self.entries:
            place = f"{entry.source}: [{entry.section}]"
            if entry.name not in known:
                if entry.name not in quiet:
                    ignored.setdefault(place, {})[_with_hint(known, entry.name)] = None
            elif entry.is_secret and (doubt := _doubt_about(entry)):
                doubts.append(f"{place} {entry.option}: {doubt}")
        return [f"{place} ignored: {', '.join(names)}" for place, names in ignored.items()] + doubts

    def _expanded(self, entry: Entry, text: str) -> str:
        """With each `$name` or `${section.name}` replaced. One that names no option stays."""
        room = MAX_FILE_BYTES

        def expand(text: str, within: tuple[Name, ...]) -> str:
            nonlocal room
            room -= len(text)
            if room < 0 or len(within) > MAX_NESTING:
                raise KaonError(
                    f"{entry.source}: [{entry.section}] {entry.option} refers to more than 1 MiB of"
                    f" other values, or through more than {MAX_NESTING} of them."
                )
            if within[-1][0] == "kaon":  # no file of Neutron's has it, and a URL's $ is its own
                return text
            return _REFERENCE.sub(lambda reference: replace(reference, within), text)

        def replace(reference: re.Match[str], within: tuple[Name, ...]) -> str:
            if not (word := reference[1] or reference[2]):
                return "$"
            section, _, option = word.rpartition(".")
            for place in [section.lower()] if section else [within[-1][0], "default"]:
                if (name := (place, option)) in within:
                    break
                if name in self._last:
                    return expand(self._last[name].text(), (*within, name))
                if name in _REFERRED_TO:
                    return _REFERRED_TO[name]
            return reference[0]

        return expand(text, (entry.name,))


def read(
    paths: Sequence[Path], options: Options, lists: Container[str] = (), quiet: Container[Name] = ()
) -> tuple[dict[str, Any], list[str]]:
    """The settings, and a line for each section with options that are ignored and not `quiet`."""
    files = Files(paths)
    return files.settings(options, lists), files.notes(options, quiet)


def _doubt_about(secret: Entry) -> str | None:
    """Neutron knows no comment after a value, and a wrong guess here shows only as a 401."""
    line = secret.lines[0]
    if secret.source == ENVIRONMENT or _QUOTED.fullmatch(line):
        return None
    if _COMMENT_AFTER_SECRET.search(line):
        return "its line ends in what is read as a comment. If that is part of it, use quotes."
    if _COMMENT.search(line.strip()):
        return "its # or ; is read as part of it. If that starts a comment, put a space after it."
    return None


def _with_hint(known: Collection[Name], name: Name) -> str:
    section, option = name
    close = get_close_matches(option, [o for s, o in known if s == section], n=1, cutoff=0.92)
    return f"{option} (did you mean {close[0]}?)" if close else option


def _files_at(given: Path) -> list[Path]:
    place = Path(path(str(given)))
    try:
        names = sorted(file.name for file in place.iterdir())
    except NotADirectoryError:
        return [place]
    except OSError as error:
        raise KaonError(f"Cannot read {place}: {error.strerror}.") from None
    return [place / name for name in names if name.endswith(".conf") and not name.startswith(".")]


def _entries_in(file: Path, rank: int) -> Iterator[Entry]:
    section, entry, depth = None, None, 0
    for number, line in enumerate(_lines_of(file), start=1):
        words = line.lstrip()
        if not words or words.startswith(("#", ";")):
            continue
        if entry and len(line) - len(words) > depth:
            entry.lines.append(words)
            continue
        depth = len(line) - len(words)
        option, *value = re.split("[=:]", words, maxsplit=1)
        if heading := _SECTION.match(words):
            section, entry = heading[1], None
        elif section and option and value:
            yield (entry := Entry(str(file), rank, section, option.strip().lower(), value))
        else:
            # Not the line's text, which may hold a password.
            cause = "is neither [SECTION] nor OPTION = VALUE within a section"
            raise KaonError(f"{file} is not an INI file: line {number} {cause}.")


def _lines_of(file: Path) -> list[str]:
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise KaonError(f"{file} is larger than the limit of 1 MiB for a config file.")
        return [line.rstrip() for line in re.split(r"\r\n?|\n", content.decode("utf-8-sig"))]
    except OSError as error:
        raise KaonError(f"Cannot read {file}: {error.strerror}.") from None
    except UnicodeError:
        raise KaonError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
