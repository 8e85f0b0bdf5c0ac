"""What `baremetal_deployment.yaml` may hold."""

import re

from kaon.provision import document, shapes
from kaon.provision.mistakes import Mistakes
from kaon.provision.shapes import Keys, ListOf, MapOf, Record

MAX_NODES = 10_000
MAX_NETWORKS = 64  # of one node

BALANCE_TCP = re.compile(r"balance.tcp", re.IGNORECASE)
NO_BALANCE_TCP = "asks for balance-tcp, which loses packets. Use balance-slb or active-backup"

# Operators' templates put these into YAML without quotes, so they must stay one value there.
_device = shapes.matching(r"\w[\w.:-]{0,62}(?<!:)", "the name of an interface, or a MAC")
_domain = shapes.matching(r"[\w.~-]{1,255}", "a domain name")


def _bond_options(text: str) -> str:
    """It may have quotes of its own, meant for the YAML that a template yields."""
    options = re.sub(r"""^(["'])(.*)\1$""", r"\2", " ".join(text.split()))
    if BALANCE_TCP.search(options):
        raise ValueError(NO_BALANCE_TCP)
    if re.fullmatch(r"(\w[ -~]{0,1000})?", options) and not re.search(r": |:$| #", options):
        return options
    raise ValueError("must be words of the form option=value")


def _search_domains(text: str) -> list[str]:
    """TripleO takes no list here, so operators put several into one string."""
    return [_domain(word) for word in re.findall(r"""[^\s,'"\[\]]+""", text)]


def _management_address(text: str) -> str:
    parse = shapes.address() if re.fullmatch(r"[0-9./]+|.*:.*", text) else shapes.dns_name
    return str(parse(text))


_NAMES = ListOf(shapes.text, MAX_NETWORKS)
_NETWORK_CONFIG = Keys(
    "network_config",
    {
        "template": shapes.text,
        "physical_bridge_name": _device,
        "public_interface_name": _device,
        "network_config_update": shapes.boolean,
        "network_deployment_actions": ListOf(shapes.one_of("CREATE", "UPDATE")),
        "net_config_data_lookup": MapOf(MapOf(shapes.text, _device), shapes.text),
        "default_route_network": _NAMES,
        "networks_skip_config": _NAMES,
        "role_tags": _NAMES,
        "dns_search_domains": ListOf(_search_domains, 32),
        "bond_interface_ovs_options": _bond_options,
        "num_dpdk_interface_rx_queues": shapes.integer(0, 1024),
        "nmstate": shapes.boolean,
    },
)
_NIC: dict[str, shapes.Shape] = {
    **dict.fromkeys(("network", "subnet", "port"), shapes.text),
    "fixed_ip": shapes.address(),
}
# Writing the disk is Ironic's job, and these hold passwords.
_IMAGING = (
    *("image", "config_drive", "netboot", "passwordless_sudo", "root_size_gb", "swap_size_mb"),
    *("ssh_public_keys", "user_name"),
)
_SHARED: dict[str, shapes.Shape | None] = {
    "managed": shapes.boolean,
    "management_ip": _management_address,
    "networks": ListOf(
        Keys("a node's network", {**_NIC, "vif": shapes.boolean}, ("network",)),
        MAX_NETWORKS,
        "network",
    ),
    "nics": ListOf(Keys("a NIC", _NIC, ("network",)), MAX_NETWORKS),
    "network_config": _NETWORK_CONFIG,
    **dict.fromkeys(("profile", "resource_class", "conductor_group"), shapes.text),
    "capabilities": MapOf(shapes.text),
    "traits": _NAMES,
    **dict.fromkeys(_IMAGING),
}
_OWN: dict[str, shapes.Shape] = {
    "hostname": shapes.text,
    "name": shapes.text,
    "provisioned": shapes.boolean,
}
_IN_CONFIG = dict.fromkeys(_NETWORK_CONFIG.shapes, "Indent it under `network_config`.")
_ROLE = Keys(
    "a role",
    {
        "name": shapes.identifier,
        "count": shapes.integer(0, MAX_NODES),
        "hostname_format": shapes.text,
        "defaults": Keys(
            "defaults",
            _SHARED,
            misplaced=_IN_CONFIG | dict.fromkeys(_OWN, "Give it to an entry of `instances`."),
        ),
        "instances": ListOf(Keys("an instance", _SHARED | _OWN, misplaced=_IN_CONFIG), MAX_NODES),
        "ansible_playbooks": ListOf(
            Keys(
                "a playbook",
                {"playbook": shapes.text, "extra_vars": None, "pre_network": shapes.boolean},
                ("playbook",),
            )
        ),
    },
    ("name",),
    misplaced=dict.fromkeys(_SHARED, "Indent it under `defaults`."),
)


def read(mistakes: Mistakes) -> list[Record]:
    roles = shapes.read(ListOf(_ROLE), document.load(mistakes), "the file", mistakes) or []
    total = 0
    for role in roles:
        total += max(role.get("count", 1), len(role.get("instances", ())))
        if total > MAX_NODES:
            mistakes.error(role.line_of("count"), f"This passes the limit of {MAX_NODES:,} nodes.")
            raise mistakes.failure()
    return roles
