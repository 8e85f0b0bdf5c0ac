"""Kaon beside real Neutron, taking turns at each of the ten workloads.

All are authenticated, durable, and write to an OVN of their own. Kaon has its defaults, so one
worker; `upstream.py` says how Neutron is set up. No turn begins before the last one's OVN has
caught up. Each run has new Kaons. Neutron is slow to start, so it is only emptied.
"""

import statistics
from contextlib import ExitStack

from benchmarks import api, upstream
from benchmarks.measuring import Figure, Text
from tests.support.postgres import running_postgres

# At the full size: the geometric mean of the ten ratios, and the least of them.
TARGETS = {"SQLite": (100, 35), "PostgreSQL": (80, 30)}
KAONS = tuple(TARGETS)


def beside_neutron(ports=api.PORTS, runs=api.RUNS):
    with running_postgres() as postgres, upstream.running() as real:
        yield Text(upstream.SUMMARY)
        results = []
        for number in range(1, runs + 1):
            yield _heading(f"run {number} of {runs}")
            results.append(rounds := [])
            for turns in _run(postgres, real, ports):
                rounds.append(turns)
                yield _ratios(turns[0].what, [turn.ms for turn in turns])
            yield from _summary(rounds, is_judged=False)
            yield Text("")
    rounds = [
        [api.median_turn(turns) for turns in zip(*workload, strict=True)]
        for workload in zip(*results, strict=True)
    ]
    yield _heading(f"medians of {runs}")
    yield from (_ratios(turns[0].what, [turn.ms for turn in turns]) for turns in rounds)
    yield from _catching_up(rounds)
    yield from _summary(rounds, is_judged=ports == api.PORTS)


def _run(postgres, real, ports):
    """For each workload, the turns of both Kaons and of Neutron."""
    with ExitStack() as stack:
        clouds = [stack.enter_context(api.kaon(url)) for url in (None, postgres.new_database())]
        neutron = api.Endpoint(real.urls["neutron"], real.session.get_token())
        clouds.append((neutron, api.Ovn(real.ovn.northbound, real.ovn.southbound)))
        yield from zip(*(api.turns(*cloud, ports) for cloud in clouds), strict=True)
    for network in neutron.list("network"):
        neutron.delete("network", network)


def _catching_up(rounds):
    yield Text("")
    yield _row("ms from the last answer to OVN's", "Neutron", "", KAONS[0], "", KAONS[1])
    yield _row("", *["north", "south"] * 3)
    for *kaons, neutron in rounds:
        times = [ms for turn in (neutron, *kaons) for ms in (turn.north_ms, turn.south_ms)]
        yield _row(neutron.what, *(f"{ms:.0f}" for ms in times))
    yield Text("")
    totals = [sum(t.wall_ms + t.south_ms for t in cloud) for cloud in zip(*rounds, strict=True)]
    yield _ratios("all requests, and all waits for OVN", totals)


def _summary(rounds, is_judged):
    for column, (name, (mean_target, least_target)) in enumerate(TARGETS.items()):
        ratios = {turns[0].what: turns[-1].ms / turns[column].ms for turns in rounds}
        others = [ratio for what, ratio in ratios.items() if not what.endswith(api.IN_BULK)]
        for what, value, target in (
            (
                "geometric mean of the ratios",
                statistics.geometric_mean(ratios.values()),
                mean_target,
            ),
            ("the same without the bulk create", statistics.geometric_mean(others), None),
            ("least ratio", min(ratios.values()), least_target),
        ):
            target = target if is_judged else None
            yield Figure(f"{what}, on {name}", value, unit="times", at_least=target)


def _heading(what):
    return _row(f"{what}: ms, and ratios", "Neutron", KAONS[0], "", KAONS[1])


def _ratios(what, times):
    *kaons, neutron = times
    cells = [cell for ms in kaons for cell in (f"{ms:.2f}", f"{neutron / ms:.1f}x")]
    return _row(what, f"{neutron:.1f}", *cells)


def _row(what, *cells):
    return Text(f"{what:36}" + "".join(f"{cell:>11}" for cell in cells))
