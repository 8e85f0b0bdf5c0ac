"""A durable port create over a keep-alive connection, and its way into OVN."""

import select
from contextlib import closing

from benchmarks.measuring import Figure, median_ms, wait_for_ovn
from kaon.ovsdb.client import Client
from tests.support.postgres import running_postgres
from tests.support.server import Server

SAMPLES = 301
PATIENCE_SECONDS = 30


def create():
    yield from _measure("SQLite", None, target=4)
    with running_postgres() as postgres:
        yield from _measure("PostgreSQL", postgres.new_database(), target=None)


def _measure(name, database, target):
    with Server(ovn="managed", database=database) as server:
        network = server.admin.network("10.0.0.0/16")
        wait_for_ovn(server)
        median = median_ms(server.admin.port, [network] * SAMPLES)
        yield Figure(f"port create, {name}", median, target)
        wait_for_ovn(server)
        yield Figure("  from the request until in OVN northbound", into_ovn(server, network))


def into_ovn(server, network):
    names = set()

    def note(update):
        rows = update.get("Logical_Switch_Port", {}).values()
        names.update(row["insert"]["name"] for row in rows if "insert" in row)

    def create_and_wait(_):
        port = server.admin.port(network)
        while port["id"] not in names:
            if not select.select([northbound], [], [], PATIENCE_SECONDS)[0]:
                raise TimeoutError(f"Port {port['id']} did not reach OVN.")
            northbound.poll()

    with closing(Client.connect(server.openrc["OVN_NB_DB"], "OVN_Northbound")) as northbound:
        northbound.monitor({"Logical_Switch_Port": [{"columns": ["name"]}]}, note)
        return median_ms(create_and_wait, range(SAMPLES))
