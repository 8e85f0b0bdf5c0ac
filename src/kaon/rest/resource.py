"""How a resource declares itself. The rest of this package gives it its routes from that.

A field has one name everywhere: on the wire, as a column's key, and in the rows that rules handle.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any

from sqlalchemy import ColumnElement, String, Table, bindparam

from kaon.errors import NotFound
from kaon.rest import values
from kaon.rest.context import Context, Service
from kaon.rest.http import Request
from kaon.rest.policy import ADMIN, ANYONE, MEMBER, WRITER, Rule
from kaon.store.transaction import Row

MAX_BULK = 10_000

REQUIRED: Any = object()
NO_DEFAULT: Any = object()

# In a resource's SQL, the project whose objects the caller may read.
CALLER_PROJECT = bindparam("caller_project", type_=String)
# For `shown` alone.
CLOUD_DNS_DOMAIN = bindparam("cloud_dns_domain", type_=String)

# Adds fields to rows, in a fixed number of queries.
Loader = Callable[[Context, list[Row]], None]
# A clause that was built once, and the values of its parameters.
Condition = tuple[ColumnElement[bool], Mapping[str, Any]]
# Turns the values that a query string gives for one name into conditions.
Filter = Callable[[list[str]], list[Condition]]


@dataclass(frozen=True, eq=False)
class Field:
    """Read-only unless `create` or `update` says who, among the object's writers, may set it.

    Its value comes from the column of its name, from `sql`, or from `shown`, which is SQL for
    replies alone. `load` sets or amends it in Python; `load_if` says for which objects it could.
    With none of these it is only an input. Columns and `sql` can be filtered and sorted on, unless
    they are JSON.
    """

    name: str
    about: str
    parse: values.Parser = values.short_text
    _: KW_ONLY
    create: Rule | None = None
    update: Rule | None = None
    default: Any = NO_DEFAULT
    read: Rule = ANYONE
    sql: ColumnElement[Any] | None = None
    shown: ColumnElement[Any] | None = None
    load: Loader | None = None
    load_if: ColumnElement[bool] | None = None
    filter: Filter | None = None


class Changes(Row):
    """The values of an update that differ from the object's. Rules may add to them."""

    def __init__(self, row: Row, given: Row, *, by_owner: bool = False) -> None:
        super().__init__(item for item in given.items() if item not in row.items())
        # All that was asked for, whether it differs or not.
        self.given = given
        # Whether the object is part of another, such as a router's port, and that one is asking.
        self.by_owner = by_owner


@dataclass(frozen=True)
class Action:
    """`PUT /collection/{id}/name`. It runs with the object held, and returns the reply's body."""

    name: str
    run: Callable[[Context, Row, Any], Any]


@dataclass(frozen=True)
class Operation:
    """A write. `run` holds the resource's own rules, and `policy` says who may ask for it."""

    run: Callable[..., None]
    policy: Rule = ADMIN | MEMBER
    # Answer 404 in place of 403, as Neutron does for a few resources.
    conceals: bool = False
    # Who may ask at all, which is checked before any object is looked up.
    open_to: Rule = WRITER


@dataclass(frozen=True, eq=False)
class Resource:
    """
    `create.run(ctx, rows)` gets rows that are parsed, defaulted and authorised, and inserts them.
    `update.run(ctx, row, changes)` gets `Changes`, and the columns among them are saved afterwards.
    `delete.run(ctx, row)` refuses or tidies up before the delete.

    With a `parent`, such as a port's network, each row carries it under "parent", already locked.
    """

    name: str
    about: str
    table: Table
    fields: Sequence[Field]
    _: KW_ONLY
    create: Operation | None = None
    update: Operation | None = None
    delete: Operation | None = None
    actions: Sequence[Action] = ()
    parent: "Resource | None" = None
    # Who sees every object, and which ones the others see.
    sees_all: Rule = ADMIN
    visible: ColumnElement[bool] | None = None
    tags: Table | None = None
    max_bulk: int = MAX_BULK
    # Whether the controller must hear of changes.
    in_ovn: bool = False
    before_list: Callable[[Service, Request], None] | None = None
    # Unlike those of fields, these are open to all who can list.
    extra_filters: Mapping[str, Filter] = field(default_factory=dict)
    not_found_kind: str | None = None
    # Whether a marker that finds nothing gives an empty page, as in Neutron, in place of a 404.
    forgives_marker: bool = False
    # For a resource that is one kind of row among others in its table.
    only: ColumnElement[bool] | None = None
    # Where the wire's name or paths do not follow from `name`. In a path, `{id}` is the parent's.
    wrapper: str | None = None
    own_paths: Sequence[str] = ()

    @cached_property
    def member(self) -> str:
        """The key around one object in a body; `collection` is that around a list."""
        return self.wrapper or self.name

    @cached_property
    def paths(self) -> Sequence[str]:
        # Clients differ in whether they join a collection's words with hyphens or underscores.
        spellings = dict.fromkeys([self.collection.replace("_", "-"), self.collection])
        return self.own_paths or [f"/{spelling}" for spelling in spellings]

    @cached_property
    def collection(self) -> str:
        return f"{self.member[:-1]}ies" if self.member.endswith("y") else f"{self.member}s"

    @cached_property
    def by_name(self) -> Mapping[str, Field]:
        return {field.name: field for field in self.fields}

    @cached_property
    def parent_key(self) -> str:
        assert self.parent is not None
        return f"{self.parent.name}_id"

    def not_found(self, object_id: str) -> NotFound:
        words = self.name.replace("_", " ")
        kind = self.not_found_kind or f"{words.title().replace(' ', '')}NotFound"
        return NotFound(f"{words.capitalize()} {object_id[:255]} could not be found.", kind)


def no_rules(*_: Any) -> None:
    """For an operation with nothing to check beyond its fields and its policy."""
