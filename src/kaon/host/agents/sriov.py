"""`kaon agent sriov`: gives each bound virtual function its port's settings, and reports it.

Only settings that differ are written, since many drivers reset a function whose MAC or VLAN is
set. So a restart of the agent does not disturb a guest.
"""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import NoReturn

from kaon.errors import KaonError
from kaon.host.agents import cards, netlink, session
from kaon.host.agents.cards import Function
from kaon.host.agents.config import SriovConfig
from kaon.host.agents.heartbeat import Heartbeat, jittered
from kaon.host.agents.netlink import LINK_DISABLED, LINK_ENABLED, Settings
from kaon.host.problems import Problems
from kaon.remote.cloud import Json

# Nothing tells when a card is reset, or someone else changes a function.
RECHECK_SECONDS = 30
# It keeps its VLAN: without one, a guest that still holds it would reach the whole physnet.
RELEASED: Settings = {
    "link_state": LINK_DISABLED,
    "rate": netlink.rate(0, 0),
    "mac": netlink.NO_MAC,
}


@dataclass(frozen=True)
class _Assignment:
    port_id: str
    settings: Settings
    in_use: bool


def run(config: SriovConfig, say: Callable[[str], None]) -> NoReturn:
    """While the server is away, the functions keep to what it said last."""
    server = session.connect(config)
    heartbeat = Heartbeat(server, "sriov", config, say)
    unreadable, unassigned = Problems(say), Problems(say)
    ports: list[Json] = []
    keeper = _Keeper(say)
    while True:
        try:
            ports = server.get("devices")["devices"]
            unreadable.note()
        except KaonError as error:
            unreadable.note(f"Cannot fetch this host's ports: {error}")
        functions, missing = _discover(config)
        assignments, homeless = _assign(ports, functions)
        unassigned.note(*missing, *homeless)
        slots = {address: function.card.name for address, function in functions.items()}
        heartbeat.beat(keeper.apply(assignments), {}, mappings=config.mappings, slots=slots)
        time.sleep(min(jittered(config.polling_seconds), heartbeat.seconds_left))


def _discover(config: SriovConfig) -> tuple[dict[str, Function], list[str]]:
    found: dict[str, Function] = {}
    problems = []
    for physnet, names in config.mappings.items():
        for name in names:
            try:
                found |= cards.functions(config.sysfs, physnet, name, config.excluded.get(name, ()))
            except KaonError as error:
                problems.append(f"Card {name} is not on this host now. {error}")
    return found, problems


def _assign(
    ports: list[Json], functions: Mapping[str, Function]
) -> tuple[dict[Function, _Assignment], list[str]]:
    assigned: dict[Function, _Assignment] = {}
    problems = []
    for port in ports:
        function = functions.get(str(port["pci_slot"]).lower())
        if function is None:
            cause = "which no mapped card has, or which is excluded"
        elif function.card.physnet != port["physical_network"]:
            cause = f"which is on {function.card.physnet} and not {port['physical_network']}"
        elif function in assigned:
            cause = f"which port {assigned[function].port_id} has"
        else:
            assigned[function] = _Assignment(port["id"], _settings(port), function.is_in_use())
            continue
        problems.append(f"Port {port['id']} names the function {port['pci_slot']}, {cause}.")
    return assigned, problems


def _settings(port: Json) -> Settings:
    """In the order of writing: a link goes down before anything else, and up after it."""
    settings = {
        "mac": port["mac_address"],
        "vlan": port["vlan"],
        "spoofchk": int(port["spoof_check"]),
        "rate": netlink.rate(port["min_kbps"], port["max_kbps"]),
    }
    if port["admin_state_up"]:
        return {**settings, "link_state": LINK_ENABLED}
    return {"link_state": LINK_DISABLED, **settings}


class _Keeper:
    def __init__(self, say: Callable[[str], None]) -> None:
        self._problems = Problems(say)
        self._applied: Mapping[Function, _Assignment] = {}
        self._unreleased: set[Function] = set()
        self._up: set[str] = set()
        self._recheck_at = 0.0

    def apply(self, assignments: Mapping[Function, _Assignment]) -> set[str]:
        """Returns the ports that are configured, enabled and in use."""
        if assignments == self._applied and time.monotonic() < self._recheck_at:
            return self._up
        # First, since a card may refuse a MAC that another of its functions has.
        self._unreleased = (self._unreleased | self._applied.keys()) - assignments.keys()
        wanted = dict.fromkeys(self._unreleased, RELEASED)
        wanted |= {function: assigned.settings for function, assigned in assignments.items()}
        read, problems, self._up = cache(netlink.read), [], set()
        for function, settings in wanted.items():
            try:
                problems += _write(function, read(function.card).get(function.number, {}), settings)
            except KaonError as error:
                problems.append(str(error))
                continue
            self._unreleased.discard(function)
            if settings["link_state"] == LINK_ENABLED and assignments[function].in_use:
                self._up.add(assignments[function].port_id)
        self._problems.note(*dict.fromkeys(problems))
        self._applied, self._recheck_at = assignments, time.monotonic() + RECHECK_SECONDS
        return self._up


def _write(function: Function, now: Settings, wanted: Settings) -> list[str]:
    """Returns what the card lacks: many have no link state or no least rate, and work without."""
    lacks = []
    for name, value in wanted.items():
        if now.get(name) == value:
            continue
        try:
            netlink.write(function, name, value)
        except KaonError as error:
            if name not in ("rate", "link_state"):
                raise
            lacks.append(str(error))
            if name == "rate" and value["min_tx_rate"]:
                lacks += _write(function, now, {name: {**value, "min_tx_rate": 0}})
    return lacks
