"""Signals for a process and all that descend from it."""

import os
import signal
from contextlib import contextmanager, suppress

import psutil


def family(pid):
    return [pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))]


def send(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


@contextmanager
def frozen(pid):
    """As when its machine has vanished: nothing answers, and no connection closes."""
    send([pid], signal.SIGSTOP)  # first, so that it starts no more children
    pids = family(pid)
    send(pids, signal.SIGSTOP)
    try:
        yield
    finally:
        send(pids, signal.SIGCONT)


def crash(server):
    """Kill -9 every process of Kaon's at once. Managed OVN lives on."""
    root = psutil.Process(server.process.pid)
    own = [child.pid for child in root.children(recursive=True) if child.exe() == root.exe()]
    send([root.pid, *own], signal.SIGKILL)
    server.process.wait(30)
