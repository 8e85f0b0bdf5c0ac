"""Logs go to stderr: aligned for a person at a terminal, otherwise one JSON object a line.

Kaon's own lines are given no secrets. But an exception or a library may quote one, so every line
is also searched for those that are configured, and for whatever looks like one.
"""

import logging
import os
import re
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import structlog
from structlog.typing import EventDict, Processor

from kaon.errors import KaonError
from kaon.rest.http import REQUEST_IDS
from kaon.settings import Settings
from kaon.store import urls

log = structlog.get_logger()

# Granian's lines go to the root logger like any library's, and not to its own on stdout.
FOR_GRANIAN: dict[str, Any] = {"handlers": {}, "loggers": {"_granian": {"propagate": True}}}

HIDDEN = "***"
# To hide a shorter one wherever it occurs would garble ordinary words, and so give it away.
SHORTEST_SECRET = 8

_SECRET_NAME = re.compile(r"(password|passphrase|secret|token|authorization)$", re.IGNORECASE)
# What is in a group stays.
_SHAPES = (
    r"(://[^\s/:@]*:)[^\s/]*(?=@)",
    r"""((?i:password|secret|token)(?:=|["']: b?))(?:"[^"]*"|'[^']*'|[^\s&]+)""",
    r"(Bearer )\S+",
    r"(?<![\w-])eyJ[\w-]{10,}\.[\w.-]+",  # Kaon's tokens
    r"gAAAAA[\w%=-]{20,}",  # Keystone's
    r"argon2id\$\S+",
)


class _Stderr:
    """A line that cannot be written, as on a full disk, is lost, and fails nothing else."""

    def _write(self, line: str) -> None:
        with suppress(OSError):
            os.write(sys.stderr.fileno(), f"{line}\n".encode(errors="backslashreplace"))

    debug = info = warning = error = exception = critical = _write


class _Libraries(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        report = log.error if record.levelno >= logging.ERROR else log.warning
        report(record.getMessage(), logger=record.name.lstrip("_"), exc_info=record.exc_info)


class _WithoutSecrets:
    def __init__(self, known: Iterable[str]) -> None:
        exact = [re.escape(secret) for secret in known if len(secret) >= SHORTEST_SECRET]
        self._pattern = "|".join([*sorted(exact, key=len, reverse=True), *_SHAPES])

    def __call__(self, _: object, __: str, line: EventDict) -> EventDict:
        return {name: self._clean(name, value) for name, value in line.items()}

    def _clean(self, name: object, value: Any) -> Any:
        if _SECRET_NAME.search(str(name)):
            return HIDDEN
        if value is None or isinstance(value, int | float):
            return value
        if isinstance(value, dict):
            return {key: self._clean(key, item) for key, item in value.items()}
        if isinstance(value, list | tuple | set):
            return [self._clean("", item) for item in value]
        return re.sub(self._pattern, lambda hit: "".join(hit.groups("")) + HIDDEN, str(value))


def configure(settings: Settings) -> None:
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            _add_request_ids,
            structlog.processors.format_exc_info,  # plain text, so with no local variables
            _WithoutSecrets(_secrets(settings)),
            _renderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(
            logging.DEBUG if settings.debug else logging.INFO
        ),
        logger_factory=lambda *_: _Stderr(),
        cache_logger_on_first_use=True,
    )
    # Even with `debug`, since below this level libraries print the requests that they send.
    logging.basicConfig(handlers=[_Libraries(logging.WARNING)], force=True)
    logging.captureWarnings(True)
    sys.excepthook = lambda *error: log.critical("Kaon failed", exc_info=error)
    threading.excepthook = lambda ended: log.critical("a thread failed", exc_info=ended.exc_value)


def _renderer() -> Processor:
    if sys.stderr.isatty():
        return structlog.dev.ConsoleRenderer(repr_native_str=True)
    return structlog.processors.JSONRenderer()


def _add_request_ids(_: object, __: str, line: EventDict) -> EventDict:
    if ids := REQUEST_IDS.get():
        line["request_id"], callers = ids
        if callers:
            line["global_request_id"] = callers
    return line


def _secrets(settings: Settings) -> Iterator[str]:
    yield settings.metrics_token or ""
    for section in settings.keystone_authtoken, settings.placement, settings.nova:
        yield from (str(value) for name, value in section.items() if _SECRET_NAME.search(name))
    if settings.bus:
        yield from (broker.password for broker in settings.bus.brokers)
    with suppress(KaonError):  # which opening the database reports
        url = urls.parse(settings.database or "")
        yield from (url.password or "", str(url.query.get("password", "")))
