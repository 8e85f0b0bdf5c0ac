"""Under Neutron the cloud works as the fill says, or the other scenarios would prove nothing."""

from tests.support import traffic
from tests.support.traffic import INTERNET
from tests.support.waiting import eventually


def test_packets_go_where_the_fill_lets_them(cloud):
    lab, made = cloud.lab, cloud.made
    web, db = made["p-web"], made["p-db"]
    floating = made["fip-web"]["floating_ip_address"]
    for source, target in (web, db), (web, made["p-vlan"]), (db, INTERNET), ("internet", floating):
        eventually(lambda: lab.pings(source, target), what=f"{target} to answer")  # noqa: B023
    assert not lab.pings(made["p-stranger"], db)


def test_a_floating_ip_is_distributed_and_another_forwards_a_port(cloud):
    lab, made = cloud.lab, cloud.made
    [nat] = cloud.ovn.rows("NAT", f"external_ip={made['fip-web']['floating_ip_address']}")
    assert nat["external_mac"]
    with traffic.serving(lab, made["p-vlan"]):
        shared = made["fip-shared"]["floating_ip_address"]
        traffic.wait_for_sources(lab, "internet", shared, INTERNET, count=1)
