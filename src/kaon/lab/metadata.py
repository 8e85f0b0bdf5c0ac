"""A lab host's `kaon agent metadata`, and the service's addresses for the lab's guests."""

from pathlib import Path

from kaon.errors import KaonError
from kaon.host import daemons, programs
from kaon.host.agents.metadata import config
from kaon.lab.agent import start_in_host
from kaon.lab.nodes import Lab, Node
from kaon.networking.model.metadata import GROUP
from kaon.state import write_private

LOG = "kaon-metadata.log"


def enrol(host: Node, given: Path | None) -> None:
    """A file that exists stays, unless another is given. Its agent then starts anew."""
    text = ""
    if given:
        config.load([given])
        text = given.read_text(encoding="utf-8-sig")
    if host.metadata_file.exists():
        if not given or host.metadata_file.read_text() == text:
            return
        daemons.terminate(lambda: filter(_is_agent, host.processes()) if host.exists() else ())
    write_private(host.metadata_file, text)


def start_agent(host: Node) -> None:
    start_in_host(host, LOG, "metadata", [host.metadata_file])


def addresses(lab: Lab) -> list[str] | None:
    """None if the server has the service off. Empty while the cloud has no network."""
    found = [_addresses_in(lab, f"{GROUP}_ip{version}") for version in (4, 6)]
    return [each for text in found for each in text.split()[1:]] if any(found) else None


def _addresses_in(lab: Lab, name: str) -> str:
    """The set's name, and then its members."""
    options = [f"--db=unix:{lab.southbound_socket}", "--timeout=10", "--bare"]
    find = ["--columns=name,addresses", "find", "Address_Set", f"name={name}"]
    try:
        return programs.run("ovn-sbctl", *options, *find).strip()
    except KaonError:
        raise KaonError("The lab's southbound database does not answer.") from None


def _is_agent(pid: int) -> bool:
    try:
        return b"\0agent\0metadata\0" in Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        return False
