"""No-auth mode, and the sections that name other services."""

import subprocess
import sys

import pytest

from kaon.errors import KaonError
from kaon.remote.peer import Peer
from kaon.server import access, config
from kaon.settings import Settings
from tests.placement.helpers import Placement
from tests.support.client import Client
from tests.support.server import KAON, Server

LOGIN = "auth_type = password\nauth_url = http://127.0.0.1:1/v3\nusername = u\npassword = s3cret\n"


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "neutron.conf").write_text(text)
        return config.load([tmp_path / "neutron.conf"])

    return load


def test_one_state_directory_goes_through_every_mode():
    section = f"[keystone_authtoken]\n{LOGIN}"
    with Server(config=f"[DEFAULT]\nauth_strategy = noauth\n{section}") as server:
        login = server.openrc
        made = [Client(server.origin, token).create("network") for token in (None, "notused")]
        assert {network["project_id"] for network in made} == {server.admin.project_id}
        assert Placement(Client(server.origin)).listed() == []
        port = server.admin.port(made[0])
        assert "No host is alive" in server.kaon("schedule", port["id"]).stderr
        assert "Authentication is off" in (server.state_dir / "stdout").read_text()

        server.stop()
        server.config_file.write_text(section)
        server.start()
        assert "OS_PASSWORD" not in server.openrc
        assert Client(server.origin).request("GET", "/v2.0/networks").status == 401

        server.stop()
        server.arguments += ["--auth", "builtin"]
        server.start()
        assert server.openrc == login
        assert len(server.admin.list("network")) == 2
        assert Client(server.origin, "notused").request("GET", "/v2.0/networks").status == 401


def test_no_auth_is_refused_beyond_loopback(tmp_path):
    serve = [*KAON, "serve", "--state-dir", tmp_path, "--auth", "none", "--listen", "0.0.0.0:0"]
    refused = subprocess.run(serve, capture_output=True, text=True, timeout=60)
    assert refused.returncode == 1
    assert "--allow-remote-noauth" in refused.stderr
    assert not (tmp_path / "kaon.db").exists()


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "192.0.2.1"])
def test_no_auth_beyond_loopback_is_asked_for_by_name(load, address):
    noauth = "[DEFAULT]\nauth_strategy = noauth\n"
    access.check_address(Settings(), address)
    access.check_address(load(noauth)[0], "::1")
    access.check_address(load(f"{noauth}[kaon]\nallow_remote_noauth = true")[0], address)
    with pytest.raises(KaonError, match="is this cloud's admin"):
        access.check_address(load(noauth)[0], address)


def test_a_section_is_read_as_neutron_reads_it(load):
    older = "password = a$$b\\$c\nendpoint_type = internalURL\ntenant_name = service\nsplit = 1\n"
    settings, [note] = load(f"[nova]\n{LOGIN}{older}")
    assert settings.nova["password"] == "a$b$c"
    assert settings.nova["valid_interfaces"] == ("internal",)
    assert settings.nova["project_name"] == "service"
    assert note.endswith("[nova] ignored: split")
    assert "a$b$c" not in repr(settings)


def test_a_section_that_names_no_service_is_reported(load):
    settings, notes = load("[keystone_authtoken]\n[placement]\nregion_name = RegionOne\n")
    assert settings == Settings()
    assert notes == ["[placement] has no auth_type, so these are ignored: region_name"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("auth_url = http://127.0.0.1:1", "it has no auth_type"),
        ("auth_type = password\nauth_url = http://127.0.0.1:1", "it has no password"),
        ("auth_type = Password\npassword = s3cret", "it has no username"),
        ("auth_type = password\nusername = u\npassword = s3cret", "auth_url"),
        (f"{LOGIN}auth_type = pasword", "pasword could not be found"),
        (f"{LOGIN}auth_url = controller:5000", "auth_url is not an http"),
        (f"{LOGIN}endpoint_override = http://u:s3cret@127.0.0.1:1", "without a login in it"),
        (f"{LOGIN}cafile = /no/such.pem", "/no/such.pem, which cannot be read"),
        (f"{LOGIN}timeout = 0", "not a number of seconds"),
        (f"{LOGIN}valid_interfaces = inside", "not one of public, internal, admin"),
    ],
)
def test_a_bad_section_is_refused_at_the_start(load, text, cause):
    with pytest.raises(KaonError, match=rf"\[placement\].*{cause}") as raised:
        Peer("placement", load(f"[placement]\n{text}")[0].placement)
    assert "s3cret" not in str(raised.value)


def test_a_server_without_these_sections_does_not_import_keystoneauth():
    probe = "import sys, kaon.server.serve, kaon.server.config; print(*sys.modules)"
    assert "keystoneauth1" not in subprocess.check_output([sys.executable, "-c", probe], text=True)
