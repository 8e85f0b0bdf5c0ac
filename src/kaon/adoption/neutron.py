"""Reads a cloud through Neutron's API, with nothing but GETs.

Lists are no snapshot, so `changes` asks again afterwards. Each object is kept as its JSON, which
takes a tenth of the memory of its parsed form.
"""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar
from urllib.parse import quote, urlencode, urlsplit

import msgspec

from kaon.adoption import kinds
from kaon.adoption.kinds import Kind
from kaon.errors import ApiError, KaonError
from kaon.remote.cloud import Cloud, Json
from kaon.wording import counted

T = TypeVar("T")
Progress = Callable[[str], None]

PAGE = 500
# How many calls Neutron has to answer at once. It may be serving others.
CALLS = 4
PROGRESS_SECONDS = 5
# In seconds, before a call that failed is made again.
_PAUSES = 0.2, 2, 10
# IDs in one query string.
_FILTERED = 50
# What hosts change by themselves, even while the API is closed.
_LIVE = ("status", "updated_at", "revision_number", "port_details")
_LIVE_ON_GATEWAYS = ("binding:host_id", "binding:vif_type", "binding:vif_details")


@dataclass
class Snapshot:
    # By the words for their kind, and by ID. A kind that Neutron does not serve is left out.
    objects: dict[str, dict[str, bytes]] = field(default_factory=dict)
    default_quotas: Mapping[str, int] = field(default_factory=dict)
    # The IDs at each path of `kinds.FOREIGN`.
    foreign: dict[str, list[str]] = field(default_factory=dict)
    # The project of the admin who asked, on which each `shared` depends.
    project_id: str | None = None
    # For a plan: the kind of each object that is known to have changed since, by ID.
    changed: Mapping[str, str] = field(default_factory=dict)

    def of(self, words: str) -> Mapping[str, bytes]:
        return self.objects.get(words, {})

    def each(self, words: str, shape: type[T]) -> Iterator[T]:
        decode = msgspec.json.Decoder(shape).decode
        for object_id, text in self.of(words).items():
            try:
                yield decode(text)
            except msgspec.ValidationError as error:
                raise KaonError(f"Cannot read Neutron's {words} {object_id}: {error}.") from None


class _Placed(msgspec.Struct):
    id: str
    device_owner: str
    host: str | None = msgspec.field(default=None, name="binding:host_id")


class _Agent(msgspec.Struct):
    host: str


class Neutron:
    def __init__(self, cloud: Cloud, progress: Progress) -> None:
        self._cloud, self._progress = cloud, progress
        self._told_at = time.monotonic()
        self._group_owners: list[str] | None = None
        self._forwarders: set[str] = set()

    def read(self, *, untouched: bool) -> Snapshot:
        """With `untouched`, Neutron is not even given cause to make a default security group."""
        snapshot = Snapshot()
        with _unless_absent():
            snapshot.project_id = own = self._get("quotas/tenant")["tenant"]["tenant_id"]
            snapshot.default_quotas = self._get(f"quotas/{own}/default")["quota"]
            snapshot.objects[kinds.QUOTA] = self._quotas()
        if untouched:
            self._avoid_default_group(snapshot.project_id)
        for kind in kinds.KINDS:
            with _unless_absent(kind.optional):
                listed = self._listed(kind, kind.only)
                snapshot.objects[kind.words] = found = {o["id"]: _text(o) for o in listed}
                if found:
                    self._progress(f"Read {counted(len(found), kind.words)}.")
        snapshot.objects[kinds.INACTIVE_BINDING] = self._inactive_bindings(snapshot)
        for path in kinds.FOREIGN:
            with _unless_absent():
                snapshot.foreign[path] = [each["id"] for each in self._pages(path, {})]
        return snapshot

    def changes(self, snapshot: Snapshot) -> dict[str, str]:
        """The kind of each object that was made, changed or deleted since it was read, by ID."""
        self._progress("Asking Neutron whether anything has changed.")
        changed: dict[str, str] = {}
        for kind in kinds.KINDS:
            if kind is not kinds.AGENT and kind.words in snapshot.objects:
                changed |= dict.fromkeys(self._changed(kind, snapshot.of(kind.words)), kind.words)
        if kinds.QUOTA in snapshot.objects:
            differing = self._quotas().items() ^ snapshot.of(kinds.QUOTA).items()
            changed |= {project_id: kinds.QUOTA for project_id, _ in differing}
        return changed

    def _changed(self, kind: Kind, known: Mapping[str, bytes]) -> Iterator[str]:
        brief = ("id", "revision_number") if kind is kinds.PORT else kind.only
        unseen, revised = set(known), []
        for now in self._listed(kind, brief):
            unseen.discard(object_id := now["id"])
            if object_id not in known:
                yield object_id
            elif kind is not kinds.PORT:
                yield from [object_id] if _differs(known[object_id], now) else ()
            elif msgspec.json.decode(known[object_id])["revision_number"] != now["revision_number"]:
                revised.append(object_id)
        yield from unseen
        for ids in _batches(revised):
            same = {
                now["id"]
                for now in self._pages(kind.path, {"id": ids})
                if _differs_only_in_state(known[now["id"]], now)
            }
            yield from set(ids) - same

    def _listed(self, kind: Kind, only: Collection[str]) -> Iterator[Json]:
        for count, found in enumerate(self._all(kind, only), 1):
            if time.monotonic() > self._told_at + PROGRESS_SECONDS:
                self._told_at = time.monotonic()
                self._progress(f"  {counted(count, kind.words)} so far")
            if kind is kinds.FLOATING_IP and found.get("port_forwardings"):
                self._forwarders.add(found["id"])
            yield found

    def _all(self, kind: Kind, only: Collection[str]) -> Iterator[Json]:
        if kind is kinds.FORWARDING:
            for key in sorted(self._forwarders):
                with _unless_absent():
                    listed = self._pages(kind.path.format(id=quote(key)), {})
                    yield from ({**each, "floatingip_id": key} for each in listed)
        elif kind is kinds.GROUP and self._group_owners is not None:
            for owners in _batches(self._group_owners):
                yield from self._pages(kind.path, {"project_id": owners})
        else:
            yield from self._pages(kind.path, {"fields": only})

    def _pages(self, path: str, filters: Mapping[str, Collection[str]]) -> Iterator[Json]:
        query = first = urlencode({**filters, "limit": PAGE}, doseq=True)
        previous: list[Json] = []
        while query:
            try:
                page = self._get(f"{path}?{query}")
            except ApiError as error:
                if query == first or error.status != 404:
                    raise
                # The object that the page was to follow has gone. Follow the one before it.
                previous.pop()
                if not previous:
                    raise KaonError(f"{path} changes faster than it can be read.") from None
                query = f"{first}&marker={quote(previous[-1]['id'])}"
                continue
            key = next(key for key in page if not key.endswith("_links"))
            previous = list(page[key])
            yield from page[key]
            links = {link["rel"]: link["href"] for link in page.get(f"{key}_links", ())}
            # Not the link's host, which may be one that only others reach.
            query = urlsplit(links.get("next", "")).query if previous else ""

    def _get(self, path: str) -> Json:
        """A long read should outlast a worker's restart. A 404 is the caller's to judge."""
        pauses = list(_PAUSES)
        while True:
            try:
                return self._cloud.get(path)
            except KaonError as error:
                status = error.status if isinstance(error, ApiError) else 503
                if status == 404:
                    raise
                if status < 500 or not pauses:
                    raise KaonError(f"Cannot read {path.partition('?')[0]}: {error}") from None
            time.sleep(pauses.pop(0))

    def _quotas(self) -> dict[str, bytes]:
        listed = self._get("quotas")["quotas"]
        return {quota["project_id"]: _text(quota) for quota in listed}

    def _avoid_default_group(self, project_id: str | None) -> None:
        """A list of groups makes one in the project that it names first, or else in the caller's.

        So where the caller's has none, those projects are named that have rules, and so have one.
        """
        with _unless_absent():
            if not any(self._pages(kinds.RULE.path, {"project_id": [project_id or ""]})):
                rules = self._listed(kinds.RULE, ["id", "project_id"])
                self._group_owners = sorted({rule["project_id"] for rule in rules} - {"", None})

    def _inactive_bindings(self, snapshot: Snapshot) -> dict[str, bytes]:
        """Neutron's filter by host also finds the ports that have an inactive binding there.

        That spares a call for each port.
        """
        movable = {
            port.id: port.host
            for port in snapshot.each(kinds.PORT.words, _Placed)
            if port.device_owner.startswith(("compute:", "manila:"))
        }
        hosts = {agent.host for agent in snapshot.each(kinds.AGENT.words, _Agent)}
        hosts = set(filter(None, {*hosts, *movable.values()})) if movable else set()

        def from_elsewhere(host: str) -> list[str]:
            found = self._pages(kinds.PORT.path, {"binding:host_id": [host], "fields": ["id"]})
            return [port["id"] for port in found if movable.get(port["id"], host) != host]

        def inactive(port_id: str) -> dict[str, bytes]:
            listed = []
            with _unless_absent():
                listed = self._get(f"ports/{quote(port_id)}/bindings")["bindings"]
            return {
                binding_id(port_id, each["host"]): _text({**each, "port_id": port_id})
                for each in listed
                if each["status"] == "INACTIVE"
            }

        if hosts:
            self._progress(f"Looking for inactive bindings on {counted(len(hosts), 'host')}.")
        pool = ThreadPoolExecutor(CALLS)
        try:
            moving = {key for keys in pool.map(from_elsewhere, sorted(hosts)) for key in keys}
            return {k: v for found in pool.map(inactive, sorted(moving)) for k, v in found.items()}
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def binding_id(port_id: str, host: str) -> str:
    return f"{port_id} on {host}"


@contextmanager
def _unless_absent(may_be_absent: bool = True) -> Iterator[None]:
    """Ends its block quietly at a 404, as from a plugin that Neutron has not loaded."""
    try:
        yield
    except ApiError as error:
        if not (may_be_absent and error.status == 404):
            raise


def _text(found: Json) -> bytes:
    # A copy, since what msgspec returns keeps its room to grow.
    return memoryview(msgspec.json.encode(found, order="sorted")).tobytes()


def _batches(items: list[str]) -> Iterable[list[str]]:
    return (items[start : start + _FILTERED] for start in range(0, len(items), _FILTERED))


def _settled(found: Json, more: Collection[str] = ()) -> object:
    """Less what hosts change, and with its lists in one order, which Neutron does not keep."""
    return _ordered({k: v for k, v in found.items() if k not in _LIVE and k not in more})


def _ordered(value: object) -> object:
    if isinstance(value, dict):
        return {key: _ordered(value[key]) for key in sorted(value)}
    return sorted(map(_ordered, value), key=repr) if isinstance(value, list) else value


def _differs(text: bytes, now: Json) -> bool:
    return text != _text(now) and _settled(msgspec.json.decode(text)) != _settled(now)


def _differs_only_in_state(text: bytes, now: Json) -> bool:
    """For a port with a new revision, which a guest that reboots or a failover gives it too.

    Where nothing at all differs, the change was to one of its inactive bindings.
    """
    before = msgspec.json.decode(text)
    live = _LIVE_ON_GATEWAYS if now["device_owner"].startswith("network:") else ()
    has_moved = any(before.get(name) != now.get(name) for name in ("status", *live))
    return has_moved and _settled(before, live) == _settled(now, live)
