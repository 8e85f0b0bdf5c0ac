"""`[oslo_policy]`: finds the cloud's policy files, and holds the Networking API to them."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import structlog

from kaon import ini
from kaon.doctor.policy import PolicyTrouble
from kaon.errors import KaonError
from kaon.identity import tokens
from kaon.networking.api.assembly import RULED
from kaon.rest.caller import Caller
from kaon.rest.http import Api, Dialect, Route
from kaon.settings import PolicySources
from kaon.store.database import Database

if TYPE_CHECKING:
    from kaon.networking.policy.ruling import Ruling

log = structlog.get_logger()

# Where Neutron looks after the folders of its config files.
USUAL_FOLDERS = ("~/.neutron", "~", "/etc/neutron", "/etc")
# Older releases of Neutron fell back on the first.
UNREAD_NAMES = ("policy.json", "policy.yml")
CACHED_CALLERS = 1024

_SECTION = "oslo_policy"
_DIRS = _SECTION, "policy_dirs"
_OPTIONS: ini.Options = {
    (_SECTION, "policy_file"): ("file", ini.path),
    (_SECTION, "policy_default_rule"): ("default_rule", str),
    (_SECTION, "enforce_new_defaults"): ("new_defaults", ini.switch),
    # Neutron 29 no longer reads it: a token needs a project whatever it says.
    (_SECTION, "enforce_scope"): ("scope", ini.switch),
}
NAMES = (*_OPTIONS, _DIRS)


def sources(files: ini.Files, paths: Sequence[Path]) -> tuple[PolicySources, list[str]]:
    """From the config files and directories at `paths`, and a line for what has no effect."""
    chosen, notes = files.settings(_OPTIONS), []
    if not chosen.pop("scope", True):
        notes.append(
            "[oslo_policy] enforce_scope has no effect, as in Neutron 29: a token that is scoped to"
            " the system or to a domain may do nothing."
        )
    given = [Path(ini.path(str(path))).absolute() for path in paths]
    folders = [path for path in given if path.is_dir()]
    folders += [path.parent for path in reversed(given) if not path.is_dir()]
    folders += [Path(ini.path(folder)) for folder in USUAL_FOLDERS if given]
    named = [files.text(entry) for entry in files.entries if entry.name == _DIRS]
    dirs = tuple(map(ini.path, filter(None, named))) if named else None
    return PolicySources(tuple(dict.fromkeys(folders)), dirs=dirs, **chosen), notes


def find(sources: PolicySources) -> list[Path]:
    """The files, in the order in which they apply."""
    found = [*_located(sources, sources.file or "policy.yaml", sources.file and "policy_file")]
    for name in ("policy.d",) if sources.dirs is None else sources.dirs:
        for folder in _located(sources, name, sources.dirs and "policy_dirs"):
            try:
                inside = sorted(folder.iterdir())
                found += [p for p in inside if not (p.name.startswith(".") or p.is_dir())]
            except OSError as error:
                raise KaonError(
                    f"Cannot read the policies in {folder}: {error.strerror}."
                ) from None
    return found


def _located(sources: PolicySources, name: str, set_by: object) -> Iterator[Path]:
    """The first of that name, if any. One that an option names must be there."""
    is_absolute = Path(name).is_absolute()
    for path in [Path(name)] if is_absolute else [folder / name for folder in sources.folders]:
        if _is_there(path, may_be_closed=not is_absolute):
            yield path
            return
    if set_by:
        where = "" if is_absolute else f" in {', '.join(map(str, sources.folders))}"
        raise KaonError(
            f"[oslo_policy] {set_by} names {name}, which cannot be found{where}. Put it there, or"
            " remove the option."
        )


def _is_there(path: Path, *, may_be_closed: bool = False) -> bool:
    """A link to nowhere counts, and fails when it is read."""
    try:
        path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError as error:
        if not (may_be_closed and isinstance(error, PermissionError)):
            raise KaonError(f"Cannot look for the policy at {path}: {error.strerror}.") from None
        log.warning("cannot look for policy files here", path=str(path))
        return False
    return True


def _unread(sources: PolicySources, found: Sequence[Path]) -> Path | None:
    if sources.file or any(folder / "policy.yaml" in found for folder in sources.folders):
        return None
    candidates = (folder / name for folder in sources.folders for name in UNREAD_NAMES)
    return next(filter(os.path.isfile, candidates), None)


class Policy(Dialect):
    """The rules in force. The supervisor loads them, and each worker inherits them at its fork."""

    def __init__(self, sources: PolicySources, database: Database) -> None:
        self._sources, self._database = sources, database
        self._routes: Sequence[Route] = ()
        self._ruling: Callable[[Caller], Ruling] | None = None
        self._asks_for_account = False
        self._in_force: Sequence[Path] = ()
        self.trouble = PolicyTrouble()

    def govern(self, api: Api) -> Api:
        """Load the files for that API, which comes back under them."""
        self._routes = api.routes
        self._load()
        return replace(api, dialect=self)

    def reload(self) -> None:
        try:
            self._load()
        except Exception as error:  # whatever it is, the server must go on
            self.trouble = self.trouble._replace(refusal=str(error) or repr(error))
            log.error(
                "the policy files are refused, so the rules from before stay in force",
                cause=str(error),
                exc_info=not isinstance(error, KaonError),
            )

    def applied_to(self, caller: Caller) -> Caller:
        """With the roles that the files give it."""
        ruling = self._ruling_for(caller)
        return ruling.caller if ruling else caller

    def admit(self, route: Route, caller: Caller, action: str) -> Caller:
        if (ruling := self._ruling_for(caller)) is None:
            return super().admit(route, caller, action)
        ruling.admit(route, action)
        return ruling.caller

    def _ruling_for(self, caller: Caller) -> "Ruling | None":
        if self._ruling is None or caller.host:
            return None
        if self._asks_for_account and caller.account is None:
            account = self._database.read(partial(tokens.account_of, caller=caller))
            caller = replace(caller, account=account)
        return self._ruling(caller)

    def _load(self) -> None:
        for path in self._in_force:
            _is_there(path)  # or a folder that has been closed to Kaon would take its rules away
        paths = find(self._sources)
        self._apply(paths)
        if unread := _unread(self._sources, paths):
            hint = "Name it policy.yaml, or set [oslo_policy] policy_file."
            log.warning("a policy file is not in force", path=str(unread), hint=hint)
        self._in_force, self.trouble = paths, PolicyTrouble(unread=unread)

    def _apply(self, paths: Sequence[Path]) -> None:
        sources = self._sources
        if not paths and sources.new_defaults and sources.default_rule == "default":
            if self._ruling:
                log.warning("the policy files are gone, so the default rules are in force")
            self._ruling = None
            return
        from kaon.networking.policy import files, rulebook, ruling

        written = files.read(paths)
        book = rulebook.Rulebook(written, sources, RULED, self._routes)
        for note in book.notes:
            log.warning(note)
        log.info("policy files loaded", files=list(map(str, paths)), rules=len(written))
        self._asks_for_account = book.asks_for_account
        self._ruling = lru_cache(CACHED_CALLERS)(partial(ruling.Ruling, book))
