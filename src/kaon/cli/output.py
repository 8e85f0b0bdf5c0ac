"""Text on its way to a terminal."""

import json

import typer

from kaon.errors import KaonError


def printable(text: str) -> str:
    """It may quote what a user named, so of its control characters only line breaks stay such."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def one_line(text: str) -> str:
    """So that a name cannot pass for a line of Kaon's own."""
    return printable(text).replace("\n", "\\n")


def show(result: object, *lines: str, as_json: bool) -> None:
    typer.echo(json.dumps(result, indent=2) if as_json else printable("\n".join(lines)))


def confirm(question: str) -> None:
    try:
        typer.confirm(printable(question), abort=True, err=True)
    except typer.Abort:
        raise KaonError("Nothing was changed. -y answers yes.") from None
