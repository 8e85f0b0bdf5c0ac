"""A virtual function's settings, which are read and written through its card by netlink."""

import math
import os
from copy import copy
from typing import Any

from pyroute2 import IPRoute, NetlinkError

from kaon.errors import KaonError
from kaon.host.agents.cards import Card, Function

# From the kernel's if_link.h and rtnetlink.h.
LINK_AS_UPLINK, LINK_ENABLED, LINK_DISABLED = 0, 1, 2
RTEXT_FILTER_VF, RTEXT_FILTER_SKIP_STATS = 1, 8

NO_MAC = "00:00:00:00:00:00"

# By pyroute2's names: mac, vlan, spoofchk, rate and link_state.
Settings = dict[str, Any]


class Refusal(KaonError):
    """Its text follows the card's name."""


def rate(min_kbps: int | None, max_kbps: int | None) -> dict[str, int]:
    """A card counts in Mbit/s, and takes 0 for none."""
    least, most = (math.ceil((kbps or 0) / 1000) for kbps in (min_kbps, max_kbps))
    return {"min_tx_rate": min(least, most or least), "max_tx_rate": most}


def read(card: Card) -> dict[int, Settings]:
    """By the function's number. What the driver does not tell is None."""
    mask = RTEXT_FILTER_VF | RTEXT_FILTER_SKIP_STATS
    [link] = _ask("cannot be read", "get", index=card.index, ext_mask=mask)
    listed = link.get_attr("IFLA_VFINFO_LIST")
    return dict(map(_decode, listed.get_attrs("IFLA_VF_INFO") if listed else ()))


def write(function: Function, name: str, value: Any) -> None:
    """One setting a request, since drivers differ in which they support."""
    shown = _rate_in_words(value) if name == "rate" else value
    refusal = f"refuses {name} {shown} for VF {function.number}"
    request = {"vf": function.number, name: copy(value)}  # pyroute2 changes what it is given
    _ask(refusal, "set", index=function.card.index, vf=request)


def _rate_in_words(rates: dict[str, int]) -> str:
    bounds = {"at least": rates["min_tx_rate"], "at most": rates["max_tx_rate"]}
    words = [f"{bound} {mbits} Mbit/s" for bound, mbits in bounds.items() if mbits]
    return f"({', '.join(words) or 'unlimited'})"


def _ask(refusal: str, command: str, **request: Any) -> Any:
    try:
        with IPRoute() as ip:
            return ip.link(command, **request)
    except NetlinkError as error:
        raise Refusal(f"{refusal}: {os.strerror(error.code)}") from None


def _decode(info: Any) -> tuple[int, Settings]:
    def field(attribute: str, name: str) -> Any:
        return (info.get_attr(f"IFLA_VF_{attribute.upper()}") or {}).get(name)

    settings = {name: field(name, name) for name in ("mac", "vlan", "spoofchk", "link_state")}
    rates = {name: field("rate", name) for name in ("min_tx_rate", "max_tx_rate")}
    return field("mac", "vf"), {**settings, "rate": rates}
