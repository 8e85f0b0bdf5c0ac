"""An admin's side of host tokens."""

from pathlib import Path
from urllib.parse import urlencode

from kaon.errors import KaonError
from kaon.host.agents import parsers
from kaon.remote.cloud import Cloud, Json
from kaon.state import write_private

PATH = "kaon/host-tokens"
_HEADING = "# To revoke it: kaon agent token revoke "


def issue(cloud: Cloud, host: str, url: str | None, output: Path | None) -> tuple[Json, str]:
    """The token, and the config file that holds it. If that cannot be written, there is neither."""
    try:
        parsers.name(host)
        url = parsers.url(url or cloud.url)
    except ValueError as error:
        raise KaonError(
            f"Cannot issue a token for {host!r} at {url or cloud.url}: {error}."
        ) from None
    if output:
        _check_replaceable(output)
    token = cloud.post(PATH, {"host_token": {"host": host}})["host_token"] | {"url": url}
    text = (
        f"{_HEADING}{token['id']}\n"
        f"[DEFAULT]\nhost = {host}\n\n[kaon]\nurl = {url}\ntoken = {token['token']}\n"
    )
    if output:
        try:
            write_private(output, text)
        except OSError as error:
            cloud.delete(f"{PATH}/{token['id']}")
            raise KaonError(f"Cannot write {output}: {error.strerror}.") from None
    return token, text


def _check_replaceable(output: Path) -> None:
    try:
        if not output.exists() or (
            output.is_file() and output.read_bytes().startswith(_HEADING.encode())
        ):
            return
    except OSError as error:
        raise KaonError(f"Cannot write {output}: {error.strerror}.") from None
    raise KaonError(f"{output} exists and is not a token file. Give -o another name.")


def listed(cloud: Cloud, host: str | None = None) -> list[Json]:
    query = "" if host is None else f"?{urlencode({'host': host})}"
    tokens: list[Json] = cloud.get(PATH + query)["host_tokens"]
    return sorted(tokens, key=lambda token: (token["host"], token["created_at"]))


def revoke(cloud: Cloud, id_or_host: str) -> list[Json]:
    """One token by its ID, or all of a host's."""
    revoked = [token for token in listed(cloud) if id_or_host in (token["id"], token["host"])]
    for token in revoked:
        cloud.delete(f"{PATH}/{token['id']}")
    return revoked
