"""A real Nova on loopback: API, conductor, scheduler and a compute service for each lab host.

It needs MariaDB, since on SQLite its builds fail with lock errors, and RabbitMQ.
"""

import getpass
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from kaon.host import programs
from tests.support.server import clean_environment

PACKAGES = ["nova==34.0.0", "pymysql", "waitress"]
IMAGE = "cirros-0.5.1-x86_64-disk"
IN_NOVA = Path(__file__).resolve().with_name("in_nova")
RABBITMQ = "/usr/lib/rabbitmq/bin/rabbitmq-server"  # Debian's wrapper would change user
START_SECONDS = 600
PLUG_SECONDS = 90


def free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [listener.getsockname()[1] for listener in sockets]


def ini(sections):
    """The text of a config file."""
    return "".join(
        f"[{section}]\n" + "".join(f"{option} = {value}\n" for option, value in options.items())
        for section, options in sections.items()
    )


class Nova:
    """A context manager. Its address is known at once, and it answers after `start`."""

    def __init__(self, venv, logs):
        self._venv, self.logs = venv, logs
        self._http, self._amqp, self._erlang, self._epmd = free_ports(4)
        self.origin = f"http://127.0.0.1:{self._http}"
        self.endpoints = {"compute": f"{self.origin}/v2.1", "image": f"{self.origin}/image"}
        self._processes = {}

    def __enter__(self):
        # Not beside the logs: the path must be short enough for a unix socket.
        self._folder = Path(tempfile.mkdtemp(prefix="kaon-nova-"))
        return self

    def __exit__(self, *_):
        for process in self._processes.values():
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        shutil.rmtree(self._folder)

    def start(self, login, hosts, network_endpoint=None):
        """`login` has keystoneauth's options for Nova's account; `hosts` are the lab's nodes."""
        [drivers] = self._venv.glob("lib/python*/site-packages/nova/virt")
        shutil.copy(IN_NOVA / "lab_driver.py", drivers)
        self._configure(login, network_endpoint)
        self._start_rabbitmq()
        self._start_mariadb()
        self._manage("api_db", "sync")
        self._manage("cell_v2", "map_cell0", "--database_connection", self._database("cell0"))
        self._manage("cell_v2", "create_cell", "--name", "cell1")
        self._manage("db", "sync")
        self._wait_for_line("rabbitmq", "Server startup complete")
        api = [self._venv / "bin/python", IN_NOVA / "api.py"]
        self._spawn(
            "api", api, OS_NOVA_CONFIG_DIR=self._folder, ORIGIN=self.origin, IMAGE_NAME=IMAGE
        )
        for service in "conductor", "scheduler":
            self._spawn(service, self._command(f"nova-{service}", "nova.conf"))
        for host in hosts:
            self._start_compute(host)
        for host in hosts:
            self._wait_for_line(host.name, "Compute node record created")
        self._manage("cell_v2", "discover_hosts")
        self._wait_for_line("api", "Serving on")

    def node_uuid(self, host):
        """What the compute service chose for its root provider."""
        return (self._folder / host / "compute_id").read_text().strip()

    def log(self, name):
        return (self.logs / f"{name}.log").read_text()

    def wait_for(self, what, probe):
        """Gives up at once if a service has died."""
        deadline = time.monotonic() + START_SECONDS
        while not probe():
            dead = [name for name, process in self._processes.items() if process.poll() is not None]
            assert not dead, f"{', '.join(dead)} ended; see {self.logs}"
            assert time.monotonic() < deadline, f"gave up waiting for {what}; see {self.logs}"
            time.sleep(0.5)

    def _wait_for_line(self, name, line):
        self.wait_for(name, lambda: line in self.log(name))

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
            "scheduler": {"workers": 1},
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
            "api_database": {"connection": self._database("api")},
            "database": {"connection": self._database("cell1")},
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

    def _start_mariadb(self):
        data = ["--no-defaults", f"--datadir={self._folder}/db", f"--user={getpass.getuser()}"]
        at = f"--socket={self._folder}/db.sock"
        self._run(["mariadb-install-db", *data, "--auth-root-authentication-method=normal"])
        unsafe = "--innodb-flush-log-at-trx-commit=0"
        self._spawn("mariadb", ["mariadbd", *data, at, "--skip-networking", unsafe])
        self._wait_for_line("mariadb", "ready for connections")
        create = [f"CREATE DATABASE {name} CHARSET utf8" for name in ("api", "cell0", "cell1")]
        self._run(["mariadb", "--no-defaults", at, "--user=root", "--execute", ";".join(create)])

    def _start_compute(self, host):
        """With an empty state directory, so that it invents its own node UUID."""
        state = self._folder / host.name
        state.mkdir()
        (state / "host.conf").write_text(ini({"DEFAULT": {"host": host.name, "state_path": state}}))
        command = self._command("nova-compute", "compute.conf", state / "host.conf")
        self._spawn(host.name, command, LAB_NAMESPACE=host.namespace, OVS_RUNDIR=host.directory)

    def _database(self, name):
        return f"mysql+pymysql://root@localhost/{name}?unix_socket={self._folder}/db.sock"

    def _command(self, program, *configs):
        files = [f"--config-file={self._folder / config}" for config in configs]
        return [self._venv / "bin" / program, *files]

    def _manage(self, *arguments):
        self._run([*self._command("nova-manage", "nova.conf"), *arguments])

    def _run(self, command):
        status = self._spawn("setup", command).wait(START_SECONDS)
        del self._processes["setup"]
        assert status == 0, f"{command} failed; see {self.logs / 'setup.log'}"

    def _spawn(self, name, command, **variables):
        environment = clean_environment() | {"PATH": programs.search_path()}
        with (self.logs / f"{name}.log").open("a") as log:
            self._processes[name] = subprocess.Popen(
                command,
                env=environment | {key: str(value) for key, value in variables.items()},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self._processes[name]
