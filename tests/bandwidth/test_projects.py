"""A port's `device_id` is the member's to write, so it proves nothing about a server."""

import pytest

from tests.bandwidth.helpers import REFUSED, failure, of_server
from tests.placement.helpers import new_id


@pytest.fixture
def host(site, nova):
    return nova.adopt(site.host())


@pytest.fixture(params=["another project's", "made up"])
def server_id(request, site, nova, host):
    return nova.boot(host)[0] if request.param == "another project's" else new_id()


def test_a_member_cannot_hand_a_claim_to_a_server(site, host, member, server_id):
    port = site.port(site.policy(600), host, project_id=member.project_id)
    assert member.put("port", port, **of_server(server_id)).status == 403
    site.bind(port, None)
    assert host.used == 0


def test_nor_in_two_steps(site, host, member, server_id):
    port = site.port(host=host, project_id=member.project_id)
    member.update("port", port, **of_server(server_id))
    assert member.put("port", port, qos_policy_id=site.policy(600).id).refusal == REFUSED
    assert host.used == 0


def test_a_member_can_take_a_claim_back_from_a_server(site, host, member):
    port = site.port(site.policy(600), host, project_id=member.project_id, **of_server(new_id()))
    member.update("port", port, device_id="", device_owner="")
    assert host.used == 600
    member.remove("port", port)
    assert host.used == 0


def test_binding_adds_nothing_to_another_projects_server(site, nova, host, member):
    server_id, _ = nova.boot(host)
    port = site.port(site.policy(600), project_id=member.project_id, **of_server(server_id))
    assert "belongs to another project" in failure(site.bind(port, host))
    assert host.used == 0
