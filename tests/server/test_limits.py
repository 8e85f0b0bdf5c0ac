"""The limits on wrong passwords, and the lack of one on lists.

Each test comes from addresses of its own, behind a proxy.
"""

import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from ipaddress import IPv4Address
from itertools import count

import pytest

from kaon.identity import failures, throttle
from kaon.networking.crud.resource import MAX_BULK
from tests.support.client import Client
from tests.support.server import Server

BURST = failures.AS_ONE_USER[0]
_addresses = (str(IPv4Address("192.0.2.1") + n) for n in count())


@pytest.fixture(scope="module")
def proxied():
    with Server(config="[kaon]\ntrusted_proxies = 127.0.0.1, 10.0.0.0/8") as server:
        yield server


def new_user(server):
    user = {"name": uuid.uuid4().hex, "password": "right"}
    return server.admin.request("POST", "/identity/v3/users", {"user": user}).ok()["user"]


def log_in(client, name, password, source):
    user = {"name": name, "domain": {"id": "default"}, "password": password}
    auth = {"identity": {"methods": ["password"], "password": {"user": user}}}
    headers = {"X-Forwarded-For": source}
    return client.request("POST", "/identity/v3/auth/tokens", {"auth": auth}, headers)


def until_refused(attempt, at_least):
    """The first 429. More than `at_least` may pass, since the allowance grows back meanwhile."""
    for number in range(10 * at_least):
        reply = attempt(number)
        if reply.status == 429:
            assert number >= at_least
            return reply
        assert reply.status == 401
    raise AssertionError("no limit was reached")


def test_a_guesser_is_stopped_and_the_user_elsewhere_is_not(proxied):
    client, user, source = Client(proxied.origin), new_user(proxied), next(_addresses)
    assert log_in(client, user["name"], "right", source).status == 201

    def guess(number):  # nor does it help to vary the name, or to claim other addresses
        name = user["name"].upper() if number % 2 else user["name"]
        return log_in(client, name, "wrong", f"198.51.100.{number}, {source}, 10.0.0.1")

    refusal = until_refused(guess, BURST)
    assert 1 <= int(refusal.headers["Retry-After"]) <= 6
    assert f"Too many failed logins came from {source}" in refusal.message
    assert log_in(client, user["name"], "right", source).status == 429
    change = {"user": {"original_password": "right", "password": "new"}}
    path = f"/identity/v3/users/{user['id']}/password"
    assert client.request("POST", path, change, {"X-Forwarded-For": source}).status == 429
    assert log_in(client, user["name"], "right", next(_addresses)).status == 201
    assert log_in(client, new_user(proxied)["name"], "right", source).status == 201


def test_an_unknown_user_is_limited_alike_and_so_is_a_whole_ipv6_subnet(proxied):
    client = Client(proxied.origin)
    until_refused(lambda n: log_in(client, "nobody", "wrong", f"2001:db8::{n + 1}"), BURST)


def test_a_header_from_anyone_but_a_trusted_proxy_is_not_believed(server):
    client, name = Client(server.origin), uuid.uuid4().hex
    refusal = until_refused(lambda n: log_in(client, name, "wrong", f"192.0.2.{n}"), BURST)
    assert "from 127.0.0.1" in refusal.message


def test_servers_and_their_workers_share_the_count(new_database):
    def guess(server):  # on a new connection, which any worker may get
        return log_in(Client(server.origin), "nobody", "wrong", "")

    with (
        Server(database=new_database()) as first,
        Server("--workers", "2", database=first.database) as second,
    ):
        until_refused(lambda _: guess(first), BURST)
        statuses = Counter(guess(second).status for _ in range(BURST))
    # With counts of their own they would allow every one of these. One grows back in 6 s.
    assert statuses[429] > BURST / 2


def test_many_names_from_one_address_are_stopped_and_hold_up_no_known_user(proxied):
    client, user, source = Client(proxied.origin), new_user(proxied), next(_addresses)
    assert log_in(client, user["name"], "right", source).status == 201

    def attempt(number):
        name, password = (user["name"], "right") if number % 10 == 0 else (f"u{number}", "wrong")
        reply = log_in(client, name, password, source)
        return password, reply.status, reply.status == 429 and reply.message[:15]

    seen = Counter()
    with ThreadPoolExecutor(2 * throttle.MAX_WAITING) as pool:
        seen.update(pool.map(attempt, range(100)))
    assert seen["wrong", 429, "Too many logins"] > 0
    for number in range(100, 1000):
        seen[attempt(number)] += 1
        if seen["wrong", 429, "Too many failed"] > 10:
            break
    assert seen["wrong", 429, "Too many failed"] > 10
    assert seen["wrong", 401, False] >= failures.AS_ANY_USERS[0]
    assert {status for password, status, _ in +seen if password == "right"} == {201}


def test_a_list_without_a_limit_is_whole(proxied):
    made = proxied.admin.create_many("address_scope", [{"ip_version": 4}] * MAX_BULK)
    made.append(proxied.admin.create("address_scope", ip_version=6))
    listed = proxied.admin.request("GET", "/v2.0/address-scopes").ok()
    assert list(listed) == ["address_scopes"]
    assert {scope["id"] for scope in listed["address_scopes"]} == {scope["id"] for scope in made}


def test_a_remembered_password_ends_with_its_change(proxied):
    client, user, source = Client(proxied.origin), new_user(proxied), next(_addresses)
    path = f"/identity/v3/users/{user['id']}"
    for change in {"enabled": False}, {"enabled": True, "password": "another"}:
        proxied.admin.request("PATCH", path, {"user": {"enabled": True}}).ok()
        assert log_in(client, user["name"], "right", source).status == 201
        proxied.admin.request("PATCH", path, {"user": change}).ok()
        assert log_in(client, user["name"], "right", source).status == 401
