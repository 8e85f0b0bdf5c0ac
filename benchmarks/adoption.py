"""`kaon adopt` on a large cloud, with a stand-in for Neutron's API."""

import json
import os
import statistics
import subprocess
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

from benchmarks.footprint import proc_number
from benchmarks.measuring import Figure, timed, wait_for_ovn
from kaon.ovn.northbound import DATABASE
from kaon.ovn.rows import OWNER_KEY
from kaon.ovn.takeover import snapshot
from kaon.ovsdb.client import Client
from kaon.settings import Settings
from tests.support import neutron, routers
from tests.support.nova import of_new_server
from tests.support.ovn import Chassis, OwnOvn
from tests.support.postgres import running_postgres
from tests.support.server import KAON

PORTS, NETWORKS, HOSTS, RUNS = 20_000, 100, 10, 3
CONFIG = "[DEFAULT]\nauth_strategy = noauth\n"


def at_scale():
    with OwnOvn(northd=False) as own:
        addresses = ["--ovn-nb", own.address("nb"), "--ovn-sb", own.address("sb")]
        with neutron.StandIn(_filled(own), page_limit=1000) as source:
            _disown(own)
            with running_postgres() as postgres:
                for name, flags in {
                    "a plan": lambda: ["--plan"],
                    "an import into SQLite": list,
                    "an import into PostgreSQL": lambda: ["--database", postgres.new_database()],
                }.items():
                    runs = [_run(source, *addresses, *flags()) for _ in range(RUNS)]
                    own_share, waiting, busy, peak = map(statistics.median, zip(*runs, strict=True))
                    yield Figure(f"Kaon's share of {name}, {PORTS:,} ports", own_share, 60, "s")
                    yield Figure("  asking the stand-in", waiting, unit="s")
                    yield Figure("  processor time of the whole command", busy, unit="s")
                    yield Figure("  peak memory", peak, 1000, "MB")


def _filled(own):
    """A Kaon makes the cloud and its rows. Gives its answers."""
    with own.served() as ovn:
        admin = ovn.admin
        hosts = [
            Chassis(ovn, f"host{n}", "public:br-ex", "enable-chassis-as-gw").register().host
            for n in range(HOSTS)
        ]
        outside = routers.external(admin, "172.16.0.0/16", physnet="public")
        for n in range(NETWORKS):
            network = admin.network(f"10.{n}.0.0/24")
            group = admin.create("security_group")
            routers.new_router(admin, routers.gateway(outside), inside=[network])
            own_fields = {"network_id": network["id"], "security_groups": [group["id"]]}
            guests = [
                {**own_fields, **of_new_server(), neutron.HOST: hosts[k % HOSTS], "tags": ["guest"]}
                for k in range(PORTS // NETWORKS)
            ]
            for port in admin.create_many("port", guests)[:10]:
                routers.floating_ip(admin, outside, port)
        ovn.wait_until(600, pending=0)
        wait_for_ovn(ovn.server)
        return neutron.answers_of(admin, with_bindings=False)


def _disown(own):
    """So that the rows pass for Neutron's."""
    mutations = [["external_ids", "delete", ["set", [OWNER_KEY]]]]
    found = snapshot.take(Settings(ovn_northbound=own.address("nb")))
    tables = {row.table for row in found if OWNER_KEY in row.labels}
    with closing(Client.connect(own.address("nb"), DATABASE)) as client:
        client.transact(
            [{"op": "mutate", "table": t, "where": [], "mutations": mutations} for t in tables]
        )


def _run(source, *arguments):
    """Its own seconds, those of the source, those on a processor, and its megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        config, output = Path(folder, "neutron.conf"), Path(folder, "report")
        config.write_text(CONFIG)
        command = [*KAON, "adopt", "--json", "--state-dir", folder, "--config-file", config]
        with output.open("w") as stdout, Path(folder, "errors").open("w+") as stderr:
            process = subprocess.Popen(
                [*command, *arguments], env=source.environment, stdout=stdout, stderr=stderr
            )
            before = _children_seconds()
            milliseconds, peak = timed(_peak_bytes, process)
            busy = _children_seconds() - before
            stderr.seek(0)
            assert process.returncode == 0, stderr.read() + output.read_text()
        report = json.loads(output.read_text())
    assert report["counts"]["port"] >= PORTS
    waiting = report["seconds"]["neutron"]
    return milliseconds / 1000 - waiting, waiting, busy, peak / 1e6


def _children_seconds():
    times = os.times()
    return times.children_user + times.children_system


def _peak_bytes(process):
    """Waits for it. What `wait4` tells would count the memory of the process that forked it."""
    peak, deadline = 0, time.monotonic() + 600
    while process.poll() is None:
        if time.monotonic() > deadline:
            process.kill()
        with suppress(OSError, TypeError):  # it has just ended
            peak = proc_number(Path(f"/proc/{process.pid}/status"), "VmHWM") * 1024
        time.sleep(0.05)
    return peak
