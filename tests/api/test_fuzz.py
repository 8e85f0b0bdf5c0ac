"""Whatever a client sends, the answer is never a 500.

Each test's choices follow from SEED and its name, so the two databases get different ones.
"""

import random
import re
from dataclasses import replace
from functools import partial
from urllib.parse import quote, urlencode

import pytest

from kaon.networking.api.assembly import RESOURCES
from kaon.networking.crud import filters, listing
from tests.api.helpers import pool, provider
from tests.api.samples import (
    DISTINCT,
    Call,
    World,
    accepts,
    creation,
    home,
    name_of,
    url,
    writable,
)
from tests.support.server import Server

SEED = 1

TEXTS = [
    *["", " ", "a", "*", "%", "%s", "{0}", "'\"\\;--", "a,b", "a=b", "../..", "a\nb", "\x7f"],
    *["é", "İß", "\u202e", "😀" * 255, "\u0663", "x" * 256, "x" * 5000, "a." * 126, "a.", "."],
    *["true", "null", "NaN", "-1", "1e3", "4", "6", "9" * 30, "9" * 5000, "0001-01-01T00:00+23:00"],
    *["0.0.0.0", "10.0.0.0", "10.0.0.1", "10.0.0.9", "255.255.255.255", "::", "::ffff:10.0.0.9"],
    *["0.0.0.0/0", "10.0.0.0/31", "10.0.0.7/32", "255.255.255.252/30", "10.0.0.0/255.0.0.0"],
    *["::/0", "::/64", "fd00::/64", "fd00::/128", "fe80::1%eth0", "::ffff:10.0.0.0/120"],
    *["fa:16:3e:00:00:01", "00000000-0000-0000-0000-000000000000", "PARENT", "default"],
    *["vlan", "flat", "gre", "slaac", "dhcpv6-stateful", "icmp", "tcp", "IPv6", "direct"],
    *["network:router_interface", "compute:nova", "access_as_external", "subnetpool"],
]
SCALARS = [*TEXTS, None, True, False, 0, 1, 1.5, 1e308, -(2**63) - 1, 10**30]
SCALARS += [2**bits + step for bits in (7, 12, 16, 24, 31, 32, 63) for step in (-1, 0)]
RECORDS = [
    *({"ip_address": text} for text in ("10.0.0.9", "0.0.0.0/0", "::", 5)),
    *(pool(*ends) for ends in [("10.0.0.9", "::1"), ("::", "::"), ("10.0.0.2", "10.0.0.2")]),
    {"destination": "::/0", "nexthop": "10.0.0.1"},
    {"destination": "0.0.0.0/0", "nexthop": "0.0.0.0"},
    *({"opt_name": name, "opt_value": text} for name in ("121", "mtu") for text in ("", None, "é")),
    *(provider(*given) for given in [("vlan",), ("flat", "a", 0), ("gre", None, 2**32)]),
    *({key: None} for key in ("subnet_id", "network_id", "a")),
    {},
]
VALUES = [*SCALARS, *RECORDS, [], [[]], [{}, {}], *([item] for item in [*SCALARS, *RECORDS])]

APIS = sorted({endpoint.path.split("/")[1] for endpoint in DISTINCT})


@pytest.fixture(scope="module")
def server(new_database):
    """One of its own: what gets through here is shared, default or otherwise in everyone's way."""
    with Server("--workers", "2", database=new_database()) as server:
        yield server


@pytest.fixture
def dice(request):
    return random.Random(f"{SEED} {request.node.name}")


@pytest.fixture
def send(server, admin):
    def send(call, headers=None, client=admin):
        reply = call.by(client, {"OpenStack-API-Version": "placement latest", **(headers or {})})
        assert reply.status != 500, f"{str(call)[:1000]} {headers}\n{server.log[-1500:]}"
        return reply

    return send


def some(dice, items, count):
    return dice.sample(items, min(count, len(items)))


def mutations(dice, document):
    """The document with one part or another replaced."""
    yield from (dice.choice(VALUES), dice.choice(TEXTS))
    if isinstance(document, dict):
        for key, part in document.items():
            yield from (document | {key: changed} for changed in mutations(dice, part))
    elif isinstance(document, list) and document:
        yield from ([changed] for changed in mutations(dice, document[0]))


@pytest.mark.parametrize("resource", RESOURCES, ids=name_of)
def test_a_parser_either_takes_a_value_or_says_why_not(resource):
    for field in resource.fields:
        assert {accepts(field, value) for value in VALUES} != {True}, field.name


@pytest.mark.parametrize(
    ("resource", "verb"),
    [
        pytest.param(resource, verb, id=f"{verb}-{resource.name}")
        for resource in RESOURCES
        for verb in ("create", "update")
        if getattr(resource, verb)
    ],
)
def test_odd_values_that_pass_the_parsers(server, admin, send, dice, resource, verb):
    world, noun = World(server, admin), resource.name
    choices = {f.name: [v for v in VALUES if accepts(f, v)] for f in writable(resource, verb)}
    choices = {name: values for name, values in choices.items() if values}
    alone = [{name: value} for name, values in choices.items() for value in some(dice, values, 1)]
    together = [
        {name: dice.choice(choices[name]) for name in some(dice, list(choices), 3)}
        for _ in range(len(choices))
    ]
    sample = world.fields(noun) if verb == "create" else {}
    for fields in alone + together:
        if verb == "update":
            send(Call("PUT", url(resource, world[noun]), {resource.member: fields}))
        elif (reply := send(creation(resource, sample | fields))).status == 201:
            send(Call("DELETE", url(resource, sample | reply.body[resource.member])))


@pytest.mark.parametrize("resource", RESOURCES, ids=name_of)
def test_odd_filters_and_paging(server, admin, send, dice, resource):
    item = World(server, admin)[resource.name]
    for name in [*filters.available(resource), *sorted(listing.CONTROLS)]:
        query = urlencode(
            {"limit": 2, name: dice.sample(TEXTS, dice.choice([1, 1, 2]))}, doseq=True
        )
        send(Call("GET", f"{home(resource, item)}?{query}"))
    for name in resource.by_name:
        query = {"sort_key": name, "sort_dir": "desc", "limit": 1, "marker": item["id"]}
        send(Call("GET", f"{home(resource, item)}?{urlencode(query | {'fields': name})}"))


@pytest.mark.parametrize("api", APIS)
def test_odd_paths_queries_headers_and_bodies_on_every_route(server, admin, send, dice, api):
    world = World(server, admin)
    headers = "If-Match", "X-Service-Token", "X-Subject-Token", "Content-Type", "Accept"
    names = "name", "limit", "marker", "enabled", "fields", "ip_version", "user.id"
    # Deletes go last, so that the others find their objects.
    for endpoint in sorted(DISTINCT, key=lambda endpoint: endpoint.method == "DELETE"):
        if endpoint.path.split("/")[1] != api:
            continue
        call = world.call(endpoint)
        send = partial(send, client=world.host if endpoint.is_for_hosts else admin)
        if "{" in endpoint.path:
            odd = quote(dice.choice(TEXTS), safe="") + dice.choice(["", "", "%00", "%ff"])
            send(replace(call, path=re.sub(r"{[^}]*}", odd, endpoint.path)))
        if endpoint.method in ("POST", "PUT", "PATCH"):
            for body in mutations(dice, call.body):
                send(replace(call, body=body))
        query = urlencode({name: dice.choice(TEXTS) for name in dice.sample(names, 2)})
        send(replace(call, path=f"{call.path}?{query}"))
        send(call, {dice.choice(headers): dice.choice(TEXTS).replace("\n", "").encode()})
