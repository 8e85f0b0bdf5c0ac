from contextlib import closing
from functools import partial

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect

import kaon.server.app  # noqa: F401 (it imports every table)
from kaon.errors import KaonError
from kaon.store import facts, migrations
from kaon.store.database import Database
from kaon.store.schema import metadata
from tests.api.helpers import race


@pytest.fixture
def empty(new_database, tmp_path):
    with closing(Database(new_database() or f"sqlite:///{tmp_path}/kaon.db")) as database:
        yield database


def execute(database, sql):
    with database.engine.connect() as connection:
        connection.exec_driver_sql(sql)


def test_the_migrations_make_the_tables_that_the_code_declares(migrated):
    with migrated.engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "kaon_format"})
        assert compare_metadata(context, metadata) == []
    # Alembic does not compare primary keys.
    stored = inspect(migrated.engine).get_multi_pk_constraint()
    for table in metadata.tables.values():
        declared = [column.name for column in table.primary_key]
        assert stored[None, table.name]["constrained_columns"] == declared


def test_the_first_format_is_upgraded_with_its_rows_by_servers_that_start_together(empty):
    with empty.engine.connect() as connection:
        command.upgrade(migrations.alembic_config(connection), migrations.formats()[0])
    cloud_id = empty.write(facts.cloud_id)
    race([partial(migrations.upgrade, empty)] * 3)
    assert set(inspect(empty.engine).get_table_names()) == {*metadata.tables, "kaon_format"}
    assert empty.read(facts.cloud_id) == cloud_id


def test_a_database_from_a_newer_kaon_is_refused_by_name(empty):
    migrations.upgrade(empty)
    execute(empty, "UPDATE kaon_format SET version_num = '9999'")
    with pytest.raises(KaonError, match=r"newer Kaon.*9999") as refusal:
        migrations.upgrade(empty)
    assert empty.engine.url.database in str(refusal.value)


def test_another_programs_database_is_left_alone(empty):
    execute(empty, "CREATE TABLE ml2_vlan_allocations (vlan_id INTEGER)")
    with pytest.raises(KaonError, match="another program"):
        migrations.upgrade(empty)
    assert inspect(empty.engine).get_table_names() == ["ml2_vlan_allocations"]
