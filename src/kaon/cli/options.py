"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

StateDirOption = Annotated[
    Path | None,
    typer.Option(
        "--state-dir",
        metavar="DIR",
        help="The server's state directory. Default: KAON_STATE_DIR, else ~/.local/state/kaon.",
    ),
]
OsCloudOption = Annotated[
    str | None,
    typer.Option(
        "--os-cloud",
        metavar="NAME",
        help="A cloud in clouds.yaml. Default: the OS_* variables, else the state directory's.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
PortArgument = Annotated[str, typer.Argument(metavar="PORT", help="A port's name or ID.")]
