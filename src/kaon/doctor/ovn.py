"""Whether OVN keeps up with the database, and is left alone."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from kaon.doctor.findings import ERROR, WARNING, Cure, Finding, Subject, shell
from kaon.networking.model.agents import CHASSIS, Agent
from kaon.networking.model.context import Context
from kaon.ovn import features
from kaon.ovn.desired import KINDS
from kaon.ovn.state import LAG_SECONDS, State, steady_seconds
from kaon.settings import Settings
from kaon.state import StateDir
from kaon.store.transaction import Transaction
from kaon.wording import counted

OVN = Subject("ovn", "")
# Drift is put right at once, so this is how long it stays news.
DRIFT_SECONDS = 600


class Heartbeats:
    """Tells a silence that is somebody's fault from one that an outage of Kaon or OVN explains."""

    def __init__(self, ctx: Context, agents: list[Agent]) -> None:
        self._steady, self._patience = steady_seconds(ctx.tx), ctx.settings.agent_down_seconds
        # A host is dead only once a heartbeat has reached it, so without northd all stay alive.
        silences = [_silence(agent) for agent in agents if agent.alive and agent.kind is CHASSIS]
        self._silence = min(silences, default=0)
        self.excused: list[Agent] = []

    @property
    def stalled_seconds(self) -> float:
        silence = min(self._silence, self._steady)
        return silence if silence > 2 * self._patience else 0

    def could_hear(self, agent: Agent) -> bool:
        """For an agent that speaks through OVN. Those that it could not hear are `excused`."""
        has_had_time = self._steady >= min(self._patience, _silence(agent))
        if not has_had_time or self.stalled_seconds:
            self.excused.append(agent)
            return False
        return True


def check(ctx: Context, state: State, heartbeats: Heartbeats) -> Iterator[Finding]:
    waiting = f"{counted(state.pending, 'change')} waiting, for up to {state.lag_seconds:.0f} s."
    if state.trouble:
        cause = f"{state.trouble.rstrip('.')}. {waiting if state.pending else ''}".strip()
        remedy = "Kaon tries again by itself. Mend that, and watch it catch up."
        yield Finding("ovn-out-of-step", ERROR, OVN, cause, remedy, "kaon ovn status")
    elif state.lag_seconds > LAG_SECONDS:
        remedy = "If the number does not fall, see to the load on the northbound database."
        yield Finding("ovn-lag", WARNING, OVN, f"OVN has {waiting}", remedy, "kaon ovn status")
    elif silence := heartbeats.stalled_seconds:
        yield Finding(
            "ovn-northd-stalled",
            ERROR,
            OVN,
            f"No heartbeat has reached the hosts for {silence:.0f} s, so no change does either.",
            *_restart_northd(ctx.settings),
        )
    if state.repaired_seconds_ago is not None and state.repaired_seconds_ago < DRIFT_SECONDS:
        yield Finding(
            "ovn-drift",
            WARNING,
            OVN,
            f"Something else changed Kaon's rows {state.repaired_seconds_ago:.0f} s ago. Kaon has"
            f" put them right, as it has {counted(state.repaired_rows, 'row')} in all.",
            "Stop whatever writes to the northbound database, and see that nothing differs.",
            "kaon ovn diff",
        )
    yield from _refused(ctx.tx, state)
    for option, effect, remedy in features.unhonoured(ctx.tx, ctx.settings):
        subject = Subject("option", option)
        yield Finding("setting-unhonoured", WARNING, subject, effect, remedy, "kaon doctor")


def _silence(agent: Agent) -> float:
    heard_at = datetime.fromisoformat(agent.heartbeat_timestamp).replace(tzinfo=UTC)
    return time.time() - heard_at.timestamp()


def _restart_northd(settings: Settings) -> Cure:
    managed = StateDir(Path(settings.state_dir or "")).ovn
    if settings.ovn_northbound == f"unix:{managed / 'nb.sock'}":
        command = f'kill -KILL "$({shell("cat", managed / "northd.pid")})"'
        return Cure("On the server's machine, end ovn-northd. Kaon starts a new one.", command)
    return Cure("Restart ovn-northd where it runs.", "systemctl restart ovn-northd")


def _refused(tx: Transaction, state: State) -> Iterator[Finding]:
    names = {
        (noun, record.id): getattr(record, "name", None)
        for noun, kind in KINDS.items()
        for record in kind.table.by_id(tx, (r.id for r in state.refused if r.type == noun)).values()
    }
    for refusal in state.refused:
        yield Finding(
            "ovn-refused",
            ERROR,
            Subject(refusal.type, refusal.id, names.get((refusal.type, refusal.id)) or ""),
            f"OVN will not take it: {refusal.cause}",
            "Delete the row of another's that is in its way. Kaon then tries again.",
            shell("ovn-nbctl show | grep -F -B3 -A3 -e", refusal.id),
        )
