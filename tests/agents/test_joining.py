"""`kaon serve --ovn-listen`: who gets into the southbound database, and what they may write."""

import signal
import socket
import ssl
from contextlib import closing

import pytest

from kaon.errors import KaonError
from kaon.host import programs
from kaon.host.agents import session
from kaon.host.agents.config import Config
from kaon.host.agents.joining import Joining
from kaon.ovsdb.client import Client, Disconnected
from kaon.ovsdb.transport import Tls
from kaon.server import ovn_listener
from tests.agents.helpers import Reporter
from tests.support import tls
from tests.support.lab import refused
from tests.support.loopback import free_ports
from tests.support.ovn import Chassis, managed_ovn
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def port():
    return free_ports(1)[0]


@pytest.fixture(scope="module")
def ovn(port, ovn_tools):
    with managed_ovn("--ovn-listen", f"127.0.0.1:{port}") as ovn:
        yield ovn


@pytest.fixture
def join(ovn, tmp_path, monkeypatch):
    """As a host's agent does, for a chassis of this name."""
    monkeypatch.setenv("OVS_DBDIR", str(tmp_path))

    def join(chassis):
        host = Reporter(ovn.admin, "ovs", {})
        config = Config(url=ovn.server.origin, token=host.token["token"], host=host.host)
        said = []
        joining = Joining(session.connect(config), said.append)
        joining.refresh(chassis, has_remote=False)
        return joining, said

    return join


def connect(remote, files):
    return closing(Client.connect(remote, "OVN_Southbound", files))


def insert(table, **row):
    return [{"op": "insert", "table": table, "row": row}]


def test_a_host_writes_its_own_chassis_and_nothing_else(join, port):
    joining, said = join("mine")
    assert (joining.remote, said) == (f"ssl:127.0.0.1:{port}", [])
    with connect(joining.remote, joining.tls) as client:
        client.transact(insert("Chassis_Private", name="mine"))
        for forbidden in (
            insert("Chassis_Private", name="theirs"),
            insert("Address_Set", name="mine"),
            [{"op": "update", "table": "Connection", "where": [], "row": {"role": ""}}],
        ):
            with pytest.raises(KaonError, match="permission error"):
                client.transact(forbidden)


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion.TLSv1_1 is deprecated")
def test_the_listener_speaks_the_newest_tls_of_a_host_but_none_before_1_2(join, port):
    def agreed(newest):
        context = files.context()
        context.set_ciphers("ALL:@SECLEVEL=0")
        context.minimum_version = ssl.TLSVersion.MINIMUM_SUPPORTED
        context.maximum_version = newest
        with context.wrap_socket(socket.create_connection(("127.0.0.1", port), 10)) as stream:
            return stream.version()

    files = join("mine")[0].tls
    assert agreed(ssl.TLSVersion.TLSv1_3) == "TLSv1.3"
    assert agreed(ssl.TLSVersion.TLSv1_2) == "TLSv1.2"
    with pytest.raises(ssl.SSLError, match="ALERT"):  # the server's refusal
        agreed(ssl.TLSVersion.TLSv1_1)


def test_a_hosts_certificate_is_short_lived_and_cannot_pose_as_the_database(join):
    files = join("mine")[0].tls
    verify = ["verify", "-CAfile", files.ca_cert, "-purpose"]
    programs.run("openssl", *verify, "sslclient", files.certificate)
    with pytest.raises(KaonError, match="purpose"):
        programs.run("openssl", *verify, "sslserver", files.certificate)
    with pytest.raises(KaonError):
        programs.run("openssl", "x509", "-in", files.certificate, "-checkend", str(31 * 86400))


def test_another_authoritys_certificate_is_turned_away(join, tmp_path):
    joining, _ = join("mine")
    certificate, key, _ = map(str, tls.issue(tmp_path, "mine"))
    with pytest.raises(Disconnected):
        connect(joining.remote, Tls(key, certificate, joining.tls.ca_cert))


def test_a_host_gets_no_certificate_for_anothers_chassis(ovn, join):
    theirs = Chassis(ovn).register().id
    for name, cause in (theirs, "is another host's"), (f"{theirs} id:1", "is not one word"):
        joining, [said] = join(name)
        assert joining.tls is None
        assert cause in said


def test_a_request_that_is_none_is_refused(ovn):
    host = Reporter(ovn.admin, "ovs", {})
    body = {"certificate": {"chassis": "mine", "request": "-----BEGIN CERTIFICATE REQUEST-----"}}
    assert host.client.request("POST", f"{host.path}/certificates", body).status == 400


@pytest.mark.parametrize("text", ["6642", "0.0.0.0", "ssl:0.0.0.0:6642", "name:6642", "[::]:0", ""])
def test_the_flag_takes_an_address_and_a_port(text):
    with pytest.raises(KaonError, match="is not IP:PORT"):
        ovn_listener.parse(text)


def test_a_port_that_is_taken_stops_the_start(ovn, port, tmp_path_factory):
    state = ["--state-dir", tmp_path_factory.mktemp("s"), "--listen", "127.0.0.1:0"]
    done = ovn.server.kaon("serve", *state, "--ovn-listen", f"127.0.0.1:{port}")
    assert "Address already in use" in refused(done)


def test_hosts_stay_connected_through_a_crash_and_the_door_closes_with_the_flag(ovn, join):
    joining, _ = join("mine")
    with connect(joining.remote, joining.tls) as client:
        ovn.server.stop(signal.SIGKILL)
        ovn.server.start()
        client.call("echo")

    ovn.server.stop(signal.SIGKILL)
    del ovn.server.arguments[:2]
    ovn.server.start()
    eventually(lambda: ovn.pid("sb"))
    ovn.sync()
    with pytest.raises(Disconnected, match="refused"):
        connect(joining.remote, joining.tls)
    assert join("mine")[0].remote == ovn.server.openrc["OVN_SB_DB"]
