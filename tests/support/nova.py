"""Nova's part in a port's life: a stand-in for its events API, and its requests for bindings."""

import json
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.waiting import eventually

PLUGGED, UNPLUGGED = "network-vif-plugged", "network-vif-unplugged"
CHANGED, DELETED = "network-changed", "network-vif-deleted"


def of_new_server():
    return {"device_id": str(uuid.uuid4()), "device_owner": "compute:nova"}


class Bindings:
    """Of one port. The methods that write return the Reply."""

    def __init__(self, client, port):
        self._client, self.path = client, f"/v2.0/ports/{port['id']}/bindings"

    def statuses(self, query=""):
        listed = self._client.request("GET", self.path + query).ok()["bindings"]
        return {binding["host"]: binding["status"] for binding in listed}

    def show(self, host):
        return self._client.request("GET", f"{self.path}/{host}")

    def create(self, host, **fields):
        return self._client.request("POST", self.path, {"binding": {"host": host, **fields}})

    def update(self, host, /, **fields):
        return self._client.request("PUT", f"{self.path}/{host}", {"binding": fields})

    def activate(self, host):
        return self._client.request("PUT", f"{self.path}/{host}/activate")

    def delete(self, host):
        return self._client.request("DELETE", f"{self.path}/{host}")


class _Exchange(BaseHTTPRequestHandler):
    def do_POST(self):
        events = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["events"]
        status, body = 404, {}
        if self.path == "/v2.1/os-server-external-events":
            status, body = self.server.take(events, self.headers["X-Auth-Token"])
        content = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


class StandIn(ThreadingHTTPServer):
    """A context manager. `codes` are by server; `outage` is a status for whole requests."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Exchange)
        self.url = f"http://127.0.0.1:{self.server_port}/v2.1"
        self.codes, self.outage = {}, None
        self.batches, self.tokens, self.taken = [], [], []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def take(self, events, token):
        outage = self.outage
        judged = [event | {"code": self.codes.get(event["server_uuid"], 200)} for event in events]
        self.tokens.append(token)
        self.batches.append(events)
        if outage:
            return outage, {}
        self.taken += [event for event in judged if event["code"] == 200]
        return 200 if {event["code"] for event in judged} == {200} else 207, {"events": judged}

    def offered(self, port):
        """The names of the port's events, refused ones too."""
        return [e["name"] for batch in self.batches for e in batch if e["tag"] == port["id"]]

    def heard(self, port):
        return [event["name"] for event in self.taken if event["tag"] == port["id"]]

    def wait_for(self, port, name, times=1):
        eventually(lambda: self.heard(port).count(name) >= times, what=f"{name}, {times} times")


@contextmanager
def in_catalog(admin):
    """Yields a stand-in, which is the cloud's compute service until the block ends."""
    with StandIn() as nova:
        service = admin.request("POST", "/identity/v3/services", {"service": {"type": "compute"}})
        service_id = service.ok()["service"]["id"]
        endpoint = {"service_id": service_id, "interface": "public", "url": nova.url}
        admin.request("POST", "/identity/v3/endpoints", {"endpoint": endpoint}).ok()
        try:
            yield nova
        finally:
            admin.request("DELETE", f"/identity/v3/services/{service_id}").ok()
