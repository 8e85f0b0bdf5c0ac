"""What a user and an admin do with the cloud under test, through the SDK and the command line."""

import subprocess
import sys
import time
from pathlib import Path

import openstack

from interop.nova_stack import IMAGE
from tests.support.lab import succeeded
from tests.support.server import clean_environment

HOSTS = ("host1", "host2")
FLAVOR = "cirros256"
SECONDS = 180
EGRESS, INGRESS = "NET_BW_EGR_KILOBIT_PER_SEC", "NET_BW_IGR_KILOBIT_PER_SEC"


def until(probe, what, seconds=SECONDS):
    """Slower than the tests' own wait: each question takes Nova a tenth of a second."""
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(1)
    return result


def _options(login, endpoints):
    """`endpoints` has, by service type, the URLs that are not to come from the catalog."""
    return login | {f"{kind}_endpoint_override": url for kind, url in endpoints.items()}


def connect(login, endpoints):
    return openstack.connect(
        load_envvars=False, load_yaml_config=False, **_options(login, endpoints)
    )


def variables(login, endpoints):
    return {f"OS_{name.upper()}": value for name, value in _options(login, endpoints).items()}


def placement(admin, path, method="GET"):
    reply = admin.placement.request(path, method, microversion="1.36", raise_exc=True)
    return reply.json() if reply.content else None


def providers(admin, **filters):
    query = "&".join(f"{key}={value}" for key, value in filters.items())
    return placement(admin, f"/resource_providers?{query}")["resource_providers"]


class Cloud:
    """`placeholders` has, by host, the UUID that its root provider had before Nova started."""

    def __init__(self, deployment, nova, placeholders):
        self.lab, self.admin = deployment.lab, deployment.admin
        self.nova, self.placeholders = nova, placeholders
        self.member = connect(deployment.member_login, deployment.endpoints)
        self._variables = variables(deployment.member_login, deployment.endpoints)

    def openstack(self, *arguments):
        """As the member."""
        command = [Path(sys.executable).with_name("openstack"), *arguments]
        options = {"capture_output": True, "text": True, "timeout": SECONDS}
        environment = clean_environment() | self._variables
        return succeeded(subprocess.run(command, env=environment, **options)).strip()

    def network(self, physnet, vlan):
        network = self.admin.network.create_network(
            provider_network_type="vlan",
            provider_physical_network=physnet,
            provider_segmentation_id=vlan,
            is_shared=True,
        )
        self.admin.network.create_subnet(network_id=network.id, cidr="10.0.4.0/24", ip_version=4)
        return network

    def policy(self, kbps):
        policy = self.admin.network.create_qos_policy(name=f"{kbps} each way", is_shared=True)
        for direction in "egress", "ingress":
            rule = {"min_kbps": kbps, "direction": direction}
            self.admin.network.create_qos_minimum_bandwidth_rule(policy, **rule)
        return policy

    def port(self, network, policy=None):
        policy_id = policy and policy.id
        return self.member.network.create_port(network_id=network.id, qos_policy_id=policy_id)

    def start_boot(self, **nic):
        return self.member.compute.create_server(
            name="server",
            flavor_id=FLAVOR,
            image_id=self.member.image.find_image(IMAGE).id,
            networks=[nic],
        )

    def boot(self, port):
        return self.settled(self.start_boot(port=port.id))

    def settled(self, server, status="ACTIVE"):
        """The server as an admin sees it, once Nova has finished with it."""

        def finished():
            now = self.admin.compute.get_server(server.id)
            return now.task_state is None and now.status != "BUILD" and now

        now = until(finished, f"server {server.id}")
        assert now.status == status, f"{now.fault}; see {self.nova.logs}"
        return now

    def delete(self, server):
        self.member.compute.delete_server(server)
        self.member.compute.wait_for_delete(server, interval=1, wait=SECONDS)

    def hosts_with_nic(self, port):
        find = ["ovs-vsctl", "--bare", "find", "Interface", f"external_ids:iface-id={port.id}"]
        return [host for host in HOSTS if self.lab.output(host, *find).strip()]

    def bindings(self, port):
        """Each one's status, by host."""
        listed = self.admin.network.get(f"/ports/{port.id}/bindings", raise_exc=True).json()
        return {binding["host"]: binding["status"] for binding in listed["bindings"]}

    def bandwidth_in_use(self):
        """By provider, where any is: kbit/s out and in."""
        used = {}
        for host in HOSTS:
            for provider in providers(self.admin, in_tree=self.nova.node_uuid(host)):
                path = f"/resource_providers/{provider['uuid']}/usages"
                usages = placement(self.admin, path)["usages"]
                used[provider["uuid"]] = usages.get(EGRESS, 0), usages.get(INGRESS, 0)
        return {provider: both for provider, both in used.items() if any(both)}

    def bridge_provider(self, host, physnet):
        tree = providers(self.admin, in_tree=self.nova.node_uuid(host))
        [provider] = (each for each in tree if each["name"].endswith(f":br-{physnet}"))
        return provider["uuid"]

    def allocations(self, consumer_id):
        found = placement(self.admin, f"/allocations/{consumer_id}")["allocations"]
        return {provider: share["resources"] for provider, share in found.items()}
