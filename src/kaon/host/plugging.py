"""`kaon plug`: bind a port to this host and make its NIC, both or neither."""

from kaon.errors import KaonError
from kaon.host import binding, network, nic
from kaon.host.switch import Switch
from kaon.remote.cloud import Cloud, Json


def plug_port(cloud: Cloud, switch: Switch, port: Json, netns: str | None) -> str:
    """Return the guest's device: a veth's end in `netns`, or a tap if that is None."""
    if netns is not None and netns not in network.namespaces():
        raise KaonError(f"There is no network namespace {netns!r}. Make it with `ip netns add`.")
    host = switch.hostname()
    binding.refuse_elsewhere(port, host)
    wanted = binding.bind(cloud, port, host)
    try:
        return nic.plug(switch, wanted, netns)
    except BaseException:
        binding.restore(cloud, port, host)
        raise
