"""Who may log what."""

import pytest

from tests.api.helpers import CREATED, FORBIDDEN, grant, ids

TYPE = {"resource_type": "security_group"}
LOGGABLE = "/v2.0/log/loggable-resources"


@pytest.fixture
def manager(server, member):
    return server.user("manager", beside=member)


def test_logs_are_for_managers(member, manager):
    log = manager.create("log", TYPE)
    assert (log["event"], log["enabled"], log["resource_id"]) == ("ALL", True, None)
    assert ids(manager.list("log")) == [log["id"]]
    assert manager.request("GET", LOGGABLE).ok() == {
        "loggable_resources": [{"type": "security_group"}]
    }
    assert member.list("log") == []
    assert member.post("log", TYPE).refusal == member.request("GET", LOGGABLE).refusal == FORBIDDEN
    assert member.remove("log", log).refusal == (404, "LogResourceNotFound")


def test_a_log_names_only_what_can_be_logged(member, manager):
    group, port = member.create("security_group"), member.port(member.network())
    for fields, refusal in [
        ({"resource_type": "firewall_group"}, (400, "InvalidLogResourceType")),
        ({"resource_id": port["id"]}, (404, "ResourceNotFound")),
        ({"target_id": group["id"]}, (404, "TargetResourceNotFound")),
        ({"resource_id": group["id"], "target_id": port["id"]}, (400, "InvalidResourceConstraint")),
    ]:
        assert manager.post("log", TYPE | fields).refusal == refusal


def test_a_manager_logs_no_other_projects_group_or_port_that_it_sees(member, manager, stranger):
    network, group = member.network(), stranger.create("security_group")
    member.create("rbac_policy", grant("network", network, stranger.project_id))
    stranger.create("rbac_policy", grant("security_group", group, member.project_id))
    assert manager.post("log", TYPE, target_id=stranger.port(network)["id"]).refusal == FORBIDDEN
    assert manager.post("log", TYPE, resource_id=group["id"]).refusal == FORBIDDEN
    own = member.port(network, security_groups=[group["id"]])
    assert (
        manager.post("log", TYPE, resource_id=group["id"], target_id=own["id"]).refusal == CREATED
    )
