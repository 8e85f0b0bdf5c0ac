"""Each node's files for os-net-config."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from kaon.provision import document, templating
from kaon.provision.document import Malformed, Node
from kaon.provision.files import NODES_FOLDER
from kaon.provision.fleet import Host
from kaon.provision.inventory import Inventory
from kaon.provision.mistakes import Mistakes
from kaon.provision.node_file import BALANCE_TCP, NO_BALANCE_TCP
from kaon.provision.node_ports import Member
from kaon.provision.site import CTLPLANE
from kaon.provision.templating import TemplateFault
from kaon.remote.cloud import Json

_MAC = re.compile(r"([0-9a-f]{2}:){5}[0-9a-f]{2}", re.IGNORECASE)


@dataclass
class NodeConfig:
    hostname: str
    text: str
    mapping: Json | None  # where the file alone tells which entry of the lookup is this node's
    candidates: list[Json]  # all entries, for the node to find itself in
    gateways: list[str]

    def files(self, working_dir: Path) -> dict[Path, str | None]:
        folder = working_dir / NODES_FOLDER / self.hostname
        mapping = self.mapping and document.dump({"interface_mapping": self.mapping})
        return {folder / "config.yaml": self.text, folder / "mapping.yaml": mapping or None}


def check(inventory: Inventory, mistakes: Mistakes) -> None:
    """Before any write: renders one host of each kind, with stand-ins for its addresses."""
    kinds = {}
    for member in inventory.members:
        host = member.host
        if len(member.claims) == len(host.networks) and not host.config.refused(*host.config.lines):
            kinds[host.role, tuple(member.claims), tuple(host.config.lines.items())] = member
    for member in kinds.values():
        config = member.host.config
        try:
            if render(inventory, member, mistakes.path).mapping is None and config.get(_LOOKUP):
                message = (
                    "No label is a host's name, so only the nodes can tell which entry is theirs."
                )
                mistakes.warn(config.line_of(_LOOKUP), message)
        except TemplateFault as fault:
            mistakes.error(config.line_of("template"), str(fault))


_LOOKUP = "net_config_data_lookup"


def render(inventory: Inventory, member: Member, source: Path) -> NodeConfig:
    host = member.host
    variables = inventory.variables(member) | {"inventory_hostname": host.hostname}
    template = templating.find(variables["tripleo_network_config_template"], source.parent)
    text = templating.render(template, variables)
    _check_output(template, text)
    # A template need not configure every network that the node has a port on.
    used = [n for n in member.claims if n == CTLPLANE or f"{variables[f'{n}_ip']}/" in text]
    gateways = [gateway for name in used if (gateway := variables[f"{name}_gateway_ip"])]
    entries = {label: _entry(fields) for label, fields in host.config.get(_LOOKUP, {}).items()}
    return NodeConfig(
        host.hostname, text, _own_mapping(host, entries), [*entries.values()], gateways
    )


def _entry(fields: Json) -> Json:
    """os-net-config compares MACs as text, with the kernel's."""
    nics = {
        alias: nic.lower() if _MAC.fullmatch(nic) else nic
        for alias, nic in fields.items()
        if alias not in ("dmiString", "id")
    }
    return {"nics": nics, "dmi_string": fields.get("dmiString"), "id": fields.get("id")}


def _own_mapping(host: Host, entries: dict[str, Json]) -> Json | None:
    names = (host.key, host.entry.get("name", "").lower())
    own = [entry for label, entry in entries.items() if label.lower() in names]
    if not own and len(entries) == 1 and _LOOKUP in host.own_config:
        own = list(entries.values())
    return own[0]["nics"] if own else None


def _check_output(template: Path, text: str) -> None:
    try:
        # Keys that repeat pass, as they do in os-net-config.
        root = document.parse(text.encode(), Mistakes(template))
    except Malformed as error:
        line = "".join(text.splitlines()[error.line - 1 : error.line]).strip()
        raise TemplateFault(f"{template} yields the line `{line[:100]}`. {error}") from None
    devices = root.value.get("network_config") if isinstance(root.value, dict) else None
    if not (devices and isinstance(devices.value, list) and devices.value):
        raise TemplateFault(f"{template} yields no `network_config:` list. Is it a Heat template?")
    if any(BALANCE_TCP.search(value) for value in _options(devices)):
        raise TemplateFault(f"{template} {NO_BALANCE_TCP}.")


def _options(node: Node, *, inside: bool = False) -> Iterator[str]:
    if isinstance(node.value, dict):
        for key, child in node.value.items():
            yield from _options(
                child, inside=key in ("ovs_options", "ovs_extra", "bonding_options")
            )
    elif isinstance(node.value, list):
        for child in node.value:
            yield from _options(child, inside=inside)
    elif node.value and inside:
        yield node.value
