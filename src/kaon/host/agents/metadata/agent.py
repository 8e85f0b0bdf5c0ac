"""Follows the host's Open vSwitch and the southbound database, and says there what it serves.

It never speaks to Kaon's server. While a database is away, it serves the ports that it last knew.
"""

import os
import resource
import select
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NoReturn

from kaon.errors import KaonError
from kaon.host import network, programs
from kaon.host.agents.heartbeat import Misconfigured
from kaon.host.agents.metadata import guests, plugs
from kaon.host.agents.metadata.config import MetadataConfig
from kaon.host.agents.metadata.nova import Nova
from kaon.host.agents.metadata.plugs import RETRY_SECONDS, Plugs
from kaon.host.agents.metadata.serving import Server
from kaon.host.problems import Problems
from kaon.host.southbound import connect, identity
from kaon.host.switch import Switch
from kaon.networking.model.metadata import (
    HEARTBEAT_KEY,
    MAX_PROBLEM,
    PROBLEM_KEY,
    SERVED_PREFIX,
    STARTED_KEY,
)
from kaon.ovsdb.client import PROBE_SECONDS, Client
from kaon.ovsdb.replica import Change, Replica

LOCK = "kaon_metadata_agent"
# Between looks for OVN's flows, which no database tells of. The wait grows while nothing changes.
FIRST_LOOK_SECONDS = 0.02
_NO_NOVA = (
    "No Nova is configured, so Nova's servers on this host get no key and no user data."
    " Set nova_metadata_host and metadata_proxy_shared_secret."
)


def run(config: MetadataConfig, say: Callable[[str], None]) -> NoReturn:
    programs.find("ovs-ofctl")
    run_dir = os.environ.get("OVS_RUNDIR")
    switch = Switch(Path(run_dir) if run_dir else None)
    nova = Nova(config.nova, say) if config.nova else None
    say(f"Asking Nova at {nova.url}." if nova else "No Nova is configured, so ports alone answer.")
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    server = Server(nova, config.rates)
    # A thread stays in the namespace that it began in: this one's reaches Nova.
    threading.Thread(target=server.run, daemon=True).start()
    if namespace := switch.foreign_namespace():
        network.enter(namespace)
    _Follower(config, switch, Plugs(switch, server, say), nova, say).run()


class _Follower:
    def __init__(
        self,
        config: MetadataConfig,
        switch: Switch,
        plugs: Plugs,
        nova: Nova | None,
        say: Callable[[str], None],
    ) -> None:
        self._config, self._plugs, self._say = config, plugs, say
        self._address = config.switch or switch.database
        self._problems = Problems(say)
        self._nova_problems = nova.problems if nova else Problems(say)
        self._started_at = datetime.now(UTC).isoformat(timespec="microseconds")
        self._ports = guests.Ports()
        self._changed = True
        self._pause = FIRST_LOOK_SECONDS

    def run(self) -> NoReturn:
        while True:
            try:
                with closing(Client.connect(self._address, "Open_vSwitch")) as local:
                    local.request_lock(LOCK)
                    if LOCK not in local.locks:
                        raise Misconfigured(
                            "Another `kaon agent metadata` already serves this Open vSwitch."
                        )
                    self._hold(local, Replica(local, plugs.COLUMNS, self._on_change))
            except Misconfigured:
                raise
            except KaonError as error:
                self._problems.note(str(error))
                time.sleep(RETRY_SECONDS)

    def _hold(self, local: Client, switch: Replica) -> NoReturn:
        """Keeps the lock while the southbound database comes and goes."""
        try:
            while True:
                try:
                    self._follow(local, switch)
                except KaonError as error:
                    local.call("echo")  # if it is this one that has gone, say so instead
                    self._problems.note(str(error))
                    self._serve(local, switch)
                    time.sleep(RETRY_SECONDS)
        except SystemExit:  # or the switch would keep a broken interface for each door
            with suppress(KaonError):
                self._plugs.follow(local, switch.tables, {})
            raise

    def _follow(self, local: Client, switch: Replica) -> None:
        """Until the host becomes another chassis, whose ports take another subscription."""
        own_remote, name = began_as = identity(switch.tables)
        remote = self._config.southbound or own_remote
        with closing(connect(switch.tables, remote, self._config.tls)) as central:
            columns = {
                "SB_Global": ["nb_cfg"],
                "Chassis": ["name"],
                "Chassis_Private": ["external_ids"],
            }
            named = {table: [["name", "==", name]] for table in ("Chassis", "Chassis_Private")}
            own = Replica(central, columns, lambda _: None, named)
            if not (chassis := next(iter(own.tables["Chassis"]), None)):
                raise KaonError(f"Chassis {name} has not joined {remote} yet.")
            ports = guests.Ports()

            def on_binding(change: Change) -> None:
                ports.note(change.uuid, change.row, deleted=change.deleted)
                self._on_change(change)

            Replica(central, guests.COLUMNS, on_binding, guests.conditions(chassis))
            self._ports = ports
            self._say(f"Serving the guests of chassis {name}.")
            self._changed = True
            try:
                while chassis in own.tables["Chassis"] and identity(switch.tables) == began_as:
                    self._tell(central, own, self._serve(local, switch))
                    self._problems.note()
                    _wait(local, central, 0 if self._changed else self._pause)
            except SystemExit:  # the doors end with this process
                with suppress(KaonError):
                    self._tell(central, own, set())
                raise

    def _serve(self, local: Client, switch: Replica) -> set[str]:
        """Returns the IDs of the ports whose requests are answered."""
        self._pause = FIRST_LOOK_SECONDS if self._changed else min(self._pause * 1.2, RETRY_SECONDS)
        self._changed = False
        nics = switch.tables["Interface"].values()
        networks = self._ports.networks({row["external_ids"].get("iface-id") for row in nics})
        if not self._config.nova:
            callers = (each for network in networks.values() for each in network.callers.values())
            has_servers = any(each.nic.description.is_novas for each in callers)
            self._nova_problems.note(*([_NO_NOVA] if has_servers else []))
        self._plugs.follow(local, switch.tables, networks)
        ready = list(filter(self._plugs.is_open, networks.values()))
        if len(ready) == len(networks):
            self._pause = PROBE_SECONDS
        return {port_id for each in ready for port_id in each.port_ids}

    def _tell(self, central: Client, own: Replica, served: set[str]) -> None:
        """In the one row that is the host's alone, and that no other host follows."""
        heartbeat = max((row["nb_cfg"] for row in own.tables["SB_Global"].values()), default=0)
        wanted = {STARTED_KEY: self._started_at, HEARTBEAT_KEY: str(heartbeat)}
        problems = *self._plugs.problems.current, *self._nova_problems.current
        wanted[PROBLEM_KEY] = " ".join(problems)[:MAX_PROBLEM]
        wanted |= {SERVED_PREFIX + port_id: "" for port_id in served}
        for uuid, row in list(own.tables["Chassis_Private"].items()):
            if mutations := _mutations(row["external_ids"], wanted):
                where = [["_uuid", "==", ["uuid", uuid]]]
                change = {"table": "Chassis_Private", "where": where, "mutations": mutations}
                central.transact([{"op": "mutate", **change}])

    def _on_change(self, _: Change) -> None:
        self._changed = True


def _mutations(current: Mapping[str, str], wanted: Mapping[str, str]) -> list[list[object]]:
    new = wanted.items() - current.items()
    stale = [key for key in current if key.startswith(SERVED_PREFIX) and key not in wanted]
    if not (new or stale):
        return []
    return [
        ["external_ids", "delete", ["set", [*stale, *dict(new)]]],
        ["external_ids", "insert", ["map", list(new)]],
    ]


def _wait(local: Client, central: Client, seconds: float) -> None:
    """Not with `select`, which fails on the high descriptors that many networks lead to."""
    poller = select.poll()
    for client in local, central:
        poller.register(client, select.POLLIN)
    poller.poll(seconds * 1000)
    local.poll()
    central.poll()
