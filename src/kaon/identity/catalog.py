"""Regions, services and endpoints, and the catalog that a token shows of them."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, Struct

from kaon.errors import BadRequest, Conflict, Forbidden
from kaon.identity import tables
from kaon.identity.resource import Resource
from kaon.identity.wire import Description, Id, Name, View
from kaon.rest.policy import ANYONE
from kaon.store.transaction import Row, Transaction

# In an endpoint's URL, the scheme, host and port by which the client reached Kaon.
ORIGIN = "$(origin)s"
_PLACEHOLDER = re.compile(r"[$%]\((\w+)\)s")

Interface = Literal["public", "internal", "admin"]
RegionId = Annotated[str, Meta(max_length=255, pattern=r"\A[^/\x00-\x1f\x7f-\x9f]+\Z")]
Url = Annotated[str, Meta(max_length=1024, pattern=r"\A([a-zA-Z0-9+.-]+:\S|\$\(origin\)s)\S*\Z")]


class RegionFields(Struct):
    id: RegionId | None = None
    description: Description | None = ""


class Regions(Resource):
    noun = "region"
    table = tables.regions
    fields = RegionFields
    fixed: ClassVar[Mapping[str, Any]] = {"parent_region_id": None}
    filters = ("parent_region_id",)
    list_policy = show_policy = ANYONE

    def before_save(self, tx: Transaction, row: Row, old: Row | None) -> None:
        if old is None and tx.get(self.table, id=row["id"]):
            raise Conflict(f"The region {row['id']} already exists.")

    def before_delete(self, tx: Transaction, row: Row) -> None:
        if tx.get(tables.endpoints, region_id=row["id"]):
            raise Forbidden(f"The region {row['id']} still has endpoints. Delete them first.")


class ServiceFields(Struct):
    type: Name
    name: Annotated[str, Meta(max_length=255)] | None = ""
    enabled: bool = True
    description: Description | None = None


class Services(Resource):
    noun = "service"
    table = tables.services
    fields = ServiceFields
    filters = ("type", "name")


class EndpointFields(Struct):
    service_id: Id
    interface: Interface
    url: Url
    enabled: bool = True
    region_id: RegionId | None = None
    # The older name of `region_id`. In Keystone only this one creates a region that is missing.
    region: RegionId | None = None


class Endpoints(Resource):
    noun = "endpoint"
    table = tables.endpoints
    fields = EndpointFields
    filters = ("service_id", "interface", "region_id")

    def prepare(self, changes: Row) -> Row:
        if (region := changes["extra"].pop("region", None)) and not changes.get("region_id"):
            changes["region"] = changes["region_id"] = region
        known = _substitutions("", "", "")
        for name in _PLACEHOLDER.findall(changes.get("url", "")):
            if name not in known:
                raise BadRequest(f"Invalid endpoint: `url` may use {', '.join(known)}; not {name}.")
        return changes

    def before_save(self, tx: Transaction, row: Row, old: Row | None) -> None:
        if not tx.get(tables.services, id=row["service_id"]):
            raise BadRequest(f"Invalid endpoint: there is no service {row['service_id']}.")
        if row["region_id"] and not tx.get(tables.regions, id=row["region_id"]):
            if "region" not in row:
                raise BadRequest(f"Invalid endpoint: there is no region {row['region_id']}.")
            REGIONS.add(tx, id=row["region"])

    def render(self, row: Row, origin: str) -> View:
        url = row["url"].replace(ORIGIN, origin)
        return {**super().render(row, origin), "region": row["region_id"], "url": url}


REGIONS = Regions()
SERVICES = Services()
ENDPOINTS = Endpoints()


def catalog(tx: Transaction, origin: str, user_id: str, project_id: str) -> list[View]:
    values = _substitutions(origin, user_id, project_id)
    entries = {
        row["id"]: {"id": row["id"], "type": row["type"], "name": row["name"], "endpoints": []}
        for row in tx.find(tables.services, enabled=True)
    }
    for row in tx.find(tables.endpoints, enabled=True):
        if entry := entries.get(row["service_id"]):
            entry["endpoints"].append(
                {
                    "id": row["id"],
                    "interface": row["interface"],
                    "region": row["region_id"],
                    "region_id": row["region_id"],
                    "url": _PLACEHOLDER.sub(lambda match: values[match[1]], row["url"]),
                }
            )
    return list(entries.values())


def _substitutions(origin: str, user_id: str, project_id: str) -> dict[str, str]:
    return {"origin": origin, "user_id": user_id, "project_id": project_id, "tenant_id": project_id}
