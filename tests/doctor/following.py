"""Follows a finding's advice as an operator would: in a shell, with the command as it is printed.

The programs are real but for `STAND_INS`. `openstack` is the real client too, in one process that
stays, since it takes seconds to load.
"""

import io
import os
import re
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from functools import lru_cache
from multiprocessing import get_context
from pathlib import Path

from kaon.host import programs
from tests.doctor.helpers import Doctor
from tests.support.manual import ROOT
from tests.support.server import clean_environment
from tests.support.waiting import eventually

# They would act on this machine's own services, or are another machine's. A test does their work.
STAND_INS = "systemctl", "nova-manage", "vtysh", "rabbitmq-diagnostics"
UNITS = {path.stem for path in ROOT.glob("deploy/*.service")} | {"ovn-controller", "ovn-northd"}
BLANK = re.compile(r"\$\{(\w+):\?\}")
PATIENCE_SECONDS = 60
# Each call goes to the test as a line, and a status and an output come back.
RELAY = r"""
relay() {
    { printf '%s\0' "$@"; echo; } >&$RELAY
    read -r -d '' -u $RELAY status && read -r -d '' -u $RELAY output
    printf %s "$output"
    return $status
}
"""


def _run_client(arguments, environment):
    from openstackclient.shell import main

    os.environ.clear()
    os.environ.update(environment)
    with redirect_stdout(io.StringIO()) as output, redirect_stderr(output):
        try:
            status = main(arguments)
        except SystemExit as refusal:  # of the arguments
            status = refusal.code
    return status, output.getvalue()


@lru_cache(maxsize=1)
def _client(_login):
    """A process for each login, since the client keeps its first endpoint and token for good."""
    return ProcessPoolExecutor(1, get_context("spawn"))


class Operator:
    """An admin beside the server, who has sourced its `openrc`."""

    def __init__(self, server, admin=None, **variables):
        self.server, self.doctor = server, Doctor(admin or server.admin)
        self._variables = variables

    def found(self, check, about=None):
        """`about` is an object, or words of the finding."""
        mark = about["id"] if isinstance(about, dict) else about or ""
        return [f for f in self.doctor.findings() if f["check"] == check and mark in str(f)]

    def follow(
        self, check, about=None, *, provoke=None, then=None, otherwise=False, on=None, **blanks
    ):
        """Wait for the finding, run its command, and see it go. Returns the command's output.

        `provoke` is called before each look for it. `then` does what the remedy asks in words, or
        what a stand-in would have done. `otherwise` takes the alternative. `on` is a lab host that
        the operator has logged in to.
        """

        def look():
            if provoke:
                provoke()
            return self.found(check, about)

        first, *_ = eventually(look, PATIENCE_SECONDS, check)
        output = self.run((first["alternative"] if otherwise else first)["command"], on, **blanks)
        if then:
            then()
        self.see_go(check, about)
        return output

    def see_go(self, check, about=None):
        eventually(lambda: not self.found(check, about), PATIENCE_SECONDS, f"{check} to go")

    def run(self, command, on=None, **blanks):
        """It is first tried with each blank left out, and must then not run at all."""
        assert set(BLANK.findall(command)) == blanks.keys(), command
        for name in blanks:
            status, output = self._shell(command, on, blanks | {name: ""})
            assert (status != 0, f"{name}: parameter" in output) == (True, True), output
        status, output = self._shell(command, on, blanks)
        # Kaon's reports exit with 1 while anything is wrong.
        is_report = re.match("kaon (doctor|ovn)", command) and "kaon: " not in output
        assert status == 0 or (status == 1 and is_report), f"{command}\n{output}"
        return output

    def _shell(self, command, on, blanks):
        programs_path = os.pathsep.join([str(Path(sys.executable).parent), programs.search_path()])
        own = {"PATH": programs_path, "KAON_STATE_DIR": str(self.server.state_dir)}
        environment = clean_environment() | self.server.openrc | self._variables | own
        functions = "".join(f'{n}() {{ relay {n} "$@"; }}\n' for n in ("openstack", *STAND_INS))
        login = ["kaon", "lab", "exec", on, "--"] if on else []
        ours, theirs = socket.socketpair()
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output, ours:
            # With no Open vSwitch there, a command for a host cannot reach this machine's.
            aside = {"RELAY": str(theirs.fileno()), "OVS_RUNDIR": folder, "OVN_RUNDIR": folder}
            with theirs:
                shell = subprocess.Popen(
                    [*login, "bash", "-c", f"{RELAY}{functions}yes | {{ {command}\n}}"],
                    env=environment | aside | blanks,
                    cwd=folder,
                    stdout=output,
                    stderr=output,
                    pass_fds=[theirs.fileno()],
                )
            ours.settimeout(120)
            for line in ours.makefile("r"):
                status, text = self._answer(line.split("\0")[:-1], environment)
                ours.sendall(f"{status}\0{text}\0".encode())
            status = shell.wait(120)
            output.seek(0)
            return status, output.read()

    def _answer(self, words, environment):
        if words[0] == "openstack":
            login = frozenset(item for item in environment.items() if item[0].startswith("OS_"))
            return _client(login).submit(_run_client, words[1:], environment).result(120)
        return int(words[0] == "systemctl" and words[-1] not in UNITS), " ".join(words)
