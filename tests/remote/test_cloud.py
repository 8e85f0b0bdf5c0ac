import json
import os
import subprocess
import sys
import uuid

import pytest

from kaon.errors import ApiError, KaonError
from kaon.remote.cloud import connect
from kaon.state import StateDir


@pytest.fixture(autouse=True)
def no_credentials(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OS_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def openrc(server, monkeypatch):
    for name, value in server.openrc.items():
        monkeypatch.setenv(name, value)


def test_ports_are_found_with_the_state_directorys_credentials(server, member):
    port = member.port(member.network(), name=f"a&b {uuid.uuid4()}")
    cloud = connect(StateDir(server.state_dir), None)
    assert cloud.find_port(port["name"])["id"] == port["id"]
    assert cloud.find_port(port["id"])["name"] == port["name"]


def test_a_refusal_carries_the_servers_message(server):
    absent = uuid.uuid4()
    with pytest.raises(ApiError, match=f"Port {absent} could not be found") as refusal:
        connect(StateDir(server.state_dir), None).get(f"ports/{absent}")
    assert (refusal.value.status, refusal.value.kind) == (404, "PortNotFound")


def test_a_named_cloud_needs_no_state_directory(server, tmp_path, monkeypatch):
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(server.state_dir / "clouds.yaml"))
    assert "agents" in connect(StateDir(tmp_path), "kaon").get("agents")
    with pytest.raises(KaonError, match="other was not found"):
        connect(StateDir(tmp_path), "other")


@pytest.mark.usefixtures("openrc")
def test_the_environment_comes_before_the_state_directory(server, monkeypatch):
    state = StateDir(server.state_dir)
    assert "agents" in connect(state, None).get("agents")
    monkeypatch.setenv("OS_PASSWORD", "wrong")
    with pytest.raises(KaonError, match=r"Cannot log in.*401"):
        connect(state, None)
    monkeypatch.delenv("OS_PASSWORD")
    with pytest.raises(KaonError, match="password"):
        connect(state, None)


def test_only_an_admin_passes_for_one(server, monkeypatch):
    state = StateDir(server.state_dir)
    connect(state, None).require_admin()
    member = server.project("member")
    login = {"AUTH_TYPE": "token", "TOKEN": member.token, "PROJECT_ID": member.project_id}
    for name, value in {**login, "AUTH_URL": server.openrc["OS_AUTH_URL"]}.items():
        monkeypatch.setenv(f"OS_{name}", value)
    with pytest.raises(KaonError, match="needs an admin"):
        connect(state, None).require_admin()


@pytest.mark.parametrize("sourced", [False, True])
def test_the_servers_own_login_needs_no_sdk(server, sourced):
    code = """if True:
        import sys
        from kaon.remote.cloud import connect
        from kaon.state import StateDir
        connect(StateDir.locate(), None).require_admin()
        print(sorted(sys.modules.keys() & {"openstack", "keystoneauth1", "requests"}))"""
    environment = {"KAON_STATE_DIR": str(server.state_dir), **(server.openrc if sourced else {})}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert output == "[]\n"


@pytest.mark.parametrize("name", [None, "kaon"])
def test_other_services_are_reached_with_their_own_headers(server, monkeypatch, name):
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(server.state_dir / "clouds.yaml"))
    cloud = connect(StateDir(server.state_dir), name)
    assert cloud.service("key-manager") is None
    placement = cloud.service("placement", {"OpenStack-API-Version": "placement 1.39"})
    assert "traits" in placement.get("traits")
    with pytest.raises(ApiError, match="No resource provider with uuid"):
        placement.get(f"resource_providers/{uuid.uuid4()}")
    with pytest.raises(ApiError) as refusal:  # traits came with 1.6
        cloud.service("placement").get("traits")
    assert refusal.value.status == 404


def test_a_cloud_with_no_catalog_has_only_the_services_that_are_named(tmp_path, monkeypatch):
    monkeypatch.setenv("OS_AUTH_TYPE", "none")
    monkeypatch.setenv("OS_ENDPOINT", "http://127.0.0.1:9696/v2.0/")
    monkeypatch.setenv("OS_BAREMETAL_ENDPOINT_OVERRIDE", "http://127.0.0.1:6385")
    cloud = connect(StateDir(tmp_path), None)
    cloud.require_admin()
    assert cloud.url == "http://127.0.0.1:9696/v2.0"
    assert cloud.service("baremetal", version="v1").url == "http://127.0.0.1:6385/v1"
    assert cloud.service("placement") is None


def test_an_edited_clouds_yaml_is_read_in_full(server, tmp_path):
    cloud = json.loads((server.state_dir / "clouds.yaml").read_text())["clouds"]["kaon"]
    cloud["placement_endpoint_override"] = f"{server.origin}/elsewhere"
    (tmp_path / "clouds.yaml").write_text(f"# edited\nclouds:\n  kaon: {json.dumps(cloud)}\n")
    assert connect(StateDir(tmp_path), None).service("placement").url.endswith("/elsewhere")


def test_an_empty_or_undecodable_port_argument_finds_no_port(server):
    server.admin.port(server.admin.network())
    for given, cause in ("", "is empty"), ("\udcff", "No port has"):
        done = server.kaon("schedule", given)
        assert (done.returncode, cause in done.stderr) == (1, True), done.stderr


def test_a_command_logs_in_again_when_its_token_has_ended(server):
    cloud = connect(StateDir(server.state_dir), None)
    subject = {"X-Subject-Token": cloud._session._token}
    server.admin.request("DELETE", "/identity/v3/auth/tokens", headers=subject).ok()
    assert "extensions" in cloud.get("extensions")
