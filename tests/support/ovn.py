"""Real OVN databases beside a server, seen through OVN's own tools. None of this needs root."""

import itertools
import json
import os
import re
import signal
import tempfile
import uuid
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from kaon.host import daemons, programs
from kaon.host.daemons import Daemon
from kaon.store.database import Database
from tests.support.beds import require_ovn
from tests.support.server import Server
from tests.support.waiting import eventually

TRANSACT = re.compile(r'received request, method="transact", params=')
# A `Chassis` reports on no tunnel, so in time all gateway hosts but one would count as cut off.
TRUSTED_TUNNELS = "[kaon]\ngateway_down_time = 3600\n"


def _runs(pid):
    """Whether any of its threads does."""
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):
            stat = (thread / "stat").read_text()
            if stat.rpartition(")")[2].split()[0] not in "TtZX":
                return True
    return False


@contextmanager
def paused(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        # Its other threads go on until the one that takes the signal has had its turn.
        eventually(lambda: not _runs(pid), 60, f"process {pid} to stop")
        yield
    finally:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


def logged(server, event):
    """The server's log records of one kind."""
    *lines, _unfinished = server.log.split("\n")
    records = (json.loads(line) for line in lines if f'"{event}"' in line)
    return [record for record in records if record["event"] == event]


def _plain(value):
    match value:
        case ["map", pairs]:
            return dict(pairs)
        case ["set", members]:
            return [_plain(member) for member in members]
        case ["uuid", text]:
            return text
    return value


def members(value):
    """A column as a set: OVSDB writes a set of one as the member alone."""
    return set(value) if isinstance(value, list) else {value}


class Ovn:
    """A server and its OVN, whose sockets and logs are in `directory`."""

    def __init__(self, server, directory=None):
        self.server = server
        self.directory = directory or server.state_dir / "ovn"

    @property
    def admin(self):
        return self.server.admin

    @property
    def controller_pid(self):
        return self._pid_of("controller")

    def controller_paused(self):
        return self._paused("controller")

    def chores_paused(self):
        """However long the block takes, no agent is found silent and no marks are folded."""
        return self._paused("chores")

    def pid(self, daemon):
        return Daemon(self.directory, daemon).pid()

    def address(self, database):
        return f"unix:{self.directory}/{database}.sock"

    def nbctl(self, *arguments):
        return self._ctl("nb", *arguments)

    def sbctl(self, *arguments):
        return self._ctl("sb", *arguments)

    def rows(self, table, *conditions, database="nb"):
        found = json.loads(self._ctl(database, "--format=json", "find", table, *conditions))
        return [dict(zip(found["headings"], map(_plain, r), strict=True)) for r in found["data"]]

    def row(self, table, name):
        [row] = self.rows(table, f"name={json.dumps(name)}")
        return row

    def rows_of(self, table, kind, item):
        """The rows that are marked as this object's."""
        return self.rows(table, f'external_ids:"kaon:owner"="{kind} {item["id"]}"')

    def contents(self):
        """The UUIDs in each northbound table."""
        address = self.address("nb")
        tables = programs.run("ovsdb-client", "--no-headings", "list-tables", address).split()
        selects = [{"op": "select", "table": t, "where": [], "columns": ["_uuid"]} for t in tables]
        query = json.dumps(["OVN_Northbound", *selects])
        results = json.loads(programs.run("ovsdb-client", "query", address, query))
        return {
            table: {row["_uuid"][1] for row in result["rows"]}
            for table, result in zip(tables, results, strict=True)
        }

    def diff(self):
        return self.admin.request("GET", "/v2.0/kaon/ovn-diff").ok()["differences"]

    def status(self):
        return self.admin.request("GET", "/v2.0/kaon/ovn-status").ok()["ovn_status"]

    def wait_until(self, seconds=20, **fields):
        """Until the controller's status has these values."""

        def reached():
            reply = self.admin.request("GET", "/v2.0/kaon/ovn-status")
            return reply.status == 200 and fields.items() <= reply.body["ovn_status"].items()

        try:
            eventually(reached, seconds)
        except AssertionError:
            raise AssertionError(f"Not {fields}: {self.status()}\n{self.server.log}") from None

    def settle(self):
        """Until a full pass would write nothing."""
        matching = {"differences": []}
        try:
            eventually(lambda: self.admin.request("GET", "/v2.0/kaon/ovn-diff").body == matching)
        except AssertionError:
            raise AssertionError(f"OVN differs: {self.diff()[:5]}\n{self.server.log}") from None

    def sync(self, wait="sb"):
        """Until the change has also reached the southbound database or, with "hv", every host."""
        self.settle()
        self.nbctl(f"--wait={wait}", "sync")

    @contextmanager
    def writes(self):
        """Yields a list, which gets the operations of each of Kaon's transactions in the block.

        They are as the database received them, less the assertion of the lock.
        """
        transactions = []
        with (self.directory / "nb.log").open() as log:
            log.seek(0, os.SEEK_END)
            self._log_requests("dbg")
            try:
                yield transactions
            finally:
                self._log_requests("info")
            text = log.read()
        for request in TRANSACT.finditer(text):
            _, *operations = json.JSONDecoder().raw_decode(text, request.end())[0]
            if operations[:1] == [{"op": "assert", "lock": "kaon_controller"}]:
                transactions.append(operations[1:])

    def parse_errors(self):
        """What northd, and the parser that hosts use, have against the logical flows."""
        self.sync()
        port = self.rows("Logical_Switch_Port", 'type=""')[0]["name"]
        with tempfile.NamedTemporaryFile("r") as log:
            options = [f"--db=unix:{self.directory}/sb.sock", f"--log-file={log.name}"]
            programs.run("ovn-trace", *options, f'inport == "{port}"')  # it parses all flows first
            text = log.read() + (self.directory / "northd.log").read_text()
        return re.findall(r"(?im)^.*\|(?:WARN|ERR)\|.*(?:pars|syntax|invalid|\bbad |dhcp).*", text)

    def _pid_of(self, child):
        return eventually(lambda: logged(self.server, f"{child} started"))[-1]["pid"]

    @contextmanager
    def _paused(self, child):
        """Between its writes: inside one, it would keep SQLite from every request."""
        pid = self._pid_of(child)
        with ExitStack() as stack, closing(Database(self.server.database)) as database:
            database.write(lambda _: stack.enter_context(paused(pid)))
            yield

    def _ctl(self, database, *arguments):
        address = f"--db={self.address(database)}"
        return programs.run(f"ovn-{database}ctl", address, "--timeout=30", *arguments)

    def _log_requests(self, level):
        target = self.directory / "nb.ctl"
        programs.run("ovs-appctl", "-t", target, "vlog/set", f"jsonrpc:file:{level}")


class Chassis:
    """Writes to the southbound database what a host's ovn-controller would."""

    # It stands for an answer to every heartbeat to come, so no process has to keep answering.
    FAR_AHEAD = 2**40

    def __init__(self, ovn, host=None, mappings="physnet0:br-physnet0", cms_options="", config=()):
        self.ovn = ovn
        self.id = str(uuid.uuid4())
        self.host = host or f"host-{self.id[:8]}"
        self.config = {"ovn-bridge-mappings": mappings, "ovn-cms-options": cms_options}
        self.config.update(config)
        self._later_answers = itertools.count(self.FAR_AHEAD + 1)

    @property
    def agent(self):
        return next(iter(self.ovn.admin.list("agent", id=self.id)), None)

    def register(self):
        config = [f"other_config:{key}={json.dumps(text)}" for key, text in self.config.items()]
        self.ovn.sbctl(
            *["--id=@e", "create", "Encap", "type=geneve", f"chassis_name={self.id}"],
            f'ip="2001:db8::{self.id[:4]}:{self.id[4:8]}"',
            *["--", "--id=@c", "create", "Chassis", f"name={self.id}", f"hostname={self.host}"],
            *["encaps=@e", *config],
            *["--", "create", "Chassis_Private", f"name={self.id}", "chassis=@c"],
            f"nb_cfg={self.FAR_AHEAD}",
        )
        self.wait_until(alive=True)
        return self

    def unregister(self):
        self.ovn.sbctl("--if-exists", "chassis-del", self.id)

    def fall_silent(self):
        """The last heartbeat that was sent is the last that it answers."""
        self._answer(self.ovn.sbctl("get", "SB_Global", ".", "nb_cfg").strip())

    def resume(self):
        """With a new answer, so it also counts as heard just now."""
        self._answer(next(self._later_answers))

    def wait_until(self, **fields):
        eventually(lambda: fields.items() <= (self.agent or {}).items(), what=f"agent {fields}")

    def claim(self, port, up=True):
        self.ovn.sync()
        [chassis] = self.ovn.rows("Chassis", f"name={self.id}", database="sb")
        columns = f"chassis={chassis['_uuid']}", f"up={json.dumps(up)}"
        self.ovn.sbctl("set", "Port_Binding", port["id"], *columns)

    def release(self, port):
        self.ovn.sbctl("set", "Port_Binding", port["id"], "chassis=[]", "up=false")

    def _answer(self, number):
        [private] = self.ovn.rows("Chassis_Private", f"name={self.id}", database="sb")
        self.ovn.sbctl("set", "Chassis_Private", private["_uuid"], f"nb_cfg={number}")


class OwnOvn:
    """A context manager for OVN as an operator runs it. `options` are for both databases."""

    def __init__(self, *options, northd=True):
        require_ovn()
        self._folder = tempfile.TemporaryDirectory(prefix="kaon-ovn-")
        self.directory = Path(self._folder.name)
        self._options, self._northd = options, northd

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        self._folder.cleanup()

    def start(self):
        for name in "nb", "sb":
            path = self.directory / f"{name}.db"
            daemons.prepare_database(path, f"ovn-{name}.ovsschema")
            sockets = f"--remote=punix:{name}.sock", f"--unixctl={name}.ctl"
            Daemon(self.directory, name).start("ovsdb-server", str(path), *sockets, *self._options)
        if self._northd:
            # Or a test's first command and northd might both insert the global row, and one fail.
            for name in "nb", "sb":
                programs.run(f"ovn-{name}ctl", f"--db={self.address(name)}", "init")
            databases = "--ovnnb-db=unix:nb.sock", "--ovnsb-db=unix:sb.sock"
            Daemon(self.directory, "northd").start("ovn-northd", *databases)

    def stop(self):
        running = [Daemon(self.directory, name) for name in ("northd", "nb", "sb")]
        daemons.terminate(lambda: filter(None, (daemon.pid() for daemon in running)))

    def address(self, name, scheme="unix"):
        if scheme == "unix":
            return f"unix:{self.directory}/{name}.sock"
        log = Daemon(self.directory, name).log
        port = eventually(lambda: re.findall(r"listening on port (\d+)", log.read_text()))[-1]
        return f"{scheme}:127.0.0.1:{port}"

    @contextmanager
    def served(self, scheme="unix", **options):
        """A new server that uses this OVN."""
        addresses = "--ovn-nb", self.address("nb", scheme), "--ovn-sb", self.address("sb", scheme)
        with Server(*addresses, ovn="auto", **options) as server:
            yield Ovn(server, self.directory)


@contextmanager
def managed_ovn(*arguments, **options):
    """A new server with managed OVN, which must match the database when the block ends."""
    with Server(*arguments, ovn="managed", **options) as server:
        ovn = Ovn(server)
        ovn.sync()  # northd has filled the new southbound database
        yield ovn
        ovn.settle()


def new_certificate(folder):
    """A key, and a certificate that is its own authority."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    programs.run(
        *["openssl", "req", "-x509", "-nodes", "-subj", "/CN=ovn", "-days", "1"],
        *["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"],
        *["-keyout", key, "-out", certificate],
    )
    return {"private_key": key, "certificate": certificate, "ca_cert": certificate}


def wait_for_status(client, port, status):
    eventually(lambda: client.show("port", port)["status"] == status, what=status)
