"""Every object of a database, as Kaon's API would give it to an admin."""

from collections.abc import Iterator

import msgspec
from sqlalchemy import select

from kaon.adoption import kinds
from kaon.adoption.neutron import binding_id
from kaon.networking.api import port_bindings
from kaon.networking.crud import views
from kaon.networking.model.context import Context
from kaon.networking.model.ledger import BuiltIn
from kaon.networking.model.ports import INACTIVE_BINDINGS, PORTS
from kaon.networking.subjects import quotas
from kaon.rest.caller import EVERY_ROLE, Caller
from kaon.settings import Settings
from kaon.store.transaction import Transaction

_BATCH = 1000


def as_admin(tx: Transaction, settings: Settings, project_id: str | None = None) -> Context:
    return Context(tx, Caller("", project_id, EVERY_ROLE), settings, BuiltIn(tx))


def served(
    tx: Transaction, settings: Settings, project_id: str | None = None
) -> Iterator[tuple[str, str, bytes]]:
    """The words for each one's kind, its ID and its JSON. `shared` is as the project sees it."""
    ctx = as_admin(tx, settings, project_id)
    for kind in kinds.KINDS:
        plan, column = views.plan(ctx, kind.resource, kind.only), kind.resource.table.c.id
        ids = tx.scalars(select(column).order_by(column))
        for start in range(0, len(ids), _BATCH):
            shown = views.among_ids(ctx, plan, ids[start : start + _BATCH])
            for key, view in sorted(shown.items()):
                yield kind.words, key, msgspec.json.encode(view)
    for limits in quotas.customised(tx, settings):
        yield kinds.QUOTA, str(limits["project_id"]), msgspec.json.encode(limits)
    bindings = INACTIVE_BINDINGS.find(tx)
    ports = PORTS.by_id(tx, (binding.port_id for binding in bindings))
    for each in bindings:
        body = {**port_bindings.view_of(ports[each.port_id], each), "port_id": each.port_id}
        key = binding_id(each.port_id, each.binding_host_id)
        yield kinds.INACTIVE_BINDING, key, msgspec.json.encode(body)
