"""`kaon schedule`."""

import json
from typing import Annotated

import typer

from kaon.cli.options import JsonOption, OsCloudOption, StateDirOption
from kaon.cli.output import printable
from kaon.state import StateDir


def schedule(
    ports: Annotated[list[str], typer.Argument(metavar="PORT...", help="Names or IDs.")],
    as_json: JsonOption = False,
    state_dir: StateDirOption = None,
    os_cloud: OsCloudOption = None,
) -> None:
    """Bind ports to one host with room for their guarantees. Prints that host."""
    from kaon.remote.cloud import connect

    cloud = connect(StateDir.locate(state_dir), os_cloud)
    port_ids = list(dict.fromkeys(cloud.find_port(port)["id"] for port in ports))
    result = cloud.post("/kaon/schedule", {"ports": port_ids})
    typer.echo(json.dumps(result, indent=2) if as_json else printable(result["host"]))
