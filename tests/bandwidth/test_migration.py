"""Each binding of a migrating port has its own allocation, and a trunk's subports have none."""

import pytest

from tests.bandwidth.helpers import HOST, PROFILE, group_of, is_bound
from tests.placement.helpers import new_id
from tests.support.nova import Bindings
from tests.support.trunks import tagged


@pytest.fixture
def moving(site, nova):
    """A port whose server Nova has just scheduled to `target`, and the migration's ID."""
    source, target, migration = nova.adopt(site.host()), nova.adopt(site.host()), new_id()
    server_id, [port] = nova.boot(source, site.port(site.policy(100)))
    nova.hand_over(server_id, migration)
    nova.schedule(server_id, target, port)
    return port, source, target, migration


def on(host, port):
    return {"allocation": {group_of(port)["id"]: host.nic}}


def test_activation_takes_the_destinations_allocation(site, nova, moving):
    port, source, target, migration = moving
    bindings = Bindings(site.admin, port)
    bindings.create(target.name, profile=on(target, port)).ok()
    assert site.admin.show("port", port)[PROFILE] == on(source, port)
    assert bindings.activate(target.name).ok()["profile"] == on(target, port)
    bindings.delete(source.name).ok()
    assert [source.used, target.used] == [100, 100]

    nova.forget(migration)
    site.set_policy(port, site.policy(300)).ok()
    assert [source.used, target.used] == [0, 300]


def test_a_rollback_leaves_the_sources_allocation_in_force(site, nova, moving):
    port, source, target, migration = moving
    bindings = Bindings(site.admin, port)
    bindings.create(target.name, profile=on(target, port)).ok()
    bindings.delete(target.name).ok()
    nova.hand_over(migration, port["device_id"])
    site.set_policy(port, site.policy(300)).ok()
    assert [source.used, target.used] == [300, 0]


def test_a_binding_with_another_hosts_allocation_is_refused(site, moving):
    port, source, target, _ = moving
    reply = Bindings(site.admin, port).create(target.name, profile=on(source, port))
    assert reply.refusal == (409, "PortBindingError")
    assert f"does not belong to host {target.name}" in reply.message


def test_only_a_trunks_parent_claims(site):
    host, policy = site.host(), site.policy(100)
    parent, subport = site.port(policy, host), site.port(policy)
    site.admin.create("trunk", port_id=parent["id"], sub_ports=[tagged(subport, 7)])
    policy.edit(min_kbps=200).ok()
    subport = site.admin.show("port", subport)
    assert (is_bound(subport), subport[HOST], host.used) == (True, host.name, 200)
