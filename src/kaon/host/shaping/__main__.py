"""`python -m kaon.host.shaping RUN_DIR`: the shaper as a daemon beside that directory's switch."""

import fcntl
import os
import sys
from datetime import UTC, datetime
from pathlib import Path

from kaon.host.daemons import Daemon
from kaon.host.shaping import DAEMON_NAME
from kaon.host.shaping.shaper import Shaper


def main(run_dir: Path) -> None:
    """The caller's pipes close once the daemon holds its pidfile, or finds that another does."""
    daemon = Daemon(run_dir, DAEMON_NAME)
    with daemon.pidfile.open("a") as pidfile, daemon.log.open("a") as log:
        if os.fork():
            return
        os.setsid()
        os.chdir(run_dir)
        try:
            fcntl.lockf(pidfile, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
        pidfile.truncate(0)
        print(os.getpid(), file=pidfile, flush=True)
        for stream in sys.stdout, sys.stderr:
            os.dup2(log.fileno(), stream.fileno())
        Shaper("unix:db.sock", _log).run()


def _log(problem: str) -> None:
    print(datetime.now(UTC).isoformat(timespec="seconds"), problem, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
