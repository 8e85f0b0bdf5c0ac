"""Checks the shape of bodies and query strings, and gives their values in canonical form.

Placement's errors quote a JSON Schema validator, and its clients' tests match on them, so the
messages here follow that wording.
"""

import re
from collections.abc import Collection, Mapping
from typing import Any

from kaon.errors import BadRequest
from kaon.placement import uuids
from kaon.rest.values import Parser, quote


class _Mismatch(Exception):
    def __init__(self, keyword: str, message: str) -> None:
        super().__init__(message)
        self.keyword = keyword
        self.path = ""


def check(shape: Parser, value: Any, context: str = "JSON does not validate") -> Any:
    try:
        return shape(value)
    except _Mismatch as error:
        where = f"Failed validating '{error.keyword}' in schema{error.path}"
        raise BadRequest(f"{context}: {error}. {where}") from None


def _expect(holds: object, keyword: str, value: Any, complaint: str) -> None:
    if not holds:
        raise _Mismatch(keyword, f"{quote(value)} {complaint}")


def _inner(shape: Parser, value: Any, *path: str) -> Any:
    try:
        return shape(value)
    except _Mismatch as error:
        error.path = "".join(f"[{quote(step)}]" for step in path) + error.path
        raise


def text(minimum: int = 0, maximum: int | None = None, pattern: str | None = None) -> Parser:
    def shape(value: Any) -> Any:
        _expect(isinstance(value, str), "type", value, "is not of type 'string'")
        _expect(len(value) >= minimum, "minLength", value, "is too short")
        _expect(maximum is None or len(value) <= maximum, "maxLength", value, "is too long")
        if pattern:
            _expect(re.fullmatch(pattern, value), "pattern", value, f"does not match '{pattern}'")
        return value

    return shape


TEXT = text()


def uuid(value: Any) -> str:
    try:
        return uuids.canonical(TEXT(value))
    except ValueError:
        raise _Mismatch("format", f"{quote(value)} is not a 'uuid'") from None


def uuid_as_sent(value: object) -> str:
    uuid(value)
    return str(value)


def one_of(*choices: str) -> Parser:
    def shape(value: Any) -> Any:
        _expect(value in choices, "enum", value, f"is not one of {list(choices)}")
        return value

    return shape


def number(kind: type[int] | type[float], minimum: float, maximum: float) -> Parser:
    name = "integer" if kind is int else "number"

    def shape(value: Any) -> Any:
        fits = type(value) is int or (type(value) is float and kind(value) == value)
        _expect(fits, "type", value, f"is not of type '{name}'")
        _expect(value >= minimum, "minimum", value, f"is less than the minimum of {minimum}")
        _expect(value <= maximum, "maximum", value, f"is greater than the maximum of {maximum}")
        return kind(value)

    return shape


GENERATION = number(int, -(2**63), 2**63 - 1)


def nullable(inner: Parser) -> Parser:
    return lambda value: None if value is None else inner(value)


def array(item: Parser, *, empty: bool = True, unique: bool = False) -> Parser:
    def shape(value: Any) -> Any:
        _expect(isinstance(value, list), "type", value, "is not of type 'array'")
        _expect(empty or value, "minItems", value, "should be non-empty")
        items = [_inner(item, each, "items") for each in value]
        if unique:
            _expect(len(set(items)) == len(items), "uniqueItems", value, "has non-unique elements")
        return items

    return shape


def record(
    required: Mapping[str, Parser],
    optional: Mapping[str, Parser] | None = None,
    patterns: Mapping[str, Parser] | None = None,
    *,
    empty: bool = True,
) -> Parser:
    """An object whose keys are these, or match one of these patterns."""
    named = {**required, **(optional or {})}

    def shape_of(key: str) -> Parser:
        if key in named:
            return named[key]
        for pattern, inner in (patterns or {}).items():
            if re.fullmatch(pattern, key):
                return inner
        raise _unexpected(key, patterns or ())

    def shape(value: Any) -> Any:
        _expect(isinstance(value, dict), "type", value, "is not of type 'object'")
        _expect(empty or value, "minProperties", value, "should be non-empty")
        shapes = {key: shape_of(key) for key in value}
        for key in required:
            _expect(key in value, "required", key, "is a required property")
        return {key: _inner(shapes[key], value[key], "properties", key) for key in value}

    return shape


def _unexpected(key: str, patterns: Collection[str]) -> _Mismatch:
    message = f"Additional properties are not allowed ({quote(key)} was unexpected)"
    if patterns:
        message = f"{quote(key)} does not match any of the regexes: {', '.join(patterns)}"
    return _Mismatch("additionalProperties", message)


NAME_PATTERN = "^[A-Z0-9_]+$"
_UUID_PATTERN = "^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"


def by_class(inner: Parser, *, empty: bool = True) -> Parser:
    return record({}, patterns={NAME_PATTERN: inner}, empty=empty)


def by_uuid(inner: Parser, *, empty: bool = True) -> Parser:
    shape = record({}, patterns={_UUID_PATTERN: inner}, empty=empty)
    return lambda value: {key.lower(): item for key, item in shape(value).items()}
