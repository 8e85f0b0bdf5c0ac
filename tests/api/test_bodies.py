"""Bodies that are malformed, too large or too deep."""

import http.client
import json
from contextlib import closing, suppress

import pytest

from tests.api.helpers import dump
from tests.support.client import Reply

LIMIT = 4 * 2**20
LOGIN_LIMIT = 64 * 2**10
SOUND = b'{"network": {"name": "sound"}}'


def post(server, path, body, *, chunked=False):
    headers = {"X-Auth-Token": server.admin.token, "Content-Type": "application/json"}
    chunks = (body[start : start + 65536] for start in range(0, len(body), 65536))
    with closing(http.client.HTTPConnection(server.listen, timeout=60)) as connection:
        with suppress(ConnectionError):  # the server may answer before it has read everything
            connection.request("POST", path, chunks if chunked else body, headers)
        response = connection.getresponse()
        return Reply(response.status, response.read(), response.headers)


def nested(depth):
    return b'{"network": {"name": ' + b"[" * depth + b"]" * depth + b"}}"


BAD = {
    "cut short": (SOUND[:-1], 400, "Malformed"),
    "two documents": (SOUND * 2, 400, "Malformed"),
    "not JSON": (b"name=sound", 400, "Malformed"),
    "Latin-1": (b'{"network": {"name": "\xe9"}}', 400, "Malformed"),
    "UTF-16": (SOUND.decode().encode("utf-16"), 400, "Malformed"),
    "half a surrogate pair": (b'{"network": {"name": "\\ud800"}}', 400, "Malformed"),
    "NaN": (b'{"network": {"mtu": NaN}}', 400, "Malformed"),
    "endless number": (b'{"network": {"mtu": ' + b"9" * 100_000 + b"}}", 400, "Malformed"),
    "NUL": (b'{"network": {"name": "a\\u0000"}}', 400, "NUL"),
    "deep": (nested(33), 400, "32 levels"),
    "very deep": (nested(500_000), 400, "32 levels"),
    "large": (SOUND.ljust(LIMIT + 1), 413, "4 MiB"),
}


@pytest.mark.parametrize("path", ["/v2.0/networks", "/identity/v3/auth/tokens"])
@pytest.mark.parametrize("chunked", [False, True], ids=["whole", "chunked"])
def test_a_bad_body_is_refused_with_its_cause_and_writes_nothing(server, path, chunked):
    before = dump(server)
    for name, (body, status, cause) in BAD.items():
        if "auth" in path and len(body) > LOGIN_LIMIT:
            status, cause = 413, "64 KiB without a token"
        reply = post(server, path, body, chunked=chunked)
        assert reply.status == status, name
        assert cause in reply.message, name
    assert dump(server) == before


@pytest.mark.parametrize("body", [b"", b"null", b"[]", b"{}", b'{"port": {}}', b'{"network": []}'])
def test_a_body_without_its_object_names_what_is_missing(server, body):
    reply = post(server, "/v2.0/networks", body)
    assert reply.status == 400
    assert "'network'" in reply.message


@pytest.mark.parametrize("chunked", [False, True], ids=["whole", "chunked"])
def test_a_body_at_the_limit_is_read_to_its_end(server, chunked):
    reply = post(server, "/v2.0/networks", SOUND.rjust(LIMIT), chunked=chunked)
    assert reply.ok()["network"]["name"] == "sound"


@pytest.mark.parametrize("name", ["[{" * 100, "\\u0000", "😀"], ids=["brackets", "escape", "emoji"])
def test_text_that_only_looks_bad_is_kept_even_after_a_byte_order_mark(server, name):
    body = json.dumps({"network": {"name": name}}).encode("utf-8-sig")
    assert post(server, "/v2.0/networks", body).ok()["network"]["name"] == name
