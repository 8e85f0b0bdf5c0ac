"""Hosts as the server hears them, and real agents."""

import subprocess
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from tests.bandwidth.helpers import HOST, unique
from tests.placement.helpers import Placement
from tests.support.client import Client
from tests.support.server import KAON, clean_environment
from tests.support.waiting import eventually

TOKENS = "/v2.0/kaon/host-tokens"
AGENT_TYPES = {"ovs": "Open vSwitch agent", "sriov": "NIC Switch agent"}


def issue(admin, host):
    return admin.request("POST", TOKENS, {"host_token": {"host": host}}).ok()["host_token"]


def on_vlan(physnet, number=100):
    fields = {"network_type": "vlan", "physical_network": physnet, "segmentation_id": number}
    return {f"provider:{name}": value for name, value in fields.items()}


def providers(admin, host):
    """Those in the tree of this root, by name."""
    placement = Placement(admin)
    found = [placement.get("/resource_providers", in_tree=r) for r in placement.listed(name=host)]
    return {provider["name"]: provider for tree in found for provider in tree["resource_providers"]}


def agent_of(admin, host, kind):
    return next(iter(admin.list("agent", host=host, agent_type=AGENT_TYPES[kind])), None)


class Reporter:
    """Speaks as an agent does. `offer` holds the `resource_provider_*` options, less the prefix."""

    def __init__(self, admin, kind, mappings, host=None, **offer):
        self.admin, self.kind, self.mappings, self.offer = admin, kind, mappings, offer
        self.host = host or unique("host")
        self.token = issue(admin, self.host)
        self.client = Client(admin.origin, self.token["token"])
        self.path = f"/v2.0/kaon/hosts/{self.host}"
        self.more = {}
        self.restart()

    def restart(self):
        self.started_at = datetime.now(UTC).isoformat()
        return self

    def send(self, **fields):
        report = {
            "started_at": self.started_at,
            "mappings": self.mappings,
            "resource_options": {f"resource_provider_{k}": v for k, v in self.offer.items()},
        }
        path = f"{self.path}/agents/{self.kind}"
        return self.client.request("PUT", path, {"report": report | self.more | fields})

    def beat(self, **more):
        """Report, and wait until that is stored. Later beats repeat `more`."""
        self.more |= more
        mark = {"mark": uuid.uuid4().hex}
        self.send(configurations=self.more.get("configurations", {}) | mark).ok()
        eventually(lambda: self.agent and mark.items() <= self.agent["configurations"].items())
        return self

    def synced(self):
        self.beat().wait_until(resources_synced=True)
        return self

    def wait_until(self, **fields):
        eventually(lambda: fields.items() <= (self.agent or {}).items(), what=f"agent {fields}")

    @property
    def agent(self):
        return agent_of(self.admin, self.host, self.kind)

    @property
    def providers(self):
        return providers(self.admin, self.host)

    def provider(self, device):
        return self.providers[f"{self.host}:{AGENT_TYPES[self.kind]}:{device}"]["uuid"]

    def bind(self, network, vnic_type="normal", profile=None, **fields):
        binding = {HOST: self.host, "binding:vnic_type": vnic_type, "binding:profile": profile}
        return self.admin.port(network, binding, **fields)

    def devices(self):
        return self.client.request("GET", f"{self.path}/devices").ok()["devices"]


def token_file(folder, origin, token, **more):
    options = "".join(f"{name} = {value}\n" for name, value in more.items())
    path = folder / f"{token['host']}.ini"
    path.write_text(
        f"[DEFAULT]\nhost = {token['host']}\n"
        f"[kaon]\nurl = {origin}\ntoken = {token['token']}\n{options}"
    )
    return path


@contextmanager
def running(kind, *files, launcher=KAON, **environment):
    """A real agent, whose `log` is beside its first file."""
    log = files[0].with_suffix(".log")
    with log.open("w") as output:
        process = subprocess.Popen(
            [*launcher, "agent", kind, *(f"--config-file={file}" for file in files)],
            cwd=Path(__file__).parents[2],
            env=clean_environment() | environment,
            stdout=output,
            stderr=output,
        )
    process.log = log.read_text
    try:
        yield process
    finally:
        process.terminate()
        process.wait(30)
    assert "Traceback" not in log.read_text(), log.read_text()
