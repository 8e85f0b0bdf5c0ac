"""Carries out the commands of the manual's runbook on the test's cloud.

The paths of a real installation become the test's, and `systemctl` starts and stops its processes.
"""

import re
import shlex

from tests.support.lab import refused, succeeded
from tests.support.manual import ROOT

PAGE = ROOT / "docs" / "adoption.md"


class Runbook:
    def __init__(self, cloud, kaon):
        self._cloud, self._kaon = cloud, kaon
        neutron, ml2 = cloud.config_files
        self._paths = {
            "/var/lib/kaon": kaon.state_dir,
            "/etc/neutron/neutron.conf": neutron,
            "/etc/neutron/plugins/ml2/ml2_conf.ini": ml2,
        }
        self._variables = {}

    def follow(self, heading):
        """What each command under that heading printed."""
        section = PAGE.read_text().partition(f" {heading}\n")[2].partition("\n#")[0]
        blocks = "".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL))
        assert blocks, f"{PAGE} has no commands under {heading}"
        return [self._run(line) for line in blocks.splitlines()]

    def _run(self, line):
        expanded = re.sub(r"\$(\w+)", lambda name: self._variables[name[1]], line)
        if assignment := re.fullmatch(r'(\w+)="(.*)"', expanded):
            self._variables[assignment[1]] = assignment[2]
            return ""
        match [str(self._paths.get(word, word)) for word in shlex.split(expanded, comments=True)]:
            case [".", "admin-openrc"]:
                assert self._kaon.variables == self._cloud.variables
            case ["systemctl", "enable", "--now", "kaon"]:
                self._kaon.start()
            case ["systemctl", "disable", "--now", "kaon"]:
                assert self._kaon.stop() == 0
            case ["systemctl", "enable", "--now", "neutron-server", *_]:
                self._cloud.start_neutron()
            case ["systemctl", "disable", "--now", "neutron-server", *_]:
                self._cloud.stop_neutron()
            case ["neutron-ovn-db-sync-util", *_, "--ovn-neutron_sync_mode", mode]:
                return self._cloud.sync_util(mode)
            case ["kaon", "adopt", "--plan", *arguments]:  # it exits 1 if something would be lost
                done = self._kaon.kaon("adopt", "--plan", *arguments)
                return done.stdout if "Kaon cannot keep" in done.stdout else succeeded(done)
            case ["kaon", "adopt", "--undo", *arguments]:
                undo = "adopt", "--undo", *arguments
                self._run_on_hosts(refused(self._kaon.kaon(*undo, input="n\n")))
                return succeeded(self._kaon.kaon(*undo, input="y\n"))
            case ["kaon", *arguments]:
                return succeeded(self._kaon.kaon(*arguments, input="y\n"))
            case _:
                raise AssertionError(f"The test cannot carry out: {line}")
        return ""

    def _run_on_hosts(self, asked):
        """The commands that `--undo` gives before it asks."""
        for hosts, commands in re.findall(r"on each of (.*):\n((?:  .*\n)+)", asked):
            for host in hosts.split(", "):
                self._cloud.lab.output(host, "sh", "-ec", commands)
