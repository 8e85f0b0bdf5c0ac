"""`kaon plug`: bind a port to this host and make its NIC, both or neither."""

from typing import NamedTuple

from kaon.errors import KaonError
from kaon.host import binding, network, nic
from kaon.host.switch import Switch
from kaon.remote.cloud import Cloud, Json


class Plugged(NamedTuple):
    # The guest's: a veth's end, or a tap.
    device: str
    # A tap's offloads are chosen by whoever opens it, so only the hypervisor can turn them off.
    needs_offload_off: bool


def plug_port(cloud: Cloud, switch: Switch, port: Json, netns: str | None) -> Plugged:
    """With a veth into `netns`, or a tap if that is None."""
    if netns is not None and netns not in network.namespaces():
        raise KaonError(f"There is no network namespace {netns!r}. Make it with `ip netns add`.")
    host = switch.hostname()
    binding.refuse_elsewhere(port, host)
    wanted = binding.bind(cloud, port, host)
    try:
        needs_offload_off = netns is None and nic.is_in_userspace(switch, wanted)
        return Plugged(nic.plug(switch, wanted, netns), needs_offload_off)
    except BaseException:
        binding.restore(cloud, port, host)
        raise
