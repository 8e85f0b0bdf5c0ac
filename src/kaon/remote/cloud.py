"""A cloud's APIs as Kaon's own commands use them. It may be any cloud."""

import json
import os
import uuid
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qs, urlencode, urlsplit

from kaon.errors import ApiError, Forbidden, KaonError, NotFound
from kaon.remote.own_session import OWN_CLOUD, OwnSession, plain_login
from kaon.remote.session import Reply, Send, Session
from kaon.state import StateDir

Json = dict[str, Any]

_JSON = {"Accept": "application/json", "Content-Type": "application/json"}


class Service:
    """Paths are relative to `url`. A refusal is an `ApiError` with the server's message."""

    def __init__(self, send: Send, url: str, headers: Mapping[str, str] | None = None) -> None:
        self.url = url
        self._send = send
        self._headers = {**_JSON, **(headers or {})}

    def get(self, path: str) -> Json:
        return self.request("GET", path)

    def post(self, path: str, body: Json) -> Json:
        return self.request("POST", path, body)

    def put(self, path: str, body: Json) -> Json:
        return self.request("PUT", path, body)

    def delete(self, path: str) -> None:
        self.request("DELETE", path)

    def request(self, method: str, path: str, body: Json | list[Json] | None = None) -> Json:
        url = f"{self.url}/{path.lstrip('/')}"
        data = None if body is None else json.dumps(body).encode()
        reply = self._send(method, url, data, self._headers)
        if reply.status >= 300:
            raise _refusal(url, reply)
        try:
            return json.loads(reply.content) if reply.content else {}
        except ValueError:
            raise KaonError(f"{url} did not answer in JSON. Is the endpoint right?") from None


class Cloud(Service):
    """The Networking API, under `/v2.0`, and the way to the cloud's other services."""

    def __init__(self, session: Session, url: str) -> None:
        super().__init__(session.send, url)
        self._session = session

    def get(self, path: str) -> Json:
        """A list comes whole, also from a server that cuts lists into pages."""
        reply = page = super().get(path)
        collection, _, query = path.partition("?")
        name = next((key.removesuffix("_links") for key in reply if key.endswith("_links")), "")
        if name not in reply or "limit" in parse_qs(query):
            return reply
        while page[name]:
            links = {link["rel"]: link["href"] for link in page.get(f"{name}_links", ())}
            if "next" not in links:
                break
            # Not the link's host, which may be one that only others reach.
            page = super().get(f"{collection}?{urlsplit(links['next']).query}")
            reply[name] += page[name]
        return {name: reply[name]}

    def service(
        self,
        service_type: str,
        headers: Mapping[str, str] | None = None,
        *,
        version: str = "",
        url: str | None = None,
    ) -> Service | None:
        """Another service, at `url` or where the catalog has it; `version` is a path, as `v1`."""
        url = url or self._session.endpoint(service_type)
        return Service(self._send, _versioned(url, version), headers) if url else None

    def require_admin(self) -> None:
        """To anyone else, hosts and others' ports look as if they did not exist."""
        user = self._session.user()
        if user and "admin" not in user.roles:
            raise Forbidden(f"This needs an admin's credentials, and {user.name} is not one.")

    def find_port(self, name_or_id: str) -> Json:
        if not name_or_id:  # as from an unset variable; it would find a port without a name
            raise KaonError("The port's name or ID is empty.")
        for key in ("id", "name") if is_uuid(name_or_id) else ("name",):
            ports: list[Json] = self.get(f"ports?{urlencode({key: name_or_id}, errors='replace')}")[
                "ports"
            ]
            if len(ports) == 1:
                return ports[0]
            if ports:
                raise KaonError(f"{len(ports)} ports are named {name_or_id!r}. Give an ID.")
        raise NotFound(f"No port has the name or ID {name_or_id!r}.", "PortNotFound")


def connect(state: StateDir, os_cloud: str | None) -> Cloud:
    """Credentials come from `--os-cloud`, else `OS_*`, else the state directory's clouds.yaml."""
    session = _log_in(state, os_cloud or os.environ.get("OS_CLOUD"))
    endpoint = session.endpoint("network")
    if not endpoint:
        raise KaonError("The cloud's catalog has no Networking API.")
    return Cloud(session, _versioned(endpoint, "v2.0"))


def _log_in(state: StateDir, name: str | None) -> Session:
    variables = {k[3:].lower(): v for k, v in os.environ.items() if k.startswith("OS_")}
    elsewhere = name or variables.keys() & {"auth_url", "auth_type"}
    login = plain_login(state.clouds_yaml)
    if login and (not elsewhere or (not name and variables == login)):  # the latter: its openrc
        return OwnSession(login)
    if not elsewhere and not state.clouds_yaml.exists():
        raise KaonError(
            f"There are no credentials: {state.clouds_yaml} does not exist. Start `kaon serve`, "
            "name its --state-dir, or give --os-cloud or the OS_* variables."
        )

    from kaon.remote.sdk_session import SdkSession

    return SdkSession(name) if elsewhere else SdkSession(OWN_CLOUD, state.clouds_yaml)


def _versioned(url: str, version: str) -> str:
    """Catalogs list a service both with and without its version."""
    url = url.rstrip("/")
    return f"{url.removesuffix(f'/{version}')}/{version}" if version else url


def _refusal(url: str, reply: Reply) -> ApiError:
    try:
        match json.loads(reply.content):
            case {"NeutronError": {"message": str(message), "type": str(kind)}}:
                return ApiError(message, kind, reply.status)
            case {"errors": [{"detail": str(message)} as placement, *_]}:
                return ApiError(" ".join(message.split()), placement.get("code"), reply.status)
            case {"error_message": str(ironic)}:
                return ApiError(json.loads(ironic)["faultstring"], status=reply.status)
    except (ValueError, LookupError, TypeError):
        pass  # Keystone's middleware or a proxy answered
    return ApiError(f"{url} answered {reply.status} {reply.reason}.", status=reply.status)


def is_uuid(text: str) -> bool:
    try:
        return str(uuid.UUID(text)) == text
    except ValueError:
        return False
