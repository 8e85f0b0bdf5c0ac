"""Segment IDs: neither a range's size nor the number of IDs in use should cost anything."""

import statistics

from benchmarks.measuring import Figure, median_ms, timed, wait_for_ovn
from kaon.networking.subjects.segments.ids import MAX_SEGMENTS
from kaon.settings import SEGMENT_ID_BOUNDS
from tests.support.client import path_of
from tests.support.server import Server

RANGE = "network_segment_range"
RANGE_SAMPLES = 11
NETWORK_SAMPLES = 101
IN_USE = 100_000
CONFIG = "[ml2_type_geneve]\nvni_ranges = 1:1000000\n[kaon]\nsegment_range_api = {}\n"


def ranges():
    with Server(ovn="managed") as server:
        wait_for_ovn(server)
        rounds = [_all_of_gre(server.admin) for _ in range(RANGE_SAMPLES)]
    for verb, times in zip(("create", "show", "delete"), zip(*rounds, strict=True), strict=True):
        yield Figure(f"{verb} a range of all of GRE", statistics.median(times), 50)


def _all_of_gre(admin):
    """Replies are read within the timing, and parsed outside it."""
    first, last = SEGMENT_ID_BOUNDS["gre"]
    fields = {"network_type": "gre", "minimum": first, "maximum": last}
    create_ms, reply = timed(admin.post, RANGE, fields)
    path = path_of(RANGE, reply.ok()[RANGE]["id"])
    show_ms, reply = timed(admin.request, "GET", path)
    reply.ok()
    delete_ms, reply = timed(admin.request, "DELETE", path)
    reply.ok()
    return create_ms, show_ms, delete_ms


def networks():
    # Without OVN: each segment is a switch there, and 100,000 would time northd, not allocation.
    with Server(ovn="off") as server:
        yield from _with_api_on_and_off(server, "no ID in use")
        _take_ids(server.admin)
        yield from _with_api_on_and_off(server, f"{IN_USE:,} IDs in use")


def _with_api_on_and_off(server, situation):
    for state, setting in ("on", "true"), ("off", "false"):
        server.stop()
        server.config_file.write_text(CONFIG.format(setting))
        server.start()
        yield Figure(f"network create, no OVN, range API {state}, {situation}", _create(server))


def _create(server):
    made = []
    median = median_ms(
        lambda _: made.append(server.admin.create("network")), range(NETWORK_SAMPLES)
    )
    for network in made:
        server.admin.delete("network", network)
    return median


def _take_ids(admin):
    """Every other ID, which splits the free space most. Few networks hold them, to be quick."""
    ids = range(2, 2 * IN_USE + 1, 2)
    for start in range(0, IN_USE, MAX_SEGMENTS):
        segments = [
            {"provider:network_type": "geneve", "provider:segmentation_id": number}
            for number in ids[start : start + MAX_SEGMENTS]
        ]
        admin.create("network", segments=segments)
