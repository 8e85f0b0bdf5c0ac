"""Run other projects' unmodified tests against Kaon, on SQLite and on PostgreSQL.

Exits 0 only if every selected test passes on each database; a skip is a failure. The suites and
the logs are kept in $CONFORMANCE_STATE, by default .conformance/.
"""

import argparse
import json
import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from conformance.suites import HERE, STATE, SUITES, Suite, suite_of
from kaon.server import managed_ovn
from tests.support import venvs
from tests.support.ovn import Chassis, Ovn
from tests.support.postgres import running_postgres
from tests.support.server import Server, clean_environment

LISTS = {path.stem: path for path in sorted(HERE.glob("lists/*.txt"))}
# This list runs only when it is named, to see which of its tests pass by now.
LEFT_OUT = "left-out"
DATABASES = ("sqlite", "postgresql")
# The lists and suites whose tests need hosts to look at.
WITH_HOSTS = {"agents", "sdk", "client"}


class Run(NamedTuple):
    """The tests of one list that belong to one suite."""

    list_name: str
    suite: Suite
    tests: tuple[str, ...]

    @property
    def name(self):
        return "-".join(dict.fromkeys([self.suite.name, self.list_name]))


def main():
    arguments = parse_arguments()
    runs = select(set(arguments.names), arguments.regex)
    if not runs:
        sys.exit("No listed test matches.")
    if missing := managed_ovn.missing_programs():
        sys.exit(f"OVN is not installed (missing: {', '.join(missing)}). `make test` installs it.")
    config = (HERE / "neutron.conf").read_text()
    if arguments.policy_file:
        config += f"\n[oslo_policy]\npolicy_file = {arguments.policy_file.resolve()}\n"
    failures = {}
    for database in [arguments.database] if arguments.database else DATABASES:
        with ExitStack() as stack:
            postgres = stack.enter_context(running_postgres()) if database != "sqlite" else None
            for run in runs:
                print(f"{run.name} on {database}: {len(run.tests)} tests", flush=True)
                url = postgres and postgres.new_database()
                failures[database, run] = carry_out(run, url, config, STATE / database / run.name)
    print()
    for (database, run), failed in failures.items():
        total = len(run.tests)
        details = f"; see {STATE / database / run.name}" if failed else ""
        print(f"{database:12}{run.name:20}{total - len(failed):4} of {total:3} passed{details}")
    return 1 if any(failures.values()) else 0


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    suites = [suite.name for suite in SUITES]
    lists = [name for name in LISTS if name not in suites]
    about = f"a suite ({', '.join(suites)}) or a list ({', '.join(lists)})"
    parser.add_argument("names", nargs="*", metavar="NAME", help=about)
    parser.add_argument("--database", choices=DATABASES, help="only this one")
    parser.add_argument("--regex", default="", help="only the listed tests that match")
    parser.add_argument("--policy-file", type=Path, help="run the server under this policy.yaml")
    arguments = parser.parse_args()
    if arguments.policy_file and not arguments.policy_file.is_file():
        parser.error(f"--policy-file: {arguments.policy_file} is no file")
    if unknown := set(arguments.names) - {*suites, *lists}:
        parser.error(f"no such suite or list: {', '.join(sorted(unknown))}")
    try:
        re.compile(arguments.regex)
    except re.error as error:
        parser.error(f"--regex: {error}")
    return arguments


def select(names, regex):
    runs = []
    for list_name in LISTS:
        tests = read_list(list_name, regex)
        for suite in SUITES:
            by_suite = list_name != LEFT_OUT and (not names or suite.name in names)
            own = tuple(test for test in tests if suite_of(test) is suite)
            if own and (by_suite or list_name in names):
                runs.append(Run(list_name, suite, own))
    return sorted(runs, key=lambda run: SUITES.index(run.suite))


def read_list(name, regex):
    lines = (line.partition("#")[0].strip() for line in LISTS[name].read_text().splitlines())
    return sorted({line for line in lines if line and re.search(regex, line)})


def carry_out(run, database_url, config, out):
    """Returns what did not pass, by test. Each run gets a new server.

    Tests run one at a time: some change the external network or the default security group
    rules, which all projects share.
    """
    suite, tests = run.suite, run.tests
    python = venvs.install(STATE / suite.venv, suite.setup.PACKAGES)
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir(parents=True)
    results = out / "results.json"
    # With OVN, since some tests wait for a router's ports to turn ACTIVE.
    with Server(ovn="managed", database=database_url, config=config) as server:
        for _ in range(2 if WITH_HOSTS & {run.list_name, suite.name} else 0):
            Chassis(Ovn(server), cms_options="enable-chassis-as-gw,availability-zones=a").register()
        environment = clean_environment() | suite.setup.configure(server, out)
        command = [python, HERE / "in_suite" / suite.runner, results]
        done = subprocess.run(command, input="\n".join(tests), text=True, env=environment, cwd=out)
        (out / "kaon.log").write_text(server.log)
    if done.returncode:
        return dict.fromkeys(tests, "The suite did not finish.")
    failed = {test: trouble for test, trouble in json.loads(results.read_text()).items() if trouble}
    (out / "failures.txt").write_text("".join(f"=== {t}\n{why}\n" for t, why in failed.items()))
    for test, trouble in failed.items():
        print(f"  FAILED {test}\n         {cause(trouble)}", flush=True)
    return failed


def cause(trouble):
    errors = re.findall(
        r"(?m)^(?:[\w.]+(?:Error|Exception)|tempest\.lib\.).*(?:\nDetails.*)?", trouble
    )
    return " ".join((errors[-1] if errors else trouble).split())[:240]


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    try:
        sys.exit(main())
    except (pytest.skip.Exception, pytest.fail.Exception) as missing:
        sys.exit(f"{missing}. `make test` installs it; `--database sqlite` does without.")
    except KeyboardInterrupt:
        sys.exit("Interrupted.")
