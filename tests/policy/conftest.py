"""The application runs in this process, on the shared server's database, under each test's file."""

import json
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from falcon.testing import simulate_request

from kaon.server.app import application
from kaon.server.policy import Policy
from kaon.settings import PolicySources, Settings
from tests.api.helpers import unique
from tests.support.client import Client, Reply
from tests.support.counting import CountingDatabase


class Governed:
    """Call it with a client of the shared server, for the same user under the file."""

    def __init__(self, database, folder, **options):
        self.database, self._file = database, folder / "policy.yaml"
        settings = Settings(policy=PolicySources((folder,), **options))
        self._policy = Policy(settings.policy, database)
        self.app = application(database, settings, self._policy)

    def by(self, rules):
        self._file.write_text(json.dumps(rules))
        self._policy.reload()
        assert not self._policy.trouble.refusal

    def __call__(self, client):
        return _InProcess(self.app, client)


class _InProcess(Client):
    def __init__(self, app, client):
        super().__init__(client.origin, client.token, client.project_id, client.user_id)
        self._app = app

    def request(self, method, path, body=None, headers=None):
        url, sent = urlsplit(path), {"X-Auth-Token": self.token, **(headers or {})}
        reply = simulate_request(
            self._app, method, url.path, query_string=url.query, headers=sent, json=body
        )
        return Reply(reply.status_code, reply.content, reply.headers)


@pytest.fixture(scope="session")
def counting(server):
    with closing(CountingDatabase(server.database)) as database:
        yield database


@pytest.fixture(scope="session")
def governed(counting, tmp_path_factory):
    return Governed(counting, tmp_path_factory.mktemp("policy"))


@pytest.fixture(scope="session")
def by_older_defaults(counting, tmp_path_factory):
    return Governed(counting, tmp_path_factory.mktemp("policy"), new_defaults=False)


@pytest.fixture(scope="session")
def netops(server):
    """The name of a role that means nothing to Kaon."""
    body = {"role": {"name": f"netops-{unique()}"}}
    return server.admin.request("POST", "/identity/v3/roles", body).ok()["role"]["name"]
