"""A new term writes the changes that wait before it has read OVN, where that is safe."""

import json
import os
import signal
from contextlib import closing, contextmanager

import pytest

from kaon.store import marks
from kaon.store.database import Database
from tests.support import routers
from tests.support.ovn import TRANSACT, OwnOvn, logged
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("ovn_tools")

ALL_PORTS = {"op": "select", "table": "Logical_Switch_Port", "where": [], "columns": ["_uuid"]}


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


class Start:
    """The transactions of a term until it was in step, as OVN received them."""

    def __init__(self):
        self.transactions = []

    def place_of(self, verb, uuid):
        """That of the one write which does this to the row."""
        [place] = (
            place
            for place, operations in enumerate(self.transactions)
            if any(each["op"] == verb and uuid in json.dumps(each) for each in operations)
        )
        return place

    @property
    def reading_ports(self):
        return self.transactions.index([ALL_PORTS])


@contextmanager
def between_terms(ovn):
    """The block's changes wait for a new controller."""
    ovn.wait_until(pending=0, trouble=None)
    start = Start()
    with (ovn.directory / "nb.log").open() as log, ovn.writes():
        with ovn.controller_paused():
            terms = len(logged(ovn.server, "leading OVN"))
            yield start
            log.seek(0, os.SEEK_END)
            os.kill(ovn.controller_pid, signal.SIGKILL)
        eventually(lambda: len(logged(ovn.server, "leading OVN")) > terms)
        text = log.read()
    for request in TRANSACT.finditer(text):
        start.transactions.append(json.JSONDecoder().raw_decode(text, request.end())[0][1:])


def row_id(ovn, port):
    return ovn.row("Logical_Switch_Port", port["id"])["_uuid"]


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
