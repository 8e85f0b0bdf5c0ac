"""What a unit of `Type=notify` waits for."""

import os
import socket
from contextlib import suppress


def notify_ready() -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel, suppress(OSError):
            channel.sendto(b"READY=1", f"\0{address[1:]}" if address[0] == "@" else address)
