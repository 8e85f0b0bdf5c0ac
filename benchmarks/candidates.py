"""A boot's allocation candidates on Kaon and on real Placement, taking turns.

All three clouds hold the same providers. As under a scheduler, each query is followed by a claim,
and no query is asked twice. Kaon has its default of one worker; `upstream.py` says how Placement
is set up.
"""

import json
import random
import statistics
import uuid
from contextlib import ExitStack

from benchmarks import placement, upstream
from benchmarks.api import Endpoint
from benchmarks.measuring import Figure, Text
from benchmarks.placement import HOSTS, LIMIT, Cloud
from kaon.errors import KaonError
from kaon.placement.model import MAX_INT
from tests.support.postgres import running_postgres
from tests.support.server import Server

KAONS = ("SQLite", "PostgreSQL")
TAG = "CUSTOM_PHYSNET_BENCH"
RUNS, BOOTS = 3, 5
TARGET = 20


def beside_placement():
    with ExitStack() as stack:
        clouds = _start(stack, [placement.host(TAG) for _ in range(HOSTS)])
        yield Text(f"{HOSTS:,} hosts with two NICs; Placement 16 has {upstream.WORKERS} workers")
        yield _row("ms", *KAONS, "Placement")
        yield _times("the first query, which reads every host", _boot(clouds))
        _compare_whole_answers(clouds)
        runs = []
        for number in range(1, RUNS + 1):
            runs.append(_medians([_boot(clouds) for _ in range(BOOTS)]))
            yield _times(f"run {number}, the median of {BOOTS} boots", runs[-1])
        count = _compare_whole_answers(clouds)
    yield _times("the median of the runs", _medians(runs))
    yield Text(f"Without a limit, all three give the same {count:,} candidates and summaries.")
    for column, name in enumerate(KAONS):
        ratio = statistics.median(run[-1] / run[column] for run in runs)
        yield Figure(f"Placement's time over Kaon's, on {name}", ratio, None, "times", TARGET)


def _start(stack, trees):
    """Kaon's two clouds, and then Placement's."""
    real = stack.enter_context(upstream.running(neutron=False))
    theirs = Cloud(Endpoint(real.urls["placement"], real.session.get_token()), TAG)
    real.run_sql("placement", "\n".join(_as_upstream_rows(trees)))
    postgres = stack.enter_context(running_postgres())
    clouds = []
    for database in None, postgres.new_database():
        server = stack.enter_context(Server(database=database))
        clouds.append(Cloud(placement.connect(server.openrc), TAG))
        clouds[-1].add(trees)
    return [*clouds, theirs]


def _as_upstream_rows(trees):
    """Through its API, Placement would take minutes to fill."""
    providers = [provider for tree in trees for provider in tree]
    numbers = {provider.id: number for number, provider in enumerate(providers, 1)}
    yield "BEGIN;"
    for provider in providers:
        own, parent = numbers[provider.id], numbers.get(provider.parent)
        yield (
            "INSERT INTO resource_providers"
            " (id, uuid, name, generation, root_provider_id, parent_provider_id, created_at)"
            f" VALUES ({own}, '{provider.id}', 'bench-{provider.id}', 2, {parent or own},"
            f" {parent or 'NULL'}, NOW());"
            "INSERT INTO resource_provider_traits (resource_provider_id, trait_id)"
            f" SELECT {own}, id FROM traits WHERE name IN ({str(list(provider.traits))[1:-1]});"
        )
        for name, total in provider.totals.items():
            yield (
                "INSERT INTO inventories (resource_provider_id, resource_class_id, total, reserved,"
                " min_unit, max_unit, step_size, allocation_ratio)"
                f" SELECT {own}, id, {total}, 0, 1, {MAX_INT}, 1, 1"
                f" FROM resource_classes WHERE name = '{name}';"
            )
    yield "COMMIT; ANALYZE TABLE resource_providers, resource_provider_traits, inventories;"


def _boot(clouds):
    """The milliseconds of each cloud's answer."""
    query = {**placement.boot_query(TAG), "limit": LIMIT}
    times, answers = zip(*(cloud.candidates(query) for cloud in clouds), strict=True)
    # The limit leaves each free to choose its hosts, but what it says of one must be the same.
    summaries = [_summaries(answer) for answer in answers]
    common = sorted(set.intersection(*map(set, summaries)))
    _require_same("summaries", [[each[key] for key in common] for each in summaries])
    _require_same("numbers of candidates", [LIMIT, *(len(_requests(each)) for each in answers)])
    _claim(clouds, random.choice(answers[0]["allocation_requests"])["allocations"])
    return times


def _claim(clouds, allocations):
    """With all of the NIC's bandwidth, so that a stale answer would have a candidate too many."""
    for share in allocations.values():
        if share["resources"].keys() == placement.NIC.keys():
            share["resources"] = placement.NIC
    owner = {"project_id": "bench", "user_id": "bench", "consumer_generation": None}
    path = f"/allocations/{uuid.uuid4()}"
    for cloud in clouds:
        cloud.call("PUT", path, {"allocations": allocations, **owner}).ok()


def _compare_whole_answers(clouds):
    query = placement.boot_query(TAG)
    answers = [cloud.candidates(query)[1] for cloud in clouds]
    _require_same("candidates", [_requests(answer) for answer in answers])
    _require_same("summaries", [_summaries(answer) for answer in answers])
    return len(answers[0]["allocation_requests"])


def _requests(answer):
    return sorted(json.dumps(each, sort_keys=True) for each in answer["allocation_requests"])


def _summaries(answer):
    summaries = answer["provider_summaries"].items()
    return {key: {**summary, "traits": sorted(summary["traits"])} for key, summary in summaries}


def _require_same(what, values):
    if any(value != values[0] for value in values):
        raise KaonError(f"Kaon and Placement give different {what}.")


def _medians(rows):
    return [statistics.median(column) for column in zip(*rows, strict=True)]


def _times(what, times):
    return _row(what, *(f"{ms:.1f}" for ms in times))


def _row(what, *cells):
    return Text(f"{what:40}" + "".join(f"{cell:>11}" for cell in cells))
