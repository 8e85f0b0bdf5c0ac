"""The event types and payloads of Neutron's notifications, for any resource.

These are called only if the request has `notices`, as it does in a cloud with a driver.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from kaon.networking.crud import views
from kaon.networking.crud.resource import Body, Resource
from kaon.networking.model.context import Context
from kaon.networking.model.notifications import Notices
from kaon.rest.caller import EVERY_ROLE, Caller

# Objects in one message of a bulk create. RabbitMQ 4 refuses a message of over 16 MiB.
BULK = 1000

# Neutron tells of no other action.
_OF_INTERFACES = {
    "add_router_interface": "router.interface.create",
    "remove_router_interface": "router.interface.delete",
}
# By the method, and by whether the path names a tag.
_OF_TAGS = {
    ("POST", False): "tag.create",
    ("PUT", True): "tag.create",
    ("PUT", False): "tag.update",
    ("DELETE", True): "tag.delete",
    ("DELETE", False): "tag.delete_all",
}


def created(ctx: Context, notices: Notices, resource: Resource, ids: Sequence[str]) -> None:
    noun, many, body = _noun(resource), resource.collection, _body(notices)
    made, asked = _shown(ctx, resource, ids), body.get(many)
    if not isinstance(asked, list):
        notices.tell_both(f"{noun}.create", _checked(resource, body), {noun: made[0]})
        return
    asked = [item.get(resource.member, item) for item in asked]  # each may be wrapped
    for first in range(0, len(made), BULK):
        part = slice(first, first + BULK)
        notices.tell_both(f"{noun}.create", {many: asked[part]}, {many: made[part]})


def updated(
    ctx: Context, notices: Notices, resource: Resource, object_id: str, body: Body | None = None
) -> None:
    """`body` is that of the update which the request stands for, if it is not one itself."""
    [now] = _shown(ctx, resource, [object_id])
    noun, asked = _noun(resource), _checked(resource, body or _body(notices)) | {"id": object_id}
    notices.tell_both(f"{noun}.update", asked, {noun: now})


def deleting(ctx: Context, notices: Notices, resource: Resource, object_id: str) -> None:
    """While the object is still there. If the delete then fails, nothing is sent."""
    if resource.policy_prefix:  # Kaon's own, such as a host's token
        return
    [last] = _shown(ctx, resource, [object_id])
    noun = _noun(resource)
    named = {f"{noun}_id": object_id}
    notices.tell_both(f"{noun}.delete", named, {**named, noun: last})


def acted(notices: Notices, action: str, reply: object) -> None:
    if event_type := _OF_INTERFACES.get(action):
        notices.tell(event_type, {"router_interface": reply})


def tagged(
    notices: Notices, resource: Resource, object_id: str, method: str, tag: str | None
) -> None:
    payload: dict[str, object] = {"obj_resource": resource.collection, "obj_resource_id": object_id}
    if tag is not None:
        payload["tags"] = [tag]
    elif method != "DELETE":
        payload["tags"] = _body(notices)["tags"]
    notices.tell_both(_OF_TAGS[method, tag is not None], payload, payload)


def _noun(resource: Resource) -> str:
    return resource.event_noun or resource.member


def _body(notices: Notices) -> dict[str, object]:
    return notices.request_body if isinstance(notices.request_body, dict) else {}


def _checked(resource: Resource, body: Mapping[str, object]) -> dict[str, object]:
    """The rest of a body is ignored, so it may be of any size, or claim any `project_id`."""
    noun = _noun(resource)
    return {noun: body[noun if noun in body else resource.member]}


def _shown(ctx: Context, resource: Resource, ids: Sequence[str]) -> list[views.View]:
    """With every field, so that a bill does not depend on what its project may read."""
    admin = Caller(ctx.caller.user_id, ctx.caller.project_id, EVERY_ROLE)
    return views.written(replace(ctx, caller=admin), resource, ids)
