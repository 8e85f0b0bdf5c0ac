"""Notices a Neutron that still runs, by what it does to the northbound database.

Its maintenance worker holds a lock there. Its API workers hold none, and their hash ring is in
Neutron's own SQL. They show when they write: each stamps a row with its object's revision, or
`NB_Global` with the time of a heartbeat.
"""

import math
import time

from kaon.ovn.takeover.matching import REVISION_KEY
from kaon.ovsdb.client import Client
from kaon.ovsdb.replica import Change

LOCK = "ovn_db_inconsistencies_periodics"
LOOK_SECONDS = 1
_STAMPS = {REVISION_KEY, "neutron:liveness_check_at", "neutron:nb_cfg_bump_at"}


def is_locked(north: Client) -> bool:
    """Whether another client holds `LOCK`."""
    is_free = north.call("lock", LOCK)["locked"]
    north.call("unlock", LOCK)
    north.locks.discard(LOCK)
    return not is_free


class NeutronWatch:
    """A Neutron that has written counts as running until it has been quiet for `quiet_seconds`."""

    def __init__(self, north: Client, quiet_seconds: int) -> None:
        self._north = north
        self._quiet_seconds = quiet_seconds
        self._holds_lock = False
        self._looked_at = self._wrote_at = -math.inf

    def note(self, change: Change) -> None:
        if not change.deleted:
            changed = _STAMPS.intersection(change.diff.get("external_ids", ()))
            if not changed.isdisjoint(change.row["external_ids"]):
                self._wrote_at = time.monotonic()

    def sign_of_life(self) -> str | None:
        now = time.monotonic()
        if now >= self._looked_at + LOOK_SECONDS:
            self._looked_at, self._holds_lock = now, is_locked(self._north)
        if self._holds_lock:
            return "its maintenance worker holds its lock in the northbound database"
        if now < self._wrote_at + self._quiet_seconds:
            return f"it has written to the northbound database in the last {self._quiet_seconds} s"
        return None
