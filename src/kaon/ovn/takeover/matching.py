"""Tells Neutron's rows from strangers', and finds for each the row of Kaon's that it stands for.

A row is Neutron's if it has one of Neutron's marks, if Kaon would write the same row, or if it is
a mere part of such a row. So a table that Kaon comes to write needs no code here: its rows are
matched by name or, failing that, replaced.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

from kaon.ovn.inheritance import leftover
from kaon.ovn.rows import COLUMNS, MEMBER_COLUMNS, OWNER_KEY, NbRow, Owner, uuid_of
from kaon.ovn.takeover.snapshot import Row, Snapshot
from kaon.ovsdb.replica import Columns

REVISION_KEY = "neutron:revision_number"
_RULE_KEY = "neutron:security_group_rule_id"
# The labels that name the object which a row was written for. The first that a row has counts.
_NAMING = {
    "neutron:fip_id": "floatingip",
    "neutron:port_id": "port",
    "port_id": "port",
    "subnet_id": "subnet",
}
# Not every `neutron:` label: Octavia's load balancers have some too.
_MARKS = {
    *(REVISION_KEY, _RULE_KEY, "neutron:security_group_id", "neutron:address_group_id"),
    *("neutron:fip_id", "neutron:port_id", "neutron:router_id", "neutron:device_owner"),
    *("neutron:is_ext_gw", "neutron:is_static_route", "ls_name"),
}
_NEUTRONS_NAME = re.compile(r"(neutron-(extport-)?|provnet-)[0-9a-f]{8}(-[0-9a-f]{4}){3}-\w{12}")
# Others hang their own rows on these.
_OPEN = {"Logical_Switch", "Logical_Router", "Port_Group"}
# What makes a row without a name the same as another in the same place.
_IDENTITY = {
    "ACL": ("direction", "match"),
    "BFD": ("logical_port", "dst_ip"),
    "DHCP_Options": ("cidr",),
    "HA_Chassis": ("chassis_name",),
    "Logical_Router_Static_Route": ("ip_prefix", "nexthop", "route_table"),
    "NAT": ("type", "external_ip", "logical_ip"),
    "QoS": ("direction", "match"),
}


class Heir(NamedTuple):
    owner: Owner
    stands_for: str | None = None


def is_marked(row: Row) -> bool:
    """Whether the row itself says that it is Neutron's."""
    if row.table not in COLUMNS or OWNER_KEY in row.labels:
        return False
    return not _MARKS.isdisjoint(row.labels) or bool(_NEUTRONS_NAME.fullmatch(row.name))


def match(found: Snapshot, compiled: Iterable[tuple[Owner, list[NbRow]]]) -> dict[str, Heir]:
    """For each of Neutron's rows, by UUID. `compiled` has every object, in the order of writing."""
    matcher = _Matcher(found)
    for owner, rows in compiled:
        matcher.claim(owner, rows)
    return matcher.with_the_rest()


class _Matcher:
    def __init__(self, found: Snapshot) -> None:
        self._found = found
        self._heirs: dict[str, Heir] = {}
        self._kept: dict[str, str] = {}
        self._stored: set[Owner] = set()
        self._parents: dict[str, str] = {}
        self._named: dict[tuple[str, str], str] = {}
        self._alike: dict[Hashable, list[str]] = defaultdict(list)
        for row in self._candidates():
            for column, uuid in found.references(row):
                if column in MEMBER_COLUMNS.get(row.table, ()):
                    self._parents[uuid] = row.uuid
            if _goes_by_name(row.table, row.columns):
                self._named.setdefault((row.table, row.name), row.uuid)
        for row in self._candidates():
            if row.table in _IDENTITY and (is_marked(row) or not row.labels):
                scope = _named_owner(row) if row.table == "DHCP_Options" else None
                key = scope or self._parents.get(row.uuid), _identity(row.table, row.columns)
                self._alike[key].append(row.uuid)

    def claim(self, owner: Owner, rows: list[NbRow]) -> None:
        self._stored.add(owner)
        for row in rows:  # first, since they are the places of the others
            if uuid := self._named.get((row.table, row.columns.get("name", ""))):
                self._keep(uuid, owner, row)
        for row in rows:
            if row.table in _IDENTITY:
                self._claim_alike(owner, row)

    def with_the_rest(self) -> dict[str, Heir]:
        for row in self._candidates():
            if is_marked(row) or self._is_blanket_snat(row):
                self._give_away(row)
        for uuid, heir in list(self._heirs.items()):
            for part in self._parts(self._found.row(uuid)):
                if heir.owner == leftover(uuid):  # OVN lets the two go only together
                    self._heirs.setdefault(part.uuid, Heir(heir.owner))
                self._give_away(part)
        # What a stranger's row needs, OVN would not let go.
        for row in self._found:
            if row.uuid not in self._heirs and row.table not in _OPEN:
                self._spare(uuid for _, uuid in self._found.references(row))
        return self._heirs

    def _candidates(self) -> Iterator[Row]:
        return (row for row in self._found if row.table in COLUMNS)

    def _keep(self, uuid: str, owner: Owner, row: NbRow) -> None:
        self._heirs[uuid], self._kept[row.uuid] = Heir(owner, row.uuid), uuid

    def _claim_alike(self, owner: Owner, row: NbRow) -> None:
        places = [self._kept.get(place.uuid, place.uuid) for place in row.places]
        scopes: list[Hashable] = [owner] if row.table == "DHCP_Options" else [*places] or [None]
        for scope in scopes:
            if alike := self._alike.get((scope, _identity(row.table, row.columns))):
                theirs = self._found.row(alike.pop(0))
                # In place, what it has in a column that Kaon does not write would stay for good.
                if theirs.columns.keys() <= {"external_ids", *COLUMNS[row.table]}:
                    self._keep(theirs.uuid, owner, row)
                else:
                    self._heirs[theirs.uuid] = Heir(owner)
                return

    def _is_blanket_snat(self, row: Row) -> bool:
        """Neutron's one row for all that is behind a router, which has no label."""
        is_blanket = row.table == "NAT" and row.columns.get("logical_ip") == "0.0.0.0/0"
        return is_blanket and not row.labels and self._parents.get(row.uuid) in self._heirs

    def _parts(self, row: Row) -> Iterator[Row]:
        """The rows without labels that mean nothing apart from this one."""
        columns = () if row.table in _OPEN else self._found.written_columns(row.table)
        referred = (uuid for column, uuid in self._found.references(row) if column in columns)
        return (part for part in map(self._found.row, referred) if not part.labels)

    def _give_away(self, row: Row) -> Heir:
        """For a row that stands for none of Kaon's: to the owner whose rows take its place."""
        if row.uuid not in self._heirs:
            # Kaon may yet come to write a row of that name, with other settings.
            is_named = _goes_by_name(row.table, row.columns)
            same = uuid_of(row.table, row.name) if is_named else None
            self._heirs[row.uuid] = Heir(self._owner(row), None if same in self._kept else same)
            if same:
                self._kept.setdefault(same, row.uuid)
        return self._heirs[row.uuid]

    def _owner(self, row: Row) -> Owner:
        if (named := _named_owner(row)) and named in self._stored:
            return named
        if (uuid := self._parents.get(row.uuid)) is not None:
            parent = self._found.row(uuid)
            # A switch is written long before the ports whose rows replace those on it.
            if parent.table != "Logical_Switch" and (uuid in self._heirs or is_marked(parent)):
                return self._give_away(parent).owner
        return leftover(row.uuid)

    def _spare(self, uuids: Iterable[str]) -> None:
        for uuid in uuids:
            if (heir := self._heirs.get(uuid)) and heir.owner == leftover(uuid):
                del self._heirs[uuid]
                for _, part in self._found.references(self._found.row(uuid)):
                    if part in self._heirs and self._heirs[part].owner == heir.owner:
                        del self._heirs[part]


def _goes_by_name(table: str, columns: Columns) -> bool:
    return table not in _IDENTITY and bool(columns.get("name"))


def _identity(table: str, columns: Columns) -> Hashable:
    labels: Mapping[str, str] = columns.get("external_ids", {})
    # A rule's match is spelled differently.
    return table, labels.get(_RULE_KEY) or tuple(columns.get(n) or None for n in _IDENTITY[table])


def _named_owner(row: Row) -> Owner | None:
    named = (Owner(kind, row.labels[key]) for key, kind in _NAMING.items() if key in row.labels)
    return next(named, None)
