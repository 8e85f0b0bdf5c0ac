"""The config sections that each give a login to another service, in keystoneauth's options."""

import re
from collections.abc import Callable
from typing import Any

from kaon import ini
from kaon.rest import values

# Each section's options end up in the mapping of the same name in Settings.
SECTIONS = ("keystone_authtoken", "placement", "nova")

# With none of these, a section names no service.
_ADDRESSING = {"auth_type", "auth_url", "endpoint_override", "www_authenticate_uri"}

_PLAIN = """auth_url system_scope domain_id domain_name project_id project_name trust_id
    project_domain_id project_domain_name default_domain_id default_domain_name user_id username
    user_domain_id user_domain_name application_credential_id application_credential_name endpoint
    region_name endpoint_override password token application_credential_secret
    oauth2_endpoint oauth2_client_id oauth2_client_secret identity_provider protocol
    client_id client_secret openid_scope access_token_endpoint discovery_endpoint"""
_OLDER_NAMES = {
    "auth_plugin": "auth_type",
    "tenant_id": "project_id",
    "tenant_name": "project_name",
    "user_name": "username",
    "tenant-id": "project_id",
    "tenant-name": "project_name",
    "user-name": "username",
    "endpoint_type": "valid_interfaces",
    "interface": "valid_interfaces",
    "http_connect_timeout": "timeout",
}


def _interfaces(text: str) -> tuple[str, ...]:
    known = values.one_of("public", "internal", "admin")
    return tuple(known(name.removesuffix("URL")) for name in ini.items(text))


def _seconds(text: str) -> float:
    if not re.fullmatch(r"[0-9]*\.?[0-9]+", text) or not float(text):
        raise ValueError("it is not a number of seconds above 0")
    return min(float(text), 3600)


_PARSERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(_PLAIN.split(), str),
    **dict.fromkeys(("cafile", "certfile", "keyfile"), ini.path),
    "auth_type": str.lower,
    "valid_interfaces": _interfaces,
    "insecure": ini.switch,
    "timeout": _seconds,
}
_FOR_TOKENS: dict[str, Callable[[str], Any]] = {
    "www_authenticate_uri": str,
    "service_type": str,
    "token_cache_time": ini.integer(maximum=2**63),
    "service_token_roles": lambda text: ini.items(text.lower()),
}
_NAMES = {name: name for name in _PARSERS} | _OLDER_NAMES

OPTIONS: ini.Options = {
    **{
        (section, option): (f"{section}.{name}", _PARSERS[name])
        for section in SECTIONS
        for option, name in _NAMES.items()
    },
    **{
        ("keystone_authtoken", option): (f"keystone_authtoken.{option}", parse)
        for option, parse in _FOR_TOKENS.items()
    },
}
# A section that borrows its login keeps these for itself.
_OWN = "region_name endpoint_override valid_interfaces cafile certfile keyfile insecure timeout"


def borrow_logins(files: ini.Files, chosen: dict[str, Any]) -> set[ini.Name]:
    """Follow each `auth_section` to the login that it names. Gives the options that were read."""
    read = {(section, "auth_section") for section in SECTIONS}
    for section in SECTIONS:
        for lender in files.words((section, "auth_section")):
            login = {
                (lender, option): (name, _PARSERS[name])
                for option, name in _NAMES.items()
                if name not in _OWN.split()
            }
            chosen[section] = chosen.get(section, {}) | files.settings(login)
            read |= login.keys()
    return read


def drop_unused(chosen: dict[str, Any]) -> list[str]:
    """Take out the sections that name no service, as stock files have. Gives a note for each."""
    unused = [name for name in SECTIONS if name in chosen and _ADDRESSING.isdisjoint(chosen[name])]
    return [
        f"[{name}] has no auth_type, so these are ignored: {', '.join(chosen.pop(name))}"
        for name in unused
    ]
