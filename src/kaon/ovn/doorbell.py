"""Lets an API worker wake the controller, without ever waiting for it."""

import os
from contextlib import suppress


class Doorbell:
    """Make it before the fork. A lost ring does no harm: the marks are in the database."""

    def __init__(self) -> None:
        self._bell, self._button = os.pipe()
        os.set_blocking(self._bell, False)
        os.set_blocking(self._button, False)

    def ring(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._button, b".")

    def fileno(self) -> int:
        return self._bell

    def answer(self) -> bool:
        """Whether it has rung since the last answer."""
        with suppress(BlockingIOError):
            return bool(os.read(self._bell, 1 << 16))
        return False
