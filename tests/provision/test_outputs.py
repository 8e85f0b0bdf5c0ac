import json
import subprocess
import sys
from pathlib import Path

import pytest

from kaon.provision.templating import BUILT_IN, STOCK_ROLE
from tests.provision.helpers import INVENTORY, host, load, os_net_config, role

TEMPLATES = sorted(f"templates/{path.relative_to(BUILT_IN)}" for path in BUILT_IN.rglob("*.j2"))
LEAF1 = {"network": "internal_api", "subnet": "leaf1"}
VALIDATE = """
import json, sys, yaml
from os_net_config import validator
for path in sys.argv[1:]:
    print(json.dumps(validator.validate_config(yaml.safe_load(open(path))["network_config"])))
"""


def ansible(program, *arguments):
    command = [Path(sys.executable).with_name(program), "-i", INVENTORY, *arguments]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def devices(hostname):
    return load(f"os-net-config/{hostname}/config.yaml")["network_config"]


def test_ansible_reads_the_inventory(operator):
    special = host("aa", network_config={"nmstate": True, "physical_bridge_name": "no"})
    other = host(
        "bb",
        {"network": "internal_api", "subnet": "leaf2"},
        managed=False,
        management_ip="192.0.2.7",
    )
    fleet = [
        role(special, other, networks=["tenant", LEAF1]),
        role(host("cc"), name="Edge", networks=["external"]),
    ]
    operator.do("nodes", fleet, "--stack", "lab", "--overcloud-ssh-user", "me")
    listed = json.loads(ansible("ansible-inventory", "--list"))
    assert listed["allovercloud"]["children"] == ["lab"]
    assert listed["lab"]["children"] == ["Compute", "Edge"]
    assert listed["Compute"]["hosts"] == ["aa", "bb"]
    aa, bb = (listed["_meta"]["hostvars"][name] for name in ("aa", "bb"))
    assert aa.items() >= {
        "ansible_host": "192.168.24.2",
        "ansible_ssh_user": "me",
        "canonical_hostname": "aa.localdomain",
        "internal_api_hostname": "aa.internalapi.localdomain",
        "tripleo_role_name": "Compute",
        "tripleo_role_networks": ["ctlplane", "internal_api", "tenant"],
        "role_networks": ["InternalApi", "Tenant"],
        "role_networks_lower": {"InternalApi": "internal_api", "Tenant": "tenant"},
        "networks_all": ["External", "InternalApi", "Tenant"],
        "networks_lower": {
            "External": "external", "InternalApi": "internal_api", "Tenant": "tenant"
        },
        "external_mtu": 1500,
        "tenant_mtu": 1400,
        "tenant_ip": "2001:db8::1",
        "tenant_gateway_ip": None,
        "ctlplane_subnet_cidr": "24",
        "ctlplane_host_routes": [{"default": True, "nexthop": "192.168.24.1"}],
        "internal_api_vlan_id": "21",
        "neutron_physical_bridge_name": "no",
        "nmstate": True,
    }.items()  # fmt: skip
    assert bb.items() >= {
        "ansible_host": "192.0.2.7",
        "internal_api_cidr": "25",
        "internal_api_vlan_id": "22",
        "internal_api_host_routes": [{"destination": "172.17.1.0/24", "nexthop": "172.17.2.1"}],
        "neutron_physical_bridge_name": "br-ex",
    }.items()  # fmt: skip
    assert "nmstate" not in bb


def test_users_text_stays_text(operator):
    text = "{{ 6 * 7 }}"
    Path("own.j2").write_text(
        "network_config:\n- {type: interface, name: {{ role_tags[0] | to_json }}}\n"
    )
    operator.do("nodes", [role(config={"role_tags": [text], "template": "own.j2"})], "--render")
    assert devices("c-0")[0]["name"] == text
    assert text in ansible("ansible", "c-0", "-m", "debug", "-a", "msg={{role_tags[0]}}")
    for key in "physical_bridge_name", "bond_interface_ovs_options", "dns_search_domains":
        assert key in operator.refused("nodes", [role(config={key: "a\n  use_dhcp: true"})])
    assert "DNS name" in operator.refused("nodes", [role(host("../elsewhere"))], "--render")


def test_os_net_config_accepts_every_built_in_template(operator):
    everything = [LEAF1, "tenant", "external"]
    fleet = [
        role(
            host(f"t{number}-{len(networks)}"),
            name=f"R{number}_{len(networks)}",
            networks=networks,
            config={"template": template, "dns_search_domains": "example.org"},
        )
        for number, template in enumerate(TEMPLATES)
        for networks in ([], everything)
    ]
    for number, each in enumerate(fleet):
        each["instances"][0]["networks"] = [
            {"network": "external", "fixed_ip": f"10.0.0.{100 + number}"}
        ] * (number % 2)
    config = {"template": "/home/stack/absent.j2"}
    assert "absent.j2 does not exist" in operator.refused(
        "nodes", [role(config=config)], "--render"
    )
    operator.do("nodes", [role(config=config)])  # it is needed only for rendering
    operator.do("nodes", fleet, "--render")
    Path("bad.yaml").write_text("network_config: [{type: vlan, vlan_id: '1'}]")
    paths = [*Path("os-net-config").glob("*/config.yaml"), "bad.yaml"]
    output = subprocess.check_output(
        [os_net_config() / "python", "-c", VALIDATE, *paths], text=True
    )
    *verdicts, of_the_bad_one = map(json.loads, output.splitlines())
    assert verdicts == [[]] * 2 * len(TEMPLATES)
    assert of_the_bad_one


def outline(entries):
    """Each device's name, with its addresses and its members."""
    words = []
    for entry in entries:
        word = entry.get("name") or f"vlan{entry['vlan_id']}"
        word += "".join(f"={address['ip_netmask']}" for address in entry.get("addresses", ()))
        words.append(f"{word}[{outline(entry['members'])}]" if "members" in entry else word)
    return " ".join(words)


CTL, API, TENANT = "192.168.24.2/24", "172.17.1.2/24", "2001:db8::1/64"
VLANS = f"vlan21={API} vlan30={TENANT}"
NICS = f"nic3={API} br-tenant={TENANT}[nic4]"


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("net_config_bridge", f"br-x={CTL}[nic1]"),
        ("single_nic_vlans/single_nic_vlans", f"br-x={CTL}[nic1 {VLANS}]"),
        ("multiple_nics/multiple_nics", f"nic1={CTL} {NICS}"),
        ("multiple_nics/multiple_nics_dvr", f"nic1={CTL} br-x[nic2] {NICS}"),
        (
            "multiple_nics/multiple_nics_dpdk",
            f"nic1={CTL} {NICS} br-dpdk0[dpdkbond0[dpdk0[nic5] dpdk1[nic6]]]",
        ),
        ("bonds_vlans/bonds_vlans", f"nic1={CTL} br-x[bond1[nic2 nic3] {VLANS}]"),
        (
            "bonds_vlans/bonds_vlans_dpdk",
            f"nic1={CTL} bond_api[nic2 nic3] {VLANS} br-dpdk0[dpdkbond0[dpdk0[nic4] dpdk1[nic5]]]",
        ),
        ("net_config_static", f"nic1={CTL}"),
        ("net_config_bond", f"br-x={CTL}[bond1[nic1 nic2]]"),
        ("single_nic_vlans/single_nic_vlans_storage", f"br-storage={CTL}[nic1 {VLANS}]"),
        (
            "multiple_nics_vlans/multiple_nics_vlans_dvr",
            f"nic1={CTL} br-x[nic2] nic3 vlan21={API} br-tenant[nic4 vlan30={TENANT}]",
        ),
        (
            "2_linux_bonds_vlans/2_linux_bonds_vlans",
            f"nic1={CTL} bond_api[nic2 nic3] vlan21={API} br-x[bond-data[nic4 nic5]"
            f" vlan30={TENANT}]",
        ),
    ],
)
def test_the_built_in_layouts(operator, template, expected):
    config = {"template": f"templates/{template}.j2", "physical_bridge_name": "br-x"}
    edge = role(host("edge"), name="Edge", networks=["external"])
    operator.do("nodes", [role(networks=["tenant", LEAF1], config=config), edge], "--render")
    assert outline(devices("c-0")) == expected


def test_an_operators_template_has_what_ansible_gave_it(operator):
    Path("templates").mkdir()
    Path("templates/net_config_bridge.j2").write_bytes(
        """\
{% set mtus = [ctlplane_mtu] %}
{% for network in role_networks %}
{{ mtus.append(lookup('vars', networks_lower[network] ~ '_mtu')) }}
{%- endfor %}
network_config:
- type: interface
  name: {{ lookup('vars', 'absent', default=inventory_hostname) }}
  mtu: {{ mtus | min }}
  use_dhcp: {{ 'no' | bool }}{{ bond_interface_ovs_options }}
  routes: {{ [ctlplane_host_routes, ctlplane_host_routes] | flatten | unique }}
""".replace("\n", "\r\n").encode("utf-8-sig")
    )
    operator.do("nodes", [role(networks=["tenant"])], "--render")
    routes = [{"default": True, "nexthop": "192.168.24.1"}]
    assert devices("c-0") == [
        {"type": "interface", "name": "c-0", "mtu": 1400, "use_dhcp": False, "routes": routes}
    ]


def test_a_template_is_found_and_rendered_as_by_ansible(operator, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    Path("nics/templates").mkdir(parents=True)
    Path("nics/templates/vlan.j2").write_text("- {type: vlan, vlan_id: {{ tenant_vlan_id }}}\n")
    Path("nics/mtu").write_text("9000\n")
    Path("nics/own.j2").write_text(
        """\
#jinja2: lstrip_blocks: True
{% include 'templates/net_config_static.j2' %}
    {% include 'vlan.j2' %}
{{ lookup('template', 'vlan.j2', template_vars={'tenant_vlan_id': 7}) }}
- name: {{ inventory_hostname_short | regex_replace('-', '_') }}
  mtu: {{ lookup('file', 'mtu') }}
  use_dhcp: {{ (tripleo_role_name is match('Comp')) | ternary(false, true) }}
  mask: {{ (ctlplane_ip ~ '/' ~ vars['ctlplane_cidr']) | ansible.utils.ipaddr('netmask') }}
  peers: {{ groups['Compute'] | map('extract', hostvars, 'ctlplane_ip') }}
  spare: {{ absent.deeper | default('none') }}
  domain: {{ dns_search_domains }}
  ovs_options: {{ bond_interface_ovs_options }}
  ovs_extra: [bond_mode=balance-tcp]
  more:
    {{ {'a': [1]} | combine({'b': 2}) | to_nice_yaml(indent=2) | indent(4) }}
"""
    )
    config = {"dns_search_domains": "a.test, _b.test", "bond_interface_ovs_options": "'a=\"b\"'"}
    for path in "~/nics/own.j2", "{{ lookup('env', 'HOME') }}/nics/own.j2", "./nics//own.j2":
        fleet = [role(networks=["tenant"], config=config | {"template": path})]
        assert "balance-tcp" in "".join(operator.do("nodes", fleet, "--render")["warnings"])
        *included, own = devices("c-0")
        assert outline(included) == f"nic1={CTL} vlan30 vlan7"
        assert own == {
            **{"name": "c_0", "mtu": 9000, "use_dhcp": False, "mask": "255.255.255.0"},
            **{"peers": ["192.168.24.2"], "spare": "none", "domain": ["a.test", "_b.test"]},
            **{"ovs_options": 'a="b"', "ovs_extra": ["bond_mode=balance-tcp"]},
            "more": {"a": [1], "b": 2},
        }
    for path in "net_config_bond.j2", f"{STOCK_ROLE}/templates/net_config_bond.j2":
        operator.do("nodes", [role(config={"template": path})], "--render")
        assert outline(devices("c-0")) == f"br-ex={CTL}[bond1[nic1 nic2]]"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("{{ storage_ip }}", "own.j2:2: 'storage_ip' is undefined"),
        ("{{ lookup('vars', 'storage_ip') }}", "own.j2:2: 'storage_ip' is undefined"),
        ("{% for %}", "own.j2:2: Expected an expression"),
        ("{{ role_tags.__class__ }}", "is unsafe"),
        ("{{ lookup('pipe', 'true') }}", "only lookup('vars', ...)"),
        ("{% for n in range(99999) %}{{ 'x' * 99 }}{% endfor %}", "limit of 1 MiB"),
        ("- a: b: c", "yields the line `- a: b: c`"),
        ("", "no `network_config:` list"),
        ("{{ 1 | no_such }}", "own.j2:2: No filter named 'no_such'"),
        ("{% include '../elsewhere.j2' %}", "elsewhere.j2"),
    ],
)
def test_a_faulty_template_stops_the_run_before_any_write(operator, line, message):
    Path("own.j2").write_text(f"network_config:\n{line}\n")
    assert message in operator.refused("nodes", [role(config={"template": "own.j2"})], "--render")


def test_the_lookup_becomes_the_mapping_file(operator):
    text = """\
- name: Compute
  count: 2
  hostname_format: c-%index%
  defaults:
    network_config:
      net_config_data_lookup:
        c-0: {nic1: 52:54:00:12:34:56, nic2: AA:BB:CC:00:00:01}
        dell: {dmiString: system-product-name, id: PowerEdge R630, nic1: em3}
"""
    operator.do("nodes", text, "--render", "--working-dir", "new/work")
    [mapping] = Path("new/work/os-net-config").glob("*/mapping.yaml")
    assert mapping.parent.name == "c-0"
    assert load(mapping) == {
        "interface_mapping": {"nic1": "52:54:00:12:34:56", "nic2": "aa:bb:cc:00:00:01"}
    }
    operator.do("nodes", [role(count=2)], "--render", "--working-dir", "new/work")
    assert not mapping.exists()


def test_a_default_route_that_cannot_be_is_reported(operator):
    config = {"default_route_network": ["Tenant", "external"]}
    warnings = "\n".join(
        operator.do("nodes", [role(networks=["tenant"], config=config)])["warnings"]
    )
    assert "tenant_subnet has no gateway" in warnings
    assert "c-0 gets no default route from external" in warnings
