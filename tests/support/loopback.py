"""Ports for the daemons that tests start."""

import socket

_kept = []


def reservation():
    """A socket that is bound and never listens.

    While it is open, the kernel chooses its port for nobody else. A daemon that asks for that port
    gets it, since daemons set SO_REUSEADDR too.
    """
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder


def free_ports(count):
    """Reserved until this process ends."""
    holders = [reservation() for _ in range(count)]
    _kept.extend(holders)
    return [holder.getsockname()[1] for holder in holders]
