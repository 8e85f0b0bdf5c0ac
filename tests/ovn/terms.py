"""What a new controller does before it is in step."""

import json
import os
import signal
from contextlib import contextmanager

from tests.support.ovn import TRANSACT, logged
from tests.support.waiting import eventually

ALL_PORTS = {"op": "select", "table": "Logical_Switch_Port", "where": [], "columns": ["_uuid"]}


class Start:
    """The transactions of a term until it was in step, as OVN received them."""

    def __init__(self):
        self.transactions = []

    def place_of(self, verb, uuid):
        """That of the one write which does this to the row."""
        [place] = (
            place
            for place, operations in enumerate(self.transactions)
            if any(each["op"] == verb and uuid in json.dumps(each) for each in operations)
        )
        return place

    @property
    def reading_ports(self):
        return self.transactions.index([ALL_PORTS])


@contextmanager
def between_terms(ovn):
    """The block's changes wait for a new controller."""
    ovn.wait_until(pending=0, trouble=None)
    start = Start()
    with (ovn.directory / "nb.log").open() as log, ovn.writes():
        with ovn.controller_paused():
            terms = len(logged(ovn.server, "leading OVN"))
            yield start
            log.seek(0, os.SEEK_END)
            os.kill(ovn.controller_pid, signal.SIGKILL)
        eventually(lambda: len(logged(ovn.server, "leading OVN")) > terms)
        text = log.read()
    for request in TRANSACT.finditer(text):
        start.transactions.append(json.JSONDecoder().raw_decode(text, request.end())[0][1:])


def row_id(ovn, port):
    return ovn.row("Logical_Switch_Port", port["id"])["_uuid"]
