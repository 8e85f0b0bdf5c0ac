"""The cloud that is to be adopted: the benchmarks' Neutron, with what operators turn on."""

import shutil
import subprocess

from benchmarks.services import START_SECONDS, ini
from benchmarks.upstream import NEUTRON_WORKERS, VENV, Upstream
from kaon.host import daemons, programs
from kaon.host.daemons import Daemon
from kaon.server.managed_ovn import ManagedOvn
from tests.support.server import clean_environment

PROCESSES = ("neutron", *NEUTRON_WORKERS)
EXTENSION_DRIVERS = (
    *("port_security", "qos", "dns_domain_ports", "tag_ports_during_bulk_creation"),
    *("port_trusted", "port_numa_affinity_policy", "port_device_profile"),
    *("port_hardware_offload_type", "uplink_status_propagation"),
)


class Neutron(Upstream):
    """With its Keystone, Placement and OVN, which run on while it is stopped."""

    workers = 1

    def __init__(self, services, ports, password):
        super().__init__(services, ports, password)
        self.ovn_directory = self._folder / "ovn"
        self.config_files = [self._folder / "neutron.conf", self._folder / "ml2_conf.ini"]
        services.variables["OS_NEUTRON_CONFIG_FILES"] = "neutron.conf;ml2_conf.ini"

    def is_running(self):
        return self._services.is_running("neutron")

    def stop_neutron(self):
        self._services.stop(*PROCESSES)

    def sync_util(self, mode):
        """What Neutron's own check of the northbound database logs, in mode "log" or "repair"."""
        command = [*self._command("neutron-ovn-db-sync-util"), f"--ovn-neutron_sync_mode={mode}"]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(command, env=clean_environment(), timeout=START_SECONDS, **output)
        assert done.returncode == 0, done.stdout
        return done.stdout

    def save(self):
        dump = [
            "--single-transaction",
            "--add-drop-database",
            "--databases",
            "neutron",
            "placement",
        ]
        self._as_root("mariadb-dump", f"--result-file={self._folder}/saved.sql", *dump)
        with (self._folder / "saved-nb.db").open("wb") as saved:
            backup = [programs.find("ovsdb-client"), "backup", self.ovn.northbound]
            subprocess.run(backup, stdout=saved, check=True)

    def restore(self):
        """Go back to `save`. As a file, the northbound database keeps its rows' UUIDs."""
        self.stop_neutron()
        self.sql(f"source {self._folder}/saved.sql")
        northbound = Daemon(self.ovn_directory, "nb")
        daemons.terminate(lambda: filter(None, [northbound.pid()]))
        shutil.copy(self._folder / "saved-nb.db", self.ovn_directory / "nb.db")
        self.ovn = ManagedOvn(self.ovn_directory)
        self.ovn.ensure_running()
        self.start_neutron()

    def sql(self, statements):
        self._as_root("mariadb", "--execute", statements)

    def _as_root(self, program, *arguments):
        login = ["--no-defaults", f"--socket={self._folder}/db.sock", "--user=root"]
        self._services.run(program, *login, *arguments)

    def _command(self, program):
        if not program.startswith("neutron"):
            return super()._command(program)
        return [VENV / "bin" / program, *(f"--config-file={file}" for file in self.config_files)]

    def _configure(self):
        super()._configure()
        plugin = {
            n: each for n, each in self._all_options().items() if n.startswith(("ml2", "ovn"))
        }
        self.config_files[1].write_text(ini(plugin))

    def _neutron_options(self):
        return {
            n: each for n, each in self._all_options().items() if not n.startswith(("ml2", "ovn"))
        }

    def _all_options(self):
        options = super()._neutron_options()
        del options["quotas"]  # so that the built-in defaults apply
        options["ml2"]["extension_drivers"] = ",".join(EXTENSION_DRIVERS)
        options["ml2_type_vlan"] = {"network_vlan_ranges": "physnet0:100:199,physnet1:200:299"}
        options["ovn"] |= {"ovn_metadata_enabled": True, "enable_distributed_floating_ip": True}
        options["DEFAULT"] |= {"vlan_transparent": True, "vlan_qinq": True}
        options["DEFAULT"]["service_plugins"] += ",port_forwarding,log"
        return options
