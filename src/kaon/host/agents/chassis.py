"""What ovn-controller must find in Open vSwitch's `external_ids`, given the agent's options."""

import socket
import uuid
from collections.abc import Mapping
from urllib.parse import urlsplit

from kaon.errors import KaonError
from kaon.host.agents.config import OvsConfig
from kaon.networking.model.chassis_options import GATEWAY, cms_options


def name(config: OvsConfig, current: Mapping[str, str]) -> str:
    return current.get("system-id") or str(uuid.uuid5(uuid.NAMESPACE_DNS, config.host))


def settings(config: OvsConfig, current: Mapping[str, str], remote: str | None) -> dict[str, str]:
    """All keys as they should be. `remote` is the southbound database that the server named."""
    wanted = {
        **current,
        "system-id": name(config, current),
        "hostname": config.host,
        "ovn-encap-type": "geneve",
        **({"ovn-remote": remote} if remote else {}),
        **config.switch,
    }
    if config.gateway is not None:
        options = current.get("ovn-cms-options", "")
        if config.gateway != cms_options(options).is_gateway:
            others = [
                o for o in options.split(",") if o.partition("=")[0].strip() not in (GATEWAY, "")
            ]
            wanted["ovn-cms-options"] = ",".join([GATEWAY] * config.gateway + others)
    if "ovn-remote" in wanted and "ovn-encap-ip" not in wanted:
        wanted["ovn-encap-ip"] = _address_towards(config.url)
    return wanted


def _address_towards(url: str) -> str:
    """OVN wants a tunnel endpoint even of a host that has only VLANs. No packet is sent."""
    try:
        family, *_, server = socket.getaddrinfo(urlsplit(url).hostname, 1)[0]
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect(server)
            return str(probe.getsockname()[0])
    except OSError as error:
        raise KaonError(
            f"Cannot tell which address leads to {url}: {error.strerror}. Set [ovs] local_ip."
        ) from None
