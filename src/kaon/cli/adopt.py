"""`kaon adopt`."""

import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kaon.cli.options import ConfigFilesOption, JsonOption, StateDirOption, connect_admin
from kaon.cli.output import confirm, one_line, show
from kaon.errors import KaonError
from kaon.state import StateDir
from kaon.wording import counted

if TYPE_CHECKING:
    from kaon.adoption.adopt import Report
    from kaon.adoption.changes import Change
    from kaon.adoption.stale_connections import Flush
    from kaon.remote.cloud import Cloud
    from kaon.settings import Settings

# Of each finding's objects. `--json` has them all.
_NAMED = 20


def adopt(
    plan: Annotated[
        bool, typer.Option("--plan", help="Change nothing. Exits 1 if something would be lost.")
    ] = False,
    undo: Annotated[
        bool, typer.Option("--undo", help="With Kaon stopped, give OVN back to Neutron.")
    ] = False,
    yes: Annotated[bool, typer.Option("-y", "--yes", help="Accept what is lost.")] = False,
    as_json: JsonOption = False,
    state_dir: StateDirOption = None,
    database: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            envvar="KAON_DATABASE",
            help="As for `kaon serve`. For an import it must be empty.",
            show_default="SQLite in the state directory",
        ),
    ] = None,
    config_file: ConfigFilesOption = None,
    ovn_nb: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="The northbound database of Neutron's OVN."),
    ] = None,
    ovn_sb: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Its southbound database.")
    ] = None,
) -> None:
    """Import a running Neutron's cloud. The OS_* variables name its admin."""
    import msgspec

    from kaon.adoption import adopt as adoption
    from kaon.server import config, logs

    if plan and undo:
        raise KaonError("--plan and --undo exclude each other.")
    settings, notes = config.load(config_file or [])
    for note in notes:
        if note not in map(str, settings.differences):  # the report has those
            _progress(note)
    flags = {"database": database, "ovn_northbound": ovn_nb, "ovn_southbound": ovn_sb}
    settings = replace(settings, **{name: v for name, v in flags.items() if v})  # type: ignore[arg-type]
    logs.configure(settings)
    state = StateDir.locate(state_dir)
    if undo:
        _undo(state, settings, yes=yes, as_json=as_json)
        return
    cloud = _neutron(state_dir)

    if plan:
        report, steps = adoption.plan(cloud, settings, _progress), []
    else:
        report = adoption.adopt(cloud, settings, state, _progress, None if yes else _accept)
        files = [word for path in config_file or [] for word in ("--config-file", path.absolute())]
        addresses = {"--ovn-nb": ovn_nb, "--ovn-sb": ovn_sb}
        given = [word for pair in addresses.items() if pair[1] for word in pair]
        steps = _next_steps(state, [*files, *given], names_database=bool(database))
    result = {**msgspec.to_builtins(report), "next_steps": steps}
    numbered = [f"{number}. {step}" for number, step in enumerate(steps, 1)]
    show(result, *_lines(report), *(["", "Next:", *numbered] if steps else []), as_json=as_json)
    raise typer.Exit(1 if plan and report.has_losses else 0)


def _undo(state: StateDir, settings: "Settings", *, yes: bool, as_json: bool) -> None:
    import msgspec

    from kaon.adoption.undo import undo

    def accept(changes: Sequence["Change"], flush: "Flush | None") -> None:
        if changes:
            _progress("Neutron's database has not seen these changes, so they are lost:")
            typer.echo("\n".join(f"  {one_line(str(change))}" for change in changes), err=True)
        if flush:
            _progress(
                "Busy TCP connections can stall on the hosts with the userspace datapath."
                f" To prevent or mend that, run this on each of {', '.join(flush.hosts)}:"
            )
            typer.echo("\n".join(f"  {one_line(line)}" for line in flush.commands), err=True)
        if (changes or flush) and not yes:
            confirm("Give OVN back to Neutron?")

    changes, flush = undo(state, settings, accept)
    show(
        msgspec.to_builtins({"changes": changes, "flush": flush}),
        f"Lost: {counted(len(changes), 'change')}."
        if changes
        else "Nothing was changed under Kaon.",
        "Neutron has its rows back. Start it, and leave Kaon stopped.",
        as_json=as_json,
    )


def _neutron(state_dir: Path | None) -> "Cloud":
    if not os.environ.keys() & {"OS_CLOUD", "OS_AUTH_URL", "OS_AUTH_TYPE"}:
        raise KaonError("Set the OS_* variables for an admin of the running Neutron.")
    return connect_admin(state_dir, None)


def _progress(line: str) -> None:
    typer.echo(one_line(line), err=True)


def _accept(report: "Report") -> None:
    typer.echo("\n".join(_findings(report, loss=True)), err=True)
    confirm("Import all the rest?")


def _next_steps(state: StateDir, flags: list[str | Path | None], names_database: bool) -> list[str]:
    place = f"--state-dir {shlex.quote(str(state.path))}"
    if names_database and state.database_url.exists():  # which keeps its password off the screen
        place += f' --database "$(cat {shlex.quote(str(state.database_url))})"'
    arguments = f"{place} {shlex.join(map(str, flags))}".strip()
    return [
        "Stop Neutron's API and all its workers. Leave OVN, Keystone and Placement running.",
        f"Start Kaon, adding --listen with Neutron's address: kaon serve {arguments}",
        "When `kaon ovn diff` shows no difference, open the API to writes again.",
        f"To go back, stop Kaon and run: kaon adopt --undo {arguments}",
    ]


def _lines(report: "Report") -> Iterator[str]:
    yield f"Imported into {report.database}:" if report.database else "These would come over:"
    yield from (f"  {counted(count, words)}" for words, count in report.counts.items())
    yield from _findings(report, loss=False)
    if report.forwarding:
        yield from ("", "The forwarding rules differ so:")
        yield from (f"  {one_line(str(change))}" for change in report.forwarding)
    yield from _findings(report, loss=True)
    yield ""
    if not report.has_losses:
        yield "Nothing is lost: every object reads back as Neutron gave it."
    yield "Neutron's answers took {neutron} s, and Kaon's own work {kaon} s.".format(
        **report.seconds
    )


def _findings(report: "Report", *, loss: bool) -> Iterator[str]:
    if found := [finding for finding in report.findings if finding.loss is loss]:
        yield from ("", "Kaon cannot keep these:" if loss else "Good to know:")
    for finding in found:
        who = counted(len(finding.objects) or 1, finding.kind)
        yield one_line(f"  {who}: {finding.what} {finding.remedy}".rstrip())
        yield from (f"      {one_line(name)}" for name in finding.objects[:_NAMED])
        if unnamed := len(finding.objects[_NAMED:]):
            yield f"      and {unnamed:,} more, which --json lists"
