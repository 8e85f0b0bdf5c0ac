"""Compares each object as Kaon serves it with Neutron's answer, field by field.

This is also how a loss is found: nothing needs to know a field for it to be missed.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

import msgspec

from kaon.adoption import kinds
from kaon.adoption.findings import Findings
from kaon.adoption.neutron import Snapshot
from kaon.rest import values

_ID = re.compile(rb"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_IN_ORDER = {"dns_nameservers", "fixed_ips", "segments"}
# One repeats `project_id`, and some releases let the others slip out of their database.
_INNER = {"tenant_id", "standard_attr_id", "gw_port_id"}
# What hosts report from one moment to the next, and what is compared under a kind of its own.
_PASSED_OVER = {
    kinds.AGENT.words: {"alive", "heartbeat_timestamp", "configurations", "availability_zone"},
    kinds.NETWORK.words: {"availability_zones"},
    kinds.ROUTER.words: {"availability_zones", "status"},
    kinds.FLOATING_IP.words: {"status", "port_details", "port_forwardings"},
    kinds.FORWARDING.words: {"floatingip_id"},
    kinds.TRUNK.words: {"status"},
    kinds.GROUP.words: {"security_group_rules"},
}
# Kaon works these out from the rest, so nothing is lost where it comes to another result.
_DERIVED = {
    *("dns_assignment", "resource_request", "normalized_cidr", "belongs_to_default_sg"),
    *("ha", "l2_adjacency", "trunk_details"),
}
_SHOWN = 120


def compare(
    snapshot: Snapshot, served: Iterable[tuple[str, str, bytes]], findings: Findings
) -> Counter[str]:
    """Gives how many of each kind came over. What names a changed object may differ."""
    unseen = {words: set(objects) for words, objects in snapshot.objects.items()}
    counts, changed = Counter[str](), snapshot.changed

    def is_unsettled(*texts: bytes) -> bool:
        return any(key.decode() in changed for text in texts for key in _ID.findall(text))

    for words, object_id, ours in served:
        if (theirs := snapshot.of(words).get(object_id)) is not None:
            unseen[words].discard(object_id)
            counts[words] += 1
            is_exact = not (changed and is_unsettled(theirs, ours))
            pair = msgspec.json.decode(theirs), msgspec.json.decode(ours)
            _compare_fields(words, object_id, *pair, findings, is_exact=is_exact)
    for words, ids in unseen.items():
        for object_id in sorted(ids):
            if not (
                findings.is_explained(words, object_id)
                or is_unsettled(snapshot.of(words)[object_id])
            ):
                findings.loss(
                    words,
                    object_id,
                    "It refers to something that does not come over, or clashes with another.",
                    "Mend or delete it in Neutron.",
                )
    return counts


def _compare_fields(
    words: str,
    object_id: str,
    theirs: Mapping[str, object],
    ours: Mapping[str, object],
    findings: Findings,
    *,
    is_exact: bool,
) -> None:
    passed_over = _INNER | _PASSED_OVER.get(words, set())
    for name, value in theirs.items():
        if name in passed_over or _same(value, ours.get(name), name in _IN_ORDER):
            continue
        if findings.is_explained(words, object_id, name):
            continue
        if name not in ours:
            what, remedy = f"Kaon does not keep its {name}.", "Unset that, or do without it."
            findings.loss(words, f"{object_id}: {_shown(value)}", what, remedy)
        elif is_exact:
            both = f"{object_id}: {_shown(value)} becomes {_shown(ours[name])}"
            if name in _DERIVED:
                findings.note(words, both, f"Kaon works out another {name}.")
            else:
                remedy = "Give it a value in Neutron that Kaon takes, or accept Kaon's."
                findings.loss(words, both, f"Its {name} changes.", remedy)


def _same(theirs: object, ours: object, in_order: bool = False) -> bool:
    """Kaon may add fields, and has no null where that means nothing but the default."""
    if theirs == ours:
        return True
    if not theirs:
        return not ours or (theirs is None and ours is True)
    match theirs, ours:
        case dict(), dict():
            return all(_same(value, ours.get(name)) for name, value in theirs.items())
        case list(), list() if len(theirs) == len(ours):
            if not in_order:
                names = {name for item in theirs if isinstance(item, dict) for name in item}
                theirs, ours = (sorted(own, key=lambda i: _key(i, names)) for own in (theirs, ours))
            return all(map(_same, theirs, ours))
        case str(), str():
            return _spelling(theirs) == _spelling(ours)
    return False


def _key(item: object, names: Collection[str] = ()) -> str:
    """To sort by. Of an object, only these `names` count, or else all."""
    if isinstance(item, dict):
        return repr([_key(item.get(name) or None) for name in sorted(names or item)])
    if isinstance(item, list):
        return repr(sorted(map(_key, item)))
    return repr(_spelling(item) if isinstance(item, str) else item)


def _spelling(text: str) -> str:
    """An address is the same however it is written."""
    for parse in values.mac, values.interface if "/" in text else values.address:
        with suppress(ValueError):
            return parse(text)
    return text


def _shown(value: object) -> str:
    text = msgspec.json.encode(value).decode()
    return text if len(text) <= _SHOWN else f"{text[:_SHOWN]}..."
