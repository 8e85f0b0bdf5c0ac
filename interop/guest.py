"""A running server, as its owner reaches it from the lab's `internet`."""

import re
import shlex
from contextlib import contextmanager
from itertools import pairwise

from interop.cloud import until
from tests.support.lab import succeeded

PING_SECONDS = 0.05


class Guest:
    def __init__(self, cloud, server, address, key):
        self.cloud, self.server, self.address = cloud, server, address
        options = ["BatchMode=yes", "StrictHostKeyChecking=accept-new", "IdentitiesOnly=yes"]
        options += [f"UserKnownHostsFile={key.with_name('known_hosts')}", "LogLevel=ERROR"]
        self._ssh = ["ssh", "-F", "none", "-i", key, *(f"-o{option}" for option in options)]
        self._ssh.append(f"debian@{address}")

    @property
    def console(self):
        return self.cloud.member.compute.get_server_console_output(self.server)["output"]

    def output(self, command):
        return succeeded(self.cloud.lab.run("internet", *self._ssh, command)).strip()

    def session(self, command):
        """A context manager: the command, in one TCP connection."""
        return self.cloud.lab.background("internet", *self._ssh, command)

    @contextmanager
    def pinged(self):
        """Yields `Pings` whose first was answered before the block, and whose last after it."""
        pings = Pings(self.cloud.nova.logs / "ping.log")
        command = f"exec ping -nD -i{PING_SECONDS} {self.address} >{shlex.quote(str(pings.log))}"
        pings.log.write_text("")
        with self.cloud.lab.background("internet", "sh", "-c", command):
            until(pings.answered, "a first answer")
            yield pings
            before = len(pings.answered())
            until(lambda: len(pings.answered()) > before, "the guest to answer again")


class Pings:
    def __init__(self, log):
        self.log = log

    def answered(self):
        """By number, when each answer came."""
        answers = re.findall(r"\[(\S+)\] .* icmp_seq=(\d+) ttl", self.log.read_text())
        return {int(number): float(seconds) for seconds, number in answers}

    def __str__(self):
        answered = self.answered()
        sent = max(answered) - min(answered) + 1
        silence = max(late - early for early, late in pairwise(sorted(answered.values())))
        return (
            f"{sent - len(answered)} of {sent} pings lost, at one every {PING_SECONDS} s. "
            f"The longest silence was {silence:.2f} s."
        )
