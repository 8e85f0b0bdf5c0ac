"""Runs in a suite's venv: reads test names from stdin, and writes JSON to the file it is given.

Each name maps to what went wrong, or to an empty string if the test passed.
"""

import json
import sys
import unittest
from collections import defaultdict
from pathlib import Path

from testtools import iterate_tests


class Result(unittest.TestResult):
    def __init__(self):
        super().__init__()
        self.passed = set()

    def addSuccess(self, test):
        self.passed.add(name_of(test))


def name_of(test):
    return test.id().partition("[")[0]  # Tempest appends its attributes


def find_classes(names):
    loader = unittest.TestLoader()
    classes = defaultdict(list)
    for module in sorted({name.rsplit(".", 2)[0] for name in names}):
        for test in iterate_tests(loader.loadTestsFromName(module)):
            if name_of(test) in names:
                classes[type(test)].append(test)
    print(*loader.errors, sep="\n", end="", file=sys.stderr)
    return classes.values()


def run_class(tests):
    names, result = [name_of(test) for test in tests], Result()
    unittest.TestSuite(tests).run(result)
    outcomes = dict.fromkeys(result.passed, "")
    skips = [(test, f"Skipped: {reason}") for test, reason in result.skipped]
    for test, trouble in skips + result.expectedFailures + result.failures + result.errors:
        # Trouble in setting the class up, or in cleaning up after it, counts against all of it.
        outcomes |= dict.fromkeys([name_of(test)] if name_of(test) in names else names, trouble)
    return outcomes


def main():
    outcomes = dict.fromkeys(sys.stdin.read().split(), "No such test, or it did not run.")
    for tests in find_classes(outcomes.keys()):
        ran = run_class(tests)
        outcomes |= ran
        print("".join("F" if trouble else "." for trouble in ran.values()), end="", flush=True)
    print()
    Path(sys.argv[1]).write_text(json.dumps(outcomes, indent=1))


if __name__ == "__main__":
    main()
