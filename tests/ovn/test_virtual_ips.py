"""A virtual IP's rows and status follow its parents, whatever comes first."""

from itertools import permutations

from tests.api.helpers import fixed
from tests.support.nova import of_new_server
from tests.support.ovn import members
from tests.support.waiting import eventually

VIP, VRRP_MAC = "10.0.0.100", "00:00:5e:00:01:33"
PAIRED = {"allowed_address_pairs": [{"ip_address": VIP, "mac_address": VRRP_MAC}]}


def state(ovn, virtual, parent):
    """Whether OVN has the one as a child of the other, and what the parent's own MAC may use."""
    ovn.settle()
    allowed = members(ovn.row("Logical_Switch_Port", parent["id"])["port_security"])
    [own] = (entry.split() for entry in allowed if entry.startswith(parent["mac_address"]))
    rows = ovn.rows("Logical_Switch_Port", f"name={virtual['id']}", "type=virtual")
    return [row["options"]["virtual-parents"] for row in rows] == [parent["id"]], VIP in own


def test_it_comes_and_goes_in_any_order(ovn, admin, new_chassis):
    network, host = admin.network("10.0.0.0/24"), new_chassis().host
    parent, virtual = admin.port(network), admin.port(network)
    steps = [
        (parent, PAIRED, {"allowed_address_pairs": []}),
        (virtual, fixed(VIP), fixed("10.0.0.99")),
    ]
    for order in permutations(steps):
        for (port, change, _), is_whole in zip(order, (False, True), strict=True):
            admin.update("port", port, change)
            assert state(ovn, virtual, parent) == (is_whole, is_whole)
        for port, _, undoing in order:
            admin.update("port", port, undoing)
            assert state(ovn, virtual, parent) == (False, False)

    admin.update("port", virtual, fixed(VIP) | {"binding:host_id": host})
    admin.update("port", parent, PAIRED)
    assert state(ovn, virtual, parent) == (False, False)
    admin.update("port", virtual, {"binding:host_id": ""})
    assert state(ovn, virtual, parent) == (True, True)
    admin.delete("port", virtual)
    assert state(ovn, virtual, parent) == (False, False)
    assert state(ovn, admin.port(network, fixed(VIP)), parent) == (True, True)


def test_it_shows_its_parents_host_and_stays_down(ovn, admin, new_chassis):
    network, hosts = admin.network("10.0.0.0/24"), [new_chassis(), new_chassis()]
    virtual, parent = (
        admin.port(network, fixed(VIP), **of_new_server()),
        admin.port(network, PAIRED),
    )

    def wait_for(**details):
        eventually(lambda: admin.show("port", virtual)["binding:vif_details"] == details)
        shown = admin.show("port", virtual)
        assert (shown["status"], shown["binding:vif_type"]) == ("DOWN", "unbound")

    ovn.sync()
    wait_for()
    for chassis in hosts:
        chassis.claim(virtual)
        wait_for(parent_hostname=chassis.host)
    shown = ovn.server.kaon("doctor", virtual["id"]).stdout
    assert f"a port on {hosts[1].host} has announced" in " ".join(shown.split())
    for host in hosts[0].host, "":  # while a parent has the address, no server gets it
        admin.update("port", virtual, {"binding:host_id": host})
        wait_for(parent_hostname=hosts[1].host)
    hosts[1].release(virtual)
    wait_for(parent_hostname="")
    admin.delete("port", parent)
    wait_for()
