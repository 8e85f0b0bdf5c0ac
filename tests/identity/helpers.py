"""Short ways to talk to Identity."""

import uuid
from dataclasses import dataclass

from tests.support.client import Client

DEFAULT = {"id": "default"}


def unique():
    return f"x{uuid.uuid4().hex}"


def call(client, method, path, body=None, headers=None):
    return client.request(method, f"/identity/v3/{path}", body, headers)


def post(client, noun, /, **fields):
    return call(client, "POST", f"{noun}s", {noun: fields})


def create(client, noun, /, **fields):
    reply = post(client, noun, **fields)
    assert reply.status == 201, reply.raw
    return reply.body[noun]


def patch(client, noun, item, /, **fields):
    return call(client, "PATCH", f"{noun}s/{item['id']}", {noun: fields})


def remove(client, noun, item):
    return call(client, "DELETE", f"{noun}s/{item['id']}")


def listed(client, plural, query=""):
    return call(client, "GET", f"{plural}?{query}").ok()[plural]


def authenticate(server, identity, scope=None):
    auth = {"identity": identity, **({"scope": scope} if scope else {})}
    return call(Client(server.origin), "POST", "auth/tokens", {"auth": auth})


def by_password(**user):
    return {"methods": ["password"], "password": {"user": user}}


def by_token(client):
    return {"methods": ["token"], "token": {"id": client.token}}


def holder(server, reply):
    """A client with the token that a login gave."""
    reply.ok()
    return Client(server.origin, reply.headers["X-Subject-Token"])


def ask_about(client, subject, query="", method="GET"):
    return call(client, method, f"auth/tokens?{query}", headers={"X-Subject-Token": subject.token})


def works(client):
    """Whether the token is accepted. New connections spread the question over the workers."""
    fresh = [Client(client.origin, client.token) for _ in range(6)]
    [status] = {call(each, "GET", "auth/projects").status for each in fresh}
    assert status in (200, 401)
    return status == 200


@dataclass
class Account:
    """A user and a project, with the password in hand."""

    server: object
    user: dict
    project: dict
    password: str

    def assignment(self, role_name):
        [role] = listed(self.server.admin, "roles", f"name={role_name}")
        return f"projects/{self.project['id']}/users/{self.user['id']}/roles/{role['id']}"

    def grant(self, role_name):
        call(self.server.admin, "PUT", self.assignment(role_name)).ok()

    def withdraw(self, role_name):
        call(self.server.admin, "DELETE", self.assignment(role_name)).ok()

    def attempt(self, scope):
        identity = by_password(id=self.user["id"], password=self.password)
        return authenticate(self.server, identity, scope)

    @property
    def scope(self):
        return {"project": {"id": self.project["id"]}}

    def login(self, scope=None):
        return holder(self.server, self.attempt(scope or self.scope))
