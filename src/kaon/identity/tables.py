"""The tables of identity. `kaon.identity.tokens` explains the stamps."""

import secrets
import uuid
from typing import Annotated, Any

from msgspec import field
from sqlalchemy import BigInteger, Text

from kaon.store.tables import Column, Record, Table

_TEXT = Column(sql_type=Text())


def _new_id() -> str:
    return uuid.uuid4().hex


def new_stamp() -> str:
    """Random, not a counter: restoring a backup must not make an old stamp come round again."""
    return secrets.token_hex(8)


class Entity(Record):
    id: Annotated[str, Column(32, primary_key=True)] = field(default_factory=_new_id)
    # The attributes that Keystone stores without knowing them, such as a user's email.
    extra: dict[str, Any] = field(default_factory=dict)


class Named(Entity):
    name: str
    # It keeps names unique whatever their case.
    folded_name: Annotated[str, Column(sql_type=Text(), unique=True)] = ""


class Project(Named):
    name: Annotated[str, Column(64)]
    description: Annotated[str | None, _TEXT] = ""
    enabled: bool = True
    tags: tuple[str, ...] = ()


class User(Named):
    enabled: bool = True
    default_project_id: Annotated[str | None, Column(64)] = None
    password_hash: str | None = None
    stamp: Annotated[str, Column(16)] = field(default_factory=new_stamp)


class Role(Named):
    description: Annotated[str | None, _TEXT] = None


class Region(Entity):
    id: Annotated[str, Column(primary_key=True)] = field(default_factory=_new_id)
    description: Annotated[str | None, _TEXT] = ""


class Service(Entity):
    type: str
    name: str | None = ""
    enabled: bool = True


PROJECTS = Table("projects", Project)
USERS = Table("users", User)
ROLES = Table("roles", Role)
REGIONS = Table("regions", Region)
SERVICES = Table("services", Service)


class Endpoint(Entity):
    service_id: Annotated[str, Column(32, refers_to=SERVICES, cascades=True)]
    region_id: Annotated[str | None, Column(refers_to=REGIONS)] = None
    interface: Annotated[str, Column(8)]
    url: Annotated[str, _TEXT]
    enabled: bool = True


class Assignment(Record):
    user_id: Annotated[str, Column(32, primary_key=True, refers_to=USERS, cascades=True)]
    project_id: Annotated[
        str, Column(32, primary_key=True, refers_to=PROJECTS, cascades=True, index=True)
    ]
    role_id: Annotated[str, Column(32, primary_key=True, refers_to=ROLES)]
    stamp: Annotated[str, Column(16)] = field(default_factory=new_stamp)


class RevokedToken(Record):
    audit_id: Annotated[str, Column(32, primary_key=True)]
    expires_at: Annotated[int, Column(sql_type=BigInteger(), index=True)]


class FailedLogins(Record):
    """A bucket of `kaon.identity.failures`."""

    id: Annotated[str, Column(64, primary_key=True)]
    empty_at: Annotated[float, Column(index=True)]


ENDPOINTS = Table("endpoints", Endpoint)
ASSIGNMENTS = Table("role_assignments", Assignment)
REVOKED_TOKENS = Table("revoked_tokens", RevokedToken)
FAILED_LOGINS = Table("failed_logins", FailedLogins)
