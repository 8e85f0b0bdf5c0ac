import json

from tests.bandwidth.helpers import HOST, is_bound, of_server, unique
from tests.placement.helpers import new_id


def schedule(client, *ports):
    return client.request("POST", "/v2.0/kaon/schedule", {"ports": [port["id"] for port in ports]})


def test_all_the_ports_go_to_one_host_with_room_for_their_sum(site):
    small, large, policy = site.host(700), site.host(1000), site.policy(400)
    site.port(site.policy(100), large)
    result = schedule(site.admin, site.port(policy), site.port(policy), site.port()).ok()
    assert result["host"] == large.name
    assert [(port[HOST], is_bound(port)) for port in result["ports"]] == [(large.name, True)] * 3
    assert [small.used, large.used] == [0, 900]


def test_ports_are_spread(site):
    hosts = sorted(site.host().name for _ in range(2))
    for policy in site.policy(100), None:
        assert [schedule(site.admin, site.port(policy)).ok()["host"] for _ in hosts] == hosts


def test_each_host_says_why_not_and_nothing_is_bound(site):
    full, coarse = site.host(500), site.host(inventory_defaults="step_size:7")
    silent = site.host(None)
    site.host().report(alive=False, bandwidths="br0:1000:1000")
    site.admin.update("agent", site.host().agent, admin_state_up=False)
    ports = [site.port(site.policy(300)) for _ in range(2)]
    reply = schedule(site.admin, *ports)
    assert reply.refusal == (409, "NoValidHost")
    assert f"{full.name}: 100 kbit/s (egress) is missing" in reply.message
    assert f"{coarse.name}: 300 kbit/s (egress) does not fit the units" in reply.message
    assert f"{silent.name}: It offers nothing" in reply.message
    assert [site.admin.show("port", port) for port in ports] == ports


def test_a_port_that_failed_to_bind_is_placed_again(site):
    small, large = site.host(10), site.host()
    port = site.port(site.policy(100), small)
    assert schedule(site.admin, port).ok()["host"] == large.name


def test_refusals(site, member):
    host, policy = site.host(), site.policy(10)
    port = site.port(policy)
    assert schedule(member, port).status == 403
    assert schedule(site.admin).status == 400
    assert schedule(site.admin, port, port).status == 400
    assert schedule(site.admin, port, {"id": new_id()}).refusal == (404, "PortNotFound")
    assert schedule(site.admin, port, site.port(host=host)).refusal == (409, "PortBound")
    still_held = site.bind(site.port(policy, host, **of_server(new_id())), None)
    assert schedule(site.admin, still_held).refusal == (409, "PortInUse")
    assert host.used == 10


def test_the_command(server, site):
    host, policy = site.host(), site.policy(600)
    named = site.port(policy, name=unique("port"))
    result = json.loads(server.kaon("schedule", "--json", named["name"], named["id"]).stdout)
    assert (result["host"], [port["id"] for port in result["ports"]]) == (host.name, [named["id"]])
    done = server.kaon("schedule", site.port(policy)["id"])
    assert (done.returncode, done.stdout) == (1, "")
    assert "200 kbit/s (egress) is missing" in " ".join(done.stderr.split())
