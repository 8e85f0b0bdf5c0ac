"""The ways to PostgreSQL: URLs as libpq takes them, a read-only server, and PgBouncer."""

import select
import time
from contextlib import closing
from functools import partial

import pytest
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import func, make_url
from sqlalchemy import select as query

from kaon.errors import KaonError
from kaon.networking.operations.heartbeats import Watch
from kaon.settings import Settings
from kaon.store import facts, migrations, signals
from kaon.store.database import Database
from kaon.store.schema import metadata
from tests.agents.helpers import Reporter
from tests.api.helpers import race
from tests.server.test_monitoring import state_of
from tests.support.postgres import running_pgbouncer
from tests.support.server import Server
from tests.support.waiting import eventually


def places(parameters):
    hosts, ports = parameters["host"].split(","), str(parameters.get("port", "")).split(",")
    return [(host, ports[n % len(ports)] or "5432") for n, host in enumerate(hosts)]


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://kaon:s3cret@db1/kaon",
        "postgresql://kaon:s3cret@db1:5432,db2:5433/kaon?target_session_attrs=read-write",
        "postgres://kaon:s3cret,%40@db1,db2.example.com,192.0.2.3/kaon?sslmode=verify-full",
        "postgresql://kaon:s3cret,1@db1:6432/kaon",
        "postgresql://db1:5433,db2/kaon?user=kaon&password=s3cret",
        "postgresql://kaon@[2001:db8::1]:5433,[2001:db8::2]/kaon",
        "postgresql://kaon@db1,db2/kaon?port=5433",
        "postgresql://kaon@%2Frun%2Fpostgresql/kaon",
        "postgresql:///kaon?host=db1,db2&port=5432,5433&target_session_attrs=primary",
        "postgresql:///kaon?host=db1,db2&port=5433",
    ],
)
def test_a_url_means_what_it_does_to_libpq(url):
    database, expected = Database(url), conninfo_to_dict(url)
    # A backup reads the URL as the server has written it down.
    for each in database, Database(database.engine.url.render_as_string(hide_password=False)):
        _, found = each.engine.dialect.create_connect_args(each.engine.url)
        assert places(found) == places(expected)
        assert all(found[key] == expected[key] for key in expected.keys() - {"host", "port"})
    assert "s3cret" not in database.name


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("db1,,db2/kaon", "malformed"),
        ("db1:x,db2/kaon", "malformed"),
        ("db1,db2,db3/kaon?port=1,2", "one for each host"),
        ("db1,db2/kaon?port=x", "one port number"),
    ],
)
def test_a_list_of_hosts_that_makes_no_sense_is_refused(rest, cause):
    with pytest.raises(KaonError, match=cause):
        Database(f"postgresql://kaon:s3cret@{rest}")


def test_a_read_only_database_serves_reads_says_so_and_kills_no_agent(postgres):
    url = postgres.new_database()
    name = make_url(url).database

    def set_read_only(state):
        postgres.sql(f"ALTER DATABASE {name} SET default_transaction_read_only = {state}")

    def watch_agents(seconds):
        until = time.monotonic() + seconds
        eventually(lambda: watch.step() or time.monotonic() > until)

    with Server(database=url) as server, closing(Database(url)) as database:
        host = Reporter(server.admin, "sriov", {"physnet": ["ens5"]}).beat()
        watch = Watch(database, Settings(agent_down_seconds=2))
        set_read_only("on")
        sessions = f"pg_stat_activity WHERE datname = '{name}'"
        postgres.sql(f"SELECT pg_terminate_backend(pid, 10000) FROM {sessions}")
        refusal = server.admin.post("network")
        assert (refusal.status, "read-only" in refusal.message) == (503, True)
        assert "read-only" in state_of(server)["reasons"][0]
        assert server.admin.list("network") == []
        watch_agents(3.1)
        set_read_only("off")  # which only a new connection learns
        watch_agents(0.5)
        assert host.agent["alive"]
        server.admin.network()
        assert state_of(server) == {"status": "ready"}


def test_kaon_serves_and_backs_up_through_pgbouncer(postgres, tmp_path):
    with (
        running_pgbouncer(postgres, postgres.new_database(), "session") as url,
        Server(database=url) as server,
    ):
        network = server.admin.network("10.0.0.0/24")
        ports = race([partial(server.admin.port, network)] * 8)
        assert len({port["fixed_ips"][0]["ip_address"] for port in ports}) == 8
        assert state_of(server) == {"status": "ready"}
        assert server.kaon("backup", tmp_path / "backup").returncode == 0


def test_a_session_through_pgbouncer_has_all_that_kaon_relies_on(postgres):
    with (
        running_pgbouncer(postgres, postgres.new_database(), "session") as url,
        closing(Database(url)) as database,
        closing(signals.Listener(database)) as listener,
    ):

        def setting(name):
            return database.glance(lambda tx: tx.scalar(query(func.current_setting(name))))

        def deposed(tx):
            runs.append(tx)
            tx.lock_name("lead")
            tx.settle()
            if len(runs) == 1:
                database.write(lambda other: other.seize_name("lead"))
            return facts.cloud_id(tx)

        migrations.upgrade(database, metadata)
        assert (setting("lock_timeout"), setting("jit")) == ("20s", "off")
        assert setting("application_name").startswith("kaon ")
        runs = []
        cloud_id = database.write(deposed)
        assert len(runs) == 2
        for _ in range(2):  # the second session prepares its statements under the same names
            assert {database.read(facts.cloud_id) for _ in range(10)} == {cloud_id}
            database.close()
        database.write(signals.send)
        assert select.select(listener.filenos, [], [], 20)[0]
        assert listener.answer()


@pytest.mark.parametrize("mode", ["transaction", "statement"])
def test_a_pooler_that_shares_sessions_is_refused_with_the_remedy(postgres, mode):
    with (
        running_pgbouncer(postgres, postgres.new_database(), mode) as url,
        pytest.raises(KaonError, match=r"Cannot open the database .* needs pool_mode = session"),
    ):
        migrations.upgrade(Database(url), metadata)
