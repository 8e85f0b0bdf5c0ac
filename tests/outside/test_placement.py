"""Providers and allocations under `[placement]`."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import pytest
from sqlalchemy import update

from kaon.networking.model.outside_placement import DEBTS
from kaon.networking.subjects.bandwidth import provider_sync
from kaon.server import config
from kaon.settings import Settings
from kaon.store.database import Database
from tests.bandwidth import helpers
from tests.bandwidth.helpers import EGRESS, HOST, REFUSED, failure, group_of, is_bound, of_server
from tests.dashboard.asking import ask
from tests.doctor.following import Operator
from tests.doctor.helpers import Doctor
from tests.faults.processes import crash
from tests.outside import proxy
from tests.outside.cloud import TIMEOUT, at
from tests.outside.site import Site
from tests.placement.helpers import Placement, new_id
from tests.support.server import Server
from tests.support.waiting import eventually

PLACEMENT = r"\w+ /placement"
WRITE = "POST /placement/allocations"
UNAVAILABLE = 503, "ServiceUnavailable"
# The hosts beat only when a test has them, and one serves the whole file.
NO_DEATHS = "[DEFAULT]\nagent_down_time = 3600\n"


@pytest.fixture(scope="module")
def kaon(cloud, postgres):
    """On PostgreSQL, where requests really overlap."""
    sections = cloud.section("keystone_authtoken") + cloud.section("placement")
    with Server(config=NO_DEATHS + sections, database=postgres.new_database()) as server:
        yield server
        for secret in cloud.login["password"], "Traceback":
            assert secret not in server.log, server.log


@pytest.fixture(scope="module")
def site(kaon, cloud):
    with (
        closing(Database(kaon.database)) as database,
        closing(Site(at(kaon, cloud.admin), database, cloud)) as site,
    ):
        yield site


@pytest.fixture(scope="module")
def shared_host(site):
    return site.host(1000)


@pytest.fixture
def host(site, shared_host):
    yield shared_host
    for port in site.admin.list("port", {"binding:vif_type": "binding_failed"}):
        site.admin.delete("port", port)  # or Kaon would bind it during another test
    site.settle()
    site.empty(shared_host.nic)


def test_providers_wait_for_novas_root_and_follow_the_agent(site, cloud):
    host = site.new_host()
    host.report("br0:1000:2000,rp_tunnelled:5:5")
    [problem] = host.until_synced(False)["resources_problems"]
    assert "waits for Nova" in problem
    assert site.tree(host.name) == {}
    early = site.port(site.policy(100), host)
    assert not is_bound(early)  # not even as best effort
    site.admin.delete("port", early)

    host.join_nova()
    host.report()
    assert host.until_synced()["resources_problems"] == []
    agent = f"{host.name}:Open vSwitch agent"
    assert site.tree(host.name).keys() == {
        host.name,
        agent,
        f"{agent}:br0",
        f"{agent}:rp_tunnelled",
    }
    assert (
        f"CUSTOM_PHYSNET_{site.physnet.upper()}"
        in site.placement.show(host.nic, "traits")["traits"]
    )
    assert site.placement.show(host.nic, "inventories")["inventories"][EGRESS]["total"] == 1000

    def interfere():
        site.placement.replace(host.nic, "inventories", {EGRESS: {"total": 1}}).ok()

    with cloud.proxy.being(proxy.after(interfere), "PUT .*/inventories", times=1) as fault:
        host.report("br0:3000:")
        eventually(lambda: len(site.tree(host.name)) == 3)
    assert fault.hits == 1
    assert site.placement.show(host.nic, "inventories")["inventories"][EGRESS]["total"] == 3000

    with cloud.proxy.being(proxy.down, PLACEMENT):
        site.admin.delete("agent", host.agent)
    eventually(lambda: list(site.tree(host.name)) == [host.name])


def test_an_offer_made_while_placement_is_down_arrives_with_a_later_beat(site, cloud):
    host = site.host()
    with cloud.proxy.being(proxy.down, PLACEMENT):
        host.report("rp_tunnelled:5:5")
        assert "cannot be reached" in host.until_synced(False)["resources_problems"][0]
    host.report()
    host.until_synced()
    assert [name.rpartition(":")[2] for name in sorted(site.tree(host.name))][2:] == [
        "rp_tunnelled"
    ]


def test_a_chassis_that_was_synced_with_the_built_in_placement_moves_over(site, kaon):
    """The test does what the controller and then a start with the new section would."""
    host = site.new_host()
    host.join_nova()
    site.database.write(lambda tx: provider_sync.follow_settings(tx, Settings()))
    chassis = helpers.Host(site, host.name, {site.physnet: "br0"}).report(bandwidths="br0:10:10")
    settings, _ = config.load([kaon.config_file])
    site.database.write(lambda tx: provider_sync.follow_settings(tx, settings))
    eventually(lambda: site.placement.listed(uuid=chassis.nic, resources=f"{EGRESS}:10"))
    site.admin.delete("agent", chassis.agent)
    eventually(lambda: list(site.tree(host.name)) == [host.name])


def test_what_needs_no_placement_does_not_call_it(site, host, cloud):
    site.settle()
    with cloud.proxy.being(proxy.down, PLACEMENT) as fault:
        host.report()
        plain, unbound = site.port(host=host), site.port(site.policy(100))
        assert is_bound(plain)
        site.admin.delete("port", plain)
        site.admin.delete("port", unbound)
    assert fault.hits == 0
    assert Placement(site.admin).call("GET", "/resource_providers").status == 404


def test_writes_that_wait_for_placement_hold_up_no_other_request(cloud):
    sections = cloud.section("keystone_authtoken") + cloud.section("placement", timeout=60)
    with (
        Server(config=sections) as kaon,
        closing(Database(kaon.database)) as database,
        closing(Site(at(kaon, cloud.admin), database, cloud)) as site,
    ):
        host, policy = site.host(1000), site.policy(10)
        site.settle()
        with ThreadPoolExecutor(20) as pool, cloud.proxy.being(proxy.late, PLACEMENT) as fault:
            crowd = [pool.submit(site.port, policy, host) for _ in range(20)]
            eventually(lambda: fault.hits >= 6)
            plain = site.port(host=host)
            assert site.admin.show("port", plain) == plain
            assert not any(call.done() for call in crowd)


def test_a_ports_own_claim_follows_it(site, host):
    policy, other = site.policy(600), site.host(1000)
    port = site.port(policy, host)
    assert site.placement.held(port["id"]) == {host.nic: {EGRESS: 600}}
    excess = site.port(policy, host)
    assert f"Host {host.name} is full: 200 kbit/s" in failure(excess)
    site.admin.delete("port", excess)
    assert policy.edit(min_kbps=1001).refusal == REFUSED
    policy.edit(min_kbps=300).ok()
    assert host.used == 300
    site.bind(port, other)
    assert (host.used, other.used) == (0, 300)
    site.admin.delete("port", port)
    assert other.used == 0
    unbound = site.port(policy)
    chosen = site.admin.request("POST", "/v2.0/kaon/schedule", {"ports": [unbound["id"]]}).ok()
    assert chosen["host"] in (host.name, other.name)
    assert host.used + other.used == 300


def test_ports_that_are_scheduled_together_spread_over_a_hosts_cards(site):
    host = site.new_host("sriov", ["ens5", "ens6"])
    host.join_nova()
    host.report("ens5:1000:,ens6:900:")
    host.until_synced()
    ports = [site.port(site.policy(600), **{"binding:vnic_type": "direct"}) for _ in range(2)]
    site.admin.request("POST", "/v2.0/kaon/schedule", {"ports": [p["id"] for p in ports]}).ok()
    assert len({provider for port in ports for provider in site.placement.held(port["id"])}) == 2


def test_a_bulk_binds_what_fits(site, host):
    fields = {"network_id": site.network["id"], "qos_policy_id": site.policy(300).id}
    bulk = [fields | {HOST: host.name} | of_server(new_id())] * 2 + [fields | {HOST: host.name}] * 2
    assert list(map(is_bound, site.admin.create_many("port", bulk))) == [True, True, True, False]
    assert host.used == 900


def test_a_server_keeps_what_nova_gave_it_through_a_race(site, host, cloud):
    server_id, [port] = site.nova.boot(host, site.port(site.policy(100)))
    root = site.nova.roots[host.name]
    assert is_bound(port)
    unallocated = site.port(site.policy(100))
    mappings = {group_of(unallocated)["id"]: [host.nic]}
    assert "short of" in failure(site.nova.plug(server_id, host, unallocated, mappings))
    site.admin.delete("port", unallocated)  # or Kaon might bind it with what the other gives up

    def resize():
        body = site.placement.get(f"/allocations/{server_id}", "1.28")
        body["allocations"][root]["resources"]["VCPU"] += 1
        site.placement.call("PUT", f"/allocations/{server_id}", body, "1.28").ok()

    with cloud.proxy.being(proxy.after(resize), WRITE, times=2):
        site.set_policy(port, site.policy(400)).ok()
    assert site.placement.held(server_id) == {root: {"VCPU": 3}, host.nic: {EGRESS: 400}}
    assert site.placement.get(f"/allocations/{server_id}")["project_id"] == "p"
    site.admin.delete("port", port)
    assert site.placement.held(server_id) == {root: {"VCPU": 3}}


def test_racing_requests_neither_oversell_nor_leak(site, host):
    policy = site.policy(250)
    ports = [site.port(policy) for _ in range(6)]
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda port: site.bind(port, host), ports * 2))
    bound = [port for port in ports if is_bound(site.admin.show("port", port))]
    for port in ports:
        if port not in bound:
            site.admin.delete("port", port)  # or Kaon might bind it while this counts
    site.settle()
    assert 0 < len(bound) * 250 == host.used <= 1000


def test_a_failed_port_is_bound_once_its_host_offers_more(site):
    host = site.host(100)
    port, novas = (site.port(site.policy(600), host, **f) for f in ({}, of_server(new_id())))
    host.report("br0:2000:2000")
    eventually(lambda: is_bound(site.admin.show("port", port)), 90)
    eventually(lambda: "Nova has allocated nothing" in failure(site.admin.show("port", novas)), 90)
    site.settle()
    assert host.used == 600
    for each in port, novas:
        site.admin.delete("port", each)


def test_an_allocation_is_undone_if_the_port_then_fails_to_change(site, host, cloud):
    port = site.port(site.policy(600))
    # That this can commit while Kaon waits for Placement shows that Kaon holds no lock meanwhile.
    fault = proxy.before_answering(lambda: site.admin.delete("port", port))
    with cloud.proxy.being(fault, WRITE, times=1):
        assert site.admin.put("port", port, {HOST: host.name}).status == 404
    assert host.used == 0


@pytest.mark.parametrize("fault", [proxy.down, proxy.answering(500), proxy.losing_the_answer])
def test_one_failed_write_is_tried_again_and_counts_once(site, host, cloud, fault):
    with cloud.proxy.being(fault, WRITE, times=1):
        assert is_bound(site.port(site.policy(600), host))
    assert host.used == 600
    site.settle()
    assert host.used == 600


def test_while_placement_is_down_nothing_is_taken_and_releases_wait(site, host, cloud):
    policy = site.policy(300)
    bound, unbound = site.port(policy, host), site.port(policy)
    for fault in proxy.down, proxy.answering(404), proxy.answering(200):
        with cloud.proxy.being(fault, PLACEMENT):
            assert site.admin.put("port", unbound, {HOST: host.name}).refusal == UNAVAILABLE
            assert policy.edit(min_kbps=400).refusal == UNAVAILABLE
    assert site.admin.show("port", unbound) == unbound
    with cloud.proxy.being(proxy.down, PLACEMENT):
        site.admin.delete("port", bound)
        assert host.used == 300
    site.settle()
    assert host.used == 0


def test_a_write_that_lands_after_kaon_gave_up_is_undone(site, host, cloud):
    port = site.port(site.policy(600))
    with cloud.proxy.being(proxy.late, WRITE, times=1) as fault:
        reply = site.admin.put("port", port, {HOST: host.name})
        assert reply.refusal == UNAVAILABLE
        assert f"did not answer within {TIMEOUT} s" in reply.message
        eventually(lambda: site.debts[0].attempts > 1)  # Kaon has looked, and found nothing
    assert eventually(lambda: fault.statuses) == [204]
    site.settle()
    assert host.used == 0
    assert site.admin.show("port", port) == port


def test_an_unanswered_write_to_a_server_is_shut_out(site, host, cloud):
    server_id, [port] = site.nova.boot(host, site.port(site.policy(300)))
    before = site.placement.get(f"/allocations/{server_id}")["consumer_generation"]
    with cloud.proxy.being(proxy.down, WRITE):
        assert site.set_policy(port, site.policy(600)).refusal == UNAVAILABLE
    site.settle()
    assert site.placement.get(f"/allocations/{server_id}")["consumer_generation"] > before
    assert host.used == 300


def test_a_release_whose_answer_is_lost_spares_the_servers_other_port(site, host, cloud):
    policy = site.policy(300)
    _, [first, _] = site.nova.boot(host, site.port(policy), site.port(policy))
    with cloud.proxy.being(proxy.losing_the_answer, WRITE, times=1) as fault:
        site.admin.delete("port", first)
    assert fault.hits == 1
    site.settle()
    assert host.used == 300


def test_what_a_killed_server_took_is_given_back(site, host, cloud, kaon):
    port, killing = site.port(site.policy(600)), proxy.before_answering(lambda: crash(kaon))
    with cloud.proxy.being(killing, WRITE, times=1), suppress(ConnectionError):
        site.bind(port, host)
    assert host.used == 600
    kaon.process.wait(30)
    site.database.write(lambda tx: tx.run(update(DEBTS.sql).values(due_at=0)))  # time passes
    kaon.start()
    site.settle()
    assert host.used == 0


def test_the_doctor_heals_allocations_there_and_says_what_it_cannot_see(kaon, site, host, cloud):
    doctor, policy = Doctor(site.admin), site.policy(100)
    own = site.port(policy, host)
    server_id, [novas] = site.nova.boot(host, site.port(policy))
    assert doctor.findings(own) == doctor.findings(novas) == []
    assert "Not seen: their traits and inventories" in "".join(doctor.report()["notes"])

    site.nova.forget(own["id"])
    site.nova._edit(server_id, host.nic, {EGRESS: 30}, +1)
    wrong = {f["object"]["id"]: f for f in doctor.findings()}
    assert wrong[own["id"]] == doctor.only("allocation-missing", own)
    assert wrong[server_id] == doctor.only("allocation-surplus", novas)
    for consumer_id in own["id"], server_id:
        doctor.repair(wrong[consumer_id]).ok()
    site.settle()
    assert host.used == 200
    held = site.placement.get(f"/allocations/{server_id}")["allocations"]
    assert held[site.nova.roots[host.name]]["resources"] == {"VCPU": 1}

    login = {f"OS_{option.upper()}": value for option, value in cloud.login.items()}
    with ExitStack() as outage:
        outage.enter_context(cloud.proxy.being(proxy.down, PLACEMENT))
        doctor.only("placement-unreachable", own)
        operator = Operator(kaon, site.admin, **login)
        assert host.name in operator.follow("placement-unreachable", then=outage.close)
    site.admin.delete("port", novas)
    site.nova.forget(server_id)


def test_the_dashboard_shows_what_placement_holds_or_says_that_it_cannot(site, cloud):
    host = site.host()  # of its own: other tests' ports stay bound to the shared one
    server_id, [port] = site.nova.boot(host, site.port(site.policy(950)))
    site.admin.update("port", port, {HOST: None})
    nic_id = host.nic

    def usage():
        answer = ask(site.admin, "host-usage", nic_id=nic_id).ok()
        [nic] = answer["nics"]
        return answer, (nic["from_placement"], nic["egress"]["guaranteed_kbps"])

    eventually(lambda: usage()[1] == (True, 950))  # it waits only a few seconds for Placement
    with cloud.proxy.being(proxy.down, PLACEMENT):
        answer, figures = usage()
    assert figures == (False, 0)
    assert "Placement" in answer["placement_trouble"]
    [holder] = eventually(lambda: usage()[0]["holders"])
    assert (holder["consumer_id"], holder["egress_kbps"]) == (server_id, 950)
