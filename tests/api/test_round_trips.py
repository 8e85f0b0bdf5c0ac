"""How often the usual requests wait for PostgreSQL, with the check of their token."""

from contextlib import closing

from kaon.server.app import application
from kaon.settings import Settings
from kaon.store.database import Database
from kaon.store.postgresql.pipeline import Pipeline
from tests.api.costs import LocalClient
from tests.support.server import Server


def test_the_usual_requests_take_these_round_trips(postgres, monkeypatch):
    trips, exchange = [], Pipeline._exchange
    monkeypatch.setattr(Pipeline, "_exchange", lambda self: trips.append(self) or exchange(self))
    with (
        Server(database=postgres.new_database()) as server,
        closing(Database(server.database, on_marks=lambda: None)) as database,
    ):
        client = LocalClient(application(database, Settings()), server.admin.token)
        client.network("10.0.0.0/24")  # reads the signing key, and makes the default group
        counts = {}

        def counted(what, request, *arguments, **fields):
            trips.clear()
            result = request(*arguments, **fields)
            counts[what] = len(trips)
            return result

        network = counted("create a network", client.create, "network")
        counted("create a subnet", client.subnet, network, "10.0.0.0/24")
        port = counted("create a port", client.port, network)
        counted("create 50 ports", client.create_many, "port", [{"network_id": network["id"]}] * 50)
        counted("show a port", client.show, "port", port)
        counted("list ports", client.list, "port")
        counted("update a port", client.update, "port", port, name="renamed")
        counted("delete a port", client.delete, "port", port)

    assert counts == {
        "create a network": 10,
        "create a subnet": 7,
        "create a port": 9,
        "create 50 ports": 9,
        "show a port": 2,
        "list ports": 2,
        "update a port": 5,
        "delete a port": 9,
    }
