"""What it takes to start Kaon, and to keep it running."""

import re
import statistics
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from benchmarks.measuring import Figure, timed, wait_for_ovn
from tests.support.server import Server

STARTS = 3
SETTLE_SECONDS = 3


def start():
    def once():
        with ExitStack() as stack:
            return timed(stack.enter_context, Server(ovn="managed"))[0]  # it ends with a login

    median = statistics.median(once() for _ in range(STARTS))
    yield Figure("first start to first answer, a login", median, 2000)


def memory():
    with Server(ovn="managed") as server:
        wait_for_ovn(server)
        time.sleep(SETTLE_SECONDS)
        pids = with_descendants(server.process.pid)
        megabytes = sum(map(_pss_bytes, pids)) / 1e6
    yield Figure(f"idle PSS of all {len(pids)} processes, with managed OVN", megabytes, 200, "MB")


def with_descendants(root):
    parents = {}
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):  # the process has ended
            parents[int(status.parent.name)] = proc_number(status, "PPid")
    family = [root]
    for member in family:
        family.extend(pid for pid, parent in parents.items() if parent == member)
    return family


def _pss_bytes(pid):
    return proc_number(Path(f"/proc/{pid}/smaps_rollup"), "Pss") * 1024


def proc_number(path, key):
    return int(re.search(rf"(?m)^{key}:\s*(\d+)", path.read_text(errors="replace"))[1])
