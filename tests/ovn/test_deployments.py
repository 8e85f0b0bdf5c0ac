"""Restarts, outages, several servers, and OVN that an operator runs."""

import shlex
import signal

import pytest

from tests.support.ovn import Chassis, OwnOvn, logged, wait_for_status
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("ovn_tools")


def active_port(ovn):
    """The whole round: a host becomes an agent, a port reaches OVN, and its claim comes back."""
    chassis = Chassis(ovn).register()
    network = ovn.admin.network("10.0.0.0/24", "fd00::/64")
    options = [{"opt_name": "mtu", "opt_value": "1300"}]
    fields = {"binding:host_id": chassis.host, "dns_name": "db", "extra_dhcp_opts": options}
    port = ovn.admin.port(network, fields)
    assert port["binding:vif_type"] == "ovs"
    chassis.claim(port)
    wait_for_status(ovn.admin, port, "ACTIVE")
    return chassis, ovn.admin.show("port", port)


def terms(ovn):
    return len(logged(ovn.server, "leading OVN"))


def test_a_restart_writes_nothing_and_sees_what_hosts_did_meanwhile():
    with OwnOvn() as own, own.served() as ovn:
        (_, kept), (chassis, unplugged) = active_port(ovn), active_port(ovn)
        ovn.server.stop()
        chassis.release(unplugged)
        with ovn.writes() as transactions:
            ovn.server.start()
            wait_for_status(ovn.admin, unplugged, "DOWN")  # hosts are heard after the full pass
        assert transactions == []
        assert ovn.admin.show("port", kept) == kept
        assert ovn.diff() == []


def test_the_api_works_while_ovn_is_down_and_ovn_catches_up():
    with OwnOvn() as own, own.served() as ovn:
        chassis, doomed = active_port(ovn)
        own.stop()
        ovn.admin.delete("port", doomed)
        port = ovn.admin.port(ovn.admin.network("10.0.0.0/24"), {"binding:host_id": chassis.host})
        assert (port["binding:vif_type"], port["status"]) == ("ovs", "DOWN")
        assert ovn.admin.request("GET", "/v2.0/kaon/ovn-diff").refusal == (503, "OvnUnreachable")
        own.start()
        ovn.settle()
        assert [row["name"] for row in ovn.rows("Logical_Switch_Port")] == [port["id"]]

        # Even from nothing, as after the loss of OVN's disk.
        before = ovn.contents() | {"NB_Global": None}
        own.stop()
        (own.directory / "nb.db").unlink()
        own.start()
        ovn.settle()
        assert ovn.contents() | {"NB_Global": None} == before


def test_a_new_database_refuses_to_empty_a_populated_ovn_until_told_to():
    with OwnOvn(northd=False) as own:
        with own.served() as first:
            first.admin.port(first.admin.network("10.0.0.0/24"))
            first.settle()
        before = first.contents()
        with own.served() as second:
            network = second.admin.network()
            refusal = second.admin.request("GET", "/v2.0/kaon/ovn-diff")
            assert refusal.refusal == (409, "OvnInUse")
            eventually(lambda: "another Kaon database" in second.server.log)
            assert second.contents() == before

            remedy = refusal.message.split("`")[1]
            second.nbctl(*shlex.split(remedy)[1:])
            second.settle()
            assert [s["name"] for s in second.rows("Logical_Switch")] == [
                f"neutron-{network['id']}"
            ]


def test_one_of_two_servers_leads_and_the_other_takes_over(postgres):
    database = postgres.new_database()
    with OwnOvn() as own, own.served(database=database) as first:
        first.settle()
        with own.served(database=database) as second:
            chassis, port = active_port(second)
            assert (terms(first), terms(second)) == (1, 0)

            first.server.stop(signal.SIGKILL)
            second.admin.network()
            second.settle()
            chassis.release(port)
            wait_for_status(second.admin, port, "DOWN")
            assert terms(second) == 1


def test_own_ovn_is_reached_over_tcp():
    with OwnOvn("--remote=ptcp:0:127.0.0.1") as own, own.served("tcp") as ovn:
        active_port(ovn)
        ovn.settle()
