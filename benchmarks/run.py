"""Measure real servers, and print each figure beside its target.

They run managed OVN unless a figure says otherwise. The time of a single request is a median.
Exits 1 if a target is missed.
"""

import argparse
import os
import platform
import re
import signal
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks import (
    adoption,
    api,
    boot,
    candidates,
    comparison,
    footprint,
    gateways,
    guarantee,
    metadata,
    neighbours,
    notifications,
    placement,
    plug,
    ports,
    provision,
    scale,
    segments,
    storm,
    workers,
)
from kaon.errors import KaonError
from kaon.host import programs

# Each is a generator of figures, which starts and stops its own servers.
MEASUREMENTS = {
    "start": footprint.start,
    "memory": footprint.memory,
    "ports": ports.create,
    "notifications": notifications.port_create,
    "plug": plug.to_active,
    "boot": boot.to_active,
    "metadata": metadata.on_a_host,
    "ranges": segments.ranges,
    "networks": segments.networks,
    "storm": storm.power_on,
    "gateways": gateways.add,
    "failover": gateways.outages,
    "two-hosts": gateways.two_hosts,
    "guarantee": guarantee.under_load,
    "provision": provision.fleets,
    "api": api.on_kaon,
    "neutron": comparison.beside_neutron,
    "workers": workers.on_postgresql,
    "neighbours": neighbours.beside_loads,
    "placement": placement.on_kaon,
    "candidates": candidates.beside_placement,
    "scale": scale.at_scale,
    "adoption": adoption.at_scale,
}
SIZED = ("api", "neutron")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(MEASUREMENTS)}")
    parser.add_argument("--ports", type=int, default=api.PORTS, help=f"for {' and '.join(SIZED)}")
    parser.add_argument("--runs", type=int, default=api.RUNS, help=f"for {' and '.join(SIZED)}")
    for option, sizes in ("--sizes", boot.SIZES), ("--neutron-sizes", boot.NEUTRON_SIZES):
        about = f"the ports of each cloud, for boot (default: {' '.join(map(str, sizes))})"
        parser.add_argument(option, nargs="*", type=int, default=sizes, metavar="N", help=about)
    arguments = parser.parse_args()
    names = arguments.names or MEASUREMENTS
    if min(arguments.ports, arguments.runs) < 1:
        parser.error("--ports and --runs must be at least 1")
    if min([*arguments.sizes, *arguments.neutron_sizes], default=1) < 1:
        parser.error("a size must be at least 1")
    if unknown := set(names) - set(MEASUREMENTS):
        parser.error(f"no such measurement: {', '.join(sorted(unknown))}")
    print(machine())
    missed = False
    for name in names:
        print(f"\n{name}", flush=True)
        size = [arguments.ports, arguments.runs] if name in SIZED else []
        size = [arguments.sizes, arguments.neutron_sizes] if name == "boot" else size
        try:
            with closing(MEASUREMENTS[name](*size)) as figures:
                for figure in figures:
                    print(f"  {figure}", flush=True)
                    missed |= figure.missed
        except (pytest.skip.Exception, pytest.fail.Exception) as missing:
            print(f"  not measured: {missing}")
    return int(missed)


def machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    # What a durable write costs depends on the file system; on tmpfs it costs nothing.
    folder = tempfile.gettempdir()
    file_system = programs.run("df", "--output=fstype", folder).split()[-1]
    ovn = programs.run("ovn-northd", "--version").split()[1]
    return (
        f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores,"
        f" {memory:.0f} GiB, load {os.getloadavg()[0]:.1f}; state in {folder} on {file_system}\n"
        f"Linux {platform.release()}, Python {platform.python_version()},"
        f" SQLite {sqlite3.sqlite_version}, OVN {ovn}"
    )


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    try:
        sys.exit(main())
    except KaonError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Interrupted.")
