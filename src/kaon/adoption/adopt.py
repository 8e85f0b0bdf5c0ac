"""A plan and an import, from first to last. Both build the same database; a plan drops it."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from copy import deepcopy

from kaon.adoption import changes, comparison, hosts, leftovers, serving, staging
from kaon.adoption.findings import Finding, Findings
from kaon.adoption.importing import cloud as importing
from kaon.adoption.importing.intake import Intake
from kaon.adoption.kinds import NETWORK
from kaon.adoption.neutron import Neutron, Progress, Snapshot
from kaon.errors import KaonError
from kaon.ovn import connect
from kaon.ovn.takeover.plan import Kind, forwarding_differences
from kaon.ovn.takeover.recording import save_northbound
from kaon.remote.cloud import Cloud
from kaon.settings import Settings
from kaon.state import StateDir
from kaon.store.database import Database
from kaon.store.tables import Value, replace
from kaon.store.transaction import Transaction
from kaon.wording import counted

_NAMED = 5


class Report(Value):
    counts: Mapping[str, int]
    findings: list[Finding]
    # How OVN's rules would differ.
    forwarding: Sequence[Kind] = ()
    # What was spent in waiting for "neutron", and by "kaon" itself.
    seconds: Mapping[str, float]
    # None for a plan.
    database: str | None = None

    @property
    def has_losses(self) -> bool:
        return any(finding.loss for finding in self.findings)


def plan(cloud: Cloud, settings: Settings, progress: Progress) -> Report:
    """The cloud may go on changing, and what changes is judged by neither of its states."""
    run = _Run(cloud, settings, progress, untouched=True)
    run.note_changes()
    with staging.in_memory() as staged:
        run.stage(staged)
        report = staged.read(run.compare)
        progress("Comparing the forwarding rules.")
        forwarding = forwarding_differences(staged, settings)
        return replace(report, forwarding=forwarding, seconds=run.clock.seconds)


def adopt(
    cloud: Cloud,
    settings: Settings,
    state: StateDir,
    progress: Progress,
    accept_losses: Callable[[Report], None] | None,
) -> Report:
    """`accept_losses` raises if the operator does not. Without it, they are accepted."""
    with closing(staging.target(state, settings)) as database, staging.in_memory() as staged:
        staging.check_writable(state, database)
        staging.check_empty(database)
        run = _Run(cloud, settings, progress, untouched=False)
        run.stage(staged)
        report = staged.read(run.compare)
        run.check_unchanged()
        if report.has_losses and accept_losses:
            with run.clock.spent_by("operator"):
                accept_losses(report)
            run.check_unchanged()

        def check(tx: Transaction) -> None:
            stored = run.compare(tx)
            if (stored.counts, stored.findings) != (report.counts, report.findings):
                odd = next((each for each in stored.findings if each not in report.findings), None)
                raise KaonError(f"{database.name} does not give back what was written: {odd}")

        progress(f"Writing to {database.name}, and reading every object back.")
        staging.publish(staged, database, state, check)
        return replace(report, database=database.name, seconds=run.clock.seconds)


class _Clock:
    def __init__(self) -> None:
        self._started, self._others = time.monotonic(), dict.fromkeys(("neutron", "operator"), 0.0)

    @contextmanager
    def spent_by(self, party: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self._others[party] += time.monotonic() - started

    @property
    def seconds(self) -> dict[str, float]:
        own = time.monotonic() - self._started - sum(self._others.values())
        return {"neutron": round(self._others["neutron"], 1), "kaon": round(own, 1)}


class _Run:
    def __init__(
        self, cloud: Cloud, settings: Settings, progress: Progress, *, untouched: bool
    ) -> None:
        self.clock, self.findings = _Clock(), Findings()
        self._settings, self._progress = settings, progress
        self._neutron = Neutron(cloud, progress)
        if not (settings.ovn_northbound or settings.ovn_southbound):
            raise KaonError(
                "Where is Neutron's OVN? Give its ml2_conf.ini with --config-file, or --ovn-nb and"
                " --ovn-sb."
            )
        connect.check_settings(settings)
        hosts.read(settings)  # so that a wrong address shows before a long read
        with self.clock.spent_by("neutron"):
            self._snapshot = self._neutron.read(untouched=untouched)
        self._hosts = hosts.read(settings)
        _check_same_cloud(self._snapshot, self._hosts, settings)

    def stage(self, staged: Database) -> None:
        self._progress("Building the database.")

        def work(tx: Transaction) -> None:
            ctx = serving.as_admin(tx, self._settings)
            importing.add(Intake(ctx, self._snapshot, self._hosts, self.findings))

        staged.write(work)
        save_northbound(staged, self._settings)
        staged.write(lambda tx: changes.remember(tx, self._settings))
        leftovers.report(self._snapshot, self._settings, staged, self.findings)

    def compare(self, tx: Transaction) -> Report:
        findings = deepcopy(self.findings)
        served = serving.served(tx, self._settings, self._snapshot.project_id)
        counts = comparison.compare(self._snapshot, served, findings)
        return Report(counts=dict(counts), findings=findings.listed(), seconds=self.clock.seconds)

    def _changes(self) -> dict[str, str]:
        with self.clock.spent_by("neutron"):
            return self._neutron.changes(self._snapshot)

    def note_changes(self) -> None:
        self._snapshot.changed = self._changes()
        for object_id, words in self._snapshot.changed.items():
            remedy = "Close the API to writes before the import."
            self.findings.note(words, object_id, "It changed while the plan was made.", remedy)

    def check_unchanged(self) -> None:
        if changed := self._changes():
            named = [f"{words} {key}" for key, words in changed.items()][:_NAMED]
            tally = (counted(count, words) for words, count in Counter(changed.values()).items())
            raise KaonError(
                f"The cloud changed while it was read ({', '.join(tally)}), as in"
                f" {', '.join(named)}. Nothing was written. Close Neutron's API to writes, and run"
                " this again."
            )


def _check_same_cloud(snapshot: Snapshot, found: hosts.Hosts, settings: Settings) -> None:
    ids = snapshot.of(NETWORK.words)
    if ids and not any(f"neutron-{key}" in found.switches for key in ids):
        raise KaonError(
            f"The OVN at {settings.ovn_northbound} has none of this Neutron's networks. Do the OS_*"
            " variables and the config files name the same cloud, and does it use ML2/OVN?"
        )
