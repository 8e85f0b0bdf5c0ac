"""Failed ports that Kaon binds again by itself."""

from kaon.networking.operations.rebinding import LEFT_TO_NOVA, Rebinder
from kaon.settings import Settings
from tests.bandwidth.helpers import EGRESS, failure, is_bound, of_server, unique
from tests.placement.helpers import new_id
from tests.support.trunks import add_subports, tagged
from tests.support.waiting import eventually


def look(site):
    """As a second server on the same database would, so that no test waits for the first."""
    Rebinder(site.database, Settings(), None).step()


def now(site, port):
    return site.admin.show("port", port)


def test_the_server_binds_a_port_when_its_host_returns_and_another_when_it_has_room(site):
    host, policy = site.host(), site.policy(700)
    host.report(alive=False, bandwidths="br0:1000:1000")
    ports = [site.port(policy, host) for _ in range(2)]
    assert all("is dead" in failure(port) for port in ports)

    host.report(bandwidths="br0:1000:1000")
    [first] = eventually(lambda: [port for port in ports if is_bound(now(site, port))])
    [second] = (port for port in ports if port is not first)
    eventually(lambda: "400 kbit/s (egress) is missing" in failure(now(site, second)))
    assert now(site, second)["revision_number"] == second["revision_number"]

    site.admin.delete("port", first)
    eventually(lambda: is_bound(now(site, second)))
    assert site.placement.held(second["id"]) == {host.nic: {EGRESS: 700}}


def test_novas_allocation_is_verified_and_never_added_to(site, nova):
    host, policy = nova.adopt(site.host()), site.policy(100)
    host.report(alive=False, bandwidths="br0:1000:1000")
    kept, [allocated] = nova.boot(host, site.port(policy))
    given_up, [abandoned] = nova.boot(host, site.port(policy))
    nova.forget(given_up)
    unasked = site.port(policy, host, project_id="p", **of_server(kept))
    before = site.placement.get(f"/allocations/{kept}")

    host.report(bandwidths="br0:1000:1000")
    look(site)
    assert is_bound(now(site, allocated))
    assert "100 kbit/s (egress) short" in failure(now(site, abandoned))
    assert failure(now(site, unasked)) == LEFT_TO_NOVA
    assert (site.placement.get(f"/allocations/{kept}"), host.used) == (before, 100)


def test_without_nova_a_servers_port_is_claimed_for(site):
    host, server_id = site.host(100), new_id()
    port = site.port(site.policy(500), host, **of_server(server_id))
    host.report(bandwidths="br0:500:500")
    look(site)
    assert is_bound(now(site, port))
    assert site.placement.held(server_id) == {host.nic: {EGRESS: 500}}


def test_a_subport_follows_once_its_physnet_is_mapped(site):
    host = site.host(None, bridges={"elsewhere": "br1"})
    parent, subport = site.port(None, host, site.admin.network()), site.port()
    site.admin.update("network", site.network, mtu=1400)
    site.bind(parent, None)
    add_subports(site.admin, site.admin.create("trunk", port_id=parent["id"]), tagged(subport, 7))
    site.bind(parent, host)
    assert "does not map" in failure(now(site, subport))
    host.bridges = {site.physnet: "br0"}
    host.report()
    look(site)
    assert is_bound(now(site, subport))


def test_a_subport_whose_address_is_on_another_rack_is_left_as_it_is(site):
    admin, host, far = site.admin, site.host(None), unique("rack")
    routed = admin.network(segments=[site.segment(site.physnet), site.segment(far)])
    [segment] = admin.list("segment", physical_network=far)
    subnet = admin.subnet(routed, "10.4.0.0/24", segment_id=segment["id"])
    parent, subport = site.port(), admin.port(routed, fixed_ips=[{"subnet_id": subnet["id"]}])
    add_subports(admin, admin.create("trunk", port_id=parent["id"]), tagged(subport, 7)).ok()
    site.bind(parent, host)
    before = now(site, subport)
    look(site)
    assert now(site, subport)["revision_number"] == before["revision_number"]
    assert f"does not map {far}." in failure(before)
