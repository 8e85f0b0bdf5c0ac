"""Finds a text in a column whatever the case, in any script and the same on both databases.

Their own `upper` knows ASCII alone: SQLite's always, and PostgreSQL's under the collation of Kaon's
columns. So the text becomes a pattern that lists each letter's cases, such as `[Éé][Tt][Éé]`.
"""

import string
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from typing import Any, Final

from sqlalchemy import Boolean, ColumnElement, String, bindparam, func, or_
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

# An accented letter is stored as one character or as two, as its writer had it.
_FORMS: Final = ("NFC", "NFD")
_SHARP_S = "\N{LATIN SMALL LETTER SHARP S}\N{LATIN CAPITAL LETTER SHARP S}"
_TURKISH_I = "\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}\N{LATIN SMALL LETTER DOTLESS I}"


class _Fits(FunctionElement[bool]):
    type = Boolean()
    inherit_cache = True


def contains(column: ColumnElement[Any]) -> ColumnElement[bool]:
    """Whether it holds the text whose `parameters` the statement is given."""
    # Else SQLite would be asked `(...) = 1`, and would work out every part for every row.
    return _Fits(column).as_comparison(1, 1)


def parameters(text: str) -> dict[str, str | None]:
    for letter in _SHARP_S:
        text = text.replace(letter, "ss")
    composed, decomposed = (unicodedata.normalize(form, text) for form in _FORMS)
    first, second = _patterns(composed), _patterns(decomposed)
    return {f"{kind}_NFC": pattern for kind, pattern in first.items()} | {
        f"{kind}_NFD": None if composed == decomposed else pattern
        for kind, pattern in second.items()
    }


def _patterns(text: str) -> dict[str, str]:
    glob = "".join(_cases(c) or (f"[{c}]" if c in "*?[" else c) for c in text)
    regex = "".join(_cases(c) or (f"\\{c}" if c in string.punctuation else c) for c in text)
    rough = "".join(c if _cases(c).isascii() else "%" for c in text)
    return {"glob": f"*{glob}*", "regex": regex, "rough": f"%{rough}%"}


def _cases(letter: str) -> str:
    """As a class in a pattern. Empty for a character that has no case."""
    letters = _by_folding().get(_folded(letter))
    return f"[{letters}]" if letters else ""


def _folded(letter: str) -> str:
    return "i" if letter in _TURKISH_I else letter.casefold()


@cache
def _by_folding() -> Mapping[str, str]:
    letters: dict[str, str] = defaultdict(str)
    # No script beyond Unicode's first two planes has case.
    for letter in map(chr, range(0x20000)):
        if letter.swapcase() != letter or letter.istitle():
            letters[_folded(letter)] += letter
    return letters


def _pattern(kind: str, form: str) -> ColumnElement[str]:
    return bindparam(f"{kind}_{form}", type_=String)


def _without_sharp_s(column: ColumnElement[Any]) -> ColumnElement[Any]:
    for letter in _SHARP_S:
        column = func.replace(column, letter, "ss")
    return column


@compiles(_Fits, "sqlite")
def _fits_in_sqlite(element: _Fits, compiler: SQLCompiler, **options: Any) -> str:
    """LIKE is ten times as quick. Given only the letters that it knows, it rules most rows out."""
    [column] = element.clauses
    ways = (
        _pattern("rough", form).is_not(None)
        & column.like(_pattern("rough", form))
        & _without_sharp_s(column).bool_op("GLOB")(_pattern("glob", form))
        for form in _FORMS
    )
    return f"({compiler.process(or_(*ways), **options)})"


@compiles(_Fits)
def _fits_in_postgresql(element: _Fits, compiler: SQLCompiler, **options: Any) -> str:
    [column] = element.clauses
    ways = (
        _pattern("regex", form).is_not(None)
        & _without_sharp_s(column).bool_op("~")(_pattern("regex", form))
        for form in _FORMS
    )
    return f"({compiler.process(or_(*ways), **options)})"
