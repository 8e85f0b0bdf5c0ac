"""A whole site powers on: 5,000 agents first report within 10 s, while a client creates ports.

Each is an Open vSwitch agent with three offers. As a real one does, it opens a connection for every
report, and beats at random. None asks for a certificate. The run outlasts `agent_down_time`, so
that an agent whose reports were lost would be seen to die.
"""

import heapq
import json
import random
import resource
import selectors
import socket
import sqlite3
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing

from benchmarks.measuring import Figure, timed, wait_for_ovn
from kaon.host.agents.heartbeat import jittered
from kaon.settings import Settings
from tests.agents.helpers import issue
from tests.support.server import Server

AGENTS = 5000
WINDOW_SECONDS = 10
RUN_SECONDS = WINDOW_SECONDS + Settings.agent_down_seconds + 5
PORTS_A_SECOND = 50
REPORT = {
    "started_at": "2030-01-01T00:00:00+00:00",
    "mappings": {"physnet0": ["br-physnet0"], "physnet1": ["br-physnet1"]},
    "resource_options": {
        "resource_provider_bandwidths": "br-physnet0:10000000:10000000,br-physnet1:1000000:1000000,"
        "rp_tunnelled:20000000:20000000"
    },
    "devices": [],
    "configurations": {"integration_bridge": "br-int", "tunnel_types": ["geneve"]},
}
# Straight from the file: through the API, watching would be a load of its own.
COUNTS = "SELECT count(*), total(resources_synced), total(NOT alive) FROM agents"


def power_on():
    with Server(ovn="managed") as server, ProcessPoolExecutor(1) as site:
        requests = [_request(issue(server.admin, f"host{number}")) for number in range(AGENTS)]
        network = server.admin.network("10.0.0.0/16")
        wait_for_ovn(server)
        reporting = site.submit(_report, server.listen, requests)
        listed, synced, dead, creates = _watch(server, network, reporting.done)
        failures = reporting.result()
        shown = server.admin.list("agent", alive=True, resources_synced=True, fields="id")

    yield Figure(f"{AGENTS:,} agents all listed, after the first report", listed, unit="s")
    yield Figure("all synced", synced, 60, "s")
    yield Figure("reports that got no 202", failures, 1, "")
    yield Figure(
        "agents dead at any time, or not synced at the end", max(dead, AGENTS - len(shown)), 1, ""
    )
    yield Figure("port create until all are synced, median", statistics.median(creates))
    yield Figure("the same, p99", statistics.quantiles(creates, n=100)[-1], 50)


def _watch(server, network, is_over):
    began = time.monotonic()
    listed = synced = float("inf")
    most_dead, creates = 0, []
    with closing(sqlite3.connect(server.state_dir / "kaon.db")) as database:
        while not is_over():
            for _ in range(PORTS_A_SECOND // 2):
                if synced == float("inf"):
                    creates.append(timed(server.admin.port, network)[0])
                time.sleep(1 / PORTS_A_SECOND)
            known, in_step, dead = database.execute(COUNTS).fetchone()
            most_dead = max(most_dead, dead)
            if known == AGENTS:
                listed = min(listed, time.monotonic() - began)
            if in_step == AGENTS:
                synced = min(synced, time.monotonic() - began)
    return listed, synced, most_dead, creates


def _request(token):
    body = json.dumps({"report": REPORT})
    return (
        f"PUT /v2.0/kaon/hosts/{token['host']}/agents/ovs HTTP/1.1\r\nHost: kaon\r\n"
        f"X-Auth-Token: {token['token']}\r\nContent-Type: application/json\r\n"
        f"Content-Length: {len(body)}\r\n\r\n{body}"
    ).encode()


def _report(listen, requests):
    """Sends on time, however slowly the server answers. Returns how many reports failed."""
    host, port = listen.split(":")
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    random.seed(0)
    began, failures = time.monotonic(), 0
    due = sorted((random.uniform(0, WINDOW_SECONDS), request) for request in requests)
    with selectors.DefaultSelector() as waiting:
        while (now := time.monotonic() - began) < RUN_SECONDS:
            while due and due[0][0] <= now:
                _, request = heapq.heappop(due)
                connection = socket.socket()
                connection.connect((host, int(port)))
                connection.sendall(request)
                waiting.register(connection, selectors.EVENT_READ, request)
            time.sleep(0.002)
            for key, _ in waiting.select(0):
                with waiting.unregister(key.fileobj).fileobj as connection:
                    failures += not connection.recv(4096).startswith(b"HTTP/1.1 202")
                heapq.heappush(due, (now + jittered(Settings.agent_down_seconds / 3), key.data))
    return failures
