"""Under Neutron the cloud works as the fill says, or the other scenarios would prove nothing."""

from tests.support.traffic import INTERNET
from tests.support.waiting import eventually


def test_packets_go_where_the_fill_lets_them(cloud):
    lab, made = cloud.lab, cloud.made
    web, db = made["p-web"], made["p-db"]
    floating = made["fip-web"]["floating_ip_address"]
    for source, target in (web, db), (web, made["p-vlan"]), (db, INTERNET), ("internet", floating):
        eventually(lambda: lab.pings(source, target), what=f"{target} to answer")  # noqa: B023
    assert not lab.pings(made["p-stranger"], db)
