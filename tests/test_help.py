"""Every command's `--help`."""

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from kaon.cli.main import app


def commands(command, path=()):
    yield pytest.param(path, command, id=" ".join(["kaon", *path]))
    for name, child in getattr(command, "commands", {}).items():
        yield from commands(child, (*path, name))


@pytest.mark.parametrize(("path", "command"), list(commands(get_command(app))))
def test_it_explains_every_parameter_and_cuts_no_summary_short(path, command):
    shown = CliRunner().invoke(app, [*path, "--help"], terminal_width=78)
    assert shown.exit_code == 0
    assert [parameter.name for parameter in command.params if not parameter.help] == []
    assert "{" not in shown.output
    assert "..." not in shown.output.partition("Commands:")[2]
