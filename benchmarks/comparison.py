"""Kaon beside real Neutron, taking turns at each of the ten workloads.

All are authenticated, durable, and write to an OVN of their own. Kaon has its defaults, so one
worker; `upstream.py` says how Neutron is set up. No turn begins before the last one's OVN has
caught up.
"""

import statistics
from contextlib import ExitStack

from benchmarks import api, upstream
from benchmarks.measuring import Figure, Text
from tests.support.postgres import running_postgres

KAONS = ("SQLite", "PostgreSQL")
# On SQLite, at the full size.
MEAN_TARGET, LEAST_TARGET = 100, 25


def beside_neutron(ports=api.PORTS):
    with ExitStack() as stack:
        postgres = stack.enter_context(running_postgres())
        real = stack.enter_context(upstream.running())
        neutron = api.Endpoint(real.urls["neutron"], real.session.get_token())
        clouds = [stack.enter_context(api.kaon(url)) for url in (None, postgres.new_database())]
        clouds.append((neutron, api.Ovn(real.ovn.northbound, real.ovn.southbound)))
        yield Text(upstream.SUMMARY)
        yield _row("ms, and Neutron's over Kaon's", "Neutron", KAONS[0], "", KAONS[1])
        rounds = []
        for turns in zip(*(api.turns(*cloud, ports) for cloud in clouds), strict=True):
            rounds.append(turns)
            yield _ratios(turns[0].what, [turn.ms for turn in turns])
    yield from _catching_up(rounds)
    yield from _summary(rounds, full_size=ports == api.PORTS)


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


def _summary(rounds, full_size):
    for column, name in enumerate(KAONS):
        ratios = [turns[-1].ms / turns[column].ms for turns in rounds]
        judged = full_size and name == "SQLite"
        for what, value, target in (
            ("geometric mean", statistics.geometric_mean(ratios), MEAN_TARGET),
            ("least", min(ratios), LEAST_TARGET),
        ):
            what = f"{what} of the ten ratios, on {name}"
            yield Figure(what, value, unit="times", at_least=target if judged else None)


def _ratios(what, times):
    *kaons, neutron = times
    cells = [cell for ms in kaons for cell in (f"{ms:.2f}", f"{neutron / ms:.1f}x")]
    return _row(what, f"{neutron:.1f}", *cells)


def _row(what, *cells):
    return Text(f"{what:36}" + "".join(f"{cell:>11}" for cell in cells))
