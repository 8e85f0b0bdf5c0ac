"""`kaon ovn`."""

import json
from collections.abc import Iterator
from typing import Any

import typer

from kaon.cli.options import JsonOption, OsCloudOption, StateDirOption
from kaon.cli.output import printable
from kaon.state import StateDir

app = typer.Typer(help="Look at the OVN behind a server.", no_args_is_help=True)

_STATE = {"create": "is missing", "update": "differs", "delete": "should not exist"}


@app.command()
def diff(
    as_json: JsonOption = False, state_dir: StateDirOption = None, os_cloud: OsCloudOption = None
) -> None:
    """Show where OVN's northbound rows differ from Kaon's database. Exits 1 if any do."""
    from kaon.remote.cloud import connect

    report = connect(StateDir.locate(state_dir), os_cloud).get("/kaon/ovn-diff")
    lines = [line for difference in report["differences"] for line in _explain(difference)]
    text = "\n".join(lines) or "OVN matches the database."
    typer.echo(json.dumps(report, indent=2) if as_json else printable(text))
    raise typer.Exit(1 if lines else 0)


def _explain(difference: dict[str, Any]) -> Iterator[str]:
    owner = "{type} {id}".format(**difference["object"])
    yield f"{owner}: {difference['table']} {difference['uuid']} {_STATE[difference['action']]}"
    if difference["action"] == "update":
        for column, values in difference["columns"].items():
            actual, wanted = json.dumps(values["actual"]), json.dumps(values["wanted"])
            yield f"  {column} is {actual}, should be {wanted}"
        yield from (f"  should be in {json.dumps(place)}" for place in difference["joins"])
        yield from (f"  should not be in {json.dumps(place)}" for place in difference["leaves"])
