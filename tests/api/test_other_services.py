"""What Heat, Manila and the SDK ask without looking at the extensions' aliases first."""

import subprocess
import sys
from pathlib import Path

import pytest

from kaon.networking.crud import absent
from kaon.networking.model.agents import GATEWAY_AGENT
from tests.api.helpers import BAD_VALUE, FORBIDDEN, add_host, ids, pool, unique
from tests.api.samples import BY_NAME, World
from tests.support import routers
from tests.support.server import clean_environment

ROUTING = {"service_type": "L3_ROUTER_NAT", "name": "ovn", "default": True}
NOTHING = {
    "network": {"availability_zone_hints": [], "vlan_transparent": False, "qinq": "False"},
    "subnet": {"dns_publish_fixed_ip": False},
    "port": {"device_profile": None, "numa_affinity_policy": None, "pvlan_type": None},
    "router": {"ha": True, "availability_zone_hints": [], "flavor_id": "", "distributed": False},
}


def test_extensions_are_found_by_neutrons_names(member):
    listed = member.list("extension")
    aliases = {extension["name"]: extension["alias"] for extension in listed}
    assert len(aliases) == len(listed)
    assert (aliases["Provider Network"], aliases["Port Binding"]) == ("provider", "binding")
    assert {name for name in aliases if aliases[name] == name} == {
        "agent",
        "security-group",
        "standard-attr-description",
    }


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({}, [ROUTING]),
        ({"service_type": "VPN"}, []),
        ({"service_type": ["VPN", "L3_ROUTER_NAT"], "default": "True"}, [ROUTING]),
        ({"name": "ovn", "default": "false"}, []),
        ({"fields": "name"}, [{"name": "ovn"}]),
    ],
)
def test_the_one_service_provider_is_ovn(member, query, expected):
    assert member.list("service_provider", query) == expected


def test_project_cleanup_deletes_the_projects_networking(server, member):
    network = member.network("10.0.0.0/24")
    routers.attach(member, member.create("router"), network)
    member.port(network, security_groups=[member.create("security_group", name="web")["id"]])
    command = [Path(sys.executable).with_name("openstack"), "project", "cleanup", "--auto-approve"]
    login = {
        "OS_AUTH_TYPE": "v3token",
        "OS_TOKEN": member.token,
        "OS_PROJECT_ID": member.project_id,
    }
    environment = clean_environment() | login | {"OS_AUTH_URL": server.openrc["OS_AUTH_URL"]}
    subprocess.run([*command, "--auth-project"], env=environment, check=True, timeout=120)
    left = [
        item["name"]
        for noun in ("network", "subnet", "port", "router", "security_group")
        for item in member.list(noun, project_id=member.project_id)
    ]
    assert left == ["default"]


def test_a_routers_agents_are_the_hosts_of_its_gateways_best_first(server, admin):
    def listed(path):
        [found] = admin.request("GET", f"/v2.0/{path}").ok().values()
        return found

    physnet = unique()
    hosts = [add_host(server, physnet, agent_type=GATEWAY_AGENT) for _ in range(3)]
    outside = routers.external(admin, "192.0.2.0/24", physnet=physnet)
    router = routers.new_router(admin, routers.gateway(outside), routers.gateway(outside))
    first, second = routers.paths(admin, router, "hosts")
    agents = listed(f"routers/{router['id']}/l3-agents")
    assert sorted(ids(agents)) == sorted(hosts)
    assert ids(agents)[:2] == [first[0], second[0]]
    assert agents[0] == admin.show("agent", agents[0]) | {"ha_chassis_priority": 5}
    assert listed(f"agents/{hosts[0]}/l3-routers?fields=id") == [{"id": router["id"]}]
    assert listed(f"networks/{outside['id']}/dhcp-agents") == []
    assert listed(f"agents/{hosts[0]}/dhcp-networks") == []
    routers.disconnect(admin, router)
    assert listed(f"routers/{router['id']}/l3-agents") == []
    assert listed(f"agents/{hosts[0]}/l3-routers") == []
    admin.delete("network", outside)
    for host in hosts:  # or other tests' routers would be scheduled there
        server.admin.delete("agent", {"id": host})


@pytest.mark.parametrize(("noun", "agents"), [("router", "l3-agents"), ("network", "dhcp-agents")])
def test_an_owner_is_forbidden_its_agents_which_heat_forgives(admin, member, noun, agents):
    path = f"/v2.0/{noun}s/{member.create(noun)['id']}/{agents}"
    assert member.request("GET", path).refusal == FORBIDDEN
    gone = admin.request("GET", f"/v2.0/{noun}s/gone/{agents}")
    assert gone.refusal == (404, f"{noun.title()}NotFound")


@pytest.mark.parametrize("noun", NOTHING)
def test_values_that_ask_for_nothing_are_accepted(server, member, noun):
    world = World(server, member)
    for nothing in NOTHING[noun], dict.fromkeys(absent.FIELDS.get(noun, ())):
        [made] = member.create_many(noun, [world.fields(noun) | nothing])
        assert member.update(noun, made, nothing, name="renamed")["name"] == "renamed"


@pytest.mark.parametrize("blank", [None, "", [], {}], ids=repr)
def test_a_blank_of_any_type_is_taken_where_neutron_takes_it(admin, blank):
    network = admin.network(segments=blank)
    assert admin.update("network", network, segments=blank) == network
    lists = "dns_nameservers", "service_types", "allocation_pools"
    subnet = admin.subnet(network, "10.0.0.0/24", **dict.fromkeys(lists, blank))
    assert [subnet[name] for name in lists] == [[], [], [pool("10.0.0.2", "10.0.0.254")]]
    assert admin.update("subnet", subnet, allocation_pools=blank)["allocation_pools"] == []
    blanks = dict.fromkeys(["external_gateway_info", "enable_default_route_bfd"], blank)
    router = admin.create("router", blanks, enable_default_route_ecmp=True)
    router = admin.update("router", router, blanks, enable_default_route_ecmp=blank)
    assert [router[name] for name in routers.ECMP_AND_BFD] == [True, False]


@pytest.mark.parametrize(
    ("noun", "name", "value"),
    [
        ("network", "pvlan", True),
        ("network", "pvlan", []),
        ("port", "pvlan_type", "isolated"),
        ("router", "distributed", True),
    ],
)
def test_a_value_that_asks_for_an_absent_extension_is_refused_with_its_name(
    server, member, noun, name, value
):
    reply = member.post(noun, World(server, member).fields(noun) | {name: value})
    assert reply.refusal == BAD_VALUE
    assert f"lacks the extension {absent.FIELDS[noun][name].alias}," in reply.message


def test_every_router_is_highly_available(admin):
    router = admin.create("router")
    assert router["ha"] is True
    assert admin.update("router", router, ha=None) == router
    assert admin.put("router", router, ha=False).refusal == BAD_VALUE
    assert admin.post("router", ha=False).refusal == BAD_VALUE


def test_no_field_or_extension_that_is_there_is_listed_as_absent(member):
    advertised = {extension["alias"] for extension in member.list("extension")}
    for noun, fields in absent.FIELDS.items():
        assert not fields.keys() & BY_NAME[noun].by_name.keys()
        assert not {field.alias for field in fields.values()} & advertised
