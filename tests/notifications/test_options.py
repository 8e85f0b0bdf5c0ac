"""Which options send notifications where, and that none of them stops a start."""

import json
import sys
from contextlib import closing

import pytest
from oslo_config import cfg
from oslo_messaging import TransportURL

from kaon.networking.subjects import outbox
from kaon.server import config
from kaon.settings import Settings
from kaon.store.database import Database
from tests.support.server import Server

DRIVER = "[oslo_messaging_notifications]\ndriver = messagingv2\n"


@pytest.fixture
def load(tmp_path):
    def read(text):
        (tmp_path / "neutron.conf").write_text(text)
        return config.load([tmp_path / "neutron.conf"])

    return read


@pytest.mark.parametrize(
    "url",
    [
        "rabbit://u:p@one.example",
        "rabbit://u:p@one.example:5671/",
        "rabbit://u:p@192.0.2.1:5672,v:q@192.0.2.2:5673//",
        "rabbit://u%40x:p%2F%2C%23:@é@bus_1/open%2Fstack?ssl=0&heartbeat_rate=2",
        "rabbit://u:p@[2001:db8::1]:5671/nova",
    ],
)
def test_a_url_means_what_it_means_to_oslo(load, url):
    settings, notes = load(
        f"[DEFAULT]\ntransport_url = rabbit://rpc\n{DRIVER}transport_url = {url}"
    )
    theirs = TransportURL.parse(cfg.ConfigOpts(), url)
    assert [(b.host, b.port, b.user, b.password) for b in settings.bus.brokers] == [
        (h.hostname, h.port or 5672, h.username, h.password) for h in theirs.hosts
    ]
    assert (settings.bus.virtual_host, notes) == (theirs.virtual_host or "/", [])


def test_what_is_empty_has_neutrons_default(load):
    url = "rabbit://u:p@[2001:db8::1],u:p@[2001:db8::2]:5671"
    bus = load(f"[DEFAULT]\ntransport_url = {url}\n{DRIVER}transport_url =\ntopics =")[0].bus
    assert list(map(str, bus.brokers)) == ["[2001:db8::1]:5672", "[2001:db8::2]:5671"]
    assert (bus.exchange, bus.topics) == ("neutron", ("notifications",))


@pytest.mark.parametrize("driver", ["", "noop", "test"])
def test_without_a_driver_no_other_option_is_read(load, driver):
    text = f"[oslo_messaging_notifications]\ndriver = {driver}\ntransport_url = ?\n"
    assert load(f"{text}[oslo_messaging_rabbit]\nssl = ?") == (Settings(), [])


@pytest.mark.parametrize(
    ("text", "option", "effect"),
    [
        ("transport_url = kafka://u:sesame@bus", "transport_url", "and not kafka://"),
        ("transport_url = u:sesame@bus", "transport_url", "it is not rabbit://"),
        ("transport_url = rabbit://u:sesame/1@bus", "transport_url", "%2F"),
        ("transport_url = rabbit://sesame:1#2@bus", "transport_url", "%23"),
        ("transport_url = rabbit://sesame:1,2@bus", "transport_url", "%2C"),
        ("transport_url = rabbit://u:sesame@bus:65536", "transport_url", "it is not rabbit://"),
        ("transport_url = rabbit://u:sesame@a..b", "transport_url", "it is not rabbit://"),
        ("transport_url = rabbit://u:sesame@bus/?ssl=2", "transport_url", "neither true"),
        ("topics = ,", "topics", "1 to 250 bytes"),
        ("[oslo_messaging_rabbit]\nssl = maybe", "ssl", "neither true nor false"),
    ],
)
def test_what_cannot_be_used_is_named_and_nothing_is_sent(load, text, option, effect):
    settings, [note] = load(DRIVER + text)
    assert ([each.option for each in settings.differences], settings.bus) == ([option], None)
    assert effect in note
    assert "sesame" not in note


def test_without_the_extra_the_start_names_the_command_that_installs_it(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "amqp", None)
    settings, [note] = load(f"{DRIVER}driver = log")
    assert "pip install 'kaon[notifications]'" in note
    assert (settings.notifications.to_log, settings.bus) == (True, None)


@pytest.mark.parametrize("driver", ["noop", "log"])
def test_only_a_broker_costs_a_row_or_an_import(driver):
    server = Server(config=f"[oslo_messaging_notifications]\ndriver = {driver}")
    server.launcher = ["env", "PYTHONPROFILEIMPORTTIME=1"]
    with server, closing(Database(server.database)) as database:
        network = server.admin.network()
        port = server.admin.port(network, {"binding:profile": {"password": "sesame"}})
        assert server.admin.remove("network", network).status == 409
        assert not database.read(outbox.pending)
        assert b"kaon_notifications" not in server.admin.request("GET", "/metrics").raw
        log = server.log
    assert "amqp" not in log
    assert "sesame" not in log
    assert ("crud.messages" in log) == (driver == "log")
    told = [json.loads(line)["message"] for line in log.splitlines() if '"notification"' in line]
    events = [f"{noun}.create.{s}" for noun in ("network", "port") for s in ("start", "end")]
    assert [each["event_type"] for each in told] == (events if driver == "log" else [])
    assert all(each["payload"]["port"]["id"] == port["id"] for each in told[3:])
