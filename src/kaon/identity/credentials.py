"""Keeps an admin's login in the state directory, as `openrc` and `clouds.yaml`.

The database holds only a hash, so these two files are the record of the password. Three rules:

- A new password reaches a draft file before the database, and the two files once the server
  answers. So a crash at any point loses nothing, and whoever waits for a file can use it at once.
- A start never changes an existing user, whom another server's files may name. If there is no
  `openrc` and no saved login works, it adds a further admin instead. That is both how a second
  server gets its login and how an operator who is locked out gets back in.
- An `openrc` that has stopped working was stopped on purpose, so it earns only a warning.
"""

import json
import secrets
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import structlog

from kaon.identity import domains, passwords, records
from kaon.identity.bootstrap import ADMIN_NAME, REGION, add_admin, bootstrap
from kaon.identity.tables import ASSIGNMENTS, PROJECTS, ROLES, USERS
from kaon.rest.http import IDENTITY_PATH
from kaon.state import StateDir, write_private
from kaon.store.database import Database
from kaon.store.transaction import Transaction

log = structlog.get_logger()

CLOUD = "kaon"


@dataclass(frozen=True, repr=False)
class Login:
    username: str
    project_name: str
    password: str


def ensure_admin(database: Database, state: StateDir) -> Login:
    """Bootstrap the database, and find or make the login that `publish` is to write."""
    in_openrc = _read_openrc(state)
    found = in_openrc, _read_clouds(_draft(state)), _read_clouds(state.clouds_yaml)
    saved = [login for login in found if login]
    if not saved:
        saved = [Login(ADMIN_NAME, ADMIN_NAME, _new_password())]
        _write_clouds(_draft(state), "", saved[0])
    database.write(lambda tx: bootstrap(tx, saved[0].password))
    bootstrapped = replace(saved[0], username=ADMIN_NAME, project_name=ADMIN_NAME)
    candidates = dict.fromkeys([*saved, bootstrapped])
    login = next((login for login in candidates if _works(database, login)), None)
    if login is None and in_openrc:
        log.warning(
            "The saved login is no longer an admin's. Put the current one in openrc, or delete"
            " that file to get a new admin; then restart.",
            openrc=str(state.openrc),
        )
    return login or in_openrc or _add_further_admin(database, state)


def publish(
    state: StateDir,
    origin: str,
    login: Login,
    extra_env: Mapping[str, str],
    authority: Path | None = None,
) -> None:
    """Write both files, for a server at `origin` whose certificate `authority` signed."""
    trust = {"cacert": str(authority)} if authority else {}
    _write_clouds(state.clouds_yaml, origin, login, **trust)
    _write_openrc(state, origin, login, extra_env, **trust)
    _draft(state).unlink(missing_ok=True)


def publish_address(state: StateDir, origin: str, extra_env: Mapping[str, str]) -> None:
    """Under an outside Keystone: an `openrc` to source after the cloud's own, and no login."""
    if login := _read_openrc(state) or _read_clouds(state.clouds_yaml):
        _write_clouds(_draft(state), "", login)  # for a later start with Kaon's own tokens
    state.clouds_yaml.unlink(missing_ok=True)
    _export(state, {"OS_NETWORK_ENDPOINT_OVERRIDE": origin, **extra_env})


def _draft(state: StateDir) -> Path:
    return state.path / "new-login.json"


def _new_password() -> str:
    return secrets.token_hex(20)


def _works(database: Database, login: Login) -> bool:
    def admins_hash(tx: Transaction) -> str | None:
        user = records.named(tx, USERS, login.username)
        project = records.named(tx, PROJECTS, login.project_name)
        role = records.named(tx, ROLES, "admin")
        if not (user and user.enabled and project and project.enabled and role):
            return None
        held = ASSIGNMENTS.get(tx, user_id=user.id, project_id=project.id, role_id=role.id)
        return user.password_hash if held else None

    return passwords.matches(login.password, database.read(admins_hash))


def _add_further_admin(database: Database, state: StateDir) -> Login:
    name = f"{ADMIN_NAME}-{secrets.token_hex(4)}"
    project = database.read(lambda tx: records.named(tx, PROJECTS, ADMIN_NAME))
    login = Login(name, ADMIN_NAME if project and project.enabled else name, _new_password())
    _write_clouds(_draft(state), "", login)
    password_hash = passwords.digest(login.password)
    database.write(lambda tx: add_admin(tx, name, login.project_name, password_hash))
    log.info("Added an admin, since the state directory had no login that works.", user=name)
    return login


def _auth(origin: str, login: Login) -> dict[str, str]:
    return {
        "auth_url": origin + IDENTITY_PATH,
        "username": login.username,
        "password": login.password,
        "project_name": login.project_name,
        "user_domain_name": domains.NAME,
        "project_domain_name": domains.NAME,
    }


_OPTIONS = {"auth_type": "password", "identity_api_version": "3", "region_name": REGION}


def _write_clouds(path: Path, origin: str, login: Login, **options: str) -> None:
    clouds = {"clouds": {CLOUD: {"auth": _auth(origin, login), **_OPTIONS, **options}}}
    write_private(path, json.dumps(clouds, indent=2, ensure_ascii=False) + "\n")


def _write_openrc(
    state: StateDir, origin: str, login: Login, extra_env: Mapping[str, str], **options: str
) -> None:
    settings = _auth(origin, login) | _OPTIONS | options
    env = {f"OS_{key.upper()}": value for key, value in settings.items()}
    _export(state, {**env, **extra_env})


def _export(state: StateDir, env: Mapping[str, str]) -> None:
    lines = [f"export {name}={shlex.quote(value)}\n" for name, value in env.items()]
    write_private(state.openrc, "".join(lines))


def _read_clouds(path: Path) -> Login | None:
    try:
        auth = json.loads(path.read_bytes())["clouds"][CLOUD]["auth"]
        return Login(str(auth["username"]), str(auth["project_name"]), str(auth["password"]))
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return None


def _read_openrc(state: StateDir) -> Login | None:
    try:
        words = shlex.split(state.openrc.read_text(encoding="utf-8"), comments=True)
        env = dict(word.split("=", 1) for word in words if "=" in word)
        return Login(env["OS_USERNAME"], env["OS_PROJECT_NAME"], env["OS_PASSWORD"])
    except (FileNotFoundError, ValueError, LookupError):
        return None
