"""Bringing a lab up beside a server, and taking all of it down again."""

import os
import shlex
import shutil
from collections.abc import Callable
from pathlib import Path

from kaon.errors import Forbidden, KaonError
from kaon.host import programs
from kaon.host.daemons import wait_until
from kaon.lab import chassis, fabric, vm
from kaon.lab.guest import guests
from kaon.lab.nodes import FABRIC, HOST_NAMES, MAX_HOSTS, Lab, Node
from kaon.remote.cloud import Cloud, Json
from kaon.state import StateDir

DEBIAN_PACKAGES = {
    "ovs-vswitchd": "openvswitch-switch",
    "vswitch.ovsschema": "openvswitch-switch",
    "ovn-controller": "ovn-host",
    "ovn-sbctl": "ovn-common",
    "ip": "iproute2",
    "tc": "iproute2",
    "ethtool": "ethtool",
    "busybox": "busybox",
}
TIMEOUT = 30


def up(lab: Lab, cloud: Cloud, count: int) -> list[Node]:
    """Start what is missing of the first `count` hosts and of those that exist; return them."""
    if count > MAX_HOSTS:
        raise KaonError(f"A lab has at most {MAX_HOSTS} hosts.")
    _require_programs()
    names = {*HOST_NAMES[:count], *(host.name for host in lab.hosts())}
    hosts = [lab.node(name) for name in HOST_NAMES if name in names]
    for agent in cloud.get("agents")["agents"]:
        if agent["alive"] and agent["host"] in names and not _is_ours(lab, agent):
            raise KaonError(
                f"The cloud already has a host named {agent['host']} (agent {agent['id']}), "
                "which is not this lab's. Take its lab down first."
            )
    socket = _southbound_socket(lab.state)

    lab.directory.mkdir(mode=0o700, exist_ok=True)
    lab.southbound_socket.unlink(missing_ok=True)
    lab.southbound_socket.symlink_to(socket)
    fabric.start(lab.node(FABRIC))
    for host in hosts:
        chassis.start(lab, host)

    def absent() -> set[str]:
        return names - {agent["host"] for agent in _agents(lab, cloud) if agent["alive"]}

    if not wait_until(lambda: not absent(), TIMEOUT, interval=0.05):
        raise KaonError(
            f"{', '.join(sorted(absent()))} did not join the cloud within {TIMEOUT} s. Is {socket} "
            f"its southbound database? The logs are in {lab.directory} until `kaon lab down`."
        )
    chassis.introduce(hosts)
    return hosts


def down(lab: Lab, connect: Callable[[], Cloud]) -> str | None:
    """Remove the lab. If the cloud cannot be made to forget it too, return the reason."""
    try:
        cloud: Cloud | KaonError = connect()
    except Forbidden:
        raise  # before the records go of what an admin could still undo
    except KaonError as error:
        cloud = error
    nodes, known = lab.nodes(), guests(lab)
    link = lab.southbound_socket
    socket = link.readlink() if link.is_symlink() else None
    for node in nodes:
        node.remove()
    if lab.directory.exists():
        shutil.rmtree(lab.directory)
    try:
        try:  # either of the API and OVN may be up without the other
            if isinstance(cloud, KaonError):
                raise cloud
            for guest in known:
                vm.unbind(cloud, guest)
        finally:
            _delete_chassis(lab, socket or _southbound_socket(lab.state))
        _delete_agents(lab, cloud)
    except KaonError as error:
        return str(error) if nodes else None
    return None


def _require_programs() -> None:
    if missing := programs.missing(DEBIAN_PACKAGES):
        packages = " ".join(sorted({DEBIAN_PACKAGES[name] for name in missing}))
        raise KaonError(f"The lab needs {', '.join(missing)}. On Debian: apt install {packages}")
    if not Path("/dev/net/tun").exists():
        raise KaonError("The lab needs /dev/net/tun. Run `modprobe tun`, or pass the device in.")


def _southbound_socket(state: StateDir) -> Path:
    address = os.environ.get("OVN_SB_DB") or _exported(state.openrc, "OVN_SB_DB")
    if not address:
        raise KaonError(
            f"Neither the environment nor {state.openrc} sets OVN_SB_DB, so the server runs "
            "without OVN. Install it (on Debian: apt install ovn-central) and restart `kaon serve`."
        )
    if not address.startswith("unix:"):
        raise KaonError(
            f"Lab hosts have no route to {address!r}. "
            "Set OVN_SB_DB to the southbound database's unix: socket."
        )
    return Path(address.removeprefix("unix:")).absolute()


def _exported(script: Path, variable: str) -> str | None:
    """Read, and never run, a file that a normal user may own."""
    words = shlex.split(script.read_text(), comments=True) if script.exists() else []
    return dict(word.split("=", 1) for word in words if "=" in word).get(variable)


def _is_ours(lab: Lab, agent: Json) -> bool:
    return bool(agent["id"] == lab.chassis_name(agent["host"]))


def _agents(lab: Lab, cloud: Cloud) -> list[Json]:
    return [agent for agent in cloud.get("agents")["agents"] if _is_ours(lab, agent)]


def _delete_chassis(lab: Lab, socket: Path) -> None:
    commands = []
    for host in HOST_NAMES:
        commands += ["--", "--if-exists", "chassis-del", lab.chassis_name(host)]
    # By its name in its directory, since OVN splits an address at commas and spaces.
    options = [f"--db=unix:{socket.name}", "--timeout=10"]
    try:
        programs.run("ovn-sbctl", *options, *commands, env={"OVS_RUNDIR": str(socket.parent)})
    except KaonError:
        raise KaonError(f"The southbound database at {socket} does not answer.") from None


def _delete_agents(lab: Lab, cloud: Cloud) -> None:
    wait_until(lambda: not any(agent["alive"] for agent in _agents(lab, cloud)), TIMEOUT, 0.05)
    for agent in _agents(lab, cloud):
        cloud.delete(f"agents/{agent['id']}")
