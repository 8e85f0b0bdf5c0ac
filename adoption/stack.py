"""A filled Neutron with two lab hosts and their guests, and the Kaon that is to take its place."""

import hashlib
import json
import secrets
import shutil
import tempfile
from functools import cached_property
from pathlib import Path

from adoption import fill
from adoption.daemons import Daemons
from adoption.neutron import Neutron
from benchmarks.upstream import PACKAGES, REGION, VENV
from interop.cloud import HOSTS, variables
from kaon.lab import guest, nodes
from kaon.state import StateDir, write_private
from tests.support import venvs
from tests.support.beds import installed_release
from tests.support.client import Client
from tests.support.lab import Lab, succeeded
from tests.support.loopback import free_ports
from tests.support.ovn import Ovn
from tests.support.server import Server


def recipe():
    """A stack that was kept is of no use once this has changed."""
    sources = (Path(__file__).with_name(name).read_bytes() for name in ("fill.py", "neutron.py"))
    return f"{installed_release()} {hashlib.sha256(b''.join(sources)).hexdigest()}"


class Stack:
    """The one that `state` has a record of, or else a new one that is not built yet.

    Kaon listens on Neutron's port, so `admin`, `lab` and the catalog lead to whichever runs.
    `made` has what the fill made, by its label.
    """

    def __init__(self, state):
        self.state, self._file = state, state / "stack.json"
        if self._file.exists():
            self._record = json.loads(self._file.read_text())
        else:
            # Not in `state`: the path must be short enough for unix sockets.
            folder = tempfile.mkdtemp(prefix="kaon-adoption-")
            self._record = {"folder": folder, "ports": free_ports(4), "made": {}}
            self._note(password=secrets.token_hex(16))
        self.folder, self.made = Path(self._record["folder"]), self._record["made"]
        (self.folder / "lab").mkdir(parents=True, exist_ok=True)
        self.services = Daemons(self.folder, state / "logs")
        self.neutron = Neutron(self.services, self._record["ports"], self._record["password"])
        self.config_files, self.sync_util = self.neutron.config_files, self.neutron.sync_util
        self.origin = self.neutron.urls["neutron"]
        self.login = self.neutron.login | {"region_name": REGION}
        self.variables = variables(self.login, {})
        self._kaons = []

    @property
    def is_built(self):
        return self._record.get("recipe") == recipe() and self.services.is_running("keystone")

    def client(self, service):
        """An admin's, of "neutron", "placement" or "keystone"."""
        session = self.neutron.session
        ids = session.get_project_id(), session.get_user_id()
        return Client(self.neutron.urls[service], session.get_token(), *ids)

    @cached_property
    def admin(self):
        return self.client("neutron")

    @cached_property
    def lab(self):
        lab = Lab(self._lab_commands)
        lab.server.admin = self.admin
        return lab

    @cached_property
    def ovn(self):
        return Ovn(self.lab.server, self.neutron.ovn_directory)

    @cached_property
    def _lab_commands(self):
        """Never started: the lab needs only a state directory, and where OVN is."""
        server = Server(state_dir=self.folder / "lab")
        server.variables = self.variables
        ovn = self.neutron.ovn
        exports = f"export OVN_NB_DB={ovn.northbound} OVN_SB_DB={ovn.southbound}\n"
        (server.state_dir / "openrc").write_text(exports)
        return server

    def build(self):
        venvs.install(VENV, PACKAGES)
        self.neutron.start(neutron=True)
        fill.hypervisors(self.client("placement"), HOSTS)
        self.lab.up(len(HOSTS))
        fill.zones(self.lab, HOSTS)
        self.made.update(fill.everything(self, HOSTS))
        self.lab.upstream("isp1", self.made["public4"]["id"])
        for label in fill.GUESTS:
            self.lab.boot(self.made[label], self.made[label]["binding:host_id"])
        self.services.wait_until_quiet()
        self.neutron.save()
        self._note(recipe=recipe())

    def take(self):
        """Make it as it was when it was built, unless nobody has taken it since."""
        if self._record.get("taken"):
            self.reset()
        self._note(taken=True)

    def reset(self):
        self.remove_kaons()
        self.neutron.restore()
        own = {self.made[label]["id"] for label in fill.GUESTS}
        for other in guest.guests(nodes.Lab(StateDir(self.lab.server.state_dir))):
            if other.port_id not in own:
                self.lab.command("rm", other.port_id)
        self.ovn.nbctl("--wait=hv", "sync")
        for host in HOSTS:  # or it keeps the conntrack zones of the guests that went
            self.lab.output(host, "ovn-appctl", "-t", "ovn-controller", "inc-engine/recompute")

    def start_neutron(self):
        self.neutron.start_neutron()

    def stop_neutron(self):
        self.neutron.stop_neutron()

    def new_kaon(self, **options):
        """A server with Neutron's config files and an empty state directory. It is not started."""
        files = [f"--config-file={file}" for file in self.config_files]
        server = Server(*files, ovn="auto", **options)
        server.listen = self.origin.removeprefix("http://")
        server.variables, server.admin = self.variables, self.admin
        self._kaons.append(server)
        self.ovn.server = server
        return server

    def adopt(self):
        """The shortest way from Neutron to a Kaon that has taken over, which is returned."""
        kaon = self.new_kaon()
        succeeded(kaon.kaon("adopt", "--yes", *(f"--config-file={f}" for f in self.config_files)))
        self.stop_neutron()
        kaon.start()
        self.ovn.sync("hv")
        return kaon

    def remove_kaons(self):
        while self._kaons:
            server = self._kaons.pop()
            if server.process:
                server.stop()
                (self.services.logs / "kaon.log").write_text(server.log)
            shutil.rmtree(server.state_dir)

    def remove(self):
        self.remove_kaons()
        self.stop_neutron()  # or the lab would wait for it to forget the hosts
        try:
            Lab(self._lab_commands).down()
        finally:
            self.neutron.ovn.stop()
            self.services.remove()
            self._file.unlink()

    def _note(self, **facts):
        self._record |= facts
        self._file.parent.mkdir(parents=True, exist_ok=True)
        write_private(self._file, json.dumps(self._record))
