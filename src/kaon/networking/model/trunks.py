"""Trunks: further networks on one NIC, told apart by VLAN tags."""

from collections.abc import Collection
from typing import Annotated

from msgspec import UNSET

from kaon.networking.model.base import Maybe, Owned, OwnedDraft, Patch
from kaon.networking.model.objects import ObjectTable
from kaon.networking.model.ports import PORTS, Port
from kaon.store.tables import Value, reference
from kaon.store.transaction import Transaction


class Trunk(Owned):
    """Its ports point here too, by their `trunk_id`."""

    name: str
    admin_state_up: bool
    port_id: Annotated[str, reference(PORTS, unique=True)]


TRUNKS = ObjectTable("trunks", Trunk, noun="trunk", has_tags=True)


class WantedSubport(Value):
    port_id: str
    # vlan, or inherit for the ID of the port's own VLAN.
    segmentation_type: str | None = None
    segmentation_id: int | None = None


class TrunkDraft(OwnedDraft):
    port_id: str
    admin_state_up: bool = True
    sub_ports: tuple[WantedSubport, ...] = ()


class TrunkPatch(Patch):
    admin_state_up: Maybe[bool] = UNSET


def subports_of(tx: Transaction, trunk_ids: Collection[str | None]) -> dict[str | None, list[Port]]:
    """In the order of their tags."""
    members = PORTS.group_by(tx, "trunk_id", trunk_ids)
    return {
        key: sorted((p for p in members[key] if p.vlan_tag), key=lambda port: port.vlan_tag or 0)
        for key in trunk_ids
    }


def trunk_parents(tx: Transaction, ports: Collection[Port]) -> dict[str, Port]:
    """The parent of each subport among these."""
    trunk_ids = {port.id: port.trunk_id for port in ports if port.trunk_id and port.vlan_tag}
    trunks = TRUNKS.by_id(tx, trunk_ids.values())
    parents = PORTS.by_id(tx, (trunk.port_id for trunk in trunks.values()))
    return {port_id: parents[trunks[key].port_id] for port_id, key in trunk_ids.items()}
