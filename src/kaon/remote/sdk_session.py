"""A session with any cloud, by the ecosystem's own configuration and login. Slow to import."""

import logging
from collections.abc import Mapping
from pathlib import Path

from keystoneauth1 import exceptions
from keystoneauth1.identity.base import BaseIdentityPlugin
from openstack.config import OpenStackConfig
from openstack.exceptions import ConfigException

from kaon.errors import KaonError
from kaon.remote.session import TIMEOUT, Reply, User

# Its warnings repeat the errors that it raises, and without a handler they would be printed.
logging.getLogger("keystoneauth").addHandler(logging.NullHandler())


class SdkSession:
    def __init__(self, cloud: str | None, only_file: Path | None = None) -> None:
        try:
            if only_file:
                config = OpenStackConfig([str(only_file)], secure_files=[], load_envvars=False)
            else:
                config = OpenStackConfig()
            self._region = config.get_one(cloud, api_timeout=TIMEOUT)
            self._session = self._region.get_session()
        except (ConfigException, exceptions.ClientException, OSError) as error:
            raise KaonError(f"Cannot load the cloud's credentials: {error}") from None
        try:
            self._session.get_auth_headers()
        except (exceptions.ConnectionError, exceptions.DiscoveryFailure) as error:
            url = self._region.auth.get("auth_url")
            question = "Is Keystone or `kaon serve` running there?"
            raise KaonError(f"Cannot reach {url}. {question}\n{error}") from None
        except Exception as error:  # keystoneauth raises a bare Exception for a missing password
            raise KaonError(f"Cannot log in to the cloud: {error}") from None

    def user(self) -> User | None:
        if not isinstance(self._session.auth, BaseIdentityPlugin):
            return None
        access = self._session.auth.get_access(self._session)
        return User(access.username or "", access.role_names or [])

    def endpoint(self, service_type: str) -> str | None:
        if self.user() is None and service_type != "network":
            # With no catalog, the cloud's one `endpoint` would pass for every service's.
            return self._region.config.get(f"{service_type}_endpoint_override")
        try:
            return self._region.get_endpoint(service_type) or self._session.get_endpoint(
                service_type=service_type,
                interface=self._region.get_interface(service_type),
                region_name=self._region.get_region_name(service_type),
            )
        except exceptions.CatalogException:
            return None

    def send(self, method: str, url: str, body: bytes | None, headers: Mapping[str, str]) -> Reply:
        try:
            response = self._session.request(
                url, method, data=body, headers=dict(headers), raise_exc=False
            )
        except exceptions.ClientException as error:
            raise KaonError(f"The cloud did not answer: {error}") from None
        return Reply(response.status_code, response.reason, response.content, response.headers)
