"""Turns what a request has told into oslo.messaging's messages, for the outbox and the log."""

import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TypeVar

import msgspec
import structlog

from kaon.identity import tokens
from kaon.networking.model.context import Context
from kaon.networking.model.notifications import Notices
from kaon.networking.subjects import outbox
from kaon.rest.http import REQUEST_IDS, Request
from kaon.rest.policy import ADMIN
from kaon.settings import Notifications

log = structlog.get_logger()

T = TypeVar("T")
Message = dict[str, object]


class Messages:
    """Those of one request. Make it on the request's thread, which knows the request's IDs."""

    def __init__(self, request: Request, how: Notifications) -> None:
        self._body, self._how, self._started = request.body, how, _now()
        self._request_ids = REQUEST_IDS.get() or (None, None)
        self._messages: list[Message] = []

    def collect(self, work: Callable[[Context], T], ctx: Context) -> T:
        """Run `work`, and queue what it tells in its transaction. That may run more than once."""
        notices = ctx.notices = Notices(self._body)
        result, ended = work(ctx), _now()
        self._messages = [
            {
                "message_id": str(uuid.uuid4()),
                "publisher_id": f"{publisher}.{self._how.host}",
                "event_type": event_type,
                "priority": "INFO",
                "payload": payload,
                "timestamp": self._started if event_type.endswith(".start") else ended,
            }
            for event_type, payload, publisher in ([] if ctx.tx.is_discarded else notices.told)
        ]
        if self._messages and self._how.bus:
            context = self._context(ctx)
            outbox.queue(ctx.tx, (_json(each | context) for each in self._messages))
        return result

    def log(self) -> None:
        """After the commit."""
        for message in self._messages if self._how.to_log else ():
            log.info("notification", message=msgspec.json.decode(_json(message)))

    def _context(self, ctx: Context) -> Message:
        """Who asked, under the names of oslo.context. It has no token."""
        caller = ctx.caller
        account = caller.account or tokens.account_of(ctx.tx, caller)
        user_domain, project_domain = account.user_domain_id, account.project_domain_id
        identity = caller.user_id, caller.project_id, None, user_domain, project_domain
        is_admin = ADMIN.allows(caller)
        context = {
            **dict.fromkeys(("user", "user_id"), caller.user_id),
            # Ceilometer's definitions of network events still read `tenant_id`.
            **dict.fromkeys(("project", "project_id", "tenant_id"), caller.project_id),
            **dict.fromkeys(("domain", "system_scope", "resource_uuid")),
            **dict.fromkeys(("read_only", "show_deleted"), False),
            **dict(zip(("request_id", "global_request_id"), self._request_ids, strict=True)),
            "user_name": account.user_name,
            "project_name": account.project_name,
            "user_domain": user_domain,
            "project_domain": project_domain,
            "user_identity": " ".join(part or "-" for part in identity),
            "roles": sorted(caller.roles),
            "is_admin": is_admin,
            "is_admin_project": account.is_admin_project,
            "has_global_access": is_admin,
            "can_set_project_id": is_admin or "service" in caller.roles,
            "timestamp": self._started,
        }
        return {f"_context_{name}": value for name, value in context.items()}


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S.%f")


def _json(message: Message) -> str:
    return msgspec.json.encode(message).decode()
