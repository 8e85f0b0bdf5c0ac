"""Finds NIC templates and renders them in Jinja's sandbox, with the parts of Ansible they use."""

import json
import os
import traceback
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import jinja2
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment

from kaon.errors import KaonError
from kaon.provision import shapes
from kaon.provision.mistakes import choices
from kaon.remote.cloud import Json

BUILT_IN = Path(__file__).parent / "templates"
# Where TripleO installed the stock templates, which files also name by their whole path.
STOCK_ROLE = "/usr/share/ansible/roles/tripleo_network_config/"
MAX_OUTPUT = 2**20

_TEMPLATE_FRAMES = ("template", "top-level template code")
_UNSET = object()


class TemplateFault(KaonError):
    pass


class _Undefined(jinja2.StrictUndefined):
    """It fails inside a list too, which is printed by `repr`."""

    __repr__ = jinja2.StrictUndefined.__str__


class Templates:
    """Those of one deployment file. Each is read once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._environment = cache(_environment)
        self._built_in = {
            f"templates/{path.relative_to(BUILT_IN)}": path for path in BUILT_IN.rglob("*.j2")
        }

    def find(self, name: str) -> Path:
        """The operator's own file comes before a built-in one of the same path."""
        own, stock = self._folder / name, name.removeprefix(STOCK_ROLE)
        if os.path.isfile(own):  # noqa: PTH113 (Path's raises for a folder that may not be read)
            return own
        if stock in self._built_in:
            return self._built_in[stock]
        is_stock = stock.startswith("templates/")
        remedy = choices(stock, self._built_in) if is_stock else "Correct its path."
        raise TemplateFault(f"The template {own} does not exist, and is not built in. {remedy}")

    def render(self, path: Path, variables: Json) -> str:
        folder = BUILT_IN if path.is_relative_to(BUILT_IN) else path.parent
        size, pieces = 0, []
        try:
            template = self._environment(folder).get_template(str(path.relative_to(folder)))
            for piece in template.generate(variables):
                pieces.append(piece)
                if (size := size + len(piece)) > MAX_OUTPUT:
                    raise jinja2.TemplateError("it yields more than the limit of 1 MiB")
        except Exception as error:  # a template can raise anything, as by dividing by zero
            frames = traceback.extract_tb(error.__traceback__)
            inside = [f"{f.filename}:{f.lineno}" for f in frames if f.name in _TEMPLATE_FRAMES]
            cause = error.message if isinstance(error, jinja2.TemplateError) else error
            raise TemplateFault(f"The template fails at {[path, *inside][-1]}: {cause}.") from None
        return "".join(pieces)


def _environment(folder: Path) -> SandboxedEnvironment:
    environment = SandboxedEnvironment(
        loader=jinja2.FileSystemLoader(folder, encoding="utf-8-sig"),
        undefined=_Undefined,
        finalize=lambda value: "" if value is None else value,
        trim_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    environment.globals["lookup"] = _lookup
    environment.filters |= {
        "bool": lambda value: shapes.boolean(str(value or False)),
        "flatten": lambda items: list(_flatten(items)),
        "to_json": partial(json.dumps, default=str),
        "unique": _unique,  # Jinja's own cannot compare routes
    }
    return environment


@jinja2.pass_context
def _lookup(context: Context, plugin: str, name: str, default: Any = _UNSET) -> Any:
    if plugin not in ("vars", "ansible.builtin.vars"):
        raise jinja2.TemplateError(f"only lookup('vars', ...) is offered, not {plugin!r}")
    return context.resolve(name) if default is _UNSET or name in context else default


def _flatten(items: list[Any]) -> Iterator[Any]:
    for item in items:
        if isinstance(item, list):
            yield from _flatten(item)
        elif item is not None:
            yield item


def _unique(items: Any) -> list[Any]:
    return list({repr(item): item for item in items}.values())
