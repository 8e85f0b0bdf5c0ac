"""An outside Placement's API, in the built-in one's values. No call may run in a transaction."""

import random
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import urlencode

from msgspec.structs import asdict

from kaon.errors import BadRequest, Conflict, NotFound, Unavailable
from kaon.networking.model.ledger import Amounts, nested
from kaon.placement.ledger import Consumer, Inventory, OverCapacity, Provider, Shortfall
from kaon.remote.peer import Peer
from kaon.rest import values

T = TypeVar("T")

# The first with nested providers throughout.
VERSION = "1.29"
# The generation of a consumer that holds nothing, and so does not exist.
ABSENT = -1
# How many calls one request or chore makes at a time.
CONNECTIONS = 4

_CONFLICT_ATTEMPTS = 10
_REFUSALS = {kind.status: kind for kind in (BadRequest, NotFound, Conflict)}


class Outdated(Conflict):
    """Somebody else wrote since the generation was read."""


def until_current(attempt: Callable[[], T]) -> T:
    """`attempt` reads a generation and writes with it."""
    for number in range(_CONFLICT_ATTEMPTS):
        with suppress(Outdated):
            return attempt()
        time.sleep(random.uniform(0, 0.01 * (number + 1)))
    raise Unavailable("Others keep changing the same entry in Placement. Try again.")


class Client:
    def __init__(self, options: Mapping[str, Any]) -> None:
        self._peer = Peer("placement", options)

    def provider(self, provider_id: str) -> Provider | None:
        with suppress(NotFound):
            provider = self._bare(provider_id)
            provider.traits = frozenset(self._part(provider, "traits"))
            return provider
        return None

    def stock(self, provider_id: str) -> Provider | None:
        with suppress(NotFound):
            provider = self._bare(provider_id)
            provider.inventories = self._inventories(provider)
            used = self._part(provider, "usages")
            provider.usage = {name: used.get(name, 0) for name in provider.inventories}
            return provider
        return None

    def tree(self, provider_id: str) -> list[Provider]:
        return self._list(in_tree=provider_id)

    def providers(self) -> list[Provider]:
        """With no more than their names and parents."""
        return self._list()

    def held_on(self, provider_id: str) -> Amounts:
        with suppress(NotFound):
            found = self._call("GET", f"/resource_providers/{provider_id}/allocations")
            return Counter(
                {
                    (consumer_id, provider_id, name): amount
                    for consumer_id, share in found["allocations"].items()
                    for name, amount in share["resources"].items()
                }
            )
        return Counter()

    def consumer(self, consumer_id: str) -> Consumer:
        found = self._call("GET", f"/allocations/{consumer_id}")
        held = {key: share["resources"] for key, share in found["allocations"].items()}
        owner = found.get("project_id", ""), found.get("user_id", "")
        generation = found["consumer_generation"] if held else ABSENT
        return Consumer(consumer_id, *owner, "", generation, 0, held)

    def allocate(self, consumers: Collection[Consumer], amounts: Amounts) -> None:
        """Give these consumers exactly this, all or none, if their generations are current."""
        wanted = nested(amounts)
        body = {
            consumer.id: {
                "allocations": {k: {"resources": v} for k, v in wanted[consumer.id].items()},
                "project_id": consumer.project_id,
                "user_id": consumer.user_id,
                "consumer_generation": None
                if consumer.generation == ABSENT
                else consumer.generation,
            }
            for consumer in consumers
        }
        self._call("POST", "/allocations", body)

    def explain(self, refusal: Conflict, growth: Amounts) -> Conflict:
        """Placement names one provider, by its UUID. Find every one that lacks room."""
        asked: dict[str, Counter[str]] = {}
        for (_, provider_id, name), amount in growth.items():
            asked.setdefault(provider_id, Counter())[name] += amount
        shortfalls = [s for key, wanted in asked.items() for s in self._shortfalls(key, wanted)]
        return OverCapacity(shortfalls) if shortfalls else refusal

    def ensure_root(self, name: str) -> Provider:
        """Nova does not recover from a root that somebody else has made, so it is only found."""
        for root in self._list(name=name):
            return root
        raise NotFound(f"Placement has no provider {name} yet. Kaon waits for Nova to create it.")

    def ensure_provider(
        self,
        provider_id: str,
        name: str,
        parent_id: str | None,
        traits: Collection[str],
        inventories: Mapping[str, Inventory],
    ) -> None:
        """Writes only what differs."""
        placed = {"name": name, "parent_provider_uuid": parent_id}

        def attempt() -> None:
            if (provider := self.provider(provider_id)) is None:
                provider = self._create(provider_id, placed)
            elif (provider.name, provider.parent_id) != (name, parent_id):
                self._call("PUT", f"/resource_providers/{provider_id}", placed)
            if provider.traits != set(traits):
                self._ensure_traits(set(traits) - provider.traits)
                self._replace(provider, "traits", sorted(set(traits)))
            self._set_inventories(provider, inventories)

        until_current(attempt)

    def ensure_stock(
        self, provider_id: str, name: str, inventories: Mapping[str, Inventory]
    ) -> None:
        """A root, whose traits stay."""

        def attempt() -> None:
            [provider] = self._list(uuid=provider_id) or [self._create(provider_id, {"name": name})]
            self._set_inventories(provider, inventories)

        until_current(attempt)

    def members(self, aggregate: str) -> list[Provider]:
        return self._list(member_of=aggregate)

    def aggregates(self, provider_id: str) -> set[str]:
        with suppress(NotFound):
            return set(self._call("GET", _aggregates_path(provider_id))["aggregates"])
        return set()

    def regroup(
        self, provider_id: str, *, join: Collection[str] = (), leave: Collection[str] = ()
    ) -> None:
        def attempt() -> None:
            found = self._call("GET", path := _aggregates_path(provider_id))
            before = set(found["aggregates"])
            if (after := before.difference(leave).union(join)) != before:
                self._call("PUT", path, found | {"aggregates": sorted(after)})

        with suppress(NotFound):
            until_current(attempt)

    def delete_if_unused(self, provider_id: str) -> bool:
        try:
            with suppress(NotFound):
                self._call("DELETE", f"/resource_providers/{provider_id}")
        except Conflict:
            return False
        return True

    def _create(self, provider_id: str, placed: Mapping[str, str | None]) -> Provider:
        try:
            made = self._call("POST", "/resource_providers", {"uuid": provider_id, **placed})
        except Conflict:
            if self._list(uuid=provider_id):
                raise Outdated("Another server has just made it.") from None
            raise
        return _provider(made)

    def _bare(self, provider_id: str) -> Provider:
        try:
            path = f"/resource_providers/{values.uuid(provider_id)}"  # a client may have given it
        except ValueError as error:
            raise NotFound(str(error)) from None
        return _provider(self._call("GET", path))

    def _list(self, **filters: str) -> list[Provider]:
        found = self._call("GET", f"/resource_providers?{urlencode(filters)}")
        return [_provider(entry) for entry in found["resource_providers"]]

    def _part(self, provider: Provider, part: str) -> Any:
        return self._call("GET", f"/resource_providers/{provider.id}/{part}")[part]

    def _inventories(self, provider: Provider) -> dict[str, Inventory]:
        return {k: Inventory(**fields) for k, fields in self._part(provider, "inventories").items()}

    def _set_inventories(self, provider: Provider, wanted: Mapping[str, Inventory]) -> None:
        if self._inventories(provider) != wanted:
            self._replace(provider, "inventories", {k: asdict(v) for k, v in wanted.items()})

    def _replace(self, provider: Provider, part: str, wanted: object) -> None:
        body = {part: wanted, "resource_provider_generation": provider.generation}
        answer = self._call("PUT", f"/resource_providers/{provider.id}/{part}", body)
        provider.generation = answer["resource_provider_generation"]

    def _ensure_traits(self, traits: set[str]) -> None:
        query = urlencode({"name": f"in:{','.join(sorted(traits))}"})
        for trait in traits and traits - set(self._call("GET", f"/traits?{query}")["traits"]):
            self._call("PUT", f"/traits/{trait}")

    def _shortfalls(self, provider_id: str, wanted: Mapping[str, int]) -> Iterator[Shortfall]:
        if provider := self.stock(provider_id):
            for name, amount in wanted.items():
                if (missing := amount - provider.free(name)) > 0:
                    yield Shortfall(provider, self._bare(provider.root_id).name, name, missing)

    def _call(self, method: str, path: str, body: object = None) -> Any:
        headers = {"OpenStack-API-Version": f"placement {VERSION}"}
        status, answer = self._peer.send(method, path, body, headers)
        match answer:
            case {"errors": [{"code": "placement.concurrent_update"}, *_]}:
                raise Outdated("The generation has changed.")
            case {"errors": [{"detail": str(detail)}, *_]} if status in _REFUSALS:
                # The real one starts with a sentence that only spells out the status.
                raise _REFUSALS[status](" ".join(detail.rpartition("\n\n")[2].split()))
            case {"errors": _} if status == HTTPStatus.FORBIDDEN:
                raise Unavailable("The account in [placement] lacks the role `service` or `admin`.")
            case dict() if status < HTTPStatus.MULTIPLE_CHOICES:
                return answer
            case None if method != "GET" and status in (HTTPStatus.CREATED, HTTPStatus.NO_CONTENT):
                return None
        raise Unavailable(
            f"The endpoint of [placement] does not answer as Placement {VERSION} does."
        )


def _aggregates_path(provider_id: str) -> str:
    return f"/resource_providers/{provider_id}/aggregates"


def _provider(entry: Mapping[str, Any]) -> Provider:
    family = entry["parent_provider_uuid"], entry["root_provider_uuid"]
    return Provider(entry["uuid"], entry["name"], *family, entry["generation"], False, 0, 0)
