"""Nova's host aggregates, which it mirrors into Placement."""

from collections.abc import Collection
from functools import cached_property
from http import HTTPStatus
from typing import TYPE_CHECKING, TypeVar

import msgspec

from kaon.errors import Unavailable

if TYPE_CHECKING:
    from kaon.remote.peer import Peer

T = TypeVar("T")

# The first that shows an aggregate's UUID.
_HEADERS = {"OpenStack-API-Version": "compute 2.41"}


class _Aggregate(msgspec.Struct):
    id: int
    uuid: str
    name: str
    hosts: set[str] = set()


class _Service(msgspec.Struct):
    host: str


class Aggregates:
    """For one round of work: it lists them, and the hosts, once. A failure is `Unavailable`."""

    def __init__(self, nova: "Peer") -> None:
        self._nova = nova

    @cached_property
    def compute_hosts(self) -> set[str]:
        answer = self._call("GET", "/os-services?binary=nova-compute")
        return {service.host for service in _part(answer, "services", list[_Service])}

    @cached_property
    def _by_name(self) -> dict[str, _Aggregate]:
        listed = _part(self._call("GET", "/os-aggregates"), "aggregates", list[_Aggregate])
        return {aggregate.name: aggregate for aggregate in listed}

    def ensure(self, name: str, hosts: Collection[str], departed: Collection[str]) -> str:
        """Its UUID, once it has those of `hosts` that Nova knows, and none of `departed`."""
        if not (aggregate := self._by_name.get(name)):
            aggregate = self._create(name)
        for host in sorted(self.compute_hosts.intersection(hosts) - aggregate.hosts):
            self._act(aggregate, "add_host", host, done=HTTPStatus.CONFLICT)
        for host in sorted(aggregate.hosts.intersection(departed)):
            self._act(aggregate, "remove_host", host, done=HTTPStatus.NOT_FOUND)
        return aggregate.uuid

    def delete(self, name: str) -> None:
        if aggregate := self._by_name.get(name):
            for host in sorted(aggregate.hosts):
                self._act(aggregate, "remove_host", host, done=HTTPStatus.NOT_FOUND)
            self._call("DELETE", f"/os-aggregates/{aggregate.id}", done=HTTPStatus.NOT_FOUND)

    def _create(self, name: str) -> _Aggregate:
        body = {"aggregate": {"name": name}}
        if answer := self._call("POST", "/os-aggregates", body, done=HTTPStatus.CONFLICT):
            return _part(answer, "aggregate", _Aggregate)
        del self._by_name
        if name not in self._by_name:
            raise Unavailable(f"Nova neither makes nor lists the aggregate {name!r}.")
        return self._by_name[name]

    def _act(self, aggregate: _Aggregate, action: str, host: str, done: int) -> None:
        self._call("POST", f"/os-aggregates/{aggregate.id}/action", {action: {"host": host}}, done)

    def _call(self, method: str, path: str, body: object = None, done: int | None = None) -> object:
        """With the status `done`, Nova says that another server got there first."""
        status, answer = self._nova.send(method, path, body, _HEADERS)
        if status == done:
            return None
        if status == HTTPStatus.FORBIDDEN:
            raise Unavailable("Nova refuses access to its aggregates. Give Kaon the role admin.")
        if status != HTTPStatus.OK:
            raise Unavailable(f"Nova answered {status} to {method} {path}.")
        return answer


def _part(answer: object, key: str, kind: type[T]) -> T:
    try:
        return msgspec.convert(answer.get(key) if isinstance(answer, dict) else None, kind)
    except msgspec.ValidationError:
        raise Unavailable("The compute endpoint's answer is not Nova's. Check its URL.") from None
