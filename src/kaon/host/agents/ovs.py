"""`kaon agent ovs`: makes the host a chassis, reports its plugged ports, and shapes its uplinks.

It forwards nothing. While it or the server is away, ovn-controller and the queues go on as before.
"""

import errno
import math
import queue
import select
import socket
import threading
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import astuple
from typing import NoReturn

from kaon.errors import KaonError
from kaon.host.agents import chassis, session
from kaon.host.agents.config import OvsConfig
from kaon.host.agents.heartbeat import Heartbeat, Misconfigured
from kaon.host.agents.joining import Joining
from kaon.host.daemons import wait_until
from kaon.host.problems import Problems
from kaon.host.shaping import uplinks
from kaon.host.shaping.shaper import RETRY_SECONDS, Shaper
from kaon.host.shaping.uplinks import Tables
from kaon.host.switch import Switch, external_ids
from kaon.ovsdb.client import PROBE_SECONDS, Client
from kaon.ovsdb.replica import Replica
from kaon.remote.cloud import is_uuid

LOCK = "kaon_agent"
_COLUMNS = {**uplinks.COLUMNS, "Interface": ["external_ids", "ofport"]}


def run(config: OvsConfig, switch: Switch, say: Callable[[str], None]) -> NoReturn:
    _check_bridges(config, switch, say)
    follower = _Follower(config, switch, say)
    namespace = switch.foreign_namespace()
    failures: queue.SimpleQueue[Exception] = queue.SimpleQueue()

    def start(work: Callable[[], NoReturn]) -> None:
        def guarded() -> None:
            try:
                work()
            except Exception as error:
                failures.put(error)

        threading.Thread(target=guarded, daemon=True).start()

    start(follower.run)
    # A thread stays in the namespace that it began in: the follower's reaches the server.
    if namespace:
        from kaon.host import network  # pyroute2 would double the size of any other agent

        network.enter(namespace)
    if address := config.switch.get("ovn-encap-ip"):
        check_local_ip(address, say)
    wait_until(lambda: follower.has_begun or not failures.empty(), math.inf)
    if follower.has_begun:
        start(Shaper(switch.database, say, rates=config.egress_rates, in_agent=True).run)
    raise failures.get()


def _check_bridges(config: OvsConfig, switch: Switch, say: Callable[[str], None]) -> None:
    existing = switch.vsctl("list-br").splitlines()
    for physnet, [bridge] in config.mappings.items():
        if bridge not in existing:
            raise KaonError(
                f"[ovs] bridge_mappings puts {physnet} on {bridge}, which does not exist. Make it"
                f" with `ovs-vsctl add-br {bridge}`, and add its uplink."
            )
        if switch.get("Bridge", bridge, "fail_mode") == "secure":
            say(
                f"{bridge} waits for an OpenFlow controller, as Neutron's agent leaves it. Run:"
                f" ovs-vsctl del-controller {bridge} -- del-fail-mode {bridge}"
            )


def check_local_ip(address: str, say: Callable[[str], None]) -> None:
    """Only a warning: the address may come later."""
    try:
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as probe:
            probe.bind((address, 0))
    except OSError as error:
        if error.errno == errno.EADDRNOTAVAIL:
            say(f"This host does not have the local_ip {address}. Tunnels are down until it does.")


class _Follower:
    """Keeps the switch as the options want it, and the server told of what is plugged."""

    def __init__(self, config: OvsConfig, switch: Switch, say: Callable[[str], None]) -> None:
        # Whether it has become the switch's one agent, and configured it.
        self.has_begun = False
        self._config, self._switch = config, switch
        server = session.connect(config)
        self._heartbeat = Heartbeat(server, "ovs", config, say)
        self._joining = Joining(server, say)
        self._problems = Problems(say)

    def run(self) -> NoReturn:
        """It does not report while the switch is away, so the host comes to count as dead."""
        while True:
            try:
                with closing(Client.connect(self._switch.database, "Open_vSwitch")) as client:
                    self._follow(client)
            except Misconfigured:
                raise
            except KaonError as error:
                self._problems.note(str(error))
                time.sleep(RETRY_SECONDS)

    def _follow(self, client: Client) -> NoReturn:
        client.request_lock(LOCK)
        if LOCK not in client.locks:
            raise Misconfigured("Another `kaon agent ovs` already serves this Open vSwitch.")
        tables = Replica(client, _COLUMNS, lambda _: None).tables
        while True:
            # First, so that a host that the server refuses is left as it was.
            self._report(tables)
            self._configure(tables)
            self.has_begun = True
            self._problems.note()
            select.select([client], [], [], min(self._heartbeat.seconds_left, PROBE_SECONDS))
            client.poll()

    def _report(self, tables: Tables) -> None:
        settings = {**uplinks.settings(tables), **self._config.switch}
        bridge = settings.get("ovn-bridge", "br-int")
        configurations = {
            "integration_bridge": bridge,
            "tunneling_ip": settings.get("ovn-encap-ip"),
            "tunnel_types": ["geneve"],
        }
        if directory := self._config.vhostuser_socket_dir:
            configurations["vhostuser_socket_dir"] = directory
        self._heartbeat.beat(
            _plugged(tables, bridge),
            configurations,
            mappings={physnet: [name] for physnet, name in uplinks.bridge_mappings(settings)},
            datapath_type=settings.get("ovn-bridge-datapath-type"),
        )

    def _configure(self, tables: Tables) -> None:
        current = uplinks.settings(tables)
        if "ovn-remote" not in self._config.switch:
            self._joining.refresh(chassis.name(self._config, current), "ovn-remote" in current)
        wanted = chassis.settings(self._config, current, self._joining.remote)
        commands = []
        if changes := {key: value for key, value in wanted.items() if current.get(key) != value}:
            commands += ["--", "set", "Open_vSwitch", ".", *external_ids(changes)]
        if (tls := self._joining.tls) and tls != uplinks.tls(tables):
            commands += ["--", "set-ssl", *astuple(tls)]
        if commands:
            self._switch.vsctl("--no-wait", *commands)


def _plugged(tables: Tables, bridge: str) -> set[str]:
    """The IDs of the ports whose NICs the bridge has opened."""
    interfaces = (
        tables["Interface"][interface]
        for row in tables["Bridge"].values()
        if row["name"] == bridge
        for port in row["ports"]
        for interface in tables["Port"][port]["interfaces"]
    )
    ids = (
        row["external_ids"].get("iface-id", "") for row in interfaces if (row["ofport"] or 0) > 0
    )
    return set(filter(is_uuid, ids))
