"""The in-process interface, on the shared server's database, and checked through its API."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest

from kaon.errors import BadRequest, Conflict
from kaon.placement import allocations, ledger, providers, trees
from kaon.placement.ledger import Inventory, Owner
from kaon.store import migrations
from kaon.store.database import Database
from tests.api.helpers import race
from tests.placement.helpers import custom, new_id
from tests.support.waiting import eventually

EGRESS = "NET_BW_EGR_KILOBIT_PER_SEC"
OWNER = Owner("project", "user", "PORT")


@pytest.fixture
def run(database):
    return lambda function, *arguments: database.write(lambda tx: function(tx, *arguments))


@pytest.fixture
def adjust(run):
    """Takes amounts of egress bandwidth, by consumer and provider."""

    def adjust(amounts):
        deltas = {key: {at: {EGRESS: n} for at, n in each.items()} for key, each in amounts.items()}
        run(ledger.adjust, deltas, dict.fromkeys(deltas, OWNER))

    return adjust


@pytest.fixture
def new_bridge(run):
    """Gives a placeholder, and a bridge under it."""

    def new_bridge(total=100, traits=()):
        root = run(ledger.ensure_root, f"host-{new_id()}")
        offer = {EGRESS: Inventory(total)}
        return root, run(ledger.ensure_provider, new_id(), new_id(), root.id, traits, offer)

    return new_bridge


def test_ensuring_writes_only_what_differs(placement, run, new_bridge):
    trait = custom()
    root, bridge = new_bridge(traits=[trait])
    same = bridge.id, bridge.name, root.id, [trait]
    assert run(ledger.ensure_provider, *same, bridge.inventories) == bridge
    assert run(ledger.tree, bridge.id) == [root, bridge]
    assert run(ledger.ensure_root, root.name) == root
    run(ledger.ensure_provider, *same, {EGRESS: Inventory(7)})
    assert placement.generation(bridge.id) == bridge.generation + 1
    assert placement.listed(required=trait, resources=f"{EGRESS}:7") == [bridge.id]
    assert placement.listed(required=trait, resources=f"{EGRESS}:8") == []


def test_a_provider_in_use_keeps_its_inventory_and_its_place(database, run, adjust, new_bridge):
    (root, bridge), port = new_bridge(), new_id()
    adjust({port: {bridge.id: 1}})

    def strip_and_go_on(tx):
        with pytest.raises(Conflict, match="in use"):
            ledger.ensure_provider(tx, bridge.id, new_id(), None)
        return ledger.provider_named(tx, bridge.name)

    assert database.write(strip_and_go_on).parent_id == root.id
    assert [run(ledger.delete_if_unused, each.id) for each in (bridge, root)] == [False, False]
    adjust({port: {bridge.id: -1}})
    assert [run(ledger.delete_if_unused, each.id) for each in (bridge, root)] == [True, True]
    assert run(ledger.provider, root.id) is None


def test_deltas_edit_an_allocation_that_a_client_made(placement, adjust, new_bridge):
    host, (_, bridge), server = placement.provider(VCPU=4), new_bridge(), new_id()
    placement.claim(server, {host: {"VCPU": 1}, bridge.id: {EGRESS: 30}}, project="nova").ok()
    before = placement.generation(host), placement.generation(bridge.id)
    adjust({server: {bridge.id: 70}})
    shown = placement.get(f"/allocations/{server}")
    assert (shown["consumer_generation"], shown["project_id"]) == (2, "nova")
    assert shown["allocations"] == {
        host: {"resources": {"VCPU": 1}, "generation": before[0]},
        bridge.id: {"resources": {EGRESS: 100}, "generation": before[1] + 1},
    }


def test_a_consumer_comes_and_goes_and_is_not_freed_twice(placement, run, adjust, new_bridge):
    (_, bridge), port, other = new_bridge(), new_id(), new_id()
    adjust({port: {bridge.id: 10}, other: {bridge.id: 20}})
    assert placement.get(f"/allocations/{port}")["consumer_type"] == "PORT"
    for _ in range(2):
        adjust({port: {bridge.id: -10, new_id(): -5}})
    assert list(run(ledger.consumers, [port, other])) == [other]
    assert placement.usage(bridge.id) == {EGRESS: 20}


def test_a_refusal_names_every_full_provider_and_moves_nothing(placement, adjust, new_bridge):
    hosts = [new_bridge(total) for total in (10, 20, 100)]
    with pytest.raises(ledger.OverCapacity) as refusal:
        adjust({new_id(): {bridge.id: 15 for _, bridge in hosts} for _ in range(2)})
    assert {
        (each.root_name, each.provider.id, each.resource_class, each.missing)
        for each in refusal.value.shortfalls
    } == {(root.name, at.id, EGRESS, n) for (root, at), n in zip(hosts, (20, 10), strict=False)}
    assert placement.usage(hosts[2][1].id) == {EGRESS: 0}
    with pytest.raises(BadRequest, match="does not exist"):
        adjust({new_id(): {new_id(): 1}})


def test_racing_deltas_add_up_and_never_oversell(placement, adjust, new_bridge):
    (_, bridge), servers = new_bridge(9), [new_id(), new_id()]

    def bind(server):
        try:
            adjust({server: {bridge.id: 1}})
        except ledger.OverCapacity:
            return False
        return True

    assert sum(race([partial(bind, server) for server in servers * 7])) == 9
    shares = placement.show(bridge.id, "allocations")["allocations"].values()
    assert sum(share["resources"][EGRESS] for share in shares) == 9
    assert placement.usage(bridge.id) == {EGRESS: 9}


def test_a_client_takes_over_a_placeholder(placement, run, adjust, new_bridge):
    (root, bridge), port, nova_id, zone = new_bridge(), new_id(), new_id(), new_id()
    placement.replace(root.id, "inventories", {EGRESS: {"total": 5}}).ok()
    placement.replace(root.id, "aggregates", [zone]).ok()
    adjust({port: {bridge.id: 10, root.id: 1}})
    assert placement.listed(name=root.name) == [root.id]
    create = partial(placement.call, "POST", "/resource_providers")
    assert create({"name": root.name, "parent_provider_uuid": placement.provider()}).status == 409
    made = create({"name": root.name, "uuid": nova_id}).ok()
    assert (made["uuid"], made["root_provider_uuid"], made["generation"]) == (nova_id, nova_id, 0)
    assert placement.listed(in_tree=bridge.id) == [nova_id, bridge.id]
    assert placement.show(bridge.id)["parent_provider_uuid"] == nova_id
    assert placement.held(port) == {bridge.id: {EGRESS: 10}, nova_id: {EGRESS: 1}}
    assert placement.listed(member_of=zone) == [nova_id]
    assert run(ledger.provider, root.id) is None
    assert not run(ledger.ensure_root, root.name).placeholder
    assert create({"name": root.name}).status == 409


def test_a_takeover_amid_changes_loses_nothing(placement, adjust, new_bridge):
    for _ in range(5):
        (root, bridge), ports = new_bridge(), [new_id() for _ in range(4)]
        placement.replace(root.id, "inventories", {EGRESS: {"total": 4}}).ok()
        adjust({port: {root.id: 1, bridge.id: 1} for port in ports})
        take_over = partial(placement.call, "POST", "/resource_providers", {"name": root.name})
        frees = [partial(placement.call, "DELETE", f"/allocations/{port}") for port in ports]
        replies = race([take_over, take_over, *frees])
        assert sorted(reply.status for reply in replies) == [200, 204, 204, 204, 204, 409]
        assert [placement.usage(key) for key in placement.listed(in_tree=bridge.id)] == [
            {EGRESS: 0}
        ] * 2


def test_a_takeover_waits_for_whoever_holds_a_consumer_of_the_placeholder(postgres):
    """Or that one would lock providers in the order of an ID that is gone, and might deadlock."""
    port, nova_id = new_id(), new_id()

    def prepare(tx):
        root = ledger.ensure_root(tx, "host")
        providers.set_inventories(tx, root, {EGRESS: Inventory(1)})
        ledger.adjust(tx, {port: {root.id: {EGRESS: 1}}}, {port: OWNER})

    def hold_amid_a_takeover(tx):
        used = allocations.read(tx, [port], hold=True)[port].allocations.keys()
        takeover = threads.submit(
            database.write, lambda tx: trees.create(tx, nova_id, "host", None)
        )
        waiting = "SELECT pid FROM pg_locks WHERE NOT granted"
        eventually(lambda: takeover.done() or postgres.sql(waiting))
        assert providers.hold(tx, list(used)).keys() == used
        return takeover

    with closing(Database(postgres.new_database())) as database, ThreadPoolExecutor() as threads:
        migrations.upgrade(database)
        database.write(prepare)
        assert database.write(hold_amid_a_takeover).result().id == nova_id
