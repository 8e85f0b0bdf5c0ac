"""Keystone's filters and paging, applied to rendered objects: these collections are small."""

import operator
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from urllib.parse import urlencode

from kaon.errors import BadRequest
from kaon.identity.wire import View, flag, listing, parameter
from kaon.rest.http import Reply, Request

_COMPARISONS: dict[str, Callable[[str, str], bool]] = {
    "": operator.eq,
    "contains": operator.contains,
    "startswith": str.startswith,
    "endswith": str.endswith,
}
_TAG_FILTERS: dict[str, Callable[[set[str], set[str]], bool]] = {
    "tags": lambda held, named: named <= held,
    "tags-any": lambda held, named: bool(named & held),
    "not-tags": lambda held, named: not named <= held,
    "not-tags-any": lambda held, named: not named & held,
}


def filtered_page(
    request: Request, plural: str, views: Iterable[View], attributes: Collection[str]
) -> Reply:
    """The reply to a list request. As in Keystone, filters on other attributes are ignored."""
    marker = parameter(request, "marker") or ""
    chosen = [
        view
        for view in sorted(views, key=operator.itemgetter("id"))
        if view["id"] > marker and all(_verdicts(request, view, attributes))
    ]
    limit = _limit(request)
    if limit is None or len(chosen) <= limit:
        return listing(request, plural, chosen)
    query = urlencode({**request.query, "marker": chosen[limit - 1]["id"]}, doseq=True)
    return listing(request, plural, chosen[:limit], f"{request.origin}{request.raw.path}?{query}")


def _verdicts(request: Request, view: View, attributes: Collection[str]) -> Iterator[bool]:
    for key, (wanted, *_) in request.query.items():
        attribute, _, comparison = key.partition("__")
        if key in _TAG_FILTERS and "tags" in view:
            yield _TAG_FILTERS[key](set(view["tags"]), set(wanted.split(",")))
        elif attribute not in attributes:
            continue
        elif isinstance(view[attribute], bool):
            yield view[attribute] == flag(request, key)
        elif compare := _COMPARISONS.get(comparison.removeprefix("i")):
            fold = str.casefold if key == "name" or comparison.startswith("i") else str
            yield compare(fold(view[attribute] or ""), fold(wanted))


def _limit(request: Request) -> int | None:
    limit = parameter(request, "limit")
    if limit is None:
        return None
    if not re.fullmatch(r"[1-9][0-9]{0,8}", limit):
        raise BadRequest("Invalid limit: it must be a whole number from 1 to 999999999.")
    return int(limit)
