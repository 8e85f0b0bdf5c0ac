"""`kaon agent sriov`: gives each bound virtual function its port's settings, and reports it."""

import time
from collections.abc import Callable, Mapping
from typing import NoReturn

import msgspec

from kaon.errors import KaonError
from kaon.host.agents import cards, netlink, session
from kaon.host.agents.cards import Function
from kaon.host.agents.config import SriovConfig
from kaon.host.agents.functions import Assignment, Keeper
from kaon.host.agents.heartbeat import Heartbeat, jittered
from kaon.host.agents.netlink import LINK_AS_UPLINK, LINK_DISABLED, LINK_ENABLED, Settings
from kaon.host.problems import Problems
from kaon.networking.model.enforcement import NO_FUNCTION, Enforcement, Lapse
from kaon.remote.cloud import Json


def run(config: SriovConfig, say: Callable[[str], None]) -> NoReturn:
    """While the server is away, the functions keep to what it said last."""
    server = session.connect(config)
    heartbeat = Heartbeat(server, "sriov", config, say)
    unreadable, unassigned = Problems(say), Problems(say)
    ports: list[Json] = []
    keeper, has_inherited = Keeper(say), False
    while True:
        try:
            reply = server.get("devices")
        except KaonError as error:
            unreadable.note(f"Cannot fetch this host's ports: {error}")
        else:
            unreadable.note()
            ports = reply["devices"]
            # A server that does not keep them is too old to take the two fields below.
            if "held_slots" in reply and not has_inherited:
                keeper.inherit(reply["held_slots"])
                has_inherited = True
        functions, missing = _discover(config)
        assignments, homeless = _assign(ports, functions)
        unassigned.note(*missing, *map(_in_words, homeless))
        keeper.apply(functions, assignments)
        report: Json = {"slots": {slot: function.card.name for slot, function in functions.items()}}
        if has_inherited:
            enforcement = Enforcement(lapses=[*homeless, *keeper.lapses])
            report["held_slots"] = sorted(keeper.held)
            report["enforcement"] = msgspec.to_builtins(enforcement)
        heartbeat.beat(keeper.up, {}, mappings=config.mappings, **report)
        time.sleep(min(jittered(config.polling_seconds), heartbeat.seconds_left))


def _discover(config: SriovConfig) -> tuple[dict[str, Function], list[str]]:
    found: dict[str, Function] = {}
    problems = []
    for name in dict.fromkeys(config.devices):
        physnets = [physnet for physnet, names in config.mappings.items() if name in names]
        try:
            found |= cards.functions(config.sysfs, physnets, name, config.excluded.get(name, ()))
        except KaonError as error:
            problems.append(f"Card {name} is not on this host now. {error}")
    return found, problems


def _assign(
    ports: list[Json], functions: Mapping[str, Function]
) -> tuple[dict[str, Assignment], list[Lapse]]:
    assigned: dict[str, Assignment] = {}
    homeless = []
    for port in ports:
        slot = str(port["pci_slot"])[:32].lower()
        function = functions.get(slot)
        if function is None:
            cause = "which no mapped card has, or which is excluded"
        elif port["physical_network"] not in function.card.physnets:
            physnets = ", ".join(function.card.physnets)
            cause = f"which is on {physnets} and not {port['physical_network']}"
        elif slot in assigned:
            cause = f"which port {assigned[slot].port_id} has"
        else:
            assigned[slot] = Assignment(port["id"], _settings(port), function.is_in_use())
            continue
        device = function.card.name if function else port["physical_network"]
        reason = f"it names the function {slot}, {cause}"
        homeless.append(Lapse(NO_FUNCTION, device, reason, [port["id"]]))
    return assigned, homeless


def _in_words(homeless: Lapse) -> str:
    return f"Port {homeless.port_ids[0]} {homeless.reason.removeprefix('it ')}."


def _settings(port: Json) -> Settings:
    """In the order of writing: a link goes down before anything else, and up after it."""
    settings = {
        "mac": port["mac_address"],
        "vlan": port["vlan"],
        "spoofchk": int(port["spoof_check"]),
        "rate": netlink.rate(port["min_kbps"], port["max_kbps"]),
    }
    if port["admin_state_up"]:
        follows = port.get("propagate_uplink_status")  # an earlier server does not say
        return {**settings, "link_state": LINK_AS_UPLINK if follows else LINK_ENABLED}
    return {"link_state": LINK_DISABLED, **settings}
