"""Binding checks a guarantee: Kaon claims it, or verifies the allocation that it is given."""

from tests.bandwidth.helpers import (
    EGRESS,
    HOST,
    INGRESS,
    PACKETS,
    PROFILE,
    failure,
    group_of,
    is_bound,
    of_server,
    provider_id,
)
from tests.placement.helpers import new_id
from tests.support.routers import act


def test_kaon_claims_for_the_port_and_unbinding_frees_it(site):
    host = site.host()
    port = site.bind(site.port(site.policy(100, 200)), host)
    assert port[PROFILE] == {"allocation": {group_of(port)["id"]: host.nic}}
    consumer = site.placement.get(f"/allocations/{port['id']}")
    assert consumer["allocations"][host.nic]["resources"] == {EGRESS: 100, INGRESS: 200}
    assert (consumer["consumer_type"], consumer["project_id"]) == ("PORT", port["project_id"])

    assert site.bind(port, None)[PROFILE] == {}
    assert site.placement.held(port["id"]) == {}


def test_a_full_host_fails_the_binding_until_there_is_room(site):
    host, policy = site.host(), site.policy(700, 10)
    first, second = site.port(policy, host), site.port(policy, host)
    assert f"Host {host.name} is full: 400 kbit/s (egress) is missing" in failure(second)
    assert (second[PROFILE], site.placement.held(second["id"])) == ({}, {})

    site.admin.delete("port", first)
    assert is_bound(site.admin.update("port", second, name="again"))
    assert host.used == 700


def test_a_claim_moves_with_its_port(site):
    source, target, small = site.host(), site.host(), site.host(10)
    port = site.port(site.policy(100), source)
    # A client that sends the profile back does not mean to stay on the old provider.
    port = site.bind(port, target, **{PROFILE: port[PROFILE]})
    assert site.placement.held(port["id"]) == {target.nic: {EGRESS: 100}}
    assert list(port[PROFILE]["allocation"].values()) == [target.nic]

    port = site.bind(port, small)
    assert "90 kbit/s (egress) is missing" in failure(port)
    assert (port[PROFILE], site.placement.held(port["id"])) == ({}, {})


def test_bandwidth_and_packet_rate_are_claimed_together_or_not_at_all(site):
    host, policy = site.host(packet_processing_without_direction=":50"), site.policy(100)
    policy.add("minimum_packet_rate", min_kpps=30, direction="any").ok()
    port = site.port(policy, host)
    held = {host.nic: {EGRESS: 100}, provider_id(host.name): {PACKETS: 30}}
    assert site.placement.held(port["id"]) == held
    assert "10 kpacket/s (any) is missing" in failure(site.port(policy, host))
    assert host.used == 100


def test_a_host_that_reports_no_bandwidth_binds_as_best_effort(site):
    host, policy = site.host(None), site.policy(10**9)
    port = site.port(policy, host)
    assert is_bound(port)
    assert (port[PROFILE], site.placement.held(port["id"])) == ({}, {})

    host.report(bandwidths="br0:1000:1000")
    policy.edit(min_kbps=10).ok()
    assert host.used == 10


def test_the_consumer_is_the_server_only_for_a_compute_port(site):
    host, policy, device = site.host(), site.policy(100), new_id()
    bare = site.port(policy, host, device_id=device, device_owner="baremetal:none")
    unnamed = site.port(policy, host, **of_server("not a UUID"))
    assert site.placement.held(device) == {}
    for port in bare, unnamed:
        assert site.placement.held(port["id"]) == {host.nic: {EGRESS: 100}}

    site.port(policy, host, **of_server(device))
    before = site.placement.get(f"/allocations/{device}")
    site.port(policy, host, **of_server(device.upper()))
    after = site.placement.get(f"/allocations/{device}")
    assert after["allocations"][host.nic]["resources"] == {EGRESS: 200}
    assert after["consumer_generation"] > before["consumer_generation"]
    assert after["consumer_type"] == "INSTANCE"


def test_a_claim_follows_the_device_of_a_port_that_stays_bound(site):
    host = site.host()
    port = site.port(site.policy(600), host)
    for server_id in new_id(), new_id():
        assert is_bound(site.admin.update("port", port, of_server(server_id)))
        assert (site.placement.held(server_id), host.used) == ({host.nic: {EGRESS: 600}}, 600)
    site.admin.update("port", port, device_id="", device_owner="")
    assert (site.placement.held(port["id"]), host.used) == ({host.nic: {EGRESS: 600}}, 600)


def test_a_server_that_kaon_places_again_gives_up_its_old_claim(site):
    source, target, server_id = site.host(), site.host(), new_id()
    port = site.port(site.policy(100), source, **of_server(server_id))
    site.bind(port, target, **{PROFILE: {}})
    assert site.placement.held(server_id) == {target.nic: {EGRESS: 100}}


def test_each_way_that_an_allocation_can_be_wrong(site):
    host, other = site.host(bandwidths="br0:1000:1000;rp_tunnelled:1000:1000"), site.host()
    tunnels, server_id = provider_id(host.name, "rp_tunnelled"), new_id()
    held = {host.nic: {EGRESS: 60}, other.nic: {EGRESS: 100}, tunnels: {EGRESS: 100}}
    site.placement.claim(server_id, held).ok()
    port = site.port(site.policy(100))
    group = group_of(port)["id"]
    for device, allocation, words in [
        (server_id, host.nic, f"must map request group {group}"),
        (server_id, {new_id(): host.nic}, f"must map request group {group}"),
        (server_id, {group: [host.nic]}, "existing resource provider"),
        (server_id, {group: new_id()}, "existing resource provider"),
        (server_id, {group: other.nic}, f"does not belong to host {host.name}"),
        (server_id, {group: tunnels}, f"lacks the trait CUSTOM_PHYSNET_{site.physnet.upper()}"),
        (server_id, {group: host.nic}, "is 40 kbit/s (egress) short"),
        (new_id(), {group: host.nic}, "is 100 kbit/s (egress) short"),
    ]:
        assert words in failure(site.bind(port, host, **of_server(device, allocation)))
    assert (site.placement.held(server_id), host.used) == (held, 60)


def test_an_allocation_must_cover_all_the_servers_ports(site):
    host, policy, server_id = site.host(), site.policy(100), new_id()
    site.placement.claim(server_id, {host.nic: {EGRESS: 250}}).ok()
    first, second, third = (
        site.bind(port, host, **of_server(server_id, {group_of(port)["id"]: host.nic}))
        for port in [site.port(policy) for _ in range(3)]
    )
    assert is_bound(first)
    assert is_bound(second)
    assert "is 50 kbit/s (egress) short" in failure(third)
    assert host.used == 250


def test_an_allocation_is_verified_only_when_it_or_the_host_changes(site):
    host, server_id = site.host(), new_id()
    site.placement.claim(server_id, {host.nic: {EGRESS: 100}}).ok()
    port = site.port(site.policy(100))
    fields = of_server(server_id, {group_of(port)["id"]: host.nic})
    site.bind(port, host, **fields)
    site.placement.call("DELETE", f"/allocations/{server_id}").ok()

    assert is_bound(site.bind(port, host, name="renamed", **fields))
    site.bind(port, None)
    assert "short" in failure(site.bind(port, host))


def test_a_replaced_profile_gets_its_allocation_back(site):
    host = site.host()
    port = site.port(site.policy(100), host)
    changed = site.admin.update("port", port, {PROFILE: {"note": "x"}})
    assert (changed[PROFILE], host.used) == (port[PROFILE] | {"note": "x"}, 100)


def test_what_was_freed_through_placement_is_not_freed_again(site):
    host, policy = site.host(), site.policy(100)
    port, _ = site.port(policy, host), site.port(policy, host)
    site.placement.call("DELETE", f"/allocations/{port['id']}").ok()
    site.admin.delete("port", port)
    assert host.used == 100


def test_a_bulk_create_binds_what_fits_and_a_refused_one_claims_nothing(site):
    host, server_id = site.host(), new_id()
    item = {"network_id": site.network["id"], "qos_policy_id": site.policy(400).id, HOST: host.name}
    body = {"ports": [item, item | {"security_groups": [new_id()]}]}
    assert site.admin.request("POST", "/v2.0/ports", body).status == 404
    assert host.used == 0

    ports = site.admin.create_many("port", [item | of_server(server_id)] * 3)
    assert list(map(is_bound, ports)) == [True, True, False]
    assert site.placement.held(server_id) == {host.nic: {EGRESS: 800}}


def test_a_port_that_passes_through_a_routers_hands_leaves_no_claim(site):
    host, router = site.host(), site.admin.create("router")
    site.admin.subnet(site.network, "10.0.0.0/24")
    interface = {"port_id": site.port(site.policy(100), host)["id"]}
    act(site.admin, router, "add_router_interface", interface).ok()
    act(site.admin, router, "remove_router_interface", interface).ok()
    assert host.used == 0
