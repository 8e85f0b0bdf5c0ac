"""A cloud in this process that counts what a write costs, and a project in it that can grow."""

import cProfile
import gc
import json
import sqlite3
from contextlib import closing
from functools import cached_property, partial
from itertools import count
from typing import NamedTuple

from falcon.testing import simulate_request
from sqlalchemy import ClauseElement, event

from kaon.networking.api.assembly import PREFIX, RESOURCES, prepare
from kaon.networking.model import spans
from kaon.rest.caller import Caller
from kaon.rest.http import build_app
from kaon.server.app import apis
from kaon.settings import Settings
from kaon.store import migrations
from kaon.store.database import Database
from tests.api.helpers import add_host, grant, unique
from tests.api.samples import BY_NAME, Call, World, bulk_creation, is_nested, url
from tests.support.client import Client, Reply
from tests.support.trunks import tagged

_COMPILE = ClauseElement.compile.__code__
PROJECT = unique()
CALLERS = {
    "member": Caller("a", PROJECT, frozenset({"member", "reader"})),
    "admin": Caller("b", PROJECT, frozenset({"admin", "service", "manager", "member", "reader"})),
}


class Cost(NamedTuple):
    """Of the transaction, which is what others wait for."""

    statements: int
    python_calls: int
    sqlite_steps: int


class CountingDatabase(Database):
    """While `is_counting`, each write is rolled back, and leaves its `cost`."""

    is_counting = has_compiled = False

    def __init__(self, url):
        super().__init__(url)
        self._steps = []
        step = partial(self._steps.append, None)
        event.listen(self.engine, "connect", lambda made, _: made.set_progress_handler(step, 1))

    def write(self, work, **options):
        return super().write(partial(self._count, work) if self.is_counting else work, **options)

    def _count(self, work, tx):
        tx.discard()
        spans.of_cidr.cache_clear()
        self._steps.clear()
        profile = cProfile.Profile()
        gc.disable()  # or the finalisers of other tests' objects would count
        try:
            return profile.runcall(work, tx)
        finally:
            gc.enable()
            entries = profile.getstats()
            self.has_compiled = any(each.code is _COMPILE for each in entries)
            calls = sum(entry.callcount for entry in entries)
            self.cost = Cost(tx.statement_count, calls, len(self._steps))


class LocalClient(Client):
    def __init__(self, app, role):
        super().__init__("", role, PROJECT)
        self._app = app

    def request(self, method, path, body=None, headers=None):
        sent = None if body is None else json.dumps(body)
        headers = {"X-Auth-Token": self.token, "Content-Type": "application/json"}
        reply = simulate_request(self._app, method, path, body=sent, headers=headers)
        return Reply(reply.status_code, reply.content, reply.headers)


class Cloud:
    """It stands in for a `Server`."""

    def __init__(self, path):
        self.database = f"sqlite:///{path}"
        self._path = path
        self.store = CountingDatabase(self.database)
        migrations.upgrade(self.store)
        self.store.write(lambda tx: prepare(tx, Settings()))
        served = apis(self.store, Settings())
        app = build_app(served, lambda token, _: CALLERS[token], lambda *_: None, client_timeout=60)
        self.admin, self.member = LocalClient(app, "admin"), LocalClient(app, "member")

    def save(self):
        copy = sqlite3.connect(":memory:")
        with closing(sqlite3.connect(self._path)) as live:
            live.backup(copy)
        return copy

    def restore(self, copy):
        with closing(sqlite3.connect(self._path)) as live:
            copy.backup(live)
        self.admin.list("address_scope", name="none")  # SQLite reads the schema again

    def cost(self, call, client):
        """The reply, and what it cost. The cloud stays as it was."""
        self.store.is_counting, self.store.cost = True, Cost(0, 0, 0)
        try:
            reply = call.by(client)
            if self.store.has_compiled:  # which a process does once for each statement
                reply = call.by(client)
            return reply, self.store.cost
        finally:
            self.store.is_counting = False


class Hub(World):
    """One network, router, group, pool and so on, on which every new object is built."""

    def __init__(self, cloud):
        super().__init__(cloud, cloud.member)
        self._numbers = count(1)
        self._objects["subnet"] = self.new("subnet", cidr="10.0.0.0/16")
        self.act("router", "add_router_interface", subnet_id=self["subnet"]["id"])

    @cached_property
    def outside(self):
        network = self.new("network", **{"router:external": True})
        self.server.admin.subnet(network, "172.16.0.0/20")
        return network["id"]

    @cached_property
    def pool(self):
        return self.new("subnetpool", prefixes=["10.0.0.0/8"])

    @cached_property
    def host_name(self):
        return add_host(self.server)

    def number(self):
        """None is next to another, so that they do not merge into runs."""
        return 2 * next(self._numbers)

    def cidr(self, first=10):
        high, low = divmod(self.number(), 256)
        return f"{first}.{high + 1}.{low}.0/24"

    def address(self):
        """From the top down, far from those that Kaon chooses."""
        high, low = divmod(65_000 - self.number(), 256)
        return f"10.0.{high}.{low}"

    def fields(self, noun):
        return BUILT_ON_THE_HUB[noun](self) if noun in BUILT_ON_THE_HUB else super().fields(noun)

    def many(self, noun, size, fields=None):
        """The request for them."""
        items = [self.fields(noun) | (fields(self) if fields else {}) for _ in range(size)]
        return bulk_creation(BY_NAME[noun], items)

    def make(self, noun, size, fields=None):
        return self.many(noun, size, fields).by(self.server.admin).ok()[BY_NAME[noun].collection]

    def action(self, noun, name, **body):
        return Call("PUT", f"{url(BY_NAME[noun], self[noun])}/{name}", body)

    def act(self, noun, name, **body):
        return self.action(noun, name, **body).by(self.server.admin).ok()

    def change(self, noun, **fields):
        return Call("PUT", url(BY_NAME[noun], self[noun]), {noun: fields})

    def subports(self, size):
        return [tagged(port, next(self._serial) + 1) for port in self.make("port", size)]

    def subnet_on(self, router):
        subnet = self.new("subnet")
        path = f"{PREFIX}/routers/{router['id']}/add_router_interface"
        self.server.admin.request("PUT", path, {"subnet_id": subnet["id"]}).ok()
        return subnet


BUILT_ON_THE_HUB = {
    "network": lambda w: {"qos_policy_id": w["qos_policy"]["id"]},
    "subnet": lambda w: {
        "network_id": w["network"]["id"],
        "subnetpool_id": w.pool["id"],
        "ip_version": 4,
        "cidr": w.cidr(),
    },
    "port": lambda w: {
        "network_id": w["network"]["id"],
        "security_groups": [w["security_group"]["id"]],
    },
    "floatingip": lambda w: {"floating_network_id": w.outside, "port_id": w.new_id("port")},
    "segment": lambda w: {"network_id": w["network"]["id"], "network_type": "geneve"},
    "network_segment_range": lambda w: {
        "network_type": "geneve",
        "project_id": unique(),
        **dict.fromkeys(("minimum", "maximum"), 10_000 + w.number()),
    },
    "security_group_rule": lambda w: {
        "security_group_id": w["security_group"]["id"],
        "direction": "ingress",
        "remote_ip_prefix": w.cidr(),
    },
    "subnetpool": lambda w: {
        "prefixes": [w.cidr(11)],
        "address_scope_id": w["address_scope"]["id"],
    },
    "rbac_policy": lambda w: grant("network", w["network"], unique()),
}


def _interfaces(w, size):
    for subnet in w.make("subnet", size):
        w.act("router", "add_router_interface", subnet_id=subnet["id"])


def _bound_ports(w, size):
    w.make("port", size, lambda w: {"binding:host_id": w.host_name, **naming_an_address(w)})


def naming_an_address(w):
    return {"fixed_ips": [{"ip_address": w.address()}]}


def on_the_outside(w):
    return {"network_id": w.outside, "subnetpool_id": None, "cidr": w.cidr(12)}


# How to add some to each collection. A new resource is one by itself.
COLLECTIONS = {
    **{
        resource.name: lambda w, size, noun=resource.name: w.make(noun, size)
        for resource in RESOURCES
        if resource.create and not is_nested(resource)
    },
    "port": _bound_ports,
    "interface": _interfaces,
    "external subnet": lambda w, size: w.make("subnet", size, on_the_outside),
    "external grant": lambda w, size: w.make(
        "rbac_policy",
        size,
        lambda w: grant("network", {"id": w.outside}, unique(), "access_as_external"),
    ),
    "subport": lambda w, size: w.act("trunk", "add_subports", sub_ports=w.subports(size)),
    "address": lambda w, size: w.act(
        "address_group", "add_addresses", addresses=[w.cidr() for _ in range(size)]
    ),
    "host": lambda w, size: [add_host(w.server) for _ in range(size)],
}
