"""Whole `kaon provision nodes` commands, start-up and output files included."""

import json
import tempfile
from pathlib import Path

from benchmarks.measuring import Figure, timed, wait_for_ovn
from tests.support.lab import succeeded
from tests.support.server import Server


def fleets():
    yield from _fleet(nodes=100, networks=3, target=2)
    yield from _fleet(nodes=1000, networks=6, target=15)


def _fleet(nodes, networks, target):
    """Each node has a port on ctlplane as well."""
    names = ["ctlplane", *(f"net{number}" for number in range(networks))]
    network_data = [
        {"name": name, "subnets": {name: {"ip_subnet": f"10.{number}.0.0/20"}}}
        for number, name in enumerate(names)
    ]
    defaults = {
        "networks": [{"network": name} for name in names],
        "network_config": {"template": "templates/single_nic_vlans/single_nic_vlans.j2"},
    }
    roles = [{"name": "Compute", "count": nodes, "defaults": defaults}]
    with Server(ovn="managed") as server, tempfile.TemporaryDirectory() as folder:

        def provision(command, content, *flags):
            Path(folder, "input.yaml").write_text(json.dumps(content))
            succeeded(server.kaon("provision", command, "input.yaml", "-y", *flags, cwd=folder))

        provision("networks", network_data)
        for what, flags, ports, limit in (
            ("create", [], nodes * len(names), target),
            ("re-run", [], nodes * len(names), target),
            ("re-run with --render", ["--render"], nodes * len(names), None),
            ("delete", ["--unprovision", "--all"], 0, target),
        ):
            wait_for_ovn(server)
            took, _ = timed(provision, "nodes", roles, *flags)
            assert len(server.admin.list("port", fields="id")) == ports
            yield Figure(f"{nodes:,} nodes on {networks} networks: {what}", took / 1000, limit, "s")
