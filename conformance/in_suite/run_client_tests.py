"""Like run_unittests.py, for the tests of the `openstack` command.

They start it a thousand times, and nearly all of each start would go on imports. So the command
on their PATH is `bin/openstack`, which has a fork of one loaded client do the work.
"""

import contextlib
import gc
import importlib
import io
import multiprocessing
import os
import pkgutil
import socket
import socketserver
import sys
import tempfile
from pathlib import Path

import run_unittests
from openstackclient import shell
from openstackclient.network import v2


class Command(socketserver.StreamRequestHandler):
    def handle(self):
        _, streams, _, _ = socket.recv_fds(self.request, 1, 3)
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
        try:
            status = shell.main(self.rfile.read().decode().split("\0"))
        except SystemExit as end:
            status = end.code
        sys.stdout.flush()
        sys.stderr.flush()
        self.wfile.write(b"1" if status else b"0")


class LoadedClient(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    def load_and_serve(self):
        for name in [name for name in os.environ if name.startswith("OS_")]:
            del os.environ[name]  # as the tests do
        for module in pkgutil.iter_modules(v2.__path__, f"{v2.__name__}."):
            importlib.import_module(module.name)
        with contextlib.redirect_stdout(io.StringIO()):  # what only a command imports
            shell.main(["--os-cloud", "devstack-admin", "network", "list"])
        gc.freeze()
        self.serve_forever()


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["LOADED_CLIENT"] = address = f"{folder}/socket"
        folders = Path(__file__).with_name("bin"), Path(sys.executable).parent, os.environ["PATH"]
        os.environ["PATH"] = os.pathsep.join(map(str, folders))
        with LoadedClient(address, Command) as server:
            forking = multiprocessing.get_context("fork")
            forking.Process(target=server.load_and_serve, daemon=True).start()
        run_unittests.main()


if __name__ == "__main__":
    main()
