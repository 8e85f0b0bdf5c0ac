"""Options that several commands share, and the cloud that they name."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kaon.state import StateDir

if TYPE_CHECKING:
    from kaon.remote.cloud import Cloud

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
ConfigFilesOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--config-file",
        "--config-dir",
        metavar="INI",
        help="A neutron.conf, an ml2_conf.ini, or a directory of *.conf. Later files win.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
PortArgument = Annotated[str, typer.Argument(metavar="PORT", help="A port's name or ID.")]


def connect(state_dir: Path | None, os_cloud: str | None) -> "Cloud":
    from kaon.remote import cloud

    return cloud.connect(StateDir.locate(state_dir), os_cloud)


def connect_admin(state_dir: Path | None, os_cloud: str | None) -> "Cloud":
    cloud = connect(state_dir, os_cloud)
    cloud.require_admin()
    return cloud
