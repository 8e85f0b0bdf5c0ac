"""What an operator is told when a run drops something, or cannot go on."""

from kaon.lab.demo import building
from tests.provision.helpers import EXAMPLES, NETWORKS, role


def test_the_examples_can_follow_the_demo(bare):
    bare.do("networks", building.NETWORK_FILE)
    bare.do("nodes", building.NODE_FILE, "--stack", building.STACK)
    changes = bare.changes("networks", EXAMPLES / "network_data.yaml")
    assert not [change for change in changes if "ctlplane" in change]
    bare.do("vips", EXAMPLES / "vip_data.yaml")
    bare.do("nodes", EXAMPLES / "baremetal_deployment.yaml", "--render")


def test_an_unknown_default_route_network_is_a_mistake(bare):
    bare.do("networks", NETWORKS)
    message = bare.refused("nodes", [role(config={"default_route_network": ["externl"]})])
    assert "nodes.yaml:" in message
    assert "externl" in message
    assert "run `kaon provision networks` first" in message


def test_dropped_vips_are_named(bare):
    bare.do("networks", NETWORKS)
    bare.do("vips", [{"network": "ctlplane"}, {"network": "external"}])
    result = bare.run("vips", [{"network": "ctlplane"}])
    assert "external_virtual_ip (10.0.0.10) goes" in result.stderr


def test_the_stack_that_holds_an_address_is_named(bare):
    bare.do("networks", NETWORKS)
    vips = [{"network": "external", "ip_address": "10.0.0.5"}]
    bare.do("vips", vips, "--stack", "prod")
    assert "of stack prod" in bare.refused("vips", vips, "--stack", "prdo")


def test_a_release_says_that_the_outputs_are_stale(bare):
    bare.do("networks", NETWORKS)
    bare.do("nodes", [role()])
    result = bare.run("nodes", [role()], "--unprovision", "--all", "-y")
    assert "are not rewritten" in result.stderr


def test_another_projects_port_is_not_adopted_for_its_name(bare):
    bare.do("networks", NETWORKS)
    admin = bare.server.admin
    [network] = admin.list("network", name="external")
    admin.update("network", network, shared=True)
    theirs = bare.server.project("member").port(network, name="external_virtual_ip")
    bare.do("vips", [{"network": "external"}])
    assert admin.show("port", theirs)["tags"] == []
    assert len(admin.list("port", name="external_virtual_ip")) == 2
