"""`kaon schedule`."""

from typing import Annotated

import typer

from kaon.cli.options import JsonOption, OsCloudOption, StateDirOption, connect
from kaon.cli.output import show


def schedule(
    ports: Annotated[list[str], typer.Argument(metavar="PORT...", help="Names or IDs.")],
    as_json: JsonOption = False,
    state_dir: StateDirOption = None,
    os_cloud: OsCloudOption = None,
) -> None:
    """Bind ports to one host with room for their guarantees. Prints that host."""
    cloud = connect(state_dir, os_cloud)
    port_ids = list(dict.fromkeys(cloud.find_port(port)["id"] for port in ports))
    result = cloud.post("/kaon/schedule", {"ports": port_ids})
    show(result, result["host"], as_json=as_json)
