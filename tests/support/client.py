"""A small HTTP client that holds one token."""

import http.client
import json
import ssl
import threading
from dataclasses import dataclass
from urllib.parse import urlencode, urlsplit

from tests.support import tls


@dataclass
class Reply:
    status: int
    raw: bytes
    headers: http.client.HTTPMessage

    @property
    def body(self):
        return json.loads(self.raw) if self.raw else None

    @property
    def refusal(self):
        """The status and Neutron's name for the error, such as (404, "PortNotFound")."""
        return self.status, (self.body or {}).get("NeutronError", {}).get("type")

    @property
    def message(self):
        return next(iter(self.body.values()))["message"]

    def ok(self):
        assert self.status < 300, f"{self.status} {self.raw.decode()}"
        return self.body


def plural(noun):
    return f"{noun[:-1]}ies" if noun.endswith("y") else f"{noun}s"


def path_of(noun, *rest):
    root = "/v2.0/log" if noun == "log" else "/v2.0"
    return "/".join([root, plural(noun).replace("_", "-"), *rest])


class Client:
    """`request` takes any path. The rest take a Networking noun, such as "security_group".

    `post`, `put` and `remove` return the Reply; the others expect success and unwrap the result.
    """

    timeout = 60

    def __init__(self, origin, token=None, project_id=None, user_id=None):
        self.origin = origin
        self.token = token
        self.project_id = project_id
        self.user_id = user_id
        self._local = threading.local()

    @classmethod
    def login(cls, origin, user, password, project):
        domain = {"id": "default"}
        credentials = {"user": {"name": user, "password": password, "domain": domain}}
        auth = {
            "identity": {"methods": ["password"], "password": credentials},
            "scope": {"project": {"name": project, "domain": domain}},
        }
        reply = cls(origin).request("POST", "/identity/v3/auth/tokens", {"auth": auth})
        token = reply.ok()["token"]
        ids = token["project"]["id"], token["user"]["id"]
        return cls(origin, reply.headers["X-Subject-Token"], *ids)

    def request(self, method, path, body=None, headers=None):
        sent = {"Content-Type": "application/json", **(headers or {})}
        if self.token:
            sent.setdefault("X-Auth-Token", self.token)
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        kept = self._local.__dict__.pop("connection", None)
        connection = kept or self._connect()
        try:
            connection.request(method, path, data, sent)
            response = connection.getresponse()
        except (ConnectionError, ssl.SSLEOFError):
            connection.close()
            if not kept:
                raise
            return self.request(method, path, body, headers)  # the idle connection was closed
        self._local.connection = connection
        return Reply(response.status, response.read(), response.headers)

    def _connect(self):
        url = urlsplit(self.origin)
        if url.scheme == "https":
            return http.client.HTTPSConnection(
                url.netloc, timeout=self.timeout, context=tls.trusting()
            )
        return http.client.HTTPConnection(url.netloc, timeout=self.timeout)

    def post(self, noun, fields=None, /, **more):
        return self.request("POST", path_of(noun), {noun: {**(fields or {}), **more}})

    def put(self, noun, item, fields=None, /, **more):
        return self.request("PUT", path_of(noun, item["id"]), {noun: {**(fields or {}), **more}})

    def remove(self, noun, item):
        return self.request("DELETE", path_of(noun, item["id"]))

    def create(self, noun, fields=None, /, **more):
        return self.post(noun, fields, **more).ok()[noun]

    def create_many(self, noun, items):
        return self.request("POST", path_of(noun), {plural(noun): items}).ok()[plural(noun)]

    def update(self, noun, item, fields=None, /, **more):
        return self.put(noun, item, fields, **more).ok()[noun]

    def delete(self, noun, item):
        self.remove(noun, item).ok()

    def show(self, noun, item):
        return self.request("GET", path_of(noun, item["id"])).ok()[noun]

    def list(self, noun, filters=None, /, **more):
        query = urlencode({**(filters or {}), **more}, doseq=True)
        return self.request("GET", f"{path_of(noun)}?{query}").ok()[plural(noun)]

    def network(self, *cidrs, subnet=None, **fields):
        """A network with a subnet for each CIDR."""
        network = self.create("network", fields)
        for cidr in cidrs:
            self.subnet(network, cidr, **(subnet or {}))
        return self.show("network", network)

    def subnet(self, network, cidr, **fields):
        version = 6 if ":" in cidr else 4
        return self.create(
            "subnet", fields, network_id=network["id"], cidr=cidr, ip_version=version
        )

    def port(self, network, fields=None, /, **more):
        return self.create("port", fields, network_id=network["id"], **more)
