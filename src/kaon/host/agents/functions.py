"""Keeps virtual functions as their ports want them, and resets those whose port has gone.

Only settings that differ are written, since many drivers reset a function whose MAC or VLAN is
set. So a restart of the agent does not disturb a guest.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache

from kaon.host.agents import netlink
from kaon.host.agents.cards import Function
from kaon.host.agents.netlink import LINK_DISABLED, Refusal, Settings
from kaon.host.problems import Problems
from kaon.networking.model.enforcement import CARD_REFUSAL, NO_LEAST_RATE, Lapse

# Nothing tells when a card is reset, or someone else changes a function.
RECHECK_SECONDS = 30
# It keeps its VLAN: without one, a guest that still holds it would reach the whole physnet.
RELEASED: Settings = {
    "link_state": LINK_DISABLED,
    "rate": netlink.rate(0, 0),
    "mac": netlink.NO_MAC,
}


@dataclass(frozen=True)
class Assignment:
    port_id: str
    settings: Settings
    in_use: bool


class Keeper:
    """Functions go by their PCI address."""

    def __init__(self, say: Callable[[str], None]) -> None:
        # Those that may have a port's settings. No other is ever reset: it may be the host's own.
        self.held: set[str] = set()
        # The ports that are configured, enabled and in use.
        self.up: set[str] = set()
        self.lapses: list[Lapse] = []
        self._problems = Problems(say)
        self._applied: Mapping[str, Assignment] = {}
        self._recheck_at = 0.0

    def inherit(self, held: list[str]) -> None:
        """From the agent's last run."""
        self.held.update(held)
        self._recheck_at = 0.0

    def apply(self, functions: Mapping[str, Function], assigned: Mapping[str, Assignment]) -> None:
        if assigned == self._applied and time.monotonic() < self._recheck_at:
            return
        self.held = (self.held | assigned.keys()) & functions.keys()
        self.up, self.lapses = set(), []
        read, problems = cache(netlink.read), []
        # The free ones first, since a card may refuse a MAC that another of its functions has.
        for address in [*sorted(self.held - assigned.keys()), *assigned]:
            function, port = functions[address], assigned.get(address)
            refusals: list[tuple[str | None, Refusal]] = []
            try:
                now = read(function.card).get(function.number, {})
                refusals += _write(function, now, port.settings if port else RELEASED)
            except Refusal as refusal:
                refusals.append((CARD_REFUSAL, refusal))
            else:
                if not port:
                    self.held.remove(address)
                elif port.settings["link_state"] != LINK_DISABLED and port.in_use:
                    self.up.add(port.port_id)
            card, port_ids = function.card.name, [port.port_id] if port else []
            problems += [f"{card} {refusal}." for _, refusal in refusals]
            self.lapses += [
                Lapse(kind, card, f"the card {refusal}", port_ids)
                for kind, refusal in refusals
                if kind and address in self.held
            ]
        self._problems.note(*dict.fromkeys(problems))
        self._applied, self._recheck_at = assigned, time.monotonic() + RECHECK_SECONDS


def _write(
    function: Function, now: Settings, wanted: Settings
) -> Iterator[tuple[str | None, Refusal]]:
    """Many cards have no link state or no rates, and work without.

    Yields each such refusal with its kind of lapse, which is None if the port loses nothing by it.
    """
    for name, value in wanted.items():
        if now.get(name) == value:
            continue
        try:
            netlink.write(function, name, value)
        except Refusal as refusal:
            if name == "link_state":
                yield (CARD_REFUSAL if value == LINK_DISABLED else None), refusal
            elif name != "rate":
                raise
            elif value["min_tx_rate"]:
                yield NO_LEAST_RATE, refusal
                yield from _write(function, now, {name: {**value, "min_tx_rate": 0}})
            else:
                yield (CARD_REFUSAL if value["max_tx_rate"] else None), refusal
