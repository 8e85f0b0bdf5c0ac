"""An operator at a terminal, and a proxy that can cut a command off."""

import http.client
import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import yaml
from typer.testing import CliRunner

from kaon.cli.main import app
from kaon.errors import KaonError
from tests.support.needs import unavailable

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples/provision"
ENVIRONMENT = "baremetal_environment.yaml"
INVENTORY = "tripleo-ansible-inventory.yaml"

NETWORKS = """\
- name: ctlplane
  subnets:
    ctlplane-subnet: {ip_subnet: 192.168.24.0/24, gateway_ip: 192.168.24.1}
- name: External
  subnets:
    external_subnet:
      ip_subnet: 10.0.0.0/24
      gateway_ip: 10.0.0.1
      vlan: 10
      allocation_pools: [{start: 10.0.0.10, end: 10.0.0.13}]
- name: InternalApi
  name_lower: internal_api
  subnets:
    leaf1: {ip_subnet: 172.17.1.0/24, gateway_ip: 172.17.1.1, vlan: 21}
    leaf2: {ip_subnet: 172.17.2.0/25, gateway_ip: 172.17.2.1, vlan: 22}
- name: Tenant
  mtu: 1400
  subnets:
    tenant_subnet: {ipv6_subnet: "2001:db8::/64", vlan: 30}
"""


def os_net_config():
    """The folder of its programs."""
    folder = ROOT / ".venv/os-net-config/bin"
    if not (folder / "os-net-config").exists():
        unavailable("os-net-config is not installed; `make test` installs it")
    return folder


def role(*instances, name="Compute", networks=(), config=None, **keys):
    """A role of hosts `c-N`. A network may be given by its name alone."""
    listed = [{"network": each} if isinstance(each, str) else each for each in networks]
    defaults = {"networks": listed, "network_config": config or {}, **keys.pop("defaults", {})}
    return {
        "name": name,
        "count": len(instances) or 1,
        "hostname_format": "c-%index%",
        "defaults": defaults,
        "instances": list(instances),
        **keys,
    }


def host(hostname, *networks, **keys):
    return {"hostname": hostname, "networks": list(networks), **keys}


def load(path):
    return yaml.safe_load(Path(path).read_text())


@dataclass
class Result:
    error: str | None
    stdout: str
    stderr: str


class Operator:
    """Runs commands in this process, in the current directory."""

    def __init__(self, server):
        self.server, self.admin = server, server.admin

    def run(self, command, content, *flags, answer=None):
        """`content` is a path, or a file's bytes, text or data."""
        path = content if isinstance(content, Path) else Path(f"{command}.yaml")
        if isinstance(content, list):
            content = yaml.safe_dump(content, sort_keys=False)
        if not isinstance(content, Path):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        done = CliRunner().invoke(app, ["provision", command, str(path), *flags], input=answer)
        if isinstance(done.exception, KaonError):
            return Result(str(done.exception), done.stdout, done.stderr)
        if done.exception and not isinstance(done.exception, SystemExit):
            raise done.exception
        return Result(done.stderr if done.exit_code else None, done.stdout, done.stderr)

    def do(self, command, content, *flags):
        """Must succeed. Gives the JSON report."""
        result = self.run(command, content, "-y", "--json", *flags)
        assert result.error is None, result.error
        return json.loads(result.stdout)

    def changes(self, command, content, *flags):
        report = self.do(command, content, *flags)
        return [f"{change['action']} {change['name']}" for change in report["changes"]]

    def refused(self, command, content, *flags):
        """Must fail and change nothing. Gives the message."""
        before, files = self.everything(), set(Path().iterdir())
        result = self.run(command, content, "-y", *flags)
        assert result.error, result.stdout
        assert self.everything() == before
        assert set(Path().iterdir()) - files <= {Path(f"{command}.yaml")}
        return result.error

    def everything(self):
        return [self.admin.list(noun) for noun in ("network", "segment", "subnet", "port")]

    def named(self, noun):
        found = self.admin.list(noun)
        by_name = {each["name"]: each for each in found}
        assert len(by_name) == len(found), sorted(each["name"] for each in found)
        return by_name

    def addresses(self):
        ports = self.named("port").items()
        return {name: " ".join(ip["ip_address"] for ip in p["fixed_ips"]) for name, p in ports}

    def port(self, network, name, address=None, **fields):
        fixed = {"fixed_ips": [{"ip_address": address}]} if address else {}
        return self.admin.port(self.named("network")[network], name=name, **fixed, **fields)

    def clear(self, *nouns):
        for noun in nouns:
            for each in self.admin.list(noun):
                self.admin.delete(noun, each)


class Proxy(BaseHTTPRequestHandler):
    """Passes `writes_left` writes on. The last gets no answer, as if its sender had been killed.

    With `stock`, it is like a stock Neutron: no extensions of Kaon's, tags dropped from new ports,
    and short pages.
    """

    def relay(self):
        proxy = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        is_write = self.command != "GET" and self.path.startswith("/v2.0")
        with proxy.lock:
            if proxy.writes_left == 0:
                return
            proxy.writes_left -= is_write
            status, headers, content = self.forward(body)
            if proxy.writes_left == 0:
                return
        self.send_response(status)
        self.send_header("X-Subject-Token", headers.get("X-Subject-Token", ""))
        self.end_headers()
        self.wfile.write(content.replace(b'"kaon-', b'"none-') if proxy.stock else content)

    def forward(self, body):
        path, headers = self.path, dict(self.headers)
        if self.server.stock and (self.command, path) == ("POST", "/v2.0/ports"):
            ports = [{**port, "tags": []} for port in json.loads(body)["ports"]]
            body = json.dumps({"ports": ports}).encode()
        if self.server.stock and self.command == "GET" and "?" in path:
            path += "&limit=3"
        upstream = http.client.HTTPConnection(self.server.upstream, timeout=60)
        upstream.request(self.command, path, body, headers | {"Content-Length": len(body)})
        reply = upstream.getresponse()
        return reply.status, reply.headers, reply.read()

    do_GET = do_POST = do_PUT = do_DELETE = relay

    def log_message(self, *_):
        pass


@contextmanager
def proxied(server, folder, stock=False):
    """Gives the proxy; `folder` becomes a state directory that leads through it."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        proxy.upstream, proxy.stock, proxy.writes_left = server.listen, stock, -1
        proxy.lock = threading.Lock()
        login = (server.state_dir / "clouds.yaml").read_text()
        own = f"127.0.0.1:{proxy.server_port}"
        (folder / "clouds.yaml").write_text(login.replace(server.listen, own))
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
