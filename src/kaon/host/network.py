"""Network namespaces and the devices in them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pyroute2 import GenericNetlinkSocket, IPRoute, NetlinkError, netns

from kaon.errors import KaonError
from kaon.host import programs


def namespaces() -> list[str]:
    names: list[str] = netns.listnetns()
    return names


def namespace_path(name: str) -> Path:
    return Path(netns.NETNS_RUN_DIR, name)


def enter(namespace: Path) -> None:
    """Move this thread, and the threads and programs that it starts from now on."""
    netns.setns(str(namespace), flags=0)


@contextmanager
def inside(namespace: Path | None) -> Iterator[IPRoute]:
    """Move this thread, and the programs that it starts, into a namespace; None is its own."""
    netns.pushns()
    try:
        if namespace is not None:
            enter(namespace)
        with IPRoute() as ip:
            yield ip
    except NetlinkError as error:
        raise KaonError(f"The kernel refused a network change: {error.args[-1]}.") from error
    finally:
        netns.popns()


def kernel_has_openvswitch() -> bool:
    """Asking loads the module."""
    try:
        with GenericNetlinkSocket() as netlink:
            netlink.discovery("ovs_datapath")
    except NetlinkError:
        return False
    return True


def add_veth(ip: IPRoute, name: str, peer: str, peer_namespace: Path, **peer_options: str) -> None:
    """Make both ends in one request, so that neither can be left in the wrong namespace."""
    with peer_namespace.open("rb") as file:
        far_end = {"ifname": peer, "net_ns_fd": file.fileno(), **peer_options}
        ip.link("add", ifname=name, kind="veth", peer=far_end)


def finish_checksums(device: str) -> None:
    """The userspace datapath reads raw frames: with offload on, ping works and TCP does not."""
    programs.run("ethtool", "-K", device, "tx", "off")


def disable_ipv6(device: str) -> None:
    """Keep the kernel from talking on a device. `default` covers the ones yet to be made."""
    setting = Path("/proc/sys/net/ipv6/conf", device, "disable_ipv6")
    if setting.exists():  # not on a kernel without IPv6
        setting.write_text("1")
