"""`kaon serve`: prepares the state, then runs the API workers, the controller and managed OVN."""

import fcntl
import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from granian import Granian
from granian.constants import HTTPModes, Interfaces, SSLProtocols
from granian.http import HTTP1Settings
from granian.log import LogLevels
from sqlalchemy import URL

from kaon import interpreter
from kaon.errors import KaonError
from kaon.networking.api import assembly as networking
from kaon.ovn import connect, controller, inheritance, labels
from kaon.ovn.doorbell import Doorbell
from kaon.server import (
    access,
    backup,
    chores,
    front,
    listener,
    logs,
    managed_ovn,
    systemd,
    tls,
)
from kaon.server.app import application
from kaon.server.notifier import Notifier
from kaon.server.ovn_listener import OvnListener
from kaon.server.policy import Policy
from kaon.server.processes import Supervisor, end_with_parent
from kaon.settings import Settings
from kaon.state import StateDir
from kaon.store import facts, migrations
from kaon.store.database import Database
from kaon.store.schema import metadata

# Of each worker, idle ones too. More wait in the kernel.
CONNECTIONS = 4096
# Each is made when a request needs it. They are for waiting: `kaon.turns` lets only 16 work.
# Many more would spend a burst of requests in contending for the interpreter.
THREADS = 256
# For a request's line and headers. The line alone may have 64 KiB.
HEAD_BYTES = 128 * 1024
SIGNAL_SECONDS = 0.05
INSTALL_OVN = "apt-get install ovn-central"


def serve(state: StateDir, settings: Settings, ovn_mode: str, say: Callable[[str], None]) -> None:
    """Returns after SIGTERM or SIGINT."""
    logs.configure(settings)
    multiprocessing.set_start_method("fork")
    os.umask(0o077)  # the database holds the key that signs tokens
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # until the HTTP server takes it over
    with ExitStack() as stack:
        stack.enter_context(sole_use_of(state))
        address = listener.claim(settings.bind_host, settings.bind_port, tls.load(settings))
        access.check_address(settings, address.address)
        settings = replace(settings, state_dir=str(state.path))
        settings, managed, ovn_status = _choose_ovn(state, settings, ovn_mode)
        # Without OVN here, another server on the same database may have it.
        doorbell = Doorbell() if settings.ovn_northbound or settings.database else None
        database = _open_database(state, settings, doorbell)
        settings = database.read(partial(labels.settled, settings=settings))
        login = access.prepare(database, state, settings)
        policy = Policy(settings.policy, database)
        app = application(database, settings, policy)
        notifier = Notifier(database, settings)  # here, so that a bad [nova] stops the start
        serve_http = _http_server(address, settings, on_reload=policy.reload)
        database.close()
        gc.freeze()  # the collector would otherwise write to, and so copy, the shared pages
        gc.set_threshold(20_000)  # a long list or a batch makes many objects, and no cycles
        gc.enable()
        if managed:
            stack.callback(managed.stop)
            managed.ensure_running()
        programs: dict[str, Callable[[], None]] = {
            "chores": partial(chores.run, database, settings, notifier)
        }
        if doorbell and settings.ovn_northbound:
            programs["controller"] = partial(controller.run, database, settings, doorbell)
        supervisor = Supervisor(programs, managed)
        stack.callback(supervisor.stop)

        def once_serving() -> None:
            if not address.wait_until_open(seconds=60):
                return
            supervisor.start()
            access.publish(state, address, login, _ovn_environment(settings))
            systemd.notify_ready()
            greeting = access.greeting(state, settings)
            dashboard = f"Its dashboard is at {address.origin}/ui"
            say(f"Kaon is listening on {address.origin}\n{dashboard}\n{ovn_status}\n{greeting}")

        def load_in_worker() -> Any:
            end_with_parent()
            listener.allow_descriptors(2 * CONNECTIONS)
            address.drop_clients_that_stop_reading(settings.client_timeout_seconds)
            return interpreter.paced(front.wrapped(app, settings))

        threading.Thread(target=once_serving, daemon=True).start()
        # Granian's manual loads a target only by name, which would put the working directory on
        # the module path. So this argument is the reason for the cap on its version.
        serve_http(target_loader=load_in_worker, wrap_loader=False)


def _open_database(state: StateDir, settings: Settings, doorbell: Doorbell | None) -> Database:
    url = settings.database or URL.create("sqlite", database=str(state.database))
    database = Database(url, doorbell.ring if doorbell else None, settings.standby_timeout)
    migrations.upgrade(database, metadata)
    if settings.ovn_northbound:  # or it would take changes that no packet ever follows
        database.read(inheritance.check_not_returned)
    backup.remember_database(state, database)
    database.write(facts.cloud_id)
    database.write(partial(networking.prepare, settings=settings))
    return database


@contextmanager
def sole_use_of(state: StateDir) -> Iterator[None]:
    try:
        state.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (state.path / "lock").open("w")
    except OSError as error:
        raise KaonError(f"Cannot keep state in {state.path}: {error.strerror}.") from None
    with lock:
        try:
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            raise KaonError(
                f"Another `kaon serve` is using {state.path}. Stop it, or pass another --state-dir."
            ) from None
        yield


def _choose_ovn(
    state: StateDir, settings: Settings, mode: str
) -> tuple[Settings, managed_ovn.ManagedOvn | None, str]:
    """The settings with the addresses in force, OVN if Kaon runs it, and a line for the user."""
    without = replace(settings, ovn_northbound=None, ovn_southbound=None)
    is_outside = mode == "auto" and (settings.ovn_northbound or settings.ovn_southbound)
    if settings.ovn_listen and (mode == "off" or is_outside):
        raise KaonError("--ovn-listen offers the OVN that Kaon runs, so it needs --ovn managed.")
    if mode == "off":
        return without, None, "OVN is off, so no packets flow."
    if is_outside:
        connect.check_settings(settings)
        return settings, None, f"OVN is at {settings.ovn_northbound} and {settings.ovn_southbound}"
    if missing := ", ".join(managed_ovn.missing_programs()):
        trouble = f"OVN is not installed (missing: {missing})"
        if mode == "managed" or settings.ovn_listen:
            raise KaonError(f"{trouble}. Install it with `{INSTALL_OVN}`, or pass --ovn off.")
        return without, None, f"{trouble}. For packets to flow, `{INSTALL_OVN}` and start again."
    door = OvnListener(*settings.ovn_listen, state.ovn_authority) if settings.ovn_listen else None
    ovn = managed_ovn.ManagedOvn(state.ovn, door)
    ovn.prepare()
    settings = replace(settings, ovn_northbound=ovn.northbound, ovn_southbound=ovn.southbound)
    status = f"OVN is running in {state.ovn}"
    if door:
        settings = replace(settings, ovn_authority=str(door.authority))
        status += f", and hosts join it at {door}"
    return settings, ovn, status


def _ovn_environment(settings: Settings) -> dict[str, str]:
    addresses = {"OVN_NB_DB": settings.ovn_northbound, "OVN_SB_DB": settings.ovn_southbound}
    return {name: address for name, address in addresses.items() if address}


class _Wakeful(threading.Event):
    """For the main thread, the only one in which Python handles signals.

    A signal that the kernel gives to another thread does not wake it. That is likely if it came
    while the process was suspended, as with `kill %1` after Ctrl-Z. It takes no lock to look,
    since a handler that interrupted it then would wait for ever in `set`.
    """

    def wait(self, timeout: float | None = None) -> bool:
        if timeout is not None:
            return super().wait(timeout)
        while not self.is_set():
            time.sleep(SIGNAL_SECONDS)
        return True


def _http_server(
    address: listener.Listener, settings: Settings, on_reload: Callable[[], None]
) -> Callable[..., None]:
    secure = address.tls
    server = Granian(
        "kaon",
        address=address.address,
        port=address.port,
        interface=Interfaces.WSGI,
        http=HTTPModes.http1,
        websockets=False,
        workers=settings.workers,
        blocking_threads=THREADS,
        blocking_threads_idle_timeout=10,
        backpressure=CONNECTIONS,
        http1_settings=HTTP1Settings(
            header_read_timeout=settings.client_timeout_seconds * 1000, max_buffer_size=HEAD_BYTES
        ),
        respawn_failed_workers=True,
        workers_kill_timeout=5,
        log_level=LogLevels.error,
        log_dictconfig=logs.FOR_GRANIAN,
        ssl_cert=secure.certificate if secure else None,
        ssl_key=secure.key if secure else None,
        ssl_ca=secure.client_authority if secure else None,
        ssl_client_verify=bool(secure and secure.client_authority),
        ssl_protocol_min=SSLProtocols.tls12,
    )
    server.main_loop_interrupt = _Wakeful()
    server.on_reload(on_reload)  # at SIGHUP, before the new workers are forked
    return server.serve
