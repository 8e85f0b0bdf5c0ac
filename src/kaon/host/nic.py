"""A port's NIC on a host, with the names and external IDs that os-vif gives it."""

from dataclasses import dataclass
from pathlib import Path

from kaon.errors import KaonError
from kaon.host import network
from kaon.host.switch import Switch, external_ids


def device_name(port_id: str) -> str:
    return f"tap{port_id[:11]}"


@dataclass(frozen=True)
class Nic:
    port_id: str
    mac: str
    mtu: int
    bridge: str

    @property
    def device(self) -> str:
        return device_name(self.port_id)


def plug(switch: Switch, nic: Nic, netns: str | None) -> str:
    """Make a veth into `netns`, or a tap if that is None, and return the guest's device.

    A NIC that is already there is kept; one that cannot be finished is removed.
    """
    existing = _guest_device(switch, nic, netns)
    guest_device = existing or _create(switch, nic, netns)
    try:
        _configure(switch, nic, netns, guest_device)
        _attach(switch, nic)
    except BaseException:
        if not existing:
            unplug(switch, nic.port_id)
        raise
    return guest_device


def unplug(switch: Switch, port_id: str) -> bool:
    """Remove the port's NIC, and return whether there was one."""
    device = device_name(port_id)
    attached = bool(switch.get("Interface", device, "name"))
    try:
        switch.vsctl("--if-exists", "del-port", device)
    finally:
        deleted = delete_device(switch.namespace(), port_id)
    return attached or deleted


def delete_device(namespace: Path | None, port_id: str) -> bool:
    """Delete the port's tap, or both ends of its veth, and return whether there was one."""
    with network.inside(namespace) as ip:
        indexes = ip.link_lookup(ifname=device_name(port_id))
        for index in indexes:
            ip.link("del", index=index)
    return bool(indexes)


def is_in_userspace(switch: Switch, nic: Nic) -> bool:
    """That datapath forwards a guest's unfinished checksums as they are."""
    return switch.get("Bridge", nic.bridge, "datapath_type") == "netdev"


def _guest_device(switch: Switch, nic: Nic, netns: str | None) -> str | None:
    """The guest's end of a NIC that was made earlier, in the form that is asked for now."""
    with network.inside(switch.namespace()) as ip:
        if not ip.link_lookup(ifname=nic.device):
            return None
        (link,) = ip.link("get", ifname=nic.device)
    if netns is None and link.get(("linkinfo", "kind")) == "tun":
        return nic.device
    if netns is not None:
        with network.inside(network.namespace_path(netns)) as ip:
            for peer in ip.get_links():
                if (peer.get("address"), peer.get("link")) == (nic.mac, link["index"]):
                    return str(peer.get("ifname"))
    raise KaonError(
        f"Port {nic.port_id} is already plugged in another way, as {nic.device}. "
        f"First run: kaon unplug {nic.port_id}"
    )


def _create(switch: Switch, nic: Nic, netns: str | None) -> str:
    if netns is None:
        with network.inside(switch.namespace()) as ip:
            ip.link("add", ifname=nic.device, kind="tuntap", mode="tap")
        return nic.device
    guest = network.namespace_path(netns)
    with network.inside(guest) as ip:
        taken = {link.get("ifname") for link in ip.get_links()}
    name = next(f"eth{n}" for n in range(len(taken) + 1) if f"eth{n}" not in taken)
    with network.inside(switch.namespace()) as ip:
        network.add_veth(ip, nic.device, name, guest, address=nic.mac)
    return name


def _configure(switch: Switch, nic: Nic, netns: str | None, guest_device: str) -> None:
    userspace = is_in_userspace(switch, nic)
    with network.inside(switch.namespace()) as ip:
        # On the userspace datapath the host's kernel hears the guest too, and must not answer.
        network.disable_ipv6(nic.device)
        ip.link("set", ifname=nic.device, arp=False)
        if netns is None:
            ip.link("set", ifname=nic.device, address=nic.mac)
        ip.link("set", ifname=nic.device, mtu=nic.mtu, state="up")
    if netns is not None:
        with network.inside(network.namespace_path(netns)) as ip:
            if userspace:
                network.finish_checksums(guest_device)
            ip.link("set", ifname=guest_device, mtu=nic.mtu, state="up")


def _attach(switch: Switch, nic: Nic) -> None:
    ids = {"iface-id": nic.port_id, "iface-status": "active", "attached-mac": nic.mac}
    add = ["--may-exist", "add-port", nic.bridge, nic.device]
    switch.vsctl(*add, "--", "set", "Interface", nic.device, *external_ids(ids))
    # ovs-vsctl exits 0 even when the switch cannot open the device.
    if error := switch.get("Interface", nic.device, "error"):
        raise KaonError(f"Open vSwitch cannot use {nic.device}: {error}")
