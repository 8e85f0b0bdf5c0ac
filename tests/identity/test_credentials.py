"""The admin's login across starts. `ensure_admin` is called as a start calls it."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from kaon.identity.credentials import ensure_admin, publish
from kaon.state import StateDir
from kaon.store import migrations
from kaon.store.database import Database
from tests.identity.helpers import call, listed, patch, remove, works
from tests.support.client import Client
from tests.support.server import Server


@pytest.fixture
def server(new_database):
    with Server("--workers", "1", database=new_database()) as server:
        yield server


def start(url, folder, origin="http://kaon.example", **extra_env):
    with closing(Database(url)) as database:
        publish(StateDir(folder), origin, ensure_admin(database, StateDir(folder)), extra_env)


def saved_login(folder, name="clouds.yaml"):
    auth = json.loads((folder / name).read_text())["clouds"]["kaon"]["auth"]
    return auth["username"], auth["password"], auth["project_name"]


def restart(server):
    server.stop()
    server.start()


def change_password(server):
    patch(server.admin, "user", {"id": server.admin.user_id}, password="it's #1").ok()


def test_the_files_are_private_and_outlast_restarts_and_deletion(server):
    files = [server.state_dir / "openrc", server.state_dir / "clouds.yaml"]
    texts, admin = [file.read_text() for file in files], server.admin
    assert saved_login(server.state_dir)[0] == "admin"
    for file in files:
        file.unlink()
        restart(server)
        assert [file.read_text() for file in files] == texts
        assert {file.stat().st_mode & 0o777 for file in files} == {0o600}
    assert works(admin)


def test_a_shell_reads_openrc(migrated, tmp_path):
    odd = "unix:/it's a $HOME/#nb.sock"
    start(migrated.engine.url, tmp_path, OVN_NB_DB=odd)
    script = '. ./openrc; printf "%s\\n" "$OS_AUTH_URL" "$OS_PASSWORD" "$OVN_NB_DB"'
    output = subprocess.check_output(["sh", "-c", script], cwd=tmp_path, text=True)
    password = saved_login(tmp_path)[1]
    assert output.splitlines() == ["http://kaon.example/identity/v3", password, odd]


@pytest.mark.parametrize("fails_in", ["database", "openrc"])
def test_a_first_start_that_dies_halfway_loses_nothing(new_database, fails_in):
    server = Server("--workers", "1", database=new_database())
    if fails_in == "database":
        failure = "facts"  # the table is missing
        extra_env = {}
    else:
        with closing(Database(server.database)) as database:
            migrations.upgrade(database)
        failure, extra_env = "surrogates", {"UNWRITABLE": os.fsdecode(b"\xff")}
    with pytest.raises(Exception, match=failure):
        start(server.database, server.state_dir, **extra_env)
    promised = saved_login(server.state_dir, "new-login.json")
    assert not (server.state_dir / "openrc").exists()
    with server:
        assert saved_login(server.state_dir) == promised
        assert [user["name"] for user in listed(server.admin, "users")] == ["admin"]


def test_servers_that_start_together_each_get_a_login(new_database, tmp_path_factory):
    server = Server("--workers", "1", database=new_database())
    with closing(Database(server.database)) as database:
        migrations.upgrade(database)
    folders = [server.state_dir, *(tmp_path_factory.mktemp("state") for _ in range(2))]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda folder: start(server.database, folder), folders))
    logins = [saved_login(folder) for folder in folders]
    for folder in folders:
        start(server.database, folder)
    with server:
        assert [saved_login(folder) for folder in folders] == logins
        for login in logins:
            assert len(listed(Client.login(server.origin, *login), "users")) == 3
        assert len(listed(server.admin, "services", "type=network")) == 1


def test_a_changed_password_is_kept_and_can_be_put_in_openrc(server):
    openrc, old = server.state_dir / "openrc", saved_login(server.state_dir)
    change_password(server)
    start(server.database, server.state_dir)
    assert saved_login(server.state_dir) == old
    assert len(listed(Client.login(server.origin, "admin", "it's #1", "admin"), "users")) == 1

    openrc.write_text(openrc.read_text().replace(old[1], '"it\'s #1"'))
    restart(server)
    assert saved_login(server.state_dir) == ("admin", "it's #1", "admin")


@pytest.mark.parametrize(
    "lock_out",
    [
        change_password,
        lambda server: remove(server.admin, "user", {"id": server.admin.user_id}).ok(),
        lambda server: patch(
            server.admin, "project", {"id": server.admin.project_id}, enabled=False
        ).ok(),
    ],
    ids=["password changed", "user deleted", "project disabled"],
)
def test_deleting_openrc_lets_the_operator_back_in(server, lock_out):
    old = saved_login(server.state_dir)
    lock_out(server)
    (server.state_dir / "openrc").unlink()
    restart(server)
    assert call(server.admin, "GET", "users").status == 200
    with pytest.raises(AssertionError, match="401"):
        Client.login(server.origin, *old)


def test_a_start_does_not_undo_changes_to_the_catalog(server):
    [network] = listed(server.admin, "services", "type=network")
    remove(server.admin, "service", network).ok()
    [endpoint, *_] = listed(server.admin, "endpoints")
    patch(server.admin, "endpoint", endpoint, url="https://cloud.example/v3").ok()
    before = call(server.admin, "GET", "auth/catalog").ok()
    start(server.database, server.state_dir)
    assert call(server.admin, "GET", "auth/catalog").ok() == before
