"""The `kaon` command."""

import sys
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from kaon.cli import adopt, agent, backup, doctor, lab, ovn, plug, provision, schedule, serve
from kaon.cli.output import printable
from kaon.errors import KaonError

app = typer.Typer(
    help="A network control plane that speaks OpenStack's Networking API and drives OVN.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(serve.serve)
app.command()(backup.backup)
app.command()(backup.restore)
app.command()(adopt.adopt)
app.command()(plug.plug)
app.command()(plug.unplug)
app.command()(schedule.schedule)
app.command()(doctor.doctor)
app.command()(doctor.trace)
app.add_typer(agent.app, name="agent")
app.add_typer(lab.app, name="lab")
app.add_typer(ovn.app, name="ovn")
app.add_typer(provision.app, name="provision")


class _PlainUsage(TyperCommand):
    """Typer puts a required argument in braces, which a reader takes for a choice or a template."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:  # the type of `ctx` is private
        return [piece.strip("{}") for piece in super().collect_usage_pieces(ctx)]


def _use_plain_usage(group: typer.Typer) -> None:
    for command in group.registered_commands:
        command.cls = _PlainUsage
    for inner in filter(None, (each.typer_instance for each in group.registered_groups)):
        _use_plain_usage(inner)


_use_plain_usage(app)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"kaon {version('kaon')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_show_version)
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        app(prog_name="kaon")
    except KaonError as error:
        typer.echo(f"kaon: {printable(str(error))}", err=True)
        sys.exit(1)
