"""Revision numbers and If-Match."""

import pytest

STALE = 412, "RevisionNumberConstraintFailed"


def test_only_a_change_starts_a_revision(member):
    network = member.network(name="a")
    assert member.update("network", network, name="a", admin_state_up=True) == network
    assert member.update("network", network, name="b")["revision_number"] == 2


def test_a_change_to_a_part_starts_a_revision_of_the_whole(member):
    network, group = member.network(), member.create("security_group")
    member.delete("subnet", member.subnet(network, "10.0.0.0/24"))
    assert member.show("network", network)["revision_number"] == 3
    member.create("security_group_rule", security_group_id=group["id"], direction="ingress")
    assert member.show("security_group", group)["revision_number"] == 2


@pytest.mark.parametrize(
    ("method", "suffix", "body"),
    [("PUT", "", {"network": {"name": "c"}}), ("PUT", "/tags/a", None), ("DELETE", "", None)],
)
def test_a_write_needs_the_revision_that_it_names(member, method, suffix, body):
    network = member.update("network", member.network(), name="b")

    def write(revision):
        headers = {"If-Match": f"revision_number={revision}"}
        return member.request(method, f"/v2.0/networks/{network['id']}{suffix}", body, headers)

    assert [write(1).refusal, write(3).refusal, write("x").status] == [STALE, STALE, 400]
    assert member.show("network", network) == network
    write(2).ok()


def test_a_port_sent_back_as_it_was_read_keeps_its_revision(member):
    port = member.port(member.network("10.0.0.0/24"))
    for name in "fixed_ips", "security_groups":
        assert member.update("port", port, {name: port[name]}) == port, name
