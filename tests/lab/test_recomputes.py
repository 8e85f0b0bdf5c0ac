"""What each common operation costs northd and a host, in recomputes of the whole cloud.

Load adds some: a host recomputes if news arrives while its own write is under way. So an operation
has several tries to stay within its count, and one that has become dearer fails in all of them.
"""

import operator
from collections import defaultdict
from typing import NamedTuple

import pytest

from tests.support import routers
from tests.support.beds import installed_release
from tests.support.booting import Hypervisor, recomputes
from tests.support.ovn import Ovn

TRIES = 12


class Cost(NamedTuple):
    """Recomputes of northd's model of the cloud, of its logical flows, and of a host's flows."""

    northd: int
    flows: int
    host: int


FREE = Cost(0, 0, 0)


def operations(lab, host, outside):
    """Does each, and then yields its name and the most that it may cost."""
    admin = lab.admin
    network = admin.create("network")
    yield "create a network", Cost(2, 2, 0)
    subnet = admin.subnet(network, "10.0.0.0/24")
    yield "create a subnet", FREE
    router = admin.create("router", external_gateway_info=routers.gateway(outside))
    yield "create a router with a gateway", Cost(3, 3, 0)
    routers.attach(admin, router, {"subnets": [subnet["id"]]})
    yield "add a router's interface", Cost(2, 2, 0)
    group = admin.create("security_group")
    yield "create a security group", FREE
    rule = {"security_group_id": group["id"], "direction": "ingress"}
    admin.create("security_group_rule", rule, remote_group_id=group["id"])
    yield "add a rule to a group without ports", FREE
    addresses = admin.create("address_group", addresses=["192.0.2.1/32"])
    yield "create an address group", FREE
    bound = {"security_groups": [group["id"]], "binding:host_id": host.name}
    first = admin.port(network, bound)
    yield "create a group's first port on a network", Cost(0, 1, 0)
    host.plug(first["id"])
    yield "plug a network's first port on a host", FREE
    port = admin.port(network, security_groups=[group["id"]])
    yield "create a port", FREE
    admin.update("port", port, bound, device_owner="compute:nova", device_id=port["id"])
    yield "bind a port", FREE
    host.plug(port["id"])
    yield "plug a port", FREE
    admin.update("port", port, dns_name="web")
    yield "write names", Cost(2, 2, 0)
    admin.update("port", port, name="web")
    yield "rename a port", FREE
    admin.update("port", port, allowed_address_pairs=[{"ip_address": "192.0.2.0/24"}])
    yield "allow an address pair", FREE
    admin.update("subnet", subnet, dns_nameservers=["10.0.0.53"])
    yield "change a subnet's DHCP", FREE
    added = admin.create("security_group_rule", rule, remote_address_group_id=addresses["id"])
    yield "add a rule", Cost(0, 1, 0)
    path = f"/v2.0/address-groups/{addresses['id']}/add_addresses"
    admin.request("PUT", path, {"addresses": ["192.0.2.2/32"]}).ok()
    yield "add to an address group", FREE
    admin.delete("security_group_rule", added)
    yield "delete a rule", Cost(0, 1, 0)
    floating = admin.create("floatingip", floating_network_id=outside["id"])
    yield "create a floating IP", FREE
    admin.update("floatingip", floating, port_id=port["id"])
    yield "associate a floating IP", FREE
    admin.delete("floatingip", floating)
    yield "delete a floating IP", FREE
    yield "a heartbeat", FREE
    host.unplug(first["id"])
    yield "unplug a port", FREE
    admin.delete("port", first)
    yield "delete a port", FREE
    admin.update(
        "port", port, port_security_enabled=False, security_groups=[], allowed_address_pairs=[]
    )
    yield "turn a port's security off", Cost(1, 1, 0)
    host.unplug(port["id"])
    admin.delete("port", port)
    yield "delete a port that has a name and no security", Cost(3, 3, 0)
    routers.delete_router(admin, router)
    yield "delete a router", Cost(2, 2, 1)
    admin.delete("network", network)
    yield "delete a network", Cost(2, 2, 0)
    admin.delete("security_group", group)
    yield "delete a security group", Cost(0, 1, 0)
    networks = [admin.network(f"10.0.{number}.0/24") for number in range(5)]
    routers.new_router(admin, routers.gateway(outside), inside=networks)
    yield "five networks and their router, in one burst", Cost(3, 3, 0)


def measured(lab, host, outside):
    ovn = Ovn(lab.server)
    northd = ovn.directory / "northd.ctl"
    nodes = (northd, "northd"), (northd, "lflow"), (host.control_socket, "logical_flow_output")

    def counts_at_rest():
        ovn.settle()
        # Each is a heartbeat. By the second, northd has seen what the first made the hosts write.
        for _ in range(2):
            ovn.nbctl("--wait=hv", "sync")
        return [recomputes(*node) for node in nodes]

    steps, before = operations(lab, host, outside), counts_at_rest()
    assert all(before), "each began with a recompute, so these are not the counters"
    while True:
        with ovn.controller_paused():  # so that one operation's requests are one write
            step = next(steps, None)
        if not step:
            return
        after = counts_at_rest()
        yield *step, Cost(*map(operator.sub, after, before))
        before = after


def test_no_operation_costs_more_recomputes_than_it_did(own_lab):
    if installed_release() < "25.03":
        pytest.skip("the counts are those of OVN 25.03, and older ones recompute for more")
    own_lab.up(hosts=1)
    host = Hypervisor(own_lab, "host1")
    outside = routers.external(own_lab.admin, "172.16.0.0/24", physnet="physnet0")
    routers.new_router(own_lab.admin, routers.gateway(outside))
    costs, within = defaultdict(list), set()
    for _ in range(TRIES):
        for name, most, cost in measured(own_lab, host, outside):
            costs[name].append(cost)
            within.update([name] if all(map(operator.le, cost, most)) else ())
        if within == costs.keys():
            break
    assert {name: tries for name, tries in costs.items() if name not in within} == {}
