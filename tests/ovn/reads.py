"""Watches which fields the compiler reads, to hold `ovn.dependencies` to that."""

from contextlib import closing
from functools import cache, partial

import pytest
from sqlalchemy import Column
from sqlalchemy.sql import visitors

from kaon.ovn import dependencies, desired
from kaon.settings import Settings
from kaon.store.database import Database
from kaon.store.marks import Mark

TABLES = {kind: each.table for kind, each in desired.KINDS.items()}
# No update changes these.
FIXED = {
    *("id", "project_id", "network_id", "position", "physical_network"),
    *("vlan_transparent", "qinq", "availability_zone_hints"),
    *("cidr", "ip_version", "ipv6_address_mode", "ipv6_ra_mode", "dhcp_server_mac"),
}


def unfollowed_reads(server):
    """Each (reader, kind, field) for which a change of the field would leave stale rows."""
    with closing(Database(server.database)) as database:
        with_options = Settings(metadata=True, distributes_floating_ips=True)
        off, on = (partial(_unfollowed, settings=each) for each in (Settings(), with_options))
        return database.read(off) | database.read(on)


def _unfollowed(tx, settings):
    @cache
    def affected(kind, object_id, field):
        mark = Mark(kind=kind, object_id=object_id, fields=(field,))
        return dependencies.affected(tx, [mark], settings)

    return {
        (owner.kind, kind, field)
        for owner in desired.everything(tx)
        for kind, object_id, field in _reads(tx, owner, settings)
        if _may_change(owner, kind, field) and owner not in affected(kind, object_id, field)
    }


def _may_change(reader, kind, field):
    if kind == "agent" and reader.kind != "agent":  # the observer marks what a host serves
        return False
    # A subnet gets its segment late only if it has no peers, and so no routes to them.
    return field not in FIXED and (kind, field) != ("subnet", "segment_id")


def _reads(tx, owner, settings):
    """Each (kind, ID, field). What SQL reads by itself has no ID, so nothing can follow it."""
    found, tuples = set(), tx.tuples

    def watched(kind, record, field):
        slot, key = getattr(record, field), record.id

        def read(self):
            found.add((kind, key.__get__(self), field))
            return slot.__get__(self)

        return property(read)

    def watched_tuples(statement, /, **values):
        is_whole = any(statement.selected_columns.values() == t.c.values() for t in TABLES.values())
        for part in visitors.iterate(statement.whereclause if is_whole else statement):
            for kind, table in TABLES.items():
                if isinstance(part, Column) and part.table is table.sql:
                    found.add((kind, "", part.key))
        return tuples(statement, **values)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tx, "tuples", watched_tuples)
        for kind, table in TABLES.items():
            for field in set(table.record.__struct_fields__) - {"id"}:
                patch.setattr(table.record, field, watched(kind, table.record, field))
        desired.rows_of(tx, [owner], desired.Context(settings))
    return found
