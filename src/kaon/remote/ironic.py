"""The part of Ironic's API that reserves nodes and attaches their VIFs."""

import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import urlencode

from kaon.errors import ApiError, KaonError
from kaon.remote.cloud import Cloud, Json, Service

VERSION = "1.58"  # Train; the first that can reserve a node which is already deployed
LOCK_SECONDS = 60

_NODE_FIELDS = (
    "uuid,name,provision_state,power_state,maintenance,instance_uuid,"
    "resource_class,traits,conductor_group,properties,network_interface,extra"
)


class Nic(NamedTuple):
    """One of Ironic's ports, or a group of them."""

    physical_network: str | None
    vif: str | None


class Ironic:
    def __init__(self, service: Service, patience: float) -> None:
        self._api = service
        self._patience = patience

    @classmethod
    def of(cls, cloud: Cloud, url: str | None, patience: float) -> "Ironic | None":
        headers = {"X-OpenStack-Ironic-API-Version": VERSION}
        service = cloud.service("baremetal", headers, version="v1", url=url)
        return cls(service, patience) if service else None

    def nodes(self) -> list[Json]:
        return self._listed("nodes", _NODE_FIELDS)

    def allocations(self) -> list[Json]:
        return self._listed("allocations", "uuid,name,node_uuid,state,extra")

    def nics(self) -> dict[str, list[Nic]]:
        """By their node's UUID."""
        common = "uuid,node_uuid,internal_info"
        ports = self._listed("ports", f"{common},physical_network,portgroup_uuid")
        groups = {group["uuid"]: group for group in self._listed("portgroups", common)}
        nics: dict[str, dict[str, Nic]] = defaultdict(dict)
        for port in ports:
            holder = groups.get(port["portgroup_uuid"], port)
            vif = holder["internal_info"].get("tenant_vif_port_id")
            nics[port["node_uuid"]][holder["uuid"]] = Nic(port["physical_network"], vif)
        return {node: list(own.values()) for node, own in nics.items()}

    def reserve(self, node: Json, name: str, extra: Json) -> None:
        body: Json = {"name": name, "extra": extra}
        if node["provision_state"] == "active":
            body["node"] = node["uuid"]
        else:
            body |= {"resource_class": node["resource_class"], "candidate_nodes": [node["uuid"]]}
        allocation = self._call("POST", "allocations", body)
        path = f"allocations/{allocation['uuid']}"
        allocation = self._until(path, lambda now: now["state"] != "allocating")
        if allocation["state"] != "active":
            self.release(allocation)
            raise KaonError(f"Ironic did not reserve a node for {name}: {allocation['last_error']}")

    def release(self, allocation: Json) -> None:
        try:
            self._call("DELETE", f"allocations/{allocation['uuid']}")
        except ApiError as error:
            if error.status != 404:  # undeploying a node removes it too
                raise

    def undeploy(self, node: str) -> None:
        """Returns once the instance is gone. Cleaning may go on for hours."""
        self._call("PUT", f"nodes/{node}/states/provision", {"target": "deleted"})
        after = self._until(f"nodes/{node}", lambda now: now["provision_state"] != "deleting")
        if after["provision_state"] == "error":
            raise KaonError(f"Ironic could not undeploy node {node}: {after['last_error']}")

    def attach(self, node: str, port: str) -> None:
        self._call("POST", f"nodes/{node}/vifs", {"id": port})

    def detach(self, node: str, port: str) -> None:
        self._call("DELETE", f"nodes/{node}/vifs/{port}")

    def set_extra(self, node: str, key: str, value: Json | None) -> None:
        """None removes the key."""
        edit = {"op": "remove"} if value is None else {"op": "add", "value": value}
        self._call("PATCH", f"nodes/{node}", [{"path": f"/extra/{key}", **edit}])

    def _listed(self, collection: str, fields: str) -> list[Json]:
        found: list[Json] = []
        query = {"fields": fields}
        while True:
            page = self._call("GET", f"{collection}?{urlencode(query)}")
            found += page[collection]
            if not page.get("next"):
                return found
            query["marker"] = found[-1]["uuid"]

    def _call(self, method: str, path: str, body: Any = None) -> Json:
        """Waits out locks: a conductor's on a node, as for its power state, and SQLite's."""
        deadline = time.monotonic() + min(LOCK_SECONDS, self._patience)
        while True:
            try:
                return self._api.request(method, path, body)
            except ApiError as error:
                locked = error.status in (409, 500) and "locked" in str(error)
                if not locked or time.monotonic() > deadline:
                    message = f"Ironic refused {method} {path.partition('?')[0]}: {error}"
                    raise ApiError(message, status=error.status) from None
            time.sleep(0.5)

    def _until(self, path: str, settled: Callable[[Json], bool]) -> Json:
        deadline, pause = time.monotonic() + self._patience, 0.05
        while not settled(now := self._call("GET", path)):
            if time.monotonic() > deadline:
                raise KaonError(f"Ironic is still busy with {path} after {self._patience} s.")
            time.sleep(pause)
            pause = min(2 * pause, 2)
        return now
