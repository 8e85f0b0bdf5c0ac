"""Concurrent writes that remember what was acknowledged, and the check that none of it is lost.

KAON_SOAK=N repeats each fault N times as often.
"""

import http.client
import itertools
import os
import random
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from ipaddress import ip_address

from tests.bandwidth.helpers import EGRESS, Policy, provider_id
from tests.placement.helpers import Placement
from tests.support.client import Client, path_of, plural
from tests.support.ovn import Chassis
from tests.support.waiting import eventually

SOAK = int(os.environ.get("KAON_SOAK", "1"))
WRITERS = 4
KBPS = 10
# Longer than any wait that Kaon allows itself.
HANG_SECONDS = 25
ABSENT = None


class Workload:
    """A host that offers bandwidth, and a network whose ports each claim some of it."""

    def __init__(self, ovn):
        self.ovn = ovn
        physnet = f"net{uuid.uuid4().hex[:8]}"
        offer = "resource_provider_bandwidths=br0:10000000:10000000"
        self.host = Chassis(ovn, mappings=f"{physnet}:br0", cms_options=offer).register().host
        self._provider = provider_id(self.host, "br0")
        eventually(lambda: Placement(ovn.admin).listed(uuid=self._provider), what="the provider")
        policy = Policy.guaranteeing(ovn.admin, egress=KBPS)
        flat = {"provider:network_type": "flat", "provider:physical_network": physnet}
        self.network = ovn.admin.network("10.0.0.0/16", qos_policy_id=policy.id, **flat)

    def fields(self, noun):
        port = {"network_id": self.network["id"], "binding:host_id": self.host}
        return port if noun == "port" else {}

    @contextmanager
    def running(self, servers=None, *, servers_die=False):
        """Writes go on throughout the block. Then they are checked, and OVN must follow."""
        with Load(self.fields, servers or [self.ovn.server], servers_die).running() as load:
            yield load
        load.check(self.ovn.admin)
        self._check_invariants(self.ovn.admin)
        self.ovn.wait_until(pending=0, trouble=None, refused=[])
        self.ovn.settle()

    def _check_invariants(self, admin):
        ports = admin.list("port", network_id=self.network["id"])
        assert {port["binding:vif_type"] for port in ports} == {"ovs"}
        assert len({port["mac_address"] for port in ports}) == len(ports)
        assert Placement(admin).usage(self._provider)[EGRESS] == KBPS * len(ports)
        self._check_numbers(admin, "port", ports, _address, int(ip_address("10.0.0.2")))
        tunnelled = admin.list("network", {"provider:network_type": "geneve"})
        self._check_numbers(admin, "network", tunnelled, lambda n: n["provider:segmentation_id"], 1)

    def _check_numbers(self, admin, noun, items, number_of, first):
        """Numbers are given lowest first, so one that has leaked is a gap that nothing fills."""
        held = [number_of(item) for item in items]
        assert len(set(held)) == len(held), f"two {plural(noun)} share a number"
        last = max(held, default=first) + 1
        free = set(range(first, last + 1)).difference(held)
        added = admin.create_many(noun, [self.fields(noun)] * len(free))
        assert set(map(number_of, added)) == free


def _address(port):
    [fixed_ip] = port["fixed_ips"]
    return int(ip_address(fixed_ip["ip_address"]))


class Load:
    """Each object has a name of its own, and its description tells which write it last got."""

    def __init__(self, fields, servers, servers_die=False):
        self._fields, self._servers, self._servers_die = fields, servers, servers_die
        self.stopping = threading.Event()
        self.writers = []
        self.outcomes = []
        self._done_by = Counter()
        self._prefix = uuid.uuid4().hex
        self._numbers = itertools.count()
        # The descriptions that each may have: two, if a request's outcome is not known.
        self._possible = {}
        self._bulks = []

    @contextmanager
    def running(self):
        with ThreadPoolExecutor(WRITERS) as pool:
            self.writers = [pool.submit(self.write, number) for number in range(WRITERS)]
            try:
                self._every_writer_progresses()
                yield self
                self._every_writer_progresses()
            finally:
                self.stopping.set()
        for writer in self.writers:
            writer.result()

    def count(self, outcome):
        return Counter(self.outcomes)[outcome]

    def progress(self, outcome="done", more=12):
        """Until that many more requests have ended so."""
        wanted = self.count(outcome) + more
        self._until(lambda: self.count(outcome) >= wanted, f"{more} more to end as {outcome}")

    def _every_writer_progresses(self):
        """So every server serves, though one may recover later than another."""
        wanted = {number: self._done_by[number] + 2 for number in range(WRITERS)}
        self._until(lambda: all(self._done_by[w] >= n for w, n in wanted.items()), "each writer")

    def _until(self, condition, what):
        def reached():
            for writer in self.writers:
                if writer.done():
                    writer.result()
            return condition()

        eventually(reached, 60, what)

    def write(self, number):
        server, chance = self._servers[number % len(self._servers)], random.Random(number)
        own = []
        while not self.stopping.wait(0.03):
            if not own or chance.random() < 0.5:
                noun = chance.choice(["port", "port", "network"])
                own += (made := self._create(server, noun, chance.choice([1, 1, 3])))
                self._done_by[number] += bool(made)
                continue
            noun, item = own.pop(chance.randrange(len(own)))
            path, names = path_of(noun, item["id"]), [item["name"]]
            if chance.random() < 0.5:
                self._send(server, "DELETE", path, None, names, ABSENT)
                continue
            fields = {"description": self._unique(), "admin_state_up": chance.random() < 0.5}
            if self._send(server, "PUT", path, {noun: fields}, names, fields["description"]):
                own.append((noun, item))

    def check(self, admin):
        items = admin.list("port") + admin.list("network")
        ours = [item for item in items if item["name"].startswith(self._prefix)]
        found = {item["name"]: item["description"] for item in ours}
        assert len(found) == len(ours), "a request was carried out twice"
        wrong = {n: (found.get(n), p) for n, p in self._possible.items() if found.get(n) not in p}
        assert not wrong
        for names in self._bulks:
            assert len({name in found for name in names}) == 1, "half of a bulk was made"

    def _unique(self):
        return f"{self._prefix}-{next(self._numbers)}"

    def _create(self, server, noun, count):
        names = [self._unique() for _ in range(count)]
        self._possible |= {name: {ABSENT} for name in names}
        items = [self._fields(noun) | {"name": n, "description": "new"} for n in names]
        reply = self._send(server, "POST", path_of(noun), {plural(noun): items}, names, "new")
        if not reply:
            self._bulks.append(names)
        return [(noun, item) for item in reply.body[plural(noun)]] if reply else []

    def _send(self, server, method, path, body, names, result):
        """The reply, if the write was acknowledged."""
        outcome, reply = self._request(server, method, path, body)
        for name in names:
            if outcome == "done":
                self._possible[name] = {result}
            elif outcome == "cut off" or b"whether the change was made" in reply.raw:
                self._possible[name].add(result)
        self.outcomes.append(outcome)
        return reply if outcome == "done" else None

    def _request(self, server, method, path, body):
        # A client of its own, which has no idle connection and so never sends anything twice.
        client = Client(server.origin, server.admin.token)
        started = time.monotonic()
        try:
            reply = client.request(method, path, body, {"Connection": "close"})
        except (OSError, http.client.HTTPException) as error:
            if not self._servers_die or isinstance(error, TimeoutError):
                raise
            return "cut off", None
        assert time.monotonic() - started < HANG_SECONDS
        if reply.status == 503:
            assert int(reply.headers["Retry-After"]) > 0
            return "refused", reply
        reply.ok()
        return "done", reply
