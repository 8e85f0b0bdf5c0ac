"""Logs go to stderr: aligned for a person at a terminal, otherwise one JSON object a line."""

import logging
import sys

import structlog
from structlog.typing import Processor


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
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
