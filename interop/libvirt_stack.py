"""Nova with its libvirt driver and os-vif, whose guests really run, under software emulation.

Each compute service runs inside its lab host, beside a libvirtd of its own.
"""

import json
import secrets
import subprocess
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.services import ini
from interop.nova_stack import IN_NOVA, Nova, lab_hosts
from kaon.host import programs
from tests.support import metadata
from tests.support.edge import line
from tests.support.loopback import free_ports

DEBIAN = "debian-12"
GUEST_IMAGE = Path(__file__).resolve().parents[1] / "scripts/guest-image"
# On a cable of their own, so that a guest's memory does not crowd the tunnels.
MIGRATION_ADDRESSES = {"host1": "198.18.1.1", "host2": "198.18.1.2"}
# For a host that has no systemd.
QEMU_CONF = {
    "user": "root",
    "group": "root",
    "security_driver": "none",
    "cgroup_controllers": [],
    "namespaces": [],
    "stdio_handler": "file",
    "dynamic_ownership": 0,
    "remember_owner": 0,
}


class LibvirtNova(Nova):
    kaon_config = metadata.CONFIG

    def __init__(self, venv, logs):
        super().__init__(venv, logs)
        [self._metadata_port] = free_ports(1)
        self._secret = {"metadata_proxy_shared_secret": secrets.token_hex()}

    def install(self):
        super().install()
        pip = [self._venv / "bin/python", "-m", "pip", "--disable-pip-version-check"]
        subprocess.run([*pip, "install", "--quiet", "libvirt-python"], check=True)
        built = subprocess.run([GUEST_IMAGE], check=True, stdout=subprocess.PIPE, text=True)
        self.image = Path(built.stdout.strip())

    def lab_options(self, folder):
        to_nova = {"nova_metadata_host": "127.0.0.1", "nova_metadata_port": self._metadata_port}
        config = folder / "neutron_ovn_metadata_agent.ini"
        config.write_text(ini({"DEFAULT": to_nova | self._secret}))
        return ["--metadata", "--metadata-config", config]

    @contextmanager
    def running(self, login, lab, network_endpoint=None):
        hosts = lab_hosts(lab)
        _lay_migration_cable(*hosts)
        with ExitStack() as stack:
            for host in hosts:
                for port in self._http, self._amqp, urlsplit(lab.server.origin).port:
                    stack.enter_context(line(lab, host.name, port))
            stack.enter_context(super().running(login, lab, network_endpoint))
            self._start_metadata()
            yield

    def _images(self):
        data = {"path": str(self.image), "size": self.image.stat().st_size, "disk_format": "qcow2"}
        return [{"id": str(uuid.uuid4()), "name": DEBIAN, **data}]

    def _start_metadata(self):
        signed = {"service_metadata_proxy": True} | self._secret
        (self._folder / "metadata.conf").write_text(ini({"neutron": signed}))
        self._spawn(
            "metadata",
            [self._venv / "bin/python", IN_NOVA / "metadata.py"],
            OS_NOVA_CONFIG_DIR=self._folder,
            OS_NOVA_CONFIG_FILES="api-paste.ini;nova.conf;metadata.conf",
            LISTEN=f"127.0.0.1:{self._metadata_port}",
        )
        self._wait_for_line("metadata", "Serving on")

    def _start_compute(self, host):
        state = self._folder / host.name
        _configure_libvirt(state / "etc")
        privileged = {"helper_command": self._venv / "bin/privsep-helper"}
        config = {
            "DEFAULT": {
                "host": host.name,
                "my_ip": MIGRATION_ADDRESSES[host.name],
                "state_path": state,
                "instances_path": "/var/lib/nova/instances",  # a migration keeps the path
                "compute_driver": "libvirt.LibvirtDriver",
                "force_raw_images": False,
            },
            "libvirt": {"virt_type": "qemu", "cpu_mode": "none"},
            "os_vif_ovs": {"ovsdb_connection": "unix:/run/openvswitch/db.sock"},
            "nova_sys_admin": privileged,
            "vif_plug_ovs_privileged": privileged,
        }
        (state / "host.conf").write_text(ini(config))
        command = [
            *["ip", "netns", "exec", host.namespace],
            *["unshare", "--uts", "--pid", "--kill-child", "--mount-proc"],
            *[IN_NOVA / "libvirt-host", host.name, state],
            *self._command("nova-compute", "compute.conf", state / "host.conf"),
        ]
        self._spawn(host.name, command, OVS_RUNDIR=host.directory)


def _lay_migration_cable(one, other):
    peer = ["peer", "name", "migration", "netns", other.namespace]
    programs.run("ip", "-netns", one.namespace, "link", "add", "migration", "type", "veth", *peer)
    for host in one, other:
        address = f"{MIGRATION_ADDRESSES[host.name]}/24"
        programs.run("ip", "-netns", host.namespace, "address", "add", address, "dev", "migration")
        programs.run("ip", "-netns", host.namespace, "link", "set", "migration", "up")


def _configure_libvirt(etc):
    (etc / "libvirt").mkdir(parents=True)
    names = {"localhost": "127.0.0.1", **MIGRATION_ADDRESSES}
    (etc / "hosts").write_text("".join(f"{address} {name}\n" for name, address in names.items()))
    daemon = {
        "host_uuid": str(uuid.uuid4()),
        "auth_unix_rw": "none",
        "auth_unix_ro": "none",
        # It has no password, so only the other host may reach it.
        "listen_addr": MIGRATION_ADDRESSES[etc.parent.name],
        "listen_tcp": 1,
        "listen_tls": 0,
        "auth_tcp": "none",
        "log_outputs": "3:file:/var/log/libvirtd.log",
    }
    for name, options in {"libvirtd.conf": daemon, "qemu.conf": QEMU_CONF}.items():
        lines = (f"{option} = {json.dumps(value)}\n" for option, value in options.items())
        (etc / "libvirt" / name).write_text("".join(lines))
