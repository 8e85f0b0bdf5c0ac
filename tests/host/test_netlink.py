"""The SR-IOV agent's messages to the real kernel, which checks their form first."""

from pathlib import Path

import pytest

from kaon.errors import KaonError
from kaon.host.agents import netlink
from kaon.host.agents.cards import Card, Function

SETTINGS = {
    "mac": "fa:16:3e:00:00:01",
    "vlan": 100,
    "spoofchk": 1,
    "rate": netlink.rate(1000, 2000),
    "link_state": netlink.LINK_ENABLED,
}


def test_the_kernel_understands_each_setting_and_a_veth_has_no_functions(devices):
    card = Card("eth0", ["physnet0"], *devices.link_lookup(ifname="eth0"))
    assert netlink.read(card) == {}
    for setting, value in SETTINGS.items():
        with pytest.raises(KaonError, match=f"refuses {setting} .*not supported"):
            netlink.write(Function(card, 0, Path()), setting, value)
