"""A guarantee's share of a flooded link on the kernel datapath, with the uplinks that servers have.

The machine's clock counts instructions, so these rates do not depend on how fast it is emulated.
"""

import pytest

from tests.bandwidth.helpers import Policy
from tests.doctor.helpers import Doctor
from tests.host import queues
from tests.host.bonds import ip, linux_bond, switch_bond
from tests.host.contest import NETWORKS, contest, contestants, slow_down
from tests.support.lab import lab_beside_server
from tests.support.probe import Udp, apply_changes, booting, expect, switch_of
from tests.support.traffic import namespace
from tests.support.waiting import eventually

LINK, GUARANTEE = 10, 8  # Mbit/s
FLOOD = ["--udp", "--bitrate=14M"]
HOST1 = "198.18.0.1/24"


@pytest.fixture(scope="module")
def lab(lab_tools):
    with lab_beside_server() as lab:
        lab.up()
        slow_down(lab, LINK)
        with booting(lab) as boot:
            lab.contestants = {segment: contestants(lab, boot, segment) for segment in NETWORKS}
            lab.policy = Policy.guaranteeing(lab.admin, GUARANTEE * 1000)
            apply_changes(lab)
            yield lab


def guarantee(lab, segment):
    lab.admin.update("port", lab.contestants[segment][0].port, qos_policy_id=lab.policy.id)


def measure(lab, segment):
    port, rival, sink = lab.contestants[segment]
    expect(lab, [Udp(port, sink, 4), Udp(rival, sink, 4)])
    rate = contest(port, rival, sink, FLOOD, seconds=3, warm_up_seconds=1)
    print(f"{segment}: {rate:.1f} Mbit/s")
    return rate


def check_share(lab, segment, *nics):
    guarantee(lab, segment)
    with namespace(lab, "host1"):
        for nic in nics:
            [(rate, share)] = eventually(lambda nic=nic: queues.shares(nic)).items()
            assert (rate, share.ceiling) == (f"{GUARANTEE}Mbit", f"{LINK}Mbit")
    assert measure(lab, segment) >= 0.8 * GUARANTEE
    assert "guarantee-unenforced" not in Doctor(lab.admin).checks()


@pytest.mark.parametrize("segment", NETWORKS)
def test_a_guarantee_holds_where_a_flood_would_win(lab, segment):
    lab.admin.update("port", lab.contestants[segment][0].port, qos_policy_id=None)
    assert measure(lab, segment) < 0.5 * GUARANTEE
    check_share(lab, segment, segment)


@pytest.mark.parametrize("segment", NETWORKS)
def test_on_each_member_of_a_bond_of_open_vswitch(lab, segment):
    with switch_bond(lab, segment) as members:
        for member in members:
            switch_of(lab, "host1").appctl("bond/set-active-member", f"bond-{segment}", member)
            check_share(lab, segment, *members)


def test_on_a_linux_bond_after_a_member_fails(lab):
    with linux_bond(lab, "physnet1") as (bond, members):
        switch_of(lab, "host1").vsctl("add-port", "br-physnet1", bond)
        check_share(lab, "physnet1", *members)
        ip(lab, "host1", f"link set {members[0]} down")
        check_share(lab, "physnet1", members[1])


def test_from_an_address_on_the_nic_itself(lab):
    """Where OVN 23.03 resets the qdisc when a port changes."""
    switch = switch_of(lab, "host1")
    switch.vsctl("del-port", "underlay")
    ip(lab, "host1", f"address delete {HOST1} dev br-underlay", "link set underlay arp on")
    try:
        ip(lab, "host1", f"address add {HOST1} dev underlay")
        ip(lab, "host2", "neighbour flush all")
        check_share(lab, "underlay", "underlay")
        lab.admin.update("port", lab.contestants["underlay"][1].port, name="changed")
        apply_changes(lab)
        check_share(lab, "underlay", "underlay")
    finally:
        ip(lab, "host1", "address flush dev underlay", "link set underlay arp off")
        switch.vsctl("add-port", "br-underlay", "underlay")
        ip(lab, "host1", f"address add {HOST1} dev br-underlay")
        ip(lab, "host2", "neighbour flush all")


def test_from_a_vlan_device_on_a_linux_bond_and_from_a_bridge_over_that(lab):
    far = switch_of(lab, "host2")
    far.vsctl("set", "Port", "br-underlay", "tag=9")
    ip(lab, "host1", f"address delete {HOST1} dev br-underlay")
    try:
        with linux_bond(lab, "underlay") as (bond, members):
            ip(lab, "host2", "neighbour flush all")
            ip(lab, "host1", f"link add vlan9 link {bond} up type vlan id 9")
            ip(lab, "host1", f"address add {HOST1} dev vlan9")
            check_share(lab, "underlay", *members)

            ip(lab, "host1", f"address delete {HOST1} dev vlan9")
            eventually(lambda: "guarantee-unenforced" in Doctor(lab.admin).checks())
            ip(lab, "host1", "link add tunnels up type bridge", "link set vlan9 master tunnels")
            ip(lab, "host1", f"address add {HOST1} dev tunnels")
            ip(lab, "host2", "neighbour flush all")
            check_share(lab, "underlay", *members)
            ip(lab, "host1", "link delete tunnels")
    finally:
        ip(lab, "host1", f"address add {HOST1} dev br-underlay")
        far.vsctl("clear", "Port", "br-underlay", "tag")
        ip(lab, "host2", "neighbour flush all")
