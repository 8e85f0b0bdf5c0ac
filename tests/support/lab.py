"""A pytest plugin with the `lab` fixture: a server with managed OVN and two real hosts.

Tests that use `lab`, `own_lab` or `lab_tools` get the marker `lab`.
"""

import os
import re
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from kaon.host import daemons, programs
from kaon.lab import nodes
from kaon.state import StateDir
from tests.support.needs import unavailable
from tests.support.server import KAON, Server, clean_environment
from tests.support.waiting import eventually

TOOLS = ("ovn-northd", "ovn-controller", "ovs-vswitchd", "ethtool", "busybox", "ping", "tcpdump")
ROUTING_TOOLS = ("bird", "dhclient")


def succeeded(done):
    """The output of a command that must have worked."""
    assert done.returncode == 0, f"{done.args}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def refused(done):
    """The message of a command that must have failed, without a traceback."""
    assert done.returncode == 1, f"{done.args}\n{done.stdout}\n{done.stderr}"
    assert "Traceback" not in done.stderr, done.stderr
    return done.stderr


class Lab:
    """A `place` is a port that has a guest, or the name of any other node."""

    def __init__(self, server):
        self.server = server
        self.kaon = server.kaon
        self.guests = {}

    @property
    def admin(self):
        return self.server.admin

    def up(self, hosts=2):
        return succeeded(self.kaon("lab", "up", "--hosts", str(hosts)))

    def down(self):
        self.guests.clear()
        return succeeded(self.kaon("lab", "down"))

    def boot(self, port, host):
        """Start or move the port's guest, and return what `kaon lab vm` printed."""
        printed = succeeded(self.kaon("lab", "vm", port["id"], "--host", host))
        self.guests[port["id"]] = port
        return printed

    def guest(self, network, host, **fields):
        """A new port with a running guest."""
        port = self.admin.port(network, fields)
        self.boot(port, host)
        return self.admin.show("port", port)

    def remove(self, port):
        del self.guests[port["id"]]
        succeeded(self.kaon("lab", "rm", port["id"]))

    def upstream(self, name, *subnet_ids, address=None):
        """Start an upstream router. Its BFD neighbours are the gateways that exist now."""
        options = [f"--subnet={subnet_id}" for subnet_id in subnet_ids]
        options += [f"--address={address}"] if address else []
        return self.command("upstream", name, *options)

    def command(self, *arguments):
        return succeeded(self.kaon("lab", *arguments))

    def map_physnets(self, host, *physnets):
        mappings = ",".join(f"{physnet}:br-{physnet}" for physnet in physnets)
        node = nodes.Lab(StateDir(self.server.state_dir)).node(host)
        if node.agent_file.exists():
            text = node.agent_file.read_text()
            text = re.sub(r"(?m)^bridge_mappings.*", f"bridge_mappings = {mappings}", text)
            node.agent_file.write_text(re.sub(r"(?m)^resource_provider_bandwidths.*", "", text))
            daemons.terminate(lambda: filter(_is_agent, node.processes()))
            self.up(hosts=1)
        else:
            setting = f'external_ids:ovn-bridge-mappings="{mappings}"'
            self.output(host, "ovs-vsctl", "set", "Open_vSwitch", ".", setting)

        def mapped():
            [chassis] = self.admin.list("agent", host=host, binary="ovn-controller")
            return chassis["configurations"]["bridge-mappings"].count(":")

        eventually(lambda: mapped() == len(physnets), what=f"{host} to map {physnets}")

    def run(self, place, *command, **options):
        return self.kaon("lab", "exec", _target(place), "--", *command, **options)

    def output(self, place, *command):
        return succeeded(self.run(place, *command))

    @contextmanager
    def background(self, place, *command):
        """A command that runs, with its output in pipes, until the block ends."""
        with subprocess.Popen(
            [*KAON, "lab", "exec", _target(place), "--", *command],
            env=self._environment(),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pipesize=2**20,  # or a fast ping would block after 20 s, and lose lines to a signal
            text=True,
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    def pings(self, source, destination, *options):
        """Whether an address, or a port's first, answers within two seconds."""
        if not isinstance(destination, str):
            destination = destination["fixed_ips"][0]["ip_address"]
        done = self.run(source, "ping", "-n", "-c1", "-i0.2", "-w2", *options, destination)
        assert "transmitted" in done.stdout or "unreachable" in done.stderr, done.stderr
        return done.returncode == 0

    def wait_for_ping(self, source, destination, *options):
        eventually(lambda: self.pings(source, destination, *options), what="an answer to ping")

    @contextmanager
    def capture(self, interface, expression, place="fabric"):
        """Yields a list, which holds tcpdump's lines for the block's packets once it has ended."""
        packets = []
        # Its buffer has a slot of this size for each packet, and by default room for only a few.
        command = ["tcpdump", "--immediate-mode", "-s2000", "-lnei", interface, expression]
        with self.background(place, *command) as tcpdump:
            assert any("listening on" in line for line in tcpdump.stderr), "tcpdump did not start"
            yield packets
            # The signal discards what it has not read, and it sleeps only once it has read all.
            status = psutil.Process(tcpdump.pid).status
            eventually(lambda: status() == psutil.STATUS_SLEEPING, what="tcpdump to catch up")
            tcpdump.send_signal(signal.SIGINT)
            packets += filter(None, tcpdump.communicate(timeout=30)[0].splitlines())

    def run_dir(self, host):
        """Where the host's sockets, pidfiles and logs are."""
        return Path(self.output(host, "printenv", "OVS_RUNDIR").strip())

    def kaon_on(self, host, *arguments):
        """Run a command that takes the host's Open vSwitch for the local one."""
        environment = self._environment() | {"OVS_RUNDIR": str(self.run_dir(host))}
        options = {"capture_output": True, "text": True, "timeout": 120}
        return subprocess.run([*KAON, *arguments], env=environment, **options)

    def wait_for_status(self, port, status):
        eventually(lambda: self.admin.show("port", port)["status"] == status, what=status)

    def wait_for_ovn(self):
        """Until `kaon ovn diff` is empty and every host has applied the result."""
        try:
            eventually(lambda: self.kaon("ovn", "diff").returncode == 0)
        except AssertionError:
            succeeded(self.kaon("ovn", "diff"))
        self.nbctl("--wait=hv", "sync")

    def nbctl(self, *arguments):
        address = self.server.openrc["OVN_NB_DB"]
        return programs.run("ovn-nbctl", f"--db={address}", "--timeout=30", *arguments)

    def sbctl(self, *arguments):
        address = self.server.openrc["OVN_SB_DB"]
        return programs.run("ovn-sbctl", f"--db={address}", "--timeout=30", *arguments)

    def _environment(self):
        return clean_environment() | {"KAON_STATE_DIR": str(self.server.state_dir)}


def _is_agent(pid):
    with suppress(OSError):
        return b"\0agent\0ovs\0" in Path(f"/proc/{pid}/cmdline").read_bytes()


def _target(place):
    return place if isinstance(place, str) else place["id"]


@contextmanager
def lab_beside_server(*arguments, **options):
    """A new server with managed OVN, and its lab, which is not up yet."""
    with Server(*arguments, ovn="managed", **options) as server:
        lab = Lab(server)
        try:
            yield lab
        finally:
            lab.down()


@pytest.hookimpl(tryfirst=True)  # before `-m` reads the markers
def pytest_collection_modifyitems(items):
    for item in items:
        if "lab_tools" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.lab)


def pytest_configure(config):
    config.addinivalue_line("markers", "lab: needs root, and runs real hosts in namespaces")


@pytest.fixture(scope="session")
def lab_tools(ovn_tools):
    if os.geteuid() != 0:
        unavailable("the lab needs root")
    if missing := programs.missing(TOOLS + ROUTING_TOOLS):
        unavailable(f"the lab needs {', '.join(missing)}")


@pytest.fixture(scope="session")
def shared_lab(lab_tools):
    with lab_beside_server() as lab:
        lab.up()
        yield lab


@pytest.fixture
def lab(shared_lab):
    """The lab that tests share. After each, OVN must match the database; its guests then go."""
    yield shared_lab
    try:
        shared_lab.wait_for_ovn()
    finally:
        for port in list(shared_lab.guests.values()):
            shared_lab.remove(port)


@pytest.fixture
def own_lab(lab_tools):
    """A lab that is not up yet, for a test that stops its server or breaks its hosts."""
    with lab_beside_server() as lab:
        yield lab
