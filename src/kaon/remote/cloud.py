"""The Networking API as Kaon's own commands use it. It may be any cloud's."""

import logging
import os
import uuid
from dataclasses import dataclass
from typing import Any, cast
from urllib.parse import urlencode

from keystoneauth1 import exceptions
from keystoneauth1.identity.base import BaseIdentityPlugin
from keystoneauth1.session import Session
from openstack.config import OpenStackConfig
from openstack.config.cloud_region import CloudRegion
from openstack.exceptions import ConfigException
from requests import Response

from kaon.errors import ApiError, Forbidden, KaonError, NotFound
from kaon.state import StateDir

Json = dict[str, Any]

OWN_CLOUD = "kaon"
TIMEOUT = 30

# Its warnings repeat the errors that it raises, and without a handler they would be printed.
logging.getLogger("keystoneauth").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Cloud:
    """Paths are relative to `/v2.0`. A refusal is an `ApiError` with the server's message."""

    _session: Session
    _root: str

    def get(self, path: str) -> Json:
        return self._request("GET", path)

    def post(self, path: str, body: Json) -> Json:
        return self._request("POST", path, body)

    def put(self, path: str, body: Json) -> Json:
        return self._request("PUT", path, body)

    def delete(self, path: str) -> None:
        self._request("DELETE", path)

    def require_admin(self) -> None:
        """To anyone else, hosts and others' ports look as if they did not exist."""
        access = cast(BaseIdentityPlugin, self._session.auth).get_access(self._session)
        if "admin" not in (access.role_names or ()):
            raise Forbidden(f"This needs an admin's credentials, and {access.username} is not one.")

    def find_port(self, name_or_id: str) -> Json:
        for field in ("id", "name") if is_uuid(name_or_id) else ("name",):
            ports: list[Json] = self.get(f"ports?{urlencode({field: name_or_id})}")["ports"]
            if len(ports) == 1:
                return ports[0]
            if ports:
                raise KaonError(f"{len(ports)} ports are named {name_or_id!r}. Give an ID.")
        raise NotFound(f"No port has the name or ID {name_or_id!r}.", "PortNotFound")

    def _request(self, method: str, path: str, body: Json | None = None) -> Json:
        url = f"{self._root}/v2.0/{path.lstrip('/')}"
        try:
            response = self._session.request(url, method, json=body, raise_exc=False)
        except exceptions.ClientException as error:
            raise KaonError(f"The cloud did not answer: {error}") from None
        if not response.ok:
            raise _refusal(response)
        return response.json() if response.content else {}


def connect(state: StateDir, os_cloud: str | None) -> Cloud:
    """Credentials come from `--os-cloud`, else `OS_*`, else the state directory's clouds.yaml."""
    try:
        region = _region(state, os_cloud or os.environ.get("OS_CLOUD"))
        session = region.get_session()
    except (ConfigException, exceptions.ClientException, OSError) as error:
        raise KaonError(f"Cannot load the cloud's credentials: {error}") from None
    try:
        endpoint = region.get_endpoint("network") or session.get_endpoint(
            service_type="network",
            interface=region.get_interface("network"),
            region_name=region.get_region_name("network"),
        )
    except (exceptions.ConnectionError, exceptions.DiscoveryFailure) as error:
        url = region.auth.get("auth_url")
        raise KaonError(f"Cannot reach {url}. Is `kaon serve` running?\n{error}") from None
    except Exception as error:  # keystoneauth raises a bare Exception for a missing password
        raise KaonError(f"Cannot log in to the cloud: {error}") from None
    if not endpoint:
        raise KaonError("The cloud's catalog has no Networking API.")
    # Catalogs list it both with and without its version.
    return Cloud(session, endpoint.rstrip("/").removesuffix("/v2.0"))


def _region(state: StateDir, name: str | None) -> CloudRegion:
    if name or os.environ.keys() & {"OS_AUTH_URL", "OS_AUTH_TYPE"}:
        return OpenStackConfig().get_one(name, api_timeout=TIMEOUT)
    if not state.clouds_yaml.exists():
        raise KaonError(
            f"There are no credentials: {state.clouds_yaml} does not exist. Start `kaon serve`, "
            "name its --state-dir, or give --os-cloud or the OS_* variables."
        )
    config = OpenStackConfig([str(state.clouds_yaml)], secure_files=[], load_envvars=False)
    return config.get_one(OWN_CLOUD, api_timeout=TIMEOUT)


def _refusal(response: Response) -> ApiError:
    try:
        error = response.json()["NeutronError"]
        return ApiError(error["message"], error["type"], response.status_code)
    except (ValueError, LookupError, TypeError):  # Keystone's middleware or a proxy answered
        message = f"{response.url} answered {response.status_code} {response.reason}."
        return ApiError(message, status=response.status_code)


def is_uuid(text: str) -> bool:
    try:
        return str(uuid.UUID(text)) == text
    except ValueError:
        return False
