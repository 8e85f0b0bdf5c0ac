"""Regions, services and endpoints, and the catalog that a token shows of them."""

import re
from typing import Annotated, Literal, TypedDict

from msgspec import Meta

from kaon.errors import BadRequest, Conflict, Forbidden
from kaon.identity import records, wire
from kaon.identity.filters import filtered_page
from kaon.identity.tables import ENDPOINTS, REGIONS, SERVICES, Endpoint, Region, Service
from kaon.identity.wire import Description, Id, Name, View
from kaon.rest.http import Reply, Request
from kaon.store.transaction import Transaction

# In an endpoint's URL, the scheme, host and port by which the client reached Kaon.
ORIGIN = "$(origin)s"
_PLACEHOLDER = re.compile(r"[$%]\((\w+)\)s")

Interface = Literal["public", "internal", "admin"]
RegionId = Annotated[str, Meta(max_length=255, pattern=r"\A[^/\x00-\x1f\x7f-\x9f]+\Z")]
Url = Annotated[str, Meta(max_length=1024, pattern=r"\A([a-zA-Z0-9+.-]+:\S|\$\(origin\)s)\S*\Z")]


class _RegionFields(TypedDict, total=False):
    id: RegionId | None
    description: Description | None


def list_regions(tx: Transaction, request: Request) -> Reply:
    views = [_render_region(region, request.origin) for region in REGIONS.find(tx)]
    return filtered_page(request, "regions", views, ["parent_region_id"])


def show_region(tx: Transaction, request: Request) -> Reply:
    return wire.one(request, records.in_path(tx, REGIONS, request), _render_region)


def save_region(tx: Transaction, request: Request) -> Reply:
    changes = records.parse(request, REGIONS, _RegionFields, {"parent_region_id": None})
    old, region = records.apply(tx, REGIONS, request, changes)
    if old is None and REGIONS.get(tx, id=region.id):
        raise Conflict(f"The region {region.id} already exists.")
    return wire.one(request, records.save(tx, REGIONS, region, old), _render_region)


def delete_region(tx: Transaction, request: Request) -> Reply:
    region = records.in_path(tx, REGIONS, request, lock=True)
    if ENDPOINTS.get(tx, region_id=region.id):
        raise Forbidden(f"The region {region.id} still has endpoints. Delete them first.")
    REGIONS.delete(tx, id=region.id)
    return wire.NO_CONTENT


def _render_region(region: Region, origin: str) -> View:
    return wire.view(region, origin, "description") | {"parent_region_id": None}


class _ServiceFields(TypedDict, total=False):
    type: Name
    name: Annotated[str, Meta(max_length=255)] | None
    enabled: bool
    description: Description | None


def list_services(tx: Transaction, request: Request) -> Reply:
    views = [_render_service(service, request.origin) for service in SERVICES.find(tx)]
    return filtered_page(request, "services", views, ("type", "name"))


def show_service(tx: Transaction, request: Request) -> Reply:
    return wire.one(request, records.in_path(tx, SERVICES, request), _render_service)


def save_service(tx: Transaction, request: Request) -> Reply:
    changes = records.parse(request, SERVICES, _ServiceFields, {})
    old, service = records.apply(tx, SERVICES, request, changes)
    return wire.one(request, records.save(tx, SERVICES, service, old), _render_service)


def delete_service(tx: Transaction, request: Request) -> Reply:
    SERVICES.delete(tx, id=records.in_path(tx, SERVICES, request, lock=True).id)
    return wire.NO_CONTENT


def _render_service(service: Service, origin: str) -> View:
    return wire.view(service, origin, "type", "name", "enabled")


class _EndpointFields(TypedDict, total=False):
    service_id: Id
    interface: Interface
    url: Url
    enabled: bool
    region_id: RegionId | None
    # The older name of `region_id`. In Keystone only this one creates a region that is missing.
    region: RegionId | None


def list_endpoints(tx: Transaction, request: Request) -> Reply:
    views = [_render_endpoint(endpoint, request.origin) for endpoint in ENDPOINTS.find(tx)]
    return filtered_page(request, "endpoints", views, ("service_id", "interface", "region_id"))


def show_endpoint(tx: Transaction, request: Request) -> Reply:
    return wire.one(request, records.in_path(tx, ENDPOINTS, request), _render_endpoint)


def save_endpoint(tx: Transaction, request: Request) -> Reply:
    changes = records.parse(request, ENDPOINTS, _EndpointFields, {})
    if (region := changes.extra.pop("region", None)) and not changes.columns.get("region_id"):
        changes.columns["region_id"] = region
        if not REGIONS.get(tx, id=region):
            REGIONS.insert(tx, [Region(id=region)])
    old, endpoint = records.apply(tx, ENDPOINTS, request, changes)
    known = _substitutions("", "", "")
    for name in _PLACEHOLDER.findall(endpoint.url):
        if name not in known:
            raise BadRequest(f"Invalid endpoint: `url` may use {', '.join(known)}; not {name}.")
    if not SERVICES.get(tx, id=endpoint.service_id):
        raise BadRequest(f"Invalid endpoint: there is no service {endpoint.service_id}.")
    if endpoint.region_id and not REGIONS.get(tx, id=endpoint.region_id):
        raise BadRequest(f"Invalid endpoint: there is no region {endpoint.region_id}.")
    return wire.one(request, records.save(tx, ENDPOINTS, endpoint, old), _render_endpoint)


def delete_endpoint(tx: Transaction, request: Request) -> Reply:
    ENDPOINTS.delete(tx, id=records.in_path(tx, ENDPOINTS, request, lock=True).id)
    return wire.NO_CONTENT


def _render_endpoint(endpoint: Endpoint, origin: str) -> View:
    view = wire.view(endpoint, origin, "service_id", "interface", "enabled", "region_id")
    return view | {"region": endpoint.region_id, "url": endpoint.url.replace(ORIGIN, origin)}


def catalog(tx: Transaction, origin: str, user_id: str, project_id: str) -> list[View]:
    values = _substitutions(origin, user_id, project_id)
    entries: dict[str, View] = {
        service.id: {"id": service.id, "type": service.type, "name": service.name, "endpoints": []}
        for service in SERVICES.find(tx, enabled=True)
    }
    for endpoint in ENDPOINTS.find(tx, enabled=True):
        if entry := entries.get(endpoint.service_id):
            entry["endpoints"].append(
                {
                    "id": endpoint.id,
                    "interface": endpoint.interface,
                    "region": endpoint.region_id,
                    "region_id": endpoint.region_id,
                    "url": _PLACEHOLDER.sub(lambda match: values[match[1]], endpoint.url),
                }
            )
    return list(entries.values())


def _substitutions(origin: str, user_id: str, project_id: str) -> dict[str, str]:
    return {"origin": origin, "user_id": user_id, "project_id": project_id, "tenant_id": project_id}
