"""`kaon doctor` and `kaon trace`."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlencode

import typer

from kaon.cli.options import JsonOption, OsCloudOption, StateDirOption, connect_admin
from kaon.cli.output import confirm, one_line, show
from kaon.errors import ApiError
from kaon.wording import counted

if TYPE_CHECKING:
    from kaon.remote.cloud import Cloud, Json

# Providers must exist, and room be freed, before anything is allocated.
_REPAIR_ORDER = ("sync", "release", "restore", "claim")
_END = "A port's name or ID, or an address: fixed, floating or outside."


def doctor(
    port: Annotated[
        str | None, typer.Argument(metavar="PORT", help="Only what bears on this port.")
    ] = None,
    fix: Annotated[
        bool, typer.Option("--fix", help="Heal allocations, after showing the plan.")
    ] = False,
    yes: Annotated[bool, typer.Option("-y", "--yes", help="With --fix, do not ask.")] = False,
    as_json: JsonOption = False,
    state_dir: StateDirOption = None,
    os_cloud: OsCloudOption = None,
) -> None:
    """Say what is wrong, why, and what mends it. Exits 1 if anything is."""
    cloud = connect_admin(state_dir, os_cloud)
    path = "kaon/findings" + (f"?port_id={cloud.find_port(port)['id']}" if port else "")
    report = cloud.get(path)
    if fix:
        repairs = _repair(cloud, report["findings"], yes=yes, as_json=as_json)
        report = (cloud.get(path) if repairs else report) | {"repairs": repairs}
    show(report, *map(one_line, _diagnosis(report)), as_json=as_json)
    raise typer.Exit(1 if report["findings"] else 0)


def trace(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help=_END)],
    destination: Annotated[str, typer.Argument(metavar="DESTINATION", help="The same.")],
    tcp: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=65535, help="A connection to this port.")
    ] = None,
    udp: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=65535, help="A datagram to this port.")
    ] = None,
    as_json: JsonOption = False,
    state_dir: StateDirOption = None,
    os_cloud: OsCloudOption = None,
) -> None:
    """Tell the way of a packet, by default a ping, and of its reply.

    Exits 1 if the packet is dropped on its way there.
    """
    if tcp and udp:
        raise typer.BadParameter("give --tcp or --udp, not both.")
    ports = {name: number for name, number in (("tcp", tcp), ("udp", udp)) if number}
    query = urlencode({"source": source, "destination": destination, **ports}, errors="replace")
    found = connect_admin(state_dir, os_cloud).get(f"kaon/trace?{query}")["trace"]
    show(found, *map(one_line, _path(found)), as_json=as_json)
    raise typer.Exit(1 if found["outcome"] == "dropped" else 0)


def _repair(cloud: "Cloud", findings: "list[Json]", *, yes: bool, as_json: bool) -> "list[Json]":
    """The server looks again at each, and refuses one that is no longer as it was shown."""
    planned = [finding["repair"] for finding in findings if finding["repair"]]
    if not planned:
        return []
    planned.sort(key=lambda repair: _REPAIR_ORDER.index(repair["action"]))
    ripe_at = time.monotonic() + max(repair["settle_seconds"] for repair in planned)
    typer.echo("\n".join(["Plan:", *(f"  {one_line(r['plan'])}" for r in planned)]), err=as_json)
    if not yes:
        confirm("Carry this out?")
    time.sleep(max(ripe_at - time.monotonic(), 0))
    outcomes = []
    for repair in planned:
        try:
            cloud.post("kaon/repairs", {"repair": repair})
            outcomes.append(repair | {"done": True, "reason": None})
        except ApiError as refusal:
            outcomes.append(repair | {"done": False, "reason": str(refusal)})
    return outcomes


def _diagnosis(report: "Json") -> Iterator[str]:
    repairs, findings = report.get("repairs", []), report["findings"]
    yield from (f"Not done: {r['plan']} {r['reason']}" for r in repairs if not r["done"])
    if repairs:
        yield from (f"Done: {sum(repair['done'] for repair in repairs)} of {len(repairs)}.", "")
    yield from [*report["notes"], ""] if report["notes"] else ()
    for finding in findings:
        yield f"{finding['severity']}: {_name(finding['object'])} [{finding['check']}]"
        yield from (f"  {finding['cause']}", f"  {finding['remedy']}")
        yield f"    {finding['command']}"
        if other := finding.get("alternative"):  # an older server has none
            yield from (f"  {other['remedy']}", f"    {other['command']}")
        yield ""
    yield from (f"And {count:,} more of {check}." for check, count in report["omitted"].items())
    total = len(findings) + sum(report["omitted"].values())
    fixable = sum(finding["fixable"] for finding in findings)
    healing = f" `kaon doctor --fix` can heal {fixable}." if fixable else ""
    yield f"{counted(total, 'finding')}.{healing}" if total else "Nothing is wrong."


def _name(subject: "Json") -> str:
    known_as = f"{subject['name']} ({subject['id']})" if subject["name"] else subject["id"]
    return f"{subject['type'].replace('_', ' ')} {known_as}".strip()


def _path(found: "Json") -> Iterator[str]:
    yield from _way(found)
    if back := found.get("way_back"):  # an older server tells none
        yield from ("", *_way(back))
    yield from (f"Note: {note}" for note in found["notes"])


def _way(found: "Json") -> Iterator[str]:
    *steps, last = found["steps"]
    yield f"{found['packet']['text']}:"
    yield from (f"  {step['text']}" for step in steps)
    yield last["text"]
    yield from [f"Try: {found['command']}"] if found["command"] else ()
