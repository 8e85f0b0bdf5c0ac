"""Finds NIC templates where Ansible would, and renders them as it does, in Jinja's sandbox."""

import ast
import os
import re
import traceback
from collections.abc import Callable, Iterator, MappingView, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import jinja2
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment

from kaon.errors import KaonError
from kaon.provision.mistakes import choices
from kaon.provision.template_library import FILTERS, Library, short_name
from kaon.remote.cloud import Json

BUILT_IN = Path(__file__).parent / "templates"
# Where TripleO installed the stock templates, which files also name by their whole path.
STOCK_ROLE = Path("/usr/share/ansible/roles/tripleo_network_config")
MAX_OUTPUT = 2**20

_TEMPLATE_FRAMES = ("template", "top-level template code")
# A first line such as `#jinja2: lstrip_blocks: True` changes the syntax.
_HEADER = re.compile(r"\A#jinja2:(.*)")
_UNSET = object()


class TemplateFault(KaonError):
    pass


class _Undefined(jinja2.StrictUndefined, jinja2.ChainableUndefined):
    """It fails inside a list too, which is printed by `repr`."""

    __repr__ = jinja2.StrictUndefined.__str__


class _Loader(jinja2.FileSystemLoader):
    def get_source(
        self, environment: jinja2.Environment, template: str
    ) -> tuple[str, str, Callable[[], bool]]:
        source, filename, is_current = super().get_source(environment, template)
        return _HEADER.sub("", source), filename, is_current


class Templates:
    """Those of one deployment file. Each is read once."""

    def __init__(self, folder: Path) -> None:
        self._own = [folder, folder / "templates"]
        self._stock = [BUILT_IN, BUILT_IN.parent, STOCK_ROLE / "templates", STOCK_ROLE]
        self._template, self._file = cache(self._load), cache(_text_of)
        self._bare = self._environment(folder, "")

    def find(self, name: str, variables: Json) -> Path:
        """The operator's own file comes before a built-in one of the same path."""
        if "{{" in name:
            name = self._generate(name, lambda: self._bare.from_string(name), variables)
        given = Path(os.path.expandvars(os.path.expanduser(name)))  # noqa: PTH111 (Path's raises)
        stock = given.relative_to(STOCK_ROLE) if given.is_relative_to(STOCK_ROLE) else given
        if found := _first(given, self._own) or _first(stock, self._stock):
            return found
        built_in = (f"templates/{path.relative_to(BUILT_IN)}" for path in BUILT_IN.rglob("*.j2"))
        is_stock = stock.is_relative_to("templates")
        remedy = choices(str(stock), built_in) if is_stock else "Correct its path."
        own = self._own[0] / given
        raise TemplateFault(f"The template {own} does not exist, and is not built in. {remedy}")

    def render(self, path: Path, variables: Json) -> str:
        return self._generate(path, partial(self._template, path), variables)

    def _generate(
        self, source: Path | str, load: Callable[[], jinja2.Template], variables: Json
    ) -> str:
        size, pieces = 0, []
        try:
            for piece in load().generate(variables, vars=variables):
                pieces.append(piece)
                if (size := size + len(piece)) > MAX_OUTPUT:
                    raise jinja2.TemplateError("it yields more than the limit of 1 MiB")
        except TemplateFault:
            raise
        except Exception as error:  # a template can raise anything, as by dividing by zero
            frames = traceback.extract_tb(error.__traceback__)
            inside = [f"{f.filename}:{f.lineno}" for f in frames if f.name in _TEMPLATE_FRAMES]
            cause = error.message if isinstance(error, jinja2.TemplateError) else error
            place = [source, *inside][-1]
            raise TemplateFault(f"The template fails at {place}: {cause}.") from None
        return "".join(pieces)

    def _load(self, path: Path) -> jinja2.Template:
        header = _HEADER.match(self._file(path))
        return self._environment(path.parent, header[1] if header else "").get_template(path.name)

    def _environment(self, folder: Path, header: str) -> SandboxedEnvironment:
        """For the templates in that folder. What they include may also lie where they could."""
        own = [] if folder.is_relative_to(BUILT_IN) else self._own
        places = [folder, folder / "templates", *own, *self._stock]
        syntax: dict[str, Any] = {"trim_blocks": True, "keep_trailing_newline": True}
        for key, _, value in (pair.partition(":") for pair in header.split(",") if pair.strip()):
            syntax[key.strip()] = ast.literal_eval(value.strip())
        environment = SandboxedEnvironment(
            loader=_Loader(places, encoding="utf-8-sig"),
            undefined=_Undefined,
            finalize=_printed,
            auto_reload=False,
            **syntax,
        )
        environment.filters = Library("filter", {**environment.filters, **FILTERS})
        environment.tests = Library("test", environment.tests)

        @jinja2.pass_context
        def query(context: Context, plugin: str, *terms: str, **options: Any) -> list[Any]:
            return [self._look_up(context, places, plugin, term, **options) for term in terms]

        @jinja2.pass_context
        def lookup(context: Context, *words: str, wantlist: bool = False, **options: Any) -> Any:
            found = query(context, *words, **options)
            if wantlist or len(found) == 1:
                return found if wantlist else found[0]
            return ",".join(found) if all(isinstance(each, str) for each in found) else found

        environment.globals |= {"lookup": lookup, "query": query, "q": query}
        # Where the file has none, TripleO's templates print nothing and do not fail.
        environment.globals["bond_interface_ovs_options"] = jinja2.Undefined()
        return environment

    def _look_up(
        self,
        context: Context,
        places: Sequence[Path],
        plugin: str,
        term: str,
        *,
        default: Any = _UNSET,
        errors: str = "strict",
        template_vars: Json | None = None,
    ) -> Any:
        match short_name(plugin):
            case "vars":
                if term in context or (default is _UNSET and errors == "strict"):
                    return context.resolve(term)
                return None if default is _UNSET else default
            case "env":
                return os.environ.get(term, "" if default is _UNSET else default)
            case "file" | "template" as kind:
                if path := _first(Path(term).expanduser(), places):
                    variables = {**context.parent["vars"], **(template_vars or {})}
                    is_plain = kind == "file"
                    return self._file(path).rstrip() if is_plain else self.render(path, variables)
                if errors == "strict":
                    raise jinja2.TemplateError(f"there is no file {term}")
                return None
        raise jinja2.TemplateError(
            f"only lookup('vars', ...), 'env', 'file' and 'template' are offered, not {plugin!r}"
        )


def _first(name: Path, folders: Sequence[Path]) -> Path | None:
    # Path's own test raises for a folder that may not be read.
    return next(filter(os.path.isfile, (folder / name for folder in folders)), None)


def _text_of(path: Path) -> str:
    if path.stat().st_size > MAX_OUTPUT:
        raise jinja2.TemplateError(f"{path} is larger than the limit of 1 MiB")
    return path.read_text(encoding="utf-8-sig")


def _printed(value: object) -> object:
    if isinstance(value, Iterator | MappingView | range):
        return list(value)  # type: ignore[arg-type]
    return "" if value is None else value
