"""A new term makes ports ACTIVE before its first pass. All bad news waits for the end of that."""

import itertools
import sqlite3
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest

from kaon.networking.model.metadata import HEARTBEAT_KEY, SERVED_PREFIX
from kaon.ovn import southbound
from kaon.ovn.capabilities import Capabilities
from kaon.ovn.early_status import EarlyStatus
from kaon.ovn.metadata_agents import MetadataAgents
from kaon.ovsdb.client import Client
from kaon.settings import Settings
from kaon.store import marks
from kaon.store.database import Database
from tests.ovn.terms import between_terms, row_id
from tests.support.metadata import AGENT
from tests.support.nova import PLUGGED, in_catalog, of_new_server
from tests.support.ovn import Chassis, OwnOvn, logged, wait_for_status
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("ovn_tools")

# The leader's trouble is that it is starting, until it is in step.
WITNESS = """
CREATE TABLE early (id, value);
CREATE TRIGGER early_port AFTER UPDATE OF status ON ports
WHEN old.status != new.status AND (SELECT trouble FROM ovn_leader) IS NOT NULL
BEGIN INSERT INTO early VALUES (new.id, new.status); END;
CREATE TRIGGER early_agent AFTER UPDATE OF alive ON agents
WHEN old.alive AND NOT new.alive AND (SELECT trouble FROM ovn_leader) IS NOT NULL
BEGIN INSERT INTO early VALUES (new.id, 'dead'); END;
"""
KEYS = itertools.count(1)


@pytest.fixture(scope="module")
def served(ovn_tools):
    config = "[DEFAULT]\nagent_down_time = 3600\n[ovn]\novn_metadata_enabled = True\n"
    with OwnOvn(northd=False) as own, own.served(config=config) as ovn:
        with store(ovn) as connection:
            connection.executescript(WITNESS)
        yield ovn


@pytest.fixture
def ovn(served):
    with store(served) as connection:
        connection.execute("DELETE FROM early")
    yield served
    served.settle()
    assert "Traceback" not in served.server.log
    assert not logged(served.server, "OVN refused an object")


@contextmanager
def store(ovn):
    path = ovn.server.state_dir / "kaon.db"
    with closing(sqlite3.connect(path, timeout=30)) as connection, connection:
        yield connection


def early(ovn):
    """What was stored of ports and hosts while a term started."""
    with store(ovn) as connection:
        return dict(connection.execute("SELECT * FROM early"))


def new_port(ovn, network, chassis, **fields):
    return ovn.admin.port(network, of_new_server() | {"binding:host_id": chassis.host} | fields)


def plug(ovn, port, chassis):
    """Writes what northd and the host would."""
    ovn.sbctl(
        *["--id=@c", "get", "Chassis", chassis.id],
        *["--", "--id=@d", "create", "Datapath_Binding", f"tunnel_key={next(KEYS)}"],
        *["--", "create", "Port_Binding", f"logical_port={port['id']}", "datapath=@d"],
        *["tunnel_key=1", "chassis=@c", "up=true"],
    )


def label(ovn, chassis, key):
    ovn.sbctl("set", "Chassis_Private", chassis.id, f'external_ids:"{key}"="0"')


def test_a_port_goes_up_before_ovn_is_read_and_nothing_goes_down(ovn, admin):
    network, host, lost = admin.network("10.0.0.0/24"), *(Chassis(ovn).register() for _ in "ab")
    booted, unplugged, misplaced = (new_port(ovn, network, host) for _ in range(3))
    disabled = new_port(ovn, network, host, admin_state_up=False)
    stranded = new_port(ovn, network, lost)
    for port, chassis in (unplugged, host), (stranded, lost):
        plug(ovn, port, chassis)
        wait_for_status(admin, port, "ACTIVE")
    with in_catalog(admin) as nova:
        with between_terms(ovn) as start:
            ovn.nbctl("clear", "Logical_Switch_Port", booted["id"], "port_security")
            for port, chassis in (booted, host), (disabled, host), (misplaced, lost):
                plug(ovn, port, chassis)
            host.release(unplugged)
            lost.release(stranded)
        assert early(ovn) == {booted["id"]: "ACTIVE"}
        assert start.place_of("update", row_id(ovn, booted)) < start.reading_ports
        for port in unplugged, stranded:
            wait_for_status(admin, port, "DOWN")
        nova.wait_for(booted, PLUGGED)
        assert nova.heard(booted) == [PLUGGED]
    with between_terms(ovn):
        lost.unregister()
    lost.wait_until(alive=False)
    assert early(ovn) == {booted["id"]: "ACTIVE"}


def test_it_waits_for_its_metadata_agent(ovn, admin):
    network, host = admin.network("10.0.0.0/24"), Chassis(ovn).register()
    answered, unanswered = (new_port(ovn, network, host) for _ in range(2))
    label(ovn, host, HEARTBEAT_KEY)
    eventually(lambda: admin.list("agent", binary=AGENT, host=host.host))
    with between_terms(ovn):
        for port in answered, unanswered:
            plug(ovn, port, host)
        label(ovn, host, SERVED_PREFIX + answered["id"])
    assert early(ovn) == {answered["id"]: "ACTIVE"}
    label(ovn, host, SERVED_PREFIX + unanswered["id"])
    wait_for_status(admin, unanswered, "ACTIVE")


@pytest.mark.parametrize("obstacle", ["a lost switch", "folded marks"])
def test_it_waits_for_the_first_pass_if_its_rows_must(ovn, admin, obstacle):
    network, host = admin.network("10.0.0.0/24"), Chassis(ovn).register()
    port = new_port(ovn, network, host)
    with between_terms(ovn), closing(Database(ovn.server.database)) as database:
        plug(ovn, port, host)
        if obstacle == "a lost switch":
            ovn.nbctl("ls-del", f"neutron-{network['id']}")
        else:
            admin.update("network", network, mtu=1300)
            database.write(lambda tx: marks.fold(tx, kept=[]))
    wait_for_status(admin, port, "ACTIVE")
    assert early(ovn) == {}


def test_what_happens_after_the_southbound_database_was_read_counts_too(ovn, admin):
    network, host = admin.network("10.0.0.0/24"), Chassis(ovn).register()
    later, enabled = new_port(ovn, network, host), new_port(ovn, network, host)
    ports = later, enabled
    with (
        ovn.controller_paused(),
        closing(Database(ovn.server.database)) as database,
        closing(Client.connect(ovn.address("sb"), southbound.DATABASE)) as south,
    ):

        def statuses_after_a_step():
            south.transact([])
            status.step(10, lambda _: True)
            return [admin.show("port", port)["status"] for port in ports]

        admin.update("port", enabled, admin_state_up=False)
        plug(ovn, enabled, host)
        copy = southbound.Southbound(south, Capabilities(south))
        metadata = MetadataAgents(copy, database, Settings())
        status = EarlyStatus(database, copy, metadata, SimpleNamespace(record=database.write))
        assert statuses_after_a_step() == ["DOWN", "DOWN"]
        plug(ovn, later, host)
        assert statuses_after_a_step() == ["ACTIVE", "DOWN"]
        admin.update("port", enabled, admin_state_up=True)
        status.note([enabled["id"]])
        host.release(later)
        assert statuses_after_a_step() == ["ACTIVE", "ACTIVE"]
        status.end()
        assert copy.changed_ports >= {port["id"] for port in ports}
