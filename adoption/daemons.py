"""Services that can outlive a run, so that the next run finds them and can stop them."""

import shutil
from contextlib import suppress

import psutil

from benchmarks.services import Services
from kaon.host import daemons


class Daemons(Services):
    """Each has a file in `folder` with its process ID and the time of its start."""

    def __init__(self, folder, logs):
        super().__init__(logs)
        self.folder = folder
        logs.mkdir(parents=True, exist_ok=True)

    def spawn(self, name, *command):
        super().spawn(name, *command)
        process = psutil.Process(self._processes[name].pid)
        (self.folder / f"{name}.process").write_text(f"{process.pid} {process.create_time()}")

    def is_running(self, name):
        return bool(self._family(name))

    def pid(self, name):
        return self._family(name)[0].pid

    def stop(self, *names):
        family = [process for name in names for process in self._family(name)]
        daemons.terminate(lambda: [process.pid for process in family if _is_alive(process)])
        for name in names:
            if child := self._processes.pop(name, None):
                child.wait()

    def remove(self):
        self.stop(*(record.stem for record in self.folder.glob("*.process")))
        shutil.rmtree(self.folder)

    def _family(self, name):
        with suppress(FileNotFoundError, psutil.NoSuchProcess):
            pid, started = (self.folder / f"{name}.process").read_text().split()
            leader = psutil.Process(int(pid))
            if abs(leader.create_time() - float(started)) < 2 and _is_alive(leader):
                return [leader, *leader.children(recursive=True)]
        return []


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
