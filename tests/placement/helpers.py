import uuid
from urllib.parse import urlencode

GENERATION = "resource_provider_generation"


def new_id():
    return str(uuid.uuid4())


def custom():
    return f"CUSTOM_{uuid.uuid4().hex.upper()}"


def error_of(reply):
    """The status and Placement's code, without its prefix."""
    [error] = reply.body["errors"]
    return reply.status, error["code"].removeprefix("placement.")


def detail_of(reply):
    return reply.body["errors"][0]["detail"]


def claim_body(held, generation=None, project="p", user="u", kind="INSTANCE"):
    return {
        "allocations": {key: {"resources": resources} for key, resources in held.items()},
        "consumer_generation": generation,
        "project_id": project,
        "user_id": user,
        "consumer_type": kind,
    }


class Placement:
    """`call`, `claim` and `replace` return the Reply; the others expect success."""

    def __init__(self, client):
        self.client = client

    def call(self, method, path, body=None, version="1.39", headers=None):
        headers = {"OpenStack-API-Version": f"placement {version}", **(headers or {})}
        return self.client.request(method, f"/placement{path}", body, headers)

    def get(self, path, version="1.39", **query):
        return self.call("GET", f"{path}?{urlencode(query, doseq=True)}", version=version).ok()

    def new_name(self, kind):
        name = custom()
        self.call("PUT", f"/{kind}/{name}").ok()
        return name

    def provider(self, parent=None, traits=(), aggregates=(), name=None, **inventories):
        """An inventory is a total or a dict. Gives the new ID."""
        body = {"name": name or new_id(), "parent_provider_uuid": parent}
        key = self.call("POST", "/resource_providers", body).ok()["uuid"]
        offers = {k: v if isinstance(v, dict) else {"total": v} for k, v in inventories.items()}
        parts = {"inventories": offers, "traits": list(traits), "aggregates": list(aggregates)}
        for generation, part in enumerate(filter(parts.get, parts)):
            self.replace(key, part, parts[part], generation).ok()
        return key

    def show(self, provider, part=None):
        return self.get(f"/resource_providers/{provider}/{part or ''}".rstrip("/"))

    def generation(self, provider):
        return self.show(provider)["generation"]

    def usage(self, provider):
        return self.show(provider, "usages")["usages"]

    def listed(self, **filters):
        found = self.get("/resource_providers", **filters)["resource_providers"]
        return [provider["uuid"] for provider in found]

    def replace(self, provider, part, value, generation=None):
        if generation is None:
            generation = self.generation(provider)
        body = {part: value, GENERATION: generation}
        return self.call("PUT", f"/resource_providers/{provider}/{part}", body)

    def move(self, provider, parent, version="1.39"):
        body = {"name": provider, "parent_provider_uuid": parent}
        return self.call("PUT", f"/resource_providers/{provider}", body, version)

    def claim(self, consumer, held, generation=None, **owner):
        return self.call("PUT", f"/allocations/{consumer}", claim_body(held, generation, **owner))

    def held(self, consumer):
        shares = self.get(f"/allocations/{consumer}")["allocations"]
        return {key: share["resources"] for key, share in shares.items()}

    def candidates(self, version="1.39", **query):
        return self.get("/allocation_candidates", version, **query)["allocation_requests"]
