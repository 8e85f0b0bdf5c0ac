"""Store a populated database of this release's format in tests/formats, with the API's answers.

Run it when a new migration is final. Every later release is then tested to open that database.
"""

import argparse
import json
import os
import signal
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from kaon.server import backup
from kaon.state import StateDir
from tests.formats import populating, stored
from tests.support.nova import StandIn
from tests.support.ovn import Ovn
from tests.support.waiting import eventually

PEER = "auth_type = none\nendpoint_override = {}\n"
BUS = """\
[DEFAULT]
host = ctl1
transport_url = rabbit://u:p@{}
[oslo_messaging_notifications]
driver = messagingv2
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", type=Path, metavar="DIR", help="another release's src folder")
    source = parser.parse_args().source
    server = stored.new_server(ovn="managed")
    server.launcher = ["env", f"PYTHONPATH={source.resolve()}"] if source else []
    # It stands for a Nova and a Placement that are down, so that what is due to them stays queued.
    with StandIn() as down:
        down.outage = 503
        server.config_file.write_text(f"{stored.CONFIG}[nova]\n{PEER.format(down.url)}")
        with server:
            name = query(server, "SELECT version_num FROM kaon_format")
            fill(server, name, down.url)
            paths = populating.questions(server.admin)
            answers = {path: stored.ask(server, path) for path in paths}
            server.stop()
            save(server, name, answers)


def fill(server, format_name, down):
    has_hosts = format_name >= "0005"
    ovn = Ovn(server)
    cloud = populating.Cloud(ovn)
    cloud.fill()
    if has_hosts:
        cloud.fill_hosts()
    if format_name >= "0006":
        cloud.fill_defaults()
    ovn.settle()
    os.kill(ovn.controller_pid, signal.SIGSTOP)
    refused = cloud.admin.port(cloud.inside, name="refused")
    ovn.nbctl("ls-add", "others", "--", "lsp-add", "others", refused["id"])
    os.kill(ovn.controller_pid, signal.SIGCONT)
    if has_hosts:
        eventually(lambda: ovn.status()["refused"])
    os.kill(ovn.controller_pid, signal.SIGSTOP)
    cloud.admin.network(name="not yet in OVN")
    usual = server.config_file.read_text()
    if has_hosts:
        restart(server, f"{usual}[placement]\n{PEER.format(down)}")
        server.admin.delete("port", cloud.spare)
        server.admin.delete("agent", cloud.agents[1].agent)
    if format_name >= "0006":
        # What stands for the broker speaks no AMQP, so they stay queued.
        restart(server, usual + BUS.format(urlsplit(down).netloc))
        server.admin.create("address_scope", name="not yet told of", ip_version=4)
    restart(server, usual)
    if has_hosts:
        eventually(lambda: not query(server, "SELECT count(*) FROM agents WHERE sync_due"))
    if format_name >= "0006":
        cloud.fill_inheritance()


def restart(server, config):
    server.stop()
    server.arguments = ["--ovn", "off"]
    server.config_file.write_text(config)
    server.start()


def query(server, sql):
    with closing(sqlite3.connect(StateDir(server.state_dir).database)) as connection:
        return connection.execute(sql).fetchone()[0]


def save(server, format_name, answers):
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, "backup")
        backup.take(StateDir(server.state_dir), None, draft)
        if empty := [table for table, rows in stored.rows_by_table(draft).items() if not rows]:
            sys.exit(f"Put rows in {', '.join(empty)}: see {populating.__file__}")
        target = stored.backup_of(format_name)
        target.parent.mkdir(exist_ok=True)
        target.write_bytes(draft.read_bytes())
    lines = [f"{json.dumps(path)}: {json.dumps(answer)}" for path, answer in answers.items()]
    stored.answers_of(format_name).write_text("{\n" + ",\n".join(lines) + "\n}\n")
    print(f"Stored format {format_name} in {target.parent}")


if __name__ == "__main__":
    main()
