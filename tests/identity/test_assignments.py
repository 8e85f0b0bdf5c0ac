import re
from contextlib import closing

import pytest

from kaon.identity.api import api
from kaon.store.database import Database
from tests.identity.helpers import call, listed
from tests.support.client import Client


def test_grant_check_list_and_withdraw(admin, account):
    path = account.assignment("manager")
    methods = ["HEAD", "DELETE", "PUT", "PUT", "HEAD", "GET", "DELETE", "GET"]
    statuses = [call(admin, method, path).status for method in methods]
    assert statuses == [404, 404, 204, 204, 204, 204, 204, 404]
    held = call(admin, "GET", path.rpartition("/")[0]).ok()["roles"]
    assert held == listed(admin, "roles", "name=member")


@pytest.mark.parametrize("noun", ["project", "user", "role"])
def test_a_grant_names_what_is_missing(admin, account, noun):
    path = re.sub(rf"{noun}s/\w+", f"{noun}s/missing", account.assignment("member"))
    reply = call(admin, "PUT", path)
    assert (reply.status, reply.message) == (404, f"Could not find {noun}: missing.")


def test_assignments_are_listed_and_filtered(admin, account):
    user_id, project_id = account.user["id"], account.project["id"]
    [member], [reader] = (listed(admin, "roles", f"name={name}") for name in ("member", "reader"))
    assert listed(admin, "role_assignments", f"scope.project.id={project_id}") == [
        {
            "user": {"id": user_id},
            "scope": {"project": {"id": project_id}},
            "role": {"id": member["id"]},
            "links": {"assignment": f"{admin.origin}/identity/v3/{account.assignment('member')}"},
        }
    ]

    def roles(query):
        found = listed(admin, "role_assignments", f"user.id={user_id}&include_names&{query}")
        return sorted(assignment["role"]["name"] for assignment in found)

    assert roles(f"role.id={reader['id']}") == []
    assert roles(f"role.id={reader['id']}&effective") == ["reader"]
    assert roles("scope.system=all") == []
    account.grant("manager")
    assert roles("effective") == ["manager", "member", "reader"]


def test_users_see_themselves_and_their_projects(account):
    client, user = account.login(), f"users/{account.user['id']}"
    assert call(client, "GET", user).ok()["user"] == account.user
    assert call(client, "GET", f"{user}/projects").ok()["projects"] == [account.project]
    assert call(client, "GET", f"projects/{account.project['id']}").status == 200


def test_every_other_route_is_closed_to_all_but_admins(server, account):
    with closing(Database(server.database)) as database:
        routes = [route for route in api(database).routes if route.method != "HEAD"]
    ids = {"user_id": account.user["id"], "project_id": account.project["id"]}

    def open_to(client):
        for route in routes:
            path = re.sub(r"{(\w+)}", lambda match: ids.get(match[1], "any"), route.path)
            if client.request(route.method, f"/identity{path}").status not in (401, 403):
                yield f"{route.method} {route.path}"

    public = {"GET ", "GET /v3", "POST /v3/auth/tokens", "POST /v3/users/{user_id}/password"}
    assert set(open_to(Client(server.origin))) == public
    assert set(open_to(server.user("manager", "service"))) - public == {
        "GET /v3/auth/tokens",
        "DELETE /v3/auth/tokens",
        "GET /v3/auth/catalog",
        "GET /v3/auth/projects",
        "GET /v3/domains/{domain_id}",
        "GET /v3/regions",
        "GET /v3/regions/{region_id}",
    }
