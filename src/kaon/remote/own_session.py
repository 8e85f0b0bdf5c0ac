"""A session with the server whose state directory is at hand.

openstacksdk and keystoneauth take longer to import than most commands take to run. The login that
`kaon serve` writes needs neither, so it goes over the standard library.
"""

import http.client
import json
import select
import ssl
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from kaon.errors import KaonError
from kaon.remote.session import TIMEOUT, Reply, User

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
        self._idle = threading.local()
        self._region, self._cacert = login["region_name"], login.get("cacert")
        self._login = login
        self._log_in()

    def _log_in(self) -> None:
        url = self._login["auth_url"]
        body = json.dumps(_password_request(self._login)).encode()
        try:
            response, content = self._exchange(
                "POST", f"{url}/auth/tokens", body, {"Content-Type": "application/json"}
            )
        except (OSError, http.client.HTTPException) as error:
            raise KaonError(f"Cannot reach {url}. Is `kaon serve` running?\n{error}") from None
        if response.status != http.HTTPStatus.CREATED:
            raise KaonError(
                f"Cannot log in to the cloud: {url} answered {response.status} {response.reason}."
            )
        self._token = response.headers["X-Subject-Token"]
        self._access = json.loads(content)["token"]

    def user(self) -> User:
        return User(self._access["user"]["name"], [role["name"] for role in self._access["roles"]])

    def endpoint(self, service_type: str) -> str | None:
        urls = (
            endpoint["url"]
            for service in self._access["catalog"]
            if service["type"] == service_type
            for endpoint in service["endpoints"]
            if (endpoint["interface"], endpoint["region_id"]) == ("public", self._region)
        )
        return next(urls, None)

    def send(self, method: str, url: str, body: bytes | None, headers: Mapping[str, str]) -> Reply:
        reply = self._send(method, url, body, headers)
        if reply.status == http.HTTPStatus.UNAUTHORIZED:  # a long run outlasts its token
            self._log_in()
            reply = self._send(method, url, body, headers)
        return reply

    def _send(self, method: str, url: str, body: bytes | None, headers: Mapping[str, str]) -> Reply:
        try:
            response, content = self._exchange(
                method, url, body, {**headers, "X-Auth-Token": self._token}
            )
        except (OSError, http.client.HTTPException) as error:
            raise KaonError(f"The cloud did not answer: {url}: {error}") from None
        return Reply(response.status, response.reason, content)

    def _exchange(
        self, method: str, url: str, body: bytes | None, headers: Mapping[str, str]
    ) -> tuple[http.client.HTTPResponse, bytes]:
        scheme, host, path, query, _ = urlsplit(url)
        idle: dict[str, http.client.HTTPConnection] = vars(self._idle)
        connection = idle.pop(host, None) or self._connection(scheme, host)
        if connection.sock and select.select([connection.sock], [], [], 0)[0]:
            connection.close()  # the server has closed its end; the request opens another
        connection.request(method, f"{path}?{query}" if query else path, body, headers)
        response = connection.getresponse()
        content = response.read()
        idle[host] = connection
        return response, content

    def _connection(self, scheme: str, host: str) -> http.client.HTTPConnection:
        if scheme != "https":
            return http.client.HTTPConnection(host, timeout=TIMEOUT)
        context = ssl.create_default_context(cafile=self._cacert)
        return http.client.HTTPSConnection(host, timeout=TIMEOUT, context=context)


def _password_request(login: Mapping[str, str]) -> dict[str, Any]:
    user = {
        "name": login["username"],
        "password": login["password"],
        "domain": {"name": login["user_domain_name"]},
    }
    project = {"name": login["project_name"], "domain": {"name": login["project_domain_name"]}}
    identity = {"methods": ["password"], "password": {"user": user}}
    return {"auth": {"identity": identity, "scope": {"project": project}}}
