"""Reaches OVN's two databases, as the settings say."""

from kaon.errors import KaonError
from kaon.ovn import northbound, southbound
from kaon.ovsdb.client import Client
from kaon.ovsdb.transport import Tls, members
from kaon.settings import Settings

_TLS_FILES = ("private_key", "certificate", "ca_cert")


def to_northbound(settings: Settings) -> Client:
    return Client.connect(settings.ovn_northbound or "", northbound.DATABASE, _tls(settings, "nb"))


def to_southbound(settings: Settings) -> Client:
    return Client.connect(settings.ovn_southbound or "", southbound.DATABASE, _tls(settings, "sb"))


def check_settings(settings: Settings) -> None:
    """Mistakes that no retry would mend. OVN itself may well be down."""
    for side, addresses in ("nb", settings.ovn_northbound), ("sb", settings.ovn_southbound):
        if not addresses:
            raise KaonError(f"Your own OVN needs both addresses: --ovn-{side} is missing.")
        if not any(address.startswith("ssl:") for address in members(addresses)):
            continue
        options = ", ".join(f"ovn_{side}_{name}" for name in _TLS_FILES)
        if (tls := _tls(settings, side)) is None:
            raise KaonError(f"{addresses} needs [ovn] {options} in a config file.")
        try:
            tls.context()
        except OSError as error:
            raise KaonError(f"Cannot load the files in [ovn] {options}: {error}.") from None


def _tls(settings: Settings, side: str) -> Tls | None:
    paths = [settings.ovn_tls.get(f"{side}_{name}", "") for name in _TLS_FILES]
    return Tls(*paths) if all(paths) else None
