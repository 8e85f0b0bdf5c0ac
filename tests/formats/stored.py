"""A populated database of each format, with what its own release answered about it.

`scripts/store_format.py` adds the current format's. Once a format is released, its files are
never changed.
"""

import json
from pathlib import Path

from tests.support.server import Server

HERE = Path(__file__).parent
LOGIN = {"OS_USERNAME": "admin", "OS_PROJECT_NAME": "admin", "OS_PASSWORD": "stored-with-the-tests"}
# Hosts are alive however long ago they were heard, and a range's free IDs are a short list.
CONFIG = f"""
[DEFAULT]
agent_down_time = {2**31 - 1}
[ml2_type_geneve]
vni_ranges = 1:50
"""


def backup_of(format_name):
    return HERE / format_name / "backup.jsonl"


def answers_of(format_name):
    return HERE / format_name / "answers.json"


def rows_by_table(backup):
    counts = {}
    for line in map(json.loads, backup.read_bytes().splitlines()):
        if isinstance(line, list):
            counts[next(reversed(counts))] += 1
        elif line["kind"] == "table":
            counts[line["name"]] = 0
    return counts


def new_server(**options):
    """Not started. Its admin has the stored password."""
    server = Server(config=CONFIG, **options)
    lines = [f"export {name}={value}\n" for name, value in LOGIN.items()]
    (server.state_dir / "openrc").write_text("".join(lines))
    return server


def ask(server, path):
    reply = server.admin.request("GET", path, headers={"OpenStack-API-Version": "placement 1.39"})
    reply.ok()
    return json.loads(reply.raw.replace(server.origin.encode(), b"ORIGIN"))
