"""A host's way to the southbound database: ovn-controller's own, unless another is given."""

from kaon.errors import KaonError
from kaon.host.shaping import uplinks
from kaon.host.shaping.uplinks import Tables
from kaon.ovsdb.client import Client
from kaon.ovsdb.transport import Tls


def identity(switch: Tables) -> tuple[str, str]:
    """The host's southbound database, and its name there."""
    settings = uplinks.settings(switch)
    try:
        return settings["ovn-remote"], settings["system-id"]
    except KeyError as error:
        raise KaonError(f"Open vSwitch has no external_ids:{error.args[0]}.") from None


def connect(switch: Tables, remote: str, tls: Tls | None) -> Client:
    tls = tls or uplinks.tls(switch)
    if "ssl:" in remote and not tls:
        raise KaonError(f"Open vSwitch has no certificate for {remote}. See ovs-vsctl set-ssl.")
    return Client.connect(remote, "OVN_Southbound", tls)
