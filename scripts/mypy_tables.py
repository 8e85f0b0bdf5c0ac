"""A plugin for mypy, which checks the fields that a call of a `Table` names."""

from mypy.nodes import StrExpr
from mypy.plugin import Plugin
from mypy.types import Instance, get_proper_type

METHODS = ("find", "get", "delete", "set_fields", "find_among", "group_by", "delete_among")


def check_fields(call):
    record = get_proper_type(call.type.args[0])
    if isinstance(record, Instance):
        for name in named_fields(call):
            if record.type.get(name) is None:
                call.api.fail(f'"{record.type.name}" has no field "{name}"', call.context)
    return call.default_return_type


def named_fields(call):
    arguments = zip(call.callee_arg_names, call.arg_names, call.args, strict=True)
    for parameter, keywords, given in arguments:
        if parameter in ("equal", "changes"):
            yield from filter(None, keywords)
        elif parameter in ("field", "order"):
            yield from (each.value for each in given if isinstance(each, StrExpr))


class Tables(Plugin):
    def get_method_hook(self, fullname):
        owner, _, method = fullname.rpartition(".")
        is_table = owner.startswith("kaon.") and owner.endswith("Table")
        return check_fields if is_table and method in METHODS else None


def plugin(_version):
    return Tables
