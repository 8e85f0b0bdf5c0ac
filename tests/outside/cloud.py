"""The Keystone and the Placement that Kaon joins: another Kaon's, or any cloud's."""

import subprocess
import uuid
from contextlib import ExitStack, contextmanager

from keystoneauth1 import loading, session

from tests.outside.proxy import Proxy
from tests.support.client import Client
from tests.support.server import clean_environment

# Of a call from Kaon. Tests of silence take this long.
TIMEOUT = 6


def exported_by(openrc):
    """The file's OS_* variables, by the names of their options."""
    shell = ["bash", "-c", '. "$0" >/dev/null && env -0', openrc]
    listed = subprocess.check_output(shell, env=clean_environment(), text=True)
    pairs = (entry.split("=", 1) for entry in listed.split("\0") if entry.startswith("OS_"))
    return {name.removeprefix("OS_").lower(): value for name, value in pairs}


class Cloud:
    """Kaon reaches it through `proxy`. The tests' own clients have a proxy that always works."""

    def __init__(self, openrc, stack):
        exported = exported_by(openrc)
        loader = loading.get_plugin_loader("password")
        self.login = {o.dest: exported[o.dest] for o in loader.get_options() if o.dest in exported}
        own = session.Session(loader.load_from_options(**self.login))
        found = {
            service: own.get_endpoint(service_type=service, interface="public").rstrip("/")
            for service in ("identity", "placement")
        }
        routes = {
            "/identity": found["identity"].removesuffix("/v3"),
            "/placement": found["placement"],
        }
        self.proxy, direct = (stack.enter_context(Proxy(routes)) for _ in range(2))
        self.admin = Client(direct.origin, own.get_token(), own.get_project_id(), own.get_user_id())
        self._stack = stack

    def section(self, name, **more):
        path = {"keystone_authtoken": "/identity", "placement": "/placement"}[name]
        options = self.login | {
            "auth_type": "v3password",  # it asks Keystone for no URL, so stays with the proxy
            "auth_url": f"{self.proxy.origin}/identity/v3",
            "endpoint_override": self.proxy.origin + path,
            "timeout": TIMEOUT,
            **more,
        }
        lines = (f"{option} = {str(text).replace('$', '$$')}\n" for option, text in options.items())
        return f"[{name}]\n{''.join(lines)}"

    def identity(self, method, path, body=None, headers=None):
        return self.admin.request(method, f"/identity/v3/{path}", body, headers)

    def user(self, *roles):
        """In a project of their own. Both are deleted at the end."""
        name, password = f"kaon-test-{uuid.uuid4().hex}", uuid.uuid4().hex
        project_id = self._make("project", name=name)
        user_id = self._make("user", name=name, password=password)
        for role_name in roles:
            [role] = self.identity("GET", f"roles?name={role_name}").ok()["roles"]
            self.identity("PUT", f"projects/{project_id}/users/{user_id}/roles/{role['id']}").ok()
        client = Client.login(self.admin.origin, name, password, name)
        client.login_options = {"username": name, "project_name": name, "password": password}
        return client

    def new_token(self, client, scoped=True):
        """One that Kaon has not seen."""
        auth = {
            "identity": {"methods": ["token"], "token": {"id": client.token}},
            "scope": {"project": {"id": client.project_id}} if scoped else "unscoped",
        }
        reply = self.identity("POST", "auth/tokens?nocatalog", {"auth": auth})
        reply.ok()
        return reply.headers["X-Subject-Token"]

    def _make(self, noun, **fields):
        body = {noun: {"domain_id": "default", **fields}}
        made_id = self.identity("POST", f"{noun}s", body).ok()[noun]["id"]
        self._stack.callback(self.identity, "DELETE", f"{noun}s/{made_id}")
        return made_id


@contextmanager
def cloud_of(openrc):
    with ExitStack() as stack:
        yield Cloud(openrc, stack)


def at(server, client, token=None):
    """The same user, as a client of Kaon."""
    return Client(server.origin, token or client.token, client.project_id, client.user_id)
