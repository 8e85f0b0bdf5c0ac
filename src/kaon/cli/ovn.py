"""`kaon ovn`."""

import json
from collections.abc import Iterator
from typing import Any

import typer

from kaon.cli.options import JsonOption, OsCloudOption, StateDirOption, connect
from kaon.cli.output import show

app = typer.Typer(help="Look at the OVN behind a server.", no_args_is_help=True)

_STATE = {"create": "is missing", "update": "differs", "delete": "should not exist"}


@app.command()
def diff(
    as_json: JsonOption = False, state_dir: StateDirOption = None, os_cloud: OsCloudOption = None
) -> None:
    """Show where OVN's northbound rows differ from Kaon's database. Exits 1 if any do."""
    report = connect(state_dir, os_cloud).get("/kaon/ovn-diff")
    lines = [line for difference in report["differences"] for line in _explain(difference)]
    if {difference["table"] for difference in report["differences"]} == {"DNS"}:
        lines.append("Only names differ. In a large cloud, Kaon writes them within a minute.")
    show(report, "\n".join(lines) or "OVN matches the database.", as_json=as_json)
    raise typer.Exit(1 if lines else 0)


@app.command()
def status(
    as_json: JsonOption = False, state_dir: StateDirOption = None, os_cloud: OsCloudOption = None
) -> None:
    """Show who keeps OVN in step, and how well. Exits 1 on trouble or a refused object."""
    state = connect(state_dir, os_cloud).get("/kaon/ovn-status")["ovn_status"]
    show(state, *_summary(state), as_json=as_json)
    raise typer.Exit(1 if state["trouble"] or state["refused"] else 0)


def _summary(state: dict[str, Any]) -> Iterator[str]:
    yield f"Leader:     {state['leader'] or 'none'}"
    if state["trouble"]:
        yield f"Trouble:    {state['trouble']}"
    oldest = f", the oldest for {state['lag_seconds']:.1f} s" if state["pending"] else ""
    yield f"Waiting:    {state['pending']} changes{oldest}"
    yield f"Repaired:   {state['repaired_rows']} rows that others had disturbed"
    if state["full_pass_seconds"] is not None:
        yield "Full pass:  {full_pass_seconds_ago:.0f} s ago, in {full_pass_seconds:.1f} s".format(
            **state
        )
    yield from ("Refused:    {type} {id}: {cause}".format(**entry) for entry in state["refused"])
    if unlisted := state["refused_count"] - len(state["refused"]):
        yield f"Refused:    {unlisted} more"


def _explain(difference: dict[str, Any]) -> Iterator[str]:
    owner = "{type} {id}".format(**difference["object"])
    yield f"{owner}: {difference['table']} {difference['uuid']} {_STATE[difference['action']]}"
    if difference["action"] == "update":
        for column, values in difference["columns"].items():
            actual, wanted = json.dumps(values["actual"]), json.dumps(values["wanted"])
            yield f"  {column} is {actual}, should be {wanted}"
        yield from (f"  should be in {json.dumps(place)}" for place in difference["joins"])
        yield from (f"  should not be in {json.dumps(place)}" for place in difference["leaves"])
