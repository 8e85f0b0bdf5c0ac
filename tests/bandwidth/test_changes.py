"""A change of guarantee under bound ports moves every allocation, or none."""

from tests.bandwidth.helpers import EGRESS, HOST, INGRESS, PROFILE, REFUSED, group_of, is_bound
from tests.placement.helpers import new_id


def test_a_ports_policy_is_added_swapped_and_removed(site):
    host = site.host()
    port = site.port(host=host)
    for policy, held in [
        (site.policy(600), {EGRESS: 600}),
        (site.policy(1000, 5), {EGRESS: 1000, INGRESS: 5}),
    ]:
        port = site.set_policy(port, policy).ok()["port"]
        assert site.placement.held(port["id"]) == {host.nic: held}
        assert port[PROFILE] == {"allocation": {group_of(port)["id"]: host.nic}}
    port = site.set_policy(port, None).ok()["port"]
    assert is_bound(port)
    assert (port[PROFILE], site.placement.held(port["id"])) == ({"allocation": {}}, {})


def test_a_policy_that_does_not_fit_changes_nothing(site):
    host, large = site.host(), site.policy(1001)
    for port in site.port(host=host), site.port(site.policy(100), host):
        reply = site.set_policy(port, large, name="renamed")
        assert reply.refusal == REFUSED
        assert f"Host {host.name} is full" in reply.message
        assert site.admin.show("port", port) == port
    assert host.used == 100


def test_a_member_is_refused_without_the_hosts_name(site, member):
    host, network = site.host(), site.new_network(shared=True)
    port = site.bind(member.port(network), host)
    reply = member.put("port", port, qos_policy_id=site.policy(1001).id)
    assert reply.refusal == REFUSED
    assert host.name not in reply.message
    member.update("port", port, qos_policy_id=site.policy(1000).id)
    assert host.used == 1000
    member.delete("port", port)
    assert host.used == 0


def test_rules_in_use_are_edited_added_and_deleted(site):
    first, second, policy = site.host(), site.host(), site.policy()
    port = site.port(policy, first)
    site.port(None, second, site.new_network(qos_policy_id=policy.id))
    site.port(policy)  # unbound, so it claims nothing

    def check(egress, ingress):
        for host in first, second:
            assert site.placement.usage(host.nic) == {EGRESS: egress, INGRESS: ingress}
        shown = site.admin.show("port", port)
        allocation = {group_of(shown)["id"]: first.nic} if egress or ingress else {}
        assert shown[PROFILE] == {"allocation": allocation}

    policy.add("minimum_bandwidth", min_kbps=100).ok()
    check(100, 0)
    policy.edit(min_kbps=1000).ok()
    check(1000, 0)
    policy.edit(direction="ingress").ok()
    check(0, 1000)
    policy.add("minimum_bandwidth", min_kbps=5).ok()
    check(5, 1000)
    policy.drop("ingress").ok()
    check(5, 0)
    policy.edit(min_kbps=0).ok()
    check(0, 0)


def test_an_edit_that_does_not_fit_names_every_full_host_and_moves_nothing(site):
    roomy, crowded, small, policy = site.host(), site.host(), site.host(300), site.policy(100)
    ports = [site.port(policy, host) for host in (roomy, crowded, crowded, small)]
    before = policy.show()
    reply = policy.edit(min_kbps=600)
    assert reply.refusal == REFUSED
    assert f"Host {crowded.name} is full: 200 kbit/s (egress) is missing" in reply.message
    assert f"Host {small.name} is full: 300 kbit/s (egress) is missing" in reply.message
    assert roomy.name not in reply.message
    assert policy.add("minimum_bandwidth", min_kbps=301, direction="ingress").refusal == REFUSED
    assert [roomy.used, crowded.used, small.used] == [100, 200, 100]
    assert policy.show() == before
    assert [site.admin.show("port", port) for port in ports] == ports


def test_a_networks_policy_moves_the_ports_that_have_none_of_their_own(site):
    first, second = site.host(), site.host(500)
    for host in first, second:
        site.port(host=host)
    site.port(site.policy(10), first)

    def change(policy):
        return site.admin.put("network", site.network, qos_policy_id=policy and policy.id)

    fitting = site.policy(500)
    change(fitting).ok()
    assert [first.used, second.used] == [510, 500]
    reply = change(site.policy(501))
    assert reply.refusal == REFUSED
    assert second.name in reply.message
    assert site.admin.show("network", site.network)["qos_policy_id"] == fitting.id
    assert [first.used, second.used] == [510, 500]
    change(None).ok()
    assert [first.used, second.used] == [10, 0]


def test_a_port_that_drops_its_policy_takes_its_networks(site):
    host = site.host()
    port = site.port(site.policy(10), host, site.new_network(qos_policy_id=site.policy(70).id))
    site.set_policy(port, None).ok()
    assert host.used == 70


def test_a_request_that_fails_for_another_reason_moves_nothing(site):
    host, larger = site.host(), site.policy(500)
    port = site.port(host=host, network=site.new_network(qos_policy_id=site.policy(100).id))
    assert site.set_policy(port, larger, security_groups=[new_id()]).status == 404
    assert site.set_policy(port, larger, mac_address="02:00:00:00:00:01").status == 409
    # The MTU is checked after the allocations have moved.
    network = {"id": port["network_id"]}
    assert site.admin.put("network", network, qos_policy_id=larger.id, mtu=65000).status == 400
    assert (site.admin.show("port", port), host.used) == (port, 100)


def test_a_new_host_and_a_new_policy_at_once_are_a_binding(site):
    source, target = site.host(100), site.host()
    port = site.port(site.policy(100), source)
    site.set_policy(port, site.policy(900), **{HOST: target.name}).ok()
    assert site.placement.held(port["id"]) == {target.nic: {EGRESS: 900}}
