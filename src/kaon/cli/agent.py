"""`kaon agent`."""

import os
import signal
import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from kaon.cli.options import JsonOption, OsCloudOption, StateDirOption, connect_admin
from kaon.cli.output import printable, show
from kaon.errors import KaonError

ConfigFiles = Annotated[
    list[Path],
    typer.Option(
        "--config-file",
        "--config-dir",
        metavar="INI",
        help="Neutron's agent file, and the one from `kaon agent token issue`. Later files win.",
    ),
]

app = typer.Typer(help="The daemons that speak for a host, and their tokens.", no_args_is_help=True)
token = typer.Typer(help="Tokens that speak for one host. For admins.", no_args_is_help=True)
app.add_typer(token, name="token")


@app.command()
def ovs(config_file: ConfigFiles) -> None:
    """Join this host's Open vSwitch to the cloud. Reads an openvswitch_agent.ini."""
    from kaon.host.agents import config, ovs
    from kaon.host.switch import Switch

    options = config.load_ovs(config_file)
    _begin(options.ignored)
    ovs.run(options, Switch.local(), _say)


@app.command()
def sriov(config_file: ConfigFiles) -> None:
    """Configure this host's virtual functions for their ports. Reads a sriov_agent.ini."""
    from kaon.host.agents import config

    options = config.load_sriov(config_file)
    _begin(options.ignored)

    from kaon.host.agents import sriov

    sriov.run(options, _say)


@app.command()
def metadata(
    config_file: Annotated[
        list[Path],
        typer.Option(
            "--config-file",
            "--config-dir",
            metavar="INI",
            help="Neutron's agent file, or a directory of *.conf. Later files win.",
        ),
    ],
) -> None:
    """Serve metadata to this host's guests. Reads a neutron_ovn_metadata_agent.ini."""
    from kaon.host.agents.metadata import config

    options = config.load(config_file)
    _begin(options.ignored, cleans_up=True)

    from kaon.host.agents.metadata import agent

    agent.run(options, _say)


@token.command()
def issue(
    host: Annotated[str, typer.Argument(metavar="HOST", help="Its name, as Nova has it.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write it here, with mode 0600."),
    ] = None,
    url: Annotated[
        str | None,
        typer.Option(
            "--url", metavar="URL", help="Where the host reaches the server, if elsewhere."
        ),
    ] = None,
    as_json: JsonOption = False,
    state_dir: StateDirOption = None,
    os_cloud: OsCloudOption = None,
) -> None:
    """Print a config file with a new token, for that host's agents."""
    from kaon.host.agents import tokens

    issued, text = tokens.issue(connect_admin(state_dir, os_cloud), host, url, output)
    if output:
        text = f"Wrote {output}, with which {host} reports to {issued['url']}."
    show(issued, text.rstrip(), as_json=as_json)


@token.command("list")
def list_(
    host: Annotated[str | None, typer.Argument(metavar="HOST", help="Only this host's.")] = None,
    as_json: JsonOption = False,
    state_dir: StateDirOption = None,
    os_cloud: OsCloudOption = None,
) -> None:
    """List the tokens in force, without their secrets."""
    from kaon.host.agents import tokens

    listed = tokens.listed(connect_admin(state_dir, os_cloud), host)
    rows = [{"id": "ID", "created_at": "Issued", "host": "Host"}, *listed]
    show(listed, *map("{id:38}{created_at:22}{host}".format_map, rows), as_json=as_json)


@token.command()
def revoke(
    which: Annotated[str, typer.Argument(metavar="ID|HOST", help="One token, or all of a host's.")],
    state_dir: StateDirOption = None,
    os_cloud: OsCloudOption = None,
) -> None:
    """End a token at once."""
    from kaon.host.agents import tokens

    if not (revoked := tokens.revoke(connect_admin(state_dir, os_cloud), which)):
        raise KaonError(f"No token has the ID or host {which!r}.")
    for one in revoked:
        print(printable(f"Revoked token {one['id']} of host {one['host']}."))


def _begin(ignored: Sequence[str], *, cleans_up: bool = False) -> None:
    """Only the metadata agent has anything to finish: what the others have set up stays."""
    # An exception that lands inside a netlink call ends in tracebacks, so the others raise none.
    end = sys.exit if cleans_up else os._exit
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda *_: end(0))
    for note in ignored:
        _say(note)


def _say(text: str) -> None:
    sys.stderr.write(f"{datetime.now(UTC).isoformat(timespec='seconds')} {printable(text)}\n")
