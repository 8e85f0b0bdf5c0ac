"""Project networks forward on the IDs that an admin's ranges give them."""

import pytest

from tests.support.probe import Tcp, Udp, apply_changes, booting, expect


@pytest.fixture
def lab(shared_lab):
    return shared_lab


@pytest.fixture
def boot(lab):
    with booting(lab) as boot:
        yield boot


def keep_for(lab, project, network_type, minimum, maximum, **fields):
    fields |= {"network_type": network_type, "minimum": minimum, "maximum": maximum}
    return lab.admin.create("network_segment_range", fields, project_id=project.project_id)


@pytest.mark.kernel
def test_projects_leave_on_their_own_vlans_and_a_changed_range_applies_at_once(lab, boot):
    red, blue = lab.server.project("member"), lab.server.project("member")
    reds = keep_for(lab, red, "vlan", 1100, 1100, physical_network="physnet0")
    keep_for(lab, blue, "vlan", 1200, 1209, physical_network="physnet0")

    def start(project, name, network, host):
        # Without port security, only the VLAN keeps the projects apart.
        return boot(name, project.port(network, port_security_enabled=False), host)

    first = red.network("10.0.0.0/24")
    sender, peer = start(red, "red", first, "host1"), start(red, "red's peer", first, "host2")
    stranger = start(blue, "blue", blue.network("10.0.0.0/24"), "host1")
    lab.admin.update("network_segment_range", reds, maximum=1101)
    later = start(red, "red's later", red.network("10.0.0.0/24"), "host1")

    apply_changes(lab)
    with lab.capture("physnet0", "vlan and udp port 9") as packets:
        expect(lab, [Udp(sender, peer, 4)], [Udp(stranger, peer, 4), Udp(later, peer, 4)])
    tags = {(line.split()[1], line.split("vlan ")[1].split(",")[0]) for line in packets}
    assert tags == {(sender.mac, "1100"), (stranger.mac, "1200"), (later.mac, "1101")}


@pytest.mark.parametrize(("network_type", "number"), [("vxlan", 2**24 - 1), ("gre", 2**32 - 1)])
def test_a_tunnelled_project_network_forwards_at_its_full_mtu(lab, boot, network_type, number):
    project = lab.server.project("member")
    keep_for(lab, project, network_type, number, number)
    network = lab.admin.show("network", project.network("10.0.0.0/24", "fd00::/64"))
    assert network["provider:network_type"] == network_type
    assert network["provider:segmentation_id"] == number

    one, two = (boot(host, project.port(network), host) for host in ("host1", "host2"))
    full_size = [Udp(one, two, version, size=network["mtu"]) for version in (4, 6)]
    expect(lab, [*full_size, Tcp(two, one, 4, 80), Tcp(two, one, 6, 80)])
