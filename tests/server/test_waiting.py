"""Clients that stall and requests that wait hold up nobody else. Nothing here is timed."""

import ctypes
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import psutil
import pytest

from kaon import turns
from kaon.rest import transfers
from kaon.rest.transfers import MAX_BYTES, MIB
from kaon.server.serve import THREADS
from tests.support import tls
from tests.support.client import Client
from tests.support.crowds import LOGIN, Crowd, networks_locked, request_bytes
from tests.support.server import Server
from tests.support.waiting import eventually

NETWORKS = "/v2.0/networks"
HALF_A_HEAD = b"GET /healthz HTTP/1.1\r\nHost: kaon\r\nX-Slow: "
HALF_A_LOGIN = request_bytes("POST", LOGIN, body=b'{"auth": "', length=10_000)


@contextmanager
def serving(client_timeout, *arguments, **options):
    config = f"[kaon]\nclient_timeout = {client_timeout}\ntrusted_proxies = 127.0.0.1"
    server = Server(*arguments, config=config, **options)
    server.launcher = ["prlimit", "--nofile=1024:"]  # as in a usual shell
    with server:
        server.quiet = server.project("member")
        [server.worker] = [
            child
            for child in psutil.Process(server.process.pid).children()
            if any(line.status == psutil.CONN_LISTEN for line in child.net_connections("tcp"))
        ]
        yield server
        assert "Traceback" not in server.log


@pytest.fixture(scope="module")
def patient():
    with serving(60) as server:
        yield server


@pytest.fixture(scope="module")
def impatient():
    with serving(2) as server:
        yield server


def is_served(server):
    """On new connections: health, a login, a write and a read."""
    Client(server.origin).request("GET", "/healthz").ok()
    names = ("OS_USERNAME", "OS_PASSWORD", "OS_PROJECT_NAME")
    Client.login(server.origin, *(server.openrc[name] for name in names))
    quiet = Client(server.origin, server.quiet.token)
    network = quiet.network()
    return quiet.show("network", network) == network


def held_open(server, crowd):
    """How many of the crowd's connections the worker still has."""
    ports = {line.getsockname()[1] for line in crowd.sockets}
    return sum(
        bool(line.raddr and line.raddr.port in ports)
        for line in server.worker.net_connections("tcp")
    )


def with_a_long_list(server):
    """A new project's request for a list that no socket's buffer holds, and the list's size."""
    owner = server.project("member")
    text = "\N{GRINNING FACE}" * 255
    for _ in range(4):
        owner.create_many("address_scope", [{"ip_version": 4, "name": text}] * 1000)
    path = "/v2.0/address-scopes"
    size = len(owner.request("GET", path).raw)
    return owner, request_bytes("GET", path, owner.token), size


def test_a_thousand_stalled_heads_take_no_thread(patient):
    threads = patient.worker.num_threads()
    with Crowd(patient).add(1100, HALF_A_HEAD) as crowd:
        assert is_served(patient)
        assert crowd.closed() == 0
        assert patient.worker.num_threads() < threads + 10


def test_a_thousand_stalled_bodies_hold_up_nobody_and_few_are_waited_for(patient):
    kept = transfers.PARTY_SLOW_BODIES
    with Crowd(patient).add(1000, HALF_A_LOGIN) as crowd:
        assert is_served(patient)
        eventually(lambda: crowd.closed() == 1000 - kept)
        assert patient.worker.num_threads() < 1000
        assert is_served(patient)
        assert crowd.closed() == 1000 - kept


def test_behind_a_balancer_each_address_has_its_own_places(patient):
    def sent_by(address):
        return HALF_A_LOGIN.replace(b"Host:", b"X-Forwarded-For: %s\r\nHost:" % address)

    kept = transfers.PARTY_SLOW_BODIES
    with Crowd(patient) as greedy, Crowd(patient) as other:
        eventually(greedy.add(kept + 1, sent_by(b"192.0.2.1")).closed)
        other.add(1, sent_by(b"192.0.2.2"))
        greedy.add(1, sent_by(b"192.0.2.1"))
        eventually(lambda: greedy.closed() == 2)  # so the other has been found slow too
        other.sockets[0].sendall(b" " * 10_000)
        assert eventually(other.statuses) == {400: 1}


def test_a_refusal_that_leaves_a_large_body_unread_announces_the_close(patient):
    head = request_bytes("POST", NETWORKS, "expired", length=300_000)
    with Crowd(patient).add(1, head) as crowd:
        reply = crowd.sockets[0].recv(4096).lower()
    assert reply.startswith(b"http/1.1 401")
    assert b"connection: close" in reply
    read = patient.quiet.request("POST", NETWORKS, b"{}".rjust(300_000))
    assert (read.status, read.headers.get("Connection")) == (400, None)


def test_a_thousand_stalled_handshakes_hold_up_nobody_and_are_dropped(tmp_path):
    start_of_a_hello = bytes([22, 3, 1, 2, 0, 1])
    with serving(60, *tls.flags(tmp_path)) as server, Crowd(server) as crowd:
        crowd.add(1000, start_of_a_hello)
        assert is_served(server)
        assert crowd.closed() < 1000
        eventually(lambda: crowd.closed() == 1000, 60)


@pytest.mark.parametrize("start", [b"", HALF_A_HEAD, HALF_A_LOGIN], ids=["idle", "head", "body"])
def test_a_trickle_does_not_keep_a_connection(impatient, start):
    with Crowd(impatient).add(20, start) as crowd:
        eventually(lambda: (start and crowd.trickle()) or crowd.closed() == 20)


def test_a_body_that_is_late_but_in_time_is_served(patient):
    whole = request_bytes("POST", NETWORKS, patient.quiet.token, {"network": {}})
    extra = transfers.PARTY_SLOW_BODIES + 1
    with Crowd(patient).add(1, whole[:-3]) as late, Crowd(patient) as others:
        eventually(others.add(extra, HALF_A_LOGIN).closed)  # so both have been found slow
        late.sockets[0].sendall(whole[-3:])
        assert eventually(late.statuses) == {201: 1}


def test_a_pause_of_the_workers_own_makes_no_body_late(monkeypatch):
    def read(_):
        time.sleep(0.01)  # until the request waits
        ctypes.PyDLL(None).usleep(1_200_000)  # which keeps the interpreter from every thread
        time.sleep(0.01)
        return b"{}"

    monkeypatch.setattr(transfers, "PROMPT_SECONDS", 1)
    monkeypatch.setattr(transfers, "SLOW_BODIES", 0)
    request = SimpleNamespace(content_length=2, env={}, stream=SimpleNamespace(read=read))
    assert transfers.Transfers(60).receive(request, "party", has_token=True) == b"{}"


def test_half_a_body_is_not_taken_for_the_whole(patient):
    member = patient.project("member")
    unfinished = request_bytes("POST", NETWORKS, member.token, {"network": {}}, length=100)
    with Crowd(patient).add(1, unfinished) as crowd:
        crowd.sockets[0].shutdown(socket.SHUT_WR)
        eventually(crowd.closed)
    assert member.list("network") == []


def test_unread_replies_are_bounded_for_their_project_alone(patient):
    owner, listing, size = with_a_long_list(patient)
    fitting = transfers.PARTY_UNREAD_BYTES // size + 1
    with Crowd(patient) as crowd:
        for count in range(1, fitting + 1):
            crowd.add(1, listing)
            eventually(lambda n=count: crowd.statuses()[200] == n)
        crowd.add(20, listing)
        assert is_served(patient)
        assert crowd.statuses() == {200: fitting}
    assert owner.list("network") == []


def test_a_client_that_does_not_read_is_dropped(impatient):
    _, listing, _ = with_a_long_list(impatient)
    with Crowd(impatient).add(3, listing) as crowd:
        eventually(lambda: crowd.statuses() == {200: 3})
        eventually(lambda: held_open(impatient, crowd) == 0)


def test_huge_logins_are_refused_unread(patient):
    huge = request_bytes("POST", LOGIN, body=b"[" + b"{}," * (MAX_BYTES // 3 - 1) + b"0]")
    before = patient.worker.memory_info().rss
    with Crowd(patient).add(16, huge) as crowd:
        eventually(lambda: crowd.closed() == 16)
        assert crowd.statuses().keys() <= {413}
    assert patient.worker.memory_info().rss < before + 16 * MIB


def test_large_bodies_are_bounded_in_sum_and_for_each_project(patient):
    def offer(crowd, member, count):
        """The server asks for a body, with a 100, only when it has room for it."""
        head = request_bytes("POST", NETWORKS, member.token, length=MAX_BYTES)
        crowd.add(count, head.replace(b"Host:", b"Expect: 100-continue\r\nHost:"))

    def large():
        return patient.quiet.request("POST", NETWORKS, b'{"network": {}}'.rjust(MAX_BYTES)).status

    room = transfers.BODY_BYTES // MAX_BYTES
    with Crowd(patient) as crowd:
        offer(crowd, patient.project("member"), 2 * room)
        eventually(crowd.statuses)
        assert [large() for _ in range(room + 1)] == [201] * (room + 1)
        assert crowd.statuses() == {100: 1}
        for _ in range(room):
            offer(crowd, patient.project("member"), 2)
        eventually(lambda: crowd.statuses()[100] >= room)
        assert is_served(patient)
        assert crowd.statuses() == {100: room}
    assert large() == 201


def test_reads_health_and_logins_pass_writes_that_wait_for_a_lock(new_database):
    with serving(60, database=new_database()) as server, Crowd(server) as writes:
        quiet, busy, new = server.quiet, server.project("member"), server.project("member")
        network = quiet.network()
        with Crowd(server) as writing_reads, ThreadPoolExecutor(1) as pool:
            with networks_locked(server):
                # A project's first list of them makes its default group.
                writing_reads.add(8, request_bytes("GET", "/v2.0/security-groups", new.token))
                create = request_bytes("POST", NETWORKS, busy.token, {"network": {"mtu": 1}})
                writes.add(8, request_bytes("POST", NETWORKS, busy.token, {"network": {}}))
                writes.add(THREADS + 50, create)
                eventually(lambda: writes.statuses()[429] >= THREADS + 50 - turns.MAX_WAITING)
                # The queue is full, but it is the busy project that has to make room.
                quiets = pool.submit(quiet.network)
                assert quiet.show("network", network) == network
                assert new.list("network") == []
                Client(server.origin).request("GET", "/healthz").ok()
                names = ("OS_USERNAME", "OS_PASSWORD", "OS_PROJECT_NAME")
                Client.login(server.origin, *(server.openrc[name] for name in names))
                assert not quiets.done()
                assert writes.statuses()[201] == 0
            quiets.result()
            eventually(lambda: writing_reads.statuses() == {200: 8})
        eventually(lambda: writes.statuses().total() == len(writes.sockets))
        assert writes.statuses().keys() <= {201, 400, 429}


def test_parties_are_served_in_rotation():
    lane, served = turns.Lane("others", 1, 1), []

    def work(party):
        with turns.Turn(lane, party):
            served.append(party)

    with ThreadPoolExecutor(8) as pool, turns.Turn(lane, "first"):
        for count, party in enumerate("aaaaabbc", 1):
            pool.submit(work, party)
            eventually(lambda n=count: sum(map(len, lane._queues.values())) == n)
    assert "".join(served) == "abcabaaa"
