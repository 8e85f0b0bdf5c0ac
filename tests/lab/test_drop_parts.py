"""A cloud that grows large moves its ports into the parts of the group that drops."""

import re
import signal

from kaon.ovn.desired import DROP_PARTS
from tests.support.lab import lab_beside_server
from tests.support.ovn import Ovn


def answered(ping):
    """Ends it, and returns the numbers of the replies."""
    ping.send_signal(signal.SIGINT)
    output = ping.stdout.read()
    assert "packets transmitted" in output
    return sorted(map(int, re.findall(r"icmp_seq=(\d+) ttl", output)))


def test_no_packet_is_lost_or_let_through_meanwhile(lab_tools):
    with lab_beside_server() as lab:
        lab.up()
        admin, ovn = lab.admin, Ovn(lab.server)
        network = admin.network("10.0.0.0/24")
        source, allowed = (lab.guest(network, host) for host in ("host1", "host2"))
        shut = lab.guest(network, "host2", security_groups=[])
        admin.create("log", resource_type="security_group", target_id=shut["id"], event="DROP")
        lab.wait_for_ovn()
        lab.wait_for_ping(source, allowed)
        groups_before = {row["_uuid"] for row in ovn.rows("Port_Group")}

        def pinging(port):
            address = port["fixed_ips"][0]["ip_address"]
            return lab.background(source, "ping", "-nO", "-i0.02", "-w200", address)

        with pinging(allowed) as passing, pinging(shut) as dropped:
            for ping in passing, dropped:
                assert any("icmp_seq" in line for line in ping.stdout)
            # In place of 2,000 ports: the controller takes any row of the parts for a start.
            label = f'external_ids:"kaon:owner"="{DROP_PARTS}"'
            ovn.nbctl("create", "Port_Group", "name=start", label)
            lab.wait_for_ovn()
            lab.wait_for_ping(source, allowed)
            passed, leaked = answered(passing), answered(dropped)

        assert passed == list(range(passed[0], passed[-1] + 1))
        assert leaked == []
        assert ovn.row("Port_Group", "neutron_pg_drop")["ports"] == []
        assert {row["_uuid"] for row in ovn.rows("Port_Group")} > groups_before
        assert ovn.parse_errors() == []
        traced = lab.kaon("trace", source["id"], shut["id"]).stdout
        assert "has port security and no security group" in traced
