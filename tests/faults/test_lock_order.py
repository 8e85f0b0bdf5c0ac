"""Writes of every kind at once, around a few shared objects, and under finite quotas.

Each writer tells all the stories, in an order of its own. The fixture `no_deadlock` is the judge.
"""

import itertools
import random
from contextlib import closing
from functools import partial

from tests.api.helpers import grant, race, set_quota, unique
from tests.bandwidth.helpers import HOST, Policy, Site, of_server
from tests.faults.load import SOAK
from tests.placement.helpers import new_id
from tests.support.routers import act, change_gateways, external, gateway, new_router
from tests.support.trunks import add_subports, remove_subports, tagged

WRITERS = 6
COUNTED = "network subnet subnetpool port router floatingip security_group security_group_rule"


class Stories:
    def __init__(self, site):
        self.admin = admin = site.admin
        self.numbers = itertools.count(10)
        set_quota(admin, admin, **dict.fromkeys([*COUNTED.split(), "rbac_policy"], 1000)).ok()
        self.hosts = [site.host(1_000_000) for _ in range(2)]
        self.policy = site.policy(10)
        self.public = external(admin, "198.51.100.0/24")
        self.networks = [site.network, site.new_network()]
        self.subnets = [admin.subnet(net, f"10.{n}.0.0/24") for n, net in enumerate(self.networks)]
        inside = [admin.show("network", network) for network in self.networks]
        self.router = new_router(admin, gateway(self.public), inside=inside)
        self.groups = [admin.create("security_group") for _ in range(2)]
        self.pool = admin.create("subnetpool", name="shared", prefixes=["172.16.0.0/12"])

    def tell_all(self, seed):
        chance = random.Random(seed)
        stories = [story for name, story in vars(Stories).items() if name.startswith("a_")] * SOAK
        for story in chance.sample(stories, len(stories)):
            story(self, lambda shared: chance.sample(shared, len(shared)))

    def ports(self, networks, **fields):
        return self.admin.create_many("port", [{"network_id": n["id"], **fields} for n in networks])

    def delete(self, noun, items):
        for item in items:
            self.admin.delete(noun, item)

    def a_server_boots_and_moves(self, shuffled):
        groups, hosts = [group["id"] for group in shuffled(self.groups)], shuffled(self.hosts)
        fields = {"security_groups": groups[:1], "qos_policy_id": self.policy.id}
        ports = self.ports(shuffled(self.networks), **fields, **{HOST: hosts[0].name})
        self.admin.update("port", ports[0], {HOST: hosts[1].name}, security_groups=groups)
        self.admin.update("port", ports[1], of_server(new_id()), qos_policy_id=None)
        self.delete("port", ports)

    def a_floating_ip_moves(self, shuffled):
        first, second = self.ports(shuffled(self.networks))
        wanted = {"floating_network_id": self.public["id"], "port_id": first["id"]}
        floating = self.admin.create("floatingip", wanted)
        self.admin.update("floatingip", floating, port_id=second["id"])
        self.delete("port", [first, second])
        self.admin.delete("floatingip", floating)

    def a_trunk_comes_and_goes(self, shuffled):
        parent, child = self.ports(shuffled(self.networks))
        trunk = self.admin.create("trunk", port_id=parent["id"])
        add_subports(self.admin, trunk, tagged(child, 5)).ok()
        self.admin.update("port", parent, {HOST: shuffled(self.hosts)[0].name})
        remove_subports(self.admin, trunk, child).ok()
        self.admin.delete("trunk", trunk)
        self.delete("port", [parent, child])

    def a_group_refers_to_others(self, shuffled):
        own, (first, second) = self.admin.create("security_group"), shuffled(self.groups)
        port = next(self.numbers)
        rule = {"direction": "ingress", "protocol": "tcp"}
        rule |= {"port_range_min": port, "port_range_max": port}
        rules = [
            rule | {"security_group_id": group["id"], "remote_group_id": remote["id"]}
            for group, remote in [(first, second), (second, own), (own, first)]
        ]
        kept, *_ = self.admin.create_many("security_group_rule", rules)
        self.admin.delete("security_group", own)
        self.admin.delete("security_group_rule", kept)

    def a_network_joins_the_router(self, shuffled):
        network = self.admin.network(qos_policy_id=Policy(self.admin).id)
        wanted = {"subnetpool_id": self.pool["id"], "prefixlen": 26, "ip_version": 4}
        subnet = {"subnet_id": self.admin.create("subnet", wanted, network_id=network["id"])["id"]}
        act(self.admin, self.router, "add_router_interface", subnet).ok()
        act(self.admin, self.router, "remove_router_interface", subnet).ok()
        self.admin.delete("network", network)

    def a_router_comes_and_goes(self, shuffled):
        router = self.admin.create("router", external_gateway_info=gateway(self.public))
        [port] = self.ports(shuffled(self.networks)[:1])
        act(self.admin, router, "add_router_interface", {"port_id": port["id"]}).ok()
        change_gateways(self.admin, router, "add", gateway(self.public)).ok()
        act(self.admin, router, "remove_router_interface", {"port_id": port["id"]}).ok()
        self.admin.delete("router", router)

    def a_subnet_comes_and_goes(self, shuffled):
        cidr = f"2001:db8:{next(self.numbers)}::/64"
        network, unused = shuffled(self.networks)[0], ["compute:nowhere"]
        self.admin.delete("subnet", self.admin.subnet(network, cidr, service_types=unused))

    def a_grant_comes_and_goes(self, shuffled):
        objects = [("network", shuffled(self.networks)[0]), ("security_group", self.groups[0])]
        grants = [grant(noun, item, unique()) for noun, item in shuffled(objects)]
        self.delete("rbac_policy", self.admin.create_many("rbac_policy", grants))

    def a_shared_object_changes(self, shuffled):
        update, number = self.admin.update, next(self.numbers)
        policy_id = shuffled([self.policy.id, None])[0]
        changes = [
            partial(update, "router", self.router, description=unique()),
            partial(update, "network", shuffled(self.networks)[0], qos_policy_id=policy_id),
            partial(update, "network", self.public, description=unique()),
            partial(update, "subnet", self.subnets[0], dns_nameservers=[f"10.9.9.{number % 99}"]),
            partial(update, "security_group", shuffled(self.groups)[0], name=unique()),
            partial(update, "subnetpool", self.pool, name=unique()),
            lambda: self.policy.edit(min_kbps=number).ok(),
            partial(shuffled(self.hosts)[0].report, bandwidths=f"br0:{10**6 + number}:1"),
        ]
        for change in shuffled(changes):
            change()


def test_writes_of_every_kind_take_their_locks_in_one_order(admin, database):
    with closing(Site(admin, database)) as site:
        stories = Stories(site)
        race([partial(stories.tell_all, seed) for seed in range(WRITERS)])
