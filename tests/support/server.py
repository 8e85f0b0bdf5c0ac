"""A real `kaon serve`, in a state directory of its own."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import uuid
from functools import cached_property
from pathlib import Path

from tests.support.beds import require_ovn
from tests.support.client import Client
from tests.support.loopback import reservation
from tests.support.waiting import eventually

KAON = [sys.executable, "-m", "kaon"]


def clean_environment():
    """This process's, less what could point a command at another cloud."""
    return {k: v for k, v in os.environ.items() if not re.match("OS_|OVN_|KAON_(?!LAB_)", k)}


class Server:
    """A context manager. `stop` and `start` keep the state and the port."""

    def __init__(self, *arguments, ovn="off", database=None, config=None, state_dir=None):
        if ovn == "managed":
            require_ovn()
        # Not pytest's folder: the path must be short enough for unix sockets.
        self.state_dir = state_dir or Path(tempfile.mkdtemp(prefix="kaon-"))
        self.arguments = [*arguments, "--ovn", ovn]
        if database:
            self.arguments += ["--database", database]
        self.config_file = self.state_dir / "neutron.conf"
        self.config_file.write_text(config or "")
        self.database = database or f"sqlite:///{self.state_dir}/kaon.db"
        # Or another process might be given the port before a start, or between two.
        self._reservation = reservation()
        self.listen = f"127.0.0.1:{self._reservation.getsockname()[1]}"
        self.launcher = []  # a command to run it under
        self.process = None
        # For client commands, where the state directory has no login.
        self.variables = {}

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        self._reservation.close()
        shutil.rmtree(self.state_dir)

    def start(self):
        output = self.state_dir / "stdout"
        with output.open("w") as stdout, (self.state_dir / "stderr").open("a") as stderr:
            self.process = subprocess.Popen(
                [
                    *self.launcher,
                    *[*KAON, "serve", "--state-dir", self.state_dir, "--listen", self.listen],
                    *["--config-file", self.config_file, *self.arguments],
                ],
                stdout=stdout,
                stderr=stderr,
                env=clean_environment(),
            )
        eventually(lambda: "Next" in output.read_text() or self.process.poll() is not None, 60)
        assert self.process.poll() is None, self.log
        self.origin = re.search(r"listening on (\S+)", output.read_text())[1]
        self.listen = self.origin.partition("://")[2]
        names = ("OS_USERNAME", "OS_PASSWORD", "OS_PROJECT_NAME")
        if "OS_AUTH_URL" in self.openrc:  # not under an outside Keystone
            self.admin = Client.login(self.origin, *(self.openrc[name] for name in names))

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(30)

    @property
    def log(self):
        return (self.state_dir / "stderr").read_text()

    @property
    def openrc(self):
        words = shlex.split((self.state_dir / "openrc").read_text(), comments=True)
        return dict(word.split("=", 1) for word in words if "=" in word)

    def kaon(self, *arguments, **options):
        """Run a client command against this server."""
        environment = clean_environment() | self.variables | {"KAON_STATE_DIR": str(self.state_dir)}
        options = {"capture_output": True, "text": True, "timeout": 120, **options}
        return subprocess.run([*KAON, *arguments], env=environment, **options)

    def user(self, *roles, beside=None):
        """A new user with these roles, in a new project or in that of the client `beside`."""
        name, password = uuid.uuid4().hex, uuid.uuid4().hex

        def identity(method, path, body=None):
            return self.admin.request(method, f"/identity/v3/{path}", body).ok()

        if beside:
            project = identity("GET", f"projects/{beside.project_id}")["project"]
        else:
            project = identity("POST", "projects", {"project": {"name": name}})["project"]
        user = identity("POST", "users", {"user": {"name": name, "password": password}})["user"]
        for role_name in roles:
            [role] = identity("GET", f"roles?name={role_name}")["roles"]
            identity("PUT", f"projects/{project['id']}/users/{user['id']}/roles/{role['id']}")
        return Client.login(self.origin, name, password, project["name"])

    def project(self, *roles):
        """Like `user`, but with no password to hash: one user holds roles in all such projects."""
        guest, role_ids = self._guest
        body = {"project": {"name": uuid.uuid4().hex}}
        project_id = self.admin.request("POST", "/identity/v3/projects", body).ok()["project"]["id"]
        for role in roles:
            grant = f"projects/{project_id}/users/{guest.user_id}/roles/{role_ids[role]}"
            self.admin.request("PUT", f"/identity/v3/{grant}").ok()
        auth = {
            "identity": {"methods": ["token"], "token": {"id": guest.token}},
            "scope": {"project": {"id": project_id}},
        }
        reply = self.admin.request("POST", "/identity/v3/auth/tokens?nocatalog", {"auth": auth})
        reply.ok()
        return Client(self.origin, reply.headers["X-Subject-Token"], project_id, guest.user_id)

    @cached_property
    def _guest(self):
        roles = self.admin.request("GET", "/identity/v3/roles").ok()["roles"]
        return self.user("reader"), {role["name"]: role["id"] for role in roles}
