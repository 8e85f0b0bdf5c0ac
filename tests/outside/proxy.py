"""Stands between Kaon and a cloud's services, and misbehaves on request."""

import re
import threading
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import requests

_PASSED_ON = ("x-", "openstack-", "content-type", "accept")


class Exchange(BaseHTTPRequestHandler):
    """One request. A fault is a function of it."""

    def serve(self):
        self.data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with suppress(ConnectionError):  # Kaon has stopped waiting
            self.server.fault_for(f"{self.command} {self.path}")(self)

    do_GET = do_POST = do_PUT = do_DELETE = do_PATCH = serve

    def forward(self):
        [url] = [
            url + self.path.removeprefix(prefix)
            for prefix, url in self.server.routes.items()
            if self.path.startswith(prefix)
        ]
        reply = requests.request(
            self.command, url, data=self.data, headers=_passed_on(self.headers), timeout=60
        )
        return reply.status_code, reply.content, _passed_on(reply.headers)

    def answer(self, status, content=b"", headers=None):
        self.send_response(status)
        for name, value in {**(headers or {}), "Content-Length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


def _passed_on(headers):
    return {name: value for name, value in headers.items() if name.lower().startswith(_PASSED_ON)}


def well(exchange):
    exchange.answer(*exchange.forward())


def down(_):
    """Hangs up."""


def dripping(exchange):
    """Answers a byte at a time, so that no timeout of a socket ever fires."""
    exchange.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 1000\r\n\r\n")
    for _ in range(600):
        if exchange.fault.ended.wait(0.1):
            return
        exchange.wfile.write(b" ")


def late(exchange):
    """The request arrives only once the fault has ended."""
    exchange.fault.ended.wait(60)
    exchange.fault.statuses.append(exchange.forward()[0])


def losing_the_answer(exchange):
    exchange.forward()


def answering(status, content=b"<html>Sorry</html>"):
    return lambda exchange: exchange.answer(status, content)


def after(action):
    """Something else happens first."""
    return lambda exchange: (action(), well(exchange))


def before_answering(action):
    def fault(exchange):
        reply = exchange.forward()
        action()
        exchange.answer(*reply)

    return fault


@dataclass
class Fault:
    act: Callable
    pattern: str
    times: int

    def __post_init__(self):
        self.ended, self.statuses, self.hits = threading.Event(), [], 0

    def __call__(self, exchange):
        exchange.fault = self
        self.act(exchange)


class Proxy(ThreadingHTTPServer):
    """`routes` gives the URL behind each prefix."""

    request_queue_size = 128

    def __init__(self, routes):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.routes, self._faults = routes, []
        self.origin = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @contextmanager
    def being(self, act, on="", times=1_000_000):
        """For requests that match `on`, such as "POST /placement/allocations"."""
        fault = Fault(act, on, times)
        self._faults.append(fault)
        try:
            yield fault
        finally:
            self._faults.remove(fault)
            fault.ended.set()

    def fault_for(self, line):
        for fault in self._faults:
            if fault.hits < fault.times and re.match(fault.pattern, line):
                fault.hits += 1
                return fault
        return well
