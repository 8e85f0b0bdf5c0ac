"""The daemon that enforces a lab host's guarantees."""

import sys

from kaon.host import daemons, network, programs, shaping
from kaon.host.daemons import Daemon
from kaon.lab.nodes import Node


def start(host: Node) -> None:
    """Start it unless it runs. It lives in the host's namespace, and so ends with the host."""
    if Daemon(host.directory, shaping.DAEMON_NAME).pid() is None:
        with network.inside(host.namespace_path):
            # -P: as root, import nothing from whatever directory the user is in.
            programs.run(sys.executable, "-P", "-m", shaping.__name__, host.directory)


def stop(host: Node) -> None:
    """For a host whose agent takes the queues over."""
    daemon = Daemon(host.directory, shaping.DAEMON_NAME)
    daemons.terminate(lambda: filter(None, [daemon.pid()]))
