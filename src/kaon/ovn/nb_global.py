"""NB_Global, the one row that says whose OVN this is and holds the options for all of it."""

from kaon.errors import Conflict
from kaon.ovn.northbound import Northbound
from kaon.ovsdb.client import Operation
from kaon.settings import Settings

CLOUD_KEY = "kaon-cloud"
# Lists the options that Kaon set, so that it can take them back and leave an operator's alone.
OPTIONS_KEY = "kaon-options"


def is_claimed(northbound: Northbound, cloud_id: str) -> bool:
    rows = northbound.tables["NB_Global"].values()
    return any(row["external_ids"].get(CLOUD_KEY) == cloud_id for row in rows)


def check_owner(northbound: Northbound, cloud_id: str) -> None:
    for row in northbound.tables["NB_Global"].values():
        is_anothers = row["external_ids"].get(CLOUD_KEY, cloud_id) != cloud_id
        if is_anothers and any(owner.kind == "network" for owner in northbound.owned):
            raise Conflict(
                "OVN holds the networks of another Kaon database, and this one would delete them."
                " Start Kaon on that database or, to give them up, run"
                f" `ovn-nbctl remove NB_Global . external_ids {CLOUD_KEY}`.",
                "OvnInUse",
            )


def _options(settings: Settings) -> dict[str, str]:
    timers = settings.tunnel_timers
    numbers = {
        "bfd-min-tx": timers.min_tx,
        "bfd-min-rx": timers.min_rx,
        "bfd-mult": timers.multiplier,
        "fdb_removal_limit": settings.fdb_removal_limit,
        "mac_binding_removal_limit": settings.neighbour_removal_limit,
    }
    options = {name: str(value) for name, value in numbers.items() if value}
    # By its own default OVN answers ARP for a port that no host has, and so hides the machine
    # for which the port only reserves an address.
    return options | {"ignore_lsp_down": str(settings.answers_for_down_ports).lower()}


def writes(northbound: Northbound, cloud_id: str, settings: Settings) -> list[Operation]:
    """None if the row is as it should be."""
    rows = list(northbound.tables["NB_Global"].values())
    row = rows[0] if rows else {"external_ids": {}, "options": {}}
    options = _options(settings)
    labels = {CLOUD_KEY: cloud_id, OPTIONS_KEY: " ".join(options)}
    if labels.items() <= row["external_ids"].items() and options.items() <= row["options"].items():
        return []
    formerly = row["external_ids"].get(OPTIONS_KEY, "").split()
    mutations = [
        ["external_ids", "delete", ["set", list(labels)]],
        ["external_ids", "insert", ["map", list(labels.items())]],
        ["options", "delete", ["set", list({*options, *formerly})]],
        ["options", "insert", ["map", list(options.items())]],
    ]
    mutate: Operation = {"op": "mutate", "table": "NB_Global", "where": [], "mutations": mutations}
    return [mutate] if rows else [{"op": "insert", "table": "NB_Global", "row": {}}, mutate]
