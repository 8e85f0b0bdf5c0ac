"""Keeps the controller and managed OVN running beside the API workers.

Children are forked, so that they share the memory of everything imported, and each ends itself
when the supervisor dies. Managed OVN outlives a killed supervisor, and is found again.
"""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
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
    def __init__(self, controller: Callable[[], None], ovn: ManagedOvn | None) -> None:
        super().__init__(daemon=True)
        self._controller = controller
        self._ovn = ovn
        self._process: BaseProcess | None = None
        self._next_start = 0.0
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
        if self._process:
            # All of the controller's work is in transactions, so it has nothing to finish.
            self._process.kill()
            self._process.join()

    def _restart_what_died(self) -> None:
        if self._ovn:
            self._ovn.ensure_running()
        if (self._process and self._process.is_alive()) or time.monotonic() < self._next_start:
            return
        if self._process:
            log.warning("restarting the controller", exit_code=self._process.exitcode)
        self._next_start = time.monotonic() + RESTART_SECONDS
        self._process = multiprocessing.Process(target=self._run_controller)
        self._process.start()
        log.info("controller started", pid=self._process.pid)

    def _run_controller(self) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the supervisor's to handle
        end_with_parent()
        self._controller()
