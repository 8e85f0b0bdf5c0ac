"""`kaon provision`, with the flags of `openstack overcloud ... provision`."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kaon.cli.options import JsonOption, OsCloudOption, StateDirOption, connect
from kaon.cli.output import confirm, one_line, printable, show
from kaon.errors import KaonError
from kaon.wording import counted

if TYPE_CHECKING:
    from kaon.provision.applying import Ansible
    from kaon.provision.plan import Change
    from kaon.provision.runs import Run, Source

app = typer.Typer(
    help="Make a bare-metal fleet's networks from TripleO's files.", no_args_is_help=True
)

TEMPLATES = "/usr/share/openstack-tripleo-heat-templates"


def _stack_name(name: str) -> str:
    from kaon.provision.fleet import ANSIBLE_GROUPS

    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_.-]{0,59}", name):
        raise typer.BadParameter("give a letter, then at most 59 letters, digits, `_`, `-` or `.`.")
    if name in ANSIBLE_GROUPS:
        raise typer.BadParameter(f"the inventory has another group named {name}.")
    return name


File = Annotated[Path, typer.Argument(metavar="FILE", help="In TripleO's format.")]
Stack = Annotated[
    str,
    typer.Option(
        metavar="NAME",
        envvar="OVERCLOUD_STACK_NAME",
        callback=_stack_name,
        help="The fleet's name.",
    ),
]
_OUTPUT = typer.Option("-o", "--output", metavar="FILE", help="Write the Heat environment here.")
Yes = Annotated[bool, typer.Option("-y", "--yes", help="Answer yes to every question.")]
PlanOnly = Annotated[bool, typer.Option("--plan", help="Show what would change, and stop.")]
Templates = Annotated[
    str, typer.Option(metavar="DIR", help="The Heat templates that the environment refers to.")
]


@app.command()
def networks(
    file: File,
    output: Annotated[Path | None, _OUTPUT] = None,
    stack: Annotated[
        str, typer.Option(metavar="NAME", help="Ignored: stacks share networks.")
    ] = "",
    templates: Templates = TEMPLATES,
    yes: Yes = False,
    plan: PlanOnly = False,
    as_json: JsonOption = False,
    state_dir: StateDirOption = None,
    os_cloud: OsCloudOption = None,
) -> None:
    """Make or update the networks of a network_data.yaml."""
    run = _source(file, output, templates, state_dir, os_cloud).networks()
    _finish(run, plan=plan, yes=yes, as_json=as_json)


@app.command()
def vips(
    file: File,
    output: Annotated[Path | None, _OUTPUT] = None,
    stack: Stack = "overcloud",
    templates: Templates = TEMPLATES,
    yes: Yes = False,
    plan: PlanOnly = False,
    as_json: JsonOption = False,
    state_dir: StateDirOption = None,
    os_cloud: OsCloudOption = None,
) -> None:
    """Make a stack's virtual IPs those of a vip_data.yaml."""
    run = _source(file, output, templates, state_dir, os_cloud).vips(stack)
    _finish(run, plan=plan, yes=yes, as_json=as_json)


@app.command()
def nodes(
    file: File,
    output: Annotated[Path, _OUTPUT] = Path("baremetal_environment.yaml"),
    stack: Stack = "overcloud",
    working_dir: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="For the inventory and the nodes' files. Default: beside -o."
        ),
    ] = None,
    render: Annotated[bool, typer.Option("--render", help="Write os-net-config's files.")] = False,
    network_config: Annotated[
        bool, typer.Option("--network-config", help="Write them, and apply them with Ansible.")
    ] = False,
    unprovision: Annotated[
        bool, typer.Option("--unprovision", help="Release the nodes with `provisioned: false`.")
    ] = False,
    everything: Annotated[
        bool, typer.Option("--all", help="With --unprovision, release every node of the file.")
    ] = False,
    concurrency: Annotated[
        int, typer.Option(metavar="N", min=1, max=500, help="Nodes at a time.")
    ] = 20,
    timeout: Annotated[
        int, typer.Option(metavar="SECONDS", min=1, help="To wait for one node.")
    ] = 3600,
    overcloud_ssh_user: Annotated[
        str, typer.Option(metavar="USER", help="Whom Ansible logs in as.")
    ] = "tripleo-admin",
    overcloud_ssh_key: Annotated[
        Path | None,
        typer.Option(metavar="FILE", exists=True, dir_okay=False, help="That user's private key."),
    ] = None,
    ironic_url: Annotated[
        str | None, typer.Option(metavar="URL", help="For an Ironic that the catalog lacks.")
    ] = None,
    network_ports: Annotated[
        bool, typer.Option("--network-ports", help="Ignored: ports are always made.")
    ] = False,
    templates: Templates = TEMPLATES,
    yes: Yes = False,
    plan: PlanOnly = False,
    as_json: JsonOption = False,
    state_dir: StateDirOption = None,
    os_cloud: OsCloudOption = None,
) -> None:
    """Make the ports of a baremetal_deployment.yaml. Also writes its nodes' inventory."""
    render |= network_config
    if (unprovision and render) or (everything and not unprovision):
        raise typer.BadParameter("--all needs --unprovision, which excludes rendering.")

    from kaon.provision.runs import INVENTORY, NodeOptions

    folder = working_dir or output.parent
    options = NodeOptions(stack, folder, overcloud_ssh_user, ironic_url, timeout, render)
    source = _source(file, output, templates, state_dir, os_cloud)
    run = source.release(options, everything=everything) if unprovision else source.nodes(options)
    ansible = None
    if network_config and not plan:
        from kaon.provision.applying import Ansible, find_ansible

        inventory = folder / INVENTORY
        ansible = Ansible(find_ansible(), inventory, overcloud_ssh_key, concurrency, timeout)
    _finish(
        run,
        plan=plan,
        yes=yes,
        as_json=as_json,
        concurrency=concurrency,
        releasing=unprovision,
        ansible=ansible,
    )


def _source(
    file: Path, output: Path | None, templates: str, state_dir: Path | None, os_cloud: str | None
) -> "Source":
    from kaon.provision.runs import Source

    return Source(
        file, lambda: connect(state_dir, os_cloud), output, str(Path(templates).absolute())
    )


def _finish(
    run: "Run",
    *,
    plan: bool,
    yes: bool,
    as_json: bool,
    concurrency: int = 20,
    releasing: bool = False,
    ansible: "Ansible | None" = None,
) -> None:
    changes, warnings = run.plan.changes, run.mistakes.warnings
    for warning in warnings:
        typer.echo(printable(warning), err=True)
    if not plan and not yes:
        if releasing and changes:
            confirm("\n".join([*map(_line, changes), "Release these?"]))
        if run.environment and run.environment.exists():
            confirm(f"Overwrite {run.environment}?")
    if not plan:
        run.carry_out(concurrency)
    written = [] if plan else run.written()
    outcomes = ansible.apply(run.configs) if ansible else []
    result = {
        "changes": [change._asdict() for change in changes],
        "warnings": warnings,
        "files": [str(path) for path in written],
        "nodes": [outcome._asdict() for outcome in outcomes],
    }
    lines = [*map(_line, changes if plan else ()), _summary(changes, plan)]
    lines += [f"Wrote {path}." for path in written]
    lines += [f"{node.hostname}: {node.state}: {node.detail}" for node in outcomes]
    show(result, *lines, as_json=as_json)
    if failed := sum(not outcome.ok for outcome in outcomes):
        raise KaonError(f"The network configuration failed on {failed} of {len(outcomes)} nodes.")


def _line(change: "Change") -> str:
    detail = f": {change.detail}" if change.detail else ""
    return one_line(f"{change.action} {change.kind} {change.name}{detail}")


def _summary(changes: "Sequence[Change]", plan: bool) -> str:
    counts = Counter((change.action, change.kind) for change in changes)
    parts = [f"{action} {counted(count, kind)}" for (action, kind), count in counts.items()]
    return f"{'Plan' if plan else 'Done'}: {', '.join(parts)}." if parts else "Nothing to change."
