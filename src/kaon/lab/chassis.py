"""A simulated host: Open vSwitch and ovn-controller."""

import json
import re
from collections.abc import Sequence
from itertools import permutations

from kaon.host import daemons, network
from kaon.host.daemons import Daemon
from kaon.host.switch import Switch
from kaon.lab import fabric, shaping
from kaon.lab.datapath import Datapath
from kaon.lab.nodes import FABRIC, HOST_NAMES, Lab, Node

TUNNEL_BRIDGE = f"br-{fabric.UNDERLAY}"
KBITS_EACH_WAY = {"br-physnet0": 10_000_000, "br-physnet1": 1_000_000, "rp_tunnelled": 20_000_000}
# The first series of Open vSwitch in whose every release the userspace datapath survives it.
SOUND_ZERO_SNAT = (3, 3)


def start(lab: Lab, host: Node) -> None:
    """Make or start whatever the host lacks, so this also revives one that was killed."""
    host.create()
    with network.inside(host.namespace_path):
        network.disable_ipv6("default")
    for segment in fabric.SEGMENTS:
        fabric.connect(lab.node(FABRIC), host, segment)
    with network.inside(host.namespace_path) as ip:
        _start_switch(lab, host)
        # The kernel hears the cables as well as the switch does; only the bridge may answer.
        for segment in fabric.SEGMENTS:
            ip.link("set", ifname=segment, arp=False)
        (index,) = ip.link_lookup(ifname=TUNNEL_BRIDGE)
        ip.addr("replace", index=index, address=tunnel_address(host), prefixlen=24)
        ip.link("set", index=index, state="up")
        # As on a real host, a crash restarts it.
        Daemon(host.directory, "ovn-controller").start("ovn-controller", "--monitor")
    if _is_plain(host):
        shaping.start(host)  # after ovs-vswitchd, which clears the queues when it starts
    else:
        shaping.stop(host)


def introduce(hosts: Sequence[Node]) -> None:
    """Tell hosts each other's MACs: the userspace datapath drops the packet that makes it ask."""
    for host in hosts:
        Switch(host.directory).appctl("tnl/neigh/aging", "3600")
    for host, peer in permutations(hosts, 2):
        neighbour = (tunnel_address(peer), _tunnel_mac(peer))
        Switch(host.directory).appctl("tnl/neigh/set", TUNNEL_BRIDGE, *neighbour)


def _start_switch(lab: Lab, host: Node) -> None:
    switch = Switch(host.directory)
    database = Daemon(host.directory, "ovsdb-server")
    if database.pid() is None:
        daemons.prepare_database(host.directory / "conf.db", "vswitch.ovsschema")
        database.start("ovsdb-server", str(host.directory / "conf.db"), "--remote=punix:db.sock")
    # `add` keeps a key's value, so what a user has changed outlasts a restart.
    commands = ["init", "--", "add", "Open_vSwitch", ".", "external_ids"]
    commands += [f"{key}={json.dumps(value)}" for key, value in _settings(lab, host).items()]
    commands += ["--", "set", "Open_vSwitch", "."]
    commands += ["other_config:n-handler-threads=1", "other_config:n-revalidator-threads=1"]
    for segment in fabric.SEGMENTS:
        bridge = f"br-{segment}"
        commands += ["--", "--may-exist", "add-br", bridge]
        commands += ["--", "set", "Bridge", bridge, f"datapath_type={lab.datapath.bridge_type}"]
        commands += ["--", "--may-exist", "add-port", bridge, segment]
    commands += ["--", "set", "Bridge", TUNNEL_BRIDGE, f"other_config:hwaddr={_tunnel_mac(host)}"]
    switch.vsctl("--no-wait", *commands)
    # As on a real host, a crash restarts it.
    options = ["--monitor", *(["--disable-system"] if lab.datapath is Datapath.USERSPACE else [])]
    Daemon(host.directory, "ovs-vswitchd").start("ovs-vswitchd", *options)
    if lab.datapath is Datapath.USERSPACE and _release(switch) < SOUND_ZERO_SNAT:
        _withhold_zero_snat(switch, lab.datapath.bridge_type)


def _release(switch: Switch) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", switch.appctl("version"))[:2]))


def _withhold_zero_snat(switch: Switch, datapath: str) -> None:
    """Where the switch offers it, OVN commits each connection with a NAT that changes nothing.

    The switch then aborts on a packet of such a connection that has expired and is not yet swept
    away. It offers the capability again at each start.
    """
    key = f"datapaths:{datapath}"
    if not (row := switch.get("Open_vSwitch", ".", key)):
        create = "--id=@new", "create", "Datapath", "datapath_version=0"
        row = switch.vsctl("--", *create, "--", "set", "Open_vSwitch", ".", f"{key}=@new")
    switch.vsctl("set", "Datapath", row, "capabilities:ct_zero_snat=false")


def _is_plain(host: Node) -> bool:
    """Whether the lab configures it, and no agent."""
    return not (host.agent_file.exists() or host.bare_mark.exists())


def _settings(lab: Lab, host: Node) -> dict[str, str]:
    if not _is_plain(host):
        return {"system-id": lab.chassis_name(host.name)}
    bandwidths = ";".join(f"{name}:{kbits}:{kbits}" for name, kbits in KBITS_EACH_WAY.items())
    hypervisors = ";".join(f"{name}:{host.name}" for name in KBITS_EACH_WAY)
    cms_options = (
        "enable-chassis-as-gw",
        f"resource_provider_bandwidths={bandwidths}",
        f"resource_provider_hypervisors={hypervisors}",
    )
    return {
        "system-id": lab.chassis_name(host.name),
        "hostname": host.name,
        "ovn-remote": f"unix:{lab.southbound_socket}",
        "ovn-encap-type": "geneve",
        "ovn-encap-ip": tunnel_address(host),
        "ovn-bridge-datapath-type": lab.datapath.bridge_type,
        "ovn-bridge-mappings": ",".join(f"{name}:br-{name}" for name in fabric.PHYSNETS),
        "ovn-cms-options": ",".join(cms_options),
    }


def tunnel_address(host: Node) -> str:
    return f"198.18.0.{HOST_NAMES.index(host.name) + 1}"  # RFC 2544's range for test beds


def _tunnel_mac(host: Node) -> str:
    return f"02:00:00:00:00:{HOST_NAMES.index(host.name) + 1:02x}"
