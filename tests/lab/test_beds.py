"""The lab really runs on the OVN and the datapath that were asked for."""

import pytest

from kaon.host import network, programs
from kaon.host.daemons import Daemon
from tests.support.beds import ON_KERNEL_DATAPATH, installed_release, release_in
from tests.support.lab import refused
from tests.support.waiting import eventually

pytestmark = pytest.mark.kernel


def test_the_running_daemons_are_of_the_release_on_the_path(lab):
    # By its process, since a host that was killed leaves its old sockets behind.
    controller = Daemon(lab.run_dir("host1"), "ovn-controller")
    sockets = [
        lab.server.state_dir / "ovn/northd.ctl",
        controller.directory / f"ovn-controller.{eventually(controller.pid)}.ctl",
    ]
    versions = [programs.run("ovn-appctl", "-t", socket, "version") for socket in sockets]
    assert list(map(release_in, versions)) == [installed_release()] * 2


def test_a_lab_keeps_its_datapath(lab):
    own, other = ("system", "userspace") if ON_KERNEL_DATAPATH else ("netdev", "kernel")
    cause = "`kaon lab down` first" if network.kernel_has_openvswitch() else "no openvswitch module"
    assert cause in refused(lab.kaon("lab", "up", "--datapath", other))
    datapaths = lab.output("host1", "ovs-appctl", "dpctl/dump-dps")
    assert [name.partition("@")[0] for name in datapaths.split()] == [own]
