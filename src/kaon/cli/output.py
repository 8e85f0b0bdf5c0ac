"""Text on its way to a terminal."""


def printable(text: str) -> str:
    """It may quote what a user named, so of its control characters only line breaks stay such."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
