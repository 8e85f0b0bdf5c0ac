"""Reads where notifications go, from oslo.messaging's options.

None of them stops a start, since files that name a driver have always started Kaon. What cannot be
used is named as a difference, and then nothing is queued for a broker.
"""

import re
import socket
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any
from urllib.parse import parse_qsl, unquote

from kaon import ini
from kaon.rest import values
from kaon.settings import Broker, Bus, Difference, Notifications

INSTALL = "pip install 'kaon[notifications]'"

_OWN, _RABBIT = "oslo_messaging_notifications", "oslo_messaging_rabbit"
_DRIVER, _TOPICS = (_OWN, "driver"), (_OWN, "topics")
_URLS = (_OWN, "transport_url"), ("default", "transport_url")
_EXCHANGE = "default", "control_exchange"
_MAX_QUEUED = "kaon", "max_queued_notifications"
NAMES = {_DRIVER, _TOPICS, *_URLS, _EXCHANGE, _MAX_QUEUED}

_TO_BROKER = "messagingv2", "messaging"
_DRIVERS = *_TO_BROKER, "log", "noop", "test"
_TLS_VERSION = values.one_of("1.2", "1.3")
# The query of a transport URL can give these too, and wins.
_OF_RABBIT: dict[str, Callable[[str], object]] = {
    "amqp_durable_queues": ini.switch,
    "amqp_auto_delete": ini.switch,
    "rabbit_quorum_queue": ini.switch,
    "rabbit_quorum_delivery_limit": ini.integer(0, 2**63 - 1),
    "rabbit_quorum_max_memory_length": ini.integer(0, 2**63 - 1),
    "rabbit_quorum_max_memory_bytes": ini.integer(0, 2**63 - 1),
    "rabbit_login_method": values.one_of("PLAIN", "AMQPLAIN", "EXTERNAL"),
    "ssl": ini.switch,
    "ssl_ca_file": ini.path,
    "ssl_cert_file": ini.path,
    "ssl_key_file": ini.path,
    "ssl_enforce_hostname_verification": ini.switch,
    "tls_minimum_version": _TLS_VERSION,
    "tls_maximum_version": _TLS_VERSION,
}
_URL = re.compile(r"([\w+]+)://([^/?#]*)(?:/([^?#@]*))?(?:\?([^#@]*))?")
_HOST = re.compile(
    r"(?:([^:]*)(?::(.*))?@)?(?:\[([0-9a-fA-F:.]+)\]|((?:[\w-]{1,63}\.)*[\w-]{1,63}\.?))"
    r"(?::([0-9]{1,5}))?",
    re.ASCII,
)
_NO_URL = (
    "it is not rabbit://USER:PASSWORD@HOST:PORT/VHOST, with commas between hosts, and with"
    " a password's / ? # and commas written as %2F %3F %23 and %2C"
)


class _Unusable(Exception):
    def __init__(self, entry: ini.Entry, cause: str) -> None:
        self.difference = _difference(entry, f"no notifications go to a broker, since {cause}")


def read(files: ini.Files) -> tuple[Notifications | None, list[Difference]]:
    # Each line adds to the earlier ones.
    lines = (entry for entry in files.entries if entry.name == _DRIVER)
    drivers = {word: line for line in lines for word in ini.items(files.text(line).lower())}
    differences = [
        _difference(line, f"no notifications are sent by {word!r}")
        for word, line in drivers.items()
        if word not in _DRIVERS
    ]
    bus = None
    if to_broker := tuple(word for word in _TO_BROKER if word in drivers):
        try:
            if not find_spec("amqp"):
                raise _Unusable(drivers[to_broker[0]], f"that needs `{INSTALL}`")
            bus = _bus(files, to_broker)
        except _Unusable as unusable:
            differences.append(unusable.difference)
    if not (bus or "log" in drivers):
        return None, differences
    host = _given(files, ("default", "host"))
    name = files.text(host) if host else socket.gethostname()
    return Notifications(name, "log" in drivers, bus), differences


def _bus(files: ini.Files, drivers: tuple[str, ...]) -> Bus:
    chosen: dict[str, Any] = {}
    for name, (setting, parse) in {
        _TOPICS: ("topics", lambda text: tuple(map(_name, ini.items(text) or [""]))),
        _EXCHANGE: ("exchange", _name),
        _MAX_QUEUED: ("max_queued", ini.up_to(2**31 - 1, 1)),
        **{(_RABBIT, option): (option, parse) for option, parse in _OF_RABBIT.items()},
    }.items():
        if entry := _given(files, name):
            chosen[setting] = _parsed(files, entry, parse)
    if url := _given(files, _URLS[0]) or _given(files, _URLS[1]):
        chosen |= _parsed(files, url, _transport)
    return Bus(drivers, **chosen)


def _given(files: ini.Files, name: ini.Name) -> ini.Entry | None:
    entry = files.find(name)
    return entry if entry and files.text(entry) else None


def _parsed(files: ini.Files, entry: ini.Entry, parse: Callable[[str], Any]) -> Any:
    """Unlike `Files.value`, it does not quote the text, which may hold a password."""
    try:
        return parse(files.text(entry))
    except ValueError as error:
        raise _Unusable(entry, str(error)) from None


def _name(text: str) -> str:
    if not 0 < len(text.encode()) <= 250:
        raise ValueError("a name in AMQP has 1 to 250 bytes")
    return text


def _transport(text: str) -> dict[str, object]:
    if not (url := _URL.fullmatch(text.replace("\n", ""))):
        raise ValueError(_NO_URL)
    scheme, hosts, virtual_host, query = url.groups("")
    if scheme.lower() not in ("rabbit", "kombu"):
        raise ValueError(f"Kaon speaks rabbit:// and not {scheme}://")
    chosen: dict[str, object] = {"virtual_host": unquote(virtual_host) or "/"}
    if listed := ini.items(hosts):
        # A comma in a password would otherwise make a host of its first half.
        if len({"@" in each for each in listed}) > 1:
            raise ValueError("some of its hosts have a login and some none. Write a comma as %2C")
        chosen["brokers"] = tuple(map(_broker, listed))
    given = ((name, value) for name, value in parse_qsl(query) if name in _OF_RABBIT)
    return chosen | {name: _OF_RABBIT[name](value) for name, value in given}


def _broker(text: str) -> Broker:
    if not (found := _HOST.fullmatch(text)) or int(found[5] or 0) > 65535:
        raise ValueError(_NO_URL)
    user, password, address, name, port = found.groups("")
    return Broker(address or name, int(port or Broker.port), unquote(user), unquote(password))


def _difference(entry: ini.Entry, effect: str) -> Difference:
    return Difference(entry.source, entry.section, entry.option, effect)
