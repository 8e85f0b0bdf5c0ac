"""Reads policy files, which are YAML or JSON."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import yaml

from kaon.errors import KaonError
from kaon.rest import values

MAX_BYTES = 1024 * 1024
MAX_RULES = 5000
MAX_RULE_LENGTH = 10_000

_NAME = re.compile(r"[\w:.@/+-]+")


class Written(NamedTuple):
    """A rule's text, and where it stands."""

    text: str
    source: str


def read(paths: Iterable[Path]) -> dict[str, Written]:
    """By name. A later file's rule replaces an earlier one's."""
    rules = {}
    for path in paths:
        for name, rule in _mapping_in(path).items():
            try:
                if not isinstance(name, str) or not _NAME.fullmatch(name):
                    raise ValueError("is no rule's name. Look for spaces and curly quotes")
                rules[name] = Written(_text_of(rule), str(path))
            except ValueError as error:
                raise KaonError(f"{path}: {values.quote(name)} {error}.") from None
    return rules


def _mapping_in(path: Path) -> dict[object, object]:
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise KaonError(f"{path} is larger than the limit of 1 MiB for a policy file.")
        found = yaml.safe_load(content)
    except OSError as error:
        raise KaonError(f"Cannot read the policy file {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        advice = 'Write each rule as "NAME": "RULE", with straight quotes and no tabs.'
        raise KaonError(f"{path} is not YAML: {line}{error.problem}. {advice}") from None
    except yaml.YAMLError:
        raise KaonError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError):
        found = False  # a date that does not exist, or endless brackets
    if found is None:  # only comments, as in Neutron's sample
        return {}
    if not isinstance(found, dict):
        raise KaonError(f'{path} is no policy file: its lines are not "NAME": "RULE".')
    if len(found) > MAX_RULES:
        raise KaonError(f"{path} has more than the limit of {MAX_RULES} rules.")
    return found


def _text_of(rule: object) -> str:
    if rule is None:  # which oslo.policy opens to anyone, though a bare ! also reads as that
        raise ValueError('has no rule. Write "!" for nobody or "@" for anyone, with the quotes')
    text = " or ".join(_alternatives(rule)) if isinstance(rule, list) else rule
    if not isinstance(text, str):
        raise ValueError('has a rule that is not text, such as "role:admin"')
    if len(text) > MAX_RULE_LENGTH:
        raise ValueError(f"has a rule of more than {MAX_RULE_LENGTH} characters")
    return text or ("!" if rule else "@")


def _alternatives(rule: list[object]) -> Iterable[str]:
    """The oldest form: any of several lists, each of checks that must all hold."""
    room = MAX_RULE_LENGTH
    for each in filter(None, rule):
        checks = each if isinstance(each, list) else [each]
        for check in checks:
            if not isinstance(check, str) or (room := room - len(check) - 1) < 0:
                raise ValueError('has a list that is no rule. Write one such as "role:admin"')
            if check.split() != [check]:
                raise ValueError(f"lists {values.quote(check)}, which is not one check")
        yield f"({' and '.join(map(str, checks))})"
