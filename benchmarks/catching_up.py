"""How long OVN takes to hold what an API has acknowledged, asked of OVN itself.

Kaon answers before it writes to OVN and Neutron after, so a fair comparison counts this too. It
polls only after a workload, since a monitor would add to OVN's work during one.
"""

import time
from contextlib import closing

from kaon.errors import KaonError
from kaon.ovsdb.client import Client

PATIENCE_SECONDS = 600
# Not the ports that a cloud adds for itself, such as those for metadata.
_A_GUESTS = ["type", "==", ""]
_RENAMED = ["external_ids", "includes", ["map", [["neutron:port_name", "renamed"]]]]


class Ovn:
    """The OVN of a cloud that holds nothing but what the workloads made."""

    def __init__(self, northbound, southbound):
        self._northbound, self._southbound = northbound, southbound

    def catch_up(self, made):
        """The milliseconds from now until the northbound, and the southbound, hold `made`."""
        start = time.perf_counter()
        north = [
            ("Logical_Switch", [], len(made.networks)),
            ("DHCP_Options", [], len(made.subnets)),
            ("Logical_Switch_Port", [_A_GUESTS], len(made.ports)),
            ("Logical_Switch_Port", [_RENAMED], len(made.renamed)),
        ]
        south = [
            ("Datapath_Binding", [], len(made.networks)),
            ("Port_Binding", [_A_GUESTS], len(made.ports)),
            ("Port_Binding", [_RENAMED], len(made.renamed)),
        ]
        return (
            _wait(start, self._northbound, "OVN_Northbound", north),
            _wait(start, self._southbound, "OVN_Southbound", south),
        )


def _wait(start, address, database, wanted):
    selects = [
        {"op": "select", "table": table, "where": where, "columns": ["_uuid"]}
        for table, where, _ in wanted
    ]
    counts = [count for *_, count in wanted]
    with closing(Client.connect(address, database)) as client:
        while True:
            found = [len(result["rows"]) for result in client.transact(selects)]
            seconds = time.perf_counter() - start
            if found == counts:
                return seconds * 1000
            if seconds > PATIENCE_SECONDS:
                raise KaonError(f"{database} has {found} rows, and should have {wanted}.")
            time.sleep(max(0.001, seconds / 20))
