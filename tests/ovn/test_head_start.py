"""A new term writes the changes that wait before it has read OVN, where that is safe."""

from contextlib import closing

import pytest

from kaon.store import marks
from kaon.store.database import Database
from tests.ovn.terms import between_terms, row_id
from tests.support import routers
from tests.support.ovn import OwnOvn, logged

pytestmark = pytest.mark.usefixtures("ovn_tools")


@pytest.fixture(scope="module")
def served(ovn_tools):
    with OwnOvn(northd=False) as own, own.served() as ovn:
        yield ovn


@pytest.fixture
def ovn(served):
    yield served
    served.settle()
    assert "Traceback" not in served.server.log
    assert not logged(served.server, "OVN refused an object")


def test_ports_go_before_the_rest_is_read_and_routers_before_the_first_pass(ovn, admin):
    network = admin.network("10.0.0.0/24")
    renamed, deleted, harmed = (admin.port(network) for _ in range(3))
    ovn.settle()
    gone = row_id(ovn, deleted)
    with between_terms(ovn) as start:
        new = admin.port(admin.network("10.0.1.0/24"))
        admin.update("port", renamed, name="renamed")
        admin.delete("port", deleted)
        router = admin.create("router")
        ovn.nbctl("clear", "Logical_Switch_Port", harmed["id"], "port_security")
    early = {
        start.place_of("insert", new["id"]),
        start.place_of("update", row_id(ovn, renamed)),
        start.place_of("delete", gone),
    }
    assert max(early) < start.reading_ports < start.place_of("insert", router["id"])
    assert start.place_of("insert", router["id"]) < start.place_of("update", row_id(ovn, harmed))


@pytest.mark.parametrize("is_distributed", [False, True])
def test_a_floating_ip_goes_before_the_rest_is_read_unless_it_may_be_distributed(is_distributed):
    config = f"[ovn]\nenable_distributed_floating_ip = {is_distributed}\n"
    with OwnOvn(northd=False) as own, own.served(config=config) as ovn:
        inside, outside = (
            ovn.admin.network("10.0.0.0/24"),
            routers.external(ovn.admin, "192.0.2.0/24"),
        )
        routers.new_router(ovn.admin, routers.gateway(outside), inside=[inside])
        port = ovn.admin.port(inside)
        with between_terms(ovn) as start:
            floating = routers.floating_ip(ovn.admin, outside, port)
        assert (start.place_of("insert", floating["id"]) > start.reading_ports) == is_distributed
        ovn.settle()


def test_a_port_whose_switch_ovn_has_lost_waits_for_the_first_pass(ovn, admin):
    network, _ = admin.network("10.0.0.0/24"), admin.network()
    with between_terms(ovn) as start:
        port = admin.port(network)
        ovn.nbctl("ls-del", f"neutron-{network['id']}")
    assert start.reading_ports < start.place_of("insert", port["id"])


def test_nothing_goes_ahead_of_folded_marks(ovn, admin):
    network = admin.network("10.0.0.0/24")
    with between_terms(ovn) as start, closing(Database(ovn.server.database)) as database:
        admin.update("network", network, mtu=1300)
        database.write(lambda tx: marks.fold(tx, kept=[]))
        port = admin.port(network)
    assert start.reading_ports < start.place_of("insert", port["id"])
