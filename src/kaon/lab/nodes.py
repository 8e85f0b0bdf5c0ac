"""What a lab is made of, and where that is kept.

A node is a network namespace and a directory, such as a host or a guest. Both are named
after the state directory, so labs do not collide and whatever exists can be found and removed
without a record of it. The files are under /run, so a reboot takes them with the namespaces.
"""

import shutil
from dataclasses import dataclass
from pathlib import Path

from kaon.errors import KaonError
from kaon.host import daemons, programs
from kaon.lab.datapath import Datapath
from kaon.state import StateDir

MAX_HOSTS = 32
HOST_NAMES = tuple(f"host{number}" for number in range(1, MAX_HOSTS + 1))
# Short, because a cable's name must hold one of these and a physnet in 15 characters.
UPSTREAM_NAMES = tuple(f"isp{number}" for number in range(1, 10))
INTERNET = "internet"
FABRIC = "fabric"
GUEST_PREFIX = "vm-"
NETNS_DIR = Path("/run/netns")


@dataclass(frozen=True)
class Node:
    name: str
    namespace: str
    directory: Path

    @property
    def namespace_path(self) -> Path:
        return NETNS_DIR / self.namespace

    @property
    def resolv_conf(self) -> Path:
        return self.directory / "resolv.conf"

    @property
    def agent_file(self) -> Path:
        """A host that has it is configured by its `kaon agent ovs`."""
        return self.directory / "openvswitch_agent.ini"

    @property
    def metadata_file(self) -> Path:
        """A host that has it runs `kaon agent metadata`."""
        return self.directory / "neutron_ovn_metadata_agent.ini"

    @property
    def bare_mark(self) -> Path:
        """A host that has it is for its user to join."""
        return self.directory / "bare"

    def exists(self) -> bool:
        return self.namespace_path.exists()

    def create(self) -> None:
        self.directory.mkdir(exist_ok=True)
        if not self.exists():
            programs.run("ip", "netns", "add", self.namespace)
        programs.run("ip", "-netns", self.namespace, "link", "set", "lo", "up")

    def remove(self) -> None:
        """End the node's processes; its devices go with the namespace."""
        if self.exists():
            daemons.terminate(self.processes)
            programs.run("ip", "netns", "delete", self.namespace)
        if self.directory.exists():
            shutil.rmtree(self.directory)

    def processes(self) -> list[int]:
        return [int(pid) for pid in programs.run("ip", "netns", "pids", self.namespace).split()]


@dataclass(frozen=True)
class Lab:
    state: StateDir

    @property
    def name(self) -> str:
        return self.state.lab_name

    @property
    def directory(self) -> Path:
        return Path("/run", self.name)

    @property
    def southbound_socket(self) -> Path:
        """A link to the server's socket, whose own path OVN might not be able to parse."""
        return self.directory / "sb.sock"

    @property
    def kernel_mark(self) -> Path:
        """A lab that has it is on the kernel datapath."""
        return self.directory / "kernel"

    @property
    def datapath(self) -> Datapath:
        return Datapath.KERNEL if self.kernel_mark.exists() else Datapath.USERSPACE

    def chassis_name(self, host: str) -> str:
        return self.state.lab_chassis_name(host)

    def node(self, name: str) -> Node:
        return Node(name, f"{self.name}-{name}", self.directory / name)

    def nodes(self) -> list[Node]:
        """Every node of which anything exists."""
        prefix = f"{self.name}-"
        names = {path.name.removeprefix(prefix) for path in NETNS_DIR.glob(f"{prefix}*")}
        names |= {path.name for path in self.directory.glob("*") if path.is_dir()}
        return [self.node(name) for name in sorted(names)]

    def hosts(self) -> list[Node]:
        return [node for node in map(self.node, HOST_NAMES) if node.exists()]

    def bare_hosts(self) -> list[Node]:
        return [host for host in self.hosts() if host.bare_mark.exists()]

    def require_up(self) -> None:
        if not self.hosts():
            raise KaonError(f"No lab is up for {self.state.path}. Start one with `kaon lab up`.")

    def host(self, name: str) -> Node:
        self.require_up()
        hosts = {node.name: node for node in self.hosts()}
        if name not in hosts:
            raise KaonError(f"The lab has no host {name!r}. Its hosts are {', '.join(hosts)}.")
        return hosts[name]
