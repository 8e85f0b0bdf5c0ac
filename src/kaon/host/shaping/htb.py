"""Brings the kernel's queues in line with a plan, through `tc`.

    4b41:           the root of a NIC; the handle marks it as Kaon's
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
from kaon.host.shaping import filters, frames
from kaon.host.shaping.frames import Match
from kaon.host.shaping.plan import FRAME_BYTES, Link
from kaon.networking.model.enforcement import FOREIGN_QDISC, KERNEL_REFUSAL, MAX_REASON, Lapse

ROOT = "4b41:"  # "KA"
KERNELS_OWN = "0:"
# The top class of a tree that Open vSwitch's library made, for ovs-vswitchd or for ovn-controller.
OVNS_TOP = "class htb 1:fffe "
LINK, BEST_EFFORT, FIRST_SHARE = 1, 2, 3
# A class may catch up on this much of its rate, after the switch was kept from the processor.
BURST_MS = 10


@dataclass(frozen=True)
class _Tree:
    """What a device has now, by class number. The root's is 0."""

    classes: set[int] = field(default_factory=set)
    queues: dict[int, int] = field(default_factory=dict)
    filters: dict[int, Match] = field(default_factory=dict)


def apply(links: Mapping[str, Link]) -> list[Lapse]:
    """Shape these devices and no others. Returns what could not be done; the rest is done."""
    qdiscs = json.loads(programs.run("tc", "-json", "qdisc", "show"))
    ours = {qdisc["dev"] for qdisc in qdiscs if qdisc["handle"] == ROOT}
    lapses = []
    for device in sorted(ours | links.keys()):
        own = [qdisc for qdisc in qdiscs if qdisc["dev"] == device]
        root = next((qdisc for qdisc in own if qdisc.get("root")), {"handle": KERNELS_OWN})
        try:
            if root["handle"] in (ROOT, KERNELS_OWN) or OVNS_TOP in _show("class", device):
                _shape(device, links.get(device), own if device in ours else None)
            else:
                reason = f"its {root['kind']} qdisc {root['handle']} is not Kaon's"
                lapses.append(Lapse(FOREIGN_QDISC, device, reason))
        except KaonError as error:
            # Without the command, whose batch file has another name each time.
            said = str(error).partition("` failed: ")[2] or str(error)
            reason = f"tc says: {said.splitlines()[0].rstrip('.')}"
            lapses.append(Lapse(KERNEL_REFUSAL, device, reason[:MAX_REASON]))
    return lapses


def _shape(device: str, link: Link | None, qdiscs: list[Any] | None) -> None:
    """`qdiscs` are the device's, if its root is Kaon's already."""
    if link is None:
        programs.run("tc", "qdisc", "del", "dev", device, "root", "handle", ROOT)
        return
    if qdiscs:
        tree = _read(device, qdiscs)
    else:
        htb = ["htb", "default", f"{BEST_EFFORT:x}"]
        programs.run("tc", "qdisc", "replace", "dev", device, "root", "handle", ROOT, *htb)
        tree = _Tree()
    with tempfile.NamedTemporaryFile("w") as batch:
        print(*_commands(f"dev {device}", link, tree), sep="\n", file=batch, flush=True)
        programs.run("tc", "-batch", batch.name)


def _show(kind: str, device: str, *where: str) -> str:
    return programs.run("tc", kind, "show", "dev", device, *where)


def _read(device: str, qdiscs: list[Any]) -> _Tree:
    # As text: older versions of tc print no JSON for classes.
    classes = _show("class", device)
    tree = _Tree({int(n, 16) for n in re.findall(rf"^class htb {ROOT}(\w+)", classes, re.M)})
    for qdisc in qdiscs:
        if qdisc["kind"] == "pfifo" and qdisc.get("parent", "").startswith(ROOT):
            tree.queues[int(qdisc["parent"].removeprefix(ROOT), 16)] = qdisc["options"]["limit"]
    for classid, match in filters.parse(_show("filter", device, "parent", ROOT)).items():
        if classid.startswith(ROOT):
            tree.filters[int(classid.removeprefix(ROOT) or "0", 16)] = match
    return tree


def _commands(dev: str, link: Link, tree: _Tree) -> Iterator[str]:
    kept = {match: number for number, match in tree.filters.items() if match in link.shares}
    for number in sorted(tree.classes - {LINK, BEST_EFFORT, *kept.values()}):
        if number in tree.filters:
            yield f"filter del {dev} parent {ROOT} prio {number}"
        yield f"class del {dev} classid {ROOT}{number:x}"

    if frames.LACP not in tree.filters.values():
        # The root sends at once. In a flooded queue these would be lost, and the bond with them.
        yield _filter(dev, 1, frames.LACP, ROOT)
    yield f"class replace {dev} parent {ROOT} {_class(LINK, link.rate, link)}"
    yield from _leaf(dev, BEST_EFFORT, link.best_effort, link, tree)
    # Not a number that was freed just now, whose queue the tree still lists.
    free = (number for number in itertools.count(FIRST_SHARE) if number not in tree.classes)
    for match, rate in link.shares.items():
        number = kept.get(match) or next(free)
        yield from _leaf(dev, number, rate, link, tree)
        if match not in kept:
            yield _filter(dev, number, match, f"{ROOT}{number:x}")


def _filter(dev: str, priority: int, match: Match, classid: str) -> str:
    where = f"{dev} parent {ROOT} prio {priority} protocol all"
    return f"filter add {where} {filters.arguments(match)} flowid {classid}"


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
