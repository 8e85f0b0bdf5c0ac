"""Findings and traces that need OVN, but no packets."""

import json

import pytest

from kaon.networking.model.metadata import HEARTBEAT_KEY
from tests.agents.helpers import Reporter, on_vlan
from tests.bandwidth.helpers import HOST, Policy
from tests.doctor.helpers import Doctor, wind_clocks, words
from tests.support import metadata
from tests.support.ovn import Chassis, managed_ovn, wait_for_status
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def ovn(ovn_tools):
    with managed_ovn() as ovn:
        yield ovn
        assert "Traceback" not in ovn.server.log


@pytest.fixture
def doctor(ovn):
    return Doctor(ovn.admin)


@pytest.fixture
def admin(ovn):
    return ovn.server.project("admin")


def found(doctor, check):
    return [finding for finding in doctor.findings() if finding["check"] == check]


def test_lag_and_then_a_controller_that_is_gone(ovn, doctor, admin):
    ovn.wait_until(trouble=None)
    with ovn.controller_paused():
        admin.network()
        assert found(doctor, "ovn-lag") == []
        heard = "UPDATE ovn_leader SET heard_at = heard_at + {}"
        wind_clocks(ovn.server, "UPDATE marks SET marked_at = marked_at - 60", heard.format(600))
        assert "waiting, for up to" in found(doctor, "ovn-lag")[0]["cause"]
        wind_clocks(ovn.server, heard.format(-660))
        assert "No controller leads." in found(doctor, "ovn-out-of-step")[0]["cause"]
    eventually(lambda: not found(doctor, "ovn-lag") + found(doctor, "ovn-out-of-step"))


def test_what_a_hosts_options_ask_for_in_vain(ovn, doctor, admin):
    options = "enable-chassis-as-gw,availability-zones=a:b,card-serial-number=MT21"
    host = Chassis(ovn, mappings="one:br-1, two:br-2", cms_options=options).register()
    [card] = (finding["cause"] for finding in found(doctor, "host-option-unhonoured"))
    assert "no remote-managed port will bind" in card
    [misread] = found(doctor, "physnet-misread")
    assert misread["cause"].startswith("Ports bind on two, but")
    mended = words(misread)[-1].replace("external_ids", "other_config")
    ovn.sbctl("set", "Chassis", host.id, mended, "other_config:ovn-cms-options=a")
    eventually(lambda: not found(doctor, "physnet-misread"))
    assert found(doctor, "host-option-unhonoured") == []
    agent = host.agent
    host.unregister()
    host.wait_until(alive=False)
    admin.delete("agent", agent)


def test_a_guarantee_that_no_shaper_answers_for(ovn, doctor, admin, tmp_path):
    host = Chassis(ovn, cms_options="resource_provider_bandwidths=br-physnet0:900:900").register()
    policy, network = (
        Policy.guaranteeing(admin, 100, 100),
        admin.create("network", on_vlan("physnet0")),
    )
    port = admin.port(network, {HOST: host.host}, name="sure", qos_policy_id=policy.id)
    [private] = ovn.rows("Chassis_Private", f"name={host.id}", database="sb")

    def shaper_says(text):
        setting = f'external_ids:"kaon:enforcement"={json.dumps(text)}'
        ovn.sbctl("set", "Chassis_Private", private["_uuid"], setting)

    def unenforced():
        return found(doctor, "guarantee-unenforced")

    assert unenforced() == []  # nothing sends from it yet
    assert "ingress or of packet rate of 1 port" in "".join(doctor.report()["notes"])
    host.claim(port)
    wait_for_status(admin, port, "ACTIVE")
    [finding] = unenforced()
    start = f"On {host.host}, the egress guarantee of port sure may not be enforced on br-physnet0"
    assert finding["cause"].startswith(start)
    assert ovn.server.kaon(*words(finding)[1:], cwd=tmp_path).returncode == 0
    assert f"host = {host.host}" in (tmp_path / "host.ini").read_text()
    assert finding in doctor.findings(port)

    agent = Reporter(ovn.admin, "ovs", {"physnet0": ["br-physnet0"]}, host.host)
    agent.beat(devices=[port["id"]])  # as a released one does
    wait_for_status(admin, port, "ACTIVE")
    assert "upgrade Kaon" in unenforced()[0]["remedy"]

    shaper_says(json.dumps({"rates": {port["id"]: 100_000}}))
    eventually(lambda: not unenforced())
    policy.edit(min_kbps=200).ok()
    assert "its shaper has not taken it up" in unenforced()[0]["cause"]
    shaper_says('{"rates": 7')
    eventually(lambda: "upgrade Kaon" in unenforced()[0]["remedy"])
    shaper_says(json.dumps({"rates": {port["id"]: 200_000}, "by_agent": True}))
    eventually(lambda: not unenforced())
    ovn.admin.delete("agent", agent.agent)
    assert "no shaper runs there" in unenforced()[0]["cause"]
    admin.delete("port", port)
    assert unenforced() == []

    on_card = {"binding:vnic_type": "direct", "binding:profile": {"capabilities": ["switchdev"]}}
    port = ovn.admin.port(network, {HOST: host.host} | on_card, qos_policy_id=policy.id)
    host.claim(port)
    assert "the card forwards an offloaded port" in eventually(unenforced)[0]["cause"]
    ovn.admin.delete("port", port)
    host.unregister()


def test_silence_during_an_outage_is_blamed_on_nobody(ovn_tools):
    with managed_ovn(config=metadata.CONFIG) as ovn:
        host = Chassis(ovn).register()
        ovn.sbctl("set", "Chassis_Private", host.id, f'external_ids:"{HEARTBEAT_KEY}"="-1"')
        eventually(lambda: ovn.admin.list("agent", binary=metadata.AGENT))
        ovn.server.stop()
        wind_clocks(
            ovn.server,
            "UPDATE ovn_leader SET heard_at = 0",  # or the old one would seem to lead for a while
            "UPDATE agents SET heartbeat_timestamp = '2020-01-01 00:00:00'",
            f"UPDATE agents SET alive = false WHERE \"binary\" = '{metadata.AGENT}'",
            long_steady := "UPDATE facts SET value = '0' WHERE name = 'ovn_steady_since'",
        )
        ovn.server.start()
        ovn.wait_until(trouble=None)
        doctor = Doctor(ovn.admin)
        assert doctor.checks() == []
        assert "too early to judge 1 silent metadata agent" in "".join(doctor.report()["notes"])

        wind_clocks(ovn.server, long_steady)
        assert doctor.checks() == ["ovn-northd-stalled"]
        wind_clocks(
            ovn.server, "UPDATE agents SET heartbeat_timestamp = '2999-01-01 00:00:00' WHERE alive"
        )
        assert doctor.checks() == ["metadata-unserved"]


def test_drift_is_news_for_a_while(ovn, doctor, admin):
    port = admin.port(admin.network("10.0.0.0/24"))
    ovn.settle()
    ovn.wait_until(pending=0)  # a change that meets Kaon's own write is mended, but not counted
    assert found(doctor, "ovn-drift") == []
    ovn.nbctl("lsp-set-addresses", port["id"], "unknown")
    eventually(lambda: found(doctor, "ovn-drift"))
    wind_clocks(ovn.server, "UPDATE ovn_leader SET repaired_at = repaired_at - 600")
    assert found(doctor, "ovn-drift") == []


def test_an_object_that_ovn_refuses(ovn, doctor, admin):
    with ovn.controller_paused():
        port = admin.port(admin.network(), name="blocked")
        ovn.nbctl("ls-add", "theirs", "--", "lsp-add", "theirs", port["id"])
    [finding] = eventually(lambda: found(doctor, "ovn-refused"))
    ovn.nbctl("ls-del", "theirs")
    assert finding["object"] == {"type": "port", "id": port["id"], "name": "blocked"}
    eventually(lambda: not found(doctor, "ovn-refused"))


def test_an_agent_without_a_chassis(doctor, admin):
    agent = Reporter(admin, "ovs", {}).beat()
    assert found(doctor, "host-without-chassis")[0]["object"]["name"] == agent.host


def test_a_gateway_without_a_host_and_without_a_backup(ovn, doctor, admin):
    def causes(check):
        own = (f for f in found(doctor, check) if f["object"]["id"] == router["id"])
        return " ".join(finding["cause"] for finding in own)

    flat = {"provider:network_type": "flat", "provider:physical_network": "lonely"}
    outside = admin.network("172.16.0.0/24", name="out", **flat, **{"router:external": True})
    router = admin.create("router", external_gateway_info={"network_id": outside["id"]})
    assert "on network out is down. No enabled gateway host maps" in causes("gateway-down")

    first = Chassis(ovn, None, "lonely:br-ex", "enable-chassis-as-gw").register()
    eventually(lambda: f"only {first.host} can carry it" in causes("gateway-without-backup"))
    Chassis(ovn, None, "lonely:br-ex", "enable-chassis-as-gw").register()
    eventually(lambda: not causes("gateway-without-backup"))

    [agent] = admin.list("agent", host=first.host)
    admin.update("agent", agent, admin_state_up=False)
    [finding] = eventually(lambda: found(doctor, "gateway-without-backup"))
    assert finding["command"] == f"openstack network agent set --enable -- {agent['id']}"
    admin.update("agent", agent, admin_state_up=True)
    eventually(lambda: not causes("gateway-without-backup"))


def test_traces_between_networks(ovn, doctor, admin):
    def told(*ends, **protocol):
        ovn.sync()
        path = doctor.trace(*ends, **protocol)
        return path["outcome"], path["steps"][-1]["text"]

    blue, red = admin.network("10.8.0.0/24", "fd00:8::/64"), admin.network("fd00:9::/64")
    twin = admin.network("10.8.0.0/24", name="twin")
    here, beside, far = admin.port(blue), admin.port(blue, name="beside"), admin.port(red)
    _, double = admin.port(twin), admin.port(twin)

    assert told(here, "beside", udp=53) == ("delivered", "Delivered to port beside.")
    assert "reaches port beside, which has 10.8.0.3" in told(here, double)[1]
    assert "needs a router" in told(here, far)[1]

    router = admin.create("router", name="r")
    joining = f"/v2.0/routers/{router['id']}/add_router_interface"
    admin.request("PUT", joining, {"subnet_id": blue["subnets"][1]}).ok()
    assert f"It has no interface on subnet {red['subnets'][0]}" in told(here, far)[1]
    assert "router r has no route to 2001:db8::1. It has no gateway" in told(here, "2001:db8::1")[1]
    admin.request("PUT", joining, {"subnet_id": red["subnets"][0]}).ok()
    assert told(here, far)[0] == told(here, "FD00:9::")[0] == "delivered"
    assert "only answers pings" in told(here, "fd00:9::", tcp=22)[1]
    assert "nothing on network" in told(here, "fd00:9::99")[1]

    admin.update("router", router, admin_state_up=False)
    assert told(here, far) == ("dropped", "Dropped: router r is disabled.")
    admin.update("port", beside, {"binding:host_id": "nowhere"})
    assert "port beside is DOWN. Unknown host nowhere" in told(here, beside)[1]
    closed = admin.create("security_group", name="closed")
    for rule in closed["security_group_rules"]:
        admin.delete("security_group_rule", rule)
    admin.update("port", here, security_groups=[closed["id"]])
    assert "no egress rule of security group closed" in told(here, beside)[1]


def test_traces_that_make_no_sense(doctor, admin):
    one, other = (admin.port(admin.network("10.7.0.0/24"), name="same") for _ in range(2))
    bare = admin.port(admin.network())
    refusals = [
        (("same", one), 409, "2 ports are named 'same'"),
        (("10.7.0.2", "10.7.0.9"), 409, "2 ports have 10.7.0.2"),
        (('" || 1', one), 404, "is no address, and no port's name or ID"),
        (("192.0.2.1", "192.0.2.2"), 400, "No port has"),
        ((one, "fd00::1"), 400, "no IP version in common"),
        ((one, "224.0.0.1"), 400, "not the address of one other machine"),
        ((one, one), 400, "Both ends"),
        ((bare, other), 400, "has no address"),
        ((one, ""), 400, "blank"),
    ]
    for ends, status, cause in refusals:
        reply = doctor.ask_trace(*ends)
        assert (reply.status, cause in reply.message) == (status, True), reply.message
    for protocol in {"tcp": 0}, {"udp": "x"}, {"tcp": 1, "udp": 1}:
        assert doctor.ask_trace(one, "10.7.0.9", **protocol).status == 400


def test_a_routing_loop(ovn, doctor, admin):
    shared = admin.network("10.6.0.0/24")
    routers = [admin.create("router") for _ in range(2)]
    for router, own, other in zip(routers, ("1", "2"), ("2", "1"), strict=True):
        side = admin.port(shared, fixed_ips=[{"ip_address": f"10.6.0.{own}"}])
        path = f"/v2.0/routers/{router['id']}/add_router_interface"
        admin.request("PUT", path, {"port_id": side["id"]}).ok()
        routes = [{"destination": "192.0.2.0/24", "nexthop": f"10.6.0.{other}"}]
        admin.update("router", router, routes=routes)
    sender = admin.port(shared)
    ovn.sync()
    assert "form a loop" in doctor.trace(sender, "192.0.2.1")["text"]
