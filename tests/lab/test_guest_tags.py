from tests.api.helpers import provider
from tests.lab.test_trunks import Tagged
from tests.support import probe

KINDS = {
    "tunnel": {"vlan_transparent": True},
    "vlan": {"vlan_transparent": True, **provider("vlan", "public", 1501)},
    "qinq": {"qinq": True, **provider("vlan", "public", 1502)},
    "plain": {},
}


def test_a_guests_tag_crosses_only_a_network_that_allows_it(lab):
    passing, dropped = [], []
    with probe.booting(lab) as boot:
        for kind, fields in KINDS.items():
            network = lab.admin.network("10.0.0.0/24", **fields)
            one, two = (
                boot(f"{kind} on {host}", lab.admin.port(network), host)
                for host in ("host1", "host2")
            )
            tag = {"sent": 77, "received": 77}
            (passing if fields else dropped).append(Tagged(one, two, 4, **tag))
            passing.append(probe.Tcp(one, two, 4, 7000))
            dropped.append(Tagged(one.posing_as("10.0.0.200"), two, 4, **tag))
        with lab.capture("host1-public", "vlan and vlan 77") as frames:
            probe.expect(lab, passing, dropped)
    for outer, vlan in ("0x8100", 1501), ("0x88a8", 1502):
        assert any(f"({outer}), length 122: vlan {vlan}," in frame for frame in frames), frames
