from pathlib import Path

import pytest

from tests.provision.helpers import NETWORKS, load, proxied, role


def layout(operator):
    segments = {each["id"]: each for each in operator.admin.list("segment")}
    assert len(segments) == len(operator.named("subnet"))
    return {
        name: (
            subnet["cidr"],
            subnet["tags"],
            *(segments[subnet["segment_id"]][key] for key in ("name", "physical_network")),
        )
        for name, subnet in operator.named("subnet").items()
    } | {name: sorted(each["tags"]) for name, each in operator.named("network").items()}


def test_names_tags_and_environment_are_those_that_shipped(bare):
    text = NETWORKS.replace("  mtu: 1400", "  mtu: 1400\n  vip: yes\n  service_net_map_replace: x")
    bare.do("networks", text, "-o", "env.yaml", "--templates", "/t", "--stack", "ignored")
    assert layout(bare) == {
        "ctlplane": [],
        "external": ["tripleo_net_idx=0", "tripleo_network_name=External"],
        "internal_api": ["tripleo_net_idx=1", "tripleo_network_name=InternalApi"],
        "tenant": [
            *("tripleo_net_idx=2", "tripleo_network_name=Tenant"),
            *("tripleo_service_net_map_replace=x", "tripleo_vip=true"),
        ],
        "ctlplane-subnet": (
            "192.168.24.0/24",
            ["tripleo_vlan_id=1"],
            "ctlplane_ctlplane-subnet",
            "ctlplane",
        ),
        "external_subnet": (
            "10.0.0.0/24",
            ["tripleo_vlan_id=10"],
            *["external_external_subnet"] * 2,
        ),
        "leaf1": ("172.17.1.0/24", ["tripleo_vlan_id=21"], *["internal_api_leaf1"] * 2),
        "leaf2": ("172.17.2.0/25", ["tripleo_vlan_id=22"], *["internal_api_leaf2"] * 2),
        "tenant_subnet": ("2001:db8::/64", ["tripleo_vlan_id=30"], *["tenant_tenant_subnet"] * 2),
    }
    tenant, subnet = bare.named("network")["tenant"], bare.named("subnet")["tenant_subnet"]
    assert (tenant["admin_state_up"], tenant["shared"], tenant["mtu"]) == (False, False, 1400)
    assert (subnet["gateway_ip"], subnet["enable_dhcp"]) == (None, False)

    environment = load("env.yaml")
    registry = {"OS::TripleO::Network": "/t/network/deployed_networks.yaml"}
    assert environment["resource_registry"] == registry
    maps = environment["parameter_defaults"]["DeployedNetworkEnvironment"]
    assert maps["net_ip_version_map"] == {"external": 4, "internal_api": 4, "tenant": 6}
    assert maps["net_cidr_map"]["internal_api"] == ["172.17.1.0/24", "172.17.2.0/25"]
    attributes = maps["net_attributes_map"]["internal_api"]
    assert attributes["network"]["dns_domain"] == "internalapi.localdomain."
    assert attributes["subnets"]["leaf1"] == {
        "name": "leaf1",
        "cidr": "172.17.1.0/24",
        "gateway_ip": "172.17.1.1",
        "host_routes": [{"destination": "172.17.2.0/25", "nexthop": "172.17.1.1"}],
        "dns_nameservers": [],
        "ip_version": 4,
        "tags": ["tripleo_vlan_id=21"],
    }


def test_a_rerun_updates_in_place_and_deletes_nothing(bare):
    bare.do("networks", NETWORKS)
    bare.admin.request(
        "PUT", f"/v2.0/networks/{bare.named('network')['tenant']['id']}/tags/mine"
    ).ok()
    assert bare.changes("networks", NETWORKS) == []
    edited = (
        NETWORKS.replace("mtu: 1400", "mtu: 1300")
        .replace("vlan: 30", "vlan: 31")
        .replace("gateway_ip: 172.17.1.1", "gateway_ip: 172.17.1.254")
        .replace(
            "leaf2: {ip_subnet: 172.17.2.0/25, gateway_ip: 172.17.2.1",
            "leaf3: {ip_subnet: 172.17.3.0/24",
        )
    )
    expected = ["update leaf1", "create leaf3", "update tenant", "update tenant_subnet"]
    before = bare.everything()
    assert bare.changes("networks", edited, "--plan") == expected
    assert bare.everything() == before
    assert bare.changes("networks", edited) == expected
    assert bare.changes("networks", edited) == []
    assert bare.named("subnet")["leaf1"]["gateway_ip"] == "172.17.1.254"
    assert "leaf2" in bare.named("subnet")
    assert "mine" in bare.named("network")["tenant"]["tags"]


def test_with_both_families_ipv6_chooses(bare):
    both = {"ip_subnet": "10.1.0.0/24", "ipv6_subnet": "fd00::/64", "ipv6_address_mode": "slaac"}
    subnet = both | {"enable_dhcp": True}
    networks = [{"name": n, "ipv6": n == "Six", "subnets": {n: subnet}} for n in ("Four", "Six")]
    report = bare.do("networks", networks)
    assert {n: s["cidr"] for n, s in bare.named("subnet").items()} == {
        "Four": "10.1.0.0/24",
        "Six": "fd00::/64",
    }
    assert "ctlplane" in report["warnings"][0]
    bare.do("vips", [{"network": "six"}])
    assert "ff:fe" in bare.addresses()["six_virtual_ip"]


def test_the_message_for_a_missing_ctlplane_holds_a_file_that_makes_it(bare):
    message = bare.refused("nodes", [role()])
    assert "ctlplane does not exist" in message
    bare.do("networks", message.split("`kaon provision networks`:\n")[1])
    assert bare.changes("nodes", [role()]) == ["create c-0-ctlplane"]


def test_a_run_that_is_cut_off_after_any_write_is_completed_by_the_next(bare, tmp_path):
    text = NETWORKS[NETWORKS.index("- name: InternalApi") : NETWORKS.index("- name: Tenant")]
    bare.do("networks", text)
    whole = layout(bare)
    with proxied(bare.server, tmp_path) as proxy:
        for writes in range(1, 30):
            bare.clear("network")
            proxy.writes_left = writes
            if not bare.run("networks", text, "--state-dir", ".").error:
                break
            bare.do("networks", text)
            assert layout(bare) == whole
    assert 5 < writes < 29


def test_an_mtu_that_the_server_refuses_leaves_nothing(bare):
    assert "9000" in bare.refused("networks", NETWORKS.replace("1400", "9000"))


def test_a_projects_network_is_not_taken_over(bare):
    bare.admin.network("10.9.0.0/24", name="tenant")
    assert "networks.yaml:16: A project's own network" in bare.refused("networks", NETWORKS)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("172.17.2.0/25", "172.17.2.0/24", "15: The cidr of subnet leaf2 cannot change"),
        ("vlan: 21", "physical_network: x", "14: The physical_network of subnet leaf1 cannot"),
        ("leaf1:", "renamed:", "14: The subnets renamed (172.17.1.0/24) and leaf1"),
        (
            "leaf1: {ip_subnet: 172.17.1",
            "x: {physical_network: ctlplane, ip_subnet: 172.17.9",
            "14: The physical network ctlplane",
        ),
        (
            "  mtu: 1400",
            "  ip_subnet: 10.5.0.0/24",
            "17: 'ip_subnet' is no key of a network. That is version 1",
        ),
        ("vlan: 21", "vlan: 4097", "14: "),
        ("mtu: 1400", "mtu: 1200", "17: IPv6 needs an mtu of 1280"),
        ("name: Tenant", "name: external", "16: The network on line 4 has this name"),
    ],
)
def test_mistakes_name_their_line(operator, old, new, message):
    assert f"networks.yaml:{message}" in operator.refused("networks", NETWORKS.replace(old, new))


def test_all_mistakes_come_together(operator):
    message = operator.refused(
        "networks",
        """\
- name: A
  mtu: big
  subnet: x
  subnets:
    a:
      ip_subnet: 10.1.0.5/24
      gateway_ipv6: fd00::1
    b:
      ip_subnet: 10.2.0.0/24
      gateway_ip: 10.2.0.1
      vlan: 090
      allocation_pools:
        - {start: 10.2.0.1, end: 10.2.0.9}
        - {start: 10.2.0.9, end: 10.2.0.20}
        - {start: 10.2.0.90, end: 10.2.0.80}
        - {start: 10.2.0.200, end: 10.2.0.255}
        - {start: 10.2.0.100}
    c: {vlan: 3}
    d: {ipv6_subnet: "fd00::/80", ipv6_ra_mode: slaac}
- name: B
""",
    )
    expected = [
        (2, "must be a whole number"),
        (3, "Did you mean subnets?"),
        (6, "Write 10.1.0.0/24"),
        (7, "needs `ipv6_subnet`"),
        (11, "octal"),
        (13, "holds the gateway"),
        (14, "overlaps that on line 13"),
        (15, "Swap"),
        (16, "within 10.2.0.1 to 10.2.0.254"),
        (17, "needs `end`"),
        (18, "needs `ip_subnet` or `ipv6_subnet`"),
        (19, "enable_dhcp"),
        (19, "a /64"),
        (20, "needs `subnets`"),
    ]
    for text, (line, words) in zip(message.splitlines()[1:], expected, strict=True):
        assert text.startswith(f"networks.yaml:{line}: ")
        assert words in text


def test_vips_are_made_moved_and_dropped_for_their_own_stack(operator):
    internal = {"network": "internal_api", "subnet": "leaf2", "name": "inner", "dns_name": "a.b"}
    vips = [{"network": "ctlplane"}, {"network": "tenant", "ip_address": "2001:DB8::9"}, internal]
    operator.do("vips", vips, "--stack", "one", "-o", "env.yaml", "--templates", "/t")
    operator.do("vips", [{"network": "external"}], "--stack", "two")
    ports = operator.named("port")
    assert ports["control_virtual_ip"]["tags"] == [
        "tripleo_stack_name=one",
        "tripleo_vip_net=ctlplane",
    ]
    assert (ports["control_virtual_ip"]["dns_name"], ports["inner"]["dns_name"]) == (
        "overcloud",
        "a.b",
    )
    environment = load("env.yaml")
    assert environment["resource_registry"] == {
        f"OS::TripleO::Network::Ports::{title}VipPort": f"/t/network/ports/deployed_vip_{name}.yaml"
        for title, name in [
            ("ControlPlane", "ctlplane"),
            ("Tenant", "tenant"),
            ("InternalApi", "internal_api"),
        ]
    }
    parameters = environment["parameter_defaults"]
    assert parameters["ControlPlaneVipData"] == {
        "name": "control_virtual_ip",
        "fixed_ips": [{"ip_address": "192.168.24.2"}],
        "network": {"tags": []},
        "subnets": [{"ip_version": 4}],
    }
    assert list(parameters["VipPortMap"]) == ["tenant", "internal_api"]
    assert parameters["VipPortMap"]["tenant"] == {
        "ip_address": "2001:db8::9",
        "ip_subnet": "2001:db8::9/64",
        "ip_address_uri": "[2001:db8::9]",
    }
    assert operator.changes("vips", vips, "--stack", "one") == []

    operator.do(
        "vips", [{"network": "internal_api", "subnet": "leaf1"}], "--stack", "one", "-o", "env.yaml"
    )
    assert operator.addresses() == {
        "internal_api_virtual_ip": "172.17.1.2",
        "external_virtual_ip": "10.0.0.10",
    }
    assert operator.named("port")["internal_api_virtual_ip"]["id"] == ports["inner"]["id"]
    assert load("env.yaml")["parameter_defaults"]["ControlPlaneVipData"] == {}


def test_heats_vip_is_adopted(operator):
    operator.port("external", "external_virtual_ip", "10.0.0.77")
    operator.do("vips", [{"network": "external"}])
    assert operator.addresses() == {"external_virtual_ip": "10.0.0.77"}


def test_a_vip_file_that_is_empty_or_wrong_deletes_nothing(operator):
    operator.do("vips", [{"network": "external"}])
    assert "must be a list" in operator.refused("vips", "# nothing yet\n")
    message = operator.refused("vips", "- network: internal_api\n")
    assert "vips.yaml:1: The network internal_api has several subnets" in message
    assert "Cannot read" in operator.refused("vips", Path("absent.yaml"))


def test_of_two_vips_on_a_network_the_last_counts(operator):
    twice = [{"network": "external", "ip_address": f"10.0.0.{n}"} for n in (5, 6)]
    assert "also has a VIP on line 1" in operator.do("vips", twice)["warnings"][0]
    assert operator.addresses() == {"external_virtual_ip": "10.0.0.6"}


def test_a_gateway_cannot_take_the_address_of_a_port(bare):
    bare.do("networks", NETWORKS)
    bare.port("external", "node", "10.0.0.5")
    message = bare.refused("networks", NETWORKS.replace("ip: 10.0.0.1", "ip: 10.0.0.5"))
    assert "networks.yaml:8: The port node holds 10.0.0.5" in message


def test_a_refused_change_of_mtu_names_the_network_and_the_remedy(bare):
    bare.do("networks", NETWORKS)
    message = bare.refused("networks", NETWORKS.replace("mtu: 1400", "mtu: 65000"))
    assert "Cannot change network tenant" in message
    assert "global_physnet_mtu" in message
