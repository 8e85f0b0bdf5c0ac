"""Reads `neutron_ovn_metadata_agent.ini`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path

from kaon import ini
from kaon.errors import KaonError
from kaon.host.agents import parsers
from kaon.ovsdb.transport import Tls
from kaon.rest import values

# Requests, in so many seconds.
Rate = tuple[int, int]

# cloud-init makes about 40 requests in a boot.
OWN_RATE = 300, 10
_NEUTRONS_RATES = {"base_limit": 10, "base_seconds": 10, "burst_limit": 10, "burst_seconds": 10}
_TLS_PARTS = "private_key", "certificate", "ca_cert"


@dataclass(frozen=True, kw_only=True)
class NovaConfig:
    host: str = "127.0.0.1"
    port: int = 8775
    protocol: str = "http"
    secret: str = field(default="", repr=False)
    insecure: bool = False
    cafile: str | None = None
    certfile: str | None = None
    keyfile: str | None = None


@dataclass(frozen=True, kw_only=True)
class MetadataConfig:
    nova: NovaConfig | None
    # A guest is held to all of them.
    rates: Sequence[Rate]
    # Where these are None, the agent does as ovn-controller does.
    switch: str | None = None
    southbound: str | None = None
    tls: Tls | None = None
    ignored: Sequence[str] = ()


def _host(text: str) -> str:
    if ":" in text:
        try:
            return str(ip_address(text.strip("[]")))
        except ValueError:
            pass
    elif re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?", text, re.ASCII):
        return text
    raise ValueError("it is neither a host name nor an address")


_POSITIVE = ini.integer(1)

OPTIONS: ini.Options = {
    ("default", "nova_metadata_host"): ("nova.host", _host),
    ("default", "nova_metadata_port"): ("nova.port", ini.integer(1, 65535)),
    ("default", "nova_metadata_protocol"): ("nova.protocol", values.one_of("http", "https")),
    ("default", "metadata_proxy_shared_secret"): ("nova.secret", str),
    ("default", "nova_metadata_insecure"): ("nova.insecure", ini.switch),
    ("default", "auth_ca_cert"): ("nova.cafile", ini.path),
    ("default", "nova_client_cert"): ("nova.certfile", ini.path),
    ("default", "nova_client_priv_key"): ("nova.keyfile", ini.path),
    ("ovs", "ovsdb_connection"): ("switch", parsers.ovsdb_address),
    ("ovn", "ovn_sb_connection"): ("southbound", parsers.ovsdb_address),
    **{("ovn", f"ovn_sb_{part}"): (f"tls.{part}", ini.path) for part in _TLS_PARTS},
    ("metadata_rate_limiting", "rate_limit_enabled"): ("is_limited", ini.switch),
    **{
        ("metadata_rate_limiting", f"{kind}_{option}"): (f"rates.{kind}_{part}", _POSITIVE)
        for kind in ("base", "burst")
        for option, part in (("query_rate_limit", "limit"), ("window_duration", "seconds"))
    },
}
# They are for haproxy, workers and helpers, of which this agent has none, or for the server.
_OF_NO_USE = {
    *(("default", f"metadata_proxy_{end}") for end in ("socket", "socket_mode", "user", "group")),
    *(("default", option) for option in ("metadata_workers", "metadata_backlog", "state_path")),
    ("agent", "root_helper"),
    ("agent", "root_helper_daemon"),
    ("ovn", "ovn_nb_connection"),
    ("ovn", "ovn_metadata_enabled"),
}


def load(paths: Sequence[Path]) -> MetadataConfig:
    chosen, ignored = ini.read(paths, OPTIONS, quiet=_OF_NO_USE)
    nova, rates = chosen.get("nova"), _NEUTRONS_RATES | chosen.get("rates", {})
    asked = [(rates[f"{kind}_limit"], rates[f"{kind}_seconds"]) for kind in ("base", "burst")]
    return MetadataConfig(
        nova=NovaConfig(**nova) if nova else None,
        rates=asked if chosen.get("is_limited") else [OWN_RATE],
        switch=chosen.get("switch"),
        southbound=chosen.get("southbound"),
        tls=_tls(chosen.get("tls", {})),
        ignored=ignored,
    )


def _tls(files: Mapping[str, str]) -> Tls | None:
    if files and (missing := [f"ovn_sb_{part}" for part in _TLS_PARTS if part not in files]):
        raise KaonError(f"[ovn] names some files for TLS, but not {' or '.join(missing)}.")
    return Tls(**files) if files else None
