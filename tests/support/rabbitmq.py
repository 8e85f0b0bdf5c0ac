"""Debian's RabbitMQ on loopback, with a node name, ports and directories of its own."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from tests.support import tls
from tests.support.loopback import free_ports
from tests.support.needs import unavailable
from tests.support.waiting import eventually

PROGRAMS = Path("/usr/lib/rabbitmq/bin")  # Debian's wrappers would change user
USER, PASSWORD, VIRTUAL_HOST = "neutron", "p@ss,word:of%bus", "open/stack"
MAX_MESSAGE_BYTES = 2 * 1024 * 1024
_ERLANG = "+S 1:1 +sbwt none -start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"


def url_of(*ports, password=PASSWORD, host="127.0.0.1"):
    hosts = (f"{USER}:{quote(password, safe='')}@{host}:{port}" for port in ports)
    return f"rabbit://{','.join(hosts)}/{quote(VIRTUAL_HOST, safe='')}"


@dataclass
class RabbitMQ:
    port: int
    # It wants a client's certificate, and its own names 127.0.0.1.
    tls_port: int
    certificate: Path
    key: Path
    authority: Path
    environment: dict

    def control(self, *arguments):
        command = [PROGRAMS / "rabbitmqctl", *arguments]
        subprocess.run(command, env=self.environment, check=True, capture_output=True, timeout=60)


@contextmanager
def running_rabbitmq():
    if not (PROGRAMS / "rabbitmq-server").exists() or not shutil.which("epmd"):
        unavailable("RabbitMQ is not installed")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rabbitmq-")))
        port, tls_port, erlang_port, epmd_port = free_ports(4)
        certificate, key, authority = tls.issue(folder, "127.0.0.1")
        options = {
            "listeners.tcp.1": f"127.0.0.1:{port}",
            "listeners.ssl.1": f"127.0.0.1:{tls_port}",
            "distribution.listener.interface": "127.0.0.1",
            "ssl_options.certfile": certificate,
            "ssl_options.keyfile": key,
            "ssl_options.cacertfile": authority,
            "ssl_options.verify": "verify_peer",
            "ssl_options.fail_if_no_peer_cert": "true",
            "max_message_size": MAX_MESSAGE_BYTES,
            "default_user": USER,
            "default_pass": PASSWORD,
            "default_vhost": VIRTUAL_HOST,
        }
        config = folder / "rabbitmq.conf"
        config.write_text("".join(f"{name} = {value}\n" for name, value in options.items()))
        variables = {
            "PATH": os.environ["PATH"],
            "LANG": "C.UTF-8",
            "HOME": folder,
            "ERL_EPMD_PORT": epmd_port,
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "RABBITMQ_DIST_PORT": erlang_port,
            "RABBITMQ_NODENAME": f"kaon{port}@localhost",
            "RABBITMQ_CONF_ENV_FILE": os.devnull,
            "RABBITMQ_CONFIG_FILE": config,
            "RABBITMQ_ADVANCED_CONFIG_FILE": folder / "advanced.config",
            "RABBITMQ_LOGS": "-",
            "RABBITMQ_LOG_BASE": folder,
            "RABBITMQ_MNESIA_BASE": folder / "mnesia",
            "RABBITMQ_ENABLED_PLUGINS_FILE": folder / "plugins",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": _ERLANG,
            "RABBITMQ_CTL_ERL_ARGS": _ERLANG,
        }
        environment = {name: str(value) for name, value in variables.items()}
        log = folder / "log"
        output = stack.enter_context(log.open("w"))
        for command in ["epmd", "-port", str(epmd_port)], [PROGRAMS / "rabbitmq-server"]:
            process = subprocess.Popen(
                command, env=environment, cwd=folder, stdout=output, stderr=output, process_group=0
            )
            stack.callback(_end, process)
        ready = "Server startup complete"
        eventually(lambda: ready in log.read_text() or process.poll() is not None, 120, "RabbitMQ")
        assert process.poll() is None, log.read_text()
        yield RabbitMQ(port, tls_port, certificate, key, authority, environment)


def _end(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
