"""`kaon lab`."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kaon.cli.options import OsCloudOption, PortArgument, StateDirOption
from kaon.lab.datapath import Datapath

if TYPE_CHECKING:
    from kaon.lab.nodes import Lab
    from kaon.remote.cloud import Cloud

NodeArgument = Annotated[str, typer.Argument(metavar="NODE", help="Such as isp1 or host1.")]
DatapathOption = Annotated[
    Datapath | None,
    typer.Option(
        envvar="KAON_LAB_DATAPATH",
        help="Open vSwitch's datapath, for a new lab.",
        show_default="userspace",
    ),
]
MetadataOption = Annotated[
    bool, typer.Option("--metadata", help="Run `kaon agent metadata` on the hosts, from now on.")
]

app = typer.Typer(
    help="Simulated hosts and guests that carry real packets. Needs root.", no_args_is_help=True
)


@app.command()
def up(
    hosts: Annotated[int, typer.Option(metavar="N", min=1, help="How many hosts, up to 32.")] = 2,
    agent: Annotated[
        bool, typer.Option("--agent", help="Run `kaon agent ovs` on them, from now on.")
    ] = False,
    metadata: MetadataOption = False,
    metadata_config: Annotated[
        Path | None,
        typer.Option(metavar="INI", dir_okay=False, help="As --metadata, with this file for them."),
    ] = None,
    datapath: DatapathOption = None,
    state_dir: StateDirOption = None,
    os_cloud: OsCloudOption = None,
) -> None:
    """Join host1..N to the server. Run it again to add hosts or to revive them."""
    from kaon.lab import lifecycle

    lab = _lab(state_dir)
    cloud = _connect(lab, os_cloud)
    started = lifecycle.up(lab, cloud, hosts, agent, datapath)
    if metadata or metadata_config:
        lifecycle.serve_metadata(lab, cloud, started, metadata_config)
    print(f"The lab is up: {', '.join(host.name for host in lab.hosts())}. Logs: {lab.directory}")
    for host in lab.bare_hosts():
        print(f"{host.name} is bare, so its agents are yours to start, with `kaon lab exec`.")
    print("Next: kaon lab vm PORT --host host1")


@app.command()
def demo(
    metadata: Annotated[
        bool, typer.Option("--metadata", help="Fail unless the server has the metadata service on.")
    ] = False,
    datapath: DatapathOption = None,
    state_dir: StateDirOption = None,
    os_cloud: OsCloudOption = None,
) -> None:
    """Build a small cloud with some of everything. Prints what to try, and can be run again."""
    from kaon.lab.demo import building, tour

    lab = _lab(state_dir)
    cloud = _connect(lab, os_cloud)
    for made in building.build(lab, cloud, datapath, needs_metadata=metadata):
        print(f"# {made}", flush=True)
    print(f"\n{tour.text(lab, cloud)}\n# `kaon lab down` removes the hosts and their guests.")


@app.command()
def bare(
    host: Annotated[str, typer.Argument(metavar="HOST", help="Such as host1.")],
    datapath: DatapathOption = None,
    state_dir: StateDirOption = None,
) -> None:
    """Start a host that has not joined. It can then join by the network, as a real one does."""
    from kaon.lab import chassis, fabric, lifecycle

    address = chassis.tunnel_address(lifecycle.bare(_lab(state_dir), host, datapath))
    print(f"{host} is at {address}. It can reach a server in the fabric, {fabric.SERVER_ADDRESS}.")


@app.command()
def vm(
    port: PortArgument,
    host: Annotated[str, typer.Option("--host", metavar="HOST", help="Such as host1.")],
    state_dir: StateDirOption = None,
    os_cloud: OsCloudOption = None,
) -> None:
    """Start a guest on a port, or move it. It is bound, plugged and addressed by DHCP."""
    from kaon.lab.vm import boot

    lab = _lab(state_dir)
    node = lab.host(host)
    cloud = _connect(lab, os_cloud)
    got = boot(lab, cloud, cloud.find_port(port), node)
    print(f"Port {port!r} is ACTIVE on {host}, with MTU {got.mtu}.")
    if not got.addresses:
        print("  It has no address. Give it one: openstack port set --fixed-ip subnet=SUBNET PORT")
    for address in got.addresses:
        print(f"  address {address} ({'DHCP' if address == got.leased else 'static'})")
    for destination, via in got.routes.items():
        print(f"  route   {destination} via {via}")
    for server in got.dns:
        print(f"  dns     {server}")


@app.command("exec")
def exec_(
    target: Annotated[
        str, typer.Argument(metavar="NODE", help="A port, a host, ispN, internet or fabric.")
    ],
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="With its arguments.")
    ],
    state_dir: StateDirOption = None,
    os_cloud: OsCloudOption = None,
) -> None:
    """Run a command in a port's guest, or on another node."""
    from kaon.lab import shell

    lab = _lab(state_dir)
    shell.become(shell.find_node(lab, target, _port_ids(lab, os_cloud)), command)


@app.command()
def rm(
    port: PortArgument, state_dir: StateDirOption = None, os_cloud: OsCloudOption = None
) -> None:
    """Remove a port's guest, and the binding that `vm` made."""
    from kaon.lab import guest
    from kaon.lab.vm import remove

    lab = _lab(state_dir)
    found = guest.find(lab, port, _port_ids(lab, os_cloud))
    remove(lab, _connect(lab, os_cloud), found)
    print(f"The guest of port {port!r} is gone.")


@app.command()
def upstream(
    name: Annotated[str, typer.Argument(metavar="NAME", help="isp1 to isp9.")],
    subnet: Annotated[
        list[str], typer.Option("--subnet", metavar="SUBNET", help="External. Can be repeated.")
    ],
    address: Annotated[
        list[str] | None, typer.Option(metavar="IP", help="Instead of a subnet's gateway_ip.")
    ] = None,
    state_dir: StateDirOption = None,
    os_cloud: OsCloudOption = None,
) -> None:
    """Start an upstream router. It answers BFD, and leads to a simulated internet."""
    from kaon.lab.internet import PREFIXES
    from kaon.lab.upstream import find_subnet, start

    lab = _lab(state_dir)
    cloud = _connect(lab, os_cloud)
    subnets = [find_subnet(cloud, one) for one in subnet]
    own, neighbours = start(lab, cloud, name, subnets, address or [])
    print(f"{name} is up at {', '.join(own)}, and leads to {' and '.join(PREFIXES.values())}.")
    print(f"BFD neighbours: {', '.join(neighbours) or 'none'}. For new gateways, run this again.")


@app.command()
def cut(
    node: NodeArgument,
    tunnels: Annotated[
        bool, typer.Option("--tunnels", help="Cut a host's tunnels instead.")
    ] = False,
    state_dir: StateDirOption = None,
) -> None:
    """Silently cut an upstream router or a host off the physnets."""
    from kaon.lab import faults

    (faults.set_tunnels if tunnels else faults.set_uplinks)(_lab(state_dir), node, working=False)
    print(f"{node} is cut off. To undo this: kaon lab repair {node}")


@app.command()
def repair(node: NodeArgument, state_dir: StateDirOption = None) -> None:
    """Undo `cut`."""
    from kaon.lab import faults

    faults.repair(_lab(state_dir), node)
    print(f"{node} is connected.")


@app.command()
def kill(
    host: Annotated[str, typer.Argument(metavar="HOST", help="Such as host1.")],
    state_dir: StateDirOption = None,
) -> None:
    """Stop a host without warning."""
    from kaon.lab import faults

    lab = _lab(state_dir)
    faults.kill(lab, lab.host(host))
    print(f"{host} is dead. To start it again: kaon lab up")


@app.command()
def down(state_dir: StateDirOption = None, os_cloud: OsCloudOption = None) -> None:
    """Remove the lab: its guests, routers, hosts and agents."""
    from kaon.lab import lifecycle

    lab = _lab(state_dir)
    if problem := lifecycle.down(lab, partial(_log_in, lab, os_cloud)):
        print(
            f"The cloud still lists the lab's agents and bindings: {problem}\n"
            "Once it is back, `kaon lab down` removes the agents, "
            "and `openstack port unset --host PORT` a binding.",
            file=sys.stderr,
        )
    print("The lab is down.")


def _lab(state_dir: Path | None) -> "Lab":
    from kaon.host.privileges import require_root
    from kaon.lab.nodes import Lab

    return Lab(require_root(state_dir))


def _connect(lab: "Lab", os_cloud: str | None) -> "Cloud":
    from kaon.lab.lifecycle import follow_server

    follow_server(lab)
    return _log_in(lab, os_cloud)


def _log_in(lab: "Lab", os_cloud: str | None) -> "Cloud":
    from kaon.remote.cloud import connect

    cloud = connect(lab.state, os_cloud)
    cloud.require_admin()
    return cloud


def _port_ids(lab: "Lab", os_cloud: str | None) -> Callable[[str], str]:
    return lambda name: str(_connect(lab, os_cloud).find_port(name)["id"])
