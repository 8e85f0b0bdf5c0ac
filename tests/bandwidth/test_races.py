"""Each port has a network of its own, since a network's lock would put them in a queue."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.bandwidth.helpers import EGRESS, REFUSED, group_of, is_bound, of_server
from tests.bandwidth.test_schedule import schedule
from tests.placement.helpers import new_id
from tests.support.waiting import eventually

ROUNDS = 6


def together(*calls):
    barrier = threading.Barrier(len(calls))

    def run(call):
        barrier.wait(30)
        return call()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls))


def apart(site, policy, count, host=None, **fields):
    return [site.port(policy, host, site.new_network(), **fields) for _ in range(count)]


def check_balance(site, host):
    def guarantees():
        bound = filter(is_bound, site.admin.list("port", {"binding:host_id": host.name}))
        return [group_of(port)["resources"][EGRESS] for port in bound if port["resource_request"]]

    def at_one_moment():
        """The server may bind a port that had failed, between any two requests."""
        before, used = guarantees(), host.used
        return guarantees() == before and (used, sum(before))

    used, guaranteed = eventually(at_one_moment)
    assert used == guaranteed <= 1000


@pytest.mark.parametrize("of_one_server", [False, True])
def test_racing_binds_fill_a_host_exactly(site, of_one_server):
    host = site.host()
    ports = apart(site, site.policy(300), 8, **(of_server(new_id()) if of_one_server else {}))
    results = together(*(partial(site.bind, port, host) for port in ports))
    assert (sum(map(is_bound, results)), host.used) == (3, 900)
    together(*(partial(site.admin.delete, "port", port) for port in ports))
    assert host.used == 0


def test_racing_ports_cannot_all_count_on_one_allocation(site):
    host, server_id = site.host(), new_id()
    site.placement.claim(server_id, {host.nic: {EGRESS: 200}}).ok()
    results = together(
        *(
            partial(site.bind, port, host, **of_server(server_id, {group_of(port)["id"]: host.nic}))
            for port in apart(site, site.policy(100), 6)
        )
    )
    assert sum(map(is_bound, results)) == 2


def test_racing_schedulers_fill_every_host(site):
    hosts = [site.host(), site.host()]
    ports = apart(site, site.policy(500), 6)
    replies = together(*(partial(schedule, site.admin, port) for port in ports))
    assert sorted(reply.status for reply in replies) == [200] * 4 + [409] * 2
    assert [host.used for host in hosts] == [1000, 1000]


def test_binds_moves_and_unbinds_race_edits_of_their_rule(site):
    hosts, policy = [site.host(), site.host()], site.policy(100)
    ports = apart(site, policy, 6)
    [rule] = policy.show()["rules"]
    path = f"{policy.path}/minimum_bandwidth_rules/{rule['id']}"
    for turn in range(ROUNDS):
        body = {"minimum_bandwidth_rule": {"min_kbps": (600, 150, 450)[turn % 3] + turn}}
        edit, *_ = together(
            partial(site.admin.request, "PUT", path, body),
            *(partial(site.bind, p, [*hosts, None][(n + turn) % 3]) for n, p in enumerate(ports)),
        )
        assert edit.status == 200 or edit.refusal == REFUSED
        for host in hosts:
            check_balance(site, host)


def test_networks_leave_a_policy_while_its_rule_is_edited(site):
    host, policies = site.host(), [site.policy(10), site.policy(50)]
    networks = [{"id": port["network_id"]} for port in apart(site, None, 4, host)]
    for turn in range(2 * ROUNDS):
        old, new = policies[turn % 2], policies[1 - turn % 2]
        [rule] = old.show()["rules"]
        body = {"minimum_bandwidth_rule": {"min_kbps": rule["min_kbps"] + 1}}
        path = f"{old.path}/minimum_bandwidth_rules/{rule['id']}"
        edit, *_ = together(
            partial(site.admin.request, "PUT", path, body),
            *(partial(site.admin.update, "network", n, qos_policy_id=new.id) for n in networks),
        )
        edit.ok()
        check_balance(site, host)


def test_bulk_creates_name_the_same_hosts_in_opposite_orders(site):
    hosts, policy = [site.host(), site.host()], site.policy(1)

    def create(order):
        fields = {"network_id": site.new_network()["id"], "qos_policy_id": policy.id}
        ports = [{**fields, "binding:host_id": host.name} for host in order for _ in range(10)]
        return partial(site.admin.request, "POST", "/v2.0/ports", {"ports": ports})

    for _ in range(ROUNDS):
        for reply in together(create(hosts), create(hosts[::-1])):
            assert all(map(is_bound, reply.ok()["ports"]))
    assert [host.used for host in hosts] == [ROUNDS * 20] * 2
