"""Which changes Nova hears of, and how they reach it. tests/lab/test_nova.py has plugged ports."""

import time
import uuid
from contextlib import closing
from functools import partial

import pytest

from kaon.networking.model.base import drafted
from kaon.networking.model.port_events import NOVA_EVENTS
from kaon.networking.model.ports import Port, PortDraft
from kaon.networking.subjects.ports import nova_events as outbox
from kaon.server.notifier import ATTEMPTS_WITHOUT_HOST, Notifier
from kaon.settings import Settings
from kaon.store.database import Database
from tests.api.helpers import add_host, provider, race, unique
from tests.api.samples import World
from tests.faults.processes import crash
from tests.support.nova import (
    CHANGED,
    DELETED,
    PLUGGED,
    UNPLUGGED,
    StandIn,
    in_catalog,
    of_new_server,
)
from tests.support.ovn import logged
from tests.support.server import Server
from tests.support.waiting import eventually

HOST = "binding:host_id"


@pytest.fixture(scope="module")
def server(new_database):
    """Of its own: ports that other tests left may be bound again at any time, which is an event."""
    with Server("--workers", "2", database=new_database()) as server:
        yield server


@pytest.fixture(scope="module")
def database(server):
    with closing(Database(server.database)) as database:
        yield database


def queued(database):
    return database.read(lambda tx: tx.find(NOVA_EVENTS.sql))


def drain(database):
    """Until the queue is empty. No back-off is waited out; a claim, which is longer, is."""

    def is_empty():
        soon = time.time() + outbox.MAX_PAUSE_SECONDS
        for event in (left := queued(database)):
            if event["attempts"] and event["due_at"] <= soon:
                same = {key: event[key] for key in ("id", "attempts", "due_at")}
                database.write(
                    lambda tx, same=same: tx.update(NOVA_EVENTS.sql, {"due_at": 0}, **same)
                )
        return not left

    eventually(is_empty, what="an empty queue")


def absent_ports(count):
    return [{"id": str(uuid.uuid4()), **of_new_server()} for _ in range(count)]


def queue(tx, name, ports):
    drafts = (PortDraft(project_id="", network_id="", **port) for port in ports)
    outbox.queue(tx, name, [drafted(Port, draft) for draft in drafts])


def row_for(port, **times):
    about = {"name": CHANGED, "server_id": port["device_id"], "port_id": port["id"]}
    return about | {"queued_at": int(time.time()), "due_at": 0, "attempts": 0} | times


@pytest.fixture
def nova(server, database):
    drain(database)
    with in_catalog(server.admin) as nova:
        yield nova
        nova.outage = None
        drain(database)


@pytest.fixture
def port(admin):
    return admin.port(admin.network("10.0.0.0/24"), of_new_server())


def test_a_change_and_a_deletion_are_told_in_novas_form(nova, admin, port):
    admin.update("port", port, name="new")
    nova.wait_for(port, CHANGED)
    admin.delete("port", port)
    nova.wait_for(port, DELETED)
    about = {"server_uuid": port["device_id"], "tag": port["id"], "status": "completed"}
    assert nova.batches == [[{"name": CHANGED, **about}], [{"name": DELETED, **about}]]


def test_nothing_is_told_of_what_is_no_servers_or_did_not_happen(nova, database, admin, port):
    network = admin.network()
    for owner in {"device_id": "not-a-uuid"}, {"device_owner": "baremetal:none"}:
        admin.delete("port", admin.port(network, of_new_server() | owner))
    assert admin.put("port", port, name="new", security_groups=[str(uuid.uuid4())]).status == 404
    drain(database)
    assert nova.batches == []


def test_binding_is_not_plugging(server, nova, database, admin, port):
    admin.update("port", port, {HOST: add_host(server)})
    drain(database)
    assert nova.heard(port) == [CHANGED]


def test_a_failed_port_that_kaon_binds_again_is_told_once(server, nova, database, admin):
    agent = {"id": add_host(server, admin_state_up=False)}
    port = admin.port(admin.network(), of_new_server() | {HOST: agent["id"]})
    admin.update("agent", agent, admin_state_up=True)
    nova.wait_for(port, CHANGED)
    assert admin.show("port", port)["binding:vif_type"] == "ovs"
    drain(database)
    assert nova.heard(port) == [CHANGED]


def test_a_floating_ip_that_moves_is_told_to_both_servers(server, nova, database, admin):
    world = World(server, admin)
    first, second = (admin.port({"id": world.inside}, of_new_server()) for _ in range(2))
    floating = admin.create("floatingip", floating_network_id=world.outside, port_id=first["id"])
    nova.wait_for(first, CHANGED)
    admin.update("floatingip", floating, port_id=second["id"])
    nova.wait_for(first, CHANGED, times=2)
    nova.wait_for(second, CHANGED)
    admin.delete("floatingip", floating)
    nova.wait_for(second, CHANGED, times=2)


def test_kaons_own_token_has_the_roles_and_is_replaced_once_refused(server, nova, database, port):
    def validate(token):
        subject = {"X-Subject-Token": token}
        return server.admin.request("GET", "/identity/v3/auth/tokens", headers=subject)

    server.admin.update("port", port, name="first")
    nova.wait_for(port, CHANGED)
    token = validate(nova.tokens[-1]).ok()["token"]
    assert {role["name"] for role in token["roles"]} >= {"service", "admin"}

    server.admin.request("DELETE", f"/identity/v3/users/{token['user']['id']}").ok()
    nova.outage = 401
    server.admin.update("port", port, name="second")
    eventually(lambda: len(nova.offered(port)) > 1)
    nova.outage = None
    drain(database)
    assert [validate(nova.tokens[at]).status for at in (0, -1)] == [404, 200]


@pytest.mark.parametrize(
    ("status", "cause"),
    [(503, "the answer was 503"), (403, "roles service"), (404, "/v2.1"), (200, "is not Nova's")],
)
def test_after_an_outage_a_ports_events_arrive_in_order(
    server, nova, database, admin, port, status, cause
):
    nova.outage = status
    admin.update("port", port, name="new")
    eventually(
        lambda: any(cause in r["cause"] for r in logged(server, "cannot send events to Nova"))
    )
    admin.delete("port", port)
    nova.outage = None
    drain(database)
    assert nova.heard(port) == [CHANGED, DELETED]


def test_each_event_of_a_batch_is_dealt_with_by_its_code(server, nova, database):
    known, unknown, hostless = ports = absent_ports(3)
    nova.codes = {unknown["device_id"]: 404, hostless["device_id"]: 422}
    database.write(lambda tx: queue(tx, PLUGGED, ports))
    drain(database)
    assert [len(nova.offered(port)) for port in ports] == [1, 1, ATTEMPTS_WITHOUT_HOST]
    assert nova.heard(known) == [PLUGGED]
    warning = logged(server, "Nova does not find a plugged port's server")[-1]
    assert warning["server_id"] == unknown["device_id"]


def test_a_dead_senders_claim_holds_up_its_own_port_alone_until_it_lapses(nova, database):
    claimed, other = absent_ports(2)
    rows = [row_for(claimed, due_at=int(time.time()) + 3600, attempts=1)]
    rows += [row_for(port) | {"name": DELETED} for port in (claimed, other)]
    database.write(lambda tx: tx.insert(NOVA_EVENTS.sql, rows))
    nova.wait_for(other, DELETED)
    assert nova.offered(claimed) == []
    database.write(lambda tx: tx.update(NOVA_EVENTS.sql, {"due_at": 0}, port_id=claimed["id"]))
    drain(database)
    assert nova.heard(claimed) == [CHANGED, DELETED]


def test_several_senders_send_each_event_once_in_order_and_in_batches(nova, database):
    def send_all(notifier):
        eventually(lambda: not notifier.step() and not queued(database))

    ports = absent_ports(3 * outbox.BATCH // 2)
    names = [CHANGED, UNPLUGGED, DELETED]
    database.write(lambda tx: [queue(tx, name, ports) for name in names])
    race([partial(send_all, Notifier(database, Settings())) for _ in range(3)])
    assert [nova.heard(port) for port in ports] == [names] * len(ports)
    assert max(map(len, nova.batches)) == outbox.BATCH


def test_of_equal_events_in_a_batch_only_the_last_is_sent(nova, database):
    [port] = absent_ports(1)
    names = [CHANGED, UNPLUGGED, CHANGED, CHANGED]
    database.write(lambda tx: [queue(tx, name, [port]) for name in names])
    drain(database)
    assert nova.heard(port) == [UNPLUGGED, CHANGED]


def test_what_is_too_old_or_too_far_back_is_given_up(server, nova, database):
    old, buried, recent = ports = absent_ports(3)

    def fill(tx):
        tx.insert(NOVA_EVENTS.sql, [row_for(buried), row_for(recent)])
        tx.insert(NOVA_EVENTS.sql, [row_for(old, queued_at=int(time.time()) - 601)])
        [row] = tx.find(NOVA_EVENTS.sql, port_id=buried["id"])
        tx.update(NOVA_EVENTS.sql, {"id": row["id"] - outbox.MAX_QUEUED}, id=row["id"])

    database.write(fill)
    drain(database)
    assert [nova.offered(port) for port in ports] == [[], [], [CHANGED]]
    assert logged(server, "gave up on events for Nova")[-1]["events"] == 2


def test_without_a_nova_the_queue_is_emptied(server, database, admin, port):
    admin.delete("port", port)
    eventually(lambda: not queued(database), what="an empty queue")
    eventually(lambda: logged(server, "dropping events, since there is no Nova"))


def test_with_a_section_its_login_is_used_and_events_outlast_the_server():
    with StandIn() as nova:
        config = (
            "[DEFAULT]\nnotify_nova_on_port_data_changes = false\n"
            f"[nova]\nauth_type = admin_token\ntoken = secret\nendpoint = {nova.url}\n"
        )
        with Server(config=config) as server:
            nova.outage = 503
            admin, bare = server.admin, {"binding:vnic_type": "baremetal", HOST: "node"}
            port = admin.port(admin.network(**provider("flat", unique())), of_new_server() | bare)
            admin.update("port", port, admin_state_up=False)
            eventually(lambda: logged(server, "cannot send events to Nova"))
            admin.delete("port", port)
            crash(server)
            nova.outage = None
            with closing(Database(server.database)) as database:  # a claim would last 30 s
                database.write(lambda tx: tx.update(NOVA_EVENTS.sql, {"due_at": 0}))
            server.start()
            nova.wait_for(port, UNPLUGGED)
    assert (set(nova.offered(port)), set(nova.tokens)) == ({UNPLUGGED}, {"secret"})


def test_a_port_outside_the_switch_is_ready_as_soon_as_nova_names_the_destination(
    nova, database, admin
):
    fields = of_new_server() | {HOST: "source", "binding:vnic_type": "direct-physical"}
    port = admin.port(admin.network(**provider("flat", unique())), fields)
    for profile in {}, {"migrating_to": "target"}, {"migrating_to": "target", "more": 1}:
        admin.update("port", port, {"binding:profile": profile})
    drain(database)
    assert nova.heard(port).count(PLUGGED) == 1
