"""The application runs in this process here, on the shared server's database."""

from contextlib import closing

import pytest
from falcon.testing import simulate_get

from kaon.networking.api.assembly import RESOURCES
from kaon.server.app import application
from kaon.settings import Settings
from tests.api.samples import World, home, is_nested, name_of
from tests.support.counting import CountingDatabase


@pytest.fixture(scope="module")
def cost(server):
    with closing(CountingDatabase(server.database)) as database:
        app = application(database, Settings())

        def of_listing(resource, ids):
            before = database.statements
            headers = {"X-Auth-Token": server.admin.token}
            query = "&".join(f"id={object_id}" for object_id in ids)
            reply = simulate_get(app, home(resource, {}), query_string=query, headers=headers)
            assert len(reply.json[resource.collection]) == len(ids)
            return database.statements - before

        yield of_listing


# A QoS policy holds too few rules of one type; their aliases list them across policies.
@pytest.mark.parametrize("resource", [r for r in RESOURCES if not is_nested(r)], ids=name_of)
def test_a_list_of_20_takes_as_many_queries_as_one_of_2(server, member, cost, resource):
    world = World(server, member)
    ids = [world.new_id(resource.name) for _ in range(20)]
    cost(resource, ids[:1])  # the first request also reads the signing key
    assert 0 < cost(resource, ids[:2]) == cost(resource, ids)
