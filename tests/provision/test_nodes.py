import itertools
import json
import subprocess
from pathlib import Path

import pytest

from tests.provision.helpers import ENVIRONMENT, INVENTORY, host, load, proxied, role
from tests.support.server import KAON
from tests.support.waiting import eventually

LEAF1 = {"network": "internal_api", "subnet": "leaf1"}
LEAF2 = {"network": "internal_api", "subnet": "leaf2"}


def at(network, address):
    return {"network": network, "fixed_ip": address}


def test_a_mixed_fleet_gets_its_ports_and_environment(operator):
    fleet = [
        role(
            host("Big", at("internal_api", "172.17.2.99")),
            host("c-0", provisioned=False),
            host("old", at("ctlplane", "192.168.24.2"), managed=False),
            count=3,
            networks=[LEAF1],
            config={"default_route_network": ["internal_api"]},
            ansible_playbooks=[{"playbook": "grow.yaml"}],
        )
    ]
    report = operator.do("nodes", fleet, "--stack", "lab", "--templates", "/t", "--network-ports")
    assert operator.addresses() == {
        "Big-ctlplane": "192.168.24.3",
        "Big_InternalApi": "172.17.2.99",
        "old_ctlplane": "192.168.24.2",
        "old_InternalApi": "172.17.1.2",
        "c-3-ctlplane": "192.168.24.4",
        "c-3_InternalApi": "172.17.1.3",
    }
    ports = operator.named("port")
    common = {"tripleo_stack_name=lab", "tripleo_role=Compute", "tripleo_hostname=Big"}
    assert set(ports["Big-ctlplane"]["tags"]) == common | {"tripleo_ironic_vif_port=true"}
    assert set(ports["Big_InternalApi"]["tags"]) == common | {"tripleo_default_route=true"}
    assert ports["Big_InternalApi"]["dns_name"] == "big"
    assert "nothing was attached to 2 managed nodes" in report["warnings"][0]
    assert "grow.yaml is not run" in report["warnings"][1]

    environment = load(ENVIRONMENT)
    server_port = "/t/deployed-server/deployed-neutron-port.yaml"
    api_port = "/t/network/ports/deployed_internal_api.yaml"
    assert environment["resource_registry"] == {
        "OS::TripleO::DeployedServer::ControlPlanePort": server_port,
        "OS::TripleO::Compute::Ports::InternalApiPort": api_port,
    }
    parameters = environment["parameter_defaults"]
    assert (parameters["ComputeCount"], parameters["ComputeHostnameFormat"]) == (3, "c-%index%")
    assert parameters["ComputeRemovalPolicies"] == [{"resource_list": [0]}]
    assert parameters["HostnameMap"] == {"c-0": "c-0", "c-1": "Big", "c-2": "old", "c-3": "c-3"}
    assert parameters["DeployedServerPortMap"]["Big-ctlplane"] == {
        "fixed_ips": [{"ip_address": "192.168.24.3"}]
    }
    assert list(parameters["NodePortMap"]) == ["big", "old", "c-3"]
    assert parameters["NodePortMap"]["big"]["internal_api"] == {
        "ip_address": "172.17.2.99",
        "ip_subnet": "172.17.2.99/25",
        "ip_address_uri": "172.17.2.99",
    }


def test_a_rerun_writes_nothing_and_a_plan_never_does(operator, tmp_path):
    fleet = [role(count=3, networks=["tenant", LEAF1])]
    plan = operator.run("nodes", fleet, "--plan", "--render").stdout
    assert "create port c-2_InternalApi: an address of leaf1\n" in plan
    assert plan.endswith("Plan: create 9 ports.\n")
    assert (operator.addresses(), [path.name for path in tmp_path.iterdir()]) == (
        {},
        ["nodes.yaml"],
    )

    def files():
        paths = (path for path in tmp_path.rglob("*.yaml") if path.name != "nodes.yaml")
        return {path: (path.stat().st_ino, path.read_bytes()) for path in paths}

    operator.do("nodes", fleet, "--render")
    before = operator.everything(), files()
    assert operator.changes("nodes", fleet, "--render") == []
    assert (operator.everything(), files()) == before
    assert len(files()) == 5


def test_edits_touch_only_what_changed(operator):
    first = [
        host("aa", at("external", "10.0.0.50")),
        host("bb", at("external", "10.0.0.51")),
        host("cc"),
    ]
    operator.do("nodes", [role(*first, host("gone"), networks=[LEAF1, "tenant"])])
    before = operator.named("port")
    second = [host("aa", at("external", "10.0.0.51")), host("bb", at("external", "10.0.0.50"))]
    fleet = [
        role(*second, networks=[LEAF1, "tenant"]),
        role(host("cc", LEAF2, {"network": "external"}), name="Other"),
    ]
    report = operator.do("nodes", fleet)
    assert sorted(f"{change['action']} {change['name']}" for change in report["changes"]) == [
        "create cc_External",
        "delete cc_Tenant",
        *("move aa_External", "move bb_External", "move cc_InternalApi"),
        *("tag cc-ctlplane", "tag cc_InternalApi"),
    ]
    assert any("Ports are kept for gone" in warning for warning in report["warnings"])
    after, addresses = operator.named("port"), operator.addresses()
    assert [addresses[name] for name in ("aa_External", "bb_External", "cc_InternalApi")] == [
        "10.0.0.51",
        "10.0.0.50",
        "172.17.2.2",
    ]
    assert "tripleo_role=Other" in after["cc-ctlplane"]["tags"]
    touched = {change["name"] for change in report["changes"]}
    for name in before.keys() - {"cc_Tenant"}:
        assert after[name]["id"] == before[name]["id"]
        assert (after[name] != before[name]) == (name in touched)


def test_heats_and_tripleos_ports_are_adopted_with_their_addresses(operator):
    stack = "tripleo_stack_name=overcloud"
    operator.port(
        "ctlplane", "c-0-ctlplane", "192.168.24.70", dns_name="c-0", tags=[stack, "theirs"]
    )
    operator.port("external", "heat-made-this", "10.0.0.70", tags=[stack, "tripleo_hostname=c-0"])
    operator.port("internal_api", "c-0_InternalApi", "172.17.2.70")
    operator.port("tenant", "c-0_Tenant", "2001:db8::70", tags=["tripleo_stack_name=other"])
    operator.port(
        "tenant",
        "c-0_ovn_physnet_a",
        "2001:db8::71",
        dns_name="c-0",
        tags=[stack, "tripleo_ovn_physnet=a"],
    )
    changes = operator.changes("nodes", [role(networks=["external", "internal_api", "tenant"])])
    assert changes == [
        "create c-0_Tenant",
        "tag c-0-ctlplane",
        "tag heat-made-this",
        "adopt c-0_InternalApi",
    ]
    addresses = load(ENVIRONMENT)["parameter_defaults"]["NodePortMap"]["c-0"].values()
    assert [each["ip_address"] for each in addresses] == [
        "192.168.24.70",
        "10.0.0.70",
        "172.17.2.70",
        "2001:db8::1",
    ]
    assert operator.admin.list("port", tags="theirs,tripleo_role=Compute")


@pytest.mark.parametrize("leaving", ["edit", "unprovision"])
def test_a_given_port_is_used_alone_and_never_deleted(operator, leaving):
    operator.do("nodes", [role(networks=["external"])])
    operator.port("external", "mine", "10.0.0.99", tags=["x"])
    fleet = [role(host("c-0", {"network": "external", "port": "mine"}))]
    assert operator.changes("nodes", fleet) == ["delete c-0_External", "adopt mine"]
    assert load(INVENTORY)["Compute"]["hosts"]["c-0"]["external_ip"] == "10.0.0.99"
    assert operator.changes("nodes", fleet) == []
    operator.do("nodes", [role()], *["--unprovision", "--all"] * (leaving == "unprovision"))
    assert (operator.addresses()["mine"], operator.named("port")["mine"]["tags"]) == (
        "10.0.0.99",
        ["x"],
    )


def test_nics_are_vifs(operator):
    fleet = [{"name": "A", "instances": [{"name": "node01", "nics": [LEAF2]}]}]
    assert operator.changes("nodes", fleet) == [
        "create node01-ctlplane",
        "create node01-internal_api",
    ]


def test_unprovisioning_asks_first_and_spares_the_rest(operator):
    operator.do("vips", [{"network": "ctlplane", "dns_name": "c-1"}])
    operator.do("nodes", [role(count=2)], "--stack", "other")
    operator.do("nodes", [role(count=2, networks=["tenant"])])
    fleet = [role(host("c-1", provisioned=False), networks=["tenant"])]
    assert operator.changes("nodes", fleet) == []
    for answer in "n\n", "":
        result = operator.run("nodes", fleet, "--unprovision", answer=answer)
        assert "delete port c-1_Tenant: 2001:db8::2" in result.stderr
        assert "-y" in result.error
    assert len(operator.admin.list("port")) == 7
    assert operator.run("nodes", fleet, "--unprovision", answer="y\n").stdout.endswith(
        "Done: delete 2 ports.\n"
    )
    assert len(operator.changes("nodes", fleet, "--unprovision", "--all")) == 2
    assert sorted(operator.addresses()) == ["c-0-ctlplane", "c-1-ctlplane", "control_virtual_ip"]


def test_outputs_are_overwritten_only_with_consent(operator):
    Path(ENVIRONMENT).write_text("precious")
    assert "-y" in operator.run("nodes", [role()]).error
    assert (Path(ENVIRONMENT).read_text(), operator.addresses()) == ("precious", {})
    assert "it is the input" in operator.refused("nodes", [role()], "-o", "nodes.yaml")
    assert "not a plain file" in operator.refused("nodes", [role()], "-o", ".")
    assert "not a folder" in operator.refused("nodes", [role()], "--working-dir", ENVIRONMENT)
    assert operator.run("nodes", [role()], answer="y\n").error is None


def test_all_mistakes_come_together_with_their_lines(operator):
    operator.port("internal_api", "stranger", "172.17.1.9")
    message = operator.refused(
        "nodes",
        """\
- name: Compute
  count: 6
  defaults:
    hostname: x
    image: {href: x}
    config_drive: {cloud_config: {password: hunter2}}
    networks:
      - network: external
      - network: storage
    network_config:
      bond_interface_ovs_options: bond_mode=balance-tcp
  instances:
    - hostname: aa
      networks:
        - {network: internal_api, fixed_ip: 172.17.1.5}
        - {network: tenant, port: absent}
    - hostname: bb
      networks:
        - {network: internal_api, fixed_ip: 172.17.1.5}
        - {network: tenant, fixed_ip: 10.0.0.1}
    - hostname: cc
      networks:
        - {network: internal_api, fixed_ip: 172.17.1.9}
        - {network: ctlplane, fixed_ip: 192.168.24.1}
    - hostname: d_d
      networks: [{network: internal_api, subnet: leaf3}]
    - hostname: AA
      managed: no
      networks: [{network: internal_api}]
""",
    )
    expected = [
        (4, "Give it to an entry of `instances`"),
        (8, "have 4 free addresses for 6 ports, and run out at AA_External"),
        (9, "'storage' does not exist"),
        (11, "bond_interface_ovs_options 'bond_mode=balance-tcp' asks for balance-tcp"),
        (16, "has no port 'absent'"),
        (19, "it is given to aa_InternalApi on line 15"),
        (20, "Use one of 2001:db8::/64"),
        (23, "it is held by port stranger"),
        (24, "is the gateway"),
        (25, "'d_d' must be a DNS name"),
        (26, "no subnet 'leaf3'. Did you mean leaf"),
        (27, "AA is also the hostname from line 13"),
        (27, "`management_ip`"),
        (29, "several subnets"),
    ]
    for text, (line, words) in zip(message.splitlines()[1:], expected, strict=True):
        assert text.startswith(f"nodes.yaml:{line}: ")
        assert words in text
    assert "hunter2" not in message


def test_a_pool_is_counted_exactly(operator):
    operator.port("external", "stranger", "10.0.0.13")
    fixed = [host("in", at("external", "10.0.0.10")), host("out", at("external", "10.0.0.200"))]
    assert "2 free addresses for 3" in operator.refused(
        "nodes", [role(host("aa"), *fixed, count=5, networks=["external"])]
    )
    operator.do("nodes", [role(host("aa"), *fixed, count=4, networks=["external"])])
    # The pool is full, and what one port leaves the next may have.
    operator.do(
        "nodes",
        [role(host("aa", at("external", "10.0.0.201")), *fixed, count=5, networks=["external"])],
    )
    assert operator.addresses()["c-4_External"] == "10.0.0.11"


@pytest.mark.parametrize("stock", [False, True])
def test_a_run_that_is_cut_off_after_any_write_is_completed_by_the_next(operator, tmp_path, stock):
    def swapped(one, other, networks):
        hosts = host(one, at("external", "10.0.0.50")), host(other, at("external", "10.0.0.51"))
        return [role(*hosts, networks=networks)]

    def state():
        ports = operator.named("port")
        return operator.addresses(), {name: sorted(port["tags"]) for name, port in ports.items()}

    first, second = swapped("aa", "bb", ["tenant"]), swapped("bb", "aa", [LEAF1])
    operator.do("nodes", first)
    operator.do("nodes", second)
    whole = state()
    with proxied(operator.server, tmp_path, stock) as proxy:
        for writes in itertools.count(1):
            operator.do("nodes", first)
            proxy.writes_left = writes
            cut = operator.run("nodes", second, "-y", "--state-dir", ".").error
            proxy.writes_left = -1
            operator.do("nodes", second, "--state-dir", ".")
            assert state() == whole
            if not cut:
                break
    assert writes > 5


def test_a_killed_run_and_two_rivals_end_with_one_port_each(operator):
    Path("big.yaml").write_text(json.dumps([role(count=110, networks=["tenant"])]))
    command = [*KAON, "provision", "nodes", "big.yaml", "-y"]
    with subprocess.Popen(command) as killed:
        eventually(lambda: operator.admin.list("port", limit=1))
        killed.kill()
    rivals = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    for rival in rivals:
        assert "Another run" in rival.communicate(timeout=60)[1] or rival.returncode == 0
    operator.do("nodes", Path("big.yaml"))
    assert len(operator.addresses()) == 220
    operator.do("nodes", Path("big.yaml"), "--unprovision", "--all")
    assert operator.addresses() == {}
