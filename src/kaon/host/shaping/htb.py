"""Brings the kernel's queues in line with a plan, through `tc`.

    4b41:           the root of an uplink; the handle marks it as Kaon's
    └── 4b41:1      the link
        ├── 4b41:2  best effort
        └── 4b41:N  a port's share, fed by the filter of priority N

Nothing is remembered: a share is known by its filter. One that stays keeps its class, with its
queue and counters, whatever happens to the others and also across a restart.
"""

import itertools
import json
import re
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from kaon.errors import KaonError
from kaon.host import programs
from kaon.host.shaping.frames import Match, Word
from kaon.host.shaping.plan import Link

ROOT = "4b41:"  # "KA"
KERNELS_OWN = "0:"
LINK, BEST_EFFORT, FIRST_SHARE = 1, 2, 3
FRAME_BYTES = 1514
# A class may catch up on this much of its rate, after the switch was kept from the processor.
BURST_MS = 10


@dataclass(frozen=True)
class _Tree:
    """What a device has now, by class number."""

    classes: set[int] = field(default_factory=set)
    queues: dict[int, int] = field(default_factory=dict)
    filters: dict[int, Match] = field(default_factory=dict)


def apply(links: Mapping[str, Link]) -> list[str]:
    """Shape these devices and no others. Returns what could not be done; the rest is done."""
    qdiscs = json.loads(programs.run("tc", "-json", "qdisc", "show"))
    ours = {qdisc["dev"] for qdisc in qdiscs if qdisc["handle"] == ROOT}
    problems = []
    for device in sorted(ours | links.keys()):
        try:
            _shape(device, links.get(device), [q for q in qdiscs if q["dev"] == device])
        except KaonError as error:
            problems.append(f"Guarantees are not enforced on {device}: {error}")
    return problems


def _shape(device: str, link: Link | None, qdiscs: list[Any]) -> None:
    root = next((qdisc for qdisc in qdiscs if qdisc.get("root")), {"handle": KERNELS_OWN})
    if root["handle"] not in (ROOT, KERNELS_OWN):
        raise KaonError(f"its {root['kind']} qdisc {root['handle']} is not Kaon's.")
    if link is None:
        programs.run("tc", "qdisc", "del", "dev", device, "root", "handle", ROOT)
        return
    if root["handle"] == ROOT:
        tree = _read(device, qdiscs)
    else:
        htb = ["htb", "default", f"{BEST_EFFORT:x}"]
        programs.run("tc", "qdisc", "add", "dev", device, "root", "handle", ROOT, *htb)
        tree = _Tree()
    with tempfile.NamedTemporaryFile("w") as batch:
        print(*_commands(f"dev {device}", link, tree), sep="\n", file=batch, flush=True)
        programs.run("tc", "-batch", batch.name)


def _read(device: str, qdiscs: list[Any]) -> _Tree:
    # As text: older versions of tc print no JSON for classes, and repeat a key in that of filters.
    classes = programs.run("tc", "class", "show", "dev", device)
    tree = _Tree({int(n, 16) for n in re.findall(rf"^class htb {ROOT}(\w+)", classes, re.M)})
    for qdisc in qdiscs:
        if qdisc["kind"] == "pfifo" and qdisc.get("parent", "").startswith(ROOT):
            tree.queues[int(qdisc["parent"].removeprefix(ROOT), 16)] = qdisc["options"]["limit"]
    filters = programs.run("tc", "filter", "show", "dev", device, "parent", ROOT)
    for number, lines in re.findall(rf"flowid {ROOT}(\w+).*\n((?: +match .*\n?)+)", filters):
        words = re.findall(r"match (\w+)/(\w+) at (-?\d+)", lines)
        match = (Word(int(offset), int(value, 16), int(mask, 16)) for value, mask, offset in words)
        tree.filters[int(number, 16)] = tuple(match)
    return tree


def _commands(dev: str, link: Link, tree: _Tree) -> Iterator[str]:
    kept = {match: number for number, match in tree.filters.items() if match in link.shares}
    for number in sorted(tree.classes - {LINK, BEST_EFFORT, *kept.values()}):
        if number in tree.filters:
            yield f"filter del {dev} parent {ROOT} prio {number}"
        yield f"class del {dev} classid {ROOT}{number:x}"

    yield f"class replace {dev} parent {ROOT} {_class(LINK, link.rate, link)}"
    yield from _leaf(dev, BEST_EFFORT, link.best_effort, link, tree)
    # Not a number that was freed just now, whose queue the tree still lists.
    free = (number for number in itertools.count(FIRST_SHARE) if number not in tree.classes)
    for match, rate in link.shares.items():
        number = kept.get(match) or next(free)
        yield from _leaf(dev, number, rate, link, tree)
        if match not in kept:
            words = " ".join(f"match u32 {w.value:#x} {w.mask:#x} at {w.offset}" for w in match)
            where = f"{dev} parent {ROOT} prio {number} protocol all"
            yield f"filter add {where} u32 {words} flowid {ROOT}{number:x}"


def _leaf(dev: str, number: int, rate: int, link: Link, tree: _Tree) -> Iterator[str]:
    # tc prints rates rounded, so they are not compared. Setting the same one changes nothing.
    yield f"class replace {dev} parent {ROOT}{LINK:x} {_class(number, rate, link)}"
    if tree.queues.get(number) != link.queue:
        yield f"qdisc replace {dev} parent {ROOT}{number:x} pfifo limit {link.queue}"


def _class(number: int, rate: int, link: Link) -> str:
    """With equal quanta, the classes that want more split what is spare evenly."""
    rate = max(rate, 1000)  # far below this, a frame's time overflows HTB's clock
    return (
        f"classid {ROOT}{number:x} htb rate {rate}bit burst {_burst(rate)}"
        f" ceil {link.rate}bit cburst {_burst(link.rate)} quantum {FRAME_BYTES}"
    )


def _burst(rate: int) -> int:
    return max(rate // 8 * BURST_MS // 1000, 2 * FRAME_BYTES)
