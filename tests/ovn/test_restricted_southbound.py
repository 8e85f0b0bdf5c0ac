"""An operator's own OVN may let Kaon only read the southbound database."""

import pytest

from kaon.host import programs
from tests.ovn.test_neighbours import STRANGER, Street
from tests.support.ovn import Chassis, Ovn, OwnOvn, logged
from tests.support.server import Server
from tests.support.waiting import eventually


@pytest.mark.parametrize("restriction", ["read-only", "role=ovn-controller"])
def test_what_may_not_be_removed_holds_nothing_up(ovn_tools, restriction):
    with OwnOvn() as own:
        restricted = own.directory / "restricted.sock"
        own_sb = Ovn(None, own.directory)
        own_sb.sbctl("set-connection", restriction, f"punix:{restricted}")
        remotes = "db:OVN_Southbound,SB_Global,connections"
        programs.run(
            "ovs-appctl", "-t", own.directory / "sb.ctl", "ovsdb-server/add-remote", remotes
        )
        eventually(restricted.exists)
        addresses = "--ovn-nb", own.address("nb"), "--ovn-sb", f"unix:{restricted}"
        with Server(*addresses, ovn="auto", config="[DEFAULT]\nagent_down_time = 3") as server:
            ovn = Ovn(server, own.directory)
            chassis = Chassis(ovn).register()
            chassis.fall_silent()
            chassis.wait_until(alive=False)
            ovn.admin.delete("agent", chassis.agent)
            eventually(lambda: logged(server, "OVN refused to remove a chassis"))
            street = Street(ovn)
            street.learn(street.port["fixed_ips"][0]["ip_address"], STRANGER)
            eventually(lambda: logged(server, "OVN refused to forget a neighbour's old MAC"))
            ovn.admin.create("network")
            ovn.settle()
            assert not logged(server, "OVN is not being kept in step")
