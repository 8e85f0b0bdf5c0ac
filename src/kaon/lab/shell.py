"""Running a command in a guest or on any other node of the lab."""

import os
import signal
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from kaon.host import daemons, programs
from kaon.lab import guest
from kaon.lab.nodes import FABRIC, HOST_NAMES, INTERNET, UPSTREAM_NAMES, Lab, Node

# `ip netns exec` gives the command mounts of its own, so the machine's file stays as it is.
WITH_RESOLVER = 'mount --bind "$1" /etc/resolv.conf && shift && exec "$@"'


def find_node(lab: Lab, target: str, look_up_id: Callable[[str], str]) -> Node:
    """A guest's port comes first if it is named like a host."""
    if not guest.matching(lab, target):
        if target in HOST_NAMES:
            return lab.host(target)
        if target in (FABRIC, INTERNET, *UPSTREAM_NAMES) and lab.node(target).exists():
            return lab.node(target)
    return guest.find(lab, target, look_up_id).node(lab)


def become(node: Node, command: Sequence[str]) -> NoReturn:
    """Replace this process, so that signals, stdio and the exit status are the command's own."""
    if node.resolv_conf.exists() and Path("/etc/resolv.conf").exists():
        shell = [WITH_RESOLVER, node.name, str(node.resolv_conf)]
    else:
        shell = ['exec "$@"', node.name]
    env = {
        **os.environ,
        **daemons.environment(node.directory),
        "PATH": programs.search_path(),
    }
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would keep that
    ip = programs.find("ip")
    os.execve(ip, [ip, "netns", "exec", node.namespace, "sh", "-c", *shell, *command], env)
