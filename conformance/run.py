"""Run Tempest's unmodified Networking API tests against Kaon, on SQLite and on PostgreSQL.

Exits 0 only if every selected test passes on each database; a skip is a failure. Tempest and
the logs are kept in $CONFORMANCE_STATE, by default .conformance/.
"""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from conformance import tempest_setup
from kaon.server import managed_ovn
from tests.support import venvs
from tests.support.ovn import Chassis, Ovn
from tests.support.postgres import running_postgres
from tests.support.server import Server, clean_environment

HERE = Path(__file__).resolve().parent
STATE = Path(os.environ.get("CONFORMANCE_STATE") or HERE.parent / ".conformance").resolve()
LISTS = {path.stem: path for path in sorted(HERE.glob("lists/*.txt"))}
DATABASES = ("sqlite", "postgresql")
# The lists whose tests need hosts to look at.
HOSTS = {"agents": 2}


def main():
    arguments = parse_arguments()
    lists = {name: read_list(name, arguments.regex) for name in arguments.lists or LISTS}
    lists = {name: tests for name, tests in lists.items() if tests}
    if not lists:
        sys.exit("No listed test matches.")
    if missing := managed_ovn.missing_programs():
        sys.exit(f"OVN is not installed (missing: {', '.join(missing)}). `make test` installs it.")
    python = venvs.install(STATE / "tempest-venv", tempest_setup.PACKAGES)
    failures = {}
    for database in [arguments.database] if arguments.database else DATABASES:
        with ExitStack() as stack:
            postgres = stack.enter_context(running_postgres()) if database != "sqlite" else None
            for name, tests in lists.items():
                print(f"{name} on {database}: {len(tests)} tests", flush=True)
                url = postgres and postgres.new_database()
                failures[database, name] = run_list(python, name, tests, url, STATE / database)
    print()
    for (database, name), failed in failures.items():
        total = len(lists[name])
        details = f"; see {STATE / database / name}" if failed else ""
        print(f"{database:12}{name:10}{total - len(failed):4} of {total:3} passed{details}")
    return 1 if any(failures.values()) else 0


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lists", nargs="*", metavar="LIST", help=f"of {', '.join(LISTS)}")
    parser.add_argument("--database", choices=DATABASES, help="only this one")
    parser.add_argument("--regex", default="", help="only the listed tests that match")
    arguments = parser.parse_args()
    if unknown := set(arguments.lists) - set(LISTS):
        parser.error(f"no such list: {', '.join(sorted(unknown))}")
    try:
        re.compile(arguments.regex)
    except re.error as error:
        parser.error(f"--regex: {error}")
    return arguments


def read_list(name, regex):
    lines = (line.partition("#")[0].strip() for line in LISTS[name].read_text().splitlines())
    return sorted({line for line in lines if line and re.search(regex, line)})


def run_list(python, name, tests, database_url, folder):
    """Returns what did not pass, by test. Each list gets a new server.

    Tests run one at a time: some change the external network or the default security group
    rules, which all projects share.
    """
    out = folder / name
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir(parents=True)
    results = out / "results.json"
    config = (HERE / "neutron.conf").read_text()
    # With OVN, since some tests wait for a router's ports to turn ACTIVE.
    with Server(ovn="managed", database=database_url, config=config) as server:
        for _ in range(HOSTS.get(name, 0)):
            Chassis(Ovn(server), cms_options="enable-chassis-as-gw,availability-zones=a").register()
        environment = clean_environment() | tempest_setup.configure(server, out)
        command = [python, HERE / "tempest_runner.py", results]
        done = subprocess.run(command, input="\n".join(tests), text=True, env=environment, cwd=out)
        (out / "kaon.log").write_text(server.log)
    if done.returncode:
        return dict.fromkeys(tests, "Tempest did not finish.")
    failed = {test: trouble for test, trouble in json.loads(results.read_text()).items() if trouble}
    (out / "failures.txt").write_text("".join(f"=== {t}\n{why}\n" for t, why in failed.items()))
    for test, trouble in failed.items():
        print(f"  FAILED {test}\n         {cause(trouble)}", flush=True)
    return failed


def cause(trouble):
    errors = re.findall(r"(?m)^(?:[\w.]+Error|tempest\.lib\.).*(?:\nDetails.*)?", trouble)
    return " ".join((errors[-1] if errors else trouble).split())[:240]


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    try:
        sys.exit(main())
    except (pytest.skip.Exception, pytest.fail.Exception) as missing:
        sys.exit(f"{missing}. `make test` installs it; `--database sqlite` does without.")
    except KeyboardInterrupt:
        sys.exit("Interrupted.")
