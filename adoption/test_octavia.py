"""Octavia's OVN provider keeps its load balancers through the move, and makes new ones."""

import pytest

from adoption.octavia import running
from interop.cloud import until
from tests.support import routers, traffic
from tests.support.traffic import LOST, PORT


@pytest.fixture(scope="module")
def octavia(cloud):
    with running(cloud) as octavia:
        yield octavia


@pytest.fixture(scope="module")
def member(cloud):
    with traffic.serving(cloud.lab, cloud.made["p-vlan"]):
        yield cloud.made["p-vlan"]


@pytest.fixture(scope="module")
def old(cloud, octavia, member):
    """Made under Neutron, with a floating IP."""
    balancer = octavia.balance(cloud.made["green4"]["id"], member, PORT)
    balancer["floating"] = expose(cloud, balancer)
    # Neutron picks the gateway's host by chance. If that is not the member's, `db` gets no answer:
    # only the replies pass the port to the physnet, which tracks connections and drops them.
    wait_until_it_works(cloud, octavia, balancer, clients=("p-db", "p-web"))
    return balancer


@pytest.fixture(scope="module")
def rows(cloud, old):
    return balancer_rows(cloud)


@pytest.fixture(scope="module")
def kaon(cloud, rows):
    return cloud.adopt()


def expose(cloud, balancer):
    vip, owner = {"id": balancer["vip_port_id"]}, balancer["project_id"]
    return routers.floating_ip(cloud.admin, cloud.made["public"], vip, project_id=owner)


def answers(cloud, place, address):
    return LOST not in traffic.sources(cloud.lab, place, address, seconds=2)


def wait_until_it_works(cloud, octavia, balancer, clients=("p-db",)):
    """For one of the clients, and from outside."""
    octavia.wait_for(balancer, "ONLINE")
    floating = balancer["floating"]["floating_ip_address"]
    guests, address = [cloud.made[label] for label in clients], balancer["vip_address"]
    until(lambda: any(answers(cloud, guest, address) for guest in guests), "its address", 30)
    until(lambda: answers(cloud, "internet", floating), "its floating IP", 30)


def balancer_rows(cloud):
    """Octavia's rows, and what they hang on."""
    own = cloud.ovn.rows("Load_Balancer", 'external_ids:enabled="True"')
    holders = {
        (row["name"], held["name"])
        for table in ("Logical_Switch", "Logical_Router")
        for held in own
        for row in cloud.ovn.rows(table, f"load_balancer{{>=}}{held['_uuid']}")
    }
    return {row["name"]: (row["_uuid"], row["vips"]) for row in own}, holders


def test_an_old_one_keeps_its_rows_and_its_traffic(cloud, octavia, old, rows, kaon):
    assert balancer_rows(cloud) == rows
    wait_until_it_works(cloud, octavia, old)


def test_its_floating_ip_goes_and_another_comes(cloud, octavia, old, kaon):
    def addresses():
        _, vips = balancer_rows(cloud)[0][old["id"]]
        return {vip.rpartition(":")[0] for vip in vips}

    cloud.admin.delete("floatingip", old["floating"])
    until(lambda: addresses() == {old["vip_address"]}, "the floating IP to go")
    old["floating"] = expose(cloud, old)
    wait_until_it_works(cloud, octavia, old)


def test_it_follows_a_network_that_joins_its_router(cloud, old, kaon):
    network = cloud.admin.network("10.51.0.0/24", project_id=old["project_id"])
    routers.attach(cloud.admin, cloud.made["edge"], network)
    guest = cloud.lab.guest(network, "host1", project_id=old["project_id"])
    until(lambda: (f"neutron-{network['id']}", old["id"]) in balancer_rows(cloud)[1], "its switch")
    until(lambda: answers(cloud, guest, old["vip_address"]), "an answer", 30)


def test_a_members_own_floating_ip_leaves_its_host_for_the_gateway(cloud, octavia, old, kaon):
    web, own = cloud.made["p-web"], cloud.made["fip-web"]
    assert cloud.admin.show("floatingip", own)["distributed"]
    held, path = web["fixed_ips"][0], f"pools/{old['pools'][0]['id']}/members"
    member = {"address": held["ip_address"], "subnet_id": held["subnet_id"], "protocol_port": PORT}
    octavia.wait_for(old)
    made = octavia.call("POST", path, {"member": member})["member"]
    until(lambda: not cloud.admin.show("floatingip", own)["distributed"], "it to be centralized")
    octavia.wait_for(old)
    octavia.call("DELETE", f"{path}/{made['id']}")
    until(lambda: cloud.admin.show("floatingip", own)["distributed"], "it to be distributed")


def test_a_new_one_works_is_monitored_and_goes_without_a_trace(cloud, octavia, kaon):
    admin, owner = cloud.admin, {"project_id": cloud.made["alpha"]["id"]}
    network = admin.network("10.52.0.0/24", subnet=owner, **owner)
    routers.attach(admin, cloud.made["edge"], network)
    guest = cloud.lab.guest(network, "host1", security_groups=[cloud.made["sg-web"]["id"]], **owner)
    ports = {port["id"] for port in admin.list("port", network_id=network["id"])}
    with traffic.serving(cloud.lab, guest):
        new = octavia.balance(network["subnets"][0], guest, PORT)
        new["floating"] = expose(cloud, new)
        wait_until_it_works(cloud, octavia, new)
    octavia.wait_for(new, "ERROR")  # its member no longer listens

    octavia.call("DELETE", f"loadbalancers/{new['id']}?cascade=true")
    until(lambda: new["id"] not in balancer_rows(cloud)[0], "its row to go")
    until(lambda: {p["id"] for p in admin.list("port", network_id=network["id"])} == ports, "ports")
    cloud.ovn.settle()
    assert "Traceback" not in kaon.log
