"""What a listener hears through a real RabbitMQ. They are in one file, so that it starts once."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime

import amqp
import pytest
from sqlalchemy import update

from kaon.errors import KaonError
from kaon.networking.model.notifications import NOTIFICATIONS
from kaon.networking.subjects import outbox
from kaon.remote import broker
from kaon.server import config as server_config
from kaon.server.announcer import Announcer
from kaon.store import facts, migrations
from kaon.store.database import Database
from tests.doctor.following import Operator
from tests.doctor.helpers import wind_clocks
from tests.faults.processes import crash
from tests.notifications.listening import Listener, config, new_name
from tests.support import routers
from tests.support.rabbitmq import (
    MAX_MESSAGE_BYTES,
    PASSWORD,
    USER,
    VIRTUAL_HOST,
    running_rabbitmq,
    url_of,
)
from tests.support.relay import Relay
from tests.support.server import Server
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def rabbitmq():
    with running_rabbitmq() as rabbitmq:
        yield rabbitmq


@pytest.fixture(scope="module")
def cloud(rabbitmq):
    topic = new_name()
    with (
        Listener(rabbitmq, topic) as listener,
        Server(config=config(url_of(rabbitmq.port), topic)) as server,
    ):
        yield server, listener


def caught_up(cloud):
    """Forget what has been done so far."""
    server, listener = cloud
    last = server.admin.create("address_scope", ip_version=4)
    eventually(lambda: listener.heard and listener.heard[-1].payload == {"address_scope": last})
    listener.heard.clear()


def metrics(server):
    lines = server.admin.request("GET", "/metrics").raw.decode().splitlines()
    own = (line.split() for line in lines if line.startswith("kaon_notifications_"))
    return {name.removeprefix("kaon_notifications_"): float(value) for name, value in own}


def findings(server):
    report = json.loads(server.kaon("doctor", "--json").stdout)
    return {finding["check"]: finding["cause"] for finding in report["findings"]}


def test_a_write_is_told_as_neutron_tells_it_and_a_failed_one_is_not(cloud):
    server, listener = cloud
    member = server.project("member")
    caught_up(cloud)
    callers_id = "req-824b8c8e-b040-4190-a00c-481dbe1ec471"
    asked = {"network": {"name": 'é"\\'}}
    reply = member.request("POST", "/v2.0/networks", asked, {"X-OpenStack-Request-ID": callers_id})
    network = reply.ok()["network"]
    start, end = listener.take(2)
    assert (start.event_type, start.payload) == ("network.create.start", asked)
    assert (end.event_type, end.publisher_id) == ("network.create.end", "network.ctl1")
    assert end.payload == {"network": server.admin.show("network", network)}
    times = [datetime.fromisoformat(each.metadata["timestamp"]) for each in (start, end)]
    assert times[0] < times[1]
    assert (
        end.context.items()
        >= {
            "user_id": member.user_id,
            "project_id": member.project_id,
            "tenant_id": member.project_id,
            "request_id": reply.headers["X-OpenStack-Request-ID"],
            "global_request_id": callers_id,
            "roles": ["member", "reader"],
            "is_admin": False,
        }.items()
    )
    assert member.token not in repr([start, end])

    asked = {"ports": [{"network_id": network["id"]}] * 2}
    ports = member.request("POST", "/v2.0/ports", asked).ok()["ports"]
    shown = [server.admin.show("port", port) for port in ports]
    assert listener.told(2) == [("port.create.start", asked), ("port.create.end", {"ports": shown})]

    assert member.remove("network", network).status == 409
    twice = {"network_id": network["id"], "mac_address": "fa:16:3e:00:00:01"}
    assert server.admin.request("POST", "/v2.0/ports", {"ports": [twice] * 2}).status >= 400
    member.update("port", ports[0], name="web")
    renamed, key = server.admin.show("port", ports[0]), ports[0]["id"]
    member.delete("port", ports[0])
    assert listener.told(4) == [
        ("port.update.start", {"port": {"name": "web"}, "id": key}),
        ("port.update.end", {"port": renamed}),
        ("port.delete.start", {"port_id": key}),
        ("port.delete.end", {"port_id": key, "port": renamed}),
    ]


def test_designates_sink_finds_what_it_reads_of_a_floating_ip(cloud):
    server, listener = cloud
    admin = server.admin
    inside, outside = admin.network("10.0.0.0/24"), routers.external(admin, "172.16.0.0/24")
    router, port = routers.new_router(admin, routers.gateway(outside)), admin.port(inside)
    floating = admin.create("floatingip", floating_network_id=outside["id"])
    caught_up(cloud)

    path, subnet = f"/v2.0/routers/{router['id']}", {"subnet_id": port["fixed_ips"][0]["subnet_id"]}
    added = admin.request("PUT", f"{path}/add_router_interface", subnet).ok()
    admin.update("floatingip", floating, port_id=port["id"])
    admin.delete("floatingip", floating)
    removed = admin.request("PUT", f"{path}/remove_router_interface", subnet).ok()

    first, _, associated, deleting, _, last = listener.take(6)
    assert (first.event_type, first.payload) == (
        "router.interface.create",
        {"router_interface": added},
    )
    assert associated.event_type == "floatingip.update.end"
    assert associated.context["project_name"] == server.openrc["OS_PROJECT_NAME"]
    told = associated.payload["floatingip"]
    assert told["fixed_ip_address"] == port["fixed_ips"][0]["ip_address"]
    assert told["floating_ip_address"] == floating["floating_ip_address"]
    assert deleting.event_type == "floatingip.delete.start"
    assert deleting.payload == {"floatingip_id": floating["id"]}
    assert (last.event_type, last.payload) == (
        "router.interface.delete",
        {"router_interface": removed},
    )


def test_tags_and_sub_resources_have_neutrons_names(cloud):
    server, listener = cloud
    admin = server.admin
    caught_up(cloud)
    policy = admin.request("POST", "/v2.0/qos/policies", {"policy": {}}).ok()["policy"]
    path = f"/v2.0/qos/policies/{policy['id']}"
    asked = {"dscp_marking_rule": {"dscp_mark": 8}}
    rule = admin.request("POST", f"{path}/dscp_marking_rules", asked).ok()["dscp_marking_rule"]
    _, first, start, end = listener.told(4)
    assert first == ("policy.create.end", {"policy": policy})
    assert start == ("dscp_marking_rule.create.start", asked)
    assert end == ("dscp_marking_rule.create.end", {"dscp_marking_rule": rule})
    about = {"obj_resource": "policies", "obj_resource_id": policy["id"]}
    for method, tail, body, event, more in [
        ("PUT", "", {"tags": ["a"]}, "update", {"tags": ["a"]}),
        ("POST", "", {"tags": ["b"]}, "create", {"tags": ["b"]}),
        ("PUT", "/c", None, "create", {"tags": ["c"]}),
        ("DELETE", "/a", None, "delete", {"tags": ["a"]}),
        ("DELETE", "", None, "delete_all", {}),
    ]:
        admin.request(method, f"{path}/tags{tail}", body).ok()
        assert listener.told(2) == [(f"tag.{event}.{s}", about | more) for s in ("start", "end")]


def test_a_large_bulk_create_is_told_in_parts(cloud):
    server, listener = cloud
    caught_up(cloud)
    asked = [{"ip_version": 4, "name": str(number)} for number in range(1001)]
    reply = server.admin.request("POST", "/v2.0/address-scopes", {"address_scopes": asked})
    made = reply.ok()["address_scopes"]
    parts = [each.payload["address_scopes"] for each in listener.take(4)]
    assert parts == [asked[:1000], made[:1000], asked[1000:], made[1000:]]


def test_an_outage_and_a_crash_lose_nothing_and_are_reported(rabbitmq):
    topic = new_name()
    with (
        Relay(rabbitmq.port) as wire,
        Listener(rabbitmq, topic) as listener,
        Server(config=config(url_of(wire.port), topic) + "[DEFAULT]\ndebug = true") as server,
        closing(Database(server.database)) as database,
    ):
        network = server.admin.network()
        listener.take(2)
        eventually(lambda: metrics(server)["pending"] == 0)
        wire.swallows = True  # so it is written to the socket, and never confirmed
        server.admin.update("network", network, name="0")
        eventually(lambda: b"network.update" in wire.swallowed)
        wire.is_cut, wire.swallows = True, False
        for name in "123":
            server.admin.update("network", network, name=name)

        eventually(lambda: database.read(outbox.backlog).trouble)
        cause = findings(server)["notifications-waiting"]
        assert "8 notifications" in cause
        assert f"127.0.0.1:{wire.port}" in cause
        earlier = update(NOTIFICATIONS.sql).values(queued_at=NOTIFICATIONS.c.queued_at - 100)
        database.write(lambda tx: tx.run(earlier))
        assert server.admin.request("GET", "/healthz").ok() == {
            "status": "degraded",
            "reasons": ["Notifications have waited more than 60 s for the broker."],
        }
        assert metrics(server)["pending"] == 8
        assert metrics(server)["lag_seconds"] >= 100
        stored = repr(database.read(NOTIFICATIONS.find))
        for secret in PASSWORD, server.admin.token, server.openrc["OS_PASSWORD"]:
            assert secret not in stored + server.log + cause

        crash(server)
        wire.is_cut = False
        server.start()
        assert [each.payload["network"]["name"] for each in listener.take(8)] == list("00112233")
        eventually(lambda: metrics(server) == {"pending": 0, "lag_seconds": 0, "dropped_total": 0})
        assert server.admin.request("GET", "/healthz").ok() == {"status": "ready"}
        assert not database.read(outbox.backlog).trouble


def test_two_servers_send_each_change_once_and_in_order(rabbitmq, postgres):
    topic, url = new_name(), postgres.new_database()
    with (
        Relay(rabbitmq.port, is_cut=True) as dead,
        Server(config=config(url_of(dead.port, rabbitmq.port), topic), database=url) as one,
        Server(config=config(url_of(rabbitmq.port), topic), database=url) as other,
        closing(Database(url)) as database,
        ThreadPoolExecutor(4) as pool,
    ):
        network = one.admin.network()
        clients = [one.admin, other.admin] * 50
        list(pool.map(lambda client: client.update("network", network, name=new_name()), clients))
        eventually(lambda: not database.read(outbox.pending))
        messages = [json.loads(each["oslo.message"]) for each in drained(rabbitmq, topic)]
        ends = [each["payload"] for each in messages if each["event_type"].endswith(".end")]
        assert [each["network"]["revision_number"] for each in ends] == list(range(1, 102))

        # A sender that has died holds the others up only until its claim lapses.
        _, until = eventually(lambda: database.write(lambda tx: outbox.claim(tx, 1)))
        queue(database, "held up")
        assert database.write(lambda tx: outbox.claim(tx, 1)) is None
        lapsed = str(until - outbox.CLAIM_SECONDS)
        database.write(lambda tx: facts.write(tx, outbox._CLAIMED_UNTIL, lapsed))
        assert len(eventually(lambda: drained(rabbitmq, topic))) == 1


def drained(rabbitmq, topic):
    """What the queue holds, repeats included, which a listener would pass over."""
    address = f"127.0.0.1:{rabbitmq.port}"
    with amqp.Connection(address, USER, PASSWORD, virtual_host=VIRTUAL_HOST) as connection:
        channel = connection.channel()
        taken = iter(lambda: channel.basic_get(f"{topic}.info", no_ack=True), None)
        return [json.loads(each.body) for each in taken]


def message(payload):
    fields = {"message_id": new_name(), "event_type": "test", "priority": "INFO"}
    return json.dumps({**fields, "publisher_id": "network.ctl1", "payload": payload})


@pytest.fixture
def bus_of(tmp_path):
    def read(*arguments, **options):
        (tmp_path / "neutron.conf").write_text(config(*arguments, **options))
        return server_config.load([tmp_path / "neutron.conf"])[0].bus

    return read


def send(bus, *payloads):
    with closing(broker.connect(bus)) as publisher:
        publisher.publish([message(payload) for payload in payloads])


@pytest.mark.parametrize(
    "options",
    [
        "amqp_durable_queues=true",
        "amqp_auto_delete=true",
        "rabbit_quorum_queue=true&rabbit_quorum_delivery_limit=5&rabbit_quorum_max_memory_length=9",
    ],
)
def test_a_listener_with_the_same_options_takes_over_what_kaon_declared(rabbitmq, bus_of, options):
    topic, exchange = new_name(), new_name()
    more = "[oslo_messaging_rabbit]\n" + options.replace("&", "\n")
    send(bus_of(url_of(rabbitmq.port), topic, exchange, more=more), "first")
    with Listener(rabbitmq, topic, exchange=exchange, query=options) as listener:
        send(bus_of(url_of(rabbitmq.port), topic, exchange), "with other options")
        assert [each.payload for each in listener.take(2)] == ["first", "with other options"]
    # The listener would have made do with a queue that is not durable.
    address = f"127.0.0.1:{rabbitmq.port}"
    if "auto_delete" not in options:
        with amqp.Connection(address, USER, PASSWORD, virtual_host=VIRTUAL_HOST) as connection:
            connection.channel().exchange_declare(exchange, "topic", False, True, False)


def test_each_driver_sends_to_each_topic(rabbitmq, bus_of):
    topics = new_name(), new_name()
    bus = bus_of(url_of(rabbitmq.port), ",".join(topics), more="driver = messaging")
    send(bus, "raw")
    for topic in topics:
        enveloped, bare = drained(rabbitmq, topic)
        assert (enveloped["oslo.version"], bare["payload"]) == ("2.0", "raw")
    with Listener(rabbitmq, *topics) as listener:
        send(bus, "heard")
        assert [each.payload for each in listener.take(4)] == ["heard"] * 4


def test_tls_checks_the_broker_and_shows_a_certificate(rabbitmq, bus_of):
    topic = new_name()
    own = f"ssl_cert_file = {rabbitmq.certificate}\nssl_key_file = {rabbitmq.key}\n"
    trust = f"ssl_ca_file = {rabbitmq.authority}\n"

    def attempt(options, host="127.0.0.1"):
        url = f"{url_of(rabbitmq.tls_port, host=host)}?ssl=1"
        send(bus_of(url, topic, more=f"[oslo_messaging_rabbit]\n{options}"), options)

    attempt(own + trust)
    attempt(f"{own}{trust}ssl_enforce_hostname_verification = false", "localhost")
    for options, host, cause in [
        (own, "127.0.0.1", "certificate verify failed"),
        (own + trust, "localhost", "Hostname mismatch"),
        (trust, "127.0.0.1", "The broker at"),
        (f"{own}ssl_ca_file = /no/such", "127.0.0.1", "/no/such"),
    ]:
        with pytest.raises(KaonError, match=cause):
            attempt(options, host)
    assert len(drained(rabbitmq, topic)) == 2


@pytest.fixture
def empty(tmp_path):
    with closing(Database(f"sqlite:///{tmp_path}/kaon.db")) as database:
        migrations.upgrade(database)
        yield database


def queue(database, *payloads):
    database.write(lambda tx: outbox.queue(tx, map(message, payloads)))


def work_until(announcer, probe):
    def after_a_step():
        announcer.step()
        return probe()

    eventually(after_a_step, 30)


def payloads(rabbitmq, topic):
    """Of a repeat, only the first."""
    return [*{each["_unique_id"]: each["payload"] for each in drained(rabbitmq, topic)}.values()]


def test_what_the_broker_refuses_waits_unless_it_is_too_large(rabbitmq, bus_of, empty):
    topic, address = new_name(), f"127.0.0.1:{rabbitmq.port}"
    announcer = Announcer(empty, bus_of(url_of(rabbitmq.port), topic, driver="messaging"))

    def backlog():
        return empty.read(outbox.backlog)

    queue(empty, "before", "x" * MAX_MESSAGE_BYTES, "after")
    work_until(announcer, lambda: not backlog().pending)
    assert (payloads(rabbitmq, topic), backlog().dropped) == (["before", "after"], 1)

    with amqp.Connection(address, USER, PASSWORD, virtual_host=VIRTUAL_HOST) as connection:
        channel = connection.channel()
        channel.queue_delete(f"{topic}.info")
        queue(empty, "for a deleted queue")
        work_until(announcer, lambda: not backlog().pending)
        assert payloads(rabbitmq, topic) == ["for a deleted queue"]

        channel.queue_delete(f"{topic}.info")
        for_one = {"x-max-length": 1, "x-overflow": "reject-publish"}
        channel.queue_declare(f"{topic}.info", auto_delete=False, arguments=for_one)
    queue(empty, "fits", "does not fit")
    work_until(announcer, lambda: "full queue" in backlog().trouble)
    assert payloads(rabbitmq, topic) == ["fits"]
    work_until(announcer, lambda: not backlog().pending)
    assert (payloads(rabbitmq, topic), backlog().dropped) == (["does not fit"], 1)


def test_a_broker_short_of_memory_gets_no_pile_of_repeats(rabbitmq, bus_of, empty, monkeypatch):
    topic = new_name()
    announcer = Announcer(empty, bus_of(url_of(rabbitmq.port), topic, driver="messaging"))
    queue(empty, "before")
    work_until(announcer, lambda: not empty.read(outbox.pending))
    monkeypatch.setattr(broker, "TIMEOUT_SECONDS", 1)
    rabbitmq.control("set_vm_memory_high_watermark", "0")
    try:
        queue(empty, "during")
        work_until(announcer, lambda: "short of memory" in empty.read(outbox.backlog).trouble)
    finally:
        rabbitmq.control("set_vm_memory_high_watermark", "0.4")
    work_until(announcer, lambda: not empty.read(outbox.pending))
    assert payloads(rabbitmq, topic) == ["before", "during"]


def test_a_long_outage_keeps_the_newest(rabbitmq):
    topic, more = new_name(), "[kaon]\nmax_queued_notifications = 4"
    wrong = config(url_of(rabbitmq.port, password="not the password"), topic, more=more)
    with Server(config=wrong) as server, Listener(rabbitmq, topic) as listener:
        for name in "abc":
            server.admin.network(name=name)
        eventually(lambda: metrics(server)["dropped_total"] == 2)
        eventually(lambda: "cannot send notifications" in server.log)
        found = findings(server)
        assert "ACCESS_REFUSED" in found["notifications-waiting"]
        assert "dropped 2 notifications" in found["notifications-dropped"]
        assert "dropped the oldest notifications" in server.log

        def mend_the_password():
            server.stop()
            server.config_file.write_text(config(url_of(rabbitmq.port), topic))
            server.start()

        operator = Operator(server)
        operator.follow("notifications-waiting", then=mend_the_password)
        assert [each.payload["network"]["name"] for each in listener.take(4)] == list("bbcc")
        days_later = "UPDATE facts SET value = '1' WHERE name = 'notifications_dropped_at'"
        operator.follow("notifications-dropped", then=lambda: wind_clocks(server, days_later))
