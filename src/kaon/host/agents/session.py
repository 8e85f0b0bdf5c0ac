"""The part of the API that a host's token opens."""

import ssl
from collections.abc import Mapping
from urllib.parse import quote, urlsplit

from kaon.errors import KaonError
from kaon.host.agents.config import Config
from kaon.remote.cloud import Service
from kaon.remote.session import UNANSWERED, Reply, sender

TIMEOUT = 10


def connect(config: Config) -> Service:
    exchange = sender(_trust(config) if urlsplit(config.url).scheme == "https" else None, TIMEOUT)

    def send(method: str, url: str, body: bytes | None, headers: Mapping[str, str]) -> Reply:
        try:
            return exchange(method, url, body, headers)
        except ssl.SSLCertVerificationError as error:
            raise KaonError(
                f"The certificate of {config.url} is not trusted: {error.verify_message}."
                " Name its authority in [kaon] cafile."
            ) from None
        except UNANSWERED as error:
            raise KaonError(f"Cannot reach {config.url}: {error}") from None

    url = f"{config.url}/v2.0/kaon/hosts/{quote(config.host, safe='')}"
    return Service(send, url, {"X-Auth-Token": config.token})


def _trust(config: Config) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=config.cafile)
        if config.certfile:
            context.load_cert_chain(config.certfile, config.keyfile)
    except OSError as error:
        files = " or ".join(filter(None, (config.cafile, config.certfile, config.keyfile)))
        raise KaonError(f"Cannot use {files} for TLS: {error.strerror}") from None
    return context
