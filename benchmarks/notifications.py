"""What notifications add to a port create, and how fast a backlog leaves."""

import statistics
from contextlib import ExitStack, closing

from benchmarks.measuring import Figure, timed
from kaon.networking.subjects import outbox
from kaon.store.database import Database
from tests.support.postgres import running_postgres
from tests.support.rabbitmq import running_rabbitmq, url_of
from tests.support.relay import Relay
from tests.support.server import Server
from tests.support.waiting import eventually

ROUNDS, SAMPLES = 10, 100
CONFIG = """\
[oslo_messaging_notifications]
driver = messagingv2
transport_url = {}
[oslo_messaging_rabbit]
amqp_durable_queues = true
"""


def port_create():
    with running_rabbitmq() as rabbitmq:
        yield from _measure("SQLite", lambda: None, rabbitmq)
        with running_postgres() as postgres:
            yield from _measure("PostgreSQL", postgres.new_database, rabbitmq)


def _measure(name, new_database, rabbitmq):
    with ExitStack() as stack:
        wire = stack.enter_context(Relay(rabbitmq.port, is_cut=True))
        configs = {
            "no driver": "",
            "messagingv2": CONFIG.format(url_of(rabbitmq.port)),
            "messagingv2 and a dead broker": CONFIG.format(url_of(wire.port)),
        }
        servers = {
            case: stack.enter_context(Server(database=new_database(), config=config))
            for case, config in configs.items()
        }
        networks = {case: server.admin.network("10.0.0.0/16") for case, server in servers.items()}
        times = {case: [] for case in servers}
        for _ in range(ROUNDS):  # in turns, so that a busy moment of the machine hits all alike
            for case, server in servers.items():
                times[case] += [timed(server.admin.port, networks[case])[0] for _ in range(SAMPLES)]
        for case, taken in times.items():
            yield Figure(f"port create, {name}, {case}, no OVN", statistics.median(taken))
        *_, cut_off = servers.values()
        yield Figure(
            "  the backlog leaves at", _rate_of_catching_up(cut_off, wire), unit="a second"
        )


def _rate_of_catching_up(server, wire):
    with closing(Database(server.database)) as database:
        waiting = database.read(outbox.pending)
        wire.is_cut = False
        eventually(lambda: database.read(outbox.pending) < waiting)
        ms, _ = timed(eventually, lambda: not database.read(outbox.pending), 120)
        return waiting / ms * 1000
