"""Asks Nova's metadata API in a guest's name. None of the guest's own headers go with it."""

import asyncio
import hmac
import ssl
from collections.abc import Callable
from http import HTTPStatus
from urllib.parse import quote

import h11

from kaon.errors import KaonError
from kaon.host.agents.metadata.config import NovaConfig
from kaon.host.agents.metadata.guests import Guest
from kaon.host.agents.metadata.wire import Answer, Question, Stream
from kaon.host.problems import Problems

TIMEOUT = 60
MAX_ANSWER_BYTES = 8 * 1024 * 1024
# What a load balancer answers for a Nova that is down.
_FROM_A_PROXY = HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE, HTTPStatus.GATEWAY_TIMEOUT


class Nova:
    def __init__(self, config: NovaConfig, say: Callable[[str], None]) -> None:
        self._config = config
        self._tls = _trust(config) if config.protocol == "https" else None
        self.problems = Problems(say)
        host = f"[{config.host}]" if ":" in config.host else config.host
        self._authority = f"{host}:{config.port}"
        self.url = f"{config.protocol}://{self._authority}"

    async def ask(self, guest: Guest, address: str, question: Question) -> Answer:
        try:
            async with asyncio.timeout(TIMEOUT):
                answer = await self._exchange(self._request(guest, address, question), question)
        except TimeoutError:
            return self._fail(HTTPStatus.GATEWAY_TIMEOUT, f"no answer in {TIMEOUT} s")
        except ssl.SSLCertVerificationError as error:
            cause = f"{error.verify_message}. Name its authority in auth_ca_cert"
            return self._fail(HTTPStatus.SERVICE_UNAVAILABLE, cause)
        except OSError as error:
            return self._fail(HTTPStatus.SERVICE_UNAVAILABLE, str(error))
        except h11.RemoteProtocolError as error:
            return self._fail(HTTPStatus.BAD_GATEWAY, str(error))
        self._judge(answer, question)
        return answer

    def _judge(self, answer: Answer, question: Question) -> None:
        if answer.status in _FROM_A_PROXY:
            self.problems.note(f"Cannot ask Nova at {self.url}: it answers {answer.status}.")
        elif answer.status == HTTPStatus.FORBIDDEN:
            self.problems.note(
                f"Nova at {self.url} refuses the signature. metadata_proxy_shared_secret must be"
                " as in its [neutron] section."
            )
        # Nova checks the signature before it looks for the server, but not for its root.
        elif answer.status in (HTTPStatus.OK, HTTPStatus.NOT_FOUND) and question.target != b"/":
            self.problems.note()

    def _request(self, guest: Guest, address: str, question: Question) -> h11.Request:
        instance_id = quote(guest.id)  # a user's text, and a UUID if it is Nova's
        signature = hmac.new(self._config.secret.encode(), instance_id.encode(), "sha256")
        headers = [
            ("Host", self._authority),
            ("Connection", "close"),
            ("Content-Length", str(len(question.body))),
            ("X-Forwarded-For", address),
            ("X-Instance-ID", instance_id),
            ("X-Tenant-ID", quote(guest.project_id)),
            ("X-Instance-ID-Signature", signature.hexdigest()),
        ]
        return h11.Request(method=question.method, target=question.target, headers=headers)

    async def _exchange(self, request: h11.Request, question: Question) -> Answer:
        config = self._config
        reader, writer = await asyncio.open_connection(config.host, config.port, ssl=self._tls)
        try:
            stream = Stream(h11.CLIENT, reader, writer)
            await stream.send([request, h11.Data(question.body), h11.EndOfMessage()])
            head, body = await stream.receive(h11.Response, MAX_ANSWER_BYTES)
        finally:
            writer.transport.abort()
        content_type = dict(head.headers).get(b"content-type", b"application/octet-stream")
        return Answer(head.status_code, body, content_type)

    def _fail(self, status: HTTPStatus, cause: str) -> Answer:
        self.problems.note(f"Cannot ask Nova at {self.url}: {cause}.")
        return Answer.refusal(status, "Nova does not answer.")


def _trust(config: NovaConfig) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=None if config.insecure else config.cafile)
        if config.certfile:
            context.load_cert_chain(config.certfile, config.keyfile)
    except OSError as error:
        files = " or ".join(filter(None, (config.cafile, config.certfile, config.keyfile)))
        raise KaonError(f"Cannot use {files} for TLS towards Nova: {error.strerror}.") from None
    if config.insecure:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context
