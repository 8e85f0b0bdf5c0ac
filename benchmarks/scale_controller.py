"""The controller of a large cloud: restarts, changes of lead, full passes and memory."""

import itertools
import select
import signal
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.footprint import proc_number, with_descendants
from benchmarks.measuring import Figure, timed
from benchmarks.ports import into_ovn
from kaon.ovn import northbound, southbound
from kaon.ovn.chassis import HEARTBEAT
from kaon.ovsdb.client import Client
from tests.support.nova import of_new_server
from tests.support.waiting import eventually

RUNS = 3
PATIENCE_SECONDS = 600
# Between the changes that are made while a term starts.
PAUSE_SECONDS = 0.5
# Between looks at a port's status.
GLANCE_SECONDS = 0.05
# For a server that has just started to join the election.
SETTLE_SECONDS = 2

_keys = itertools.count(1)


class Start(NamedTuple):
    """In seconds."""

    first_change: float
    slowest_change: float
    first_active: float
    slowest_active: float
    in_step: float


def measure(own, ovn):
    server = ovn.server
    network = server.admin.network("10.0.0.0/22")
    catch_up(ovn)
    yield Figure("from a request until in OVN northbound", into_ovn(server, network), 50)
    catch_up(ovn)
    yield Figure("peak RSS of Kaon's processes, summed", _megabytes(server), 1000, "MB")
    yield from _restarts(ovn, network)
    with own.served(database=server.database) as other:
        yield from _changes_of_lead(ovn, other, network)
    yield from _full_passes(ovn, network)
    yield Figure("peak RSS of OVN's northbound database", _peak([ovn.pid("nb")]), unit="MB")


def catch_up(ovn):
    ovn.wait_until(PATIENCE_SECONDS, pending=0, trouble=None)


def claim(ovn, ports):
    """Writes the southbound rows that northd and the ports' hosts would."""
    with closing(Client.connect(ovn.address("sb"), southbound.DATABASE)) as south:
        [hosts] = south.transact([{"op": "select", "table": "Chassis", "where": []}])
        chassis = {row["hostname"]: row["_uuid"] for row in hosts["rows"]}
        datapath = _insert("Datapath_Binding", tunnel_key=next(_keys))
        bindings = (
            _insert(
                "Port_Binding",
                logical_port=port["id"],
                datapath=["named-uuid", "all"],
                tunnel_key=key,
                chassis=chassis[port["binding:host_id"]],
                up=True,
            )
            for key, port in enumerate(ports, 1)
        )
        south.transact([datapath | {"uuid-name": "all"}, *bindings])


def _insert(table, **row):
    return {"op": "insert", "table": table, "row": row}


def _restarts(ovn, network):
    starts, diffs, peaks = [], [], []
    for _ in range(RUNS):
        ovn.server.stop()
        starts.append(_start(ovn, network, ovn.server.start))
        diffs.append(_diff_seconds(ovn))
        peaks.append(_megabytes(ovn.server))
    yield from _figures("from a restart", starts)
    yield Figure("kaon ovn diff", statistics.median(diffs), 7.5, "s")
    yield Figure("peak RSS after a restart and a diff", statistics.median(peaks), 1000, "MB")


def _changes_of_lead(leading, standby, network):
    starts = []
    for _ in range(RUNS):
        time.sleep(SETTLE_SECONDS)
        starts.append(_start(standby, network, partial(leading.server.stop, signal.SIGKILL)))
        leading.server.start()
        leading, standby = standby, leading
    yield from _figures("from the leader's death", starts)


def _full_passes(ovn, network):
    server = ovn.server
    server.stop()
    server.config_file.write_text("[kaon]\nfull_pass_interval = 1\n")
    server.start()
    _next_pass(ovn)
    with ovn.writes() as transactions:
        seconds = statistics.median(_next_pass(ovn) for _ in range(RUNS))
    yield Figure("a full pass with nothing to do", seconds, 3.5, "s")
    written = sum(operation != HEARTBEAT for sent in transactions for operation in sent)
    yield Figure("  what they wrote to OVN, but for hosts' heartbeats", written, 1, "operations")
    yield Figure("into OVN northbound while full passes run", into_ovn(server, network), 50)
    catch_up(ovn)
    seconds = statistics.median(_diff_seconds(ovn) for _ in range(RUNS))
    yield Figure("kaon ovn diff while full passes run", seconds, 7.5, "s")


def _start(ovn, network, begin):
    """Calls `begin`, and then creates ports one by one until the new term is in step."""
    has_ended = threading.Event()
    with _creating(ovn, network) as change, ThreadPoolExecutor() as pool:
        started = time.monotonic()
        begin()
        booting = pool.submit(_boots, ovn, network, has_ended)
        try:
            waits = [timed(change)[0]]
            first = time.monotonic() - started
            # The last changes meet the new leader's look at the status of all ports.
            while (ago := _since_pass(ovn, started)) is None or ago < 4 * PAUSE_SECONDS:
                if time.monotonic() > started + PATIENCE_SECONDS:
                    raise TimeoutError(f"The term did not start: {ovn.status()}")
                time.sleep(PAUSE_SECONDS)
                waits.append(timed(change)[0])
            in_step = time.monotonic() - started - ago
        finally:
            has_ended.set()
    boots = booting.result()
    catch_up(ovn)
    slowest_active = max(active - claimed for claimed, active in boots)
    return Start(first, max(waits) / 1000, boots[0][1] - started, slowest_active, in_step)


def _boots(ovn, network, has_ended):
    """Brings ports up one by one. Returns when each was claimed, and when it was ACTIVE."""
    bound = {"binding:host_id": ovn.admin.list("agent")[0]["host"], **of_new_server()}
    boots = []

    def is_active():
        time.sleep(GLANCE_SECONDS)
        return ovn.admin.show("port", port)["status"] == "ACTIVE"

    with _creating(ovn, network) as create:
        while not boots or not has_ended.wait(PAUSE_SECONDS):
            port, claimed = create(bound), time.monotonic()
            claim(ovn, [port])
            eventually(is_active, PATIENCE_SECONDS, "ACTIVE")
            boots.append((claimed, time.monotonic()))
    return boots


@contextmanager
def _creating(ovn, network):
    """Yields a function that creates a port, and returns it once it is in OVN."""
    names = set()

    def note(update):
        rows = update.get("Logical_Switch_Port", {}).values()
        names.update(row["insert"]["name"] for row in rows if "insert" in row)

    def create(*fields):
        port = ovn.admin.port(network, *fields)
        while port["id"] not in names:
            if not select.select([north], [], [], PATIENCE_SECONDS)[0]:
                raise TimeoutError(f"Port {port['id']} did not reach OVN.")
            north.poll()
        return port

    with closing(Client.connect(ovn.address("nb"), northbound.DATABASE)) as north:
        new_rows = {"columns": ["name"], "select": {"initial": False}}
        north.monitor({"Logical_Switch_Port": [new_rows]}, note)
        yield create


def _figures(since, starts):
    median = Start(*map(statistics.median, zip(*starts, strict=True)))
    yield Figure(f"{since} until the first change is in OVN", median.first_change, 2, "s")
    yield Figure("  the slowest change while the term starts", median.slowest_change, 2, "s")
    yield Figure("  until the first new port is ACTIVE", median.first_active, unit="s")
    yield Figure("  the slowest from a host's claim to ACTIVE", median.slowest_active, unit="s")
    yield Figure("  until the first full pass has ended", median.in_step, unit="s")


def _diff_seconds(ovn):
    milliseconds, done = timed(ovn.server.kaon, "ovn", "diff")
    assert done.returncode == 0, done.stdout[:1000] + done.stderr
    return milliseconds / 1000


def _since_pass(ovn, moment):
    """The seconds since a full pass ended, if that was after this moment."""
    asked = time.monotonic()
    ago = ovn.status()["full_pass_seconds_ago"]
    return ago if ago < asked - moment else None


def _next_pass(ovn):
    """Waits for the end of a full pass, and returns the seconds that it took."""
    started = time.monotonic()

    def has_ended():
        time.sleep(0.1)
        return _since_pass(ovn, started) is not None

    eventually(has_ended, PATIENCE_SECONDS, "a full pass")
    return ovn.status()["full_pass_seconds"]


def _megabytes(server):
    """An upper bound: the peaks need not coincide, and pages that processes share count in each."""
    return _peak(with_descendants(server.process.pid))


def _peak(pids):
    return sum(proc_number(Path(f"/proc/{pid}/status"), "VmHWM") for pid in pids) * 1024 / 1e6
