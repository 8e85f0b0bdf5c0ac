"""`kaon lab demo`, and on its cloud, whether `kaon trace` agrees with real packets."""

import os
import re
import select
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from kaon.doctor import host_commands
from kaon.lab import guest, nodes
from kaon.state import StateDir
from tests.doctor.helpers import Doctor
from tests.support import probe
from tests.support.lab import lab_beside_server, refused, succeeded
from tests.support.server import clean_environment
from tests.support.traffic import FAILOVER_SECONDS
from tests.support.waiting import eventually

FLOATING, INTERNET = "172.24.1.100", "203.0.113.1"
NOUNS = "network", "subnet", "port", "router", "floatingip", "security_group_rule"


@pytest.fixture(scope="module")
def demo(lab_tools):
    with lab_beside_server() as lab:
        lab.printed = lab.command("demo")
        lab.doctor = Doctor(lab.admin)
        yield lab


def wait_until_healthy(lab):
    """The demo does not wait for the shapers' word, nor for its gateways to stay where they are."""
    doctor = Doctor(lab.admin)
    try:
        eventually(lambda: not doctor.findings(), FAILOVER_SECONDS)
    except AssertionError:
        assert doctor.findings() == []


def machine(lab, name):
    places = nodes.Lab(StateDir.locate(lab.server.state_dir))
    node = guest.matching(places, name)[0].node(places) if "demo" in name else places.node(name)
    return probe.Guest(name, {}, node.namespace, "", {})


def seen_from(sender, receiver, address, seconds, tcp=None, udp=None):
    """The source address with which a real packet arrives, if it does."""
    kind = socket.SOCK_STREAM if tcp else socket.SOCK_DGRAM
    with ExitStack() as stack:
        into, out = (
            stack.enter_context(m.socket(socket.AF_INET, kind)) for m in (receiver, sender)
        )
        into.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        into.bind(("", tcp or udp))
        out.setblocking(False)
        if tcp:
            into.listen()
        out.connect_ex((address, tcp or udp))
        if udp:
            out.send(b"?")
        if not select.select([into], [], [], seconds)[0]:
            return None
        if udp:
            return into.recvfrom(1)[1][0]
        connection, (source, _) = into.accept()
        connection.close()
        return source


def test_it_is_healthy_and_a_second_run_changes_nothing(demo):
    def objects():
        return {noun: [item["id"] for item in demo.admin.list(noun)] for noun in NOUNS}

    wait_until_healthy(demo)
    before = objects()
    assert demo.command("demo") == demo.printed
    assert objects() == before
    assert len(demo.admin.list("port", tags="tripleo_stack_name=demo")) >= 2


# Those that are dropped come last, on paths that the others have shown to work.
@pytest.mark.parametrize(
    ("source", "receiver", "address", "protocol", "told"),
    [
        ("demo-web", "demo-db", "10.2.0.10", {"tcp": 5432}, "Let in by security group demo-db"),
        ("demo-web", "internet", INTERNET, {"udp": 53}, f"10.1.0.10 becomes {FLOATING}"),
        ("demo-db", "internet", INTERNET, {"tcp": 443}, "one of 2 paths"),
        ("demo-db", "demo-web", FLOATING, {"tcp": 80}, "DNAT"),
        (INTERNET, "demo-web", FLOATING, {"tcp": 80}, "In by the gateway of router demo-edge"),
        ("demo-web", "demo-db", "10.2.0.10", {"tcp": 22}, "Dropped: no ingress rule of security"),
        ("demo-web", "demo-db", "10.2.0.10", {"udp": 5432}, "Dropped: no ingress rule"),
        (INTERNET, "demo-web", FLOATING, {"tcp": 81}, "Dropped: no ingress rule"),
        (INTERNET, "demo-db", "10.2.0.10", {"tcp": 5432}, "Dropped: nothing leads from outside"),
        ("demo-video", "demo-web", "10.1.0.10", {"tcp": 80}, "Dropped: there is no route"),
    ],
)
def test_trace_agrees_with_real_packets(demo, source, receiver, address, protocol, told):
    path = demo.doctor.trace(source, address, **protocol)
    assert told in path["text"]
    ends = machine(demo, "internet" if source == INTERNET else source), machine(demo, receiver)
    if path["outcome"] == "dropped":
        assert seen_from(*ends, address, 0.4, **protocol) is None
        return
    assert path["outcome"] == path["way_back"]["outcome"] == "delivered"
    translated = re.findall(r"the source \S+ becomes (\S+)", path["text"])
    expected = translated[-1] if translated else path["packet"]["source"]
    # Where there are several paths, some connection takes the one that was told.
    eventually(lambda: seen_from(*ends, address, 0.5, **protocol) == expected, what=expected)


def test_trace_names_the_rule_and_goes_on_where_a_router_would_ask_for_a_neighbour(demo):
    [rule] = demo.admin.list("security_group_rule", port_range_min=5432)
    assert rule["id"] in demo.doctor.trace("demo-web", "demo-db", tcp=5432)["text"]
    unlearnt = demo.doctor.trace("demo-db", "172.24.2.77")["text"]
    assert "10.2.0.10 becomes 172.24.2.2\nDelivered to the physical network physnet1" in unlearnt


def test_the_command_that_adds_to_a_hosts_options_keeps_the_others(demo):
    read = "ovs-vsctl", "get", "Open_vSwitch", ".", "external_ids:scratch"
    for entry in "a=b:1;c:2", "it's":
        demo.output("host1", "bash", "-c", host_commands.add_to_switch("scratch", entry))
    assert demo.output("host1", *read).strip() == '"it\'s,a=b:1;c:2,"'


def test_all_that_it_prints_can_be_run(demo, tmp_path):
    report = """trap 'echo "exit $?: $BASH_COMMAND"' ERR\n"""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-c", report + demo.printed],
        cwd=tmp_path,
        env=clean_environment() | {"PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
    )
    printed = succeeded(done)
    assert re.findall(r"(?m)^exit .*", printed) == [
        "exit 1: kaon trace demo-web demo-db --tcp 22",
        "exit 1: kaon doctor demo-spare",
        "exit 1: kaon doctor",
    ], printed + done.stderr
    for expected in (
        "Delivered to port demo-db, on host2.",
        "Dropped: no ingress rule of security group demo-db",
        "Delivered to port demo-web, on host1.",
        "Unknown host nowhere",
        "\nhost2\n",
        f"bytes from {INTERNET}",
        "172.24.1.1 does not answer BFD",
        "Nothing to change.",
    ):
        assert expected in printed
    [page] = re.findall(r"http://\S+/ui", demo.printed)
    assert demo.admin.request("GET", page.removeprefix(demo.server.origin)).status < 400


def test_it_leaves_a_real_fleets_network_alone(demo):
    [ctlplane] = demo.admin.list("network", name="ctlplane")
    [subnet] = demo.admin.list("subnet", network_id=ctlplane["id"])
    demo.admin.update("subnet", subnet, name="theirs")
    assert "a network ctlplane of its own" in refused(demo.kaon("lab", "demo"))
    demo.admin.update("subnet", subnet, name=subnet["name"])
