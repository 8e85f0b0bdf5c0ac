"""Keeps the controller, the chores and managed OVN running beside the API workers.

Children are forked, so that they share the memory of everything imported, and each ends itself
when the supervisor dies. Managed OVN outlives a killed supervisor, and is found again.
"""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from multiprocessing.process import BaseProcess

import structlog

from kaon.errors import KaonError
from kaon.server.managed_ovn import ManagedOvn

log = structlog.get_logger()

CHECK_SECONDS = 0.2
RESTART_SECONDS = 1


def end_with_parent() -> None:
    """Call in a child, so that a supervisor killed with -9 leaves no orphan holding its port."""
    parent = multiprocessing.parent_process()
    assert parent is not None

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class Supervisor(threading.Thread):
    def __init__(self, programs: Mapping[str, Callable[[], None]], ovn: ManagedOvn | None) -> None:
        super().__init__(daemon=True)
        self._children = [_Child(name, program) for name, program in programs.items()]
        self._ovn = ovn
        self._stopping = threading.Event()

    def run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._restart_what_died()
            except (KaonError, OSError) as error:
                log.error("cannot restart a process", cause=str(error))
                self._stopping.wait(RESTART_SECONDS)
            self._stopping.wait(CHECK_SECONDS)

    def stop(self) -> None:
        self._stopping.set()
        if self.is_alive():
            self.join()
        for child in self._children:
            child.stop()

    def _restart_what_died(self) -> None:
        if self._ovn:
            self._ovn.ensure_running()
        for child in self._children:
            child.ensure_running()


@dataclass
class _Child:
    name: str
    program: Callable[[], None]
    process: BaseProcess | None = None
    next_start: float = 0.0

    def ensure_running(self) -> None:
        if (self.process and self.process.is_alive()) or time.monotonic() < self.next_start:
            return
        if self.process:
            log.warning(f"restarting the {self.name}", exit_code=self.process.exitcode)
        self.next_start = time.monotonic() + RESTART_SECONDS
        self.process = multiprocessing.Process(target=self._run)
        self.process.start()
        log.info(f"{self.name} started", pid=self.process.pid)

    def stop(self) -> None:
        if self.process:
            # All of its work is in transactions, so it has nothing to finish.
            self.process.kill()
            self.process.join()

    def _run(self) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the supervisor's to handle
        end_with_parent()
        try:
            self.program()
        except Exception:  # which multiprocessing would print as it is, secrets and all
            log.exception("a process failed")
            os._exit(1)
