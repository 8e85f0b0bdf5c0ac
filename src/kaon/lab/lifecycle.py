"""Bringing a lab up beside a server, and taking all of it down again."""

import os
import shlex
import shutil
from collections.abc import Callable
from pathlib import Path

from kaon.errors import Forbidden, KaonError
from kaon.host import daemons, network, programs
from kaon.host.agents import tokens
from kaon.host.daemons import Daemon, lock_holder, wait_until
from kaon.lab import chassis, fabric, metadata, vm
from kaon.lab.agent import enrol, start_agent
from kaon.lab.datapath import Datapath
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
CHASSIS, OVS_AGENT = "ovn-controller", "neutron-openvswitch-agent"
METADATA_AGENT = "neutron-ovn-metadata-agent"


def up(
    lab: Lab, cloud: Cloud, count: int, with_agent: bool = False, datapath: Datapath | None = None
) -> list[Node]:
    """Start what is missing of the first `count` hosts and of those that exist; return them.

    `with_agent` gives the first `count` an agent, which they then keep. A lab keeps its datapath.
    A bare host is only started again if it was killed, and is neither joined nor returned.
    """
    if count > MAX_HOSTS:
        raise KaonError(f"A lab has at most {MAX_HOSTS} hosts.")
    _require_programs()
    names = {*HOST_NAMES[:count], *(host.name for host in lab.hosts())}
    names = {name for name in names if not lab.node(name).bare_mark.exists()}
    hosts = [lab.node(name) for name in HOST_NAMES if name in names]
    for agent in _listed(cloud, CHASSIS):
        if agent["alive"] and agent["host"] in names and not _is_ours(lab, agent):
            raise KaonError(
                f"The cloud already has a host named {agent['host']} (agent {agent['id']}), "
                "which is not this lab's. Take its lab down first."
            )
    socket = _southbound_socket(lab.state)

    _create(lab, datapath)
    lab.southbound_socket.unlink(missing_ok=True)
    lab.southbound_socket.symlink_to(socket)
    fabric.start(lab.node(FABRIC))
    for host in hosts:
        if with_agent and host.name in HOST_NAMES[:count]:
            host.directory.mkdir(exist_ok=True)
            enrol(lab, cloud, host, _setting(lab.state, "OS_CACERT"))
        chassis.start(lab, host)
        if host.agent_file.exists():
            start_agent(host)
    running = _running(lab)
    for host in lab.bare_hosts():
        if host not in running:
            chassis.start(lab, host)
    with_agents = {host.name for host in hosts if host.agent_file.exists()}

    def absent() -> set[str]:
        joined = {agent["host"] for agent in _agents(lab, cloud) if agent["alive"]}
        reporting = {agent["host"] for agent in _listed(cloud, OVS_AGENT) if agent["alive"]}
        return (names - joined) | (with_agents - reporting)

    if not wait_until(lambda: not absent(), TIMEOUT, interval=0.05):
        raise KaonError(
            f"{', '.join(sorted(absent()))} did not join the cloud within {TIMEOUT} s. Is {socket} "
            f"its southbound database? The logs are in {lab.directory} until `kaon lab down`."
        )
    chassis.introduce(_running(lab))
    _start_metadata_agents(cloud, hosts)
    return hosts


def has_metadata(lab: Lab) -> bool:
    """For a lab that is up. Its hosts have been heard, so OVN has the server's first rows."""
    return metadata.addresses(lab) is not None


def serve_metadata(lab: Lab, cloud: Cloud, hosts: list[Node], file: Path | None = None) -> None:
    """Give these hosts a metadata agent, which they then keep."""
    if not wait_until(lambda: has_metadata(lab), daemons.GRACE, interval=0.2):  # northd may lag
        raise KaonError(
            "The server has the metadata service off. Give `kaon serve` a --config-file with"
            " `metadata = true` under [kaon]."
        )
    for host in hosts:
        metadata.enrol(host, file)
    _start_metadata_agents(cloud, hosts)


def _start_metadata_agents(cloud: Cloud, hosts: list[Node]) -> None:
    if not (serving := [host for host in hosts if host.metadata_file.exists()]):
        return
    for host in serving:
        metadata.start_agent(host)

    def silent() -> set[str]:
        alive = {agent["host"] for agent in _listed(cloud, METADATA_AGENT) if agent["alive"]}
        return {host.name for host in serving} - alive

    if not wait_until(lambda: not silent(), TIMEOUT, interval=0.05):
        raise KaonError(
            f"The metadata agent of {', '.join(sorted(silent()))} was not heard within {TIMEOUT} s."
            f" See {metadata.LOG} in that host's folder of {serving[0].directory.parent}."
        )


def bare(lab: Lab, name: str, datapath: Datapath | None = None) -> Node:
    """Start a host that is cabled, and whose switch knows nothing of the cloud."""
    if name not in HOST_NAMES:
        raise KaonError(f"A lab's hosts are host1 to host{MAX_HOSTS}, and {name!r} is none.")
    _require_programs()
    host = lab.node(name)
    if host.exists() and not host.bare_mark.exists():
        raise KaonError(f"{name} has joined already. Take another name, or `kaon lab down`.")
    _create(lab, datapath)
    host.directory.mkdir(exist_ok=True)
    host.bare_mark.touch()
    fabric.start(lab.node(FABRIC))
    fabric.add_server_address(lab.node(FABRIC))
    chassis.start(lab, host)
    chassis.introduce(_running(lab))
    return host


def follow_server(lab: Lab) -> None:
    """If the server runs in the fabric, move there: nothing outside the lab can reach it."""
    if _server_in_fabric(lab):
        network.enter(lab.node(FABRIC).namespace_path)


def down(lab: Lab, connect: Callable[[], Cloud]) -> str | None:
    """Remove the lab. If the cloud cannot be made to forget it too, return the reason."""
    last = lab.node(FABRIC)
    with network.inside(last.namespace_path if _server_in_fabric(lab) else None):
        problem = _leave_cloud(lab, connect)
    daemons.terminate(lambda: _server_in_fabric(lab))  # first, or it restarts what ends around it
    last.remove()
    if lab.directory.exists():
        shutil.rmtree(lab.directory)
    return problem


def _create(lab: Lab, datapath: Datapath | None) -> None:
    """Make the lab's directory, unless it cannot have this datapath."""
    if datapath is Datapath.KERNEL and not network.kernel_has_openvswitch():
        raise KaonError(
            "This kernel has no openvswitch module. Install it, or use `--datapath userspace`."
        )
    if lab.hosts() and datapath not in (None, lab.datapath):
        raise KaonError(
            f"The lab is up on the {lab.datapath} datapath. For another, `kaon lab down` first."
        )
    lab.directory.mkdir(mode=0o700, exist_ok=True)
    if datapath is Datapath.KERNEL:
        lab.kernel_mark.touch()
    elif not lab.hosts():
        lab.kernel_mark.unlink(missing_ok=True)


def _leave_cloud(lab: Lab, connect: Callable[[], Cloud]) -> str | None:
    """Remove all but the fabric, in which the server may run."""
    try:
        cloud: Cloud | KaonError = connect()
    except Forbidden:
        raise  # before the records go of what an admin could still undo
    except KaonError as error:
        cloud = error
    nodes, known = lab.nodes(), guests(lab)
    enrolled = {node.name for node in nodes if node.agent_file.exists()}
    link = lab.southbound_socket
    socket = link.readlink() if link.is_symlink() else None
    for node in nodes:
        if node.name != FABRIC:
            node.remove()
    try:
        try:  # either of the API and OVN may be up without the other
            if isinstance(cloud, KaonError):
                raise cloud
            for guest in known:
                vm.unbind(cloud, guest)
        finally:
            _delete_chassis(lab, socket or _southbound_socket(lab.state))
        _delete_agents(lab, cloud, enrolled)
    except KaonError as error:
        return str(error) if nodes else None
    return None


def _server_in_fabric(lab: Lab) -> list[int]:
    """Its process, if it runs there."""
    inner, server = lab.node(FABRIC), lock_holder(lab.state.path / "lock")
    return [pid for pid in inner.processes() if pid == server] if inner.exists() else []


def _running(lab: Lab) -> list[Node]:
    return [host for host in lab.hosts() if Daemon(host.directory, "ovs-vswitchd").pid()]


def _require_programs() -> None:
    if missing := programs.missing(DEBIAN_PACKAGES):
        packages = " ".join(sorted({DEBIAN_PACKAGES[name] for name in missing}))
        raise KaonError(f"The lab needs {', '.join(missing)}. On Debian: apt install {packages}")
    if not Path("/dev/net/tun").exists():
        raise KaonError("The lab needs /dev/net/tun. Run `modprobe tun`, or pass the device in.")


def _southbound_socket(state: StateDir) -> Path:
    address = _setting(state, "OVN_SB_DB")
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


def _setting(state: StateDir, variable: str) -> str | None:
    return os.environ.get(variable) or _exported(state.openrc, variable)


def _exported(script: Path, variable: str) -> str | None:
    """Read, and never run, a file that a normal user may own."""
    words = shlex.split(script.read_text(), comments=True) if script.exists() else []
    return dict(word.split("=", 1) for word in words if "=" in word).get(variable)


def _is_ours(lab: Lab, agent: Json) -> bool:
    return bool(agent["id"] == lab.chassis_name(agent["host"]))


def _listed(cloud: Cloud, binary: str) -> list[Json]:
    agents: list[Json] = cloud.get(f"agents?binary={binary}")["agents"]
    return agents


def _agents(lab: Lab, cloud: Cloud) -> list[Json]:
    return [agent for agent in _listed(cloud, CHASSIS) if _is_ours(lab, agent)]


def _delete_chassis(lab: Lab, socket: Path) -> None:
    def sbctl(commands: list[list[str]]) -> list[str]:
        # By its name in its directory, since OVN splits an address at commas and spaces.
        options = [f"--db=unix:{socket.name}", "--timeout=10", "--bare"]
        words = [word for command in commands for word in ("--", *command)]
        place = {"OVS_RUNDIR": str(socket.parent)}
        return programs.run("ovn-sbctl", *options, *words, env=place).split() if words else []

    names = [lab.chassis_name(host) for host in HOST_NAMES]
    find = "--columns=_uuid", "find"
    try:
        uuids = sbctl([[*find, "Chassis", f'name="{name}"'] for name in names])
        # Two hosts' rows for one multicast group would be alike without them, which OVN refuses.
        groups = sbctl([[*find, "IGMP_Group", f"chassis={uuid}"] for uuid in uuids])
        sbctl(
            [["--if-exists", "destroy", "IGMP_Group", uuid] for uuid in groups]
            + [["--if-exists", "chassis-del", name] for name in names]
        )
    except KaonError:
        raise KaonError(f"The southbound database at {socket} does not answer.") from None


def _delete_agents(lab: Lab, cloud: Cloud, enrolled: set[str]) -> None:
    wait_until(lambda: not any(agent["alive"] for agent in _agents(lab, cloud)), TIMEOUT, 0.05)
    own = _agents(lab, cloud)
    names = enrolled | {agent["host"] for agent in own}
    reporting = [agent for agent in _listed(cloud, OVS_AGENT) if agent["host"] in names]
    for name in enrolled | {agent["host"] for agent in reporting}:
        tokens.revoke(cloud, name)
    serving = [agent for agent in _listed(cloud, METADATA_AGENT) if agent["host"] in names]
    # The chassis last: after an interruption, they tell which hosts were the lab's.
    for agent in *reporting, *serving, *own:
        cloud.delete(f"agents/{agent['id']}")
