"""Operators' public files, and what TripleO's own expansion made of them."""

import json
from pathlib import Path

import pytest

from kaon.errors import KaonError
from kaon.provision import environment, fleet, node_file
from kaon.provision.mistakes import Mistakes
from tests.provision.helpers import ENVIRONMENT, ROOT, load

DATA = ROOT.parent / "shared/data/tripleo"
SAMPLES = DATA / "samples"
pytestmark = pytest.mark.skipif(
    not DATA.exists(), reason=f"others' files may not be shipped, and {DATA} is absent"
)
CASES = json.loads((DATA / "expansion-cases.json").read_text()) if DATA.exists() else {}

CTLPLANE = [
    {
        "name": "ctlplane",
        "subnets": {
            "ctlplane-leaf1": {"ip_subnet": "192.168.24.0/24", "gateway_ip": "192.168.24.1"}
        },
    }
]


def expand(path):
    mistakes = Mistakes(path)
    roles = fleet.expand(node_file.read(mistakes), "overcloud", lambda name, _: name, mistakes)
    mistakes.check()
    hosts = [host for role in roles for host in role.hosts]
    return {
        "stack": "overcloud",
        "instances": [described(host) for host in hosts if host.provisioned],
        "unprovisioned": [host.hostname for host in hosts if not host.provisioned],
        "parameter_defaults": environment.of_roles(roles),
    }


def described(host):
    networks = [
        {key: entry.get(key) for key in ("network", "subnet", "fixed_ip", "port")}
        | {"vif": host.is_vif(name)}
        for name, entry in host.networks.items()
    ]
    own = {key: host.entry.get(key) for key in ("name", "management_ip")}
    basics = {"hostname": host.hostname, "role": host.role, "managed": host.managed}
    return basics | own | {"networks": networks, "network_config": host.config}


def comparable(expected, *, ctlplane=None):
    """`ctlplane` mends upstream's defects: the entry comes once, and has these values."""
    for instance in expected["instances"]:
        nics = [nic["network"] for nic in instance.pop("nics")]
        assert nics == [each["network"] for each in instance["networks"] if each["vif"]]
        instance["network_config"] = {
            k: v for k, v in instance["network_config"].items() if v != ""
        }
        if ctlplane:
            first, *again = (each for each in instance["networks"] if each["network"] == "ctlplane")
            instance["networks"] = [
                e for e in instance["networks"] if all(e is not a for a in again)
            ]
            first.update(ctlplane)
    return expected


MENDED = {
    "quirk-ctlplane-twice": {"subnet": "leaf1", "vif": True},
    "quirk-ctlplane-vif-subnet-lost": {"subnet": "leaf1"},
    "quirk-no-vif": {"vif": True},
    "quirk-unmanaged-with-vif": {"vif": False},
    "spine-leaf-ipv4": {"vif": True},
    "upstream-fixed-ips": {"vif": True},
}
REFUSALS = {
    "too-many-instances": "count: 2",
    "duplicate-hostname": "also the hostname",
    "hostname-in-defaults": "no key of defaults",
    "unmanaged-without-address": "management_ip",
}


@pytest.mark.parametrize("name", CASES)
def test_the_expansion_is_upstreams(name, tmp_path):
    path, expected = tmp_path / "roles.yaml", CASES[name]["expected"]
    path.write_text(json.dumps(CASES[name]["input"]))
    if name == "quirk-nics-rejected":
        assert expand(path)["instances"][0]["networks"][0]["vif"]
    elif expected.get("error"):
        with pytest.raises(KaonError, match=REFUSALS[name]):
            expand(path)
    else:
        assert expand(path) == comparable(expected, ctlplane=MENDED.get(name))


@pytest.mark.parametrize(
    "name", ["dpdk", "minimal", "spine-leaf-ipv4", "spine-leaf-ipv6", "upstream-fixed-ips"]
)
def test_a_set_is_provisioned(bare, name):
    folder = SAMPLES / name
    deployment = folder / "baremetal_deployment.yaml"
    expected = comparable(
        json.loads((folder / "expected.json").read_text()), ctlplane=MENDED.get(name)
    )
    assert expand(deployment) == expected

    bare.do("networks", CTLPLANE)
    networks = folder / "network_data.yaml"
    bare.do("networks", networks if networks.exists() else networks_of_the_fixed_ips())
    if (folder / "vip_data.yaml").exists():
        assert len(bare.changes("vips", folder / "vip_data.yaml")) == len(
            load(folder / "vip_data.yaml")
        )
    render = ["--render"] * (name != "dpdk")  # its templates are in its owner's home
    bare.do("nodes", deployment, *render)
    parameters = load(ENVIRONMENT)["parameter_defaults"]
    assert parameters.items() >= expected["parameter_defaults"].items()
    for instance in expected["instances"]:
        addresses = parameters["NodePortMap"][instance["hostname"]]
        assert set(addresses) == {each["network"] for each in instance["networks"]}
        for each in instance["networks"]:
            assert each["fixed_ip"] in (None, addresses[each["network"]]["ip_address"])
        assert Path("os-net-config", instance["hostname"], "config.yaml").exists() == bool(render)
    assert bare.changes("nodes", deployment) == []


def networks_of_the_fixed_ips():
    prefixes = {
        "external": "172.20.12",
        "internal_api": "172.16.2",
        "storage": "172.16.1",
        "storage_mgmt": "172.16.3",
        "tenant": "172.16.0",
    }
    return [
        {"name": name, "subnets": {f"{name}_subnet": {"ip_subnet": f"{prefix}.0/24"}}}
        for name, prefix in prefixes.items()
    ]


def test_the_sets_that_must_fail_say_why(bare):
    message = bare.refused("networks", SAMPLES / "custom-names/network_data.yaml")
    assert message.count("has host bits set. Write fe80::/64") == 2
    bare.do("networks", CTLPLANE)
    bare.do("networks", SAMPLES / "upstream-routed/network_data.yaml")
    message = bare.refused("vips", SAMPLES / "upstream-routed/vip_data.yaml")
    assert "has 3 mistakes" in message
    assert "storage has no subnet 'storage_subnet01'. Did you mean storage_subnet?" in message
