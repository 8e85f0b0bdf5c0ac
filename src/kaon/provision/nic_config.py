"""Each node's files for os-net-config."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from kaon.provision import document, files
from kaon.provision.document import Malformed, Node
from kaon.provision.fleet import Host
from kaon.provision.inventory import Inventory
from kaon.provision.mistakes import Mistakes
from kaon.provision.node_file import BALANCE_TCP, NO_BALANCE_TCP
from kaon.provision.node_ports import Member
from kaon.provision.plan import Progress
from kaon.provision.site import CTLPLANE
from kaon.provision.templating import TemplateFault, Templates
from kaon.remote.cloud import Json

_LOOKUP = "net_config_data_lookup"
_MAC = re.compile(r"([0-9a-f]{2}:){5}[0-9a-f]{2}", re.IGNORECASE)


@dataclass
class NodeConfig:
    hostname: str
    text: str
    mapping: Json | None  # where the file alone tells which entry of the lookup is this node's
    candidates: list[Json]  # all entries, for the node to find itself in
    gateways: list[str]
    doubt: str | None


class Renderer:
    def __init__(self, inventory: Inventory, source: Path) -> None:
        self._inventory = inventory
        self._templates = Templates(source.parent)

    def check(self, mistakes: Mistakes) -> None:
        """Before any write: renders one host of each kind, with stand-ins for its addresses."""
        kinds = {}
        for member in self._inventory.members:
            host, lines = member.host, member.host.config.lines
            if len(member.claims) == len(host.networks) and not host.config.refused(*lines):
                subnets = tuple(entry.get("subnet") for entry in host.networks.values())
                kinds[host.role, tuple(host.networks), subnets, tuple(lines.items())] = member
        for member in kinds.values():
            config = member.host.config
            try:
                if (rendered := self._render(member)).doubt:
                    mistakes.warn(config.line_of("template"), rendered.doubt)
                if rendered.mapping is None and config.get(_LOOKUP):
                    message = "A host that is no label here gets its mapping only on the node."
                    mistakes.warn(config.line_of(_LOOKUP), message)
            except TemplateFault as fault:
                mistakes.error(config.line_of("template"), str(fault))

    def write(self, working_dir: Path) -> list[NodeConfig]:
        configs, progress = [], Progress()
        progress.begin("Rendering", len(self._inventory.members))
        for member in self._inventory.members:
            configs.append(config := self._render(member))
            folder = working_dir / files.NODES_FOLDER / config.hostname
            files.write(folder / "config.yaml", config.text)
            if config.mapping:
                mapping = document.dump({"interface_mapping": config.mapping})
                files.write(folder / "mapping.yaml", mapping)
            else:
                files.write(folder / "mapping.yaml", None)
            progress.advance()
        return configs

    def _render(self, member: Member) -> NodeConfig:
        host = member.host
        variables = self._inventory.for_templates(member)
        template = self._templates.find(variables["tripleo_network_config_template"], variables)
        text = self._templates.render(template, variables)
        doubt = _check_output(template, text)
        # A template need not configure every network that the node has a port on.
        used = [n for n in member.claims if n == CTLPLANE or f"{variables[f'{n}_ip']}/" in text]
        gateways = [gateway for name in used if (gateway := variables[f"{name}_gateway_ip"])]
        entries = {label: _entry(each) for label, each in host.config.get(_LOOKUP, {}).items()}
        mapping = _own_mapping(host, entries)
        return NodeConfig(host.hostname, text, mapping, list(entries.values()), gateways, doubt)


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


def _check_output(template: Path, text: str) -> str | None:
    """Gives a warning, if one is due."""
    try:
        root = document.parse(text.encode(), Mistakes(template))
    except Malformed as error:
        line = "".join(text.splitlines()[error.line - 1 : error.line]).strip()
        raise TemplateFault(f"{template} yields the line `{line[:100]}`. {error}") from None
    devices = root.value.get("network_config") if isinstance(root.value, dict) else None
    if not (devices and isinstance(devices.value, list)):
        raise TemplateFault(f"{template} yields no `network_config:` list. Is it a Heat template?")
    if any(BALANCE_TCP.search(value) for value in _options(devices)):
        return f"{template} {NO_BALANCE_TCP}."
    return None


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
