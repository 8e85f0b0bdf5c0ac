from kaon.networking.model.agents import GATEWAY_AGENT
from tests.api.helpers import add_host, unique


def test_a_zone_is_available_while_one_of_its_gateway_hosts_is(server, member):
    mixed, dead, plain = names = sorted(unique() for _ in range(3))
    hosts = [
        add_host(server, agent_type=GATEWAY_AGENT, availability_zone=mixed),
        add_host(
            server, agent_type=GATEWAY_AGENT, availability_zone=f"{mixed}, {dead}", alive=False
        ),
        add_host(server, availability_zone=plain),
    ]
    query = "&".join(f"name={name}" for name in names)
    listed = member.request("GET", f"/v2.0/availability_zones?{query}").ok()["availability_zones"]
    for host in hosts:  # or other tests' routers would be scheduled there
        server.admin.delete("agent", {"id": host})
    assert listed == [
        {"name": mixed, "resource": "router", "state": "available"},
        {"name": dead, "resource": "router", "state": "unavailable"},
    ]
