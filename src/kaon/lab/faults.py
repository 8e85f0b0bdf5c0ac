"""Failures that give no warning, as real ones do not."""

import os
import signal
from contextlib import suppress

from kaon.errors import KaonError
from kaon.host import network, programs
from kaon.host.daemons import GRACE, wait_until
from kaon.lab import fabric, internet
from kaon.lab.datapath import Datapath
from kaon.lab.nodes import FABRIC, UPSTREAM_NAMES, Lab, Node


def set_uplinks(lab: Lab, name: str, *, working: bool) -> None:
    """Take a host's or an upstream router's cables off the physnets, or put them back.

    They keep their carrier, so only BFD can tell. A host's tunnels go on working.
    """
    lab.require_up()
    node = lab.node(name)
    if name not in UPSTREAM_NAMES:
        node = lab.host(name)
    elif not node.exists():
        raise KaonError(f"The lab has no {name}. Start it with `kaon lab upstream`.")
    with network.inside(lab.node(FABRIC).namespace_path) as ip:
        for physnet in fabric.PHYSNETS:
            for cable in ip.link_lookup(ifname=f"{name}-{physnet}"):
                bridge = ip.link_lookup(ifname=physnet)[0] if working else 0
                ip.link("set", index=cable, master=bridge)
    if name in UPSTREAM_NAMES:  # as its routing protocol would, it stops attracting replies
        internet.set_link(node, working=working)


def set_tunnels(lab: Lab, name: str, *, working: bool) -> None:
    """The same for the cable that carries a host's tunnels."""
    host = lab.host(name)
    with network.inside(lab.node(FABRIC).namespace_path) as ip:
        bridge = ip.link_lookup(ifname=fabric.UNDERLAY)[0] if working else 0
        ip.link("set", ifname=f"{host.name}-{fabric.UNDERLAY}", master=bridge)


def repair(lab: Lab, name: str) -> None:
    set_uplinks(lab, name, working=True)
    if name not in UPSTREAM_NAMES:
        set_tunnels(lab, name, working=True)


def kill(lab: Lab, host: Node) -> None:
    """As a power cut would: the host cannot give up its ports or remove its chassis."""
    for pid in host.processes():
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not host.processes(), GRACE)
    if lab.datapath is Datapath.KERNEL:  # which would go on forwarding by the flows that it has
        with network.inside(host.namespace_path):
            programs.run("ovs-dpctl", "del-flows", "system@ovs-system")
