"""The event that Nova waits for, from real hosts."""

import pytest

from kaon.host import nic
from tests.support import probe
from tests.support.nova import CHANGED, PLUGGED, UNPLUGGED, Bindings, in_catalog, of_new_server
from tests.support.ovn import Ovn

HOST = "binding:host_id"


@pytest.fixture
def nova(lab):
    with in_catalog(lab.admin) as nova:
        yield nova


def all_heard(lab, nova, port):
    """Every host has acted on the port, and a later event has flushed its earlier ones."""
    Ovn(lab.server).sync("hv")
    changes = nova.heard(port).count(CHANGED)
    lab.admin.update("port", port, description=f"after {len(nova.taken)} events")
    nova.wait_for(port, CHANGED, changes + 1)
    return [name for name in nova.heard(port) if name != CHANGED]


def test_plugged_is_sent_at_plug_time_and_again_before_a_migration_is_activated(lab, nova):
    admin, network = lab.admin, lab.admin.network("10.0.0.0/24")
    source, target = (probe.switch_of(lab, host) for host in ("host1", "host2"))
    port = admin.port(network, of_new_server() | {HOST: "host1"})
    assert all_heard(lab, nova, port) == []

    with probe.booting(lab) as boot:
        guest, peer = boot("guest", port, "host1"), boot("peer", admin.port(network), "host2")
        nova.wait_for(port, PLUGGED)

        bindings = Bindings(admin, port)
        bindings.create("host2").ok()
        admin.update("port", port, {"binding:profile": {"migrating_to": "host2"}})
        assert all_heard(lab, nova, port) == [PLUGGED]
        nic.plug(target, nic.Nic(port["id"], port["mac_address"], network["mtu"], "br-int"), None)
        try:
            nova.wait_for(port, PLUGGED, times=2)
            assert bindings.statuses() == {"host1": "ACTIVE", "host2": "INACTIVE"}
            probe.expect(lab, [probe.Tcp(peer, guest, 4, 80)])  # the guest still runs on host1

            bindings.activate("host2").ok()
            nic.unplug(source, port["id"])
            assert all_heard(lab, nova, port)[:2] == [PLUGGED, PLUGGED]
            lab.wait_for_status(port, "ACTIVE")
            unplugged = all_heard(lab, nova, port).count(UNPLUGGED)
        finally:
            nic.unplug(target, port["id"])
        nova.wait_for(port, UNPLUGGED, unplugged + 1)
