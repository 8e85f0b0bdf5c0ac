import uuid

import pytest

from kaon.host import network, programs


@pytest.fixture
def devices(lab_tools):
    """The test runs in a namespace of its own, with the veth pair eth0 and eth1."""
    name = f"kaon-htb-{uuid.uuid4().hex[:8]}"
    programs.run("ip", "netns", "add", name)
    try:
        with network.inside(network.namespace_path(name)) as ip:
            network.disable_ipv6("default")
            ip.link("add", ifname="eth0", kind="veth", peer="eth1")
            for device in "eth0", "eth1":
                ip.link("set", ifname=device, state="up")
            yield ip
    finally:
        programs.run("ip", "netns", "delete", name)
