"""Reads operators' INI files, for the server and for the agents."""

import configparser
import re
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from kaon.errors import KaonError

MAX_FILE_BYTES = 1024 * 1024

# (section, option) -> (setting, parser). A setting "a.b" is the key b of the mapping a.
Options = Mapping[tuple[str, str], tuple[str, Callable[[str], Any]]]


def items(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(str.strip, re.split(r"[,\n]", text)))))


def directory(text: str) -> str:
    """One that another program will use, and so not relative to this one's."""
    if not text.startswith("/"):
        raise ValueError("it is not an absolute path")
    return text


def switch(text: str) -> bool:
    try:
        return configparser.ConfigParser.BOOLEAN_STATES[text.lower()]
    except KeyError:
        raise ValueError("it is neither true nor false") from None


def read(
    paths: Sequence[Path], options: Options, lists: Container[str] = ()
) -> tuple[dict[str, Any], list[str]]:
    """The settings, later files winning, and a line for each section with ignored options.

    For the settings in `lists`, an empty value is an empty list. Others keep their default.
    """
    chosen: dict[str, Any] = {}
    ignored: dict[str, list[str]] = {}
    for path in paths:
        for section, option, text in _options_in(path):
            if (known := options.get((section.strip().lower(), option))) is None:
                hinted = _with_hint(options, section, option)
                ignored.setdefault(f"{path}: [{section}]", []).append(hinted)
                continue
            setting, parse = known
            if not text and setting not in lists:
                continue
            try:
                value = parse(text)
            except ValueError as error:
                raise KaonError(f"{path}: [{section}] {option} = {text!r}: {error}.") from None
            name, _, key = setting.partition(".")
            chosen[name] = {**chosen.get(name, {}), key: value} if key else value
    return chosen, [f"{place} ignored: {', '.join(names)}" for place, names in ignored.items()]


def _with_hint(options: Options, section: str, option: str) -> str:
    """So that a typo stands out among the many options that only Neutron has."""
    known = [name for place, name in options if place == section.strip().lower()]
    close = get_close_matches(option, known, n=1, cutoff=0.92)
    return f"{option} (did you mean {close[0]}?)" if close else option


def _options_in(path: Path) -> Iterator[tuple[str, str, str]]:
    # [DEFAULT] is a section like any other to Neutron: the rest do not inherit from it.
    parser = configparser.ConfigParser(
        strict=False, interpolation=None, default_section="", inline_comment_prefixes=("#", ";")
    )
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise KaonError(f"{path} is larger than the limit of 1 MiB for a config file.")
        parser.read_string(path.read_text(encoding="utf-8-sig"), source=str(path))
    except OSError as error:
        raise KaonError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise KaonError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except configparser.ParsingError as error:
        # Not the line's text, which may hold a password.
        line = getattr(error, "lineno", None) or error.errors[0][0]
        cause = "is neither [SECTION] nor OPTION = VALUE within a section"
        raise KaonError(f"{path} is not an INI file: line {line} {cause}.") from None
    for section in parser.sections():
        for option, text in parser.items(section):
            yield section, option, re.sub(r"""^(["'])(.*)\1$""", r"\2", text.strip())
