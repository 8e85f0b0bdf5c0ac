"""`kaon backup` and `kaon restore`."""

import gzip
import json
import sqlite3
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from typer.testing import CliRunner

from kaon.cli.main import app
from kaon.errors import KaonError
from kaon.server.authority import Authority
from kaon.state import StateDir
from tests.support import routers
from tests.support.client import Client
from tests.support.ovn import Ovn, managed_ovn
from tests.support.server import Server


def kaon(*arguments):
    """The report of a command that succeeds."""
    words = [*map(str, arguments), "--json"]
    done = CliRunner().invoke(app, words, env={"KAON_DATABASE": None}, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def rows_of(path):
    """All but the header, which has the time, and the checksum."""
    return path.read_bytes().splitlines()[1:-1]


@pytest.fixture(scope="module")
def taken(tmp_path_factory, ovn_tools):
    """A backup that was taken under writes, and what its cloud held before them."""
    path = tmp_path_factory.mktemp("backup") / "kaon.backup"
    with managed_ovn() as ovn:
        admin, state = ovn.admin, StateDir(ovn.server.state_dir)
        authority = Authority(state.ovn_authority).certificate
        inside = admin.network("10.0.0.0/16", name="é\n\"'\\")
        outside = routers.gateway(routers.external(admin, "172.16.0.0/24"))
        routers.new_router(admin, outside, inside=[inside])
        port = admin.port(inside)
        ovn.settle()
        held = ovn.contents()
        enough = threading.Event()

        def keep_writing():
            while not enough.is_set():
                admin.create_many("port", [{"network_id": inside["id"], "name": "batch"}] * 7)

        with ThreadPoolExecutor(1) as pool:
            writer = pool.submit(keep_writing)
            try:
                kaon("backup", path, "--state-dir", state.path)
            finally:
                enough.set()
            writer.result()
    return {"path": path, "token": admin.token, "port": port, "ovn": held, "authority": authority}


def test_a_restore_into_either_database_serves_old_tokens_and_rebuilds_ovn(taken, new_database):
    url = new_database()
    server = Server(ovn="managed", database=url)
    kaon("restore", taken["path"], "--state-dir", server.state_dir, f"--database={url or ''}")
    assert Authority(StateDir(server.state_dir).ovn_authority).certificate == taken["authority"]
    with server:
        admin, ovn = Client(server.origin, taken["token"]), Ovn(server)
        assert admin.show("port", taken["port"]) == taken["port"]
        batches = admin.list("port", name="batch")
        assert len(batches) % 7 == 0
        assert all(port["fixed_ips"] and port["security_groups"] for port in batches)
        ovn.settle()
        rebuilt = ovn.contents()
        assert len(rebuilt["Logical_Switch_Port"]) > len(batches)
        for table in taken["ovn"].keys() - {"NB_Global"}:
            assert taken["ovn"][table] <= rebuilt[table], table
        # Its address is one that no restored port has, and its mark's ID one that none has.
        fresh = admin.port({"id": taken["port"]["network_id"]})
        assert fresh["fixed_ips"] not in [port["fixed_ips"] for port in batches]
        ovn.settle()
        again = kaon("backup", server.state_dir / "again", "--state-dir", server.state_dir)
        assert again["database"].startswith("postgresql" if url else "sqlite")
        assert fresh["id"] in (server.state_dir / "again").read_text()


def test_the_way_through_postgresql_and_back_changes_no_row(taken, postgres, tmp_path):
    elsewhere = "--state-dir", tmp_path / "first", "--database", postgres.new_database()
    kaon("restore", taken["path"], *elsewhere)
    kaon("backup", tmp_path / "between", *elsewhere)
    kaon("restore", tmp_path / "between", "--state-dir", tmp_path / "second")
    kaon("backup", tmp_path / "last", "--state-dir", tmp_path / "second")
    assert sorted(rows_of(tmp_path / "last")) == sorted(rows_of(taken["path"]))


@pytest.fixture(scope="module")
def restored(taken, tmp_path_factory):
    folder = tmp_path_factory.mktemp("restored") / "state"
    kaon("restore", taken["path"], "--state-dir", folder)
    return folder


def test_the_files_are_for_their_owner_only(taken, restored):
    for path in taken["path"], restored / "kaon.db", StateDir(restored).ovn_authority:
        assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_restore_overwrites_neither_a_database_nor_a_key(taken, restored, tmp_path):
    with pytest.raises(KaonError, match="is not empty"):
        kaon("restore", taken["path"], "--state-dir", restored)
    StateDir(tmp_path).ovn_authority.write_text("another")
    with pytest.raises(KaonError, match="is not the backup's"):
        kaon("restore", taken["path"], "--state-dir", tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["another"]


def test_a_backup_replaces_an_older_one_and_nothing_else(taken, restored, tmp_path):
    older = tmp_path / "older"
    older.write_bytes(taken["path"].read_bytes()[:100])
    kaon("backup", older, "--state-dir", restored)
    assert rows_of(older) == rows_of(taken["path"])
    for target in restored / "kaon.db", tmp_path:
        with pytest.raises(KaonError, match="is no backup of Kaon's"):
            kaon("backup", target, "--state-dir", restored)


def test_a_backup_that_fails_leaves_the_older_one_and_no_new_database(taken, tmp_path):
    older = tmp_path / "older"
    older.write_bytes(content := taken["path"].read_bytes())
    with pytest.raises(KaonError, match="There is no database at"):
        kaon("backup", older, "--state-dir", tmp_path)
    down = f"postgresql://kaon:s3cret@/kaon?host={tmp_path}&password=s3cret"
    with pytest.raises(KaonError, match="Cannot read postgresql") as refusal:
        kaon("backup", older, "--database", down)
    assert "s3cret" not in str(refusal.value)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [content]


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: text[: text.rindex(b"{")], "has no last line"),
        (lambda text: text.replace(b"10.0.0.1", b"10.0.0.9"), "checksum does not match"),
        (lambda text: text + text, "goes on after its end"),
        (lambda text: text.replace(b'"format":"0', b'"format":"9', 1), "of a newer Kaon"),
        (lambda text: text.replace(b"\n[", b"\n" + b"[" * 100_000, 1), "damaged"),
        (gzip.compress, "compressed"),
        (lambda text: b"", "not as `kaon backup` wrote it"),
    ],
)
def test_a_damaged_file_is_refused_before_anything_is_written(taken, tmp_path, harm, cause):
    (tmp_path / "copy").write_bytes(harm(taken["path"].read_bytes()))
    with pytest.raises(KaonError, match=cause):
        kaon("restore", tmp_path / "copy", "--state-dir", tmp_path / "state")
    assert not (tmp_path / "state").exists()


def test_a_restore_that_fails_midway_leaves_the_database_empty(taken, new_database, tmp_path):
    kaon("restore", taken["path"], "--state-dir", tmp_path)
    with closing(sqlite3.connect(tmp_path / "kaon.db", isolation_level=None)) as connection:
        connection.execute("DELETE FROM networks")  # and not what refers to them
    kaon("backup", tmp_path / "broken", "--state-dir", tmp_path)
    target = "--state-dir", tmp_path / "new", f"--database={new_database() or ''}"
    with pytest.raises(KaonError, match=r"refers to none|foreign key"):
        kaon("restore", tmp_path / "broken", *target)
    crlf = tmp_path / "crlf"
    crlf.write_bytes(taken["path"].read_bytes().replace(b"\n", b"\r\n"))
    assert kaon("restore", crlf, *target)["rows"] > 0
