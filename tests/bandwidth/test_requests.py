from uuid import UUID, uuid5

from tests.bandwidth.helpers import EGRESS, INGRESS, PACKETS, group_of, provider_id, unique

NORMAL = "CUSTOM_VNIC_TYPE_NORMAL"


def trait(physnet):
    return f"CUSTOM_PHYSNET_{physnet.upper()}"


def test_each_kind_of_guarantee_is_a_group(site):
    policy = site.policy(100, 200)
    policy.add("minimum_packet_rate", min_kpps=5, direction="any").ok()
    policy.add("bandwidth_limit", max_kbps=900).ok()
    port = site.port(policy)
    first, second = (
        str(uuid5(UUID(port["id"]), ":".join(r["id"] for r in policy.show()["rules"] if key in r)))
        for key in ("min_kbps", "min_kpps")
    )
    assert port["resource_request"] == {
        "request_groups": [
            {
                "id": first,
                "required": [trait(site.physnet), NORMAL],
                "resources": {EGRESS: 100, INGRESS: 200},
            },
            {"id": second, "required": [NORMAL], "resources": {PACKETS: 5}},
        ],
        "same_subtree": [first, second],
    }
    only = site.admin.list("port", id=port["id"], fields="resource_request")
    assert only == [{"resource_request": port["resource_request"]}]


def test_nothing_is_asked_without_a_guarantee(site):
    assert site.port()["resource_request"] is None
    assert site.port(site.policy())["resource_request"] is None
    assert site.port(site.policy(0, 0))["resource_request"] is None
    assert group_of(site.port(site.policy(0, 7)))["resources"] == {INGRESS: 7}


def test_a_ports_own_policy_replaces_its_networks(site):
    network = site.new_network(qos_policy_id=site.policy(10, 10).id)
    assert group_of(site.port(network=network))["resources"] == {EGRESS: 10, INGRESS: 10}
    assert group_of(site.port(site.policy(20), network=network))["resources"] == {EGRESS: 20}
    assert site.port(site.policy(), network=network)["resource_request"] is None


def test_tunnels_have_a_trait_and_a_provider_of_their_own(site):
    host = site.host(bandwidths="br0:10:10;rp_tunnelled:500:500")
    port = site.port(site.policy(300), host, site.admin.network())
    assert group_of(port)["required"] == ["CUSTOM_NETWORK_TUNNEL_PROVIDER", NORMAL]
    assert site.placement.held(port["id"]) == {
        provider_id(host.name, "rp_tunnelled"): {EGRESS: 300}
    }


def test_the_vnic_type_is_a_trait(site):
    port = site.port(site.policy(1), **{"binding:vnic_type": "direct-physical"})
    assert "CUSTOM_VNIC_TYPE_DIRECT_PHYSICAL" in group_of(port)["required"]


def test_a_port_names_the_physnet_that_it_is_bound_on(site):
    other = unique("net")
    network = site.admin.network(segments=[site.segment(other), site.segment(site.physnet)])
    port, host = site.port(site.policy(10), network=network), site.host()
    assert trait(other) in group_of(port)["required"]
    assert trait(site.physnet) in group_of(site.bind(port, host))["required"]
    assert host.used == 10


def test_a_port_names_the_physnet_that_it_is_addressed_on(site):
    other = unique("net")
    network = site.admin.network(segments=[site.segment(other), site.segment(site.physnet)])
    [segment] = site.admin.list("segment", physical_network=other)
    site.admin.subnet(network, "10.0.0.0/24", segment_id=segment["id"])
    [segment] = site.admin.list("segment", network_id=network["id"], physical_network=site.physnet)
    subnet = site.admin.subnet(network, "10.0.1.0/24", segment_id=segment["id"])
    port = site.port(site.policy(10), network=network, fixed_ips=[{"subnet_id": subnet["id"]}])
    assert trait(site.physnet) in group_of(port)["required"]
