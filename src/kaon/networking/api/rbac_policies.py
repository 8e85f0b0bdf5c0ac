"""RBAC policies."""

from kaon.networking.crud import fields
from kaon.networking.crud.resource import Create, Delete, Field, Resource, Update
from kaon.networking.model.rbac import (
    EVERYONE,
    EXTERNAL,
    RBAC_POLICIES,
    SHARED,
    RbacPolicyDraft,
    RbacPolicyPatch,
)
from kaon.networking.operations import rbac_policies
from kaon.networking.subjects.rbac import SHAREABLE
from kaon.rest import values
from kaon.rest.policy import ADMIN, by_value

_NOT_EVERYONE = by_value("anyone, except for `*`", lambda target: target != EVERYONE)


def _target(value: object) -> str:
    return EVERYONE if value == EVERYONE else values.uuid(value).replace("-", "")


RBAC_POLICY_RESOURCE = Resource(
    RBAC_POLICIES,
    "Opens one object to one other project, or to all.",
    [
        fields.ID,
        *fields.owner(RBAC_POLICIES),
        Field("object_type", f"One of {', '.join(SHAREABLE)}.", values.one_of(*SHAREABLE)),
        Field("object_id", "What is shared.", values.uuid),
        Field("action", f"{SHARED}, or for a network {EXTERNAL}.", values.one_of(SHARED, EXTERNAL)),
        Field("target_tenant", "A project's ID, or `*`.", _target, write=ADMIN | _NOT_EVERYONE),
    ],
    create=Create(RbacPolicyDraft, rbac_policies.create),
    update=Update(RbacPolicyPatch, rbac_policies.update, lock_first=rbac_policies.lock_object),
    delete=Delete(rbac_policies.delete, lock_first=rbac_policies.lock_object),
    max_bulk=1000,
)
