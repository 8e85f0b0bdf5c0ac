"""The metadata service, as guests and Nova see it.

Every request goes to these documentation addresses. The machine that runs the tests may be a
cloud's guest itself, and the well-known ones would then lead to that cloud.
"""

import hmac
import http.client
import json
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil

from kaon.lab import nodes
from kaon.state import StateDir
from tests.support.probe import DEVICE, FAMILY

ADDRESSES = {4: "192.0.2.254", 6: "2001:db8::254"}
CONFIG = f"""[kaon]
metadata = true
metadata_address = {ADDRESSES[4]}
metadata_address_v6 = {ADDRESSES[6]}
"""
META_DATA = "/openstack/latest/meta_data.json"
SECRET = "shared secret"
AGENT = "neutron-ovn-metadata-agent"


def connect(guest, version=4, source=None, seconds=10, source_port=0):
    stream = guest.socket(FAMILY[version], socket.SOCK_STREAM)
    try:
        stream.settimeout(seconds)
        if source and source.startswith("fe80"):
            stream.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, DEVICE.encode())
        if source:
            stream.bind((source, source_port))
        stream.connect((ADDRESSES[version], 80))
    except OSError:
        stream.close()
        raise
    return stream


def exchange(stream, path=META_DATA, method="GET", **request):
    """The status and the body."""
    client = http.client.HTTPConnection(ADDRESSES[4])
    client.sock, client.auto_open = stream, 0
    client.request(method, path, **request)
    reply = client.getresponse()
    return reply.status, reply.read()


def ask(guest, path=META_DATA, version=4, source=None, **request):
    with connect(guest, version, source) as stream:
        return exchange(stream, path, **request)


def document(guest, path=META_DATA, **options):
    status, body = ask(guest, path, **options)
    assert status == 200, body
    return json.loads(body)


def agent_pid(lab, host):
    """The host's programs come and go, and one that the agent starts is at first a copy of it."""
    parents = {}
    for pid in nodes.Lab(StateDir.locate(lab.server.state_dir)).host(host).processes():
        with suppress(psutil.NoSuchProcess):
            if "metadata" in (process := psutil.Process(pid)).cmdline():
                parents[pid] = process.ppid()
    [pid] = (pid for pid, parent in parents.items() if parent not in parents)
    return pid


class _Exchange(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server_id = self.headers["X-Instance-ID"]
        signature = hmac.new(SECRET.encode(), server_id.encode(), "sha256").hexdigest()
        seen = {"method": self.command, "path": self.path, "headers": self.headers.items()}
        status, content = 200, json.dumps({**seen, "uuid": server_id, "body": body.decode()})
        if self.headers["X-Instance-ID-Signature"] != signature:
            status, content = 403, "Invalid proxy request signature."
        elif self.server.projects.get(server_id) != self.headers["X-Tenant-ID"]:
            status, content = 404, "Not found."
        elif self.path == "/slow":
            self.server.may_answer.wait(30)
        content = self.server.files.get(self.path, content.encode())
        self.send_response(self.server.statuses.get(self.path, status))
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET

    def log_message(self, *_):
        pass


class NovaStandIn(ThreadingHTTPServer):
    """A context manager. It checks a request as Nova does, and answers with what it got."""

    request_queue_size = 128

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Exchange)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.projects, self.files, self.statuses = {}, {}, {}
        self.may_answer = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.may_answer.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A client may hang up."""

    def know(self, port):
        self.projects[port["device_id"]] = port["project_id"]
        return port
