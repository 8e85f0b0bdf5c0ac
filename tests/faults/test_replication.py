"""PostgreSQL with a synchronous standby, and a server whose URL names both."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from urllib.parse import quote

import pytest
from sqlalchemy import make_url

from tests.api.helpers import unique
from tests.faults.load import Load
from tests.faults.processes import frozen
from tests.server.test_monitoring import state_of, value
from tests.support.postgres import running_postgres
from tests.support.server import Server
from tests.support.waiting import eventually

READY = {"status": "ready"}
WAITING = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


class Replicated:
    def __init__(self, stack):
        self.primary = stack.enter_context(running_postgres(durable=False))
        name = make_url(self.primary.new_database()).database
        self.standby = stack.enter_context(self.primary.standby())
        hosts = ",".join(f"{quote(p.folder, safe='')}:5432" for p in (self.standby, self.primary))
        url = f"postgresql://kaon@{hosts}/{name}?target_session_attrs=read-write&connect_timeout=2"
        self.server = stack.enter_context(Server(database=url, config="[kaon]\nstandby_timeout=1"))
        self.admin = self.server.admin

    def until_ready(self):
        eventually(lambda: state_of(self.server) == READY)

    @contextmanager
    def standby_stopped(self):
        self.standby.stop()
        try:
            yield
        finally:
            self.standby.start()
        self.until_ready()


@contextmanager
def replicated():
    with ExitStack() as stack:
        yield (pair := Replicated(stack))
        assert "Traceback" not in pair.server.log


@pytest.fixture(scope="module")
def pair():
    with replicated() as pair:
        yield pair


def test_while_the_standby_is_silent_no_write_is_acknowledged_or_seen(pair):
    admin, network = pair.admin, pair.admin.network()
    with ThreadPoolExecutor() as threads, frozen(pair.standby.pid):
        first = threads.submit(admin.put, "network", network, name="first")
        eventually(lambda: pair.primary.sql(f"SELECT pid {WAITING}"))
        behind_its_lock = admin.put("network", network, name="second")
        later = admin.post("network", name=(name := unique()))
        assert [reply.status for reply in (first.result(), behind_its_lock, later)] == [503] * 3
        assert "standby has not confirmed" in first.result().message
        assert "Check whether the change was made" in first.result().message
        assert "nothing was changed" in behind_its_lock.message
        assert "nothing was changed" in later.message
        assert admin.show("network", network) == network
        assert "standby is away" in state_of(pair.server)["reasons"][0]
        assert value(admin, "database_writable") == 0
    pair.until_ready()
    eventually(lambda: admin.show("network", network)["name"] == "first")
    assert admin.list("network", name=name) == []
    admin.update("network", network, name="third")
    assert value(admin, "database_writable") == 1


def test_health_tells_of_a_stopped_standby_before_any_write(pair):
    with pair.standby_stopped():
        assert "standby is away" in eventually(lambda: state_of(pair.server).get("reasons"))[0]


def test_a_commit_whose_wait_is_cancelled_is_not_acknowledged(pair):
    with ThreadPoolExecutor() as threads, pair.standby_stopped():
        write = threads.submit(pair.admin.post, "network")
        eventually(lambda: pair.primary.sql(f"SELECT pg_cancel_backend(pid) {WAITING}"))
        assert write.result().status == 503
        assert "Check whether the change was made" in write.result().message
    assert "canceling wait for synchronous replication" in pair.server.log


@pytest.mark.parametrize("fault", ["crashes", "freezes", "turns read-only"])
def test_a_promotion_loses_no_acknowledged_write(fault):
    with replicated() as pair, ExitStack() as absence:
        in_network = {"network_id": pair.admin.network("10.0.0.0/16")["id"]}
        load = Load(lambda noun: in_network if noun == "port" else {}, [pair.server])
        with load.running():
            if fault == "crashes":
                pair.primary.stop()
            elif fault == "freezes":
                absence.enter_context(frozen(pair.primary.pid))
            else:
                pair.primary.configure("default_transaction_read_only", "on")
            load.progress("refused", 4)
            pair.standby.sql("SELECT pg_promote()")
        load.check(pair.admin)
        assert state_of(pair.server) == READY
