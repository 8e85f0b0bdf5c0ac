"""`kaon backup` and `kaon restore`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from kaon.cli.options import JsonOption, StateDirOption
from kaon.cli.output import show
from kaon.state import StateDir

FileArgument = Annotated[Path, typer.Argument(metavar="FILE", help="The backup.")]
DatabaseOption = Annotated[
    str | None,
    typer.Option(
        "--database",
        metavar="URL",
        envvar="KAON_DATABASE",
        help="As for `kaon serve`.",
        show_default="the one that the state directory's server last used",
    ),
]


def backup(
    file: FileArgument,
    state_dir: StateDirOption = None,
    database: DatabaseOption = None,
    as_json: JsonOption = False,
) -> None:
    """Copy the whole database, keys included, to a file. The server may be running."""
    from kaon.server.backup import take

    name, summary = take(StateDir.locate(state_dir), database, file)
    report = {"file": str(file), "database": name, **asdict(summary)}
    show(report, f"Saved {summary.rows} rows of {name} in {file}.", as_json=as_json)


def restore(
    file: FileArgument,
    state_dir: StateDirOption = None,
    database: DatabaseOption = None,
    as_json: JsonOption = False,
) -> None:
    """Fill an empty database from a backup. The next `kaon serve` rebuilds OVN from it."""
    from kaon.server.backup import restore

    name, summary = restore(StateDir.locate(state_dir), database, file)
    report = {"file": str(file), "database": name, **asdict(summary)}
    show(
        report, f"Restored {summary.rows} rows of {summary.taken_at} into {name}.", as_json=as_json
    )
