"""This release opens the database of every earlier one whole."""

import json
from contextlib import closing
from ipaddress import ip_address

import pytest

import kaon.server.app  # noqa: F401 (it imports every table)
from kaon.server import backup
from kaon.state import StateDir
from kaon.store import migrations
from kaon.store.database import Database
from kaon.store.schema import metadata
from tests.formats import stored
from tests.placement.helpers import GENERATION, Placement
from tests.support.segments import wait_until_published

# The formats before it came in one release with it.
FIRST_RELEASED = "0004"
FORMATS = [name for name in migrations.formats() if name >= FIRST_RELEASED]


def as_far_as(now, then):
    """`now` without the fields that were added since."""
    if isinstance(now, dict) and isinstance(then, dict) and then:
        return {key: as_far_as(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(as_far_as, now, then))
    return now


def add_published_segment(server, answers):
    """The routed network's segment gets its provider now, and the hosts join its aggregate."""
    placement, root = Placement(server.admin), "/placement/resource_providers"
    [segment_id] = {subnet["segment_id"] for subnet in answers["/v2.0/subnets"]["subnets"]} - {None}
    [aggregate] = placement.show(segment_id, "aggregates")["aggregates"]
    listed = answers[root]["resource_providers"]
    for host in (provider for provider in listed if provider["name"] in ("host1", "host2")):
        host["generation"] += 1
        answers[f"{root}/{host['uuid']}/aggregates"]["aggregates"].append(aggregate)
        for path in (path for path in answers if path.startswith(f"{root}/{host['uuid']}/")):
            answers[path][GENERATION] += 1
    listed.append({"uuid": segment_id, "name": f"Neutron segment id {segment_id}"})


def test_the_newest_stored_database_has_rows_in_every_table():
    counts = stored.rows_by_table(stored.backup_of(FORMATS[-1]))
    filled = {table for table, rows in counts.items() if rows}
    assert filled == set(metadata.tables), "Run scripts/store_format.py"


@pytest.mark.parametrize("name", FORMATS)
def test_a_stored_database_keeps_its_rows_and_its_answers(name, new_database):
    url = new_database()
    server = stored.new_server(database=url)
    backup.restore(StateDir(server.state_dir), url, stored.backup_of(name))
    with closing(Database(server.database)) as database:
        migrations.upgrade(database)
        counts = database.read(lambda tx: {n: len(tx.find(t)) for n, t in metadata.tables.items()})
    assert stored.rows_by_table(stored.backup_of(name)).items() <= counts.items()
    with server, closing(Database(server.database)) as database:
        answers = json.loads(stored.answers_of(name).read_text())
        wait_until_published(database)
        if name < "0006":
            add_published_segment(server, answers)
        for path, then in answers.items():
            assert as_far_as(stored.ask(server, path), then) == then, path
        check_that_nothing_is_given_twice(server.admin, answers)


def check_that_nothing_is_given_twice(admin, answers):
    networks, ports = answers["/v2.0/networks"]["networks"], answers["/v2.0/ports"]["ports"]
    number = "provider:segmentation_id"
    assert admin.network()[number] not in {network[number] for network in networks}
    held = {ip_address(ip["ip_address"]) for port in ports for ip in port["fixed_ips"]}
    for network in networks:
        assert not held & {ip_address(ip["ip_address"]) for ip in admin.port(network)["fixed_ips"]}
