"""What one TCP stream gets of a 50 Mbit/s link that another port floods, with a guarantee of 40."""

import os

from benchmarks.measuring import Figure
from kaon.host import programs
from tests.bandwidth.helpers import Policy
from tests.host import queues
from tests.host.contest import CUBIC, NETWORKS, contest, contestants, slow_down
from tests.support.lab import lab_beside_server
from tests.support.needs import unavailable
from tests.support.probe import apply_changes, booting
from tests.support.traffic import namespace
from tests.support.waiting import eventually

LINK, GUARANTEE = 50, 40  # Mbit/s
SECONDS, WARM_UP_SECONDS = 6, 2
RIVALS = {
    "4 TCP streams": ["--parallel=4", CUBIC],
    "a 70 Mbit/s UDP flood": ["--udp", "--bitrate=70M"],
}


def under_load():
    """Rates are of TCP's payload, while the guarantee counts whole frames."""
    if os.geteuid() != 0 or programs.missing(["iperf3"]):
        unavailable("the lab needs root, and this measurement iperf3")
    with lab_beside_server() as lab:
        lab.up()
        slow_down(lab, LINK)
        policy = Policy.guaranteeing(lab.admin, GUARANTEE * 1000)
        for segment in NETWORKS:
            with booting(lab) as boot:
                yield from _on_segment(lab, boot, segment, policy)


def _on_segment(lab, boot, segment, policy):
    guests = contestants(lab, boot, segment)
    apply_changes(lab)
    without = {
        name: contest(*guests, flood, SECONDS, WARM_UP_SECONDS) for name, flood in RIVALS.items()
    }
    lab.admin.update("port", guests[0].port, qos_policy_id=policy.id)
    with namespace(lab, "host1"):
        eventually(lambda: queues.shares(segment), what="the port's share")
    for name, flood in RIVALS.items():
        what = f"{NETWORKS[segment]['provider:network_type']}, against {name}"
        rate = contest(*guests, flood, SECONDS, WARM_UP_SECONDS)
        yield Figure(f"{what}: no guarantee", without[name], unit="Mbit/s")
        yield Figure(f"{what}: {GUARANTEE} guaranteed", rate, unit="Mbit/s")
        yield Figure("  short of the guarantee", max(0, 100 - 100 * rate / GUARANTEE), 20, "%")
