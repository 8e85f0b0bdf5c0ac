"""What several of the API's tests need."""

import threading
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from kaon.networking.model.agents import AGENTS, ChassisReport
from kaon.networking.model.port_events import NOVA_EVENTS
from kaon.networking.operations.agents import record_chassis
from kaon.networking.operations.rebinding import Rebinder
from kaon.settings import Settings
from kaon.store.database import Database
from kaon.store.schema import metadata
from tests.support.segments import wait_until_published
from tests.support.waiting import eventually

BAD_VALUE = 400, "HTTPBadRequest"
INVALID = 400, "InvalidInput"
FORBIDDEN = 403, "PolicyNotAuthorized"
CREATED = 201, None
UPDATED = 200, None


def unique():
    return uuid.uuid4().hex


def ids(items):
    return [item["id"] for item in items]


def pick(item, keys):
    return {key: item[key] for key in keys}


def addresses(port):
    return [fixed_ip["ip_address"] for fixed_ip in port["fixed_ips"]]


def fixed(*wanted):
    return {"fixed_ips": [{"ip_address": address} for address in wanted]}


def pool(start, end):
    return {"start": start, "end": end}


def provider(kind, physnet=None, number=None):
    given = {"network_type": kind, "physical_network": physnet, "segmentation_id": number}
    return {f"provider:{key}": value for key, value in given.items() if value is not None}


def segment_of(network):
    keys = "network_type", "physical_network", "segmentation_id"
    return tuple(network[f"provider:{key}"] for key in keys)


def grant(noun, item, project_id, action="access_as_shared"):
    """The fields of an RBAC policy."""
    target = {"action": action, "target_tenant": project_id}
    return {"object_type": noun, "object_id": item["id"], **target}


def set_quota(admin, client, **limits):
    return admin.request("PUT", f"/v2.0/quotas/{client.project_id}", {"quota": limits})


def race(calls):
    """Make the calls at the same moment, each on a connection of its own."""
    start = threading.Barrier(len(calls), timeout=60)

    def run(call):
        start.wait()
        return call()

    with ThreadPoolExecutor(len(calls)) as threads:
        return list(threads.map(run, calls))


def outcomes(replies):
    return Counter(reply.refusal for reply in replies)


def dump(server):
    """Every row of the server's database but the marks, once the chores have nothing left to do."""
    tables = {name: table for name, table in metadata.tables.items() if name != "marks"}
    with closing(Database(server.database)) as database:
        eventually(lambda: not database.read(lambda tx: AGENTS.find(tx, sync_due=True)))
        Rebinder(database, Settings(), None).step()  # the server's own may take half a minute
        wait_until_published(database)
        eventually(lambda: not database.read(NOVA_EVENTS.find))
        return database.read(lambda tx: {n: tx.find(t) for n, t in tables.items()})


def add_host(server, *physnets, admin_state_up=True, **changes):
    """Record an agent as the controller would. Its ID is also its host's name."""
    name = f"host-{unique()}"
    report = {
        "id": name,
        "agent_type": "OVN Controller agent",
        "binary": "ovn-controller",
        "host": name,
        "availability_zone": "",
        "alive": True,
        "heartbeat_timestamp": "2026-01-02 03:04:05",
        "configurations": {"chassis_name": name},
        "physnets": physnets,
        "datapath_type": "system",
        **changes,
    }
    with closing(Database(server.database)) as database:
        database.write(lambda tx: record_chassis(tx, {name: ChassisReport(**report)}, Settings()))
        if not admin_state_up:
            database.write(lambda tx: AGENTS.set_fields(tx, name, admin_state_up=False))
    return name
