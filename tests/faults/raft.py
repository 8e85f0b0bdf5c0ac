"""OVN's two databases, each as a Raft cluster of three that Kaon reaches over TLS."""

import os
import signal
import tempfile
from contextlib import contextmanager
from pathlib import Path

from kaon.host import daemons, programs
from kaon.host.daemons import Daemon
from tests.support.beds import require_ovn
from tests.support.loopback import free_ports
from tests.support.ovn import Ovn, new_certificate
from tests.support.waiting import eventually

DATABASES = {"nb": "OVN_Northbound", "sb": "OVN_Southbound"}
# With the default of 1 s, a busy machine has elections that no test has asked for.
ELECTION_TIMER = "--election-timer=2500"


class Member(Daemon):
    def start_serving(self, port, certificate):
        files = [f"--{name.replace('_', '-')}={path}" for name, path in certificate.items()]
        self.start(
            *["ovsdb-server", str(self.directory / f"{self.name}.db"), *files],
            *[f"--remote=punix:{self.name}.sock", f"--remote=pssl:{port}:127.0.0.1"],
            f"--unixctl={self.name}.ctl",
        )

    def status(self):
        control = self.directory / f"{self.name}.ctl"
        return programs.run("ovs-appctl", "-t", control, "cluster/status", DATABASES[self.name[:2]])


class Raft:
    def __init__(self, directory):
        self.directory = directory
        self.certificate = new_certificate(directory)
        self.members = {d: [Member(directory, f"{d}{n}") for n in range(3)] for d in DATABASES}
        everyone = [member for own in self.members.values() for member in own]
        self._ports = dict(zip(everyone, free_ports(len(everyone)), strict=True))

    def create(self):
        for side, (first, *others) in self.members.items():
            schema = programs.find(f"ovn-{side}.ovsschema")
            founding = self._file(first), schema, _peer(first)
            programs.run("ovsdb-tool", ELECTION_TIMER, "create-cluster", *founding)
            for other in others:
                joining = self._file(other), DATABASES[side], _peer(other), _peer(first)
                programs.run("ovsdb-tool", "join-cluster", *joining)
        self.start()

    def start(self):
        """Those that do not run, until all are members."""
        for member, port in self._ports.items():
            member.start_serving(port, self.certificate)
        eventually(lambda: all("Status: cluster member" in m.status() for m in self._ports), 60)

    def stop(self):
        daemons.terminate(lambda: filter(None, (member.pid() for member in self._ports)))

    def leader(self, side):
        own = self.members[side]
        return eventually(lambda: [m for m in own if "Role: leader" in m.status()], 60)[0]

    def kill(self, member):
        os.kill(member.pid(), signal.SIGKILL)
        eventually(lambda: member.pid() is None)

    def addresses(self, side):
        return ",".join(f"ssl:127.0.0.1:{self._ports[member]}" for member in self.members[side])

    @property
    def config(self):
        lines = [f"ovn_{side}_connection = {self.addresses(side)}" for side in DATABASES]
        lines += [
            f"ovn_{s}_{n} = {path}" for s in DATABASES for n, path in self.certificate.items()
        ]
        return "\n".join(["[ovn]", *lines, ""])

    def _file(self, member):
        return self.directory / f"{member.name}.db"


class ClusteredOvn(Ovn):
    def address(self, database):
        return ",".join(f"unix:{self.directory}/{database}{n}.sock" for n in range(3))


@contextmanager
def running_raft():
    require_ovn()
    with tempfile.TemporaryDirectory(prefix="kaon-raft-") as folder:
        raft = Raft(Path(folder))
        try:
            raft.create()
            yield raft
        finally:
            raft.stop()


def _peer(member):
    return f"unix:{member.directory}/{member.name}.raft"
