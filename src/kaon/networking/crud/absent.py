"""The fields of extensions that Neutron has and Kaon lacks.

Clients send them unasked. A value that asks for nothing is dropped, and any other is refused.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import msgspec

from kaon.errors import BadRequest
from kaon.rest import values


class Absent(NamedTuple):
    # The extension's.
    alias: str
    # What holds without it. Null and the empty string ask for nothing too.
    anyway: bool | None = None

    def holds(self, value: object) -> bool:
        if value is None or value == "":
            return True
        if isinstance(self.anyway, bool):
            with suppress(ValueError):
                return values.boolean(value) is self.anyway
        return False


# By resource and field.
FIELDS: Mapping[str, Mapping[str, Absent]] = {
    "network": {
        "ha": Absent("network_ha", False),
        "pvlan": Absent("pvlan", False),
    },
    "subnet": {
        "dns_publish_fixed_ip": Absent("subnet-dns-publish-fixed-ip", False),
    },
    "port": {
        "data_plane_status": Absent("data-plane-status"),
        "hints": Absent("port-hints"),
        "pvlan_community": Absent("pvlan"),
        "pvlan_type": Absent("pvlan"),
    },
    "router": {
        "distributed": Absent("dvr", False),
        "enable_ndp_proxy": Absent("l3-ext-ndp-proxy", False),
        "flavor_id": Absent("l3-flavors"),
    },
}


def check(noun: str, unknown: Mapping[str, object]) -> None:
    """Refuse what a body gives beyond a resource's fields, unless it asks for nothing."""
    absent = FIELDS.get(noun, {})
    if names := unknown.keys() - absent.keys():
        raise BadRequest(f"Unrecognized attribute(s) {values.quote(', '.join(sorted(names)))}.")
    for name, value in sorted(unknown.items()):
        if not (field := absent[name]).holds(value):
            raise BadRequest(
                f"Unrecognized attribute(s) {name!r}. Kaon lacks the extension {field.alias}, and"
                f" takes only {msgspec.json.encode(field.anyway).decode()} here."
            )
