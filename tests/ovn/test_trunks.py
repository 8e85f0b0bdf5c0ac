from tests.support.nova import Bindings, of_new_server
from tests.support.ovn import wait_for_status
from tests.support.trunks import remove_subports, tagged

HOST = "binding:host_id"


def test_a_subports_row_follows_its_parents_through_a_migration(ovn, admin, new_chassis):
    def row():
        ovn.settle()
        found = ovn.row("Logical_Switch_Port", subport["id"])
        return found["parent_name"], found["tag"], found["options"].get("requested-chassis")

    source, target = new_chassis().host, new_chassis().host
    parent = admin.port(admin.network(), of_new_server() | {HOST: source})
    subport = admin.port(admin.network())
    trunk = admin.create("trunk", port_id=parent["id"], sub_ports=[tagged(subport, 10)])
    assert row() == (parent["id"], 10, source)

    bindings = Bindings(admin, parent)
    bindings.create(target).ok()
    assert row() == (parent["id"], 10, source)
    admin.update("port", parent, {"binding:profile": {"migrating_to": target}})
    assert row() == (parent["id"], 10, f"{source},{target}")
    bindings.activate(target).ok()
    assert row() == (parent["id"], 10, target)

    remove_subports(admin, trunk, subport).ok()
    assert row() == ([], [], None)


def test_a_trunk_is_active_once_all_its_ports_are(admin, new_chassis):
    chassis, network = new_chassis(), admin.network()
    parent, subport = admin.port(network, {HOST: chassis.host}), admin.port(network)
    trunk = admin.create("trunk", port_id=parent["id"], sub_ports=[tagged(subport, 10)])
    assert trunk["status"] == "DOWN"
    for port, status in (parent, "DEGRADED"), (subport, "ACTIVE"):
        chassis.claim(port)
        wait_for_status(admin, port, "ACTIVE")
        assert [found["status"] for found in admin.list("trunk", id=trunk["id"])] == [status]
        assert admin.list("trunk", id=trunk["id"], status=status)
