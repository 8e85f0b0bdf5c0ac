"""Routed networks as Placement and Nova see them."""

import json
import uuid
from http.server import BaseHTTPRequestHandler
from itertools import count

from kaon.networking.model.segments import PUBLISHED_SEGMENTS
from kaon.networking.subjects.segments import offers
from kaon.placement import providers
from tests.support.nova import StandIn
from tests.support.waiting import eventually


def wait_until_published(database):
    """Until the chore has nothing more to write to the built-in Placement, without a Nova."""

    def is_done(tx):
        wanted = offers.load(tx)
        recorded = {each.id: set(each.hosts) for each in PUBLISHED_SEGMENTS.find(tx)}
        everything = providers.everything(tx) if wanted else []
        by_id, by_name = {p.id: p for p in everything}, {p.name: p for p in everything}
        return recorded == {key: offer.hosts for key, offer in wanted.items()} and all(
            (found := by_id.get(key))
            and found.inventories == offer.inventories
            and found.aggregates
            and all(found.aggregates & by_name[h].aggregates for h in offer.hosts & by_name.keys())
            for key, offer in wanted.items()
        )

    eventually(lambda: database.read(is_done), what="the segments' providers")


class Rack:
    """A segment on a physnet of its own, and what `placement` has of it."""

    def __init__(self, admin, placement, network=None):
        self.admin, self.placement, self.physnet = admin, placement, uuid.uuid4().hex
        flat = {"network_type": "flat", "physical_network": self.physnet}
        if network:
            admin.create("segment", flat, network_id=network["id"])
        self.network = network or admin.network(**{f"provider:{k}": v for k, v in flat.items()})
        [self.segment] = admin.list("segment", physical_network=self.physnet)
        self.id = self.segment["id"]
        self.name = f"Neutron segment id {self.id}"

    def subnet(self, cidr, **fields):
        return self.admin.subnet(self.network, cidr, segment_id=self.id, **fields)

    def part(self, name):
        reply = self.placement.call("GET", f"/resource_providers/{self.id}/{name}")
        return reply.ok()[name] if reply.status != 404 else None

    @property
    def addresses(self):
        """The total, and how many are free."""
        found = (self.part("inventories") or {}).get("IPV4_ADDRESS")
        return found and (found["total"], found["total"] - found["reserved"])

    @property
    def members(self):
        """The hosts' providers that Nova's filter would allow."""
        if aggregates := self.part("aggregates"):
            return set(self.placement.listed(member_of=f"in:{','.join(aggregates)}")) - {self.id}
        return None

    @property
    def exists(self):
        return bool(self.placement.listed(uuid=self.id))

    def wait_for(self, **expected):
        def now():
            return {name: getattr(self, name) for name in expected}

        try:
            eventually(lambda: now() == expected)
        except AssertionError:
            assert now() == expected


class _Exchange(BaseHTTPRequestHandler):
    def serve(self):
        sent = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        assert self.headers["OpenStack-API-Version"] == "compute 2.41"
        self.server.calls.append(f"{self.command} {self.path}")
        status, body = self.server.answer(self.command, self.path.split("/")[2:], sent)
        content = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_DELETE = serve

    def log_message(self, *_):
        pass


class NovaAggregates(StandIn):
    """Answers as Nova does, but mirrors nothing into Placement, as when that has failed."""

    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = _Exchange
        self.aggregates, self.hosts, self.calls, self._ids = {}, set(), [], count(1)

    def add(self, name, *hosts):
        key = next(self._ids)
        made = {"id": key, "uuid": str(uuid.uuid4()), "name": name, "hosts": list(hosts)}
        self.aggregates[str(key)] = made
        return made

    def named(self, name):
        return next((each for each in self.aggregates.values() if each["name"] == name), None)

    def answer(self, method, path, sent):
        match method, path, sent:
            case _ if self.outage:
                return self.outage, {}
            case "GET", ["os-services?binary=nova-compute"], _:
                return 200, {"services": [{"host": host} for host in self.hosts]}
            case "GET", ["os-aggregates"], _:
                return 200, {"aggregates": list(self.aggregates.values())}
            case "POST", ["os-aggregates"], {"aggregate": {"name": name}}:
                return (409, {}) if self.named(name) else (200, {"aggregate": self.add(name)})
            case "POST", [_, key, "action"], {"add_host": {"host": host}} if host in self.hosts:
                self.aggregates[key]["hosts"].append(host)
                return 200, {}
            case "POST", [_, key, "action"], {"remove_host": {"host": host}}:
                self.aggregates[key]["hosts"].remove(host)
                return 200, {}
            case "DELETE", [_, key], _:
                return (
                    (400, {}) if self.aggregates[key]["hosts"] else (200, self.aggregates.pop(key))
                )
        return 404, {}
