import pytest

from kaon.networking.model.agents import GATEWAY_AGENT
from tests.api.helpers import add_host, ids, unique
from tests.support.server import Server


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
        {"name": name, "resource": noun, "state": state}
        for name, state in ((mixed, "available"), (dead, "unavailable"))
        for noun in ("network", "router")
    ]


@pytest.mark.parametrize("noun", ["network", "router"])
def test_hints_name_known_zones_at_create_and_can_be_filtered_on(server, member, noun):
    def hinting(*names):
        return ids(member.list(noun, availability_zone_hints=names))

    one, two = unique(), f'é"{unique()}'
    add_host(server, agent_type=GATEWAY_AGENT, availability_zone=f"{one}, {two}", alive=False)
    both, first, plain = (
        member.create(noun, availability_zone_hints=hints) for hints in ([two, one], [one], None)
    )
    assert [each["availability_zone_hints"] for each in (both, plain)] == [[two, one], []]
    assert both["availability_zones"] == ([two, one] if noun == "network" else [])
    assert (hinting(two, "other"), hinting(one[1:])) == ([both["id"]], [])
    assert sorted(hinting(one)) == sorted(ids([both, first]))
    unknown = member.post(noun, {"availability_zone_hints": [one, "other"]})
    assert unknown.refusal == (404, "AvailabilityZoneNotFound")
    changed = {noun: {"availability_zone_hints": [one]}}
    assert member.request("PUT", f"/v2.0/{noun}s/{both['id']}", changed).status == 400


def test_default_zones_stand_in_for_missing_hints():
    with Server(config="[DEFAULT]\ndefault_availability_zones = a, b") as server:
        assert b"default_availability_zones names it" in server.admin.post("router", {}).raw
        add_host(server, agent_type=GATEWAY_AGENT, availability_zone="a, b")
        for noun in "network", "router":
            made = server.admin.create_many(noun, [{}, {"availability_zone_hints": ["b"]}])
            assert [each["availability_zone_hints"] for each in made] == [["a", "b"], ["b"]]
