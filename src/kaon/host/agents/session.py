"""The part of the API that a host's token opens."""

import http.client
import ssl
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from urllib.parse import quote, urlsplit

from kaon.errors import KaonError
from kaon.host.agents.config import Config
from kaon.remote.cloud import Service
from kaon.remote.session import Reply

TIMEOUT = 10


def connect(config: Config) -> Service:
    url = f"{config.url}/v2.0/kaon/hosts/{quote(config.host, safe='')}"
    return Service(_HostSession(config).send, url, {"X-Auth-Token": config.token})


class _HostSession:
    """Keeps no connection, so that thousands of hosts cost the server nothing between reports."""

    def __init__(self, config: Config) -> None:
        self._url = config.url
        scheme, host, *_ = urlsplit(config.url)
        self._connect = partial(http.client.HTTPConnection, host)
        if scheme == "https":
            self._connect = partial(http.client.HTTPSConnection, host, context=_trust(config))

    def user(self) -> None:
        return None

    def endpoint(self, service_type: str) -> None:
        return None

    def send(self, method: str, url: str, body: bytes | None, headers: Mapping[str, str]) -> Reply:
        try:
            with closing(self._connect(timeout=TIMEOUT)) as connection:
                connection.request(method, urlsplit(url).path, body, headers)
                response = connection.getresponse()
                return Reply(response.status, response.reason, response.read(), response.headers)
        except ssl.SSLCertVerificationError as error:
            raise KaonError(
                f"The certificate of {self._url} is not trusted: {error.verify_message}."
                " Name its authority in [kaon] cafile."
            ) from None
        except (OSError, http.client.HTTPException) as error:
            raise KaonError(f"Cannot reach {self._url}: {error}") from None


def _trust(config: Config) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=config.cafile)
        if config.certfile:
            context.load_cert_chain(config.certfile, config.keyfile)
    except OSError as error:
        files = " or ".join(filter(None, (config.cafile, config.certfile, config.keyfile)))
        raise KaonError(f"Cannot use {files} for TLS: {error.strerror}") from None
    return context
