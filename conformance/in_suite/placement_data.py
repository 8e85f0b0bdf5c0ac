"""Puts the data of Placement's fixtures on a server.

The fixtures write to Placement's own database through a few helpers. Here the same fixtures run,
with helpers that speak HTTP.
"""

import os
from types import SimpleNamespace
from uuid import uuid4

import httpx
from placement.tests.functional.fixtures import gabbits

# What the base fixture sets for the tests to read.
RANDOM_VARIABLES = (
    *(f"RP_{part}{number}" for part in ("UUID", "NAME") for number in ("", 1, 2)),
    *(f"{owner}_ID{which}" for owner in ("PROJECT", "USER") for which in ("", "_ALT")),
    *(f"{noun}_UUID" for noun in ("INSTANCE", "MIGRATION", "CONSUMER")),
    *("PARENT_PROVIDER_UUID", "ALT_PARENT_PROVIDER_UUID"),
)


class Data:
    def __init__(self, url, token):
        headers = {"X-Auth-Token": token, "OpenStack-API-Version": "placement 1.28"}
        self._http = httpx.Client(base_url=url, headers=headers, timeout=60)
        gabbits.APIFixture.start_fixture = _start_base_fixture
        gabbits.tb = self
        gabbits.user_obj = SimpleNamespace(User=_owner)
        gabbits.project_obj = SimpleNamespace(Project=_owner)
        gabbits.rc_obj = SimpleNamespace(ResourceClass=self._resource_class)

    def reset(self, fixture_names):
        """Leaves on the server only what these fixtures make."""
        self._wipe()
        for name in fixture_names:
            getattr(gabbits, name)().start_fixture()

    def create_provider(self, _context, name, *aggregates, parent=None, uuid=None):
        provider = SimpleNamespace(uuid=uuid or str(uuid4()))
        body = {"name": name, "uuid": provider.uuid, "parent_provider_uuid": parent}
        self._call("POST", "/resource_providers", body)
        provider.set_aggregates = lambda new: self._edit(provider, "aggregates", lambda _: [*new])
        if aggregates:
            provider.set_aggregates(aggregates)
        return provider

    def add_inventory(self, provider, name, total, **fields):
        self._declare("resource_classes", name)
        new = {name: {"total": total, "max_unit": total} | fields}
        self._edit(provider, "inventories", lambda old: old | new)

    def set_traits(self, provider, *names):
        for name in names:
            self._declare("traits", name)
        self._edit(provider, "traits", lambda _: names)

    def create_user_and_project(self, context, prefix):
        return _owner(context, f"{prefix}-user"), _owner(context, f"{prefix}-project")

    def ensure_consumer(self, _context, user, project):
        return SimpleNamespace(uuid=str(uuid4()), user=user, project=project)

    def set_allocation(self, _context, provider, consumer, resources):
        body = {
            "allocations": {provider.uuid: {"resources": resources}},
            "user_id": consumer.user.id,
            "project_id": consumer.project.id,
            "consumer_generation": None,
        }
        self._call("PUT", f"/allocations/{consumer.uuid}", body)

    def _resource_class(self, context, name):
        return SimpleNamespace(create=lambda: self._declare("resource_classes", name))

    def _declare(self, kind, name):
        if name.startswith("CUSTOM_"):
            self._call("PUT", f"/{kind}/{name}")

    def _edit(self, provider, part, change):
        path = f"/resource_providers/{provider.uuid}/{part}"
        body = self._call("GET", path)
        self._call("PUT", path, body | {part: change(body[part])})

    def _wipe(self):
        providers = self._call("GET", "/resource_providers")["resource_providers"]
        parents = {each["uuid"]: each["parent_provider_uuid"] for each in providers}

        def depth(uuid):
            return 1 + depth(parents[uuid]) if uuid else 0

        for uuid in sorted(parents, key=depth, reverse=True):
            path = f"/resource_providers/{uuid}"
            for consumer in self._call("GET", f"{path}/allocations")["allocations"]:
                self._call("DELETE", f"/allocations/{consumer}")
            self._call("DELETE", path)
        for name in self._call("GET", "/traits?name=startswith:CUSTOM_")["traits"]:
            self._call("DELETE", f"/traits/{name}")
        for each in self._call("GET", "/resource_classes")["resource_classes"]:
            if each["name"].startswith("CUSTOM_"):
                self._call("DELETE", f"/resource_classes/{each['name']}")

    def _call(self, method, path, body=None):
        reply = self._http.request(method, path, json=body)
        assert reply.is_success, f"{method} {path}: {reply.status_code} {reply.text}"
        return reply.json() if reply.content else None


def _start_base_fixture(fixture):
    fixture.context = None
    os.environ.update({name: str(uuid4()) for name in RANDOM_VARIABLES})
    os.environ.update({f"CUSTOM_RES_CLASS{n}": f"CUSTOM_IRON_NFV{n}" for n in ("", 1, 2)})


def _owner(_context, external_id):
    return SimpleNamespace(id=external_id, create=lambda: None)
