"""Reads a database's URL, in SQLAlchemy's forms and in libpq's."""

import re
from urllib.parse import unquote

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from kaon.errors import KaonError

EXAMPLES = "Use sqlite:////PATH/kaon.db or postgresql://USER:PASSWORD@HOST/DATABASE."

# Several hosts, or a socket's folder with its slashes escaped, which only libpq takes there.
_LIBPQ_HOSTS = re.compile(r"(postgres[\w+]*://(?:[^:/]*(?::[^@]*)?@)?+)([^/?]*[,%][^/?]*)(.*)")
_HOST = re.compile(r"\s*(?:\[([^]]+)]|([^:@\s]+))(?::(\d*))?\s*")


def parse(address: str | URL) -> URL:
    try:
        url = _with_hosts_in_query(address) if isinstance(address, str) else address
    except (ArgumentError, ValueError):
        raise KaonError(f"The database URL is malformed. {EXAMPLES}") from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        return _with_a_port_for_each_host(url).set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    raise KaonError(f"Kaon cannot keep its data in {name(url)}. {EXAMPLES}")


def name(url: URL) -> str:
    """Without the password, or the options, which can hold one."""
    place = {key: url.query[key] for key in ("host", "port") if key in url.query}
    bare = url.set(drivername=url.get_backend_name(), query=place)
    return bare.render_as_string().replace("%2C", ",")


def _with_hosts_in_query(address: str) -> URL:
    if not (parts := _LIBPQ_HOSTS.fullmatch(address)):
        return make_url(address)
    hosts, ports = [], []
    for item in parts[2].split(","):
        if not (place := _HOST.fullmatch(item)):
            raise ValueError(item)
        hosts.append(unquote(place[1] or place[2]))
        ports.append(place[3] or "")
    url = make_url(parts[1] + parts[3])
    query = {"host": ",".join(hosts)} | ({"port": ",".join(ports)} if any(ports) else {})
    return url.set(query={**query, **url.query})


def _with_a_port_for_each_host(url: URL) -> URL:
    """For libpq, one port may stand for all."""
    hosts, ports = url.query.get("host"), url.query.get("port")
    if not (isinstance(hosts, str) and isinstance(ports, str)):
        return url
    count = hosts.count(",") + 1
    if ports.isdecimal():
        ports = ",".join([ports] * count)
    if not re.fullmatch(",".join([r"\d*"] * count), ports):
        raise KaonError("The database URL must give one port number, or one for each host.")
    return url.update_query_dict({"port": ports})
