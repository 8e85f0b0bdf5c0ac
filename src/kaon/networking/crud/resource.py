"""How a resource declares itself. The rest of this package gives it its routes from that."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeVar

from sqlalchemy import ColumnElement, String, bindparam, false, true

from kaon.errors import Forbidden
from kaon.networking.crud.service import Service
from kaon.networking.model.base import Draft, Identified, Patch
from kaon.networking.model.context import Context
from kaon.networking.model.objects import Clause, ObjectTable
from kaon.rest import values
from kaon.rest.caller import Caller
from kaon.rest.http import Request
from kaon.rest.policy import ADMIN, ANYONE, MEMBER, WRITER, Rule

T = TypeVar("T", bound=Identified)
D = TypeVar("D", bound=Draft)
P = TypeVar("P", bound=Patch)

VERBS = ("get", "create", "update", "delete")
MAX_BULK = 10_000
# In the lists, such as `tags`, of all the objects of a bulk create. A field may allow fewer.
MAX_ENTRIES = 50_000
# For a field's `shown` alone.
CLOUD_DNS_DOMAIN = bindparam("cloud_dns_domain", type_=String)

# A JSON object of a reply, under its names on the wire.
Body = Mapping[str, object]
# Gives further fields for each object, in a fixed number of queries. `UNSET` leaves one out.
Loader = Callable[[Context, list[Any]], Iterable[Body]]
# A clause that was built once, and the values of its parameters.
Condition = tuple[ColumnElement[bool], Mapping[str, object]]
# Turns the values that a query string gives for one name into conditions.
Filter = Callable[[list[str]], list[Condition]]


@dataclass(frozen=True, eq=False)
class Field:
    """One name on the wire.

    A create can set it if the draft has its `attribute`, and an update if the patch has. `create`
    and `update` say who, among the object's writers, may; `write` says it for both. `parts`
    says who may give each key of a value that is an object, or a list of them. A policy file can
    replace all of those, but not the `guard`, which holds at create. If the file hides the field
    that this one `follows`, it hides this one too.

    Its value comes from the column of that attribute, from `sql`, or from `shown`, which is SQL for
    replies alone. `load` gives it in Python; `load_if` says for which objects that is needed. With
    none of these it is only an input. Columns and `sql` can be filtered and sorted on, unless they
    are JSON. One that `drops_blank` takes a blank value as if the field had not been given.
    One that `repeats_path` is left out of a show or an update, unless `fields` names it.
    """

    name: str
    about: str
    parse: values.Parser[object] = values.short_text
    _: KW_ONLY
    write: Rule | None = ANYONE
    create: Rule | None = None
    update: Rule | None = None
    parts: Mapping[str, Rule] = field(default_factory=dict)
    guard: Rule | None = None
    read: Rule = ANYONE
    follows: str | None = None
    sql: ColumnElement[Any] | None = None
    shown: ColumnElement[Any] | None = None
    load: Loader | None = None
    load_if: ColumnElement[bool] | None = None
    filter: Filter | None = None
    max_entries: int = MAX_ENTRIES
    drops_blank: bool = False
    repeats_path: bool = False

    @cached_property
    def attribute(self) -> str:
        return self.name.replace(":", "_")


@dataclass(frozen=True)
class Create(Generic[D]):
    """If the objects have parents, `run` also gets those, by ID and locked.

    Here and below, `lock_first` takes the locks that come before those of the object or its parent.
    """

    draft: type[D]
    run: Callable[[Context, list[D]], object] | Callable[[Context, list[D], Any], object]
    policy: Rule = ADMIN | MEMBER
    # Who may ask at all, which is checked before any object is looked up.
    open_to: Rule = WRITER
    lock_first: Callable[[Context, list[D]], object] | None = None


@dataclass(frozen=True)
class Update(Generic[T, P]):
    patch: type[P]
    run: Callable[[Context, T, P], object]
    policy: Rule = ADMIN | MEMBER
    # Answer 404 in place of 403, as Neutron does for a few resources.
    conceals: bool = False
    lock_first: Callable[[Context, T, P], object] | None = None


@dataclass(frozen=True)
class Delete(Generic[T]):
    run: Callable[[Context, T], None]
    policy: Rule = ADMIN | MEMBER
    lock_first: Callable[[Context, T], object] | None = None


@dataclass(frozen=True)
class Action:
    """`PUT /collection/{id}/name`, for those who may update. `run` gets the held object and the
    request's body, and gives the reply's. `fields` are those in the body that have rules.
    """

    name: str
    run: Callable[[Context, Any, object], object]
    fields: Sequence[Field] = ()
    lock_first: Callable[[Context, object], object] | None = None


@dataclass(frozen=True, eq=False)
class Resource:
    table: ObjectTable[Any]
    about: str
    fields: Sequence[Field]
    _: KW_ONLY
    create: Create[Any] | None = None
    update: Update[Any, Any] | None = None
    delete: Delete[Any] | None = None
    actions: Sequence[Action] = ()
    # Named rules that code outside this package judges these objects by, through `Rule.in_force`.
    other_rules: Sequence[Rule] = ()
    max_bulk: int = MAX_BULK
    before_list: Callable[[Service, Request], None] | None = None
    # Unlike those of fields, these are open to all who can list.
    extra_filters: Mapping[str, Filter] = field(default_factory=dict)
    # Whether a marker that finds nothing gives an empty page, as in Neutron, in place of a 404.
    forgives_marker: bool = False
    # Where they do not follow from the table's noun. In a path, `{id}` is the parent's.
    wrapper: str | None = None
    plural: str | None = None
    policy_noun: str | None = None
    event_noun: str | None = None
    own_paths: Sequence[str] = ()
    # `kaon_` for a resource that Neutron does not have.
    policy_prefix: str = ""

    @property
    def name(self) -> str:
        return self.table.noun

    @cached_property
    def member(self) -> str:
        """The key around one object in a body; `collection` is that around a list."""
        return self.wrapper or self.name

    @cached_property
    def collection(self) -> str:
        if self.plural:
            return self.plural
        return f"{self.member[:-1]}ies" if self.member.endswith("y") else f"{self.member}s"

    @cached_property
    def paths(self) -> Sequence[str]:
        # Clients differ in whether they join a collection's words with hyphens or underscores.
        spellings = dict.fromkeys([self.collection.replace("_", "-"), self.collection])
        return self.own_paths or [f"/{spelling}" for spelling in spellings]

    @cached_property
    def by_name(self) -> Mapping[str, Field]:
        return {field.name: field for field in self.fields}

    @cached_property
    def shown_by_id(self) -> tuple[str, ...]:
        """The fields of a show or an update. Empty if that is all of them."""
        names = tuple(field.name for field in self.fields if not field.repeats_path)
        return names if len(names) < len(self.fields) else ()

    def rule_name(self, verb: str, field_name: str = "") -> str:
        """Neutron's, such as `update_port`, `update_port:fixed_ips` or `add_subports`."""
        action = f"{verb}_{self.policy_noun or self.name}" if verb in VERBS else verb
        return f"{self.policy_prefix}{action}:{field_name}".removesuffix(":")

    def rule(self, verb: str, field_name: str = "") -> Rule:
        return self.rules[verb, field_name]

    def can(self, verb: str, field: Field) -> bool:
        """Whether anyone can `create` or `update` that field."""
        return (verb, field.name) in self.rules

    def readable(self, caller: Caller, name: str) -> Clause:
        """The objects on which the caller may read that field."""
        if caller.policy and name in (ruled := dict(caller.policy.fields(self.name))):
            return ruled[name]
        return true() if self.by_name[name].read.allows(caller) else false()

    def check_readable(self, caller: Caller, name: str, *, on_all: bool = False) -> Clause:
        """Like `readable`, but Forbidden if that is no object or, with `on_all`, not every one."""
        objects = self.readable(caller, name)
        if objects is false() or (on_all and objects is not true()):
            rule = self.rule("get", name)
            rule.in_force(caller).enforce(caller)
            raise Forbidden(f"{rule.name} is disallowed by policy.")
        return objects

    @cached_property
    def rules(self) -> Mapping[tuple[str, str], Rule]:
        """By verb or action, and by field or `field:part`.

        Who gets which object is the table's to say, since SQL does it.
        """
        found = {("get", ""): ANYONE} | {("get", field.name): field.read for field in self.fields}
        if create := self.create:
            found |= self._write_rules("create", create.policy, create.draft.__struct_fields__)
        if update := self.update:
            found |= self._write_rules("update", update.policy, update.patch.__struct_fields__)
            for action in self.actions:
                found |= {(action.name, ""): update.policy} | _of_fields(action.name, action.fields)
        if self.delete:
            found["delete", ""] = self.delete.policy
        return {key: rule.named(self.rule_name(*key)) for key, rule in found.items()}

    @cached_property
    def tag_rules(self) -> Mapping[str, Rule]:
        """By verb, for the routes at `/tags`."""
        if self.table.tags is None or self.update is None:
            return {}
        rules = dict.fromkeys(VERBS, self.update.policy) | {"get": ANYONE}
        return {verb: rule.named(self.rule_name(verb, "tags")) for verb, rule in rules.items()}

    def _write_rules(
        self, verb: str, policy: Rule, attributes: Sequence[str]
    ) -> dict[tuple[str, str], Rule]:
        settable = {*attributes, *(["tenant_id"] if "project_id" in attributes else [])}
        fields = [field for field in self.fields if field.attribute in settable]
        return {(verb, ""): policy} | _of_fields(verb, fields)


def _of_fields(verb: str, fields: Iterable[Field]) -> dict[tuple[str, str], Rule]:
    found = {}
    for each in fields:
        if each.write:
            own = {"create": each.create, "update": each.update}
            found[verb, each.name] = own.get(verb) or each.write
            found |= {(verb, f"{each.name}:{part}"): rule for part, rule in each.parts.items()}
    return found
