"""A session with the server whose state directory is at hand.

openstacksdk and keystoneauth take longer to import than most commands take to run. The login that
`kaon serve` writes needs neither, so it goes over the standard library.
"""

import json
import ssl
from collections.abc import Mapping
from http import HTTPStatus
from pathlib import Path
from typing import Any

from kaon.errors import KaonError
from kaon.remote.session import TIMEOUT, UNANSWERED, Reply, User, sender

OWN_CLOUD = "kaon"

_SETTINGS = {
    *("auth_type", "identity_api_version", "region_name", "auth_url", "username", "password"),
    *("project_name", "user_domain_name", "project_domain_name"),
}


def plain_login(clouds_yaml: Path) -> dict[str, str] | None:
    """The file's settings, if they are a password login and nothing more."""
    try:
        cloud = json.loads(clouds_yaml.read_bytes())["clouds"][OWN_CLOUD]
        settings: dict[str, str] = {**cloud.pop("auth"), **cloud}
    except (OSError, ValueError, LookupError, TypeError):
        return None
    return settings if settings.keys() - {"cacert"} == _SETTINGS else None


class OwnSession:
    def __init__(self, login: Mapping[str, str]) -> None:
        self._login = login
        self._log_in()

    def _log_in(self) -> None:
        url, cacert = self._login["auth_url"], self._login.get("cacert")
        body = json.dumps(_password_request(self._login)).encode()
        try:
            trust = ssl.create_default_context(cafile=cacert) if url.startswith("https") else None
            self._exchange = sender(trust, TIMEOUT)
            reply = self._exchange(
                "POST", f"{url}/auth/tokens", body, {"Content-Type": "application/json"}
            )
        except UNANSWERED as error:
            raise KaonError(f"Cannot reach {url}. Is `kaon serve` running?\n{error}") from None
        if reply.status != HTTPStatus.CREATED:
            raise KaonError(
                f"Cannot log in to the cloud: {url} answered {reply.status} {reply.reason}."
            )
        self._token = reply.headers["X-Subject-Token"]
        self._access = json.loads(reply.content)["token"]

    def user(self) -> User:
        return User(self._access["user"]["name"], [role["name"] for role in self._access["roles"]])

    def endpoint(self, service_type: str) -> str | None:
        urls = (
            endpoint["url"]
            for service in self._access["catalog"]
            if service["type"] == service_type
            for endpoint in service["endpoints"]
            if (endpoint["interface"], endpoint["region_id"])
            == ("public", self._login["region_name"])
        )
        return next(urls, None)

    def send(self, method: str, url: str, body: bytes | None, headers: Mapping[str, str]) -> Reply:
        reply = self._send(method, url, body, headers)
        if reply.status == HTTPStatus.UNAUTHORIZED:  # a long run outlasts its token
            self._log_in()
            reply = self._send(method, url, body, headers)
        return reply

    def _send(self, method: str, url: str, body: bytes | None, headers: Mapping[str, str]) -> Reply:
        try:
            return self._exchange(method, url, body, {**headers, "X-Auth-Token": self._token})
        except UNANSWERED as error:
            raise KaonError(f"The cloud did not answer: {url}: {error}") from None


def _password_request(login: Mapping[str, str]) -> dict[str, Any]:
    user = {
        "name": login["username"],
        "password": login["password"],
        "domain": {"name": login["user_domain_name"]},
    }
    project = {"name": login["project_name"], "domain": {"name": login["project_domain_name"]}}
    identity = {"methods": ["password"], "password": {"user": user}}
    return {"auth": {"identity": identity, "scope": {"project": project}}}
