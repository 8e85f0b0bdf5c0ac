"""What the page calls working. The tests stand in for the controller, and record what OVN says."""

import pytest

from kaon.dashboard import topology
from kaon.networking.model.agents import AGENTS, GATEWAY_AGENT
from kaon.networking.subjects.ports import status, virtual_ips
from kaon.networking.subjects.routers import health
from tests.bandwidth.helpers import HOST
from tests.dashboard.asking import ask, state_of
from tests.support import routers


@pytest.fixture
def host(site):
    """It may carry gateways."""
    host = site.host(kbps=0)
    site.database.write(lambda tx: AGENTS.set_fields(tx, host.id, agent_type=GATEWAY_AGENT))
    return host


@pytest.fixture
def outside(site, member):
    """Makes external networks, which go afterwards because every project would see them."""
    made = []

    def make(cidr, **subnet):
        made.append(site.new_network(**{"router:external": True}))
        site.admin.subnet(made[-1], cidr, **subnet)
        return made[-1]

    yield make
    for router in member.list("router"):
        routers.delete_router(member, router)
    for network in made:
        for floating in member.list("floatingip", floating_network_id=network["id"]):
            member.delete("floatingip", floating)
        site.admin.delete("network", network)


def claim(host, *port_ids, bfd=None):
    def record(tx):
        if bfd is not None:
            states = [health.GatewayState(port_id=k, host=host.name, bfd=bfd) for k in port_ids]
            health.record(tx, states)
        status.record(tx, port_ids, dict.fromkeys(port_ids, host.name))

    host.site.database.write(record)


def claim_gateways(host, router, bfd=None):
    claim(host, *{path["port_id"] for path in router["gateway_paths"]}, bfd=bfd or {})


def contents(client, network):
    found = ask(client, "topology", search=network["id"]).ok()["contents"][network["id"]]
    return {name: amount for name, amount in found.items() if name != "cidrs"}


def test_a_port_on_a_dead_host_is_not_counted_as_active(site, host, admin, member):
    network = member.network("10.1.0.0/24")
    port, vip = member.port(network), member.port(network)
    admin.update("port", port, {HOST: host.name})
    claim(host, port["id"])
    site.database.write(lambda tx: virtual_ips.record(tx, [vip["id"]], {vip["id"]: host.name}))
    assert contents(member, network) == {"ports": 2, "active": 2}

    host.report(alive=False)
    assert member.show("port", port)["status"] == "ACTIVE"
    assert contents(member, network) == {"ports": 2, "active": 0, "unknown": 2}
    [carried] = [h for h in ask(admin, "host-usage").ok()["hosts"] if h["host"] == host.name]
    assert (carried["active"], carried["unknown"]) == (0, 1)
    for state, total in ("unknown", 2), ("active", 0):
        assert ask(member, "port-search", state=state).ok()["total"] == total

    assert host.name in ask(admin, "topology").ok()["dead_hosts"]
    assert ask(member, "topology").ok()["dead_hosts"] == []

    site.host(kbps=0, name=host.name)  # reinstalled, beside its dead chassis
    assert host.name not in ask(admin, "topology").ok()["dead_hosts"]
    assert state_of(member, port) == "active"


def test_a_floating_ips_port_is_as_its_floating_ip_is(host, outside, admin, member):
    external, inside = outside("198.18.1.0/24"), member.network("10.1.0.0/24")
    router = routers.new_router(member, routers.gateway(external), inside=[inside])
    floating = member.create("floatingip", floating_network_id=external["id"])
    [holder] = admin.list("port", device_id=floating["id"])
    assert state_of(admin, holder) == "reserved"
    member.update("floatingip", floating, port_id=member.port(inside)["id"])
    assert state_of(admin, holder) == "down"
    claim_gateways(host, router)
    assert state_of(admin, holder) == "active"
    member.create("floatingip", floating_network_id=external["id"])
    assert contents(admin, external) == {"ports": 3, "active": 2, "reserved": 1}


def test_every_router_with_a_path_down_comes_first_and_no_other(host, outside, admin, member):
    good = routers.gateway(outside("198.18.1.0/24"))
    bare = routers.gateway(outside("198.18.2.0/24", gateway_ip=None))
    member.create_many("router", [{"name": f"a{n}"} for n in range(topology.ROUTERS_A_PAGE)])

    def router(name, gateway, bfd=None, **change):
        made = routers.new_router(member, gateway, name=name)
        claim_gateways(host, made, bfd)
        admin.update("router", made, change | {"enable_default_route_bfd": bfd is not None})

    router("no next hop", bare)
    router("no session", good, bfd={})
    router("session down", good, bfd={"198.18.1.1": "down"})
    router("turned off", good, admin_state_up=False)
    routers.new_router(member, good, name="unclaimed")
    router("well", good)
    router("well by a route", bare, routes=[{"destination": "0.0.0.0/0", "nexthop": "198.18.2.9"}])
    router("well with BFD", good, bfd={"198.18.1.1": "up"})

    def names(page):
        answer = ask(member, "topology", page=page).ok()
        return answer["troubled_router_total"], {r["name"] for r in answer["routers"]}

    troubled = {"no next hop", "no session", "session down", "turned off", "unclaimed"}
    assert names(1) == (5, troubled | {f"a{n}" for n in range(5)})
    assert names(2)[0] == 5
    host.report(alive=False)  # before the controller has taken their ports down
    assert names(1)[0] == 8


def test_a_shared_range_does_not_count_the_ids_that_a_project_keeps(admin, member):
    [shared] = admin.list("network_segment_range", default=True, network_type="geneve")
    before = ask(admin, "range-usage").ok()["ranges"][shared["id"]]
    last = shared["maximum"]
    span = {"network_type": "geneve", "minimum": last - 4, "maximum": last}
    own = admin.create("network_segment_range", span, project_id=member.project_id)
    network = member.network()
    ranges = ask(admin, "range-usage").ok()["ranges"]
    member.delete("network", network)
    admin.delete("network_segment_range", own)
    assert ranges[own["id"]] == {"used": 1, "total": 5, "reserved": 0}
    changes = {name: ranges[shared["id"]][name] - before[name] for name in before}
    assert changes == {"used": 0, "total": -5, "reserved": 5}
