"""From what a host reports to its providers. test_ovn.py follows the same from a chassis."""

from kaon.networking.model.agents import ChassisReport, as_reported
from kaon.networking.subjects.bandwidth import providers
from kaon.settings import Settings
from tests.bandwidth.helpers import EGRESS, INGRESS, PACKETS, failure, is_bound, provider_id, unique

AGENT = "OVN Controller agent"


def totals(site, provider):
    inventories = site.placement.show(provider, "inventories")["inventories"]
    return {name: inventory["total"] for name, inventory in inventories.items()}


def test_a_host_that_offers_nothing_has_no_providers(site):
    host = site.host(None)
    assert (site.tree(host.name), host.agent["resources_synced"]) == ({}, None)


def test_either_direction_may_be_left_out(site):
    host = site.host()
    for text, expected in [
        ("br0:5:", {EGRESS: 5}),
        ("br0::6", {INGRESS: 6}),
        ("br0:7", {EGRESS: 7}),
        (" br0 : 8 : 9 ; ", {EGRESS: 8, INGRESS: 9}),
        ("br0:0:3", {INGRESS: 3}),
    ]:
        assert host.report(bandwidths=text).agent["resources_synced"] is True
        assert totals(site, host.nic) == expected
    assert "offers none in that direction" in failure(site.port(site.policy(1), host))


def test_inventory_defaults_bound_what_is_claimed(site):
    host = site.host(
        inventory_defaults="allocation_ratio:2.0;reserved:100;step_size:10;min_unit:20"
    )
    assert site.placement.show(host.nic, "inventories")["inventories"][EGRESS] == {
        "total": 1000,
        "reserved": 100,
        "min_unit": 20,
        "max_unit": 2**31 - 1,
        "step_size": 10,
        "allocation_ratio": 2.0,
    }
    assert "not a multiple of 10" in failure(site.port(site.policy(25), host))
    assert "10 kbit/s (egress) is missing" in failure(site.port(site.policy(1810), host))
    assert is_bound(site.port(site.policy(1800), host))


def test_a_bridge_may_belong_to_another_hypervisor(site):
    name = unique("compute")
    host = site.host(hypervisors=f"br0:{name}")
    assert set(site.tree(name)) == {name, f"{name}:{AGENT}", f"{name}:{AGENT}:br0"}
    assert site.tree(host.name) == {}
    port = site.port(site.policy(10), host)
    assert site.placement.held(port["id"]) == {provider_id(name, "br0"): {EGRESS: 10}}


def test_packet_processing_is_on_the_agents_provider(site):
    host = site.host(packet_processing_without_direction=":50")
    assert totals(site, provider_id(host.name)) == {PACKETS: 50}
    host.report(packet_processing_with_direction=f"{host.name}:30:")
    assert totals(site, provider_id(host.name)) == {"NET_PACKET_RATE_EGR_KILOPACKET_PER_SEC": 30}
    shown = host.agent["configurations"]["resource_provider_packet_processing_with_direction"]
    assert shown == {host.name: {"egress": 30, "ingress": None}}


def test_physnets_on_one_bridge_share_its_bandwidth(site):
    other = unique("net")
    host = site.host(bridges={site.physnet: "br0", other: "br0"})
    site.port(site.policy(10), host)
    site.port(site.policy(20), host, site.admin.network(**site.segment(other)))
    assert host.used == 30


def test_a_bad_option_is_named_and_the_last_good_offer_stays(site):
    host = site.host()
    for options, words in [
        ({"bandwidths": "br0:10G:10G"}, "resource_provider_bandwidths=br0:10G:10G"),
        ({"bandwidths": "br0:-1:1"}, "not between 0"),
        ({"bandwidths": "br0:1:1:1"}, "is not NAME:EGRESS:INGRESS"),
        ({"bandwidths": "br0:1:1;br0:2:2"}, "given twice"),
        ({"bandwidths": "br9:1:1"}, "names br9, but no bridge mapping does"),
        ({"bandwidth": "br0:1:1"}, "no such option"),
        ({"inventory_defaults": "allocation_ratio:nan"}, "not a positive ratio"),
        ({"inventory_defaults": "total:5"}, "total"),
        ({"bandwidths": "br0:5:5", "inventory_defaults": "reserved:6"}, "reserve 6"),
        ({"bandwidths": "br0:10000000000:"}, "total of 10000000000 is not between"),
        ({"hypervisors": "br0"}, "is not BRIDGE:NAME"),
        (
            {
                "packet_processing_with_direction": ":1:1",
                "packet_processing_without_direction": ":1",
            },
            "not both",
        ),
    ]:
        agent = host.report(**options).agent
        assert agent["resources_synced"] is False
        assert words in agent["resources_problems"][0]
        assert totals(site, host.nic) == {EGRESS: 1000, INGRESS: 1000}
    agent = host.report(bandwidths="br0:5:5").agent
    assert (agent["resources_synced"], agent["resources_problems"]) == (True, [])


def test_the_rest_of_an_offer_counts_without_what_neutron_passes_over(site):
    defaults = "reserved:9;weight:2;reserved:1"
    host = site.host().report(bandwidths="br9:1:1;br0:2_000:", inventory_defaults=defaults, own="x")
    assert totals(site, host.nic) == {EGRESS: 2000}
    agent = host.agent
    assert agent["configurations"]["resource_provider_inventory_defaults"] == {"reserved": 1}
    assert agent["resources_problems"] == [
        "resource_provider_own: Kaon knows no such option.",
        "resource_provider_inventory_defaults has no key weight.",
        "resource_provider_bandwidths names br9, but no bridge mapping does.",
    ]


def test_a_problem_goes_with_the_option_that_caused_it(site):
    host = site.host(bandwidths="br0:fast")
    agent = host.report().agent
    assert (agent["resources_synced"], agent["resources_problems"]) == (None, [])


def test_physnets_that_differ_only_in_case_are_reported(site):
    first, second = site.host(), site.host(bridges={site.physnet.upper(): "br0"})
    [problem] = second.agent["resources_problems"]
    assert f"{site.physnet.upper()} and {site.physnet} share the trait" in problem
    site.admin.delete("agent", first.agent)
    assert second.report(bandwidths="br0:1000:1000").agent["resources_problems"] == []


def test_nova_takes_over_the_placeholder_with_children_and_allocations(site, nova):
    host, policy = site.host(), site.policy(100)
    port = site.port(policy, host)
    nova.adopt(host)
    tree = site.tree(host.name)
    assert len(tree) == 3
    assert {provider["root_provider_uuid"] for provider in tree.values()} == {nova.roots[host.name]}
    policy.edit(min_kbps=150).ok()
    assert site.placement.held(port["id"]) == {host.nic: {EGRESS: 150}}

    site.admin.delete("port", port)
    site.admin.delete("agent", host.agent)
    assert list(site.tree(host.name)) == [host.name]


def test_providers_go_under_a_root_that_nova_made_first(site):
    name = unique("host")
    root = site.placement.provider(name=name, VCPU=4)
    site.host(name=name)
    assert site.tree(name)[f"{name}:{AGENT}"]["parent_provider_uuid"] == root


def test_a_bridge_in_use_is_retired_once_it_is_free(site):
    host, policy = site.host(), site.policy(100)
    port = site.port(policy, host)
    agent = host.report(bandwidths="rp_tunnelled:1:1").agent
    assert agent["resources_synced"] is False
    assert agent["resources_problems"] == [
        f"{host.name}:{AGENT}:br0 is no longer offered, but still in use."
    ]
    assert site.placement.show(host.nic, "traits")["traits"] == []
    assert f"reports no bandwidth for {site.physnet}" in failure(site.port(policy, host))

    site.admin.delete("port", port)
    assert host.report(bandwidths="rp_tunnelled:1:1").agent["resources_synced"] is True
    assert f"{host.name}:{AGENT}:br0" not in site.tree(host.name)


def test_a_host_that_shrinks_keeps_its_ports_and_takes_no_more(site):
    host, policy = site.host(), site.policy(600)
    site.port(policy, host)
    host.report(bandwidths="br0:100:100")
    assert "501 kbit/s (egress) is missing" in failure(site.port(site.policy(1), host))
    policy.edit(min_kbps=500).ok()
    assert host.used == 500


def test_deleting_an_agent_deletes_its_providers(site):
    host = site.host()
    site.admin.delete("agent", host.agent)
    assert site.tree(host.name) == {}


def test_a_reinstalled_host_keeps_its_providers_when_its_old_agent_goes(site):
    old = site.host().report(alive=False, bandwidths="br0:1000:1000")
    new = site.host(name=old.name)
    before = site.tree(new.name)
    site.admin.delete("agent", old.agent)
    assert site.tree(new.name) == before
    assert is_bound(site.port(site.policy(10), new))


def test_the_tunnels_go_by_the_name_that_the_server_gives_them():
    report = ChassisReport(
        **{"id": "c", "agent_type": "t", "binary": "ovn-controller", "host": "h"},
        heartbeat_timestamp="",
        resource_options={"resource_provider_bandwidths": "overlay:5:5;rp_tunnelled:9:9"},
    )
    _, nic = providers.wanted_by(as_reported(None, report), Settings(tunnels_device="overlay"))
    assert nic.name == "h:OVN Controller agent:overlay"
    assert "CUSTOM_NETWORK_TUNNEL_PROVIDER" in nic.traits
