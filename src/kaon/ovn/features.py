"""Which of the configured options the running OVN cannot honour.

The controller stores what OVN has, so that every server gives the same answer.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from kaon.networking.subjects.ports import dhcp_options
from kaon.settings import Settings
from kaon.store import facts
from kaon.store.transaction import Transaction

ARP_LIMIT, FDB_AGEING, OWNED_DNS = "arp_limit", "fdb_ageing", "owned_dns"

_FACT = "ovn_feature "


class Unhonoured(NamedTuple):
    option: str
    effect: str
    remedy: str


def record(tx: Transaction, features: Mapping[str, bool]) -> None:
    stored = {name: "present" if has_it else "absent" for name, has_it in features.items()}
    if stored != facts.read_family(tx, _FACT):
        facts.write_family(tx, _FACT, stored)


def unhonoured(tx: Transaction, settings: Settings) -> Iterator[Unhonoured]:
    absent = {name for name, state in facts.read_family(tx, _FACT).items() if state == "absent"}
    if ARP_LIMIT in absent and not settings.arp_to_all_routers:
        effect = "This OVN still floods ARP requests to every router on an external network."
        yield Unhonoured("[ovn] broadcast_arps_to_all_routers", effect, _upgrade("23.06"))
    # Without a file the threshold is no news, since little is learned until outside MACs are.
    is_asked_for = settings.learns_outside_macs or (
        settings.fdb_age_seconds != Settings.fdb_age_seconds
    )
    if FDB_AGEING in absent and settings.fdb_age_seconds:
        effect = "This OVN keeps the MACs that a switch learns until their port is deleted."
        if is_asked_for:
            remedy = _upgrade("23.09", otherwise="set the option to 0")
            yield Unhonoured("[ovn] fdb_age_threshold", effect, remedy)
        if settings.fdb_removal_limit:
            yield Unhonoured("[ovn_nb_global] fdb_removal_limit", effect, _upgrade("23.09"))
    if OWNED_DNS in absent and settings.owns_dns_names:
        effect = "This OVN passes a query on if it knows the name but has no record of that type."
        yield Unhonoured("[ovn] dns_records_ovn_owned", effect, _upgrade("24.03"))
    for ignored in dhcp_options.of_cloud(tx, settings).ignored:
        yield Unhonoured(
            f"[ovn] ovn_dhcp{ignored.ip_version}_global_options",
            f"Its {ignored.opt_name} has no effect: {ignored.reason}.",
            f"Correct {ignored.opt_name} or take it out, and restart the server.",
        )


def _upgrade(release: str, otherwise: str = "take the option out") -> str:
    return f"Upgrade OVN to {release} or later, or {otherwise}."
