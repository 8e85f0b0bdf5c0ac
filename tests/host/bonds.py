"""Rewires host1's cable to one of the fabric's segments as a bond, for the length of a block."""

from contextlib import contextmanager

from kaon.host import network, programs
from kaon.lab import nodes
from kaon.state import StateDir
from tests.support.probe import switch_of
from tests.support.traffic import namespace


def ip(lab, node, *commands):
    with namespace(lab, node):
        for command in commands:
            programs.run("ip", *command.split())


@contextmanager
def second_cable(lab, segment):
    """Yields the host's two devices on the segment."""
    host, spare = nodes.Lab(StateDir(lab.server.state_dir)).node("host1"), f"{segment}b"
    with namespace(lab, "fabric") as links:
        network.add_veth(links, spare, spare, host.namespace_path)
        network.finish_checksums(spare)
    ip(lab, "fabric", f"link set {spare} master {segment} up")
    with namespace(lab, "host1"):
        network.finish_checksums(spare)
    ip(lab, "host1", f"link set {spare} arp off up")
    try:
        yield segment, spare
    finally:
        ip(lab, "host1", f"link delete {spare}")


@contextmanager
def switch_bond(lab, segment):
    """Open vSwitch's own, with one member active."""
    switch, bridge, bond = switch_of(lab, "host1"), f"br-{segment}", f"bond-{segment}"
    with second_cable(lab, segment) as members:
        switch.vsctl("del-port", segment, "--", "add-bond", bridge, bond, *members)
        try:
            yield members
        finally:
            switch.vsctl("del-port", bond, "--", "add-port", bridge, segment)


@contextmanager
def linux_bond(lab, segment):
    """Yields the bond and its members, of which the first is active. It is on no bridge yet."""
    switch, bond = switch_of(lab, "host1"), f"bond-{segment}"
    with second_cable(lab, segment) as members:
        switch.vsctl("del-port", segment)
        ip(lab, "host1", f"link add {bond} up type bond mode active-backup miimon 100")
        for member in members:
            ip(lab, "host1", f"link set {member} down", f"link set {member} master {bond}")
        try:
            yield bond, members
        finally:
            switch.vsctl("--if-exists", "del-port", bond)
            ip(lab, "host1", f"link delete {bond}", f"link set {segment} up")
            switch.vsctl("add-port", f"br-{segment}", segment)
