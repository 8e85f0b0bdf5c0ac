"""HTTPS on the API."""

import os
import signal
import socket
import ssl
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from http.client import HTTPException
from pathlib import Path

import pytest

from kaon.errors import KaonError
from kaon.server import config, tls
from kaon.server.listener import Listener
from kaon.settings import Settings
from tests.support.client import Client
from tests.support.server import Server, clean_environment
from tests.support.tls import flags, issue, trusting
from tests.support.waiting import eventually

MACHINE = socket.gethostname().lower().partition(".")[0]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tls")


@pytest.fixture(scope="module")
def secure(folder):
    with Server(*flags(folder, "localhost")) as server:
        yield server


def served_certificate(server, context):
    with context.wrap_socket(socket.socket(), server_hostname="localhost") as connection:
        connection.connect(("127.0.0.1", int(server.origin.rpartition(":")[2])))
        return connection.getpeercert(binary_form=True)


def settings_for(certificate, key, authority=None):
    paths = {"tls_certificate": certificate, "tls_key": key, "tls_authority": authority}
    return Settings(use_tls=True, **{name: path and str(path) for name, path in paths.items()})


def test_the_catalog_and_links_say_https(secure):
    assert secure.origin.startswith("https://localhost:")
    catalog = secure.admin.request("GET", "/identity/v3/auth/catalog").ok()["catalog"]
    urls = [endpoint["url"] for service in catalog for endpoint in service["endpoints"]]
    assert urls
    assert all(url.startswith(secure.origin) for url in urls)


def test_openrc_and_kaons_commands_trust_the_private_authority(secure):
    secure.admin.network(name="private")
    command = [Path(sys.executable).with_name("openstack"), "network", "list", "-f", "value"]
    environment = clean_environment() | secure.openrc
    assert "private" in subprocess.check_output(command, env=environment, text=True)
    assert "No port has the name or ID 'absent'" in secure.kaon("schedule", "absent").stderr


def test_plain_http_gets_no_answer(secure):
    with pytest.raises((HTTPException, ConnectionError)):
        Client(secure.origin.replace("https", "http")).request("GET", "/healthz")


def test_a_hangup_loads_a_renewed_certificate(secure, folder):
    renewed = ssl.PEM_cert_to_DER_cert(issue(folder, "localhost")[0].read_text())
    assert served_certificate(secure, trusting()) != renewed
    os.kill(secure.process.pid, signal.SIGHUP)

    def is_renewed():
        with suppress(ConnectionError, ssl.SSLEOFError):  # it reached the worker that is leaving
            return served_certificate(secure, trusting()) == renewed

    eventually(is_renewed)


def test_neutrons_options_ask_clients_for_a_certificate_as_they_do_there(tmp_path):
    certificate, key, authority = issue(tmp_path, "127.0.0.1")
    text = f"[DEFAULT]\nuse_ssl = True\n[ssl]\ncert_file = {certificate}\nkey_file = {key}\n"
    server = Server(config=f"{text}ca_file = {authority}\n[kaon]\ntls_ca = {authority}")
    try:
        with pytest.raises(OSError, match=r"CERTIFICATE_REQUIRED|EOF|reset|pipe"):
            server.start()  # which ends with a login
        with_certificate = ["--cacert", authority, "--cert", certificate, "--key", key]
        answer = subprocess.check_output(["curl", "-s", *with_certificate, server.origin])
        assert b"v2.0" in answer
    finally:
        server.__exit__()


def test_without_use_ssl_the_files_are_not_used(tmp_path):
    (tmp_path / "neutron.conf").write_text("[ssl]\ncert_file = /etc/absent.pem")
    assert tls.load(config.load([tmp_path / "neutron.conf"])[0]) is None


@pytest.mark.parametrize(
    ("address", "names", "host"),
    [
        ("0.0.0.0", ["cloud.example", "127.0.0.1"], "127.0.0.1"),
        ("::", ["::1", "localhost"], "[::1]"),
        ("0.0.0.0", ["cloud.example", f"{MACHINE}.example"], f"{MACHINE}.example"),
        ("192.0.2.1", ["localhost", "*.example"], f"{MACHINE}.example"),
        ("127.0.0.1", [f"{MACHINE}.example", "localhost"], "localhost"),
        ("0.0.0.0", ["203.0.113.99", "127.0.0.2"], "127.0.0.2"),
        ("0.0.0.0", ["Cloud.example"], "cloud.example"),
    ],
)
def test_the_saved_address_is_one_that_the_certificate_covers(tmp_path, address, names, host):
    loaded = tls.load(settings_for(*issue(tmp_path, *names)))
    assert Listener(address, 9696, loaded).origin == f"https://{host}:9696"


def test_a_self_signed_file_with_its_key_is_its_own_authority(tmp_path):
    certificate, key, _ = issue(tmp_path, "localhost", own_authority=True)
    certificate.write_bytes(key.read_bytes() + certificate.read_bytes())
    assert tls.load(settings_for(certificate, None)).authority == certificate
    certificate, key, _ = issue(tmp_path, "localhost")
    assert tls.load(settings_for(certificate, key)).authority is None


def test_a_file_that_will_not_do_is_named_with_the_cause(tmp_path, tmp_path_factory):
    certificate, key, _ = issue(tmp_path, "localhost")
    nameless, other_key, _ = issue(tmp_path_factory.mktemp("other"))
    locked = tmp_path / "locked.pem"
    subprocess.run(
        ["openssl", "pkey", "-in", key, "-aes128", "-passout", "pass:word", "-out", locked],
        check=True,
    )
    for settings, cause in [
        (replace(settings_for(certificate, key), tls_certificate=None), "needs a certificate"),
        (settings_for(tmp_path / "absent", key), "absent: No such file"),
        (settings_for(key, key), "key.pem holds no certificate"),
        (settings_for(certificate, None), "cert.pem does not hold the private key"),
        (settings_for(certificate, other_key), "key.pem does not hold the private key"),
        (settings_for(certificate, locked), "locked.pem is encrypted"),
        (settings_for(certificate, key, key), "key.pem holds no certificate"),
        (settings_for(nameless, other_key), "has no subjectAltName"),
    ]:
        with pytest.raises(KaonError, match=cause):
            tls.load(settings)
