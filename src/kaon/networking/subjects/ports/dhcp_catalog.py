"""The DHCP options that the running OVN can serve, as the controller last saw them.

They are stored so that the controller, `kaon ovn diff` and a port's reply go by the same list.
"""

from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import select

from kaon.networking.model.ports import PORTS
from kaon.store import facts
from kaon.store.documents import as_text
from kaon.store.transaction import Transaction


class Declared(NamedTuple):
    code: int
    # In OVN's words, such as `ipv4` or `uint16`.
    type: str


# By IP version and OVN's name. Empty while no OVN has been seen.
Catalog = Mapping[tuple[int, str], Declared]

HAS_OPTIONS = as_text(PORTS.c.extra_dhcp_opts) != "[]"

_FACT = "dhcp_option "
_WITH_OPTIONS = select(PORTS.c.id).where(HAS_OPTIONS)


def read(tx: Transaction) -> Catalog:
    entries = (f"{key} {value}".split() for key, value in facts.read_family(tx, _FACT).items())
    return {(int(version), name): Declared(int(code), of) for version, name, code, of in entries}


def record(tx: Transaction, catalog: Catalog) -> None:
    """An empty one only means that northd has yet to fill a new database."""
    if catalog and catalog != read(tx):
        entries = {f"{v} {name}": f"{code} {of}" for (v, name), (code, of) in catalog.items()}
        facts.write_family(tx, _FACT, entries)
        PORTS.mark(tx, tx.scalars(_WITH_OPTIONS))
