"""How clients get in: by Kaon's own tokens, by those of an outside Keystone, or with none."""

import shlex
import shutil
import sys
from collections.abc import Mapping
from ipaddress import ip_address
from pathlib import Path

from kaon.errors import KaonError
from kaon.identity import credentials, noauth, tokens
from kaon.rest.caller import Authenticator
from kaon.server.listener import Listener
from kaon.settings import Settings
from kaon.state import StateDir
from kaon.store.database import Database


def authenticator(database: Database, settings: Settings) -> Authenticator:
    if settings.uses_keystone:
        from kaon.identity.outside import Keystone

        return Keystone(settings.keystone_authtoken)
    if settings.auth == "none":
        return noauth.authenticator(database)
    return tokens.authenticator(database)


def check_address(settings: Settings, address: str) -> None:
    if settings.auth == "none" and not (
        settings.allow_remote_noauth or ip_address(address).is_loopback
    ):
        raise KaonError(
            f"Without authentication, whoever can reach {address} is this cloud's admin. Listen on"
            " 127.0.0.1, or pass --allow-remote-noauth if the network is trusted."
        )


def prepare(database: Database, state: StateDir, settings: Settings) -> credentials.Login | None:
    """The login for `publish`. An outside Keystone's users bring their own."""
    return None if settings.uses_keystone else credentials.ensure_admin(database, state)


def publish(
    state: StateDir,
    address: Listener,
    login: credentials.Login | None,
    extra_env: Mapping[str, str],
) -> None:
    if login:
        credentials.publish(state, address.origin, login, extra_env, address.authority)
    else:
        credentials.publish_address(state, address.origin, extra_env)


def greeting(state: StateDir, settings: Settings) -> str:
    """The end of the message at the start: what is not as usual, and the first command to try."""
    lines = []
    if settings.auth == "none":
        lines.append("Authentication is off: every request is the admin's.")
    if settings.uses_keystone:
        lines.append("Tokens are validated by the Keystone of [keystone_authtoken].")
    if settings.placement:
        lines.append("Bandwidth is counted by the Placement of [placement].")
    where = "with your cloud's credentials" if settings.uses_keystone else "in another terminal"
    command = f". {shlex.quote(str(state.openrc))} && {_client()} network list"
    return "\n".join([*lines, "", f"Next, {where}:", f"  {command}"])


def _client() -> str:
    """The `openstack` that was installed beside Kaon need not be on the user's PATH."""
    beside = Path(sys.executable).with_name("openstack")
    return (
        shlex.quote(str(beside))
        if beside.exists() and not shutil.which("openstack")
        else "openstack"
    )
