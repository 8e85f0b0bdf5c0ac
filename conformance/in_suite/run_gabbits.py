"""Like run_unittests.py, for Placement's tests, which are files of HTTP steps for gabbi.

A test is named `placement.FILE:POSITION NAME`. Each step builds on those before it, so a file
always runs whole.
"""

import json
import os
import sys
import unittest
from importlib.resources import files
from pathlib import Path
from urllib.parse import urlsplit

import yaml
from gabbi import handlers, suitemaker
from placement_data import Data

FOLDER = files("placement.tests.functional") / "gabbits"
URL = urlsplit(os.environ["PLACEMENT_URL"])
ADMIN, USER = os.environ["PLACEMENT_ADMIN_TOKEN"], os.environ["PLACEMENT_USER_TOKEN"]
# The files expect a server that takes a user's name for a token.
TOKENS = {"admin": ADMIN, "admin:admin": ADMIN, "user": USER}


def point_at_server(step):
    """Gives it real tokens, and the links of a Placement that is served below a path."""
    headers = step.get("request_headers", {})
    if token := TOKENS.get(headers.get("x-auth-token")):
        step["request_headers"] = headers | {"x-auth-token": token}
    expected = step.get("response_json_paths", {})
    for path, value in expected.items():
        if path.endswith("href") and str(value).startswith("/resource_"):
            expected[path] = URL.path + value


def run_file(stem, data):
    document = yaml.safe_load((FOLDER / f"{stem}.yaml").read_text())
    defaults = document.setdefault("defaults", {})
    defaults["cert_validate"] = False  # it is plain HTTP, and each step would load the authorities
    for step in defaults, *document["tests"]:
        point_at_server(step)
    steps = suitemaker.test_suite_from_dict(
        loader=unittest.defaultTestLoader,
        test_base_name=stem,
        suite_dict=document,
        test_directory=str(FOLDER),
        host=URL.hostname,
        port=URL.port,
        fixture_module=None,
        intercept=None,
        prefix=URL.path,
        handlers=[handler() for handler in handlers.RESPONSE_HANDLERS],
    )
    data.reset(document["fixtures"])
    for position, step in enumerate(steps, 1):
        step.run(result := unittest.TestResult())
        step.http.client.close()  # each has a connection of its own
        troubles = result.errors + result.failures + result.skipped + result.expectedFailures
        name = f"placement.{stem}:{position:02} {step.test_data['name']}"
        yield name.strip(), "".join(trouble for _, trouble in troubles)


def main():
    outcomes = dict.fromkeys(sys.stdin.read().splitlines(), "No such test.")
    data = Data(URL.geturl(), ADMIN)
    for stem in sorted({name.removeprefix("placement.").partition(":")[0] for name in outcomes}):
        ran = {name: trouble for name, trouble in run_file(stem, data) if name in outcomes}
        outcomes |= ran
        print("".join("F" if trouble else "." for trouble in ran.values()), end="", flush=True)
    print()
    Path(sys.argv[1]).write_text(json.dumps(outcomes, indent=1))


if __name__ == "__main__":
    main()
