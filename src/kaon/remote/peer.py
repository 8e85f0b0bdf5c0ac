"""Another service of the cloud, as the server calls it with the login of a config section.

No call outlasts the section's `timeout`, the login included. Once a call has gone unanswered, only
one at a time waits and the rest are refused at once, so a silent service cannot take every thread.

keystoneauth is slow to import: import this module only where a section is in use.
"""

import logging
import os
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from keystoneauth1 import exceptions, loading
from keystoneauth1.plugin import BaseAuthPlugin
from keystoneauth1.session import Session

from kaon.errors import KaonError, Unavailable

# Its warnings repeat the errors that it raises, and without a handler they would be printed.
logging.getLogger("keystoneauth").addHandler(logging.NullHandler())

# By section: the name for messages, the type in the catalog, and the default timeout.
_SERVICES = {
    "keystone_authtoken": ("Keystone", "identity", 5.0),
    "placement": ("Placement", "placement", 10.0),
    "nova": ("Nova", "compute", 10.0),
}


class Answer(NamedTuple):
    """`body` is None unless it is JSON."""

    status: int
    body: Any


class _Call(NamedTuple):
    method: str
    path: str
    body: Any
    headers: Mapping[str, str]
    deadline: float


class Silent(Unavailable):
    """The timeout has passed, so to try again at once would keep the caller twice as long."""


class Peer:
    """Threads may share one. It connects at its first call, so it may be made before a fork."""

    def __init__(self, section: str, options: Mapping[str, Any]) -> None:
        self.name, self._type, timeout = _SERVICES[section]
        self._section, self._options = section, options
        self._timeout: float = options.get("timeout", timeout)
        try:
            _check(options)
            self._session = _session(options, self._timeout)
        except (ValueError, TypeError, exceptions.ClientException) as error:
            raise KaonError(f"Cannot use [{section}]: {str(error).rstrip('.')}.") from None
        self._is_silent = False
        self._probe = threading.Lock()

    def send(
        self, method: str, path: str, body: Any = None, headers: Mapping[str, str] | None = None
    ) -> Answer:
        """Any answer below 500 but 401 and 429; else `Unavailable`, and a write may have landed."""
        call = _Call(method, path, body, headers or {}, time.monotonic() + self._timeout)
        if not self._is_silent:
            return self._in_time(call)
        if not self._probe.acquire(blocking=False):
            raise Unavailable(f"{self.name} is not answering. Try again.")
        try:
            return self._in_time(call)
        finally:
            self._probe.release()

    def _in_time(self, call: _Call) -> Answer:
        # A socket's timeout bounds each read, but not their sum, nor a look-up of the name.
        outcome: Future[Answer] = Future()

        def run() -> None:
            try:
                outcome.set_result(self._exchange(call))
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        try:
            answer = outcome.result(self._timeout)
        except Exception as error:
            self._is_silent = isinstance(error, TimeoutError | exceptions.ConnectTimeout)
            kind = Silent if self._is_silent else Unavailable
            raise kind(f"{self.name} {self._trouble(error)}. Try again.") from error
        self._is_silent = False
        return answer

    def _exchange(self, call: _Call) -> Answer:
        if call.method == "GET":  # a kept connection may be dead, or one server behind a balancer
            with suppress(exceptions.ConnectFailure, exceptions.HttpServerError):
                return self._request(call)
        return self._request(call)

    def _request(self, call: _Call) -> Answer:
        self._session.get_auth_headers()
        if time.monotonic() > call.deadline:  # the login was slow, and the caller has gone
            raise TimeoutError
        response = self._session.request(
            self._endpoint() + call.path,
            call.method,
            json=call.body,
            headers={"Accept": "application/json", **call.headers},
            raise_exc=False,
            log=False,
        )
        status = response.status_code
        if status >= 500 or status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.TOO_MANY_REQUESTS):
            raise exceptions.from_response(response, call.method, response.url)
        try:
            return Answer(status, response.json())
        except ValueError:
            return Answer(status, None)

    def _endpoint(self) -> str:
        url = self._options.get("endpoint_override") or self._session.get_endpoint(
            service_type=self._type,
            interface=list(self._options.get("valid_interfaces", ("internal", "public"))),
            region_name=self._options.get("region_name"),
        )
        if not url:
            raise exceptions.EndpointNotFound
        url = url.rstrip("/")
        # Catalogs list Keystone both with and without its version.
        return f"{url.removesuffix('/v3')}/v3" if self._type == "identity" else url

    def _trouble(self, error: Exception) -> str:
        """For clients, so it names no address and no account. The log has the error itself."""
        match error:
            case TimeoutError() | exceptions.ConnectTimeout():
                return f"did not answer within {self._timeout:g} s"
            case exceptions.DiscoveryFailure(__context__=Exception() as cause):
                return self._trouble(cause)
            case exceptions.SSLError():
                return f"failed the TLS handshake: see cafile in [{self._section}]"
            case exceptions.ConnectionError() | exceptions.DiscoveryFailure():
                return "cannot be reached"
            case exceptions.Unauthorized():
                return f"cannot be used: the login in [{self._section}] was refused"
            case exceptions.CatalogException():
                return f"is not in the catalog for the region and interface of [{self._section}]"
            case exceptions.HttpError():
                return f"cannot serve now: the answer was {error.http_status}"
        return "gave an answer that Kaon cannot read"


def _check(options: Mapping[str, Any]) -> None:
    """Finds at the start what would otherwise fail each call."""
    for name in ("auth_url", "endpoint_override", "endpoint"):
        url = urlsplit(options.get(name, "http://unset"))
        if url.scheme not in ("http", "https") or not url.hostname or url.username:
            raise ValueError(f"{name} is not an http:// or https:// URL without a login in it")
    for name in ("cafile", "certfile", "keyfile"):
        if name in options and not os.access(options[name], os.R_OK):
            raise ValueError(f"{name} names {options[name]}, which cannot be read")
    if "auth_type" not in options:
        raise ValueError("it has no auth_type. Set one, such as `auth_type = password`")
    if options["auth_type"].endswith("password"):
        for names in ("password",), ("username", "user_id"):
            if options.keys().isdisjoint(names):
                raise ValueError(f"it has no {names[0]}")


def _session(options: Mapping[str, Any], timeout: float) -> Session:
    plugin: BaseAuthPlugin = loading.get_plugin_loader(
        options["auth_type"]
    ).load_from_options_getter(lambda option: options.get(option.dest))
    certificate: Any = options.get("certfile")
    return Session(
        plugin,
        verify=False if options.get("insecure") else options.get("cafile", True),
        cert=(certificate, options["keyfile"]) if "keyfile" in options else certificate,
        timeout=timeout,
        app_name="kaon",
    )
