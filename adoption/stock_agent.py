"""One of Neutron's two agents for metadata, on a lab host.

It listens at the well-known address, in namespaces of its own. Nothing is ever sent there: the
machine may be a cloud's guest itself. It is asked through the socket that its proxies use.
"""

import http.client
import json
import re
import socket
from contextlib import closing, contextmanager
from pathlib import Path

import psutil

from benchmarks.services import ini
from benchmarks.upstream import VENV
from kaon.host import programs
from kaon.host.network import inside
from kaon.lab import nodes
from kaon.state import StateDir
from tests.support import metadata, probe
from tests.support.waiting import eventually

# It removes every namespace that looks like another agent's, so it gets a list of its own. Its
# proxies end with it, as the first process of their namespace.
_APART = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
_OWN_NAMESPACES = 'mount -t tmpfs none /run/netns && exec "$@"'


class StockAgent:
    """`nova` checks each request as Nova does, and answers with the server's ID."""

    def __init__(self, cloud, host, program):
        self.program = program
        self._services, self._lab, self.host = cloud.services, cloud.lab, host
        self._node = nodes.Lab(StateDir(cloud.lab.server.state_dir)).host(host)
        self._folder = cloud.folder / host
        self._ovn = cloud.neutron.ovn
        with inside(self._node.namespace_path):
            self.nova = metadata.NovaStandIn()

    def start(self):
        self._folder.mkdir(exist_ok=True)
        config = self._folder / "agent.ini"
        config.write_text(ini(self._options()))
        shell = ["sh", "-c", _OWN_NAMESPACES, self.program, VENV / "bin" / self.program]
        in_host = ["ip", "netns", "exec", self._node.namespace, *_APART]
        self._services.spawn(self.program, *in_host, *shell, f"--config-file={config}")
        eventually(self._leaders, what="the agent's process")

    def stop(self):
        """As on a real host, its ports stay on the bridge."""
        self._services.stop(self.program)

    def ports(self):
        """The logical ports that it has plugged, each with its device."""
        table = "--format=csv", "--data=bare", "--no-headings", "--columns=name,external_ids"
        listed = probe.switch_of(self._lab, self.host).vsctl(*table, "list", "Interface")
        # A guest's NIC has further keys.
        return {port: tap for tap, port in re.findall(r"(?m)^(tap\S+),iface-id=(\S+)$", listed)}

    def namespace(self, network):
        leader = self._leaders()[0]
        return Path(f"/proc/{leader.pid}/root/run/netns/ovnmeta-{network['id']}")

    def serves(self, network):
        """Whether its proxy listens in that network's namespace."""
        if not self.namespace(network).exists():
            return False
        with inside(self.namespace(network)):
            return ":80 " in programs.run("ss", "--listening", "--tcp", "--numeric")

    def server_of(self, port):
        """The ID that Nova gets for a request from this port, or None."""
        caller = port["fixed_ips"][0]["ip_address"]
        headers = {"X-Forwarded-For": caller, "X-OVN-Network-ID": port["network_id"]}
        with closing(http.client.HTTPConnection("localhost")) as client:
            client.sock = socket.socket(socket.AF_UNIX)
            client.sock.settimeout(30)
            client.sock.connect(str(self._folder / "metadata_proxy"))
            client.request("GET", metadata.META_DATA, headers=headers)
            reply = client.getresponse()
            return json.loads(reply.read())["uuid"] if reply.status == 200 else None

    def _leaders(self):
        return psutil.Process(self._services.pid(self.program)).children()

    def _options(self):
        return {
            "DEFAULT": {
                "state_path": self._folder,
                "nova_metadata_host": "127.0.0.1",
                "nova_metadata_port": self.nova.server_port,
                "metadata_proxy_shared_secret": metadata.SECRET,
            },
            "agent": {
                "root_helper": f"env PATH={VENV}/bin:{programs.search_path()}",
                "extensions": "metadata",
            },
            "oslo_concurrency": {"lock_path": self._folder},
            "ovs": {"ovsdb_connection": f"unix:{self._node.directory}/db.sock"},
            "ovn": {
                "ovn_nb_connection": self._ovn.northbound,
                "ovn_sb_connection": self._ovn.southbound,
            },
        }


@contextmanager
def running(cloud, host, program):
    agent = StockAgent(cloud, host, program)
    with agent.nova:
        try:
            agent.start()
            yield agent
        finally:
            agent.stop()
            for device in agent.ports().values():
                probe.switch_of(cloud.lab, host).vsctl("del-port", device)
            chassis = nodes.Lab(StateDir(cloud.lab.server.state_dir)).chassis_name(host)
            cloud.ovn.sbctl("clear", "Chassis_Private", chassis, "external_ids")
