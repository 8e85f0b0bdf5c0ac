"""Reads `openvswitch_agent.ini` or `sriov_agent.ini`, and the file that holds the host's token."""

import re
import socket
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kaon import ini
from kaon.errors import KaonError
from kaon.host.agents import parsers, unhonoured
from kaon.host.shaping.uplinks import TUNNELS
from kaon.rest import values

BANDWIDTHS = "resource_provider_bandwidths"
HYPERVISORS = "resource_provider_hypervisors"
INVENTORY = "resource_provider_inventory_defaults"
PACKET_INVENTORY = "resource_provider_packet_processing_inventory_defaults"
PACKET_RATES = (
    "resource_provider_packet_processing_with_direction",
    "resource_provider_packet_processing_without_direction",
)


@dataclass(frozen=True, kw_only=True)
class Config:
    url: str
    token: str = field(repr=False)
    cafile: str | None = None
    # For a server that asks its clients for a certificate.
    certfile: str | None = None
    keyfile: str | None = None
    host: str = field(default_factory=socket.gethostname)
    availability_zone: str = ""
    # Each physnet's bridge, or its cards.
    mappings: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # The entries of each `resource_provider_*` option, by what stands before their first colon.
    offer: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    default_hypervisor: str | None = None
    ignored: Sequence[str] = ()

    @property
    def devices(self) -> list[str]:
        return [device for devices in self.mappings.values() for device in devices]

    def resource_options(self) -> dict[str, str]:
        """The offer as the server takes it, with each hypervisor named."""
        hypervisor = self.default_hypervisor or _hypervisor_name(self.host)
        offer = {name: entries for name, entries in self.offer.items() if entries}
        named = offer.pop(HYPERVISORS, {})
        if BANDWIDTHS in offer:
            offer[HYPERVISORS] = {key: named.get(key) or hypervisor for key in offer[BANDWIDTHS]}
        return {
            name: ",".join(f"{key or hypervisor}:{rest}" for key, rest in entries.items())
            for name, entries in offer.items()
        }


@dataclass(frozen=True, kw_only=True)
class OvsConfig(Config):
    # For Open vSwitch's `external_ids`. A key that no option sets keeps the value that it has.
    switch: Mapping[str, str] = field(default_factory=dict)
    gateway: bool | None = None
    vhostuser_socket_dir: str | None = None
    tunnels_device: str = TUNNELS

    @property
    def egress_rates(self) -> dict[str, int]:
        """In bit/s, by bridge."""
        offered = self.offer.get(BANDWIDTHS, {})
        return {name: int(rates.split(":")[0] or 0) * 1000 for name, rates in offered.items()}


@dataclass(frozen=True, kw_only=True)
class SriovConfig(Config):
    # For each card, the PCI addresses of the functions to leave alone.
    excluded: Mapping[str, Sequence[str]] = field(default_factory=dict)
    polling_seconds: int = 2
    sysfs: Path = Path("/sys")


def _shared_options(section: str) -> ini.Options:
    return {
        ("kaon", "url"): ("url", parsers.url),
        ("kaon", "token"): ("token", str),  # no parser, whose refusal would quote it
        **{("kaon", option): (option, str) for option in ("cafile", "certfile", "keyfile")},
        ("default", "host"): ("host", parsers.name),
        ("agent", "availability_zone"): ("availability_zone", str),
        (section, BANDWIDTHS): (f"offer.{BANDWIDTHS}", parsers.bandwidths),
        (section, HYPERVISORS): (f"offer.{HYPERVISORS}", parsers.entries),
        (section, INVENTORY): (f"offer.{INVENTORY}", parsers.entries),
        (section, "resource_provider_default_hypervisor"): ("default_hypervisor", parsers.name),
    }


OVS_OPTIONS: ini.Options = {
    **_shared_options("ovs"),
    **{("ovs", o): (f"offer.{o}", parsers.entries) for o in (*PACKET_RATES, PACKET_INVENTORY)},
    ("ovs", "bridge_mappings"): ("mappings", parsers.bridge_mappings),
    ("ovs", "integration_bridge"): ("switch.ovn-bridge", parsers.name),
    ("ovs", "datapath_type"): (
        "switch.ovn-bridge-datapath-type",
        values.one_of("system", "netdev"),
    ),
    ("ovs", "vhostuser_socket_dir"): ("vhostuser_socket_dir", str),
    ("ml2", "tunnelled_network_rp_name"): ("tunnels_device", parsers.name),
    ("ovs", "local_ip"): ("switch.ovn-encap-ip", parsers.local_ip),
    ("agent", "dont_fragment"): ("switch.ovn-encap-df_default", parsers.truth),
    ("agent", "tunnel_csum"): ("switch.ovn-encap-csum", parsers.truth),
    ("agent", "dscp"): ("switch.ovn-encap-tos", lambda text: str(ini.integer(0, 63)(text) << 2)),
    ("agent", "dscp_inherit"): ("dscp_inherit", ini.switch),
    ("kaon", "ovn_remote"): ("switch.ovn-remote", parsers.ovsdb_address),
    ("kaon", "gateway"): ("gateway", ini.switch),
}
SRIOV_OPTIONS: ini.Options = {
    **_shared_options("sriov_nic"),
    ("sriov_nic", "physical_device_mappings"): ("mappings", parsers.device_mappings),
    ("sriov_nic", "exclude_devices"): ("excluded", parsers.excluded_functions),
    ("agent", "polling_interval"): ("polling_seconds", parsers.polling_seconds),
    ("kaon", "sysfs"): ("sysfs", Path),
}


def load_ovs(paths: Sequence[Path]) -> OvsConfig:
    chosen = _read(paths, OVS_OPTIONS, unhonoured.OVS)
    given = chosen.get("switch", {})
    switch = chosen["switch"] = {key: value for key, value in given.items() if value is not None}
    if "mappings" in chosen:  # a file that was left out must not cut the host off its physnets
        pairs = (f"{physnet}:{bridge}" for physnet, [bridge] in chosen["mappings"].items())
        switch["ovn-bridge-mappings"] = ",".join(pairs)
    if chosen.pop("dscp_inherit", False):
        switch["ovn-encap-tos"] = "inherit"
    config = OvsConfig(**chosen)
    if all(config.offer.get(option) for option in PACKET_RATES):
        raise KaonError(f"Give [ovs] {' or '.join(PACKET_RATES)}, not both.")
    offered = config.offer.get(BANDWIDTHS, {}).keys() - {config.tunnels_device}
    _require_mapped(config, f"[ovs] {BANDWIDTHS}", offered, "bridge_mappings")
    return config


def load_sriov(paths: Sequence[Path]) -> SriovConfig:
    chosen = _read(paths, SRIOV_OPTIONS, unhonoured.SRIOV)
    if not chosen.get("mappings"):
        chosen["ignored"].insert(
            0, "No config file sets [sriov_nic] physical_device_mappings, so no port binds here."
        )
    chosen["ignored"][:0] = [
        f"[sriov_nic] exclude_devices: {slot!r} is not a PCI address such as 0000:07:00.2, so it"
        " excludes nothing."
        for slots in chosen.get("excluded", {}).values()
        for slot in slots
        if not parsers.PCI_ADDRESS.fullmatch(slot)
    ]
    config = SriovConfig(**chosen)
    named = {BANDWIDTHS: config.offer.get(BANDWIDTHS, {}), "exclude_devices": config.excluded}
    for option, cards in named.items():
        _require_mapped(config, f"[sriov_nic] {option}", set(cards), "physical_device_mappings")
    return config


def _read(
    paths: Sequence[Path], options: ini.Options, others: Mapping[ini.Name, unhonoured.Difference]
) -> dict[str, Any]:
    offers = [setting for setting, _ in options.values() if setting.startswith("offer.")]
    files = ini.Files(paths)
    chosen = files.settings(options, lists={"mappings", "excluded", *offers})
    differences = dict(_differences(files, others))
    ignored = [*differences.values(), *files.notes(options, quiet=differences)]
    if missing := [name for name in ("url", "token") if name not in chosen]:
        host = chosen.get("host") or socket.gethostname()
        raise KaonError(
            f"No config file sets [kaon] {' and '.join(missing)}. As an admin, run"
            f" `kaon agent token issue {host} -o host.ini`, and add --config-file host.ini here."
        )
    if not re.fullmatch(r"[!-~]+", chosen["token"]):
        raise KaonError("[kaon] token must be one word of ASCII. Copy it again, on one line.")
    return {**chosen, "ignored": ignored}


def _differences(
    files: ini.Files, options: Mapping[ini.Name, unhonoured.Difference]
) -> Iterator[tuple[ini.Name, str]]:
    for name, describe in options.items():
        text = " ".join(files.text(entry).split()) if (entry := files.find(name)) else ""
        if entry and text and (difference := files.value(entry, describe)):
            yield name, f"[{name[0]}] ignored: {name[1]} = {text}. {difference}."


def _require_mapped(config: Config, option: str, devices: set[str], mappings: str) -> None:
    if unmapped := sorted(devices - set(config.devices)):
        raise KaonError(f"{option} names {', '.join(unmapped)}, but {mappings} does not.")


def _hypervisor_name(host: str) -> str:
    """Nova names a root provider as libvirt names the machine, with its domain."""
    machine = socket.gethostname()
    if host.partition(".")[0] != machine.partition(".")[0]:
        return host
    if "." in machine:
        return machine
    try:
        canonical = socket.getaddrinfo(machine, None, flags=socket.AI_CANONNAME)[0][3]
    except OSError:
        return machine
    return machine if canonical.startswith("localhost") else canonical
