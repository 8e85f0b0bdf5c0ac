"""Which devices a host's traffic leaves by, and how much it advertises for each."""

import json
import re
from collections.abc import Mapping

from kaon.host import programs
from kaon.host.shaping.plan import Uplink
from kaon.ovsdb.replica import Columns
from kaon.ovsdb.transport import Tls

Tables = Mapping[str, Mapping[str, Columns]]

COLUMNS = {
    "Open_vSwitch": ["external_ids"],
    "Bridge": ["name", "datapath_type", "ports"],
    "Port": ["name", "interfaces"],
    "Interface": ["name", "type"],
    "SSL": ["private_key", "certificate", "ca_cert"],
}
TUNNELS = "rp_tunnelled"


def settings(switch: Tables) -> Mapping[str, str]:
    return next((row["external_ids"] for row in switch["Open_vSwitch"].values()), {})


def bridge_mappings(config: Mapping[str, str]) -> list[tuple[str, str]]:
    """Each physnet with its bridge."""
    return re.findall(r"([^,:\s][^,:]*):([^,\s]+)", config.get("ovn-bridge-mappings", ""))


def tls(switch: Tables) -> Tls | None:
    """The files with which ovn-controller connects."""
    return next((Tls(**row) for row in switch["SSL"].values()), None)


def tunnel_endpoint(switch: Tables) -> str | None:
    """The device that holds the address from which this host's tunnels start."""
    wanted = settings(switch).get("ovn-encap-ip")
    for device in json.loads(programs.run("ip", "-json", "-4", "address", "show")):
        if any(address["local"] == wanted for address in device["addr_info"]):
            return str(device["ifname"])
    return None


def find(
    switch: Tables, endpoint: str | None, rates: Mapping[str, int] | None = None
) -> tuple[list[Uplink], list[str]]:
    """The uplinks on the userspace datapath with an advertised egress, and why any is left out."""
    config = settings(switch)
    rates = rates or _egress_rates(config.get("ovn-cms-options", ""))
    mappings = bridge_mappings(config)
    uplinks, problems = [], []
    for bridge in switch["Bridge"].values():
        if bridge["datapath_type"] != "netdev":
            continue
        ports = [switch["Port"][uuid] for uuid in bridge["ports"]]
        offers: list[tuple[str | None, int | None]] = [
            (physnet, rates.get(name)) for physnet, name in mappings if name == bridge["name"]
        ]
        if any(port["name"] == endpoint for port in ports):
            offers.append((None, rates.get(TUNNELS)))
        interfaces = [switch["Interface"][uuid] for port in ports for uuid in port["interfaces"]]
        devices = [row["name"] for row in interfaces if row["type"] in ("", "system")]
        if len(devices) == 1:
            uplinks += [Uplink(physnet, devices[0], rate) for physnet, rate in offers if rate]
        elif any(rate for _, rate in offers):
            problems.append(
                f"Guarantees are not enforced on {bridge['name']}: it needs exactly one kernel"
                f" device as its uplink, and has {len(devices)}."
            )
    return uplinks, problems


def _egress_rates(cms_options: str) -> dict[str, int]:
    """In bit/s, by bridge. The server checks the option, and reports one that is malformed."""
    option = re.search(r"(?:^|,)\s*resource_provider_bandwidths\s*=([^,]*)", cms_options)
    entries = (entry.split(":") for entry in option[1].split(";")) if option else ()
    return {
        name.strip(): int(amounts[0]) * 1000
        for name, *amounts in entries
        if amounts and amounts[0].strip().isdecimal()
    }
