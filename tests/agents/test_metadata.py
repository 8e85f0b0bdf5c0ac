"""The metadata agent's file, and its way to Nova."""

import asyncio
import json
import ssl

import pytest

from kaon.errors import KaonError
from kaon.host.agents.metadata import config
from kaon.host.agents.metadata.guests import Guest
from kaon.host.agents.metadata.nova import Nova
from kaon.host.agents.metadata.shares import Share
from kaon.host.agents.metadata.wire import Question
from kaon.server import config as server_config
from tests.support import tls
from tests.support.metadata import SECRET, NovaStandIn

DEPLOYED = """\
[DEFAULT]
debug = False
state_path = /var/lib/neutron
nova_metadata_host = [2001:db8::10]
metadata_proxy_shared_secret = "a$$b#c"
metadata_workers = 4

[ovs]
ovsdb_connection = tcp:127.0.0.1:6640
ovsdb_connection_timeout = 180

[ovn]
ovn_nb_connection = tcp:192.0.2.1:6641
ovn_sb_connection = tcp:192.0.2.1:6642,tcp:192.0.2.2:6642

[metadata_rate_limiting]
rate_limit_enabled = True
base_window_duration = 60
base_query_rate_limit = 6
"""


@pytest.fixture
def load(tmp_path):
    def load(text, loader=config.load, encoding="utf-8"):
        (tmp_path / "agent.ini").write_bytes(text.encode(encoding))
        return loader([tmp_path / "agent.ini"])

    return load


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig")])
def test_neutrons_file_is_read_as_it_is(load, newline, encoding):
    read = load(DEPLOYED.replace("\n", newline), encoding=encoding)
    assert read.nova == config.NovaConfig(host="2001:db8::10", secret="a$b#c")
    assert read.switch == "tcp:127.0.0.1:6640"
    assert read.southbound == "tcp:192.0.2.1:6642,tcp:192.0.2.2:6642"
    assert read.rates == [(6, 60), (10, 10)]
    assert "did you mean" not in "".join(read.ignored)
    assert "a$b" not in repr(read)
    share = Share(read.rates)
    assert [share.take_request() for _ in range(7)] == [True] * 6 + [False]


def test_a_stock_file_names_no_nova(load):
    assert load("[DEFAULT]\n#nova_metadata_host = 127.0.0.1\nnova_client_cert =\n").nova is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[DEFAULT]\nnova_metadata_host = http://nova:8775", "neither a host name nor an address"),
        ("[DEFAULT]\nnova_metadata_protocol = ftp", "nova_metadata_protocol"),
        ("[ovn]\novn_sb_ca_cert = ca.pem", "not ovn_sb_private_key or ovn_sb_certificate"),
        ("[metadata_rate_limiting]\nbase_window_duration = 0", "base_window_duration"),
    ],
)
def test_a_bad_option_is_named(load, text, cause):
    with pytest.raises(KaonError, match=cause):
        load(text)


@pytest.mark.parametrize(
    "line",
    [
        "metadata_address = 2001:db8::254",
        "metadata_address = 224.0.0.1",
        "metadata_address_v6 = 192.0.2.254",
        "metadata_address_v6 = 2001:db8::254%eth0",
        "metadata_address_v6 = ::",
    ],
)
def test_the_server_refuses_an_address_that_cannot_be_the_services(load, line):
    with pytest.raises(KaonError, match="metadata_address"):
        load(f"[kaon]\n{line}", server_config.load)


def test_tls_towards_nova_checks_both_ends(load, tmp_path):
    certificate, key, authority = tls.issue(tmp_path, "127.0.0.1")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=authority)
    context.load_cert_chain(certificate, key)
    context.verify_mode = ssl.CERT_REQUIRED
    own = f"nova_client_cert = {certificate}\nnova_client_priv_key = {key}\n"
    trust = f"auth_ca_cert = {authority}\n"

    def ask(options):
        said = []
        usual = f"nova_metadata_protocol = https\nnova_metadata_port = {stand_in.server_port}"
        text = f"[DEFAULT]\n{usual}\nmetadata_proxy_shared_secret = {SECRET}\n{options}"
        nova, guest = Nova(load(text).nova, said.append), Guest("server", True, "project")
        return asyncio.run(nova.ask(guest, "10.0.0.2", Question(b"GET", b"/", b""))), "".join(said)

    with NovaStandIn(context) as stand_in:
        stand_in.projects["server"] = "project"
        for options in own + trust, own + "nova_metadata_insecure = true":
            answer, said = ask(options)
            assert (json.loads(answer.body)["uuid"], said) == ("server", "")
        answer, said = ask(own)
        assert answer.status == 503
        assert "auth_ca_cert" in said
        assert ask(trust)[0].status in (502, 503)
    assert ask(own + trust)[0].status == 503
    with pytest.raises(KaonError, match=r"absent\.pem"):
        ask("auth_ca_cert = absent.pem")


def test_trouble_with_nova_is_told_until_an_answer_shows_that_it_is_over():
    def troubles_after(path):
        asyncio.run(
            nova.ask(Guest("unknown", True, "project"), "10.0.0.2", Question(b"GET", path, b""))
        )
        return "".join(nova.problems.current)

    with NovaStandIn() as stand_in:
        nova = Nova(config.NovaConfig(port=stand_in.server_port, secret=SECRET), lambda _: None)
        stand_in.statuses["/behind-a-balancer"] = 503
        assert "it answers 503" in troubles_after(b"/behind-a-balancer")
        assert troubles_after(b"/")
        assert not troubles_after(b"/openstack")
