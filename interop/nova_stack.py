"""A real Nova on loopback: API, conductor, scheduler and a compute service for each lab host.

It needs MariaDB, since on SQLite its builds fail with lock errors, and RabbitMQ.
"""

import json
import os
import shutil
import uuid
from contextlib import contextmanager
from pathlib import Path

from benchmarks.services import Services, ini
from kaon.lab import nodes
from kaon.state import StateDir
from tests.support import venvs
from tests.support.loopback import free_ports

PACKAGES = ["nova==34.0.0", "pymysql", "waitress"]
IMAGE = "cirros-0.5.1-x86_64-disk"
IN_NOVA = Path(__file__).resolve().with_name("in_nova")
RABBITMQ = "/usr/lib/rabbitmq/bin/rabbitmq-server"  # Debian's wrapper would change user
PLUG_SECONDS = 90


def lab_hosts(lab):
    return nodes.Lab(StateDir.locate(lab.server.state_dir)).hosts()


class Nova:
    """Its address is known at once, so that Kaon can be told of it before it runs."""

    kaon_config = ""

    def __init__(self, venv, logs):
        self._venv, self._services, self.logs = venv, Services(logs), logs
        self._http, self._amqp, self._erlang, self._epmd = free_ports(4)
        self.origin = f"http://127.0.0.1:{self._http}"
        self.endpoints = {"compute": f"{self.origin}/v2.1", "image": f"{self.origin}/image"}

    def install(self):
        venvs.install(self._venv, PACKAGES)
        [drivers] = self._venv.glob("lib/python*/site-packages/nova/virt")
        shutil.copy(IN_NOVA / "lab_driver.py", drivers)

    def lab_options(self, folder):
        """What `kaon lab up` needs besides. Files that they name are written to `folder`."""
        return []

    @contextmanager
    def running(self, login, lab, network_endpoint=None):
        """`login` has keystoneauth's options for Nova's account."""
        with self._services:
            self._folder = self._services.folder
            self._configure(login, network_endpoint)
            self._start(lab_hosts(lab))
            yield

    def node_uuid(self, host):
        """What the compute service chose for its root provider."""
        return (self._folder / host / "compute_id").read_text().strip()

    def _start(self, hosts):
        services = self._services
        self._start_rabbitmq()
        services.start_mariadb("api", "cell0", "cell1")
        self._manage("api_db", "sync")
        self._manage(
            "cell_v2", "map_cell0", "--database_connection", services.database_url("cell0")
        )
        self._manage("cell_v2", "create_cell", "--name", "cell1")
        self._manage("db", "sync")
        self._wait_for_line("rabbitmq", "Server startup complete")
        api = [self._venv / "bin/python", IN_NOVA / "api.py"]
        images = json.dumps(self._images())
        self._spawn("api", api, OS_NOVA_CONFIG_DIR=self._folder, ORIGIN=self.origin, IMAGES=images)
        for name in "conductor", "scheduler":
            self._spawn(name, self._command(f"nova-{name}", "nova.conf"))
        for host in hosts:
            self._start_compute(host)
        for host in hosts:
            self._wait_for_line(host.name, "Compute node record created")
        self._manage("cell_v2", "discover_hosts")
        self._wait_for_line("api", "Serving on")

    def _images(self):
        return [{"id": str(uuid.uuid4()), "name": IMAGE}]

    def _wait_for_line(self, name, line):
        self._services.wait_for(name, lambda: line in (self.logs / f"{name}.log").read_text())

    def _configure(self, login, network_endpoint):
        login = {**login, "password": login["password"].replace("$", "$$")}
        network = {"endpoint_override": network_endpoint} if network_endpoint else {}
        common = {
            "DEFAULT": {
                "host": "controller",
                "my_ip": "127.0.0.1",
                "state_path": self._folder,
                "transport_url": f"rabbit://guest:guest@127.0.0.1:{self._amqp}/",
                "compute_driver": "lab_driver.Driver",
                "vif_plugging_timeout": PLUG_SECONDS,
                "report_interval": 30,
                "service_down_time": 180,
                "default_log_levels": "neutronclient=DEBUG,amqp=WARN,stevedore=CRITICAL",
            },
            "oslo_concurrency": {"lock_path": self._folder},
            "conductor": {"workers": 1},
            "scheduler": {"workers": 1, "query_placement_for_routed_network_aggregates": True},
            "vnc": {"enabled": False},
            "notifications": {"notification_format": "unversioned"},
            "glance": {"endpoint_override": self.endpoints["image"]},
            "keystone_authtoken": {
                **login,
                "interface": "public",
                "www_authenticate_uri": login["auth_url"],
            },
            "service_user": {**login, "send_service_user_token": True},
            "neutron": {**login, **network},
            "placement": login,
        }
        databases = {
            "api_database": {"connection": self._services.database_url("api")},
            "database": {"connection": self._services.database_url("cell1")},
        }
        (self._folder / "compute.conf").write_text(ini(common))  # a compute may see no database
        (self._folder / "nova.conf").write_text(ini(common | databases))
        shutil.copy(self._venv / "etc/nova/api-paste.ini", self._folder)

    def _start_rabbitmq(self):
        config = self._folder / "rabbitmq.conf"
        config.write_text(
            f"listeners.tcp.1 = 127.0.0.1:{self._amqp}\n"
            "distribution.listener.interface = 127.0.0.1\n"
        )
        self._spawn("epmd", ["epmd", "-address", "127.0.0.1", "-port", str(self._epmd)])
        self._spawn(
            "rabbitmq",
            [RABBITMQ],
            HOME=self._folder,
            ERL_EPMD_PORT=self._epmd,
            RABBITMQ_DIST_PORT=self._erlang,
            RABBITMQ_NODENAME="nova@localhost",
            RABBITMQ_CONF_ENV_FILE=os.devnull,
            RABBITMQ_CONFIG_FILE=config,
            RABBITMQ_LOGS="-",
            RABBITMQ_LOG_BASE=self._folder,
            RABBITMQ_MNESIA_BASE=self._folder / "mnesia",
            RABBITMQ_ENABLED_PLUGINS_FILE=self._folder / "plugins",
            RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=(
                "+S 1:1 +sbwt none -start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"
            ),
        )

    def _start_compute(self, host):
        """With an empty state directory, so that it invents its own node UUID."""
        state = self._folder / host.name
        state.mkdir()
        (state / "host.conf").write_text(ini({"DEFAULT": {"host": host.name, "state_path": state}}))
        command = self._command("nova-compute", "compute.conf", state / "host.conf")
        self._spawn(host.name, command, LAB_NAMESPACE=host.namespace, OVS_RUNDIR=host.directory)

    def _command(self, program, *configs):
        files = [f"--config-file={self._folder / config}" for config in configs]
        return [self._venv / "bin" / program, *files]

    def _manage(self, *arguments):
        self._services.run(*self._command("nova-manage", "nova.conf"), *arguments)

    def _spawn(self, name, command, **variables):
        self._services.spawn(name, "env", *(f"{k}={v}" for k, v in variables.items()), *command)
