"""Neutron's `api-paste.ini`, which lists the filters that a request passes on its way in."""

import os
from collections.abc import Iterator
from pathlib import Path

from kaon import ini
from kaon.settings import Difference

OPTION = "default", "api_paste_config"
DISABLE_FILE = "healthcheck", "disable_by_file_path"

_SECTION = "composite:neutronapi_v2_0"
_BUILT_IN = """cors http_proxy_to_wsgi request_id fake_project_id project_id catch_errors osprofiler
    healthcheck sizelimit authtoken keystonecontext extensions neutronapiapp_v2_0"""


class Paste:
    """Without the file, it is as Neutron ships it."""

    # What the filter `sizelimit` allows unless it is told otherwise.
    BODY_BYTES = 112 * 1024

    def __init__(self, files: ini.Files) -> None:
        entry = files.find(OPTION)
        name = ini.path((entry and files.text(entry)) or "api-paste.ini")
        # The default is looked for only beside files of Neutron's own.
        beside = {Path(each.source).parent: None for each in reversed(files.entries)}
        places = [folder / name for folder in beside if entry or is_neutrons(files)]
        self._files = ini.Files([place for place in places if os.access(place, os.R_OK)][:1])
        strategy = (*files.words(("default", "auth_strategy")), "keystone")[0]
        self._pipeline = self._files.find((_SECTION, strategy))
        self._filters = self._pipeline.text().split() if self._pipeline else []

    @property
    def limits_bodies(self) -> bool:
        return "sizelimit" in self._filters

    @property
    def disable_file(self) -> str | None:
        entry = self._files.find(("app:healthcheck", DISABLE_FILE[1]))
        return entry.text() if entry else None

    def differences(self) -> Iterator[Difference]:
        for name in self._filters:
            if (entry := self._pipeline) and name not in _BUILT_IN.split():
                effect = f"requests do not pass through the filter {name!r}"
                yield Difference(entry.source, entry.section, entry.option, effect)


def is_neutrons(files: ini.Files) -> bool:
    """Neutron cannot start without this option, and Kaon has no use for it."""
    return bool(files.words(("default", "core_plugin")))
