"""Hosts keep Neutron's metadata agents through the move, and one changes to Kaon's afterwards.

The scenarios run in order. Packets go only to a documentation address, which the last two give
the service.
"""

import json
import socket
import uuid
from contextlib import contextmanager

import pytest

from adoption import stock_agent
from interop.cloud import until
from kaon.host.network import inside
from tests.doctor.helpers import Doctor
from tests.support import metadata, traffic
from tests.support.server import KAON

SERVICE = metadata.ADDRESSES[4]


@pytest.fixture(scope="module")
def agent(cloud):
    with stock_agent.running(cloud, "host1", metadata.AGENT) as agent:
        until(lambda: agent.serves(cloud.made["blue"]), "the agent to serve under Neutron")
        yield agent


@pytest.fixture(scope="module")
def newer(cloud):
    """The program that succeeds the other in Neutron."""
    with stock_agent.running(cloud, "host2", "neutron-ovn-agent") as agent:
        until(lambda: agent.serves(cloud.made["blue"]), "the agent to serve under Neutron")
        yield agent


@pytest.fixture(scope="module")
def before(cloud, agent, newer):
    web = agent.nova.know(cloud.made["p-web"])
    assert until(lambda: agent.server_of(web), "an answer under Neutron") == web["device_id"]
    [listed] = until(lambda: metadata_agents(cloud), "Neutron to list the agent")
    [kept] = cloud.admin.list("port", device_id=f"ovnmeta-{web['network_id']}")
    plugged = kept["id"], agent.ports()[kept["id"]]
    return {"agent": listed["id"], "routes": dhcp_routes(cloud), "port": kept, "plugged": plugged}


@pytest.fixture(scope="module")
def kaon(cloud, before):
    return cloud.adopt()


@pytest.fixture(scope="module")
def newcomer(cloud, agent, kaon):
    """A guest on a network that Neutron never saw."""
    server = {"device_owner": "compute:nova", "device_id": str(uuid.uuid4())}
    network = cloud.admin.network("10.50.0.0/24")
    return agent.nova.know(cloud.lab.guest(network, agent.host, **server))


def metadata_agents(cloud, host="host1"):
    return cloud.admin.list("agent", binary=metadata.AGENT, host=host)


def dhcp_routes(cloud):
    rows = (row for row in cloud.ovn.rows("DHCP_Options") if ":" not in row["cidr"])
    return {(row["cidr"], row["options"].get("classless_static_route")) for row in rows}


@contextmanager
def connection(cloud, guest):
    with traffic.namespace(cloud.lab, guest):
        client = socket.socket()
    with client:
        client.settimeout(10)
        client.connect((SERVICE, 80))
        yield client


def test_they_go_on_serving_with_the_same_port_and_routes(cloud, agent, newer, before, kaon):
    for each, label in (agent, "p-web"), (newer, "p-db"), (newer, "p-vlan"):
        port = each.nova.know(cloud.made[label])
        assert each.server_of(port) == port["device_id"]
        assert each.serves({"id": port["network_id"]})
    assert before["plugged"] in agent.ports().items()
    assert dhcp_routes(cloud) == before["routes"]


def test_they_are_listed_and_the_doctor_is_content(cloud, before, kaon):
    [listed] = until(lambda: metadata_agents(cloud), "Kaon to list the agent")
    assert (listed["id"], listed["alive"]) == (before["agent"], True)
    [other] = until(lambda: metadata_agents(cloud, "host2"), "Kaon to list the newer agent")
    assert other["configurations"]["stock_program"] == "neutron-ovn-agent"
    assert [check for check in Doctor(cloud.admin).checks() if "metadata" in check] == []


def test_it_serves_a_network_that_kaon_made(agent, newcomer):
    until(lambda: agent.serves({"id": newcomer["network_id"]}), "the new network's proxy")
    assert agent.server_of(newcomer) == newcomer["device_id"]


@pytest.fixture(scope="module")
def guests(cloud, before, kaon, newcomer):
    """An old one and a new one, which find the service at a documentation address."""
    kaon.stop()
    kaon.config_file.write_text(metadata.CONFIG)
    kaon.start()
    cloud.ovn.sync("hv")
    web = cloud.made["p-web"]
    [hop] = (ip["ip_address"] for ip in before["port"]["fixed_ips"] if ":" not in ip["ip_address"])
    # The routes that their leases have for the well-known one.
    cloud.lab.output(web, "ip", "route", "replace", SERVICE, "via", hop)
    cloud.lab.output(newcomer, "ip", "route", "replace", SERVICE, "dev", "eth0")
    yield web, newcomer
    cloud.lab.output(web, "ip", "route", "delete", SERVICE)


def test_packets_get_into_its_namespaces_and_back(cloud, agent, guests):
    for guest in guests:
        with inside(agent.namespace({"id": guest["network_id"]})) as ip:
            [index] = (link["index"] for link in ip.get_links() if link["index"] != 1)
            ip.addr("add", index=index, address=SERVICE, prefixlen=32)
            listener = socket.create_server((SERVICE, 80))
        with listener, connection(cloud, guest):
            accepted, (caller, _) = listener.accept()
            accepted.close()
        assert caller == guest["fixed_ips"][0]["ip_address"]


def test_kaons_agent_takes_its_place_with_no_new_lease(cloud, agent, before, guests, tmp_path):
    agent.stop()
    (config := tmp_path / "agent.ini").touch()
    command = [*KAON, "agent", "metadata", "--config-file", config]
    with cloud.lab.background(agent.host, *command) as own:
        try:
            until(lambda: "problem" in metadata_agents(cloud)[0]["configurations"], "Kaon's agent")
            until(lambda: not agent.ports(), "the stock agent's ports to go", 30)
            cloud.ovn.sync("hv")
            for guest in guests:
                with connection(cloud, guest) as client:
                    assert json.loads(metadata.exchange(client)[1])["uuid"] == guest["device_id"]
            assert [each["id"] for each in metadata_agents(cloud)] == [before["agent"]]
        finally:
            own.terminate()
            own.wait(30)
