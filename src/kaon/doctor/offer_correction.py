"""What a host's refused offer should say. What only its operator can know is left as a blank."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches

from kaon.doctor.findings import blank, has_blank
from kaon.networking.model.agents import SRIOV, Agent
from kaon.networking.subjects.bandwidth import providers
from kaon.networking.subjects.bandwidth.offers import (
    BANDWIDTHS,
    DEFAULT_HYPERVISOR,
    DEFAULTS,
    HYPERVISORS,
    INVENTORY_KEYS,
    OPTIONS,
    PACKET_DEFAULTS,
    PACKETS_BY_DIRECTION,
    PACKETS_IN_ALL,
)
from kaon.settings import Settings
from kaon.store.tables import replace

# The names of the fields that follow an entry's key.
FIELDS = {
    BANDWIDTHS: ("EGRESS_KBPS", "INGRESS_KBPS"),
    PACKETS_BY_DIRECTION: ("EGRESS_KPPS", "INGRESS_KPPS"),
    PACKETS_IN_ALL: ("RATE_KPPS",),
    HYPERVISORS: ("HYPERVISOR",),
}
_PREFIX = "resource_provider_"
_AMOUNT = re.compile(r"[0-9]{0,9}")


def blank_entry(option: str, key: str) -> str:
    return ":".join([key, *map(blank, FIELDS[option])])


class Correction:
    def __init__(self, agent: Agent, settings: Settings) -> None:
        self._agent, self._settings = agent, settings
        self._devices = [name for physnet in agent.bridges for name in agent.devices_on(physnet)]
        self._blanks: Counter[str] = Counter()

    def offer(self) -> dict[str, str]:
        """An option that has nothing wrong with it keeps its very text."""
        options = {}
        for name, text in self._renamed():
            entries = [entry.strip() for entry in text.split(";") if entry.strip()]
            mended = list(self._entries(name, entries))
            if mended:
                options[name] = text if mended == entries else ";".join(mended)
        if PACKETS_BY_DIRECTION in options:
            options.pop(PACKETS_IN_ALL, None)
        if not self._is_usable(options):  # each entry is, but not with these defaults
            for name in options.keys() & {DEFAULTS, PACKET_DEFAULTS}:
                if not any(map(has_blank, options.values())):
                    options[name] = blank("INVENTORY_DEFAULTS")
        return options

    def _renamed(self) -> Iterator[tuple[str, str]]:
        given = self._agent.resource_options
        unset = {name.removeprefix(_PREFIX) for name in OPTIONS if name not in given}
        for name, text in given.items():
            if name in OPTIONS:
                yield name, text
            elif meant := _closest(name.removeprefix(_PREFIX), unset):
                unset.remove(meant)
                yield _PREFIX + meant, text

    def _entries(self, option: str, entries: list[str]) -> Iterator[str]:
        """Of two with one key, the first stays."""
        parts = [[part.strip() for part in entry.split(":")] for entry in entries]
        given = {key for key, *_ in parts}
        seen: set[str] = set()
        for entry, (key, *fields) in zip(entries, parts, strict=True):
            meant = self._key(option, key, given | seen, has_fields=bool(fields))
            if meant is None or meant in seen:
                continue
            seen.add(meant)
            tried = entry if meant == key else ":".join([meant, *fields])
            is_sound = self._is_usable({option: tried.replace("\0", "")})
            yield tried if is_sound else self._with_blanks(option, meant, fields)

    def _key(self, option: str, key: str, taken: set[str], *, has_fields: bool) -> str | None:
        """None for an entry that has no place."""
        if option in (DEFAULTS, PACKET_DEFAULTS) and key not in INVENTORY_KEYS:
            return _closest(key, INVENTORY_KEYS.keys() - taken)
        tunnels = [] if self._agent.kind is SRIOV else [self._settings.tunnels_device]
        if option != BANDWIDTHS or key in (*self._devices, *tunnels):
            return key
        spare = set(self._devices) - taken
        of_physnet = spare.intersection(self._agent.devices_on(key))
        if meant := min(of_physnet, default=None) or _closest(key, spare | set(tunnels) - taken):
            return meant
        return self._blank("BRIDGE") if spare and has_fields else None

    def _with_blanks(self, option: str, key: str, fields: list[str]) -> str:
        if option == DEFAULT_HYPERVISOR:
            return self._blank("HYPERVISOR")
        names = FIELDS.get(option) or (key.upper(),)
        if option in (HYPERVISORS, DEFAULTS, PACKET_DEFAULTS) or len(fields) > len(names):
            return ":".join([key, *map(self._blank, names)])
        pairs = zip(fields, names, strict=False)
        return ":".join([key, *(f if _AMOUNT.fullmatch(f) else self._blank(n) for f, n in pairs)])

    def _blank(self, name: str) -> str:
        self._blanks[name] += 1
        return blank(name if self._blanks[name] == 1 else f"{name}_{self._blanks[name]}")

    def _is_usable(self, options: Mapping[str, str]) -> bool:
        try:
            list(
                providers.wanted_by(replace(self._agent, resource_options=options), self._settings)
            )
        except ValueError:
            return False
        return True


def _closest(word: str, choices: Collection[str]) -> str | None:
    return next(iter(get_close_matches(word, sorted(choices), n=1)), None)
