"""Two servers on one PostgreSQL and a clustered OVN, with TLS, as one part after another fails."""

import os
import signal
import time
from contextlib import ExitStack, contextmanager

import psycopg
import pytest

from tests.faults.load import SOAK, Workload
from tests.faults.processes import crash, family, frozen
from tests.faults.raft import ClusteredOvn, running_raft
from tests.support import tls
from tests.support.client import Client
from tests.support.ovn import logged, paused
from tests.support.postgres import running_postgres
from tests.support.server import Server
from tests.support.waiting import eventually

# Less than PostgreSQL lets a statement wait for a lock, which a takeover must not need.
TAKEOVER_SECONDS = 15


class Cluster:
    def __init__(self, stack):
        self.postgres = stack.enter_context(running_postgres())
        self.raft = stack.enter_context(running_raft())
        self.url = self.postgres.new_database()
        (folder := self.raft.directory / "api").mkdir()
        https = tls.flags(folder)
        options = {"ovn": "auto", "database": self.url, "config": self.raft.config}
        self.servers = [stack.enter_context(Server(*https, **options)) for _ in range(2)]
        self.sides = [ClusteredOvn(server, self.raft.directory) for server in self.servers]
        self.workload = Workload(self.sides[0])

    def load(self, **options):
        return self.workload.running(self.servers, **options)

    def roles(self):
        """The side that leads, and the other."""
        self.sides[0].wait_until(trouble=None)
        name = self.sides[0].status()["leader"]
        return sorted(self.sides, key=lambda side: not _is_leader(side, name))

    @contextmanager
    def blocking(self, statement):
        """Holds a lock. Yields a function that returns once a process, or its child, is held up."""

        def held_up():
            query = "SELECT application_name FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
            return {int(name.split()[1]) for [name] in watcher.execute(query)}

        def until_blocked(pid):
            eventually(lambda: held_up().intersection(family(pid)))

        with (
            psycopg.connect(self.url, autocommit=True) as watcher,
            psycopg.connect(self.url) as own,
        ):
            own.execute(statement)
            yield until_blocked


@pytest.fixture(scope="module")
def shared_cluster(ovn_tools):
    with ExitStack() as stack:
        yield Cluster(stack)


@pytest.fixture(params=range(SOAK))
def cluster(shared_cluster):
    yield shared_cluster
    assert all("Traceback" not in server.log for server in shared_cluster.servers)


def _is_leader(side, name):
    return str(name).endswith(f":{side.controller_pid}")


def takes_over(side):
    eventually(lambda: _is_leader(side, side.status()["leader"]), TAKEOVER_SECONDS, "a takeover")


def a_change_reaches_ovn(side):
    group = side.admin.create("address_group")

    def arrived():
        reply = side.admin.request("GET", "/v2.0/kaon/ovn-diff")
        return reply.status == 200 and group["id"] not in reply.raw.decode()

    eventually(arrived, 25)  # Kaon would give a frozen server up after 30 s in any case


def troubles(side):
    return [record["cause"] for record in logged(side.server, "OVN is not being kept in step")]


def test_a_token_works_on_every_server_until_one_revokes_it(cluster):
    first, second = cluster.servers
    member = first.project("member")
    elsewhere = Client(second.origin, member.token)
    network = elsewhere.network()
    assert member.show("network", network) == network
    subject = {"X-Subject-Token": member.token}
    member.request("DELETE", "/identity/v3/auth/tokens", headers=subject).ok()
    assert elsewhere.post("network").status == 401


def test_a_server_that_does_not_lead_signals_its_changes(cluster):
    _, standby = cluster.roles()
    with psycopg.connect(cluster.url, autocommit=True) as connection:
        connection.execute("LISTEN kaon_marks")
        standby.admin.create("address_group")
        assert list(connection.notifies(timeout=20, stop_after=1))


def test_the_changes_of_a_server_without_ovn_reach_it(cluster):
    with Server(database=cluster.url) as without:
        network = without.admin.network()
    eventually(lambda: cluster.sides[0].rows_of("Logical_Switch", "network", network))


def test_the_leading_server_is_killed(cluster):
    with cluster.load(servers_die=True) as load:
        leader, standby = cluster.roles()
        crash(leader.server)
        takes_over(standby)
        load.progress()
        leader.server.start()


def test_the_leading_server_vanishes_and_comes_back(cluster):
    with cluster.load() as load:
        leader, standby = cluster.roles()
        with ExitStack() as absence:
            # It goes with its writes queued for a lock, which they get when it cannot use it.
            with cluster.blocking("LOCK TABLE ports IN SHARE MODE") as until_blocked:
                until_blocked(leader.server.process.pid)
                absence.enter_context(frozen(leader.server.process.pid))
            takes_over(standby)
            standby.admin.create("port", cluster.workload.fields("port"))
            load.progress()
    assert cluster.roles() == [standby, leader]


def test_the_leader_is_paused_inside_a_sql_write(cluster):
    with cluster.load(), ExitStack() as pause:
        leader, standby = cluster.roles()
        with cluster.blocking("SELECT * FROM ovn_leader FOR UPDATE") as until_blocked:
            until_blocked(leader.controller_pid)
            pause.enter_context(paused(leader.controller_pid))
        takes_over(standby)
        standby.wait_until(trouble=None)
        known = len(troubles(leader))
        pause.close()
        eventually(lambda: troubles(leader)[known:])
    assert cluster.roles() == [standby, leader]


def test_a_leader_that_wakes_with_an_outdated_write_cannot_make_it(cluster):
    leader, standby = cluster.roles()
    port = standby.admin.port(standby.admin.network("10.0.0.0/24"))
    standby.wait_until(pending=0)
    with ExitStack() as pause:
        # It has read that the port is disabled, and is paused while it reads the port's groups.
        pause.enter_context(paused(leader.controller_pid))
        standby.admin.update("port", port, admin_state_up=False)
        with cluster.blocking("LOCK TABLE port_security_groups") as until_blocked:
            os.kill(leader.controller_pid, signal.SIGCONT)
            until_blocked(leader.controller_pid)
            os.kill(leader.controller_pid, signal.SIGSTOP)
        standby.admin.update("port", port, admin_state_up=True)
        takes_over(standby)
        standby.wait_until(trouble=None, pending=0)
        known = len(troubles(leader))
        # With its successor out of the way, nothing would mend the write.
        with paused(standby.controller_pid):
            pause.close()
            eventually(lambda: any("not owner" in cause for cause in troubles(leader)[known:]))
            assert standby.row("Logical_Switch_Port", port["id"])["enabled"] is True


def test_the_leaders_of_ovns_databases_are_killed(cluster):
    with cluster.load() as load:
        for member in [cluster.raft.leader(side) for side in ("nb", "sb")]:
            cluster.raft.kill(member)
        a_change_reaches_ovn(cluster.sides[1])
        cluster.raft.start()
    assert load.count("refused") == 0


def test_the_leader_of_ovns_northbound_database_freezes(cluster):
    with cluster.load() as load, frozen(cluster.raft.leader("nb").pid()):
        a_change_reaches_ovn(cluster.sides[1])
    assert load.count("refused") == 0


def test_postgresql_crashes_and_restarts(cluster):
    with cluster.load() as load:
        cluster.postgres.stop()
        try:
            load.progress("refused")
        finally:
            cluster.postgres.start()


def test_postgresql_freezes(cluster):
    with cluster.load() as load, frozen(cluster.postgres.pid):
        started = time.monotonic()
        load.progress("refused")
        assert time.monotonic() - started < 15
