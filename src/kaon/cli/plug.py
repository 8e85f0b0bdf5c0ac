"""`kaon plug` and `kaon unplug`."""

from typing import Annotated

import typer

from kaon.cli.options import OsCloudOption, PortArgument, StateDirOption

_OFFLOAD_OFF = """\
This host uses the userspace datapath. Turn the NIC's checksum offload off, or ping will work and
TCP will not.
  qemu:    -netdev tap,id={tap},ifname={tap},script=no,downscript=no \
-device virtio-net,netdev={tap},mac={mac},csum=off
  libvirt: <driver name='qemu'><host csum='off'/></driver> in the <interface>"""


def plug(
    port: PortArgument,
    netns: Annotated[
        str | None, typer.Option(metavar="NAME", help="Make a veth into this network namespace.")
    ] = None,
    tap: Annotated[bool, typer.Option("--tap", help="Make a tap for a virtual machine.")] = False,
    state_dir: StateDirOption = None,
    os_cloud: OsCloudOption = None,
) -> None:
    """Bind a port to this host and make its NIC, as Nova would."""
    if tap == (netns is not None):
        raise typer.BadParameter("give exactly one of --netns NAME and --tap.")

    from kaon.host.plugging import plug_port
    from kaon.host.privileges import require_root
    from kaon.host.switch import Switch
    from kaon.remote.cloud import connect

    cloud = connect(require_root(state_dir), os_cloud)
    found = cloud.find_port(port)
    device, needs_offload_off = plug_port(cloud, Switch.local(), found, netns)
    where = "" if tap else f" in namespace {netns!r}"
    print(f"Port {found['id']} is plugged as {device}{where}, with MAC {found['mac_address']}.")
    if needs_offload_off:
        typer.echo(_OFFLOAD_OFF.format(tap=device, mac=found["mac_address"]), err=True)


def unplug(
    port: PortArgument, state_dir: StateDirOption = None, os_cloud: OsCloudOption = None
) -> None:
    """Remove a port's NIC from this host. The port stays bound."""
    from kaon.host import nic
    from kaon.host.privileges import require_root
    from kaon.host.switch import Switch
    from kaon.remote.cloud import connect, is_uuid

    state = require_root(state_dir)
    # An ID needs no server, so the NIC of a port that was deleted can still be removed.
    port_id = port if is_uuid(port) else connect(state, os_cloud).find_port(port)["id"]
    was_plugged = nic.unplug(Switch.local(), port_id)
    print(f"Port {port_id} {'is unplugged' if was_plugged else 'was not plugged here'}.")
