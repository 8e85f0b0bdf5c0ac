"""Real hosts answer heartbeats, and one that hangs is seen to."""

from kaon.host.daemons import Daemon
from tests.support.lab import lab_beside_server
from tests.support.ovn import Ovn, paused
from tests.support.probe import switch_of
from tests.support.waiting import eventually


def test_a_host_that_hangs_is_dead_until_it_goes_on(lab_tools):
    with lab_beside_server(config="[DEFAULT]\nagent_down_time = 2\n") as lab:
        lab.up(hosts=1)

        def alive():
            [agent] = lab.admin.list("agent")
            return agent["alive"]

        eventually(alive)
        Ovn(lab.server).sync("hv")
        with paused(eventually(Daemon(switch_of(lab, "host1").run_dir, "ovn-controller").pid)):
            eventually(lambda: not alive())
        eventually(alive)
        Ovn(lab.server).settle()
