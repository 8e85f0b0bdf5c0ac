"""`--network-config`, by real Ansible and os-net-config, on a node that is made of namespaces."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from kaon.host import programs
from tests.provision.helpers import host, os_net_config, role
from tests.support.needs import unavailable

MAC = "52:54:00:12:34:56"
NODE, FABRIC = (f"kaon-provision-{os.getpid()}-{name}" for name in ("node", "fabric"))

# Every write to /etc, /usr, /var and /run ends in memory.
BOOT = """
mount -t tmpfs none layers
for d in etc usr var; do
    mkdir layers/$d layers/$d.work
    mount -t overlay overlay -o "lowerdir=/$d,upperdir=layers/$d,workdir=layers/$d.work" /$d
done
mount -t tmpfs none /run
rm -rf /etc/network /etc/os-net-config /etc/sysconfig /var/lib/tripleo-config
mkdir -p /run/network /etc/network/if-{pre-up,up,down,post-down}.d
: > /etc/network/interfaces
ln -sf "$(command -v busybox)" /sbin/route
echo ready
exec cat
"""
# Stands in for ssh. Only the node's address answers, and the command runs in its namespaces.
SSH = """#!/bin/sh
case " $* " in *" 192.168.24.10 "*) ;; *) echo "No route to host" >&2; exit 255 ;; esac
for command; do :; done
exec nsenter --target {pid} --mount --net env PATH={path} sh -c "$command"
"""


def ip(namespace, command):
    return programs.run("ip", "-n", namespace, *command.split())


@pytest.fixture
def node(lab_tools, tmp_path, monkeypatch):
    """Its root folder. It has two bare NICs, and the fabric has the gateways at their far ends."""
    if programs.missing(["ifup"]):
        unavailable("ifupdown is not installed")
    path = f"{os_net_config()}:{programs.search_path()}"
    (tmp_path / "layers").mkdir()
    with ExitStack() as stack:
        for namespace in NODE, FABRIC:
            programs.run("ip", "netns", "add", namespace)
            stack.callback(programs.run, "ip", "netns", "del", namespace)
        for nic, gateway in ("nic1", "192.168.24.1"), ("nic2", "172.17.1.1"):
            ip(NODE, f"link add {nic} type veth peer name {nic} netns {FABRIC}")
            ip(FABRIC, f"address add {gateway}/24 dev {nic}")
            ip(FABRIC, f"link set {nic} up")
        ip(NODE, f"link set nic2 address {MAC}")
        boot = ["unshare", "--mount", "--propagation", "private", "bash", "-ec", BOOT]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [programs.find("ip"), "netns", "exec", NODE, *boot]
        process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, **pipes))
        assert process.stdout.readline() == "ready\n"
        (tmp_path / "ssh").write_text(SSH.format(pid=process.pid, path=f"'{path}'"))
        (tmp_path / "ssh").chmod(0o755)
        for name, value in {
            "SSH_EXECUTABLE": tmp_path / "ssh",
            "SSH_TRANSFER_METHOD": "piped",
            "PYTHON_INTERPRETER": sys.executable,
            **dict.fromkeys(("HOME", "REMOTE_TEMP", "ASYNC_DIR"), tmp_path / "ansible"),
        }.items():
            monkeypatch.setenv(f"ANSIBLE_{name}", str(value))
        yield Path(f"/proc/{process.pid}/root")


def answers(address):
    command = ["ip", "netns", "exec", FABRIC, "ping", "-c1", "-W1", address]
    return subprocess.run(command, capture_output=True).returncode == 0


def test_a_node_is_configured_once_and_again_only_on_update(operator, node):
    def apply(address, *others, actions=("CREATE",), timeout="120"):
        config = {
            "template": "templates/multiple_nics/multiple_nics.j2",
            "network_deployment_actions": list(actions),
            "net_config_data_lookup": {"a": {"spare": "52:54:00:00:00:01"}, "b": {"spare": MAC}},
        }
        networks = [
            {"network": "ctlplane", "fixed_ip": "192.168.24.10"},
            {"network": "internal_api", "fixed_ip": address},
        ]
        fleet = [role(host("node", *networks), *others, config=config, defaults={"managed": False})]
        flags = ["--overcloud-ssh-user", "root", "--timeout", timeout, "--working-dir", "{{ a }},b"]
        result = operator.run("nodes", fleet, "--network-config", "-y", "--json", *flags)
        return result.error, [tuple(each.values()) for each in json.loads(result.stdout)["nodes"]]

    error, (first, lost) = apply("172.17.1.10", host("lost", management_ip="192.0.2.1"))
    assert first == ("node", "applied", "answers from 192.168.24.1, 172.17.1.1"), first[2]
    assert lost[:2] == ("lost", "unreachable")
    assert "No route to host" in lost[2]
    assert "failed on 1 of 2 nodes" in error
    assert answers("192.168.24.10")
    assert answers("172.17.1.10")
    assert "172.17.2.0/25 via 172.17.1.1" in ip(NODE, "route")
    mapping = yaml.safe_load((node / "etc/os-net-config/mapping.yaml").read_text())
    assert mapping == {"interface_mapping": {"spare": MAC}}

    ip(FABRIC, "address flush dev nic1")
    _, outcomes = apply("172.17.1.11", timeout="1")
    assert outcomes == [("node", "failed", "Ping the gateways: no answer from 192.168.24.1")]
    assert answers("172.17.1.10")

    ip(FABRIC, "address add 192.168.24.1/24 dev nic1")
    error, [outcome] = apply("172.17.1.11", actions=["CREATE", "UPDATE"])
    assert (error, outcome[1]) == (None, "applied")
    assert answers("172.17.1.11")
