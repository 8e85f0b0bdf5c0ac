"""Logs go to stderr: aligned for a person at a terminal, otherwise one JSON object a line."""

import logging
import os
import sys
from contextlib import suppress

import structlog
from structlog.typing import Processor


class _Stderr:
    """A line that cannot be written, as on a full disk, is lost, and fails nothing else."""

    def _write(self, line: str) -> None:
        with suppress(OSError):
            os.write(sys.stderr.fileno(), f"{line}\n".encode(errors="backslashreplace"))

    debug = info = warning = error = exception = critical = _write


def configure(*, debug: bool) -> None:
    render: list[Processor] = [
        structlog.processors.format_exc_info,
        structlog.dev.ConsoleRenderer(repr_native_str=True)
        if sys.stderr.isatty()
        else structlog.processors.JSONRenderer(),
    ]
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            *render,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(
            logging.DEBUG if debug else logging.INFO
        ),
        logger_factory=lambda *_: _Stderr(),
        cache_logger_on_first_use=True,
    )
