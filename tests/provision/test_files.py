"""YAML as people write it."""

from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from kaon.provision import document, network_file
from kaon.provision.mistakes import Mistakes
from tests.provision.helpers import INVENTORY, load

CLEAN = """\
- name: Compute
  count: 2
  hostname_format: c-%index%
  defaults:
    managed: true
    networks:
      - network: internal_api
        subnet: leaf1
      - network: tenant
        vif: false
"""
PLAN = [f"create c-{n}{port}" for n in "01" for port in ("-ctlplane", "_InternalApi", "_Tenant")]
ANCHORED = """\
- &base
  name: Spare
  count: 0
  defaults: {networks: [{network: internal_api, subnet: leaf1}, {network: tenant}]}
- <<: [*base]
  name: Compute
  count: 2
  hostname_format: c-%index%
"""


def test_a_file_as_people_save_it_gives_the_same_plan(operator):
    for content in [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        f"# Größe\n---\n{CLEAN}\n---\n".replace("2\n", "2  # two\n"),
        CLEAN.replace("true", "yes").replace("false", "No"),
        CLEAN.replace("true", '"True"').replace(": 2", ': "2"').replace("leaf1", "'leaf1 '"),
        CLEAN + "    network_config:\n  instances:\n",
        ANCHORED,
    ]:
        assert operator.changes("nodes", content, "--plan") == PLAN, content


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (CLEAN.replace(": 2", ": 5") + "  count: 2\n", ":11: warning: 'count' is also on line 2"),
        (
            CLEAN.replace("networks:", "networks:\n      - {network: internal_api, subnet: gone}"),
            ":8: warning: internal_api is also on line 7",
        ),
    ],
)
def test_of_two_the_last_counts_as_in_tripleo(operator, content, warning):
    assert operator.changes("nodes", content, "--plan") == PLAN
    assert warning in "".join(operator.do("nodes", content, "--plan")["warnings"])


@pytest.mark.parametrize("text", ["0100", "007", "0x1F", "1_500", "+12", "0b11", "1:30", "4096"])
def test_a_number_is_what_yaml_makes_of_it(tmp_path, text):
    (path := tmp_path / "networks.yaml").write_text(
        f"- name: A\n  subnets:\n    a:\n      ip_subnet: 10.0.0.0/24\n      vlan: {text}\n"
    )
    [network] = network_file.read(mistakes := Mistakes(path))
    mistakes.check()
    assert network.subnets[0].tags == {"tripleo_vlan_id": str(yaml.safe_load(text))}
    assert bool(mistakes.warnings) == (text in ("0100", "1:30", "4096"))


BOMB = "- &a0 [x, x]\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (BOMB, "limit of 1,000,000 values"),
        ("&a [*a]", ":1: *a comes before the end"),
        ("[" * 99, "limit of 32 levels"),
        ("#" * (16 * 2**20 + 1), "limit of 16 MiB"),
        (CLEAN.replace(": 2", ": 1000000000000"), ":2: count '1000000000000' must be a whole"),
        ("".join(f"- {{name: R{n}, count: 9999}}\n" for n in range(999)), "limit of 10,000 nodes"),
        (CLEAN.replace("    managed", "\tmanaged"), "not tabs"),
        (CLEAN.replace("c-%index%", "%stackname%-%index%"), "starts with % in quotes"),
        (CLEAN.replace("-%index%", ""), ":3: This gives all 2 nodes one name"),
        (CLEAN.replace(": 2", ": 09"), ":2: count '09' may be meant as octal"),
        (f"{CLEAN}---\n{CLEAN}", ":12: A second document"),
        (f"{CLEAN}# Größe".encode("latin-1"), ":11: This is not text"),
        (CLEAN.replace("count: ", "count:\xa0"), ":2: YAML takes this no-break space"),
        ("Compute: 2", ":1: the file must be a list"),
        (CLEAN + "    nics: [{network: external}]\n", ":11: `nics` and `networks` exclude"),
    ],
    ids=lambda value: value[-30:],
)
def test_what_cannot_be_read_is_refused_with_its_cause(operator, content, message):
    assert message in operator.refused("nodes", content)


def test_a_files_own_mistakes_need_no_server(operator):
    assert ":2: count" in operator.refused("nodes", CLEAN.replace(": 2", ": x"), "--state-dir", ".")
    assert "no credentials" in operator.refused("nodes", CLEAN, "--state-dir", ".")


SLIPS = """\
- name: Controller
  count: 1
  hostname_format: controller-%index%
  defaults:
    network_config:
      network_deployment_actions: ['CREATE', 'UPDATE']
      net_config_data_lookup: {}
      bond_interface_ovs_options:
    networks:
      - network: Tenant
      - network: external
  instances:
    - hostname: controller-0
      networks:
        - network: internal_api:
          fixed_ip: 172.17.1.100
    - hostname: controller-1
      networks:
        External:
          port: controller-1-external
    - hostname: controller-2
"""


def test_the_slips_of_the_specifications_examples(operator):
    operator.port("external", "controller-1-external", "10.0.0.99")
    message = operator.refused("nodes", SLIPS)
    assert "nodes.yaml:15: This is not valid YAML" in message
    assert "Remove the last colon" in message
    text = SLIPS.replace("internal_api:", "internal_api")
    assert (
        "nodes.yaml:2: Controller has a count of 1 but 3 instances. Write `count: 3`"
        in operator.refused("nodes", text)
    )
    warnings = operator.do("nodes", text.replace("count: 1", "count: 3"))["warnings"]
    assert warnings[1:] == [
        "nodes.yaml:10: warning: The network Tenant is read as tenant, its name_lower.",
        "nodes.yaml:18: warning: networks is a mapping. It is read as a list of `- network:`.",
        "nodes.yaml:19: warning: The network External is read as external, its name_lower.",
    ]
    variables = load(Path(INVENTORY))["Controller"]["hosts"]["controller-1"]
    assert (variables["external_ip"], variables["tripleo_network_config_update"]) == (
        "10.0.0.99",
        True,
    )
    assert "bond_interface_ovs_options" not in variables
    assert "controller-1_External" not in operator.addresses()


WORDS = st.text() | st.sampled_from(["no", "~", "010", "1:30", "1e3", "2001-01-01", "<<", "=", ""])


@settings(max_examples=25)
@given(
    st.recursive(
        WORDS | st.integers() | st.booleans() | st.none(),
        lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner),
        max_leaves=8,
    )
)
def test_what_is_written_reads_back_the_same(value):
    assert yaml.safe_load(document.dump([value])) == [value]
