"""Nova's requests, in Nova's order."""

import pytest

from tests.bandwidth.helpers import EGRESS, INGRESS, PROFILE, REFUSED, group_of, is_bound
from tests.placement.helpers import new_id


@pytest.fixture
def host(site, nova):
    return nova.adopt(site.host())


def test_boot_attach_detach_and_delete(site, nova, host):
    policy = site.policy(400, 100)
    server_id, [first] = nova.boot(host, site.port(policy))
    assert is_bound(first)
    second = nova.attach(server_id, host, site.port(policy))
    assert is_bound(second)
    assert site.placement.held(server_id)[host.nic] == {EGRESS: 800, INGRESS: 200}
    assert nova.candidates(host, [site.port(policy)]) == []

    assert nova.detach(server_id, second)[PROFILE] == {}
    assert site.placement.held(server_id)[host.nic] == {EGRESS: 400, INGRESS: 100}
    site.admin.delete("port", second)
    site.bind(first, None)
    assert host.used == 400
    nova.forget(server_id)
    assert host.used == 0


def test_a_boot_with_a_packet_rate(site, nova):
    host, policy = nova.adopt(site.host(packet_processing_without_direction=":9")), site.policy(10)
    policy.add("minimum_packet_rate", min_kpps=5, direction="any").ok()
    server_id, [port] = nova.boot(host, site.port(policy))
    assert is_bound(port)
    nova.detach(server_id, port)
    assert site.placement.held(server_id) == {nova.roots[host.name]: {"VCPU": 1}}


def test_a_change_edits_the_servers_allocation_and_a_detach_frees_all_of_it(site, nova, host):
    policy, processors = site.policy(100), {nova.roots[host.name]: {"VCPU": 1}}
    server_id, [plain, port] = nova.boot(host, site.port(), site.port(policy))
    stale = site.placement.get(f"/allocations/{server_id}", "1.28")
    policy.edit(min_kbps=150).ok()
    assert site.placement.held(server_id) == processors | {host.nic: {EGRESS: 150}}
    assert site.placement.call("PUT", f"/allocations/{server_id}", stale, "1.28").status == 409

    site.set_policy(port, site.policy(200)).ok()
    site.set_policy(plain, policy).ok()
    assert site.placement.held(server_id) == processors | {host.nic: {EGRESS: 350}}
    assert site.placement.get(f"/allocations/{server_id}")["project_id"] == "p"
    for attached in port, plain:
        nova.detach(server_id, attached)
    assert site.placement.held(server_id) == processors


def test_a_boot_by_network_is_claimed_by_kaon_and_freed_by_nova(site, nova, host):
    server_id = new_id()
    nova.schedule(server_id, host)
    network = site.new_network(qos_policy_id=site.policy(100).id)
    port = site.bind(
        site.port(network=network, device_id=server_id), host, device_owner="compute:a"
    )
    assert site.placement.held(server_id)[host.nic] == {EGRESS: 100}
    nova.detach(server_id, port)
    assert host.used == 0


def test_a_boot_with_a_port_that_held_its_own_claim_on_that_host(site, nova, host):
    server_id, [port] = nova.boot(host, site.port(site.policy(100), host))
    assert is_bound(port)
    assert site.placement.held(server_id)[host.nic] == {EGRESS: 100}
    assert host.used == 100


def test_deleting_a_port_frees_its_share_once(site, nova, host, member):
    policy, network = site.policy(100), site.new_network(shared=True)
    ports = [member.port(network, qos_policy_id=policy.id) for _ in range(3)]
    server_id, [by_nova, by_admin, _] = nova.boot(host, *ports)

    as_nova = {"X-Service-Token": site.admin.token}
    member.request("DELETE", f"/v2.0/ports/{by_nova['id']}", headers=as_nova).ok()
    assert host.used == 300
    nova.free(server_id, by_nova)
    assert host.used == 200
    site.admin.delete("port", by_admin)
    assert host.used == 100

    # Nova knows nothing of a claim that is not a server's.
    own = site.port(policy, host)
    site.admin.request("DELETE", f"/v2.0/ports/{own['id']}", headers=as_nova).ok()
    assert host.used == 100


@pytest.mark.parametrize("ending", ["confirm", "revert"])
def test_cold_migration(site, nova, host, ending):
    target, policy, migration = nova.adopt(site.host()), site.policy(100), new_id()
    server_id, [first, second, plain] = nova.boot(
        host, site.port(policy), site.port(policy), site.port()
    )

    nova.hand_over(server_id, migration)
    assert policy.edit(min_kbps=200).refusal == REFUSED
    mappings = nova.schedule(server_id, target, first, second)
    for reply in [
        policy.edit(min_kbps=50),
        policy.drop(),
        site.set_policy(first, site.policy(100)),
        site.set_policy(plain, site.policy(100)),
    ]:
        assert reply.refusal == REFUSED
        assert "migrating" in reply.message
    for port in first, second, plain:
        assert is_bound(nova.plug(server_id, target, port, mappings))
    assert [host.used, target.used] == [200, 200]

    if ending == "confirm":
        nova.forget(migration)
    else:
        nova.hand_over(migration, server_id)
        back = {group_of(port)["id"]: [host.nic] for port in (first, second)}
        for port in first, second, plain:
            assert is_bound(nova.plug(server_id, host, port, back))
    policy.edit(min_kbps=150).ok()
    assert [host.used, target.used] == ([0, 300] if ending == "confirm" else [300, 0])


def test_a_guarantee_cannot_change_during_a_live_migration(site, nova, host):
    policy = site.policy(100)
    _, [port] = nova.boot(host, site.port(policy))
    assert is_bound(
        site.admin.update("port", port, {PROFILE: port[PROFILE] | {"migrating_to": "b"}})
    )
    assert policy.edit(min_kbps=200).refusal == REFUSED
    assert site.set_policy(port, None).refusal == REFUSED
    policy.add("bandwidth_limit", max_kbps=500).ok()

    site.admin.update("port", port, {PROFILE: port[PROFILE]})
    policy.edit(min_kbps=200).ok()
    assert host.used == 200
