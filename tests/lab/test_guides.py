"""The commands of the guides to segments, ports and gateways, run as they stand."""

import re

from tests.support import manual


def test_segments(own_lab):
    ranges, tagged, routed = manual.follow(own_lab.server, "docs/segments.md")
    assert re.search(r"provider:segmentation_id \| 200 ", ranges)
    assert re.search(r"\| gold .* 200 +\| +299 ", ranges)
    assert re.search(r"vlan_transparent +\| True ", tagged)
    assert re.search(r"ip_allocation \| deferred ", routed)


def test_ports(own_lab):
    failed, bound, node, trunk = manual.follow(own_lab.server, "docs/ports.md")
    assert "VLAN 120 of physnet0" in node
    assert re.search(r'"name":"web","binding:failure_reason":"Unknown host hots1', failed)
    assert re.search(r"binding_vif_type \| ovs ", bound)
    assert re.search(r"status +\| ACTIVE ", bound)
    assert re.search(r"sub_ports .*segmentation_id='10'", trunk)


def test_gateways(own_lab):
    built, broken = manual.follow(own_lab.server, "docs/gateways.md")
    assert "bytes from 203.0.113.1" in built
    assert broken.count('"next_hop"') == 2
    assert own_lab.admin.list("agent") == []
