"""`openstack network segment range`, with the real client."""

import json
import subprocess
import sys

from tests.support.server import Server, clean_environment

# One process runs them all, since the client takes a second to load. Each prints one line.
RUN_EACH = """
import contextlib, io, json, shlex, sys
from openstackclient.shell import main
for line in sys.argv[1:]:
    with contextlib.redirect_stdout(io.StringIO()) as output:
        status = main(shlex.split(line))
    print(json.dumps([status, json.loads(output.getvalue() or "null")]))
"""


def test_the_openstack_client_manages_ranges():
    ranges = "network segment range"
    vlan = "--network-type vlan --physical-network physnet0 --minimum 100 --maximum 100"
    steps = {
        "own": f"{ranges} create own --private --project admin {vlan} -f json",
        "spare": f"{ranges} create spare --network-type vxlan --minimum 5 --maximum 9 -f json",
        "network": "network create first -f json",
        **{
            which: f"{ranges} list --{which} -f json"
            for which in ("used", "unused", "available", "unavailable")
        },
        "set": f"{ranges} set own --minimum 100 --maximum 103 --name grown",
        "show": f"{ranges} show grown -f json",
        "delete in use": f"{ranges} delete grown",
        "delete": f"{ranges} delete spare",
        "left": f"{ranges} list --long -f json",
    }
    with Server(config="[ml2_type_geneve]\nvni_ranges =") as server:
        result = subprocess.run(
            [sys.executable, "-c", RUN_EACH, *steps.values()],
            env=clean_environment() | server.openrc,
            capture_output=True,
            text=True,
            timeout=300,
        )
    assert result.returncode == 0, result.stderr
    results = dict(zip(steps, map(json.loads, result.stdout.splitlines()), strict=True))
    assert [step for step, (status, _) in results.items() if status] == ["delete in use"]
    shown = {step: output for step, (_, output) in results.items()}
    names = {step: [r["Name"] for r in out] for step, out in shown.items() if isinstance(out, list)}
    assert names == {
        "used": ["own"],
        "unused": ["spare"],
        "available": ["spare"],
        "unavailable": ["own"],
        "left": ["grown"],
    }
    assert shown["network"]["provider:segmentation_id"] == 100
    assert shown["show"]["used"] == {server.admin.project_id: ["100"]}
    assert shown["show"]["available"] == ["101-103"]
